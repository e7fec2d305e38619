//! Each next step fits its failure, and a warning goes once it no longer holds.

use crate::support::*;

#[test]
fn the_next_step_fits_the_failure_in_the_board_and_in_the_run() {
    for (script, flags, step) in [
        (
            "finish",
            "--check false",
            "cwctl retry RUN, or fix the files yourself and cwctl accept RUN",
        ),
        (
            "refuse 'The server had an error'",
            "",
            "cwctl retry RUN, once the provider answers again",
        ),
        ("reply Half length; settle", "", "cwctl retry RUN --continue"),
        ("exit 7", "", "cwctl logs RUN, then cwctl retry RUN"),
        (
            "thinking=high; finish",
            "--thinking low",
            "cwctl catalog, then cwctl retry RUN --thinking LEVEL",
        ),
        ("hang", "--timeout 1", "cwctl retry RUN --timeout SECONDS"),
    ] {
        let world = World::new();
        world.board(&format!("- [ ] T01 Task\n  touch made; {script}\n"), flags).json();
        let (board, run) = (world.rested(), world.task("T01"));
        let step = step.replace("RUN", run.id());
        assert_eq!(board["nextAction"], step);
        if run["worktree"]["state"] == "kept" {
            assert_eq!(run["worktree"]["nextAction"], step);
        }
    }
}

#[test]
fn a_board_drops_the_warnings_that_no_longer_hold() {
    let world = World::new();
    world.commit(&[("notes", "committed\n")]);
    let go = |name: &str, flags: &str| {
        let tasks =
            format!("- [ ] {name}1 One\n  touch {name}; finish\n- [ ] {name}2 Two\n  finish\n");
        let file = world.write(format!("{name}.md"), tasks);
        world.say(&format!("go {} --yes --model mock/writer {flags}", file.display())).json()
    };
    let other = go("A", "");
    world.write("repo/notes", "edited\n");
    let board = go("B", "");
    let warnings = || world.on("plan status", &board).json().each("warnings", "kind");
    assert!(
        warnings().contains(&json!("other-board")) && warnings().contains(&json!("not-carried"))
    );

    world.on("plan stop", &other).json();
    world.git(["commit", "-am", "Edit"]);
    let waited = world.on("plan wait", &board).json_exiting(3);
    world.cwctl(["accept", waited.str("/tasks/0/run")]).json();
    world.await_event("plan.caught-up", board.id());
    assert_eq!(warnings(), ["no-conversation"]);
}
