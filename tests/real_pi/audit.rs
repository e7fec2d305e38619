use crate::support::{pi::PiWorld, *};

/// Forks from a real conversation with `mock/planner` at `high`, whose settings the fork inherits.
fn fork(world: &PiWorld, options: &str, prompt: &str) -> Value {
    let start = world.cwctl(["start", "--checkpoint", &world.plan(), "--prompt", prompt]);
    world.ended(&start.args(options.split(' ')).json())
}

#[test]
fn a_provider_error_fails_despite_exit_0() {
    let run = fork(&PiWorld::new(), "--model mock/writer", "@@ bash true\n@@ http 500");
    assert_eq!((&*run.ending(), &run["exit"]["code"]), ("failed provider-error", &json!(0)));
    assert_has(&run["failure"], "the script says 500");
}

#[test]
fn the_output_limit_fails_despite_exit_0() {
    let world = PiWorld::new();
    world.settings(json!({"compaction": {"enabled": false}}));
    let run = fork(&world, "--model mock/writer", "@@ cut-short");
    assert_eq!((&*run.ending(), &run["exit"]["code"]), ("failed truncated", &json!(0)));
    assert_eq!(read(run.path("/runDir").join("report.md")), "I was about to\n");
}

#[test]
fn a_fuzzy_model_match_is_stopped_at_its_first_reply() {
    let world = PiWorld::new();
    let run = fork(&world, "--model mock/writ", "@@ bash sleep 1000");
    assert_eq!(run.ending(), "failed model-mismatch");
    assert_eq!([run.str("/requested/model"), run.str("/resolved/model")], ["writ", "writer"]);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_lowered_thinking_level_fails() {
    let run = fork(&PiWorld::new(), "--model mock/writer --thinking xhigh", "@@ bash sleep 1000");
    assert_eq!(
        (&*run.ending(), run.str("/resolved/thinking")),
        ("failed thinking-mismatch", "high")
    );
}

#[test]
fn a_model_that_cannot_think_fails_though_the_session_still_says_high() {
    let run = fork(&PiWorld::new(), "--model mock/plain --thinking high", "Go.");
    assert_eq!(
        (&*run.ending(), run.str("/resolved/thinking")),
        ("failed thinking-mismatch", "off")
    );
}

#[test]
fn a_fork_onto_another_model_succeeds_though_the_session_still_names_the_parents() {
    let world = PiWorld::new();
    let run = fork(&world, "--model mock/lab/deep --thinking xhigh", "Go.");
    assert_eq!((&*run.ending(), run.str("/resolved/model")), ("finished-unreviewed", "lab/deep"));
    assert_eq!(world.model.requests().pop().unwrap()["model"], "lab/deep");
    assert_has(read(run.path("/sessionFile")), r#""modelId":"planner""#);
}

#[test]
fn a_server_that_answers_under_another_name_is_a_warning() {
    let run = fork(&PiWorld::new(), "--model mock/writer", "@@ served-by writer-2026-11");
    assert_eq!(
        (&*run.ending(), run.str("/responseModel")),
        ("finished-unreviewed", "writer-2026-11")
    );
    assert_eq!(run.each("warnings", "kind"), ["response-model", "no-changes"]);
}

#[test]
fn an_error_that_the_agent_recovers_from_is_no_failure() {
    let world = PiWorld::new();
    world.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1}}));
    let run = fork(&world, "--model mock/writer", "@@ flaky Result: blocked");
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "blocked"));
    assert_has(world.cwctl(["logs", run.id()]).text(), "[retry 1 of ");
}

#[test]
fn an_unknown_provider_is_refused() {
    let world = PiWorld::new();
    let start = world.cwctl(["start", "--checkpoint", &world.plan(), "--prompt", "Go."]);
    assert_has(
        start.flag("--model", "nowhere/writer").refused(3, "login-unavailable"),
        "`nowhere`",
    );
}

#[test]
fn a_model_that_the_agent_does_not_know_brings_its_warning_into_the_status() {
    let run = fork(&PiWorld::new(), "--model mock/unlisted", "Go.");
    assert_eq!(run.each("warnings", "kind"), ["agent-warning", "no-changes"]);
    assert_has(run.str("/warnings/0/message"), "\"unlisted\" not found");
}

#[test]
fn a_worker_that_cleans_away_its_own_folder_is_not_blamed_on_the_provider() {
    let run =
        fork(&PiWorld::new(), "--model mock/writer --run-dir .run", "@@ bash git clean -fdxq");
    assert_eq!(run.ending(), "failed folder-removed");
    assert_eq!(run["warnings"][0]["kind"], "folder-in-checkout");
}
