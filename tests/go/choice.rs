//! Which plan `go` takes, and what it shows first.

use super::PLAN;
use crate::support::*;

#[test]
fn with_no_yes_and_no_terminal_it_only_shows() {
    let world = World::with_plan(PLAN);
    let shown = world.say("go --check true").text();
    for part in [
        "Count to two\nsession     pi, ",
        "planning.jsonl",
        "entry plan",
        "│ Mind the-context.",
        "Wave 2\n  T02  Two",
        "model       mock/planner",
        "check       true",
        "Nothing was started. --yes starts it.",
    ] {
        assert_has(&shown, part);
    }
    let again = [world.say("go").json(), world.say("go --yes --dry-run").json()];
    assert_eq!(again.each_ref().map(|it| it.str("/state")), ["dry-run"; 2]);
    assert_eq!(again[0]["checkpoint"], again[1]["checkpoint"]);
    assert_eq!(std::fs::read_dir(world.root.join("checkpoints")).unwrap().count(), 1);
    world.assert_nothing_started();
}

#[test]
fn the_latest_reply_goes_to_main_with_no_file_and_no_id_and_is_not_run_twice() {
    let world = World::with_plan(PLAN);
    world.commit(&[(".gitignore", ".env\n"), ("notes", "old\n")]);
    world.within(&world.repo, "echo a > notes; git stash -q; echo mine > notes; echo KEY > .env");
    let board = world.say("go --yes").json();
    assert_eq!([board.str("/title"), board.str("/model")], ["Count to two", "mock/planner"]);
    assert_eq!(world.task_states(&board).split(' ').nth(1), Some("T02:waiting"));
    assert_has(world.say("go --yes").refused(2, "not-found"), board.id());
    world.say("go --yes --entry plan").refused(2, "exists");

    world.say("wait T01").json();
    assert_has(world.say("diff T01").text(), "+1");
    assert_has(world.prompt_of(&world.task("T01")), "> Mind the-context.");
    world.say("accept T01").json();
    world.review("T02");
    assert_eq!(world.say("plan finish").json()["landed"]["ticked"], Value::Null);
    let after =
        world.within(&world.repo, "cat two notes .env; git status -s; git stash list | grep -c .");
    assert_eq!(after, "1\nmine\nKEY\n M notes\n1\n");
    assert_has(world.say("go --yes").refused(2, "not-found"), "cwctl go --entry plan");
    assert_has(world.say("go --entry plan").json().warning("run-before"), board.id());
    let asked = Session::new(&world.repo).user("ask", "Plan it.");
    world.converse(
        &asked
            .answer("plan", PLAN)
            .user("news", "It landed.")
            .answer("remark", "Good.")
            .user("more", "Well done.")
            .answer("thanks", "Thanks."),
    );
    world.write("home/sessions/opened-and-closed.jsonl", "");
    assert_has(
        world.say("go --yes").refused(2, "not-found"),
        "only follows a plan that has been run",
    );
    assert_eq!(world.workers(), 2);
}

#[test]
fn it_keeps_to_the_branch_that_the_conversation_is_on_and_points_to_other_lists() {
    let world = World::new();
    let asked = Session::new(&world.repo).user("ask", "Plan it.");
    let session = asked.answer("old", PLAN).user("thanks", "Thanks.").answer("last", "Gladly.");
    world.converse(&session);
    let shown = world.say("go").json();
    assert_eq!(shown["source"]["entry"], "old");
    assert_has(shown.warning("passed-over"), "--entry last");
    world.converse(&session.clone().user("again", "Thanks.").answer("later", "Gladly."));
    assert_has(world.say("go").json().warning("other-plan"), "--entry old");

    world.write("repo/specs/tasks.md", PLAN);
    let session =
        session.from("ask").answer("new", "I wrote `specs/tasks.md`.").user("more", "And?");
    world.converse(&session.call("open"));
    let shown = world.say("go").cwd(world.repo.join("specs")).json();
    assert_eq!((shown.str("/source/entry"), shown.path("/cwd")), ("new", &*world.repo));
    assert_has(shown.warning("other-plan"), "`cwctl go specs/tasks.md`");
}

#[test]
fn a_short_reply_after_prose_is_not_guessed_at() {
    let world = World::new();
    let asked = Session::new(&world.repo).user("ask", "Plan it.");
    let steps = asked.answer("steps", "Steps:\n1. One\n2. Two\n3. Three");
    world.converse(&steps.user("fine", "Looks good.").answer("ready", "Ready when you are."));
    let refusal = world.say("go --yes").refused(2, "invalid-input");
    assert_has(refusal, "`--entry steps` for the earlier and `--entry ready` for the later");
    let mut terminal = world.terminal("cwctl go");
    assert_has(terminal.shows(&["Start? [y/N]"]), "you added   │ Looks good.");
    world.assert_nothing_started();
}

#[test]
fn a_plan_that_is_no_list_is_one_task_that_holds_all_of_it() {
    let world = World::with_plan(
        "# Make the file\n\n## Why\n: it is needed\n\n## How\ntouch made; finish\n",
    );
    let board = world.say("go --yes --wait").json_exiting(3);
    assert_eq!(board.each("tasks", "title"), ["Make the file"]);
    assert_has(world.prompt_of(&world.task("T01")), "## Why\n: it is needed\n\n## How\ntouch made");
    assert_has(world.say("diff t1 --stat").text(), "made");
}

#[test]
fn with_a_file_and_no_conversation_the_workers_start_fresh() {
    let world = World::new();
    assert_has(world.say("go --yes").refused(2, "not-found"), "cwctl go FILE");
    world.write("repo/tasks.md", PLAN);
    assert_has(world.say("go tasks.md --yes").refused(2, "invalid-input"), "--model");
    assert_has(world.say("go tasks.md --yes --model mock/writer").text(), "start fresh");
    world.say("go tasks.md --yes --model mock/other").refused(2, "exists");
    world.review("T01");
    world.review("T02");
    assert_has(world.prompt_of(&world.task("T02")), "You are a worker, started to");
    assert_lacks(read(world.task("T02").path("/sessionFile")), "Plan it.");
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("tasks.md")), PLAN.replace("[ ]", "[x]"));

    world.converse(&Session::planned(&world.repo));
    world.write("repo/more.md", "- [ ] More");
    assert_eq!(world.say("go more.md").json()["source"]["entry"], "plan");
    let fresh = world.say("go more.md --fresh --model mock/writer").json();
    assert_eq!((&fresh["source"]["session"], fresh.str("/title")), (&Value::Null, "more.md"));
}

#[test]
fn an_agent_names_its_turn() {
    let world = World::new();
    let open = Session::new(&world.repo).user("ask", "Plan it.").call("call");
    let session = world.write("session.jsonl", open.text());
    let go = |flags: &str| {
        world
            .say(&format!("go {flags}"))
            .env("PI_SESSION_FILE", &session)
            .env("PI_SESSION_ID", "parent")
    };
    assert_has(go("--yes").refused(2, "invalid-input"), "--entry this-turn");
    world.write("repo/bad.md", "- [ ] T1 A\n- [ ] T2 B (after: T7)");
    assert_has(go("bad.md --entry this-turn --yes").refused(2, "invalid-input"), "line 2");
    assert_has(go("--entry this-turn").text(), "The tasks are read when this turn ends.");
    assert_eq!(world.say("events").json()["events"], json!([]));

    assert_eq!(go("--entry this-turn --yes").json()["state"], "pending");
    world.go_on(&open.result("result", "call", "").answer("plan", PLAN));
    let board = world.say("plan wait").json_exiting(3);
    assert_eq!(world.task_states(&board), "T01:review T02:waiting");
    assert_eq!(world.task("T01")["requested"]["model"], "planner");
}

#[test]
fn bad_input_names_its_line_and_starts_nothing_and_a_dry_run_finds_the_same() {
    let world = World::with_plan(PLAN);
    for (list, flags, expected) in [
        ("- [ ] T1 A\n- [ ] T1 B", "", "tasks.md: line 2: the id `T1`"),
        ("- [x] T1 A", "", "ticked already"),
        ("", "", "it has no task"),
        (PLAN, "--accept-on-check", "there is none for T01, T02"),
        (PLAN, "--thinking much", "`much` is not a thinking level"),
        (PLAN, "--branch a..b", "a..b"),
    ] {
        world.write("repo/tasks.md", list);
        let [dry, real] = ["--dry-run", "--yes"].map(|how| {
            world.say(format!("go tasks.md {how} {flags}").trim()).refused(2, "invalid-input")
        });
        assert_eq!(dry, real);
        assert_has(&real, expected);
        assert_eq!(real.contains(": line"), expected.contains(": line"), "{real}");
    }
    world.write("repo/tasks.json", "```json\n{\"tasks\": []}\n```");
    assert_has(world.say("go tasks.json --yes").refused(2, "invalid-input"), "code fence");
    world.say("go missing.md --yes").refused(2, "not-found");
    std::fs::remove_file(world.path("bin/pi")).unwrap();
    world.say("go --dry-run").refused(2, "agent-missing");
    world.assert_nothing_started();
}
