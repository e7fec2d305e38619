//! The traps that are Codex's own.

use crate::support::{agents::*, *};

#[test]
fn a_parent_that_is_a_fork_of_a_fork_gives_a_checkpoint_that_needs_no_other_file() {
    let world = AgentWorld::new(Agent::Codex);
    world.begin("Plan it.\n@@ say First.");
    let root = world.session();
    for answer in ["Second.", "Third."] {
        world
            .turn(
                &format!("exec fork {}", world.session().id()),
                &format!("More.\n@@ say {answer}"),
            )
            .text();
    }
    let (fork, plan) = (world.session(), world.last_turn());
    world.tell("More.");
    let expected = world.shown();
    assert_eq!(expected.len(), 6);
    world.turn(&format!("exec resume {}", root.id()), "Elsewhere.").text();
    let pin = || world.cwctl(["checkpoint", "--source", fork.id(), "--entry", &plan]);
    let checkpoint = pin().json();

    world.write(root.path("/path"), read(root.path("/path")).lines().next().unwrap());
    assert_has(pin().refused(2, "invalid-input"), "no longer has the lines");
    std::fs::remove_file(root.path("/path")).unwrap();
    assert_has(pin().refused(2, "not-found"), root.id());
    world.fork(checkpoint.id(), "--wait", "Go.").json();
    assert_eq!(world.shown(), expected);
}

#[test]
fn a_compaction_for_another_family_of_models_shows_in_the_wait() {
    let world = AgentWorld::new(Agent::Codex);
    let run = world.fork(&world.planned(), "--model gpt-5.5", "Go.").json();
    assert_has(world.on("wait", &run).text(), "replaced the checkpoint's history with a summary");
    assert_eq!(world.status(&run)["usage"]["turns"], 2);
}

#[test]
fn a_plan_from_plan_mode_is_a_completed_turn_whose_fork_leaves_that_mode() {
    let world = AgentWorld::new(Agent::Codex);
    world.begin("Hello.");
    let mode = json!({"mode": "plan", "settings": {"model": world.agent.planner()}});
    let input =
        json!([{"type": "text", "text": r"@@ say <proposed_plan>\n# THE-PLAN\n</proposed_plan>"}]);
    world.in_thread(
        "turn/start",
        json!({"collaborationMode": mode, "input": input}),
        "turn/completed",
    );
    let handoff =
        world.say(&format!("implement {} --wait", world.pin_turn(&world.last_turn()))).json();
    assert_eq!(read(handoff.path("/plan")), "# THE-PLAN\n");
    let request = world.model.last_request().to_string();
    assert_has(
        request
            .rsplit("<collaboration_mode>")
            .find(|it| it.starts_with('#'))
            .unwrap()
            .get(..40)
            .unwrap(),
        "Default",
    );
}

#[test]
fn no_mcp_server_notifier_or_subagent_runs() {
    let world = AgentWorld::new(Agent::Codex);
    let checkpoint = world.pin_turn(&{
        world.opening("Plan it.").args(["-c", "agents.enabled=false"]).text();
        world.last_turn()
    });
    let touch = |name: &str| json!(["-c", format!("touch {}", world.path(name).display())]);
    let notify = touch("notified").to_string().replacen('[', "[\"sh\",", 1);
    world.codex_settings(&format!(
        "notify = {notify}\n[mcp_servers.\"a.b\"]\ncommand = \"sh\"\nrequired = true\nargs = {}\n",
        touch("served")
    ));
    world.fork(&checkpoint, "--wait", "@@ bash true").json();
    assert_lacks(world.model.last_request(), "spawn_agent");
    assert!(!world.path("served").exists() && !world.path("notified").exists());
    world.opening("The same settings, without cwctl.").run();
    assert!(world.path("served").exists());
}

#[test]
fn a_provider_that_is_not_set_up_is_named() {
    let world = AgentWorld::new(Agent::Codex);
    let run = world
        .fork(&world.planned(), "--wait --provider nowhere --model gpt-6-luna", "Go.")
        .json_exiting(1);
    assert_eq!(run.ending(), "failed model-mismatch");
    assert_has(&run["failure"], "no provider `nowhere`");
}

#[test]
fn prune_keeps_a_thread_that_a_fork_of_the_users_goes_on_from() {
    let world = AgentWorld::new(Agent::Codex);
    let run = world.fork(&world.planned(), "--wait", "@@ say Made.").json();
    let thread = run.path("/sessionFile").file_stem().unwrap().to_str().unwrap();
    world.turn(&format!("exec fork {thread}"), "Mine.").text();
    assert_has(
        world.say("prune --older-than 0 --unreviewed").json().warning("agent-file-kept"),
        thread,
    );
    assert_has(world.say("inspect").text(), "Made.");
}

#[test]
fn a_command_that_the_worker_did_not_wait_for_is_reported() {
    let world = AgentWorld::new(Agent::Codex);
    let script =
        r#"@@ call exec await tools.exec_command({cmd: "sleep 1000", yield_time_ms: 250})"#;
    assert_has(
        world.fork(&world.planned(), "--wait", script).json().warning("tool-unfinished"),
        "sleep 1000",
    );
}

#[test]
fn in_codexs_sandbox_the_client_says_what_keeps_it_from_the_daemon() {
    let world = AgentWorld::new(Agent::Codex);
    world.say("list").text();
    world
        .cli("exec --sandbox workspace-write --model gpt-6-luna -")
        .stdin(format!("@@ bash {CWCTL} list"))
        .text();
    assert_has(world.model.last_request(), "A sandbox keeps this shell from the socket");
}

#[test]
fn a_partial_answer_is_part_of_the_report() {
    let world = AgentWorld::new(Agent::Codex);
    let run =
        world.fork(&world.planned(), "--wait --json", "@@ parts Result: blocked ;; That is all.");
    let run = run.run().json();
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "blocked"));
    assert_eq!(world.on("report", &run).text(), "Result: blocked\n\nThat is all.\n");
}
