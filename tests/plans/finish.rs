//! `plan finish`.

use crate::support::*;

const TWO: &str = "- [ ] A1 One\n  - check: test -f one\n  echo 1 > one; finish\n- [ ] A2 Two\n  - check: test ! -f poison\n  touch two; finish\n";

fn ready(world: &World, todo: &str, flags: &str) -> Value {
    world.board(todo, &format!("--accept-on-check --wait {flags}")).json()
}

#[test]
fn it_checks_the_merged_tree_lands_it_ticks_the_boxes_and_clears_up() {
    let world = World::new();
    world.commit(&[(".gitignore", "built\n"), ("mine", "committed\n")]);
    let todo = format!("\u{feff}# Plan\n\n{TWO}\nNotes  \n").replace('\n', "\r\n");
    let plan = ready(&world, &todo, "");
    world
        .within(&world.repo, "touch later; git add later; git commit -m Later; echo edited > mine");
    let check = "test -f later && test -f one && test -f two && touch built";
    let finished = world.say("plan finish --into main").flag("--check", check).json();

    assert_eq!(
        (finished.str("/state"), finished.str("/landed/commit")),
        ("finished", &*world.revision("main"))
    );
    let checked = world.cwctl(["status", finished.str("/landed/checkRun")]).json();
    assert_eq!(checked["worktree"]["baseRevision"], finished["landed"]["commit"]);
    assert_eq!(read(world.path("repo/todo.md")), todo.replace("[ ]", "[x]"));
    assert_eq!(world.git(["status", "--porcelain"]), " M mine\n?? todo.md\n");
    assert!(world.path("repo/one").exists() && world.path("repo/two").exists());
    world.assert_no_worktree();
    assert_eq!(world.say("plan finish").json()["landed"], finished["landed"]);
    world.cwctl(["plan", "resume", plan.id()]).refused(3, "wrong-state");
}

#[test]
fn only_a_task_list_in_the_checkout_is_said_to_be_left_uncommitted() {
    for (list, remark) in [("repo/todo.md", ", and left uncommitted"), ("tmp/todo.md", "")] {
        let world = World::new();
        world.commit(&[("file", "a\n")]);
        let list = world.write(list, TWO);
        let go = world.say("go --yes --model mock/writer --accept-on-check --wait");
        go.args([list.to_str().unwrap()]).json();
        assert_has(world.say("plan finish").text(), &format!("{}{remark}\n", list.display()));
    }
}

#[test]
fn a_merged_tree_that_fails_the_tasks_checks_lands_nothing() {
    let world = World::new();
    let plan = ready(&world, TWO, "--branch feature");
    world.within(&world.repo, "touch poison; git add poison; git commit -m Poison");
    let before = world.repo_state();
    assert_has(world.say("plan finish").refused(1, "check-failed"), "--stream check");
    assert_eq!((world.repo_state(), read(world.path("repo/todo.md"))), (before, TWO.to_owned()));
    assert_eq!(world.say("plan wait").json_exiting(3).str("/attention/0/kind"), "check-failed");

    world.within(&world.repo, "git rm poison; git commit -m Cure");
    assert_eq!(world.say("plan finish").json()["state"], "finished");
    assert_eq!(
        world.git(["branch", "--format=%(refname:short)"]),
        format!("{}\nmain\n", plan.str("/branch"))
    );
}

#[test]
fn a_branch_that_moves_during_the_check_is_not_landed_on() {
    let world = World::new();
    ready(&world, TWO, "");
    let gate = world.gate();
    let finishing = world.say("plan finish --json").flag("--check", gate.to_string()).spawn();
    let checking = gate.arrival();
    world.git(["commit", "--allow-empty", "-m", "Meanwhile"]);
    let moved = world.revision("main");
    checking.release();
    assert_eq!(finishing.finish().exits(3).json().str("/error/kind"), "tree-changed");
    assert_eq!(world.revision("main"), moved);
    // The tree is the one that passed, so the gate is not met again.
    world.say("plan finish").flag("--check", gate.to_string()).json();
    world.git(["merge-base", "--is-ancestor", &moved, "main"]);
}

#[test]
fn an_uncommitted_file_in_the_way_changes_nothing_and_a_conflict_becomes_a_task() {
    let world = World::new();
    ready(&world, TWO, "");
    world.within(&world.repo, "echo mine > one");
    let before = world.repo_state();
    assert_has(world.say("plan finish").refused(3, "conflict"), "in the way");
    assert_eq!(world.repo_state(), before);
    world.say("plan finish --into nowhere").refused(2, "not-found");

    world.within(&world.repo, "git add one; git commit -m Mine");
    let main = world.revision("main");
    let finish = world.say("plan finish").env("FAKE_ADDED", "echo both > one; finish");
    assert_has(finish.refused(3, "conflict"), "a worker resolves that");
    assert_eq!(world.revision("main"), main);
    world.say("plan wait").json();
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("one")), "both\n");
}

#[test]
fn a_partial_finish_is_asked_for_and_keeps_the_work_that_it_gives_up() {
    let world = World::new();
    world.board(TWO, "--side-by-side").json();
    world.rested();
    world.say("plan finish --partial").refused(3, "wrong-state");
    world.say("plan stop").json();
    world.on("accept", &world.task("A1")).json();
    assert_has(world.say("plan finish").refused(3, "wrong-state"), "A2 (review)");
    let finished = world.say("plan finish --partial").json();
    assert_has(finished.warning("worktree-kept"), world.task("A2").id());
    assert!(world.task("A2").path("/cwd").join("two").exists() && !world.path("repo/two").exists());
    assert_eq!(read(world.path("repo/todo.md")), TWO.replacen("[ ]", "[x]", 1));
}

#[test]
fn work_that_was_dropped_from_the_branch_or_reworded_in_the_todo_is_not_called_done() {
    let world = World::new();
    let branch = ready(&world, TWO, "").str("/branch").to_owned();
    let tip = world.revision(&branch);
    world.git(["branch", "-f", &branch, "main"]);
    assert_has(world.say("plan finish").refused(3, "tree-changed"), "no longer has the work");
    world.git(["branch", "-f", &branch, &tip]);
    let reworded = TWO.replace("A2 Two", "A2 Two and more");
    world.write("repo/todo.md", &reworded);
    assert_has(world.say("plan finish").json().warning("not-ticked"), "A2");
    assert_eq!(read(world.path("repo/todo.md")), reworded.replacen("[ ]", "[x]", 1));
}

#[test]
fn a_check_that_a_finish_was_given_holds_until_it_is_replaced() {
    let world = World::new();
    ready(&world, TWO, "");
    world.say("plan finish --check false").refused(1, "check-failed");
    world.say("plan finish").refused(1, "check-failed");
    world.say("plan finish --check true").json();
}

#[test]
fn work_that_a_partial_finish_left_can_follow_it() {
    let world = World::new();
    world.board(TWO, "--side-by-side").json();
    world.rested();
    world.on("accept", &world.task("A1")).json();
    world.say("plan finish --partial").json();
    world.within(world.task("A2").path("/cwd"), "echo later > two");
    let left = world.on("accept", &world.task("A2")).args(["--no-verify"]).json();
    assert_eq!(left["check"]["stale"], true);
    assert_has(world.on("status", &left).run().stdout, "passed before later edits");
    assert_has(left.str("/worktree/nextAction"), "cwctl integrate");
    assert_eq!(world.on("integrate", &left).json()["integration"]["branch"], "main");
    assert_eq!(read(world.path("repo/two")), "later\n");
}
