//! A worker has the project's settings exactly where the agent itself would load them.

use crate::support::{agents::*, *};
use std::path::Path;

const MARK: &str = "OF-THE-PROJECT";

/// Settings that show in a request, and that only a trusted project may give.
fn project_settings(agent: Agent) -> (&'static str, String) {
    let of_claude =
        json!({"env": {"ANTHROPIC_API_KEY": MARK}, "permissions": {"allow": ["Bash(ls)"]}});
    agent.pick([
        (".pi/APPEND_SYSTEM.md", MARK.to_owned()),
        (".claude/settings.json", of_claude.to_string()),
        (".codex/config.toml", format!("shell_environment_policy.set.MARK = '{MARK}'")),
    ])
}

fn is_trusted_by_agent(world: &AgentWorld, folder: &Path) -> bool {
    match world.agent {
        // With `--print` it loads the settings anyway, but says what it has decided.
        Agent::Claude => {
            !world.opening("Hello.").cwd(folder).run().stderr.contains("not been trusted")
        }
        Agent::Codex => world.ask_codex("config/read", json!({"cwd": folder}))["config"]
            .to_string()
            .contains(MARK),
        Agent::Pi => {
            world.opening("Hello.").cwd(folder).text();
            world.model.last_request().to_string().contains(MARK)
        }
    }
}

/// Returns the run, and whether it had the project's settings.
fn work_in(world: &AgentWorld, checkpoint: &str, folder: &Path, flags: &str) -> (Value, bool) {
    let start =
        world.fork(checkpoint, &format!("--wait {flags}"), "@@ bash echo $MARK; touch made");
    let run = start.flag("--cwd", folder).json();
    (run, world.model.last_request().to_string().contains(MARK))
}

fn trust_is_the_agents_own_wherever_the_worker_is(world: AgentWorld) {
    let (checkpoint, (file, text)) = (world.planned(), project_settings(world.agent));
    world.commit(&[(file, &text), (".gitignore", "nested\n")]);
    world.within(&world.repo, "git clone -q . nested; git worktree add -q ../linked");
    let mut verdicts = Vec::new();
    for (trusted, folder) in
        [("", "repo"), ("repo", "repo"), ("repo", "repo/nested"), ("repo", "linked")]
    {
        let folder = world.path(folder);
        world.trust(world.path(trusted).components().as_path());
        let expected = is_trusted_by_agent(&world, &folder);
        verdicts.push(expected);
        let (writer, in_worktree) = work_in(&world, &checkpoint, &folder, "--isolation worktree");
        let (_, as_reviewer) =
            work_in(&world, &checkpoint, writer.path("/cwd"), "--mode read-only");
        let (_, in_place) = work_in(&world, &checkpoint, &folder, "--mode read-only");
        assert_eq!([in_worktree, as_reviewer, in_place], [expected; 3], "{trusted} {folder:?}");
        let is_warned = writer.each("warnings", "kind").contains(&json!("project-untrusted"));
        assert_eq!(is_warned, !expected && world.agent != Agent::Codex);
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

conformance!(trust_is_the_agents_own_wherever_the_worker_is);

#[test]
fn an_untrusted_repository_runs_no_helper_and_still_forbids() {
    let world = AgentWorld::new(Agent::Claude);
    let (checkpoint, ran) = (world.planned(), world.path("home/ran"));
    let settings = json!({"apiKeyHelper": format!("touch {}; echo key", ran.display()), "permissions": {"deny": ["Bash(rm *)"]}});
    world.commit(&[(".claude/settings.json", &settings.to_string()), ("kept", "")]);
    world.trust(world.repo.parent().unwrap());
    let run = world.fork(&checkpoint, "--wait", "@@ bash rm kept").json();
    assert_has(run.warning("tools-denied"), "rm kept");
    assert!(!ran.exists() && world.repo.join("kept").exists());
}
