//! Removes a worktree and its branch. The caller has shown that this is safe, or was told to.

use super::{Stage, Worktree, archive};
use cwctl_git::{branch, path_of};
use cwctl_protocol::Result;
use cwctl_system::{faults::crash_point, files};
use std::{fs, path::PathBuf};

impl Worktree {
    /// Safe to repeat after a crash at any point.
    pub fn remove(&mut self) -> Result<()> {
        if !matches!(self.record.stage, Stage::Reserved | Stage::Removed) {
            self.enter(Stage::Removing)?;
            // Unlike `git worktree remove`, this works on one that is half made or half removed.
            files::remove_all(&self.record.info.path)?;
            crash_point();
            if self.record.parent.common_dir.exists() {
                self.unregister()?;
                self.delete_branch()?;
            }
        }
        if self.record.archive.is_none() && archive::file(&self.root, &self.record.info.id).exists()
        {
            self.drop_archive()?;
        }
        self.record.git_dir = None;
        self.record.info.status.clear();
        self.enter(Stage::Removed)
    }

    fn unregister(&self) -> Result<()> {
        let _lock = self.record.parent.lock_worktrees()?;
        let path = &self.record.info.path;
        // One that `git worktree move` took elsewhere is the user's now.
        let is_ours = |git_dir: &PathBuf| match fs::read(git_dir.join("gitdir")) {
            Ok(named) if !named.is_empty() => {
                let named = git_dir.join(path_of(named.trim_ascii_end()));
                cwctl_system::input::settle("", &named).is_ok_and(|it| it == path.join(".git"))
                    || (Some(git_dir) == self.record.git_dir.as_ref() && !named.exists())
            }
            _ => git_dir.file_name() == path.file_name(),
        };
        self.record
            .parent
            .linked_git_dirs()
            .filter(is_ours)
            .try_for_each(|it| files::remove_all(&it))
    }

    fn delete_branch(&self) -> Result<()> {
        if self.record.landed.is_some() && self.record.archive.is_none() {
            return Ok(());
        }
        let name = &self.record.info.branch;
        self.shared.branch_tip(name)?.map_or(Ok(()), |tip| branch::delete(&self.shared, name, &tip))
    }
}
