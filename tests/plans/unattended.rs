//! `--accept-on-check`.

use crate::support::*;

#[test]
fn checked_work_goes_in_and_a_failed_check_is_retried_with_its_output() {
    let world = World::new();
    let todo = "\
- [ ] A1 Twice
  - check: grep -q xx count || { echo NOT-YET; false; }
  printf x >> count; finish
- [ ] A2 After it
  - after: A1
  cp count copy; finish
";
    let plan = world.board(todo, "--accept-on-check --check true --wait").json();
    assert_eq!(
        (plan.str("/state"), plan.each("tasks", "attempts")),
        ("ready", vec![json!(2), json!(1)])
    );
    assert_has(world.prompt_of(&world.task("A1")), "> NOT-YET");
    assert_eq!(world.git(["show", &format!("{}:copy", plan.str("/branch"))]), "xx");
}

#[test]
fn only_work_that_claims_ready_and_keeps_to_its_files_is_taken() {
    let world = World::new();
    let todo = "\
- [ ] A1 Blocked
  finish 'Result: blocked'
- [ ] A2 Says nothing
  touch b; finish Done.
- [ ] A3 Strays
  - files: mine
  touch other; finish
- [ ] A4 Always fails
  exit 1
- [ ] A5 Another model
  model=cheaper; finish
";
    world.board(todo, "--side-by-side --accept-on-check --check true --retries 1").json();
    let plan = world.rested();
    assert_eq!(world.task_states(&plan), "A1:blocked A2:review A3:review A4:failed A5:failed");
    assert_eq!(plan.each("tasks", "attempts"), [1, 1, 1, 2, 1]);
    assert_eq!(world.revision(plan.str("/branch")), world.revision("main"));
}

#[test]
fn a_conflict_is_given_to_a_worker_and_checked_again() {
    let world = World::new();
    let task = |name| {
        format!(
            "- [ ] {name}\n  if [[ -f same ]]; then echo both; else echo {name}; fi > next; mv next same; git add -A; finish\n"
        )
    };
    let todo = task("one") + &task("two");
    // Neither starts on the other's work.
    let gate = world.gate();
    world
        .board(&todo, "--side-by-side --accept-on-check --check true")
        .flag("--setup", format!("[ -f ../../../first ] || {{ touch ../../../first; {gate}; }}"))
        .json();
    gate.open();
    let plan = world.say("plan wait").json();
    assert_eq!(world.git(["show", &format!("{}:same", plan.str("/branch"))]), "both\n");
    assert_eq!(
        plan.each("tasks", "attempts").iter().map(|it| it.as_u64().unwrap()).sum::<u64>(),
        3
    );
}

#[test]
fn a_spent_budget_or_a_failed_login_starts_nothing_more_until_it_is_mended() {
    let world = World::new();
    let todo = "- [ ] A1\n  touch a; finish\n- [ ] A2\n  [[ $KEY ]] || { echo 401 Unauthorized >&2; exit 1; }; touch b; finish\n- [ ] A3\n  touch c; finish\n";
    let plan = world
        .board(todo, "--accept-on-check --check true --parallel 1 --budget-tokens 15 --wait")
        .json_exiting(3);
    assert_eq!(
        (&*world.task_states(&plan), plan.str("/attention/0/kind")),
        ("A1:integrated A2:waiting A3:waiting", "budget-spent")
    );
    world.say(&format!("group set {} --budget-tokens 1000", plan.id())).json();
    let plan = world.say("plan wait").json_exiting(3);
    assert_eq!(
        (&*world.task_states(&plan), plan.str("/attention/0/kind")),
        ("A1:integrated A2:failed A3:waiting", "login-failed")
    );
    world.say("plan resume").env("KEY", "1").json();
    assert_eq!(world.say("plan wait").json().each("tasks", "attempts"), [1, 2, 1]);
}

#[test]
fn a_lost_keeper_is_never_retried_unasked() {
    let world = World::new();
    let gate = world.gate();
    world
        .board(&format!("- [ ] A1\n  {gate}; touch a; finish\n"), "--accept-on-check --check true")
        .json();
    let working = gate.arrival();
    let run = world.task("A1");
    world.await_event("run.started", run.id());
    world.lose_keeper(&world.status(&run));
    assert_has(&world.say("plan wait").json_exiting(3)["nextAction"], "cwctl recover");
    world.on("recover", &run).args(["--kill"]).json();
    drop(working);
    assert_eq!(world.task_states(&world.say("plan wait").json_exiting(3)), "A1:failed");
    world.say("plan resume").json();
    gate.open();
    world.say("plan wait").json();
}
