//! With `--print`, Claude Code asks nobody, and takes a project's settings as if it were trusted.
//! They can name commands to run, so a worker gets them only where the user has said so.

use super::store;
use crate::Fork;
use cwctl_git::Repo;
use cwctl_protocol::status::{Warning, WarningKind};
use std::path::{Path, PathBuf};

/// What it skips along with the project's settings.
const NEEDS_TRUST: [&str; 5] = [
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/settings.json",
    ".claude/settings.local.json",
];

/// The folder under which Claude Code records what it knows of a project. All checkouts of a
/// repository are one project.
pub fn project_of(folder: &Path) -> PathBuf {
    Repo::main_checkout_of(folder).unwrap_or(folder.to_owned())
}

/// A repository needs its own trust. Outside one, a folder has that of any folder above it.
pub fn is_given(fork: &Fork) -> bool {
    if let Some(brought) = &fork.inherited.brought {
        return brought.is_trusted;
    }
    let (state, cwd) = (store::state(fork.env), fork.users_cwd());
    let is_trusted = |folder: &Path| {
        state["projects"][&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == true
    };
    match Repo::main_checkout_of(&cwd) {
        Some(project) => is_trusted(&project),
        None => cwd.ancestors().any(is_trusted),
    }
}

pub fn warning(fork: &Fork) -> Option<Warning> {
    let cwd = fork.users_cwd();
    let top = Repo::top_of(&cwd).unwrap_or(&cwd);
    let has_any =
        [&cwd, top].iter().any(|folder| NEEDS_TRUST.iter().any(|name| folder.join(name).exists()));
    let message = format!(
        "you have not told Claude Code to trust the project, so the worker goes without its CLAUDE.md, and without its \
         settings but for their deny and ask rules; run `claude` once in {}",
        top.display()
    );
    (has_any && !is_given(fork)).then(|| Warning::new(WarningKind::ProjectUntrusted, message))
}
