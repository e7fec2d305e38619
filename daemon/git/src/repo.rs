//! Where a checkout's Git data is.

use super::path_of;
use cwctl_protocol::{Error, ErrorKind, Result};
use cwctl_system::input::utf8_path;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Found once and then pinned, so that nothing written into the checkout can send Git elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repo {
    pub top: PathBuf,
    /// This checkout's HEAD and index.
    pub git_dir: PathBuf,
    /// What all checkouts share: objects, refs, config and hooks.
    pub common_dir: PathBuf,
}

impl Repo {
    /// The top of the innermost checkout, which may be a submodule.
    pub fn top_of(folder: &Path) -> Option<&Path> {
        folder.ancestors().find(|top| super::top::is_top(top))
    }

    /// The repository's main checkout, which a linked worktree is not. For a bare repository, its folder.
    pub fn main_checkout_of(folder: &Path) -> Option<PathBuf> {
        let top = Self::top_of(folder)?;
        let Some(repo) = Self::at(top).ok().filter(Self::is_linked) else {
            return Some(top.to_owned());
        };
        let main = repo.common_dir.parent().filter(|_| repo.common_dir.ends_with(".git"));
        Some(main.unwrap_or(&repo.common_dir).to_owned())
    }

    pub fn at(top: &Path) -> Result<Self> {
        let dot_git = top.join(".git");
        let broken = || {
            let problem = format!("{} does not lead to a Git repository", dot_git.display());
            Error::new(ErrorKind::Git, problem, "See what `git status` says there.")
        };
        let git_dir = Self::git_dir_of(top);
        let git_dir = git_dir.filter(|dir| dir.join("HEAD").exists()).ok_or_else(broken)?;
        let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or(git_dir.clone());
        Ok(Self {
            top: top.to_owned(),
            git_dir: utf8_path(git_dir)?,
            common_dir: utf8_path(common_dir)?,
        })
    }

    /// Where the `.git` of a checkout leads just now.
    pub fn link_of(top: &Path) -> Option<PathBuf> {
        let dot_git = top.join(".git");
        if dot_git.is_dir() { dot_git.canonicalize().ok() } else { follow(&dot_git, "gitdir: ") }
    }

    /// The same, but a worktree that is lent to a worker is still known by its own Git folder.
    pub(super) fn git_dir_of(top: &Path) -> Option<PathBuf> {
        let mut git_dir = Self::link_of(top)?;
        if git_dir.ends_with(super::private::FOLDER) {
            git_dir.pop();
        }
        Some(git_dir)
    }

    /// For what all checkouts share. It works even if this one's folder is gone.
    pub fn shared(&self) -> Self {
        let common_dir = self.common_dir.clone();
        Self { top: common_dir.clone(), git_dir: common_dir.clone(), common_dir }
    }

    pub fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// Whether Git would use it without asking `safe.directory`.
    pub fn is_own(&self) -> bool {
        let user = nix::unistd::geteuid().as_raw();
        let is_users = |path: &Path| path.metadata().is_ok_and(|metadata| metadata.uid() == user);
        is_users(&self.top) && is_users(&self.git_dir)
    }

    /// The Git folders of the linked worktrees.
    pub fn linked_git_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.common_dir.join("worktrees"));
        entries.into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// The tops of all checkouts of the repository, as far as its Git folder names them.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let links = self.linked_git_dirs().filter_map(|dir| follow(&dir.join("gitdir"), ""));
        let links = links.chain([self.common_dir.clone()]).filter(|link| link.ends_with(".git"));
        let tops = links.filter_map(|link| link.parent().map(Path::to_owned));
        tops.chain([self.top.clone()]).collect()
    }

    /// Its own Git folder, and those of its submodules.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let (mut found, mut pending) = (Vec::new(), vec![self.git_dir.clone()]);
        while let Some(folder) = pending.pop() {
            if folder.join("HEAD").is_file() {
                pending.push(folder.join("modules"));
                found.push(folder);
            } else {
                let inside = fs::read_dir(folder).into_iter().flatten().flatten();
                pending.extend(
                    inside.filter(|inside| !inside.path().is_symlink()).map(|inside| inside.path()),
                );
            }
        }
        found
    }

    /// Git reads every worktree's files when it adds or lists any, and fails on one that is half
    /// made or half removed. The lock is on the folder, so it leaves no file in the repository.
    pub fn lock_worktrees(&self) -> Result<File> {
        let folder = File::open(&self.common_dir)
            .map_err(|cause| Error::io("use the repository", &self.common_dir, &cause))?;
        // Where folders cannot be locked, Git's own error is the worst that follows.
        let _ = folder.lock();
        Ok(folder)
    }

    /// What the user is in the middle of there.
    pub fn operation(&self) -> Option<&'static str> {
        let marks = [
            ("MERGE_HEAD", "a merge"),
            ("rebase-merge", "a rebase"),
            ("rebase-apply", "a rebase"),
            ("CHERRY_PICK_HEAD", "a cherry-pick"),
            ("REVERT_HEAD", "a revert"),
        ];
        marks.into_iter().find(|(mark, _)| self.git_dir.join(mark).exists()).map(|(_, name)| name)
    }
}

/// The folder that a one-line file names, relative to that file.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = file.is_file().then(|| fs::read(file).ok())??;
    let named = path_of(line.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    file.parent()?.join(named).canonicalize().ok()
}
