//! The guide, followed from top to bottom with each real agent. A quotation is said to the agent.
//! A line after `$` is run, and must print the lines below it, in which `…` stands for anything.

use crate::support::{agents::*, github::GitHub, *};

const GUIDE: &str = include_str!("../../docs/guide.md");

/// What the model does for a prompt.
fn script_for(prompt: &str) -> String {
    let task = prompt.lines().find_map(|line| line.strip_prefix("Task: "));
    let work = match task {
        _ if prompt.starts_with("You are a reviewer.") => {
            return "@@ say Verdict: accept".to_owned();
        }
        _ if prompt.starts_with("Plan a /health route") => {
            return r"@@ say # Add a /health route\n\n- [ ] Add the route\n- [ ] Test the route"
                .to_owned();
        }
        _ if prompt.starts_with("Now plan") => {
            return r"@@ say # Log each request\n\n- [ ] Add a logger\n- [ ] Describe the log"
                .to_owned();
        }
        _ if prompt.contains("Add a logger") => "echo 'exports.log = console.log;' >> log.js",
        _ if prompt.contains("Describe the log") => "echo 'Each request is logged.' >> README.md",
        _ if prompt.contains("Also test the body.") => "echo '// the body' >> health.test.js",
        _ if prompt.contains("Use node:test.") => "echo '// the status' >> health.test.js",
        Some("T02") => {
            return r"@@ say Which test runner should I use?\n\nResult: blocked".to_owned();
        }
        _ => "echo 'exports.health = () => 200;' >> server.js",
    };
    format!("@@ bash {work}\n@@ say Result: ready for review")
}

/// The text with single spaces, and without the random parts of ids.
fn without_ids(text: &str) -> String {
    let words = text.split_whitespace().map(|word| match word.split_once('-') {
        Some(("p", _)) => "BOARD",
        Some((run, _)) if run.strip_prefix('r').is_some_and(|n| n.parse::<u32>().is_ok()) => "RUN",
        _ => word,
    });
    Vec::from_iter(words).join(" ")
}

fn follow_the_guide(agent: Agent) {
    let world = AgentWorld::new(agent);
    world.uninstall_others();
    std::os::unix::fs::symlink(NPM, world.path("bin/npm")).unwrap();
    world.commit(&[
        ("package.json", r#"{"scripts": {"test": "node server.js"}}"#),
        ("server.js", ""),
    ]);
    let github = GitHub::of(&world);
    world.model.direct(script_for);

    let (mut printed, mut is_console, mut has_begun) = (String::new(), false, false);
    for line in GUIDE.lines() {
        if line.starts_with("```") {
            is_console = line == "```console";
        } else if let Some(prompt) = line.strip_prefix("> ").filter(|_| !is_console) {
            drop(if has_begun { world.tell(prompt) } else { world.begin(prompt) });
            has_begun = true;
        } else if let Some(command) = line.strip_prefix("$ ") {
            let outcome = world.shell(command).env("npm_config_update_notifier", "false").run();
            printed = format!("$ {command}\n{}{}", outcome.stdout, outcome.stderr);
            let code = if command.ends_with("# exits with 3") { 3 } else { 0 };
            assert_eq!(outcome.code, Some(code), "{printed}");
        } else if is_console {
            line.split('…').for_each(|part| assert_has(without_ids(&printed), &without_ids(part)));
        }
    }
    let opened = github.site().pull_requests.clone();
    let files = |at: usize| {
        github.git(&world, &format!("ls-tree --name-only {}", opened[at].str("/headRefName")))
    };
    assert_eq!(opened.len(), 2);
    assert_has(files(0), "health.test.js");
    assert_has(files(1), "log.js");
    assert_eq!(world.git(["status", "--porcelain"]), "");
}

const NPM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/node/bin/npm");

#[test]
fn pi() {
    follow_the_guide(Agent::Pi);
}

#[test]
fn claude() {
    follow_the_guide(Agent::Claude);
}

#[test]
fn codex() {
    follow_the_guide(Agent::Codex);
}
