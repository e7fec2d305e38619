//! Where a checkout begins.

use super::{Repo, config::is_true};
use std::{fs, path::Path};

/// The top of the checkout around a canonical folder, with a submodule counted as part of its
/// superproject. Git is not asked, so neither `GIT_DIR` nor `safe.directory` can give one checkout two names.
pub fn checkout_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| is_top(top) && !is_submodule(top))
}

/// An empty `.git` folder makes no checkout. Codex's sandbox leaves them about, even in `/tmp`.
/// Nor does a bare repository, such as the `.bare` beside a user's worktrees.
pub fn is_top(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git.exists()
        && !fs::read_dir(dot_git).is_ok_and(|mut entries| entries.next().is_none())
        && !Repo::git_dir_of(folder).is_some_and(|git_dir| is_bare(&git_dir))
}

/// Git reads this setting from these files alone, and follows no `include` for it.
fn is_bare(git_dir: &Path) -> bool {
    let texts =
        ["config", "config.worktree"].map(|name| fs::read(git_dir.join(name)).unwrap_or_default());
    let (mut is_in_core, mut is_bare) = (false, false);
    for line in String::from_utf8_lossy(&texts.join(&b'\n')).lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim().to_lowercase();
        let (name, value) = line.split_once('=').unwrap_or((&line, "true"));
        if line.starts_with('[') {
            is_in_core = line == "[core]";
        } else if is_in_core && name.trim() == "bare" {
            is_bare = is_true(value.trim());
        }
    }
    is_bare
}

/// A submodule's Git folder lies under its superproject's `modules`, and unlike a linked
/// worktree's has no `commondir`.
fn is_submodule(top: &Path) -> bool {
    top.join(".git").is_file()
        && Repo::git_dir_of(top).is_some_and(|git_dir| {
            git_dir.iter().any(|part| part == "modules") && !git_dir.join("commondir").exists()
        })
}
