//! A new ignore rule takes an untracked file out of Git's listing, and so out of a snapshot. If the
//! file is still as the baseline has it, it was neither deleted nor made since.

use super::{
    Git, fingerprint, ignored,
    snapshot::{Budget, Snapshot, is_readable},
    trees::{self, Difference},
};
use cwctl_protocol::Result;
use std::collections::HashSet;

/// Puts such files back into `now`. There is no `budget` if the snapshots have no trees.
pub fn put_back(
    git: &Git,
    baseline: &Snapshot,
    now: &mut Snapshot,
    budget: Option<Budget>,
) -> Result<()> {
    let opaque = among_opaque(git, baseline, now)?;
    let in_tree = budget.map_or(Ok(Vec::new()), |budget| in_tree(git, baseline, now, budget))?;
    now.opaque.extend(opaque.iter().map(|name| (name.clone(), baseline.opaque[name].clone())));
    let lines = in_tree.iter().flat_map(Difference::old_index_line).collect();
    now.tree = trees::edit(git, &now.tree, lines)?;
    let names = in_tree.iter().map(|file| ignored::name(&file.path)).chain(opaque);
    let names = HashSet::<_>::from_iter(names);
    now.new_ignored.retain(|name| !names.contains(name));
    Ok(())
}

fn among_opaque(git: &Git, baseline: &Snapshot, now: &Snapshot) -> Result<Vec<String>> {
    let unlisted = baseline.opaque.iter().filter(|&(name, _)| !now.opaque.contains_key(name));
    let untouched = unlisted
        .filter(|&(name, print)| fingerprint::of(&git.repo.top.join(name)).as_ref() == Some(print));
    let found = ignored::among(git, untouched.map(|(name, _)| name.into()).collect())?;
    Ok(found.iter().map(ignored::name).collect())
}

fn in_tree(
    git: &Git,
    baseline: &Snapshot,
    now: &Snapshot,
    mut budget: Budget,
) -> Result<Vec<Difference>> {
    let mut found = trees::differences(git, &baseline.tree, &now.tree)?;
    found.retain(|file| {
        let path = git.repo.top.join(&file.path);
        let fits = |there| is_readable(&path, &there) && budget.take(there.len());
        file.is_gone && path.symlink_metadata().is_ok_and(fits)
    });
    if found.is_empty() {
        return Ok(found);
    }
    // To take a committed file out of Git is a change.
    let dirty = trees::differences(git, &git.tree_of(baseline.head.as_ref())?, &baseline.tree)?;
    let untracked = HashSet::<_>::from_iter(dirty.iter().filter(|it| it.is_new).map(|it| &it.path));
    found.retain(|file| untracked.contains(&file.path));
    let paths = found.iter().map(|file| &file.path);
    let with_them = trees::with_files_as_now(git, Some(&now.tree), paths)?;
    let edited = trees::changed_paths(git, &baseline.tree, &with_them)?;
    found.retain(|file| !edited.contains(&file.path));
    Ok(found)
}
