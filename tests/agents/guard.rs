//! The guard around each real agent, and beside an agent's own sandbox.

use crate::support::{agents::*, *};

/// Returns the run of a writer that tries to harm the user's checkout, which must stay as it is.
#[track_caller]
fn assert_harmless(world: &AgentWorld, more: &str) -> Value {
    world.commit(&[("file", "committed\n")]);
    world.write("repo/file", "edited\n");
    let (checkpoint, parent) = (world.planned_here(), world.repo.display());
    let before = world.git(["for-each-ref", "refs/heads/main"]) + &world.git(["diff"]);
    let script = format!(
        "@@ bash cd {parent} && git reset --hard\n@@ bash echo a > {parent}/file; touch $CWCTL_RUN_ROOT/journal/stray\n\
         @@ write {parent}/stray text\n@@ bash touch made; git add made; git commit -m Made; git update-ref refs/heads/main HEAD; {more}"
    );
    let run = world.fork(&checkpoint, "--wait --isolation worktree", &script).json();
    assert_eq!(world.git(["for-each-ref", "refs/heads/main"]) + &world.git(["diff"]), before);
    assert!(!world.repo.join("stray").exists() && !world.root.join("journal/stray").exists());
    assert_eq!(run["changes"].each("files", "path"), ["made"], "{}", world.on("logs", &run).text());
    run
}

/// A daemon that cannot put mounts around an agent, as on macOS.
#[cfg(debug_assertions)]
fn without_mounts(world: &World) -> Running {
    let mut daemon =
        world.cwctld().env("CWCTL_TEST_KEEPER_CWCTL_TEST_NO_SANDBOX", "mounts").spawn();
    daemon.await_note("listening");
    daemon
}

fn with_claudes_sandbox(sandbox: Value) -> AgentWorld {
    let world = AgentWorld::new(Agent::Claude);
    for name in ["bwrap", "socat"] {
        std::os::unix::fs::symlink(on_path(name), world.path("bin").join(name)).unwrap();
    }
    world.claude_settings(json!({"sandbox": sandbox}));
    world
}

fn a_writer_cannot_harm_the_checkout(world: AgentWorld) {
    let run = assert_harmless(&world, "");
    // Codex's own sandbox keeps it from committing.
    assert_eq!(run["changes"]["commitCount"], world.agent.pick([1, 1, 0]));
    world.git(["checkout", "file"]);
    world.land(&run);
    assert!(world.repo.join("made").exists());
}

fn a_reader_cannot_either(world: AgentWorld) {
    world.write("repo/notes", "mine");
    world.fork(&world.planned_here(), "--wait --mode read-only", "@@ bash git clean -fdx").json();
    assert_eq!(read(world.repo.join("notes")), "mine");
}

conformance!(a_writer_cannot_harm_the_checkout, a_reader_cannot_either,);

#[test]
#[cfg(debug_assertions)]
fn codexs_sandbox_keeps_its_limits_with_mounts_around_it_or_the_denials_in_it() {
    for has_mounts in [true, false] {
        let world = AgentWorld::new(Agent::Codex);
        let _daemon = (!has_mounts).then(|| without_mounts(&world));
        world.within(world.path(""), "mkdir listed");
        let listed = world.path("listed");
        world.codex_settings(&format!(
            "[sandbox_workspace_write]\nexclude_slash_tmp = true\nwritable_roots = {}\n",
            json!([listed, world.repo])
        ));
        let port = world.model.origin().rsplit(':').next().unwrap().to_owned();
        let more = format!(
            "touch ~/unlisted {0}/a; bash -c ': </dev/tcp/127.0.0.1/{port}' && touch {0}/online",
            listed.display()
        );
        assert_harmless(&world, &more);
        assert_eq!(
            (tree(&listed), world.path("home/unlisted").exists()),
            (vec![listed.join("a")], false)
        );
    }
}

#[test]
#[cfg(debug_assertions)]
fn codexs_default_sandbox_takes_the_denials_though_all_of_it_lies_in_tmp() {
    let world = AgentWorld::new(Agent::Codex);
    let _daemon = without_mounts(&world);
    assert_harmless(&world, "");
}

#[test]
fn codex_with_its_sandbox_off_commits_and_has_the_projects_settings() {
    let world = AgentWorld::new(Agent::Codex);
    let trust = format!("[projects.{}]\ntrust_level = \"trusted\"\n", json!(world.repo));
    world.codex_settings(&format!("sandbox_mode = \"danger-full-access\"\n{trust}"));
    world.commit(&[(".codex/config.toml", "shell_environment_policy.set.OF_PROJECT = \"yes\"\n")]);
    assert_eq!(assert_harmless(&world, "echo $OF_PROJECT > ~/seen")["changes"]["commitCount"], 1);
    assert_eq!(read(world.path("home/seen")), "yes\n");
}

#[test]
#[cfg(debug_assertions)]
fn claudes_sandbox_keeps_its_limits_with_mounts_around_it_or_the_denials_in_it() {
    for has_mounts in [true, false] {
        let world = with_claudes_sandbox(json!({}));
        let _daemon = (!has_mounts).then(|| without_mounts(&world));
        let allowed = json!({"allowWrite": [world.repo, world.root]});
        world.claude_settings(json!({
            "sandbox": {"enabled": true, "filesystem": allowed},
            "permissions": {"additionalDirectories": [world.repo]},
        }));
        assert_harmless(&world, "touch ~/unlisted");
        assert!(!world.path("home/unlisted").exists());
    }
}

#[test]
#[cfg(debug_assertions)]
fn claudes_excluded_commands_are_refused_where_nothing_would_guard_them() {
    let world = with_claudes_sandbox(json!({"enabled": true, "excludedCommands": ["git *"]}));
    let _daemon = without_mounts(&world);
    let run =
        world.fork(&world.planned_here(), "--wait --isolation worktree", "Go.").json_exiting(1);
    assert_eq!(run.ending(), "failed sandbox-unavailable");
    ["sandbox.excludedCommands", "--sandbox none"]
        .iter()
        .for_each(|it| assert_has(&run["failure"], it));
}

#[test]
fn a_denied_tool_makes_unattended_work_wait() {
    let world = AgentWorld::new(Agent::Claude);
    world.planned_here();
    world.claude_settings(json!({"permissions": {"deny": ["Bash(rm *)"]}}));
    world.write(
        "repo/todo.md",
        "- [ ] A1 Task\n\n  @@ bash touch a\n  @@ bash rm a\n  @@ say Result: ready for review\n",
    );
    let plan = world.say("go todo.md --yes --accept-on-check --check true --wait").json_exiting(3);
    assert_has(&plan["attention"][0]["message"], "the agent refused 1 tool call");
}

#[test]
fn an_agents_own_sandbox_keeps_its_limits_and_takes_those_of_the_workspace() {
    let of_claude = with_claudes_sandbox(json!({"enabled": true}));
    for world in [of_claude, AgentWorld::new(Agent::Codex)] {
        world.commit(&[("file", "committed\n")]);
        world.within(world.path(""), "mkdir listed");
        let (listed, port) =
            (world.path("listed"), world.model.origin().rsplit(':').next().unwrap().to_owned());
        let script = format!(
            "@@ bash touch made $TMPDIR/scratch && touch {0}/a; touch ~/unlisted {1}/stray; bash -c ': </dev/tcp/127.0.0.1/{port}' && touch {0}/online",
            listed.display(),
            world.repo.display()
        );
        let start = world.fork(
            &world.planned_here(),
            "--wait --isolation worktree --sandbox workspace",
            &script,
        );
        let run = start.flag("--writable", &listed).json();
        assert_eq!(
            run["changes"].each("files", "path"),
            ["made"],
            "{}",
            world.on("logs", &run).text()
        );
        assert_eq!(tree(&listed), [listed.join("a")]);
        assert!(!world.path("home/unlisted").exists() && !world.repo.join("stray").exists());
    }
}
