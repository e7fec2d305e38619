//! What keeps money from being burned. Each reply of the scripted model is 250 tokens and $0.004.

use crate::support::{pi::PiWorld, *};

#[test]
fn a_budget_stops_a_worker_and_the_inherited_history_does_not_count() {
    let world = PiWorld::new();
    let checkpoint = world.plan();
    let script = format!("{}@@ bash sleep 1000\n@@ say Result: ready", "@@ bash true\n".repeat(4));
    for flags in [&["--budget-tokens=1250"][..], &["--budget-usd=0.02", "--steerable"]] {
        let before = world.model.requests().len();
        let run =
            world.start_from(&checkpoint, &script).args(flags).args(["--wait"]).json_exiting(1);
        assert_eq!((&*run.ending(), &run["usage"]["totalTokens"]), ("failed budget", &json!(1250)));
        assert_has(run.warning("budget-warning"), "80%");
        assert_eq!(world.model.requests().len() - before, 5);
    }
}

#[test]
fn a_failed_login_holds_the_ten_runs_behind_it() {
    let world = PiWorld::new();
    world.say("queue --agents 1").json();
    let (gate, member) = (world.gate(), |script: &str| {
        world.start(script).args(["--group", "g", "--mode", "read-only"]).json()
    });
    let first = member(&format!("@@ bash {gate}\n@@ http 401"));
    let rest: Vec<_> = (0..10).map(|_| member("@@ say Result: ready")).collect();
    gate.open();
    assert_eq!(world.ended(&first).ending(), "failed provider-error");
    let waited = world.say("wait --all").args(rest.iter().map(Json::id)).json_exiting(3);
    assert_eq!(waited.each("attention", "kind"), ["login-failed"; 10]);
    world.say("daemon restart").json();
    assert_eq!(world.say("list --active").json().each("runs", "heldFor"), ["login"; 10]);
    assert_eq!(world.model.requests().len(), 2);

    assert_eq!(world.say("resume --group g").json()["runs"], 10);
    assert_eq!(world.ended(&rest[0]).ending(), "finished-unreviewed");
}

#[test]
fn a_model_that_says_nothing_is_ended_by_the_idle_limit() {
    let world = PiWorld::new();
    // On a slow machine the limit may pass before Pi has asked.
    let run = ["3", "12", "48"].into_iter().find_map(|limit| {
        let run =
            world.start("@@ silence").args(["--wait", "--idle-seconds", limit]).json_exiting(1);
        (!world.model.requests().is_empty()).then_some(run)
    });
    assert_eq!(run.unwrap().ending(), "failed idle");
}
