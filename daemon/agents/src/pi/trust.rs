//! Pi loads a project's own settings only where the user has said that it may.

use super::locate::{FAMILIES, agent_dir};
use crate::{Fork, inherit::read_json};
use cwctl_protocol::status::{Warning, WarningKind};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// What Pi skips in an untrusted project's `.pi`.
pub const NEEDS_TRUST: [&str; 8] = [
    "settings.json",
    "mcp.json",
    "extensions",
    "skills",
    "prompts",
    "themes",
    "SYSTEM.md",
    "APPEND_SYSTEM.md",
];
/// These decide for one run, and are never saved.
pub const APPROVE: &str = "--approve";
pub const DECLINE: &str = "--no-approve";

pub fn family(agent: &str) -> (&'static str, &'static str) {
    FAMILIES[usize::from(agent == "pi")]
}

/// The user's own folder for this agent.
pub fn users_folder(fork: &Fork) -> Option<PathBuf> {
    agent_dir(fork.env, family(&fork.cli.program.agent), fork.cwd)
}

/// A file in that folder.
pub fn users_file(fork: &Fork, name: &str) -> Value {
    users_folder(fork).map(|folder| read_json(&folder.join(name))).unwrap_or_default()
}

/// The project's `.pi`, in the user's checkout.
pub fn project_folder(fork: &Fork) -> PathBuf {
    let (_, name) = family(&fork.cli.program.agent);
    fork.users_cwd().join(name)
}

/// The decision for the nearest folder above counts.
fn is_given_to(fork: &Fork, folder: &Path) -> bool {
    let decisions = users_file(fork, "trust.json");
    let nearest = folder.ancestors().find_map(|folder| decisions.get(folder.to_str()?)?.as_bool());
    nearest.unwrap_or_else(|| users_file(fork, "settings.json")["defaultProjectTrust"] == "always")
}

pub fn is_given(fork: &Fork) -> bool {
    match &fork.inherited.brought {
        Some(brought) => brought.is_trusted,
        None => is_given_to(fork, &fork.users_cwd()),
    }
}

/// Gives a worktree the trust of the user's checkout, where Pi would decide otherwise by its path.
pub fn flag(fork: &Fork) -> Option<&'static str> {
    fork.origin?;
    let is_trusted = is_given(fork);
    (is_trusted != is_given_to(fork, fork.cwd)).then_some(if is_trusted {
        APPROVE
    } else {
        DECLINE
    })
}

pub fn has_project_settings(fork: &Fork) -> bool {
    let Some(origin) = fork.origin else { return false };
    let (cwd, folder) = (fork.users_cwd(), project_folder(fork));
    let mut within = cwd.ancestors().take_while(|folder| folder.starts_with(origin.checkout));
    within.any(|folder| folder.join(".agents/skills").exists())
        || NEEDS_TRUST.iter().any(|name| folder.join(name).exists())
}

pub fn warning(fork: &Fork) -> Option<Warning> {
    let agent = &fork.cli.program.agent;
    let message = format!(
        "you have not told {agent} to trust the project for good, so the worker goes without its settings, skills and \
         extensions; run `{agent}` in {} and use /trust",
        fork.users_cwd().display()
    );
    (has_project_settings(fork) && !is_given(fork))
        .then(|| Warning::new(WarningKind::ProjectUntrusted, message))
}
