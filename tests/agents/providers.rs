//! Models' names and providers' errors, as real providers give them.

use crate::support::{agents::*, *};

const NEW_YEAR: &str = "2030-01-01T00:00:00Z";
pub const NEW_YEAR_SECONDS: u64 = 1_893_456_000;

pub fn error(status: u16, kind: &str, message: &str) -> String {
    format!(
        "@@ error {status} {}",
        json!({"error": {"type": kind, "code": kind, "message": message}})
    )
}

/// A subscription's, in the words of the agent's usual provider.
pub fn usage_limit(agent: Agent, reset: u64) -> String {
    let of_openai = json!({"error": {"type": "usage_limit_reached", "resets_at": reset}});
    let of_anthropic = json!({
        "error": {"type": "rate_limit_error", "message": "Rate limited"},
        "headers": {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": reset.to_string(),
            "anthropic-ratelimit-unified-representative-claim": "seven_day",
        },
    });
    format!("@@ error 429 {}", agent.pick([&of_openai, &of_anthropic, &of_openai]))
}

fn each_kind_of_refusal_has_its_class_and_its_hint(world: AgentWorld) {
    world.settings(json!({"retry": {"enabled": false}, "compaction": {"enabled": false}}));
    let checkpoint = world.planned();
    let of_either = |anthropic: String, openai: String| {
        if world.agent == Agent::Claude { anthropic } else { openai }
    };
    let no_credit = of_either(
        error(400, "invalid_request_error", "Your credit balance is too low to access the API."),
        error(429, "insufficient_quota", "You exceeded your current quota."),
    );
    let too_long = of_either(
        error(400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"),
        error(
            400,
            "context_length_exceeded",
            "Your input exceeds the context window of this model.",
        ),
    );
    for (script, class, hint) in [
        (no_credit, "credit", "add credit"),
        (error(401, "authentication_error", "No"), "login", "fix the login"),
        (too_long, "context-too-long", "larger context"),
    ] {
        // An agent may try again after a summary, which has no script of its own.
        world.model.script(&script);
        let run = world.fork(&checkpoint, "--wait", &script).json_exiting(1);
        assert_eq!(
            (&*run.ending(), &run["failure"]["class"]),
            ("failed provider-error", &json!(class)),
            "{}",
            run["failure"]
        );
        assert_has(world.on("status", &run).text(), hint);
    }
    let run = world.fork(&checkpoint, "--wait", &error(500, "api_error", "Oops")).json_exiting(1);
    assert!(run["failure"]["class"].is_null(), "{}", run["failure"]);
}

fn a_usage_limit_holds_the_board_until_one_resume(world: AgentWorld) {
    world.subscribe("max");
    // This worker has the only slot until three tasks are queued, so that none fails before that.
    let gate = world.gate();
    let placeholder = world.fork(&world.planned_here(), "", &format!("@@ bash {gate}")).json();
    let _arrival = gate.arrival();
    world.say("queue --agents 1").json();
    world.model.script(&usage_limit(world.agent, NEW_YEAR_SECONDS));
    world.write("repo/todo.md", "- [ ] A1 One\n- [ ] A2 Two\n- [ ] A3 Three\n- [ ] A4 Four\n");
    world.say("go todo.md --yes --side-by-side --parallel 3").json();
    world.say("queue --agents 3").json();
    let failed = ["A1", "A2"]
        .map(|task| world.say(&format!("wait {task}")).json_exiting(1)["runs"][0].take());
    for failure in failed.iter().map(|run| &run["failure"]) {
        assert_eq!(
            (failure.str("/class"), failure.str("/resetsAt")),
            ("usage-limit", NEW_YEAR),
            "{failure}"
        );
    }
    let events = world.say("events").json()["events"].take();
    let ended = events.as_array().unwrap().iter().find(|it| it["type"] == "run.ended").unwrap();
    assert_eq!(ended["failure"]["class"], "usage-limit");
    let board = world.say("plan wait").json_exiting(3);
    assert_eq!(world.task_states(&board), "A1:failed A2:failed A3:queued A4:waiting");
    assert_has(&board["attention"][0]["remedy"], "2030-01-01 00:00 UTC");
    assert_has(&world.say("status A3").json()["held"], "2030-01-01 00:00 UTC");

    world.on("stop", &placeholder).json();
    world.model.script("@@ say Done.");
    world.say("plan resume").json();
    world.say("wait --all A1 A2 A3").json();
}

fn a_name_that_only_the_user_can_vouch_for_works_once_it_is_declared(world: AgentWorld) {
    let (checkpoint, script) = (world.planned(), "@@ served-by team.deployment");
    let run = world.fork(&checkpoint, "--wait", script).json_exiting(1);
    assert_eq!(run.ending(), "failed model-mismatch");
    let (_, line) = run.str("/failure/message").split_once("config.toml: ").unwrap();
    world.settings_file(line);
    assert_has(world.on("retry --wait", &run).json().warning("response-model"), "team.deployment");
    let run = world.fork(&checkpoint, "--wait", "@@ served-by glm-4.6").json_exiting(1);
    assert_eq!(run.ending(), "failed model-mismatch");
}

fn a_gateways_id_is_sent_whole_and_may_come_back_in_another_spelling(world: AgentWorld) {
    let id = world.agent.pick(["lab/deep", "anthropic/claude-sonnet-4.5", "openai/gpt-6-luna"]);
    let served = world.agent.pick([
        "Lab/Deep-20260101",
        "anthropic/claude-4.5-sonnet-20250929",
        "gpt-6-luna-2026-01-01",
    ]);
    let flags = format!("--wait --model {}{id}", world.agent.pick(["mock/", "", ""]));
    let run = world.fork(&world.planned(), &flags, &format!("@@ served-by {served}")).json();
    assert_eq!(world.model.last_request()["model"], id);
    // Codex passes no snapshot's name on.
    assert_eq!(run["responseModel"] == served, world.agent != Agent::Codex);
    world.on("retry --wait", &run).json();
    assert_eq!(world.model.last_request()["model"], id);
}

conformance!(
    each_kind_of_refusal_has_its_class_and_its_hint,
    a_usage_limit_holds_the_board_until_one_resume,
    a_name_that_only_the_user_can_vouch_for_works_once_it_is_declared,
    a_gateways_id_is_sent_whole_and_may_come_back_in_another_spelling,
);

#[test]
fn a_planners_own_id_reaches_its_worker_whole() {
    for id in [
        "anthropic/claude-sonnet-4-6",
        "z-ai/glm-4.6",
        "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3",
    ] {
        let world = AgentWorld::new(Agent::Claude);
        world.cli(&format!("--print --model {id}")).stdin("Plan it.").text();
        world.say(&format!("implement {} --wait", world.pin_turn(&world.last_turn()))).json();
        assert_eq!(world.model.last_request()["model"], id);
    }
}

#[test]
fn a_resume_also_retries_what_a_passing_error_cut_off() {
    let world = AgentWorld::new(Agent::Pi);
    world.planned_here();
    world.model.script(&error(500, "api_error", "Oops"));
    world.write("repo/todo.md", "- [ ] A1 One\n");
    let board = world.say("go todo.md --yes --wait").json_exiting(3);
    assert_eq!(board["attention"][0]["kind"], "failed");
    world.model.script("@@ say Done.");
    world.say("plan resume").json();
    assert_eq!(world.say("wait A1").json()["runs"][0]["attempt"], 2);
}

#[test]
fn a_virtual_model_is_not_listed_and_its_failure_names_the_cause() {
    let world = AgentWorld::new(Agent::Pi);
    let route = "route: (_, ctx) => ({model: ctx.modelRegistry.find('mock', 'writer'), thinkingLevel: 'low'})";
    world.write(
        "home/.pi/agent/extensions/router.ts",
        format!("export default pi => pi.registerVirtualModel({{provider: 'router', id: 'auto', name: 'Auto', {route}}})"),
    );
    assert_lacks(world.say("catalog --agent pi").text(), "router");
    let run = world.fork(&world.planned(), "--wait --model router/auto", "Go.").json_exiting(1);
    assert_has(&run["failure"], "virtual model");
}
