//! Tasks that are meant to leave a test failing.

use crate::support::*;

/// Each file in `tests` names the files that must be there.
const CHECK: &str = "for name in $(cat tests/* 2>/dev/null); do test -f $name || exit; done";

fn run(world: &World, todo: &str, flags: &str) -> Value {
    world.board(todo, flags).flag("--check", CHECK).json();
    world.rested()
}

#[track_caller]
fn assert_always_green(world: &World, plan: &Value) {
    for commit in world.git(["rev-list", plan.str("/branch")]).lines() {
        let checkout = format!(
            "rm -rf ../probe; git clone -q . ../probe; cd ../probe; git checkout -q {commit}"
        );
        world.within(&world.repo, &format!("{checkout}; {CHECK}"));
    }
}

#[test]
fn a_failing_test_lands_with_the_task_that_makes_it_pass() {
    // The one is known by its words, and the other by what it changed.
    for first in ["Write a failing test\n  touch stub", "Cover the sum\n  true"] {
        let world = World::new();
        let todo = format!(
            "- [ ] A1 {first}; mkdir tests; echo sum > tests/sum; finish\n- [ ] A2 Add it\n  test -f tests/sum && touch sum; finish\n- [ ] A3\n  touch more; finish\n"
        );
        let plan = run(&world, &todo, "--accept-on-check --review mock/judge");
        assert_eq!(
            (plan.str("/state"), plan.each("tasks", "attempts")),
            ("ready", vec![json!(1); 3])
        );
        assert_eq!(plan["tasks"][0]["commit"], plan["tasks"][1]["commit"]);
        assert_eq!(world.say("diff A2").json().each("files", "path"), ["sum"]);
        assert_has(world.prompt_of(&world.reviews()[0]), "to leave a test failing");
        assert_always_green(&world, &plan);
        assert_has(world.say("plan report").text(), "passed with task A2");
        world.say("plan finish").json();
        assert_eq!(read(world.path("repo/todo.md")).matches("[x]").count(), 3);
        world.assert_no_worktree();
    }
}

#[test]
fn several_tests_wait_through_several_tasks() {
    let world = World::new();
    let todo = "\
- [ ] A1 [P] Test the model
  mkdir -p tests; echo model > tests/one; finish
- [ ] A2 [P] Test the route
  mkdir -p tests; echo route > tests/two; finish
- [ ] A3 Add the model
  touch model; finish
- [ ] A4 Add the route
  touch route; finish
";
    let plan = run(&world, todo, "--accept-on-check");
    assert_eq!(
        (plan.str("/state"), plan.each("tasks", "attempts")),
        ("ready", [1, 1, 2, 1].map(Value::from).into())
    );
    assert_eq!(
        world.git(["ls-tree", "-r", "--name-only", plan.str("/branch")]),
        "model\nroute\ntests/one\ntests/two\n"
    );
    assert_always_green(&world, &plan);
}

#[test]
fn two_failing_tests_that_conflict_are_made_to_fit() {
    let world = World::new();
    let test = |id| {
        format!(
            "- [ ] {id} [P] Test it\n  mkdir -p tests; [[ -f tests/all ]] && git show HEAD:tests/all > tests/all; echo {id} >> tests/all; git add -A; finish\n"
        )
    };
    let plan = run(
        &world,
        &(test("A1") + &test("A2") + "- [ ] A3\n  touch A1 A2; finish\n"),
        "--accept-on-check",
    );
    assert_eq!(plan["state"], "ready", "{}", plan["attention"]);
    assert_eq!(world.on_branch(&plan, "tests/all").len(), "A1\nA2\n".len());
    assert_always_green(&world, &plan);
}

const TEST: &str = "- [ ] A1 Write a failing test\n  mkdir tests; echo sum > tests/sum; finish\n";

#[test]
fn a_test_that_nobody_makes_pass_or_that_is_weakened_never_lands() {
    for (rest, states, reason) in [
        ("", "A1:failed", "no task comes after it"),
        ("- [ ] A2\n  touch other; finish\n", "A1:accepted A2:failed", "failed (check)"),
        (
            "- [ ] A2\n  echo tests/sum > tests/sum; finish\n",
            "A1:accepted A2:review",
            "it changed the failing tests",
        ),
    ] {
        let world = World::new();
        let plan = run(&world, &format!("{TEST}{rest}"), "--accept-on-check");
        assert_eq!(
            (&*world.task_states(&plan), &plan["tasks"][0]["attempts"]),
            (states, &json!(1))
        );
        assert_has(&plan["attention"][0]["message"], reason);
        assert_lacks(world.prompt_of(&world.task("A1")), "must succeed");
        assert_eq!(world.revision(plan.str("/branch")), world.revision("main"));
    }
}

#[test]
fn the_user_accepts_a_failing_test_and_it_waits_in_the_same_way() {
    let world = World::new();
    let plan = run(&world, &format!("{TEST}- [ ] A2\n  touch sum; finish\n"), "");
    assert_has(&plan["attention"][0]["message"], "it leaves a test failing");
    assert_eq!(world.say("accept A1").json()["integration"], Value::Null);
    assert_has(
        world.say("integrate A1").refused(3, "wrong-state"),
        "waits for the task that makes it pass",
    );
    world.rested();
    world.say("accept A2").json();
    let plan = world.say("plan wait").json();
    assert_eq!(world.on_branch(&plan, "tests/sum"), "sum\n");
    assert_always_green(&world, &plan);
}
