//! The cells of the table in `docs/agents.md` that no other test of the suite holds.

use crate::support::{agents::*, *};

/// The agent's cell in the row that begins with `label`.
fn cell(agent: Agent, label: &str) -> &'static str {
    let mut rows = include_str!("../../docs/agents.md").lines();
    let row = rows.find(|row| row.starts_with(&format!("| {label}"))).unwrap();
    row.split(" | ").nth(1 + agent as usize).unwrap()
}

/// Those of the last request. Codex describes most of its tools inside one.
fn offered_tools(world: &AgentWorld) -> Vec<String> {
    let tools = world.model.last_request()["tools"].take();
    let name = |tool: &Value| tool.get("function").unwrap_or(tool).str("/name").to_owned();
    let mut names: Vec<String> = tools.as_array().into_iter().flatten().map(name).collect();
    names.sort();
    names
}

fn the_thinking_levels_are_those_that_are_listed(world: AgentWorld) {
    let listed: Vec<_> =
        cell(world.agent, "Thinking levels").split('`').skip(1).step_by(2).collect();
    let refusal =
        world.fork(&world.planned(), "--thinking deep", "Go.").refused(2, "invalid-input");
    assert_has(refusal, &format!("one of: {}.", listed.join(", ")));
}

fn a_model_that_the_agent_does_not_know_is_sent_as_it_is(world: AgentWorld) {
    let flags = format!("--wait --model {}unheard-of", world.agent.pick(["mock/", "", ""]));
    world.fork(&world.planned(), &flags, "Go.").json().warning("agent-warning");
    assert_eq!(world.model.last_request()["model"], "unheard-of");
}

fn only_pi_needs_a_provider(world: AgentWorld) {
    let flags = format!("--wait --model {}", world.agent.planner());
    let start = world.fork(&world.planned(), &flags, "Go.");
    match world.agent {
        Agent::Pi => assert_has(start.refused(2, "invalid-input"), "has no provider"),
        _ => assert_eq!(
            start.json()["resolved"]["provider"],
            world.agent.pick(["", "anthropic", "mock"])
        ),
    }
}

fn only_codex_has_no_prices(world: AgentWorld) {
    let run =
        world.fork(&world.planned(), "--wait --budget-usd 5", "@@ bash true\n@@ bash true").json();
    let is_codex = world.agent == Agent::Codex;
    assert_eq!(run.each("warnings", "kind").contains(&json!("budget-unpriced")), is_codex);
    assert_eq!(world.on("status", &run).text().contains("unpriced"), is_codex);
}

fn a_roles_tools_are_exact_or_said_not_to_be(world: AgentWorld) {
    world.say("list").text();
    world.write(
        world.root.join("roles/scout.md"),
        "---\nmode: read-only\ntools: read, find, ls\n---\n",
    );
    let run = world.fork(&world.planned(), "--wait --role scout", "Go.").json();
    match world.agent {
        Agent::Pi => assert_eq!(offered_tools(&world), ["find", "ls", "read"]),
        Agent::Claude => assert_eq!(offered_tools(&world), ["Glob", "Read"]),
        Agent::Codex => assert_has(run.warning("tools-unverified"), "cannot be held"),
    }
}

conformance!(
    the_thinking_levels_are_those_that_are_listed,
    a_model_that_the_agent_does_not_know_is_sent_as_it_is,
    only_pi_needs_a_provider,
    only_codex_has_no_prices,
    a_roles_tools_are_exact_or_said_not_to_be,
);

#[test]
fn claudes_reader_runs_the_commands_that_the_user_has_allowed() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned_here();
    world.claude_settings(json!({"permissions": {"allow": ["Bash(git gc *)"]}}));
    let run = world
        .fork(&checkpoint, "--wait --mode read-only", "@@ bash git gc --auto\n@@ bash git prune")
        .json();
    assert_has(run.warning("tools-denied"), "1 tool call, first Bash: git prune");
    assert_eq!(offered_tools(&world), ["AskUserQuestion", "Bash", "Glob", "Grep", "Read"]);
}

#[test]
fn what_is_turned_off_is_offered_to_the_parent_and_not_to_the_worker() {
    for (agent, features) in [
        (Agent::Claude, &["run_in_background", "/memory/", "subagent_type"][..]),
        (Agent::Codex, &["spawn_agent"]),
    ] {
        let world = AgentWorld::new(agent);
        let checkpoint = world.planned_here();
        let of_parent = world.model.last_request();
        world.say(&format!("implement {checkpoint} --context fresh --wait")).json();
        for feature in features {
            assert!(of_parent.to_string().contains(feature), "{feature}");
            assert!(!world.model.last_request().to_string().contains(feature), "{feature}");
        }
    }
}
