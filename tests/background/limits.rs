//! Budgets, the idle watchdog and progress. Each reply of the fake Pi costs 15 tokens and $0.25.

use crate::support::*;

const TOOL: &str = r#"echo '{"type":"tool_execution_start","toolCallId":"c","toolName":"bash","args":{"command":"make all"}}'"#;

#[test]
fn a_budget_warns_at_80_percent_and_stops_the_work_at_100_with_no_daemon() {
    for budget in ["--budget-tokens=75", "--budget-usd=1.25"] {
        let world = World::new();
        let gates = [world.gate(), world.gate()];
        let script = format!(
            "for _ in 1 2 3; do reply On toolUse; done; {}; reply On toolUse; {}; reply On toolUse; hang",
            gates[0], gates[1]
        );
        let run = world.start(&script).args([budget]).json();
        world.await_matching(0, |event| event["usage"]["turns"] == 3);
        assert_eq!(world.status(&run)["warnings"], json!([]));
        gates[0].open();
        world.await_event("run.budget-warning", run.id());
        world.say("daemon stop").text();
        gates[1].open();
        process::await_exit(&run["keeper"]["pid"]);
        let run = world.ended(&run);
        assert_eq!((&*run.ending(), &run["usage"]["turns"]), ("failed budget", &json!(5)));
        assert_eq!(world.event_types("run.budget"), ["run.budget-warning"]);
    }
}

#[test]
fn an_answer_that_is_paid_for_is_not_thrown_away() {
    let world = World::new();
    let run = world.start("finish").args(["--budget-tokens=10", "--wait"]).json();
    assert_has(run.warning("budget-exceeded"), "15 of 10 tokens");
}

#[test]
fn a_groups_budget_stops_its_workers_fails_the_queued_and_refuses_more() {
    let world = World::new();
    world.say("queue --agents 2").json();
    world.say("group set g --budget-usd 1.25").json();
    let member = |script: &str| world.start(script).args(["--group", "g", "--mode", "read-only"]);
    let gate = world.gate();
    let command = world.exec("--group g", "cat").json();
    let runs = [
        member("reply On toolUse; reply On toolUse; hang").json(),
        member(&format!("reply On toolUse; reply On toolUse; {gate}; reply On toolUse; hang"))
            .json(),
        member("touch ../ran").json(),
    ];
    assert_has(world.await_event("group.budget-warning", "g").str("/text"), "$1.00 of $1.25");
    gate.open();
    for run in &runs {
        assert_eq!(world.ended(run).ending(), "failed budget");
    }
    assert!(!world.path("ran").exists());
    assert_eq!(world.status(&command)["state"], "running");
    assert_has(member("finish").refused(3, "budget-spent"), "cwctl group set");
    assert_eq!(world.event_types("group.b"), ["group.budget-warning", "group.budget-spent"]);

    world.say("group set g --budget {}").json();
    member("reply On toolUse; finish").args(["--wait"]).json();
}

#[test]
fn a_silent_model_is_ended_and_a_silent_tool_only_reported() {
    let world = World::new();
    let run = world.start("hang").args(["--idle-seconds=0.2", "--wait"]).json_exiting(1);
    assert_eq!(run.ending(), "failed idle");

    // On a slow machine the limit may pass before the worker has called its tool.
    let run = ["1", "5", "25"].into_iter().find_map(|limit| {
        let run = world.start(&format!("{TOOL}; hang")).flag("--idle-seconds", limit).json();
        let is_news = |it: &Value| {
            it["run"] == run["id"] && ["run.slow-tool", "run.ended"].contains(&it.str("/type"))
        };
        (world.await_matching(0, is_news)["type"] == "run.slow-tool").then_some(run)
    });
    let run = world.on("stop", &run.unwrap()).json();
    assert_eq!(run.ending(), "stopped");
    assert_has(run.warning("slow-tool"), "make all");
}

#[test]
fn progress_reaches_status_and_subscribers_without_filling_the_journal() {
    let world = World::new();
    let script =
        format!("for ((i = 1; i <= 2000; i++)); do emit \"Step $i\" toolUse; done; {TOOL}; hang");
    let mut follower = world.say("events --follow --progress --json").spawn();
    let run = world.start(&script).json();
    let mut updates = Vec::new();
    while updates.last().is_none_or(|it: &Value| it["progress"]["tool"].is_null()) {
        updates.push(serde_json::from_str(&follower.await_line("run.progress")).unwrap());
    }
    assert!(updates.len() < 500, "{} updates", updates.len());
    let (last, status) = (updates.pop().unwrap(), world.status(&run));
    assert_eq!(last["progress"], json!({"tool": "bash: make all", "text": "Step 2000"}));
    assert_eq!((&last["usage"]["turns"], &last["usage"]["costUsd"]), (&json!(2000), &json!(500.0)));
    assert_eq!((&status["progress"], &status["usage"]), (&last["progress"], &last["usage"]));
    assert_eq!(world.event_types("run."), ["run.queued", "run.started"]);
    world.on("stop", &run).json();
    follower.await_line("run.ended");
}

#[test]
fn bad_budgets_are_refused_with_an_example() {
    let world = World::new();
    for flag in [
        "--budget-tokens=0",
        "--budget-tokens=1.5",
        "--budget-usd=-1",
        "--budget-usd=NaN",
        "--budget=5",
        r#"--budget={"usd":0}"#,
    ] {
        assert_has(world.start("finish").args([flag]).refused(2, "invalid-input"), "5");
        world.say("group set g").args([flag]).refused(2, "invalid-input");
    }
    world.assert_nothing_started();
}
