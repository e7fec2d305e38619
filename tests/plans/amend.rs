//! `plan amend`.

use crate::support::*;

fn task(id: &str, name: &str, more: &str) -> String {
    format!("- [ ] {id} Make {name}\n  touch {name}; {more} finish\n")
}

#[test]
fn accepted_and_unchanged_tasks_stay_and_changed_ones_start_afresh() {
    let world = World::new();
    let gate = world.gate();
    let todo = task("T1", "kept", "")
        + &task("T2", "dropped", "")
        + &task("T3", "same", "")
        + &task("T4", "old", &format!("{gate};"));
    world.board(&todo, "--side-by-side").json();
    let working = gate.arrival();
    let [kept, dropped, same, old] = ["T1", "T2", "T3", "T4"].map(|it| world.task(it));
    for run in [&kept, &dropped] {
        world.on("accept", &world.ended(run)).json();
    }
    world.ended(&same);

    // A task that is put in renumbers the rest.
    let changed = world.pin_todo(
        &(task("T1", "first", "")
            + &task("T2", "kept", "")
            + &task("T3", "same", "")
            + &task("T4", "new", "")),
    );
    let dry = world.cwctl(["plan", "amend", &changed, "--dry-run"]).json();
    assert_eq!(
        world.task_states(&dry),
        "T1:waiting T2:integrated T3:review T4:waiting T2~1:integrated"
    );
    assert_eq!(world.status(&old).ending(), "running");
    assert_has(world.cwctl(["plan", "amend", &changed]).json().warning("task-reset"), old.id());
    assert_eq!(world.ended(&old).ending(), "stopped");
    drop(working);
    assert_eq!(
        world.task_states(&world.rested()),
        "T1:review T2:integrated T3:review T4:review T2~1:integrated"
    );
    assert_eq!(
        (world.task("T3").id(), world.task("T4").str("/checkpoint")),
        (same.id(), &*changed)
    );
    assert_eq!(world.on("retry", &same).args(["--wait"]).json()["checkpoint"], changed);

    for id in ["T1", "T3", "T4"] {
        world.on("accept", &world.task(id)).json();
    }
    assert_has(world.say("plan finish").json().warning("worktree-kept"), old.id());
    assert_eq!(world.git(["ls-files"]), "dropped\nfirst\nkept\nnew\nsame\n");
    assert_lacks(read(world.path("repo/todo.md")), "[ ]");
}

#[test]
fn an_edited_todo_holds_the_board_up_until_it_is_amended() {
    let world = World::new();
    world
        .board(&(task("T1", "one", "") + &task("T2", "two", "")), "--in-order --wait")
        .json_exiting(3);
    let edited = task("T1", "one", "true;") + &task("T2", "three", "");
    world.write("repo/todo.md", &edited);
    world.on("accept", &world.task("T1")).json();
    let plan = world.say("plan wait").json_exiting(3);
    assert_eq!(plan.str("/attention/0/kind"), "plan-changed");
    assert_has(&plan["nextAction"], "plan amend");

    let before = world.say("plan status").json()["tasks"].take();
    world
        .cwctl(["plan", "amend", &world.pin_todo("- [ ] T1 a\n- [ ] T1 b\n")])
        .refused(2, "invalid-input");
    assert_eq!(world.say("plan status").json()["tasks"], before);
    assert_has(
        world
            .cwctl(["plan", "amend", &world.pin_todo(&edited)])
            .json()
            .warning("accepted-task-changed"),
        "T1",
    );
    assert_eq!(world.task_states(&world.rested()), "T1:integrated T2:review");
    assert_eq!(world.task("T2")["changes"].each("files", "path"), ["three"]);
}

#[test]
fn a_todo_that_is_edited_while_a_task_starts_asks_for_an_amendment() {
    let world = World::new();
    let gate = world.gate();
    let todo = task("T1", "one", "") + &task("T2", "two", "");
    world.board(&todo, "--in-order").flag("--setup", gate.to_string()).json();
    let arrival = gate.arrival();
    world.write("repo/todo.md", &(task("T1", "one", "") + &task("T2", "three", "")));
    arrival.release();
    assert_has(&world.say("plan wait").json_exiting(3)["nextAction"], "plan amend");
}
