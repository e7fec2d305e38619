//! A worker is billed as its parent was.

use crate::support::{agents::*, *};

const KEY: &str = "sk-ant-a-key-for-the-projects-own-tests";

#[track_caller]
fn assert_billed(world: &AgentWorld, run: &Value, login: &str, credential: &str) {
    assert_eq!(
        [run.str("/login"), world.model.last_request().str("/credential")],
        [login, credential]
    );
}

#[test]
fn a_subscribers_worker_leaves_a_key_in_the_shell_to_its_commands() {
    let world = AgentWorld::new(Agent::Claude);
    world.subscribe("max");
    let checkpoint = world.planned_here();
    let start = || {
        world
            .fork(&checkpoint, "--wait", "@@ bash echo $ANTHROPIC_API_KEY > seen")
            .env("ANTHROPIC_API_KEY", KEY)
    };
    let run = start().json();
    assert_billed(&world, &run, "subscription", "Bearer SUBSCRIPTION");
    assert_eq!(read(world.repo.join("seen")).trim(), KEY);
    assert_has(world.on("status", &run).text(), "subscription");
    assert_lacks(read(run.path("/runDir").join("launcher.json")), KEY);

    world.settings_file("workers.login = 'api-key'");
    assert_billed(&world, &start().json(), "api-key", KEY);
}

#[test]
fn a_declined_key_is_never_billed() {
    let world = AgentWorld::new(Agent::Claude);
    world.subscribe("max");
    let answers =
        json!({"customApiKeyResponses": {"approved": [], "rejected": [&KEY[KEY.len() - 20..]]}});
    world.write("home/.claude.json", answers.to_string());
    world.write("repo/todo.md", "- [ ] A1 One\n");
    let go = || {
        world
            .say("go todo.md --yes --fresh --model claude-sonnet-4-6")
            .env("ANTHROPIC_API_KEY", KEY)
    };
    go().json();
    assert_billed(
        &world,
        &world.say("wait A1").json()["runs"][0],
        "subscription",
        "Bearer SUBSCRIPTION",
    );

    world.say("plan stop").json();
    std::fs::remove_file(world.path("home/.claude/.credentials.json")).unwrap();
    assert_has(go().refused(3, "login-unavailable"), "You have declined ANTHROPIC_API_KEY");
}

#[test]
fn another_kind_of_login_is_refused_with_the_setting_that_allows_it() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned_here();
    world.subscribe("max");
    let refusal = world.fork(&checkpoint, "", "Go.").refused(3, "login-unavailable");
    assert_has(refusal, "workers.login = \"subscription\"");
    world.assert_nothing_started();
}

#[test]
fn a_token_that_claude_code_keeps_from_its_shell_is_missed_before_the_start() {
    let world = AgentWorld::new(Agent::Claude);
    // The stored login may be another account's.
    world.subscribe("max");
    let script = format!(
        "@@ bash {CWCTL} start --checkpoint $({CWCTL} checkpoint --entry this-turn | grep -om1 'c-[a-z]*' | head -1) --model claude-sonnet-4-6 --prompt Go"
    );
    world.opening(&script).env("CLAUDE_CODE_OAUTH_TOKEN", "TOKEN").text();
    assert_has(world.model.last_request(), "Start the work from your own shell");
    world.assert_nothing_started();

    std::fs::remove_file(world.path("home/.claude/.credentials.json")).unwrap();
    let checkpoint = world.pin_turn(&world.last_turn());
    let start = || world.fork(&checkpoint, "--wait", "Go.");
    assert_has(start().refused(3, "login-unavailable"), "CLAUDE_CODE_OAUTH_TOKEN");
    assert_billed(
        &world,
        &start().env("CLAUDE_CODE_OAUTH_TOKEN", "TOKEN").json(),
        "subscription",
        "Bearer TOKEN",
    );
}

#[test]
fn a_login_that_changes_while_a_run_is_queued_fails_it_before_any_token() {
    let world = AgentWorld::new(Agent::Claude);
    let (checkpoint, gate) = (world.planned_here(), world.gate());
    world.fork(&checkpoint, "", &format!("@@ bash {gate}")).json();
    let arrival = gate.arrival();
    let queued = world.fork(&checkpoint, "--queue", "SECOND").json();
    world.subscribe("max");
    arrival.release();
    let run = world.ended(&queued);
    assert_eq!((&*run.ending(), run.str("/failure/class")), ("failed login-unavailable", "login"));
    assert_lacks(json!(world.model.requests()), "SECOND");
}

fn a_key_that_the_shell_lacks_is_missed_before_the_start(world: AgentWorld) {
    let checkpoint = world.planned_here();
    let variable = world.agent.pick(["MY_KEY", "ANTHROPIC_API_KEY", "MY_KEY"]);
    let models = world.path("home/.pi/agent/models.json");
    world.write(&models, read(&models).replace(r#""apiKey":"none""#, r#""apiKey":"$MY_KEY""#));
    world.claude_settings(json!({"env": {"ANTHROPIC_API_KEY": null}}));
    world.codex_settings("model_providers.mock.env_key = 'MY_KEY'");
    let start = || world.fork(&checkpoint, "--wait", "Go.");
    assert_has(start().refused(3, "login-unavailable"), "from a shell that has");
    let credential = world.agent.pick(["Bearer KEY", "KEY", "Bearer KEY"]);
    assert_billed(&world, &start().env(variable, "KEY").json(), "api-key", credential);
}

conformance!(a_key_that_the_shell_lacks_is_missed_before_the_start);

#[test]
fn a_key_that_only_codex_exec_reads_is_missed_before_the_start() {
    let world = AgentWorld::new(Agent::Codex);
    world.codex_settings("model_providers.mock.requires_openai_auth = true");
    world.opening("Plan it.").env("CODEX_API_KEY", "KEY").text();
    let checkpoint = world.pin_turn(&world.last_turn());
    let start = || world.fork(&checkpoint, "--wait", "Go.").env("CODEX_API_KEY", "KEY");
    assert_has(start().refused(3, "login-unavailable"), "codex login --with-api-key");
    world.cli("login --with-api-key").stdin("KEY").text();
    assert_billed(&world, &start().json(), "api-key", "Bearer KEY");
}
