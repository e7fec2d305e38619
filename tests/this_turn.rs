//! Pending checkpoints, with the test in the part of the agent that writes the session.

use crate::support::{session::text_block, *};
use std::{fs, io::Write};

struct MidTurn {
    world: World,
    session: Session,
    pending: Value,
}

impl MidTurn {
    fn new(options: &[&str]) -> Self {
        let world = World::new();
        world.write("repo/plan.md", "A draft.");
        let session = Session::planned(&world.repo).user("again", "Replan.").call("call");
        let pin =
            world.pin(&session, "this-turn").args(["--plan", "plan.md", "--dest", "../pinned"]);
        Self { pending: pin.args(options).json(), world, session }
    }

    fn start(&self) -> Value {
        self.world.start_from(self.pending.id(), "finish").json()
    }

    fn append(&self, text: &str) {
        let file = fs::File::options().append(true).open(self.world.path("session.jsonl"));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn go_on(&self, more: impl FnOnce(Session) -> Session) {
        self.append(&more(self.session.clone()).text()[self.session.text().len()..]);
    }
}

#[test]
fn a_held_run_starts_from_the_reply_that_ends_the_turn() {
    let turn = MidTurn::new(&[]);
    let (world, run) = (&turn.world, turn.start());
    assert_eq!((run.str("/state"), run.path("/lease")), ("queued", &*world.repo));
    assert!(!world.path("pinned").exists());
    world
        .cwctl("checkpoint --source ../session.jsonl --entry plan --dest ../pinned".split(' '))
        .refused(2, "exists");
    assert_eq!(world.cwctl(["wait", "0", run.id()]).json_exiting(124)["attention"], json!([]));

    world.write("repo/plan.md", "The final plan.");
    let rest = turn.session.clone().result("result", "call", "ok").user("steer", "And be brief.");
    let rest = rest
        .answer("replan", "The new plan.")
        .user("later", "Thanks.")
        .answer("too-late", "Welcome.")
        .text();
    let (first, second) = rest[turn.session.text().len()..].split_at(30);
    turn.append(first);
    turn.append(second);

    let run = world.ended(&run);
    assert_eq!((&*run.ending(), &run["held"]), ("finished-unreviewed", &Value::Null));
    let pinned = read_json(world.path("pinned/checkpoint.json"));
    assert_eq!([pinned.id(), pinned.str("/entry")], [turn.pending.id(), "replan"]);
    assert_eq!(read(world.path("pinned/plan.md")), "The final plan.");
    assert_lacks(read(run.path("/sessionFile")), "Thanks.");
}

#[test]
fn a_turn_that_never_completes_fails_its_runs_with_the_cause() {
    type Sequel = fn(Session) -> Session;
    let sequels: [(Sequel, &str); 5] = [
        (|it| it.reply("x", "aborted", json!([])), "its reply was aborted"),
        (|it| it.from("plan").user("x", "Else.").answer("y", "No."), "moved to another branch"),
        (|it| it.user("x", "Reopened.").answer("y", "No."), "a new prompt came"),
        (
            |it| it.result("r", "call", "").reply("x", "length", text_block("Ha")),
            "hit the output limit",
        ),
        (
            |it| {
                it.result("r", "call", "")
                    .reply("x", "error", json!([]))
                    .user("y", "?")
                    .answer("z", "No.")
            },
            "provider failed",
        ),
    ];
    for (sequel, cause) in sequels {
        let turn = MidTurn::new(&[]);
        let run = turn.start();
        turn.go_on(sequel);
        let run = turn.world.ended(&run);
        assert_eq!(run.ending(), "failed checkpoint-failed");
        assert_has(&run["failure"], cause);
        assert_has(
            turn.world.start_from("../pinned", "finish").refused(2, "not-a-completed-turn"),
            cause,
        );
        assert_eq!(turn.world.leases(), json!([]));
        assert!(!turn.world.path("pinned").exists());
    }
}

#[test]
fn a_deleted_session_and_an_overdue_turn_fail_too() {
    let turn = MidTurn::new(&[]);
    let run = turn.start();
    fs::remove_file(turn.world.path("session.jsonl")).unwrap();
    assert_has(&turn.world.ended(&run)["failure"], "No such file");

    let turn = MidTurn::new(&["--timeout-seconds", "0.05"]);
    turn.world.cwctl(["events", "--follow"]).spawn().await_line("checkpoint.failed");
    assert_has(
        &turn.world.cwctl(["checkpoint", "--show", turn.pending.id()]).json()["failure"],
        "over 0.05 seconds",
    );
}

#[test]
fn a_held_run_can_be_stopped() {
    let turn = MidTurn::new(&[]);
    let run = turn.world.cwctl(["stop", turn.start().id()]).json();
    assert_eq!(
        (&*run.ending(), &run["keeper"], turn.world.leases()),
        ("stopped", &Value::Null, json!([]))
    );
}

#[test]
fn between_turns_there_is_no_this_turn() {
    let world = World::new();
    let refusal =
        world.pin(&Session::planned(&world.repo), "this-turn").refused(2, "not-a-completed-turn");
    assert_has(refusal, "`--entry plan`");
}

#[test]
fn after_a_reboot_the_turn_is_still_pinned_and_its_run_asks_for_an_environment() {
    let turn = MidTurn::new(&[]);
    let world = &turn.world;
    let run =
        world.start_from(turn.pending.id(), "echo $WHO > who; finish").env("WHO", "first").json();
    world.lose_environments();
    turn.go_on(|it| it.result("result", "call", "ok").answer("replan", "The new plan."));

    let waited = world.cwctl(["wait", run.id()]).env("WHO", "waiter").json_exiting(3);
    assert_has(&waited["attention"][0]["message"], &format!("cwctl resume {}", run.id()));
    world.cwctl(["resume", run.id()]).env("WHO", "second").text();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    assert_eq!(read(world.repo.join("who")), "second\n");
    world.cwctl(["resume", run.id()]).refused(3, "wrong-state");
}
