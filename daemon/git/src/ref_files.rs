//! Answers the commonest questions about refs from their files, which spares a Git process each.
//!
//! Each function gives None wherever the files do not settle it, as for a packed ref or a reftable.

use super::{Repo, branch::clash};
use cwctl_protocol::ObjectId;
use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

/// A regular file's line, without its ending.
fn line_of(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some(fs::read_to_string(file).ok()?.trim_end().to_owned())
}

fn read_if_there(file: &Path) -> io::Result<Vec<u8>> {
    match fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

impl Repo {
    fn has_ref_files(&self) -> bool {
        // Elsewhere a file system may find a file by a name in another case.
        cfg!(target_os = "linux") && !self.common_dir.join("reftable").exists()
    }

    /// `name` is whole, as in `refs/heads/main`.
    pub(super) fn loose_tip(&self, name: &str) -> Option<ObjectId> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
        (self.has_ref_files() && name.split('/').all(is_plain)).then_some(())?;
        ObjectId::parse(&line_of(&self.common_dir.join(name))?)
    }

    /// Whether it is certain that no branch is named `name`, or is above or below it.
    pub fn is_free_for_branch(&self, name: &str) -> bool {
        let heads = self.common_dir.join("refs/heads");
        let is_absent = |path: &Path| {
            path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
        };
        // In this order, since Git packs a ref before it removes its file.
        if !self.has_ref_files() || !is_absent(&heads.join(name)) {
            return false;
        }
        let Ok(packed) = read_if_there(&self.common_dir.join("packed-refs")) else { return false };
        let packed = String::from_utf8_lossy(&packed);
        let mut branches = packed.lines().filter_map(|line| line.split_once(" refs/heads/"));
        branches.all(|(_, branch)| !clash(branch, name))
    }

    pub fn loose_head(&self) -> Option<ObjectId> {
        let line = line_of(&self.git_dir.join("HEAD")).filter(|_| self.has_ref_files())?;
        match line.strip_prefix("ref: ") {
            Some(name) => self.loose_tip(name).filter(|_| name.starts_with("refs/heads/")),
            None => ObjectId::parse(&line),
        }
    }

    /// Whether it is certain that no checkout is on this branch.
    pub(super) fn is_checked_out_nowhere(&self, name: &str) -> bool {
        let is_elsewhere = |git_dir: &Path| {
            let line = line_of(&git_dir.join("HEAD"))?;
            let Some(other) = line.strip_prefix("ref: ") else {
                return ObjectId::parse(&line).map(drop);
            };
            let is_alias =
                line_of(&self.common_dir.join(other)).is_some_and(|line| line.starts_with("ref: "));
            (other != name && !is_alias).then_some(())
        };
        let mut git_dirs = self.linked_git_dirs().chain([self.common_dir.clone()]);
        self.has_ref_files() && git_dirs.all(|git_dir| is_elsewhere(&git_dir).is_some())
    }

    /// Whether it is certain that this checkout has no ref of its own, such as those of a bisection.
    pub fn has_no_own_refs(&self) -> bool {
        let folders = ["refs/worktree", "refs/bisect", "refs/rewritten"];
        self.has_ref_files() && folders.iter().all(|folder| !self.git_dir.join(folder).exists())
    }

    /// Whether it is certain that this checkout's HEAD has only ever been at one of `tips`.
    pub fn has_only_been_at(&self, tips: &[ObjectId]) -> bool {
        let Ok(log) = read_if_there(&self.git_dir.join("logs/HEAD")) else { return false };
        let is_among = |line: &str| {
            line.split(' ').nth(1).is_some_and(|id| tips.iter().any(|tip| tip.as_str() == id))
        };
        self.has_ref_files() && String::from_utf8_lossy(&log).lines().all(is_among)
    }
}
