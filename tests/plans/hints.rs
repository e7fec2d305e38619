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

#[test]
fn after_catching_up_a_board_warns_of_what_is_still_uncommitted() {
    let world = World::new();
    world.commit(&[("notes", "committed\n")]);
    for name in ["notes", "draft", ".worktreeinclude"] {
        world.write(format!("repo/{name}"), "new\n");
    }
    let board =
        world.board("- [ ] T1 One\n  touch one; finish\n- [ ] T2 Two\n  finish\n", "").json();
    assert!(board.warning("not-carried").ends_with("uncommitted: draft, notes"));

    world.git(["commit", "-am", "Edit"]);
    let waited = world.on("plan wait", &board).json_exiting(3);
    world.cwctl(["accept", waited.str("/tasks/0/run")]).json();
    world.await_event("plan.caught-up", board.id());
    let board = world.on("plan status", &board).json();
    assert!(board.warning("not-carried").ends_with("uncommitted: draft"));
}

#[test]
fn work_that_was_fixed_by_hand_and_accepted_is_told_as_that() {
    let world = World::new();
    let board = world
        .board("- [ ] T1 One\n  touch one; finish\n", "")
        .flag("--check", "test -f two")
        .json();
    world.on("plan wait", &board).json_exiting(3);
    let run = world.task("T1");
    assert_has(world.on("accept", &run).refused(1, "check-failed"), "--no-verify");
    assert_eq!(world.task("T1")["integration"], Value::Null);
    world.write(format!("{}/two", run.str("/worktree/path")), "by hand\n");
    world.on("accept", &run).json();

    let status = world.on("status", &run).run().stdout;
    assert_has(&status, "failed (check); its check has passed since");
    assert!(!status.contains("\nfailure"), "{status}");
    let report = world.on("plan report", &board).run().stdout;
    assert_has(&report, "this includes what was changed after the run: two");
    assert_has(&report, "Its check has passed since.");
    assert_has(world.on("group show", &board).run().stdout, "no run is going");
    assert_has(world.say("list").run().stdout, "passed; needs no verdict");

    world.on("accept", &run).json();
    world.write(format!("{}/two", run.str("/worktree/path")), "too late\n");
    assert_has(world.on("accept", &run).refused(3, "wrong-state"), "are not taken");
}

#[test]
fn a_task_that_fails_its_check_with_no_change_keeps_a_worktree_to_fix_it_in() {
    let world = World::new();
    let board = world.board("- [ ] T1 One\n  finish\n", "").flag("--check", "test -f two").json();
    assert_has(world.on("plan wait", &board).json_exiting(3).str("/nextAction"), "fix the files");
    let run = world.task("T1");
    world.on("accept", &run).refused(1, "check-failed");
    world.write(format!("{}/two", run.str("/worktree/path")), "by hand\n");
    world.on("accept", &run).json();
    world.on("plan finish", &board).json();
    assert_eq!(read(world.repo.join("two")), "by hand\n");
    world.assert_no_worktree();
}

#[test]
fn a_finish_that_uncommitted_files_held_up_names_the_command_to_repeat() {
    let world = World::new();
    let board = world.board("- [ ] T1 One\n  echo task > file; finish\n", "").json();
    world.rested();
    world.on("accept", &world.task("T1")).json();
    world.write("repo/file", "mine\n");
    world.on("plan finish", &board).run().exits(3);
    assert_has(
        world.on("plan status", &board).json().str("/nextAction"),
        &format!("stash or move them, then run `cwctl plan finish {}`", board.id()),
    );
    assert_eq!(read(world.repo.join("file")), "mine\n");
}

#[test]
fn conflicts_that_a_worker_left_alone_can_be_resolved_by_hand() {
    let world = World::new();
    world.commit(&[("file", "base\n")]);
    let board = world.board("- [ ] T1 One\n  echo task > file; finish\n", "").json();
    world.rested();
    world.commit(&[("file", "mine\n")]);
    world.on("accept", &world.task("T1")).json();
    world.rested();
    let merge = world.task("merge-1");
    assert_has(world.on("accept", &merge).refused(3, "conflict"), "in its worktree");
    world.write(format!("{}/file", merge.str("/worktree/path")), "both\n");
    world.on("accept", &merge).json();
    world.on("plan finish", &board).json();
    assert_eq!(read(world.repo.join("file")), "both\n");
}

#[test]
fn a_task_that_the_budget_stopped_names_the_command_until_that_is_raised() {
    let world = World::new();
    let tasks = "- [ ] T1 One\n  touch one; reply Going toolUse; hang\n";
    let board = world.board(tasks, "--budget-tokens 10").json();
    world.rested();
    let retry = format!("cwctl retry {}", world.task("T1").id());
    let next = || world.on("plan status", &board).json().str("/nextAction").to_owned();
    let raise = format!("cwctl group set {} --budget-usd USD, or --budget-tokens N", board.id());
    assert_eq!(next(), format!("{raise}, then {retry}"));
    world.say(&format!("group set {} --budget-tokens 1000", board.id())).json();
    assert_eq!(next(), retry);
}

#[test]
fn a_slip_in_a_subcommand_points_to_its_own_help() {
    assert_has(
        World::new().say("plan finish --nto main").run().stderr,
        "`cwctl plan finish --help`",
    );
}

#[test]
fn a_failure_that_each_task_would_meet_is_fixed_for_the_whole_board() {
    let too_long = "[[ $model == larger ]] || refuse 'prompt is too long'";
    for (script, flags, amendment, then) in [
        ("true", "--setup false", "--setup true", "retry"),
        (too_long, "", "--model mock/larger", "plan resume"),
    ] {
        let world = World::new();
        let tasks = format!("- [ ] T01 Task\n  {script}; touch made; finish\n");
        let board = world.board(&tasks, flags).json();
        let flag = amendment.split(' ').next().unwrap();
        assert_has(
            &world.rested()["nextAction"],
            &format!("cwctl plan amend {} {flag}", board.id()),
        );
        let amended = world.say(&format!("plan amend {amendment}")).json();
        let next = amended.str("/nextAction").strip_prefix("cwctl ").unwrap();
        assert!(next.starts_with(then), "{next}");
        world.say(next).json();
        assert_eq!(world.task_states(&world.rested()), "T01:review");
    }
}

#[test]
fn a_board_says_that_it_waits_behind_a_refused_worker_and_that_a_conflict_is_its_own() {
    let world = World::new();
    world.settings_file("workers.patienceSeconds = 0");
    let refused = world.start_reader("refuse '429 Please try again in 2h'");
    world.on("wait", &refused).json_exiting(3);
    let tasks = "- [ ] T01 One\n  echo 1 > file; finish\n- [ ] T02 Two\n  echo 2 > file; finish\n";
    let board = world.board(tasks, "--side-by-side").json();
    assert_has(&world.say("plan status").json()["activity"], "has turned away");

    world.on("stop", &refused).json();
    world.rested();
    world.say("accept T01").json();
    assert_has(world.say("send T01 More").refused(3, "wrong-state"), "Add a task");
    world.say("accept T02").run().exits(3);
    let next = world.task("T02")["worktree"]["nextAction"].take();
    assert!(next.str("").starts_with(&format!("cwctl plan status {};", board.id())), "{next}");
}
