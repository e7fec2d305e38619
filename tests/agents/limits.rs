//! A real agent rides out its provider's limits.

use super::providers::{NEW_YEAR_SECONDS, error, usage_limit};
use crate::support::{agents::*, *};
use std::time::{SystemTime, UNIX_EPOCH};

fn a_rate_limit_and_an_overload_are_waited_out_in_the_same_conversation(world: AgentWorld) {
    let overloaded = match world.agent {
        Agent::Claude => error(529, "overloaded_error", "Overloaded"),
        _ => error(503, "server_is_overloaded", "Busy"),
    };
    let limited =
        error(429, "rate_limit_error", "Rate limit reached for this API key. Try again in 20ms.");
    let replies = [
        "bash echo LEARNT-$((6 * 7))",
        &limited,
        "write made text",
        &overloaded,
        "say Result: ready for review",
    ];
    world.model.queue(world.agent.writer(), &replies);
    let run = world.fork(&world.planned(), "--wait --isolation worktree", "Go.").json();
    assert_eq!(
        (&*run.ending(), run.str("/claim"), &run["attempt"]),
        ("finished-unreviewed", "ready", &json!(1))
    );
    assert_eq!(run["usage"]["totalTokens"], 750);
    assert_eq!(run["changes"].each("files", "path"), ["made"]);
    assert_eq!(world.event_types("run.paused").len(), 2);
    let request = world.model.last_request().to_string();
    assert_eq!(["Plan it.", "LEARNT-42"].map(|part| request.matches(part).count()), [1; 2]);
    if world.agent != Agent::Codex {
        let plain = world.fork(&world.planned(), "--wait", "@@ bash true\n@@ bash true").json();
        let cost = |run: &Value| run["usage"]["costUsd"].as_f64().unwrap();
        assert!((cost(&run) - cost(&plain)).abs() < 1e-9, "{} {}", run["usage"], plain["usage"]);
    }
}

fn a_fallback_takes_over_at_a_usage_limit_and_the_run_says_so(world: AgentWorld) {
    world.subscribe("max");
    let (writer, fallback) = (world.agent.writer(), world.agent.planner());
    world.model.queue(
        writer,
        &["bash echo LEARNT-$((6 * 7))", &usage_limit(world.agent, NEW_YEAR_SECONDS)],
    );
    let run =
        world.fork(&world.planned_here(), &format!("--wait --fallback {fallback}"), "Go.").json();
    assert_eq!(
        [run.str("/resolved/model"), run.str("/switches/0/cause")],
        [fallback, "usage-limit"]
    );
    assert_has(run.warning("model-switched"), fallback);
    assert_eq!(world.model.last_request()["model"], fallback);
    assert_has(world.model.last_request(), "LEARNT-42");
}

conformance!(
    a_rate_limit_and_an_overload_are_waited_out_in_the_same_conversation,
    a_fallback_takes_over_at_a_usage_limit_and_the_run_says_so,
);

#[test]
fn with_resume_at_reset_it_goes_on_by_itself_though_the_daemon_was_restarted() {
    let world = AgentWorld::new(Agent::Claude);
    world.subscribe("max");
    let checkpoint = world.planned_here();
    let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 6;
    world.model.queue(world.agent.writer(), &[&usage_limit(world.agent, reset)]);
    let run = world.fork(&checkpoint, "--resume-at-reset", "Go.").json();
    world.await_event("run.paused", run.id());
    assert_eq!(
        world.on("send", &run).args(["MEANWHILE", "--timeout", "0"]).json()["state"],
        "pending"
    );
    world.kill_daemon();
    let run = world.ended(&run);
    assert_eq!(
        (&*run.ending(), run.str("/messages/0/state")),
        ("finished-unreviewed", "delivered")
    );
    assert!(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() >= reset);
    assert_eq!(world.model.last_request().to_string().matches("MEANWHILE").count(), 1);
}
