//! Claude Code's own sandbox for its shell, where that has to carry the guard's denials.

use super::{store, trust};
use crate::{agent::Fork, store::paths::all_but};
use cwctl_protocol::{Error, ErrorKind, Result, input};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode/managed-settings.json",
    false => "/etc/claude-code/managed-settings.json",
};

/// The `sandbox` of each file of settings. A later one wins.
fn layers(fork: &Fork) -> Vec<(PathBuf, Value)> {
    let mut files = Vec::from_iter(store::home(fork.env).map(|home| home.join("settings.json")));
    if trust::is_given(fork) {
        let folder = fork.cwd.join(".claude");
        files.extend([folder.join("settings.json"), folder.join("settings.local.json")]);
    }
    files.push(MANAGED.into());
    let read = |file: PathBuf| {
        let text = input::decode(&std::fs::read(&file).ok()?).ok()?;
        Some((file, serde_json::from_str::<Value>(&text).ok()?.get_mut("sandbox")?.take()))
    };
    files.into_iter().filter_map(read).collect()
}

pub fn is_on(fork: &Fork) -> bool {
    layers(fork).iter().rev().find_map(|(_, sandbox)| sandbox["enabled"].as_bool()).unwrap_or(false)
}

/// A command that the user has excluded from the sandbox would run with no guard at all.
pub fn require_no_way_around(fork: &Fork) -> Result<()> {
    for (file, sandbox) in layers(fork) {
        let excludes = sandbox["excludedCommands"].as_array().is_some_and(|all| !all.is_empty());
        if excludes || sandbox["filesystem"]["disabled"] == true {
            let setting = if excludes { "excludedCommands" } else { "filesystem.disabled" };
            return Err(Error::new(
                ErrorKind::SandboxUnavailable,
                format!(
                    "on this system the guard has to work through Claude Code's own sandbox, and `sandbox.{setting}` in {} \
                     leads around that",
                    file.display()
                ),
                "Take that setting out, or pass `--sandbox none` to run with Claude Code's sandbox alone.",
            ));
        }
    }
    Ok(())
}

/// Its denials have no exceptions, so a folder that holds the worktree is denied entry by entry.
pub fn add_denials(settings: &mut Value, fork: &Fork, protected: &[PathBuf]) {
    let own = Vec::from_iter(fork.worktree.map(|(top, _)| top));
    let denied: Vec<PathBuf> = protected.iter().flat_map(|path| all_but(path, &own)).collect();
    settings["sandbox"] = json!({
        "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false,
        "filesystem": {"denyWrite": denied},
    });
    // Its own tools for files run outside the sandbox.
    let rule = |path: &Path| {
        format!("Edit(/{}{})", path.display(), if path.is_dir() { "/**" } else { "" })
    };
    settings["permissions"] = json!({"deny": Vec::from_iter(denied.iter().map(|path| rule(path)))});
}
