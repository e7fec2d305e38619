//! Runs the user's hooks that can deny a tool call, and no others.
//!
//! Claude Code has one switch for all hooks. So a worker keeps them on, and loads a mod that holds back
//! every other event. Where an organisation manages Claude Code, no mod may do that.

use crate::{Fork, HookUse, Observation, json::Object};
use cwctl_protocol::{
    status::{Failure, FailureKind, Warning, WarningKind},
    text::excerpt,
};
use serde_json::{Value, json};
use std::path::PathBuf;

pub const GUARD_EVENT: &str = "PreToolUse";
/// By this status a hook denies the call. After any other failure the call goes ahead.
const DENIED: i32 = 2;

pub fn mod_folder(fork: &Fork) -> Option<PathBuf> {
    (fork.inherited.hooks == HookUse::Guards).then(|| fork.scratch.join("quiet-hooks"))
}

pub fn mod_files(fork: &Fork) -> Vec<(PathBuf, String)> {
    let Some(folder) = mod_folder(fork) else { return Vec::new() };
    let source = include_str!("../../../../integrations/claude/quiet-hooks.ts");
    vec![
        (folder.join(".claude-plugin/plugin.json"), json!({"name": "cwctl-worker"}).to_string()),
        (folder.join("hooks/hooks.json"), json!({"modules": ["./quiet-hooks.ts"]}).to_string()),
        (folder.join("hooks/quiet-hooks.ts"), source.to_owned()),
    ]
}

/// From the answers to `initialize`, `get_settings` and `get_hooks_listing`.
pub fn choose(account: &Value, settings: &Value, listing: &Value) -> HookUse {
    let plan = account["subscriptionType"].as_str().unwrap_or_default().to_lowercase();
    let mut sources = settings["sources"].as_array().into_iter().flatten();
    let is_managed = ["team", "enterprise"].iter().any(|name| plan.contains(name))
        || sources.any(|source| source["source"] == "policySettings");
    // The organisation's own hooks run in any case.
    let is_users_guard =
        |hook: &Value| hook["event"] == GUARD_EVENT && hook["source"] != "policySettings";
    match listing["hooks"].as_array() {
        _ if !is_managed => HookUse::Guards,
        Some(hooks) if !hooks.iter().any(is_users_guard) => HookUse::None,
        _ => HookUse::All,
    }
}

pub fn caveat(fork: &Fork) -> Option<Warning> {
    let message = "your organisation's Claude Code lets no single hook be turned off, so your other hooks run beside your guards";
    (fork.inherited.hooks == HookUse::All).then(|| Warning::new(WarningKind::AllHooksRun, message))
}

/// A guard that asks an MCP server lets every call through if that server is not there.
pub fn guard_without_server(settings: &Object, granted: &[String]) -> Option<Failure> {
    let groups = settings.get("hooks").get(GUARD_EVENT).objects();
    let hooks = groups.iter().flat_map(|group| group.get("hooks").objects());
    let mut servers =
        hooks.filter(|hook| hook.kind() == "mcp_tool").map(|hook| hook.get("server").words());
    let server = servers.find(|server| !granted.contains(server))?;
    let message = format!(
        "your {GUARD_EVENT} hook asks the MCP server `{}`; grant it in `workers.mcpServers`",
        excerpt(&server, 80)
    );
    Some(Failure::new(FailureKind::SettingNotKept, message))
}

/// Of the event `hook_response`.
pub fn failed_guard(event: &Object) -> Option<Observation> {
    let has_failed = event.get("hook_event").is(GUARD_EVENT)
        && !event.get("outcome").is("success")
        && event.get("exit_code").parse() != Some(DENIED);
    has_failed.then(|| Observation::guard_failed(&event.get("output").words()))
}
