//! What people do to a board's todo and branch while it runs.

use crate::support::*;

const CHAIN: &str = "- [ ] A1 One\n  touch one; finish\n- [ ] A2 Two (after A1)\n  test -f one && touch two; finish\n";

/// The board, paused with its first task integrated.
fn halfway(world: &World) -> Value {
    world.board(CHAIN, "").json();
    world.rested();
    world.say("plan pause").json();
    world.on("accept", &world.task("A1")).json();
    world.say("plan status").json()
}

fn resumed(world: &World) -> Value {
    world.say("plan resume").json();
    world.rested()
}

#[test]
fn a_task_that_was_ticked_before_its_start_is_not_paid_for() {
    let world = World::new();
    halfway(&world);
    world.write("repo/todo.md", CHAIN.replace("[ ]", "[x]"));
    assert_has(resumed(&world).str("/attention/0/message"), "A2 was ticked at line 3");
    world.write("repo/todo.md", CHAIN.replacen("[ ]", "[x]", 1));
    assert_eq!(world.task_states(&resumed(&world)), "A1:integrated A2:review");
}

#[test]
fn no_task_starts_from_a_branch_that_has_lost_work() {
    let world = World::new();
    let branch = halfway(&world).str("/branch").to_owned();
    let tip = world.revision(&branch);
    world.git(["branch", "-D", &branch]);
    assert_has(
        resumed(&world).str("/attention/0/remedy"),
        &format!("git branch {branch} {}", &tip[..7]),
    );
    world.git(["branch", &branch, "main"]);
    assert_has(resumed(&world).str("/attention/0/message"), "no longer has the work of A1");
    world.on("integrate", &world.task("A1")).json();
    assert_eq!(world.task_states(&resumed(&world)), "A1:integrated A2:review");
    assert!(world.task("A2").path("/cwd").join("two").exists());
}

#[test]
fn a_second_go_at_a_checkpoint_names_the_first() {
    let world = World::new();
    let first = halfway(&world);
    world.say("plan stop").json();
    for command in ["plan start --dry-run", "implement --location worktree --prompt finish"] {
        let second =
            world.say(&format!("{command} {} --model mock/writer", first.str("/checkpoint")));
        assert_has(
            second.json().warning("carried-out-twice"),
            &format!("plan resume {}", first.id()),
        );
    }
}
