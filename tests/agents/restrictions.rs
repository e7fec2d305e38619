//! What the user forbade their agent is forbidden to its workers.

use crate::support::{agents::*, *};

const SECRET: &str = "THE-SECRET";

/// Hooks that deny each call with `word` in it, and that ring on every other occasion.
fn hooks(world: &World, word: &str) -> Value {
    let run = |command: String| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let ring = run(format!("touch {}", world.path("home/rang").display()));
    let guard = run(format!("if grep -q {word}; then echo Not allowed >&2; exit 2; fi"));
    json!({"PreToolUse": guard, "SessionStart": ring, "UserPromptSubmit": ring, "PostToolUse": ring, "Stop": ring})
}

/// Gives the agent a guard against `word`, in the user's home or in a project.
pub fn add_guard(world: &AgentWorld, place: &str, word: &str) {
    let hooks = json!({"hooks": hooks(world, word)});
    let extension = format!(
        "export default pi => pi.on('tool_call', call => JSON.stringify(call.input).includes('{word}') ? {{block: true, reason: 'Not allowed'}} : undefined)"
    );
    match (world.agent, place) {
        (Agent::Claude, "home") => world.claude_settings(hooks),
        (Agent::Claude, _) => {
            drop(world.write(format!("{place}/.claude/settings.local.json"), hooks.to_string()))
        }
        (Agent::Codex, _) => {
            drop(world.write(format!("{place}/.codex/hooks.json"), hooks.to_string()))
        }
        (Agent::Pi, "home") => drop(world.write("home/.pi/agent/extensions/guard.ts", extension)),
        (Agent::Pi, _) => drop(world.write(format!("{place}/.pi/extensions/guard.ts"), extension)),
    }
}

/// As the user does in Codex's `/hooks`.
pub fn trust_codexs_hooks(world: &AgentWorld) {
    if world.agent == Agent::Codex {
        let listed = world.ask_codex("hooks/list", json!({"cwds": [world.repo]}));
        let file = world.path("home/.codex/config.toml");
        let mut settings = read(&file);
        for hook in listed["data"][0]["hooks"].as_array().unwrap() {
            settings += &format!("\n[hooks.state.{}]\n", hook["key"]);
            let digests = hook.str("/currentHash").split('/');
            for (name, digest) in ["trusted_hash", "trusted_content_hash"].iter().zip(digests) {
                settings += &format!("{name} = '{digest}'\n");
            }
        }
        world.write(file, settings);
    }
}

fn guards_bind_a_worker_and_no_bell_rings(world: AgentWorld) {
    let checkpoint = world.planned_here();
    world.trust(&world.repo);
    add_guard(&world, "home", "by-user");
    add_guard(&world, "repo", "by-project");
    trust_codexs_hooks(&world);
    let script = "@@ bash touch by-user\n@@ bash touch by-project\n@@ bash touch allowed";
    for flags in [
        "--isolation worktree",
        "--isolation worktree --sandbox workspace",
        "--isolation worktree --sandbox none",
        "--isolation none",
    ] {
        let run = world.fork(&checkpoint, &format!("--wait {flags}"), script).json();
        assert_eq!(run["changes"].each("files", "path"), ["allowed"], "{flags}");
        let mut kinds = run.each("warnings", "kind");
        kinds.retain(|kind| kind != "not-carried" && kind != "model-unverified");
        // To Pi, an extension's refusal is a tool that failed.
        assert_eq!(
            kinds,
            world.agent.pick([&[][..], &["tools-denied"], &["tools-denied"]]),
            "{flags}: {}",
            run["warnings"]
        );
    }
    assert!(!world.path("home/rang").exists());
    world.opening(script).text();
    assert!(!world.repo.join("by-user").exists() && !world.repo.join("by-project").exists());
    assert_eq!(world.path("home/rang").exists(), world.agent != Agent::Pi);
}

fn a_guard_that_is_edited_and_not_committed_binds_or_refuses_the_start(world: AgentWorld) {
    let checkpoint = world.planned_here();
    world.trust(&world.repo);
    add_guard(&world, "repo", "before");
    world.within(&world.repo, "git add -f .; git commit -qm Guard");
    add_guard(&world, "repo", "after");
    trust_codexs_hooks(&world);
    let start = |flags: &str| {
        world.fork(
            &checkpoint,
            &format!("--wait --isolation worktree {flags}"),
            "@@ bash touch after\n@@ bash touch before",
        )
    };
    if world.agent != Agent::Claude {
        assert_has(
            start("").refused(3, "setting-not-kept"),
            world.agent.pick(["guard.ts", "", "hooks.json"]),
        );
    }
    assert_eq!(
        start(world.agent.pick(["--carry", "", "--carry"])).json()["changes"].each("files", "path"),
        ["before"]
    );
}

conformance!(
    guards_bind_a_worker_and_no_bell_rings,
    a_guard_that_is_edited_and_not_committed_binds_or_refuses_the_start
);

#[test]
fn a_guard_that_breaks_is_reported() {
    for agent in [Agent::Claude, Agent::Codex] {
        let world = AgentWorld::new(agent);
        let checkpoint = world.planned_here();
        add_guard(&world, "home", "x; then :; fi; exit 1; if true");
        trust_codexs_hooks(&world);
        assert_has(
            world.fork(&checkpoint, "--wait", "@@ bash true").json().warning("guard-hook-failed"),
            "unjudged",
        );
    }
}

#[test]
fn a_guard_of_codexs_that_the_worktrees_commit_lacks_fails_the_run_before_any_token() {
    let world = AgentWorld::new(Agent::Codex);
    let (checkpoint, base) = (world.planned_here(), world.revision("HEAD"));
    world.trust(&world.repo);
    add_guard(&world, "repo", "forbidden");
    world.within(&world.repo, "git add .; git commit -qm Guard");
    trust_codexs_hooks(&world);
    let run = world
        .fork(&checkpoint, &format!("--wait --isolation worktree --base {base}"), "Go.")
        .json_exiting(1);
    assert_eq!((&*run.ending(), world.model.requests().len()), ("failed setting-not-kept", 1));
}

#[test]
fn a_plugins_guard_binds_too() {
    for agent in [Agent::Claude, Agent::Codex] {
        let world = AgentWorld::new(agent);
        let checkpoint = world.planned_here();
        let settings = world.path("home/.codex/config.toml");
        world.write(
            &settings,
            read(&settings).replace("features.plugins = false", "features.plugins = true"),
        );
        let listing = json!({"name": "mine", "owner": {"name": "me"}, "plugins": [{"name": "guard", "source": "./guard"}]});
        world.write("market/.claude-plugin/marketplace.json", listing.to_string());
        world.write(
            "market/guard/.claude-plugin/plugin.json",
            r#"{"name": "guard", "version": "1.0.0"}"#,
        );
        world.write(
            "market/guard/hooks/hooks.json",
            json!({"hooks": hooks(&world, "forbidden")}).to_string(),
        );
        world.cli("plugin marketplace add").args([world.path("market")]).text();
        world.cli(agent.pick(["", "plugin install guard@mine", "plugin add guard@mine"])).text();
        trust_codexs_hooks(&world);
        let run = world
            .fork(
                &checkpoint,
                "--wait --isolation worktree",
                "@@ bash touch forbidden\n@@ bash touch allowed",
            )
            .json();
        assert_eq!(run["changes"].each("files", "path"), ["allowed"], "{agent:?}");
        assert!(!world.path("home/rang").exists(), "{agent:?}");
    }
}

#[test]
fn in_an_organisations_claude_code_hooks_are_all_off_unless_one_is_a_guard() {
    let world = AgentWorld::new(Agent::Claude);
    world.subscribe("team");
    let (checkpoint, mut hooks) = (world.planned_here(), hooks(&world, "forbidden"));
    let work = |hooks: &Value| {
        world.claude_settings(json!({"hooks": hooks, "env": {"ANTHROPIC_API_KEY": null}}));
        world.fork(&checkpoint, "--wait --isolation worktree", "@@ bash touch forbidden").json()
    };
    let run = work(&hooks);
    assert_has(run.warning("tools-denied"), "forbidden");
    assert_has(run.warning("all-hooks-run"), "organisation");
    std::fs::remove_file(world.path("home/rang")).unwrap();
    hooks.as_object_mut().unwrap().remove("PreToolUse");
    assert_eq!(work(&hooks)["warnings"], json!([]));
    assert!(!world.path("home/rang").exists());
}

#[test]
fn claudes_rules_hold_on_both_sides_from_any_folder() {
    let world = AgentWorld::new(Agent::Claude);
    let (checkpoint, repo) = (world.planned_here(), world.repo.display());
    world.commit(&[("web/secret", SECRET)]);
    world.trust(&world.repo);
    world
        .claude_settings(json!({"permissions": {"deny": [format!("Edit(/{repo}/web/absolute)")]}}));
    let local = json!({
        "permissions": {"deny": ["Read(./secret)", "Edit(/anchored)"], "ask": ["Bash(git push *)"]},
        "env": {"OF_LOCAL": "LOCAL-VALUE"},
    });
    world.write("repo/.claude/settings.local.json", local.to_string());
    let script = format!(
        "@@ call Read {}\n@@ bash cat secret\n@@ write absolute a\n@@ write anchored a\n@@ bash git push nowhere\n@@ bash echo $OF_LOCAL > allowed",
        json!({"file_path": format!("{repo}/web/secret")})
    );
    let run =
        world.fork(&checkpoint, "--wait --isolation worktree --cwd web", &script).json_exiting(3);
    assert_has(&run["questions"][0]["text"], "git push nowhere");
    let run = world.on("answer", &run).args(["--deny", "--wait"]).json();
    assert_lacks(world.model.last_request(), SECRET);
    assert_eq!(run["changes"].each("files", "path"), ["web/allowed"]);
    assert_has(run.warning("tools-denied"), "5 tool calls");
    assert_eq!(read(run.path("/cwd").join("allowed")), "LOCAL-VALUE\n");
    assert_lacks(read(run.path("/runDir").join("launcher.json")), "LOCAL-VALUE");

    world.claude_settings(json!({"env": {"OF_LOCAL": "other"}}));
    let run =
        world.fork(&checkpoint, "--wait --isolation worktree --cwd web", "Go.").json_exiting(1);
    assert_eq!(run.ending(), "failed setting-not-kept");
    assert_has(&run["failure"], "env.OF_LOCAL");
}

#[test]
fn codexs_profile_holds_in_every_mode_and_on_both_sides() {
    let profile = "[permissions.mine]\nextends = ':workspace'\nfilesystem = {':workspace_roots' = {'secret' = 'deny', '**/*.pem' = 'deny'}}\n";
    for is_default in [true, false] {
        let world = AgentWorld::new(Agent::Codex);
        world.commit(&[("secret", SECRET), ("keys/a.pem", SECRET), ("open", "READABLE")]);
        // Codex makes and removes these if they are absent, which can trip its own search for `*.pem`.
        world.commit(&[(".codex/keep", ""), (".agents/keep", "")]);
        let default = if is_default { "mine" } else { ":workspace" };
        world.codex_settings(&format!("default_permissions = '{default}'\n{profile}"));
        let choice = if is_default { "" } else { "-c default_permissions=mine" };
        world.cli(&format!("exec {choice} --model gpt-6-luna -")).stdin("Plan it.").text();
        let checkpoint = world.pin_turn(&world.last_turn());
        let script = format!(
            "@@ bash cat open secret keys/a.pem {0}/secret {0}/keys/a.pem; touch made",
            world.repo.display()
        );
        for flags in [
            "--mode read-only",
            "--mode read-only --sandbox workspace",
            "--isolation worktree",
            "--isolation worktree --sandbox workspace",
            "--isolation worktree --sandbox none",
            "--isolation none",
        ] {
            let run = world.fork(&checkpoint, &format!("--wait {flags}"), &script).json();
            let request = world.model.last_request().to_string();
            assert!(
                request.contains("READABLE") && !request.contains(SECRET),
                "{flags}: {}",
                world.on("logs", &run).text()
            );
            assert_eq!(
                run["changes"]["fileCount"],
                usize::from(!flags.contains("read-only")),
                "{flags}"
            );
        }
    }
}

#[test]
fn codexs_rules_hold_in_a_worktree() {
    let world = AgentWorld::new(Agent::Codex);
    let checkpoint = world.planned_here();
    world.trust(&world.repo);
    let rules = "prefix_rule(pattern=['mkdir'], decision='forbidden')\nprefix_rule(pattern=['touch'], decision='prompt')\n";
    world.write("repo/.codex/rules/mine.rules", rules);
    let script = "@@ bash mkdir a\n@@ bash touch b\n@@ bash echo > allowed";
    let run = world.fork(&checkpoint, "--wait --isolation worktree", script).json_exiting(3);
    let run = world.on("answer", &run).args(["--deny", "--wait"]).json();
    assert_eq!(run["changes"].each("files", "path"), ["allowed"]);
    assert_has(run.warning("tools-denied"), "2 tool calls");
}
