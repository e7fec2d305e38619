//! Claude Code's command line and environment.

use super::{hooks, login, mcp, requests::ASK_TOOL, sandbox, settings, trust};
use crate::{
    Fork, HookUse,
    cli::{Flag, given},
    json::whole_lines,
};
use cwctl_protocol::{
    build,
    session::Model,
    status::{Mode, Selection},
};
use serde_json::{Value, json};
use std::{ffi::OsString, path::Path};

pub const REQUIRED_FLAGS: &str = "--resume --session-id --model --effort --tools --allowedTools --permission-mode \
    --permission-prompts --strict-mcp-config --settings --setting-sources --input-format --replay-user-messages \
    --include-partial-messages --system-prompt-snapshot --include-hook-events --plugin-dir --mcp-config";
/// The level of a model that has none.
pub const OFF: &str = "off";
pub const LEVELS: [&str; 6] = [OFF, "low", "medium", "high", "xhigh", "max"];

const VARIABLES: [(&str, &str); 4] = [
    ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1"),
    // The end of such a task would start a turn after the report.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // That memory is the user's.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
];
/// With no background to move it to, Claude Code would kill a command after two minutes.
const COMMAND_LIMITS: [&str; 2] = ["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"];
const DAY_IN_MILLISECONDS: &str = "86400000";
const PROVIDERS: [&str; 5] = ["anthropic", "bedrock", "vertex", "foundry", "mantle"];

pub fn variables(fork: &Fork) -> Vec<(String, OsString)> {
    let unset = COMMAND_LIMITS.into_iter().filter(|name| fork.env.get(name).is_none());
    let own = unset.map(|name| (name, DAY_IN_MILLISECONDS)).chain(VARIABLES);
    let missed = settings::missed_variables(fork).into_iter().map(|(name, it)| (name, it.into()));
    (own.map(|(name, value)| (name.to_owned(), value.into())))
        .chain(missed)
        .chain(login::variables(fork))
        .collect()
}

/// Without the last flag, `--print` runs even an untrusted project's MCP servers.
fn headless(settings: &Value, may_ask: bool) -> Vec<OsString> {
    const FLAGS: &str = "--print --verbose --input-format stream-json --output-format stream-json --strict-mcp-config";
    let prompts = if may_ask { "host --permission-prompt-tool stdio" } else { "none" };
    let words = FLAGS.split(' ').chain(["--permission-prompts"]).chain(prompts.split(' '));
    words.chain(["--settings", &settings.to_string()]).map(Into::into).collect()
}

/// A gateway's ids begin with `anthropic/` too, but only they have a dot in the version.
pub fn names_provider(prefix: &str, rest: &str) -> bool {
    let is_gateways = prefix == "anthropic" && rest.contains('.') && !rest.contains('/');
    PROVIDERS.contains(&prefix) && !is_gateways
}

/// Says where the project's settings and instructions come from.
fn project_arguments(fork: &Fork) -> Vec<OsString> {
    match fork.origin {
        _ if !trust::is_given(fork) => vec!["--setting-sources".into(), "user".into()],
        Some(origin) => vec![
            "--checkout-stand-in".into(),
            origin.worktree.into(),
            origin.checkout.into(),
            "--project-config-root".into(),
            fork.users_cwd().into(),
        ],
        None => Vec::new(),
    }
}

pub fn is_identity(variable: &str) -> bool {
    let own = variable.strip_prefix("CLAUDE_CODE_").unwrap_or_default();
    ["CLAUDECODE", "CLAUDE_PID", "CLAUDE_EFFORT"].contains(&variable)
        || ["ENTRYPOINT", "EXECPATH", "EFFORT_LEVEL"].contains(&own)
        || ["SESSION_", "CHILD_", "MESSAGING_"].iter().any(|prefix| own.starts_with(prefix))
}

fn tool_name(common: &str) -> &str {
    match common {
        "read" => "Read",
        "bash" => "Bash",
        "edit" => "Edit",
        "write" => "Write",
        "grep" => "Grep",
        "find" | "ls" => "Glob",
        granted => granted,
    }
}

pub fn fork(fork: &Fork) -> Vec<OsString> {
    let mut tools: Vec<_> = fork.tools.iter().map(|tool| tool_name(tool)).collect();
    tools.dedup();
    let writes = fork.mode == Mode::Write;
    // The permission mode keeps edits to the working directory, and a reader's shell to reading.
    let is_free =
        |tool: &&str| !["Edit", "Write", ASK_TOOL].contains(tool) && (writes || *tool != "Bash");
    let free_tools = tools.iter().copied().filter(is_free).map(str::to_owned);
    let servers = fork.inherited.mcp_servers.iter().map(|server| mcp::rule(server));
    let allowed = Vec::from_iter(free_tools.chain(servers)).join(",");
    if fork.may_ask && !fork.has_own_tools {
        tools.push(ASK_TOOL);
    }
    let session = match fork.own_session.as_ref().or(fork.history.as_ref()) {
        Some(_) => ("--resume", Some(fork.session_file().into())),
        None => ("--session-id", Some(fork.session_id.clone().into())),
    };
    let options = [
        session,
        ("--tools", Some(tools.join(",").into())),
        ("--allowedTools", Some(allowed.into()).filter(|tools: &OsString| !tools.is_empty())),
        ("--permission-mode", Some(if writes { "acceptEdits" } else { "manual" }.into())),
        // Else the model is shown the parent's tools, which it does not have.
        ("--system-prompt-snapshot", Some("off".into())),
        ("--plugin-dir", hooks::mod_folder(fork).map(Into::into)),
        ("--mcp-config", mcp::config_file(fork).map(|(file, _)| file.into())),
    ];
    let mut settings = settings::for_worker(fork);
    if fork.inherited.hooks == HookUse::None {
        settings["disableAllHooks"] = true.into();
    }
    if fork.confinement.is_delegated() {
        sandbox::add_limits(&mut settings, fork);
    }
    let last = ["--replay-user-messages", "--include-partial-messages", "--include-hook-events"];
    given(options.into_iter().chain(choosing(fork.selection)))
        .chain(project_arguments(fork))
        .chain(headless(&settings, fork.may_ask))
        .chain(last.map(Into::into))
        .collect()
}

/// For questions about a worker's settings. It runs no hook, and saves no session.
pub fn setup_query(fork: &Fork) -> Vec<OsString> {
    let mut settings = settings::for_worker(fork);
    settings["disableAllHooks"] = true.into();
    [project_arguments(fork), headless(&settings, false), vec!["--no-session-persistence".into()]]
        .concat()
}

/// It goes on in that very file.
pub fn attach(saved: &Path, selection: &Selection) -> Vec<OsString> {
    given([("--resume", Some(saved.into()))].into_iter().chain(choosing(selection))).collect()
}

fn choosing(Selection { model, thinking, .. }: &Selection) -> [Flag; 2] {
    [
        ("--model", Some(model.into())),
        ("--effort", thinking.as_ref().filter(|thinking| *thinking != OFF).map(Into::into)),
    ]
}

pub fn catalog() -> Vec<OsString> {
    let last = ["--no-session-persistence", "--setting-sources", "user"];
    headless(&json!({"disableAllHooks": true}), false)
        .into_iter()
        .chain(last.map(Into::into))
        .collect()
}

pub fn provider(api_provider: &str) -> String {
    if api_provider == "firstParty" { "anthropic" } else { api_provider }.to_owned()
}

/// Aliases are left out, since what they mean changes.
pub fn read_catalog(output: &[u8]) -> Option<Result<Vec<Model>, String>> {
    let said = whole_lines(output).find(|line| line["type"] == "control_response")?;
    let (answer, mut models) = (&said["response"]["response"], Vec::<Model>::new());
    let Some(listed) = answer["models"].as_array() else {
        return Some(Err(said["response"]["error"].to_string()));
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    for entry in listed {
        let name = text(&entry["resolvedModel"])
            .filter(|name| models.iter().all(|model| model.model != *name));
        let levels = entry["supportedEffortLevels"].as_array();
        models.extend(name.map(|model| {
            build!(Model {
                provider: provider(
                    answer["account"]["apiProvider"].as_str().unwrap_or("anthropic")
                ),
                model,
                thinking_levels: levels.map_or(vec![OFF.to_owned()], |levels| levels
                    .iter()
                    .filter_map(text)
                    .collect()),
            })
        }));
    }
    Some(Ok(models))
}
