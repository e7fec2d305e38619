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
use cwctl_protocol::{Error, ObjectId, Result, status::Warning};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// A kept worktree, as a setup that runs again finds it.
pub struct BeforeSetup {
    files: Snapshot,
    unseen: Fingerprints,
}

/// They are copied and not linked, so that `git-crypt lock` there cannot delete the user's.
pub(super) fn copy_filter_keys(worktree: &Worktree) -> Result<()> {
    let Some(git_dir) = &worktree.record.git_dir else { return Ok(()) };
    for name in FILTER_KEYS {
        let places = [&worktree.record.parent.git_dir, &worktree.record.parent.common_dir];
        if let Some(keys) = places.iter().map(|place| place.join(name)).find(|path| path.is_dir()) {
            keys.canonicalize()
                .and_then(|keys| copy_if_there(&keys, &git_dir.join(name)))
                .map_err(|cause| Error::io("copy", &keys, &cause))?;
        }
    }
    Ok(())
}

pub(super) fn write_carried_files(worktree: &Worktree, git: &Git) -> Result<()> {
    let Some(carried) = &worktree.record.carried_tree else { return Ok(()) };
    write_files(git, &git.tree_of(Some(&worktree.record.info.base_revision))?, carried)
}

/// Takes a checkout's files from one tree to another. Only the paths that differ are touched, so that
/// a sparse checkout stays sparse.
pub(super) fn write_files(git: &Git, from: &ObjectId, to: &ObjectId) -> Result<()> {
    let top = &git.repo.top;
    let (gone, present): (Vec<_>, Vec<_>) =
        trees::differences(git, from, to)?.into_iter().partition(|difference| difference.is_gone);
    for path in gone.iter().map(|file| &file.path) {
        let _ = fs::remove_file(top.join(path));
        let folders = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty());
        folders.for_each(|folder| drop(fs::remove_dir(top.join(folder))));
    }
    if present.is_empty() {
        return Ok(());
    }
    // The real index must not name objects that only the store has.
    git.in_own_index(Some(to), |own| {
        let paths = path_list(present.iter().map(|file| &file.path));
        own.call("checkout-index --force -z --stdin").input(paths).run()
    })
}

pub(super) fn included(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let parent = worktree.store.open(&worktree.shared.at(worktree.record.parent.clone()))?;
    let mut files = include::listed(&parent)?;
    // What is carried is part of the worktree's start already.
    let has_untracked = worktree.record.info.carried && !worktree.record.is_handed;
    files.extend(include::agent_settings(&parent, &worktree.record.origin, has_untracked)?);
    // As bytes, which is several times faster than by their parts.
    files.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    files.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
    Ok(files)
}

/// Copies in what `.worktreeinclude` has listed since, and renews each copy that nobody has changed.
pub fn include_again(worktree: &mut Worktree) -> Result<Vec<Warning>> {
    let (parent, own) = (worktree.record.parent.top.clone(), worktree.record.info.path.clone());
    if !parent.exists() {
        return Ok(Vec::new());
    }
    let is_stale = |path: &Path| {
        let spare = worktree.record.spare.get(&*path.to_string_lossy());
        spare.is_some_and(|print| fingerprint::of(&own.join(path)).as_ref() == Some(print))
            && fs::read(parent.join(path)).ok() != fs::read(own.join(path)).ok()
    };
    let mut wanted = included(worktree)?;
    wanted.retain(|path| own.join(path).symlink_metadata().is_err() || is_stale(path));
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let before =
        (worktree.record.stage == Stage::Ready).then(|| before_setup(worktree)).transpose()?;
    for stale in wanted.iter().filter(|path| is_stale(path)) {
        let _ = fs::remove_file(own.join(stale));
    }
    let warnings = include::copy(&parent, &own, &wanted)?;
    let Some(before) = before else { return Ok(warnings) };
    let mut baseline = worktree.baseline()?;
    baseline.ignored.get_or_insert_default().before.extend(wanted.iter().map(ignored::name));
    worktree.set_baseline(&worktree.git()?, &baseline)?;
    absorb_setup(worktree, before).map(|()| warnings)
}

pub fn before_setup(worktree: &Worktree) -> Result<BeforeSetup> {
    let files = Snapshot::take(&worktree.git()?, Budget::WORK, Some(&worktree.baseline()?))?;
    Ok(BeforeSetup { files, unseen: crate::loss::unseen(worktree)? })
}

/// Makes what has changed since `before` part of the bootstrap, but in the worker's own files.
pub fn absorb_setup(worktree: &mut Worktree, before: BeforeSetup) -> Result<()> {
    let (git, baseline) = (worktree.git()?, worktree.baseline()?);
    let now = Snapshot::take(&git, Budget::WORK, Some(&baseline))?;
    let was = &before.files;
    if (&now.tree, &now.opaque, &now.new_ignored) != (&was.tree, &was.opaque, &was.new_ignored) {
        worktree.set_baseline(&git, &baseline.absorbing(&git, &before.files, &now)?)?;
    }
    let unseen = crate::loss::unseen(worktree)?;
    crate::loss::spare_since(worktree, &before.unseen, unseen);
    worktree.save()
}
