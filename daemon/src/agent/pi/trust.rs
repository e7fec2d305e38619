//! Pi loads a project's own settings only where the user has said that it may.

use super::locate::{FAMILIES, agent_dir};
use crate::store::input;
use cwctl_protocol::{Environment, status::Warning};
use serde_json::Value;
use std::path::Path;

/// What Pi skips in an untrusted project's `.pi`.
const GUARDED: [&str; 8] = [
    "settings.json",
    "mcp.json",
    "extensions",
    "skills",
    "prompts",
    "themes",
    "SYSTEM.md",
    "APPEND_SYSTEM.md",
];

pub fn warning(env: &Environment, agent: &str, cwd: &Path, top: &Path) -> Option<Warning> {
    let family @ (_, dot) = family(agent);
    let has_skills = cwd
        .ancestors()
        .take_while(|it| it.starts_with(top))
        .any(|it| it.join(".agents/skills").exists());
    if !has_skills && !GUARDED.iter().any(|name| cwd.join(dot).join(name).exists()) {
        return None;
    }
    let agent_dir = agent_dir(env, family, cwd)?;
    let read = |name| {
        let text = input::read_text("the settings", &agent_dir.join(name)).unwrap_or_default();
        serde_json::from_str::<Value>(&text).unwrap_or_default()
    };
    let decisions = read("trust.json");
    let nearest = cwd.ancestors().find_map(|folder| decisions.get(folder.to_str()?)?.as_bool());
    if nearest.unwrap_or_else(|| read("settings.json")["defaultProjectTrust"] == "always") {
        return None;
    }
    let message = format!(
        "{agent} does not trust the worktree, so it skips the project's settings, skills and extensions there; \
         run `{agent}` in {} and use /trust, or set `worktree.dir` to a folder in a trusted project",
        top.parent().unwrap_or(top).display()
    );
    Some(Warning::new("project-untrusted", message))
}

pub fn family(agent: &str) -> (&'static str, &'static str) {
    FAMILIES[usize::from(agent == "pi")]
}
