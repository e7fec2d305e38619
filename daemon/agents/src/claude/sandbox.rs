//! Claude Code's own sandbox for its shell, where that has to keep cwctl's limits.

use super::settings::{self, Layer, append, entry};
use crate::Fork;
use cwctl_protocol::{Error, ErrorKind, Result, status::Mode};
use cwctl_system::paths::all_but;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub fn is_on(fork: &Fork) -> bool {
    let layers = settings::layers(fork);
    layers
        .iter()
        .rev()
        .find_map(|layer| layer.settings["sandbox"]["enabled"].as_bool())
        .unwrap_or(false)
}

/// A command that the user has excluded from the sandbox would not be confined at all.
pub fn require_no_way_around(fork: &Fork) -> Result<()> {
    for Layer { file, settings, .. } in settings::layers(fork) {
        let sandbox = &settings["sandbox"];
        let excludes = sandbox["excludedCommands"].as_array().is_some_and(|all| !all.is_empty());
        if excludes || sandbox["filesystem"]["disabled"] == true {
            let setting = if excludes { "excludedCommands" } else { "filesystem.disabled" };
            return Err(Error::new(
                ErrorKind::SandboxUnavailable,
                format!(
                    "here cwctl has to confine the worker through Claude Code's own sandbox, and `sandbox.{setting}` in {} \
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
pub fn add_limits(settings: &mut Value, fork: &Fork) {
    let listed = fork.confinement.only_writable.as_deref();
    let mut own: Vec<&Path> = listed.into_iter().flatten().map(PathBuf::as_path).collect();
    own.extend(fork.origin.filter(|_| fork.mode == Mode::Write).map(|origin| origin.worktree));
    let protected = fork.confinement.protected.iter();
    let denied: Vec<PathBuf> = protected.flat_map(|path| all_but(path, &own)).collect();
    for (name, is_set) in
        [("enabled", true), ("failIfUnavailable", true), ("allowUnsandboxedCommands", false)]
    {
        *entry(settings, &["sandbox", name]) = is_set.into();
    }
    let text = |path: &PathBuf| path.display().to_string();
    append(settings, &["sandbox", "filesystem", "denyWrite"], denied.iter().map(text));
    append(
        settings,
        &["sandbox", "filesystem", "allowWrite"],
        listed.into_iter().flatten().map(text),
    );
    // Its own tools for files run outside the sandbox.
    let rule = |path: &PathBuf| {
        format!("Edit(/{}{})", path.display(), if path.is_dir() { "/**" } else { "" })
    };
    append(settings, &["permissions", "deny"], denied.iter().map(rule));
}
