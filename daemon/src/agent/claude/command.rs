//! Claude Code's command line and environment.

use super::{sandbox, trust};
use crate::agent::{
    Confinement, Fork,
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
    --include-partial-messages --system-prompt-snapshot";
/// The level of a model that has none.
pub const OFF: &str = "off";
pub const LEVELS: [&str; 6] = [OFF, "low", "medium", "high", "xhigh", "max"];

pub const VARIABLES: [(&str, &str); 4] = [
    ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1"),
    // The end of such a task would start a turn after the report.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // That memory is the user's.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
];

/// Without the last flag and the setting, `--print` runs even an untrusted project's MCP servers and hooks.
fn headless(mut settings: Value) -> Vec<OsString> {
    const FLAGS: &str = "--print --verbose --input-format stream-json --output-format stream-json --permission-prompts none --strict-mcp-config";
    settings["disableAllHooks"] = true.into();
    FLAGS.split(' ').chain(["--settings", &settings.to_string()]).map(Into::into).collect()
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
    let mut tools: Vec<_> = fork.tools.iter().map(|it| tool_name(it)).collect();
    tools.dedup();
    let writes = fork.mode == Mode::Write;
    // The permission mode keeps edits to the working directory, and a reader's shell to reading.
    let is_free = |tool: &&str| !["Edit", "Write"].contains(tool) && (writes || *tool != "Bash");
    let allowed = Vec::from_iter(tools.iter().copied().filter(is_free)).join(",");
    let session = match fork.history {
        Some(_) => ("--resume", Some(fork.session_file().into())),
        None => ("--session-id", Some(fork.session_id.clone().into())),
    };
    let options = [
        session,
        ("--tools", Some(tools.join(",").into())),
        ("--allowedTools", Some(allowed.into()).filter(|it: &OsString| !it.is_empty())),
        ("--permission-mode", Some(if writes { "acceptEdits" } else { "dontAsk" }.into())),
        // Else the model is shown the parent's tools, which it does not have.
        ("--system-prompt-snapshot", Some("off".into())),
        ("--setting-sources", (!trust::is_given(fork)).then(|| "user".into())),
    ];
    let mut settings = json!({});
    if let Confinement::Guard { protected, is_delegated: true } = &fork.confinement {
        sandbox::add_denials(&mut settings, fork, protected);
    }
    let last = ["--replay-user-messages", "--include-partial-messages"].map(Into::into);
    given(options.into_iter().chain(choosing(fork.selection)))
        .chain(headless(settings))
        .chain(last)
        .collect()
}

/// It goes on in that very file.
pub fn attach(saved: &Path, selection: &Selection) -> Vec<OsString> {
    given([("--resume", Some(saved.into()))].into_iter().chain(choosing(selection))).collect()
}

fn choosing(Selection { model, thinking, .. }: &Selection) -> [Flag; 2] {
    [
        ("--model", Some(model.into())),
        ("--effort", thinking.as_ref().filter(|it| *it != OFF).map(Into::into)),
    ]
}

pub fn catalog() -> Vec<OsString> {
    let last = ["--no-session-persistence", "--setting-sources", "user"];
    headless(json!({})).into_iter().chain(last.map(Into::into)).collect()
}

pub fn provider(api_provider: &str) -> String {
    if api_provider == "firstParty" { "anthropic" } else { api_provider }.to_owned()
}

/// Aliases are left out, since what they mean changes.
pub fn read_catalog(output: &[u8]) -> Option<Result<Vec<Model>, String>> {
    let said = whole_lines(output).find(|it| it["type"] == "control_response")?;
    let (answer, mut models) = (&said["response"]["response"], Vec::<Model>::new());
    let Some(listed) = answer["models"].as_array() else {
        return Some(Err(said["response"]["error"].to_string()));
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    for entry in listed {
        let name =
            text(&entry["resolvedModel"]).filter(|name| models.iter().all(|it| it.model != *name));
        let levels = entry["supportedEffortLevels"].as_array();
        models.extend(name.map(|model| {
            build!(Model {
                provider: provider(
                    answer["account"]["apiProvider"].as_str().unwrap_or("anthropic")
                ),
                model,
                thinking_levels: levels
                    .map_or(vec![OFF.to_owned()], |it| it.iter().filter_map(text).collect()),
            })
        }));
    }
    Some(Ok(models))
}
