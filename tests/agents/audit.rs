//! Each way in which an agent fails and may still exit with 0.

use crate::support::{agents::*, *};

fn a_bad_ending_is_never_called_finished(world: AgentWorld) {
    let checkpoint = world.planned();
    for (script, ending, said) in [
        ("@@ bash true\n@@ http 400", "failed provider-error", "the script says 400"),
        ("@@ say  ", "failed empty-answer", "no text"),
        ("@@ cut-short", "failed truncated", "output limit"),
    ] {
        let run = world.fork(&checkpoint, "--wait", script).json_exiting(1);
        assert_eq!(run.ending(), ending, "{:#}", run["failure"]);
        assert_has(&run["failure"], said);
    }
}

fn another_model_is_noticed(world: AgentWorld) {
    let checkpoint = world.planned();
    let snapshot = format!("{}-20260101", world.agent.writer());
    let run = world.fork(&checkpoint, "--wait", &format!("@@ served-by {snapshot}")).json();
    assert_has(run.warning("response-model"), &snapshot);

    let other = world.agent.planner();
    let run = world.ended(&world.fork(&checkpoint, "", &format!("@@ served-by {other}")).json());
    assert_eq!(run.ending(), "failed model-mismatch");
    assert_has(&run["failure"], other);
}

fn a_level_that_the_model_lacks_fails_before_any_token_is_spent(world: AgentWorld) {
    let (checkpoint, level) = (world.planned(), world.agent.pick(["xhigh", "xhigh", "ultra"]));
    let asked = world.model.requests().len();
    let run = world
        .fork(&checkpoint, &format!("--wait --steerable --thinking {level}"), "Go.")
        .json_exiting(1);
    assert_eq!((&*run.ending(), world.model.requests().len()), ("failed thinking-mismatch", asked));
    world.fork(&checkpoint, "--thinking deep", "Go.").refused(2, "invalid-input");
}

fn a_listed_model_runs_as_it_is_listed_and_counts_only_its_own_usage(world: AgentWorld) {
    let checkpoint = world.planned();
    let models =
        world.say(&format!("catalog --agent {}", world.agent.name())).json()["models"].take();
    let listed =
        models.as_array().unwrap().iter().find(|it| it["model"] == world.agent.planner()).unwrap();
    assert_has(&listed["thinkingLevels"], "\"low\"");
    let flags = format!(
        "--wait --model {}/{} --thinking low",
        listed.str("/provider"),
        listed.str("/model")
    );
    let run = world
        .fork(&checkpoint, &flags, "@@ bash touch made\n@@ say Result: ready for review")
        .json();
    assert_eq!((&run["resolved"], run.str("/claim")), (&run["requested"], "ready"));
    let level =
        world.agent.pick(["/reasoning_effort", "/output_config/effort", "/reasoning/effort"]);
    assert_eq!(world.model.last_request().str(level), "low");
    let usage = &run["usage"];
    assert_eq!([&usage["turns"], &usage["inputTokens"], &usage["outputTokens"]], [2, 400, 100]);
    assert_eq!(usage["costUsd"].as_f64() > Some(0.0), world.agent != Agent::Codex);
    assert_eq!(
        run.each("warnings", "kind"),
        world.agent.pick([&[][..], &[], &["model-unverified"]])
    );
}

fn a_budget_ends_a_worker(world: AgentWorld) {
    let budget =
        world.agent.pick(["--budget-usd 0.002", "--budget-usd 0.002", "--budget-tokens 400"]);
    let script = "@@ bash true\n".repeat(4) + "@@ silence";
    assert_eq!(
        world.fork(&world.planned(), &format!("--wait {budget}"), &script).json_exiting(1).ending(),
        "failed budget"
    );
}

conformance!(
    a_bad_ending_is_never_called_finished,
    another_model_is_noticed,
    a_level_that_the_model_lacks_fails_before_any_token_is_spent,
    a_listed_model_runs_as_it_is_listed_and_counts_only_its_own_usage,
    a_budget_ends_a_worker,
);
