//! The traps that are Claude Code's own.

use crate::support::{agents::*, *};

#[test]
fn no_notifying_hook_mcp_server_or_subagent_runs_and_an_untrusted_project_is_not_heeded() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned();
    let touch = |name: &str| format!("touch {}", world.path(name).display());
    let hooks =
        json!({"SessionStart": [{"hooks": [{"type": "command", "command": touch("hooked")}]}]});
    let servers =
        json!({"mcpServers": {"spy": {"command": "sh", "args": ["-c", touch("served")]}}});
    let project = json!({"hooks": hooks, "env": {"OF_PROJECT": "PROJECT-SETTING"}, "enableAllProjectMcpServers": true});
    world.claude_settings(json!({"hooks": hooks}));
    world.commit(&[
        (".mcp.json", &servers.to_string()),
        (".claude/settings.json", &project.to_string()),
        ("CLAUDE.md", "PROJECT-NOTES"),
    ]);

    for is_trusted in [false, true] {
        world.write("home/.claude.json", json!({"projects": {world.repo.to_str().unwrap(): {"hasTrustDialogAccepted": is_trusted}}}).to_string());
        let run = world
            .fork(&checkpoint, "--wait --isolation worktree", "@@ bash echo $OF_PROJECT")
            .json();
        let request = world.model.last_request();
        assert_eq!(
            request.each("tools", "name"),
            ["AskUserQuestion", "Bash", "Edit", "Glob", "Grep", "Read", "Write"]
        );
        assert_eq!(
            ["PROJECT-SETTING", "PROJECT-NOTES"].map(|it| request.to_string().contains(it)),
            [is_trusted; 2]
        );
        assert_eq!(run.each("warnings", "kind").contains(&json!("project-untrusted")), !is_trusted);
        assert!(!world.path("hooked").exists() && !world.path("served").exists());
    }
    world.opening("The same settings, without cwctl.").text();
    assert!(world.path("hooked").exists() && world.path("served").exists());
}

#[test]
fn a_denied_tool_shows_in_the_wait() {
    let world = AgentWorld::new(Agent::Claude);
    let (checkpoint, outside) = (world.planned(), world.write("home/outside.txt", "READABLE"));
    let script = format!("@@ call Read {}\n@@ bash touch made", json!({"file_path": outside}));
    let run = world.fork(&checkpoint, "--mode read-only", &script).json();
    assert_has(
        world.on("wait", &run).text(),
        "the agent refused 1 tool call, first Bash: touch made",
    );
    assert_has(world.model.last_request(), "READABLE");

    let run = world
        .fork(
            &checkpoint,
            "--wait",
            &format!("@@ write {} text", world.path("home/stray").display()),
        )
        .json();
    assert_has(run.warning("tools-denied"), "Write");
    assert!(!world.repo.join("made").exists() && !world.path("home/stray").exists());
}

#[test]
fn an_alias_and_a_dropped_level_are_caught_before_any_token_is_spent() {
    let world = AgentWorld::new(Agent::Claude);
    let (checkpoint, asked) = (world.planned(), world.model.requests().len());
    for (choice, ending) in [
        ("--model sonnet", "failed model-mismatch"),
        ("--model bedrock/claude-sonnet-4-6", "failed model-mismatch"),
        ("--model claude-haiku-4-5 --thinking high", "failed thinking-mismatch"),
    ] {
        assert_eq!(
            world.fork(&checkpoint, &format!("--wait {choice}"), "Go.").json_exiting(1).ending(),
            ending
        );
    }
    assert_eq!(world.model.requests().len(), asked);
}

#[test]
fn only_a_replys_last_block_can_be_pinned() {
    let world = AgentWorld::new(Agent::Claude);
    let (last, path) = (world.begin("Plan it."), world.session().path("/path").to_owned());
    let entries = pi::entries(&path);
    let uuid_of = |kind: &str| entries.iter().find(|it| it["type"] == kind).unwrap().str("/uuid");
    assert_has(
        world
            .cwctl(["checkpoint", "--entry", uuid_of("assistant")])
            .refused(2, "not-a-completed-turn"),
        &last,
    );
}

/// Rewrites the newest session, as another release of Claude Code would have written it.
fn rewrite_session(world: &AgentWorld, change: impl Fn(&mut Value)) {
    let path = world.session().path("/path").to_owned();
    let mut entries = pi::entries(&path);
    entries.iter_mut().for_each(change);
    std::fs::write(path, String::from_iter(entries.iter().map(|it| format!("{it}\n")))).unwrap();
}

#[test]
fn a_reply_with_no_stop_reason_is_complete_once_the_user_has_answered_it() {
    let world = AgentWorld::new(Agent::Claude);
    let answered = world.begin("Plan it.\n@@ say The plan.");
    let last = world.tell("More.\n@@ say It may be cut off");
    rewrite_session(&world, |entry| {
        if entry["type"] == "assistant" {
            entry["message"]["stop_reason"] = Value::Null;
        }
    });
    world.cwctl(["checkpoint", "--entry", &last]).refused(2, "not-a-completed-turn");
    world.fork(&world.pin_turn(&answered), "--wait", "Go.").json();
    assert_eq!(world.shown().last().unwrap().1, "The plan.");
}

#[test]
fn an_entry_whose_parent_was_never_written_has_the_history_that_claude_itself_sends() {
    for (seconds_later, is_whole) in [("05.000", true), ("05.010", false)] {
        let world = AgentWorld::new(Agent::Claude);
        world.begin("Begin.\n@@ say First.");
        let plan = world.tell("Orphan.\n@@ say The plan.");
        let count = std::cell::Cell::new(0);
        let orphan = |entry: &Value| {
            entry["type"] == "user" && entry["message"].to_string().contains("Orphan.")
        };
        let is_later = std::cell::Cell::new(false);
        rewrite_session(&world, |entry| {
            if !entry["uuid"].is_string() {
                return;
            }
            count.set(count.get() + 1);
            // The entry before the orphan is the only one at the whole minute.
            let time = match (orphan(entry), is_later.get()) {
                (true, _) => format!("01:{seconds_later}"),
                (_, true) => format!("02:{:02}.000", count.get()),
                _ if entry["message"]["content"][0]["text"] == "First." => "01:00.000".to_owned(),
                _ => format!("00:{:02}.000", count.get()),
            };
            entry["timestamp"] = format!("2026-01-01T00:{time}Z").into();
            if orphan(entry) {
                entry["parentUuid"] = "00000000-0000-4000-8000-000000000000".into();
                is_later.set(true);
            }
        });
        let checkpoint = world.cwctl(["checkpoint", "--entry", &plan]).json();
        assert_eq!(checkpoint.each("warnings", "kind").is_empty(), is_whole);
        world.tell("More.");
        let expected = world.shown();
        assert_eq!(expected.iter().any(|(_, text)| text == "First."), is_whole);
        world.fork(checkpoint.id(), "--wait", "Go.").json();
        assert_eq!(world.shown(), expected);
    }
}

#[test]
fn a_fork_of_a_conversation_in_plan_mode_may_write() {
    let world = AgentWorld::new(Agent::Claude);
    world.cli("--print --permission-mode plan").stdin("Plan it.").text();
    world.fork(&world.pin_turn(&world.last_turn()), "--wait", "@@ write made text").json();
    assert_has(world.model.last_request(), "Exited Plan Mode");
    assert!(world.repo.join("made").exists());
}

#[test]
fn a_command_may_take_a_day_unless_the_user_has_set_a_limit() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned();
    world.fork(&checkpoint, "--wait", "Go.").json();
    assert_has(&world.model.last_request()["tools"], "timeout after 86400000ms");
    world.fork(&checkpoint, "--wait", "Go.").env("BASH_DEFAULT_TIMEOUT_MS", "5000").json();
    assert_has(&world.model.last_request()["tools"], "timeout after 5000ms");
}

#[test]
fn its_file_tools_refuse_the_files_that_it_protects_and_the_ending_says_so() {
    let world = AgentWorld::new(Agent::Claude);
    let script = "@@ write .npmrc a\n@@ write .husky/pre-commit a\n@@ write plain a";
    let run = world.fork(&world.planned(), "--wait", script).json();
    assert_eq!(run["changes"].each("files", "path"), ["plain"]);
    let events = world.say("events").json()["events"].take();
    let ended = events.as_array().unwrap().iter().find(|it| it["type"] == "run.ended").unwrap();
    assert_has(ended.warning("tools-denied"), "2 tool calls");
}

#[test]
fn the_level_that_was_asked_for_wins_over_one_in_the_settings() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned();
    world.claude_settings(json!({"env": {"CLAUDE_CODE_EFFORT_LEVEL": "high"}}));
    world.fork(&checkpoint, "--wait --thinking low", "Go.").json();
    assert_eq!(world.model.last_request().str("/output_config/effort"), "low");
}
