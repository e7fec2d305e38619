//! `go --split`.

use crate::support::*;

const PROSE: &str = "# Count\n\nFirst one, then two.";
const LIST: &str = r"Here it is:\n```\n- [ ] T01 One\n  - after: none\n  touch one; finish\n- [ ] T02 Two\n  - after: T01\n  touch two; finish\n```";

fn split(world: &World, flags: &str, script: &str) -> Cmd {
    world.say(&format!("go --split {flags}")).env("FAKE_SPLIT", script)
}

#[test]
fn the_planner_writes_the_list_once_and_the_users_edits_to_it_count() {
    let world = World::with_plan(PROSE);
    let script = format!("finish '{LIST}'");
    assert_has(split(&world, "--dry-run", &script).text(), "will write the tasks");
    assert_eq!(world.workers(), 0);
    let board = split(&world, "--yes --dry-run --model mock/writer", &script).json();
    assert_eq!(
        (board.each("tasks", "wave"), board.str("/title")),
        (vec![json!(1), json!(2)], "Count")
    );
    let run = world.say("status r1").json();
    assert_eq!([run.str("/mode"), run.str("/resolved/model")], ["read-only", "planner"]);
    assert_has(world.prompt_of(&run), "> First one, then two.");

    let file = board.path("/source/file");
    world.write(file, read(file).replace("touch two", "touch edited"));
    split(&world, "--yes", "exit 1").json();
    world.review("T01");
    world.review("T02");
    world.say("plan finish").json();
    assert_eq!(
        (world.started_tasks(), world.git(["ls-files"])),
        ("split T01 T02".into(), "edited\none\n".into())
    );
    world.say("go --split --yes").refused(2, "not-found");
}

#[test]
fn a_bad_list_is_kept_for_mending_and_a_failed_fork_is_tried_again() {
    let world = World::with_plan(PROSE);
    assert_has(split(&world, "--yes", "exit 1").refused(3, "wrong-state"), "cwctl logs r1-");
    let cycle = format!("finish '{}'", LIST.replace("after: none", "after: T02"));
    for _ in 0..2 {
        assert_has(
            split(&world, "--yes", &cycle).refused(2, "invalid-input"),
            ".md: line 1: the prerequisites form a cycle",
        );
    }
    std::fs::remove_file(&tree(&world.root.join("task-lists"))[0]).unwrap();
    assert_has(
        split(&world, "--yes", "finish 'I would rather not.'").refused(2, "invalid-input"),
        "wrote no task list",
    );
    assert_eq!(world.started_tasks(), "split split split");
}

#[test]
fn a_split_that_was_interrupted_is_not_paid_for_again() {
    let world = World::with_plan(PROSE);
    let gate = world.gate();
    let first = split(&world, "--yes --dry-run", &format!("{gate}; finish '{LIST}'")).spawn();
    let arrival = gate.arrival();
    drop(first);
    world.kill_daemon();
    arrival.release();
    assert_eq!(
        split(&world, "--yes --dry-run", "exit 1").json().each("tasks", "id"),
        ["T01", "T02"]
    );
    assert_eq!(world.workers(), 1);
}
