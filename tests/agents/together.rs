//! More than one agent at a time.

use crate::support::{agents::*, *};

#[test]
fn a_checkpoint_forks_only_onto_its_own_agent_and_a_summary_goes_to_any() {
    for (planner, worker) in
        [(Agent::Claude, Agent::Codex), (Agent::Codex, Agent::Pi), (Agent::Pi, Agent::Claude)]
    {
        let world = AgentWorld::new(planner);
        let checkpoint = world.pin_turn(
            &world.begin("CONVERSATION-ONLY\n@@ say THE-PLAN\n@@summary say THE-SUMMARY"),
        );
        let choice = format!("--agent {} --model {}", worker.name(), worker.writer());
        assert_has(
            world.fork(&checkpoint, &choice, "Go.").refused(2, "invalid-input"),
            "--context summary",
        );
        world.say(&format!("implement {checkpoint} {choice}")).refused(2, "invalid-input");
        world.assert_nothing_started();

        let implement = world.say(&format!(
            "implement {checkpoint} {choice} --context summary --execution goal --wait"
        ));
        let goal = implement
            .flag(
                "--prompt",
                "@@ write made text\n@@ say Result: ready for review\n@@verifier say Result: ready for review",
            )
            .json();
        let agent_of =
            |run: &str| world.cwctl(["status", goal.str(run)]).json()["resolved"]["agent"].take();
        assert_eq!(
            ["/summaryRun", "/run", "/verifierRun"].map(agent_of),
            [planner, worker, worker].map(Agent::name)
        );
        let prompt = world.prompt_of(&goal["status"]);
        assert_eq!(
            ["> THE-PLAN", "> THE-SUMMARY", "CONVERSATION-ONLY"].map(|it| prompt.contains(it)),
            [true, true, false]
        );
    }
}

#[test]
fn sessions_catalog_and_doctor_cover_all_agents() {
    let mut world = AgentWorld::new(Agent::Pi);
    for agent in [Agent::Codex, Agent::Pi, Agent::Claude] {
        world.agent = agent;
        world.begin("Plan it.");
    }
    assert_eq!(world.say("sessions").json().each("sessions", "agent"), ["claude", "pi", "codex"]);
    let mut listed = world.say("catalog").json().each("models", "agent");
    listed.dedup();
    assert_eq!(listed, ["pi", "claude", "codex"]);
    let checks = world.say("doctor").json().each("checks", "message");
    let versions = checks.iter().filter_map(|it| it.as_str()?.split_once("; tested with "));
    // The release that is named is the one that these tests drive.
    let is_tested =
        versions.map(|(found, tested)| found.contains(tested.split(';').next().unwrap()));
    assert_eq!(Vec::from_iter(is_tested), [true; 3]);
}
