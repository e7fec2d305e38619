//! The daemon dies at each durable write of a board and of a handoff, one at a time.

use crate::{crash_points::at_each_point, support::*};
use std::{cell::RefCell, collections::BTreeSet};

#[test]
fn a_board_starts_no_task_twice() {
    let todo = "- [ ] A1\n  echo one >> $HOME/ran; touch one; finish\n- [ ] A2\n  echo two >> $HOME/ran; cp one two; finish\n";
    let checkpoint = RefCell::new(String::new());
    let crashes = at_each_point(
        |world| drop(checkpoint.replace(world.pin_todo(todo))),
        |world| {
            let start = format!(
                "plan start {} --model mock/writer --in-order --accept-on-check --check true --wait",
                checkpoint.borrow()
            );
            let plan = world.say(&start).json();
            assert_eq!(
                (read(world.path("home/ran")), world.started_tasks()),
                ("one\ntwo\n".into(), "A1 A2".into())
            );
            assert_eq!(world.git(["ls-tree", "--name-only", plan.str("/branch")]), "one\ntwo\n");
            assert_eq!(world.event_types("plan.started").len(), 1);
        },
    );
    assert!(crashes >= 100, "only {crashes} crash points");
}

#[test]
fn a_finish_lands_once_and_clears_up() {
    let crashes = at_each_point(
        |world| {
            drop(
                world
                    .board(
                        "- [ ] A1\n  touch one; finish\n",
                        "--accept-on-check --check true --wait",
                    )
                    .json(),
            )
        },
        |world| {
            let finished = world.say("plan finish").flag("--check", "echo >> $HOME/checked").json();
            assert_eq!(
                (finished.str("/landed/commit"), &finished["warnings"]),
                (&*world.revision("main"), &json!([]))
            );
            assert_eq!(read(world.path("home/checked")), "\n");
            assert_eq!(world.git(["status", "--porcelain"]), "?? todo.md\n");
            assert_has(read(world.path("repo/todo.md")), "[x]");
            world.assert_no_worktree();
        },
    );
    assert!(crashes >= 50, "only {crashes} crash points");
}

#[test]
fn a_handoff_makes_one_summary_one_fork_and_one_worktree() {
    let steps = RefCell::new(BTreeSet::new());
    let crashes = at_each_point(
        |world| assert_ne!(world.checkpoint(), ""),
        |world| {
            let implement = world.implement(
                "--location worktree --branch work --context summary --wait",
                "echo fork >> $HOME/ran; touch made; finish",
            );
            let handoff =
                implement.env("FAKE_SUMMARY", "echo summary >> $HOME/ran; finish Summary").json();
            assert_eq!(
                (read(world.path("home/ran")), world.started_tasks()),
                ("summary\nfork\n".into(), "summary plan".into())
            );
            assert_eq!(world.git(["branch", "--format=%(refname:short)"]), "main\nwork\n");
            assert_eq!(world.git(["worktree", "list"]).lines().count(), 2);
            assert_eq!(handoff["status"]["worktree"]["path"], handoff["path"]);
            steps.borrow_mut().insert(
                world.event_types("handoff.").into_iter().take(5).collect::<Vec<_>>().join(" "),
            );
        },
    );
    assert!(crashes >= 80, "only {crashes} crash points");
    assert_eq!(
        Vec::from_iter(steps.take()),
        [
            "handoff.started handoff.reserved handoff.fork-saved handoff.plan-installed handoff.active"
        ]
    );
}

#[test]
fn an_accept_on_a_board_succeeds_and_lands_once_wherever_the_daemon_dies() {
    let task = RefCell::new(Value::Null);
    let crashes = at_each_point(
        |world| {
            world.board("- [ ] A1\n  touch one; finish\n", "--wait").json_exiting(3);
            task.replace(world.task("A1"));
        },
        |world| {
            let accepted = world.on("accept --note Good", &task.borrow()).json();
            let branch = accepted.str("/integration/branch");
            assert_eq!(world.git(["rev-list", "--count", &format!("main..{branch}")]), "1\n");
        },
    );
    assert!(crashes >= 5, "only {crashes} crash points");
}
