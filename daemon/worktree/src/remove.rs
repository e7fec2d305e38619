//! Removes a worktree and its branch. The caller has shown that this is safe, or was told to.

use super::{Stage, Worktree, archive};
use cwctl_git::{branch, path_of};
use cwctl_protocol::Result;
use cwctl_system::{faults::crash_point, files};
use std::{fs, path::PathBuf};

/// Safe to repeat after a crash at any point.
pub fn remove(worktree: &mut Worktree) -> Result<()> {
    if !matches!(worktree.record.stage, Stage::Reserved | Stage::Removed) {
        worktree.enter(Stage::Removing)?;
        // Unlike `git worktree remove`, this works on one that is half made or half removed.
        files::remove_all(&worktree.record.info.path)?;
        crash_point();
        if worktree.record.parent.common_dir.exists() {
            unregister(worktree)?;
            delete_branch(worktree)?;
        }
    }
    if worktree.record.archive.is_none()
        && archive::file(&worktree.root, &worktree.record.info.id).exists()
    {
        archive::drop_archive(worktree)?;
    }
    worktree.record.git_dir = None;
    worktree.record.lacks_setup &= worktree.record.archive.is_some();
    worktree.record.info.status.clear();
    worktree.enter(Stage::Removed)
}

fn unregister(worktree: &Worktree) -> Result<()> {
    let _lock = worktree.record.parent.lock_worktrees()?;
    let path = &worktree.record.info.path;
    // One that `git worktree move` took elsewhere is the user's now.
    let is_ours = |git_dir: &PathBuf| match fs::read(git_dir.join("gitdir")) {
        Ok(named) if !named.is_empty() => {
            let named = git_dir.join(path_of(named.trim_ascii_end()));
            cwctl_system::input::settle("", &named).is_ok_and(|target| target == path.join(".git"))
                || (Some(git_dir) == worktree.record.git_dir.as_ref() && !named.exists())
        }
        _ => git_dir.file_name() == path.file_name(),
    };
    worktree
        .record
        .parent
        .linked_git_dirs()
        .filter(is_ours)
        .try_for_each(|git_dir| files::remove_all(&git_dir))
}

fn delete_branch(worktree: &Worktree) -> Result<()> {
    if worktree.record.landed.is_some() && worktree.record.archive.is_none() {
        return Ok(());
    }
    let name = &worktree.record.info.branch;
    worktree
        .shared
        .branch_tip(name)?
        .map_or(Ok(()), |tip| branch::delete(&worktree.shared, name, &tip))
}
