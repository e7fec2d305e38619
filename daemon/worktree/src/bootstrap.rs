//! What a worktree is given besides its commit, when it is made and again for a retry.

use super::{Stage, Worktree, include};
use cwctl_git::{
    Git,
    fingerprint::{self, Fingerprints},
    ignored, path_list,
    private::{FILTER_KEYS, copy_if_there},
    snapshot::{Budget, Snapshot},
    trees,
};
use cwctl_protocol::{Error, Result, status::Warning};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// A kept worktree, as a setup that runs again finds it.
pub struct BeforeSetup {
    files: Snapshot,
    unseen: Fingerprints,
}

impl Worktree {
    /// They are copied and not linked, so that `git-crypt lock` there cannot delete the user's.
    pub(super) fn copy_filter_keys(&self) -> Result<()> {
        let Some(git_dir) = &self.record.git_dir else { return Ok(()) };
        for name in FILTER_KEYS {
            let places = [&self.record.parent.git_dir, &self.record.parent.common_dir];
            if let Some(keys) = places.iter().map(|it| it.join(name)).find(|it| it.is_dir()) {
                keys.canonicalize()
                    .and_then(|keys| copy_if_there(&keys, &git_dir.join(name)))
                    .map_err(|cause| Error::io("copy", &keys, &cause))?;
            }
        }
        Ok(())
    }

    /// Only the paths that differ from the base are touched, so that a sparse checkout stays sparse.
    pub(super) fn write_carried_files(&self, git: &Git) -> Result<()> {
        let Some(carried) = &self.record.carried_tree else { return Ok(()) };
        let (top, base) = (&git.repo.top, git.tree_of(Some(&self.record.info.base_revision))?);
        let (gone, present): (Vec<_>, Vec<_>) =
            trees::differences(git, &base, carried)?.into_iter().partition(|it| it.is_gone);
        for path in gone.iter().map(|it| &it.path) {
            let _ = fs::remove_file(top.join(path));
            let folders = path.ancestors().take_while(|it| !it.as_os_str().is_empty());
            folders.for_each(|folder| drop(fs::remove_dir(top.join(folder))));
        }
        // The real index must not name objects that only the store has.
        git.in_own_index(Some(carried), |own| {
            let paths = path_list(present.iter().map(|it| &it.path));
            own.call("checkout-index --force -z --stdin").input(paths).run()
        })
    }

    pub(super) fn included(&self) -> Result<Vec<PathBuf>> {
        let parent = self.store.open(&self.shared.at(self.record.parent.clone()))?;
        let mut files = include::listed(&parent)?;
        // What is carried is part of the worktree's start already.
        let has_untracked = self.record.info.carried && !self.record.is_handed;
        files.extend(include::agent_settings(&parent, &self.record.origin, has_untracked)?);
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }

    /// Copies in what `.worktreeinclude` has listed since, and renews each copy that nobody has changed.
    pub fn include_again(&mut self) -> Result<Vec<Warning>> {
        let (parent, own) = (self.record.parent.top.clone(), self.record.info.path.clone());
        if !parent.exists() {
            return Ok(Vec::new());
        }
        let is_stale = |path: &Path| {
            let spare = self.record.spare.get(&*path.to_string_lossy());
            spare.is_some_and(|print| fingerprint::of(&own.join(path)).as_ref() == Some(print))
                && fs::read(parent.join(path)).ok() != fs::read(own.join(path)).ok()
        };
        let mut wanted = self.included()?;
        wanted.retain(|path| own.join(path).symlink_metadata().is_err() || is_stale(path));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let before =
            (self.record.stage == Stage::Ready).then(|| self.before_setup()).transpose()?;
        for stale in wanted.iter().filter(|path| is_stale(path)) {
            let _ = fs::remove_file(own.join(stale));
        }
        let warnings = include::copy(&parent, &own, &wanted)?;
        let Some(before) = before else { return Ok(warnings) };
        let mut baseline = self.baseline()?;
        baseline.ignored.get_or_insert_default().before.extend(wanted.iter().map(ignored::name));
        self.set_baseline(&self.git()?, &baseline)?;
        self.absorb_setup(before).map(|()| warnings)
    }

    pub fn before_setup(&self) -> Result<BeforeSetup> {
        let files = Snapshot::take(&self.git()?, Budget::WORK, Some(&self.baseline()?))?;
        Ok(BeforeSetup { files, unseen: self.unseen()? })
    }

    /// Makes what has changed since `before` part of the bootstrap, but in the worker's own files.
    pub fn absorb_setup(&mut self, before: BeforeSetup) -> Result<()> {
        let (git, baseline) = (self.git()?, self.baseline()?);
        let now = Snapshot::take(&git, Budget::WORK, Some(&baseline))?;
        let was = &before.files;
        if (&now.tree, &now.opaque, &now.new_ignored) != (&was.tree, &was.opaque, &was.new_ignored)
        {
            self.set_baseline(&git, &baseline.absorbing(&git, &before.files, &now)?)?;
        }
        self.spare_since(&before.unseen)?;
        self.save()
    }
}
