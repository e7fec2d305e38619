//! `cwctl check`, and the acceptance of work that was edited by hand.

use crate::support::*;

const CHECK: &str = "echo >> $HOME/checked; grep good a || { echo SAW-$(cat a); false; }";

fn worked(world: &World, content: &str, flags: &[&str]) -> Value {
    let start =
        world.start(&format!("echo {content} > a; finish")).args(flags).flag("--check", CHECK);
    world.ended(&start.json())
}

#[test]
fn a_check_is_repeated_on_the_files_as_they_are_with_no_model_turn() {
    for (flags, ending) in
        [(&["--isolation", "worktree"][..], "finished-unreviewed"), (&[], "failed check")]
    {
        let world = World::new();
        let run = worked(&world, "bad", flags);
        world.within(run.path("/cwd"), "echo worse > a");
        let checked = world.on("check", &run).json_exiting(1);
        assert_eq!((checked.id(), &*checked.ending()), (run.id(), "failed check"));
        assert_eq!(world.on("logs", &run).args(["--stream", "check"]).text(), "SAW-worse\n");

        world.within(run.path("/cwd"), "echo good > a");
        let checked = world.on("check", &run).json();
        assert_eq!(
            (&*checked.ending(), &checked["check"]["passed"], &checked["usage"]),
            (ending, &json!(true), &run["usage"])
        );
        let accepted = world.on("accept", &run).json();
        assert_eq!(
            (&accepted["check"]["stale"], &*read(world.path("home/checked"))),
            (&Value::Null, "\n\n\n")
        );
        world.on("integrate", &run).json();
        assert_eq!(world.git(["show", "main:a"]), "good\n");
        assert_eq!(world.say("inbox").json().each("items", "run"), [run.id()]);
    }
}

#[test]
fn work_that_was_edited_by_hand_is_accepted_only_if_it_still_passes() {
    let world = World::new();
    let run = worked(&world, "good", &["--isolation", "worktree"]);
    world.within(run.path("/cwd"), "echo bad > a");
    for _ in 0..2 {
        assert_has(world.on("accept", &run).refused(1, "check-failed"), "--no-verify");
    }
    assert_eq!(world.status(&run)["state"], "finished-unreviewed");
    world.within(run.path("/cwd"), "echo very good > a");
    let check = world.on("accept", &run).json()["check"].take();
    assert_eq!((&check["passed"], &check["stale"]), (&json!(true), &Value::Null));
    world.within(run.path("/cwd"), "echo bad > a");
    assert_eq!(world.on("accept", &run).args(["--no-verify"]).json()["check"]["stale"], true);
}

#[test]
fn a_board_goes_on_once_mended_work_passes_and_starts_no_worker_while_it_fails() {
    let world = World::new();
    let board = world.board(
        "- [ ] A1\n  echo bad > a; finish\n",
        "--accept-on-check --retries 0 --review mock/judge --wait",
    );
    board.flag("--check", CHECK).json_exiting(3);
    world.say("check A1").json_exiting(1);
    world.within(world.task("A1").path("/cwd"), "echo good > a");
    world.say("check A1").json();
    let plan = world.say("plan wait").json();
    assert_eq!(
        (&*world.on_branch(&plan, "a"), plan.each("tasks", "attempts")),
        ("good\n", vec![json!(1)])
    );
    assert_has(world.prompt_of(&world.reviews()[0]), "> +good");
}

#[test]
fn a_run_with_no_check_has_none_to_repeat() {
    let world = World::new();
    assert_has(world.on("check", &world.work("touch a")).refused(3, "wrong-state"), "has no check");
}
