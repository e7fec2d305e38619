//! A branch that stays green: the check of the merged tree, and a target that moves.

use crate::support::*;

/// Each file in `uses` names a file that must be there.
const CHECK: &str = "for name in $(cat uses/* 2>/dev/null); do test -f $name || { echo LACKS-$name; exit 1; }; done";

/// `A1` renames what `A2` uses. `A2` waits at the gate on its first attempt.
fn two_that_break_each_other(world: &World, gate: &Gate) -> String {
    world.commit(&[("old", "x\n")]);
    format!(
        "- [ ] A1 Rename\n  mv old new; finish\n- [ ] A2 Use\n  mkdir -p uses; if [[ -f new ]]; then echo new; else {gate}; echo old; fi > uses/a2; finish\n"
    )
}

#[test]
fn work_that_fails_once_merged_goes_back_to_its_worker_with_what_has_landed() {
    let world = World::new();
    let gate = world.gate();
    world
        .board(&two_that_break_each_other(&world, &gate), "--side-by-side --accept-on-check")
        .flag("--check", CHECK)
        .json();
    let working = gate.arrival();
    world.await_event("run.integrated", world.task("A1").id());
    working.release();
    let plan = world.say("plan wait").json();
    assert_eq!(world.on_branch(&plan, "uses/a2"), "new\n");
    assert_eq!(
        world.git(["rev-list", "--count", &format!("main..{}", plan.str("/branch"))]),
        "2\n"
    );
    let told = world.prompt_of(&world.task("A2"));
    assert_has(&told, "> LACKS-old");
    assert_has(&told, "have landed since it began: A1 (Rename)");
}

#[test]
fn the_users_acceptance_is_held_to_the_checks_of_the_tasks_that_landed_meanwhile() {
    let world = World::new();
    let todo = "- [ ] A1 Task\n  - check: `test ! -f b`\n  touch a; finish\n- [ ] A2 Task\n  - check: `true`\n  [[ -f a ]] || touch b; touch c; finish\n- [ ] A3 Task\n  - check: `true`\n  touch d; finish\n";
    world.board(todo, "--side-by-side").json();
    world.rested();
    world.say("accept A1").json();
    assert_has(
        world.say("accept A2").refused(1, "check-failed"),
        "is accepted, but not integrated",
    );
    assert_eq!(
        world.say("accept A3").json()["integration"]["branch"],
        world.say("plan status").json()["branch"]
    );
    let plan = world.say("plan wait").json_exiting(3);
    assert_eq!(
        (&*world.task_states(&plan), plan.str("/attention/0/kind")),
        ("A1:integrated A2:conflict A3:integrated", "check-failed")
    );
    assert_eq!(world.git(["ls-tree", "--name-only", plan.str("/branch")]), "a\nd\n");
    // The retry is on the branch, where no merged check follows, so its own check has to find the fault.
    assert_eq!(world.say("retry A2 --wait").json_exiting(1).ending(), "failed check");
    let report = world.say("plan report").text();
    assert_has(
        report.lines().find(|line| line.starts_with("| A3")).unwrap(),
        "passed on the merged tree",
    );
}

#[test]
fn a_stopped_board_checks_the_merged_tree_too() {
    let world = World::new();
    world
        .board("- [ ] A1\n  touch a; finish\n- [ ] A2\n  touch b; finish\n", "--side-by-side")
        .flag("--check", "! test -f a -a -f b")
        .json();
    world.rested();
    world.say("plan stop").json();
    world.say("accept A1").json();
    world.say("accept A2").refused(1, "check-failed");
    world.say("integrate A2").refused(1, "check-failed");
    assert!(world.say("accept A2 --no-verify").json()["integration"].is_object());
}

#[test]
fn a_branch_that_has_not_moved_is_not_checked_again() {
    let world = World::new();
    let board = world.board(
        "- [ ] A1\n  touch a; finish\n- [ ] A2\n  touch b; finish\n",
        "--accept-on-check --wait",
    );
    board.flag("--check", "echo >> $HOME/checked").json();
    assert_eq!(read(world.path("home/checked")), "\n\n");
}

/// The user commits `files` while the first of two tasks is at work.
fn with_moved_main(world: &World, files: &[(&str, &str)], flags: &str, added: &str) -> Value {
    let gate = world.gate();
    world.commit(&[("old", "x\n"), ("shared", "base\n"), (".gitignore", "todo.md\n")]);
    let todo = format!(
        "- [ ] A1\n  {gate}; echo board > shared; mv old new; finish\n- [ ] A2\n  ls > seen; finish\n"
    );
    world.board(&todo, flags).flag("--check", CHECK).env("FAKE_ADDED", added).json();
    let working = gate.arrival();
    world.commit(files);
    working.release();
    world.say("plan wait --json").run().json()
}

#[test]
fn the_board_catches_up_with_a_target_that_moves_and_pays_no_model_for_it() {
    let world = World::new();
    let plan = with_moved_main(&world, &[("mine", "1\n")], "--accept-on-check", "exit 1");
    assert_eq!(world.task_states(&plan), "A1:integrated A2:integrated");
    assert_has(world.on_branch(&plan, "seen"), "mine");
    assert_eq!(
        world.say("plan diff").json().each("files", "path"),
        ["new", "old", "seen", "shared"]
    );
    let tip = world.revision(plan.str("/branch"));
    assert_eq!(world.say("plan finish").json()["warnings"], json!([]));
    assert_eq!(world.revision("main"), tip);
    assert_has(world.say("plan diff").text(), "+board");
    world.assert_no_worktree();
}

#[test]
fn a_worker_resolves_a_conflict_with_the_target_as_a_task_that_is_reviewed() {
    let world = World::new();
    let resolve = "grep -q '^<<<<<<<' shared && echo both > shared; finish";
    let plan = with_moved_main(
        &world,
        &[("shared", "mine\n")],
        "--accept-on-check --review mock/judge",
        resolve,
    );
    assert_eq!(world.task_states(&plan), "A1:integrated A2:integrated merge-1:integrated");
    let review = world.reviews().into_iter().find(|review| review["taskId"] == "merge-1").unwrap();
    assert_has(world.prompt_of(&review), "> -mine");
    let main = world.revision("main");
    world.say("plan finish").json();
    world.git(["merge-base", "--is-ancestor", &main, "main"]);
    assert_eq!(read(world.repo.join("shared")), "both\n");
    assert_lacks(world.git(["log", "-p", "-m", "main"]), "<<<<<<<");
    world.assert_no_worktree();
}

#[test]
fn a_conflict_that_the_worker_leaves_waits_for_the_user() {
    let world = World::new();
    with_moved_main(
        &world,
        &[("shared", "mine\n")],
        "--accept-on-check --review mock/judge",
        "finish",
    );
    let plan = world.rested();
    assert_has(&plan["attention"][0]["message"], "conflicts are left in: shared");
    world.say("accept merge-1").refused(3, "conflict");
    assert_eq!(world.on_branch(&plan, "shared"), "board\n");
}

#[test]
fn a_target_that_breaks_the_work_without_a_conflict_gets_a_task_too() {
    let world = World::new();
    let plan = with_moved_main(
        &world,
        &[("uses/mine", "old\n")],
        "--accept-on-check",
        "echo new > uses/mine; finish",
    );
    assert_eq!(world.task_states(&plan), "A1:integrated A2:integrated merge-1:integrated");
    assert_has(world.prompt_of(&world.task("merge-1")), "> LACKS-old");
    world.say("plan finish").json();
}

#[test]
fn a_commit_that_the_user_drops_after_the_board_has_merged_it_does_not_come_back() {
    let world = World::new();
    with_moved_main(&world, &[("key", "SECRET\n")], "--accept-on-check", "exit 1");
    world.git(["reset", "--hard", "HEAD~"]);
    world.say("plan finish").json().warning("commits-replayed");
    assert_lacks(world.git(["log", "-p", "main"]), "SECRET");
    assert_eq!(read(world.repo.join("shared")), "board\n");
}
