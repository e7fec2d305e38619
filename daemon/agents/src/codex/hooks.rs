//! Runs the user's hooks that can deny a tool call, and no others.
//!
//! Codex runs a hook once the user has trusted it, which it records by the hook's file and digest. A
//! project's hook has another file in a worktree, so it is trusted there if its digest is the same.

use crate::Inherited;
use cwctl_protocol::{
    status::{Failure, FailureKind},
    text::excerpt,
};
use serde_json::{Value, json};

pub const GUARD_EVENT: &str = "preToolUse";

/// Completes a thread's `settings`. `listed` answers `hooks/list` for the user's folder and then for
/// the worker's, and `config` holds in the worker's.
pub fn keep_guards(
    settings: &mut Value,
    listed: &Value,
    config: &Value,
    inherited: &Inherited,
) -> Result<(), Failure> {
    let granted_servers = &inherited.mcp_servers;
    let folders = listed["data"].as_array().map(Vec::as_slice).unwrap_or_default();
    let hooks_in = |folder: Option<&Value>| {
        folder.and_then(|folder| folder["hooks"].as_array()).cloned().unwrap_or_default()
    };
    let (mut guards, own) = (hooks_in(folders.first()), hooks_in(folders.last()));
    let trusted_elsewhere =
        inherited.brought.as_ref().map_or(&[][..], |brought| &brought.trusted_hooks);
    guards.retain(|hook| {
        let digest = hook["currentHash"].as_str().unwrap_or_default().split('/').next();
        is_active_guard(hook)
            || can_deny(hook) && trusted_elsewhere.iter().any(|it| Some(&**it) == digest)
    });
    let is_same = |one: &Value, other: &Value| one["currentHash"] == other["currentHash"];
    for guard in &guards {
        let file = excerpt(guard["sourcePath"].as_str().unwrap_or_default(), 300);
        let problem = match guard["server"].as_str() {
            Some(server) if !granted_servers.iter().any(|granted| granted == server) => {
                format!(
                    "asks the MCP server `{}`; grant it in `workers.mcpServers`",
                    excerpt(server, 80)
                )
            }
            _ if !own.iter().any(|hook| is_same(hook, guard)) => {
                "is missing or changed in the worktree; start from a commit that has it".to_owned()
            }
            _ => continue,
        };
        let message = format!("your PreToolUse hook in {file} {problem}");
        return Err(Failure::new(FailureKind::SettingNotKept, message));
    }
    for hook in own.iter().filter(|hook| hook["isManaged"] != true) {
        let is_guard = guards.iter().any(|guard| is_same(hook, guard));
        let state = match is_guard {
            true if is_active_guard(hook) => continue,
            true => trusted(hook["currentHash"].as_str().unwrap_or_default()),
            false => json!({"enabled": false}),
        };
        settings["hooks"]["state"][hook["key"].as_str().unwrap_or_default()] = state;
    }
    let needed: Vec<&str> = guards.iter().filter_map(|guard| guard["pluginId"].as_str()).collect();
    if needed.is_empty() {
        // Codex applies these in any order, and a whole table would replace the other features.
        settings["features.plugins"] = false.into();
    }
    for plugin in config["plugins"].as_object().into_iter().flat_map(|plugins| plugins.keys()) {
        if !needed.contains(&&**plugin) {
            settings["plugins"][plugin]["enabled"] = false.into();
        }
    }
    Ok(())
}

/// A second part of the digest is that of the hook's files.
fn trusted(digest: &str) -> Value {
    match digest.split_once('/') {
        Some((own, files)) => {
            json!({"enabled": true, "trusted_hash": own, "trusted_content_hash": files})
        }
        None => json!({"enabled": true, "trusted_hash": digest}),
    }
}

/// One that runs in the background cannot deny anything.
fn can_deny(hook: &Value) -> bool {
    hook["eventName"] == GUARD_EVENT && hook["async"] != true
}

fn is_active_guard(hook: &Value) -> bool {
    can_deny(hook)
        && hook["enabled"] == true
        && matches!(hook["trustStatus"].as_str(), Some("trusted" | "managed"))
}
