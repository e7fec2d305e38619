//! With `--print`, Claude Code asks nobody, and takes a project's settings as if it were trusted.
//! They can name commands to run, so a worker gets them only where the user has said so.

use crate::{
    agent::{Fork, json::Object},
    checkout::Repo,
};
use cwctl_protocol::status::Warning;
use std::path::Path;

/// What it skips along with the project's settings.
const GUARDED: [&str; 4] =
    ["CLAUDE.md", ".claude/CLAUDE.md", ".claude/settings.json", ".claude/settings.local.json"];

/// A worktree has the trust of the checkout that it was made from.
pub fn is_given(fork: &Fork) -> bool {
    let folder = fork.env.path("CLAUDE_CONFIG_DIR").or_else(|| fork.env.path("HOME"));
    let text = folder
        .and_then(|it| std::fs::read_to_string(it.join(".claude.json")).ok())
        .unwrap_or_default();
    let projects = Object::parse(&text).unwrap_or_default().get("projects").object();
    let is_trusted = |folder: &Path| {
        projects.get(&folder.to_string_lossy()).get("hasTrustDialogAccepted").is_true()
    };
    let counterpart = fork
        .worktree
        .map(|(top, parent)| parent.join(fork.cwd.strip_prefix(top).unwrap_or(Path::new(""))));
    let counterpart = counterpart.map(|it| it.components().collect::<std::path::PathBuf>());
    fork.cwd.ancestors().chain(counterpart.iter().flat_map(|it| it.ancestors())).any(is_trusted)
}

pub fn warning(fork: &Fork) -> Option<Warning> {
    let top = Repo::top_of(fork.cwd).unwrap_or(fork.cwd);
    let has_any =
        [fork.cwd, top].iter().any(|folder| GUARDED.iter().any(|it| folder.join(it).exists()));
    let message = format!(
        "you have not told Claude Code to trust the project, so the worker goes without its settings and CLAUDE.md; \
         run `claude` once in {}",
        fork.worktree.map_or(top, |(_, parent)| parent).display()
    );
    (has_any && !is_given(fork)).then(|| Warning::new("project-untrusted", message))
}
