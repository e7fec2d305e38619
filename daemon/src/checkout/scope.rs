//! What one writer lease covers.

use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// A Git checkout with its submodules, or outside Git a folder with all below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub path: PathBuf,
    pub is_git: bool,
}

impl Scope {
    /// `folder` is canonical. Git is not asked, so neither `GIT_DIR` nor `safe.directory` can give
    /// one checkout two names.
    pub fn of(folder: &Path) -> Self {
        let top = folder.ancestors().find(|top| is_top(top) && !is_submodule(top));
        Self { path: top.unwrap_or(folder).to_owned(), is_git: top.is_some() }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.path == other.path || self.covers(&other.path) || other.covers(&self.path)
    }

    /// A worktree or repository kept inside a Git checkout is a checkout of its own.
    pub fn covers(&self, inner: &Path) -> bool {
        !self.is_git && inner.starts_with(&self.path)
    }
}

/// An empty `.git` folder makes no checkout. Codex's sandbox leaves them about, even in `/tmp`.
pub fn is_top(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git.exists() && !fs::read_dir(dot_git).is_ok_and(|mut entries| entries.next().is_none())
}

/// A submodule's Git folder lies under its superproject's `modules`, and unlike a linked
/// worktree's has no `commondir`.
fn is_submodule(top: &Path) -> bool {
    let link = fs::read_to_string(top.join(".git")).unwrap_or_default();
    link.strip_prefix("gitdir:").map(str::trim).is_some_and(|git_dir| {
        git_dir.contains("/modules/") && !top.join(git_dir).join("commondir").exists()
    })
}
