//! Moves the work in a worktree onto a branch, so that a worker can resolve the conflicts.

use super::Worktree;
use cwctl_git::{
    disentangle,
    snapshot::{Budget, Snapshot},
    some_paths, trees,
    work::Work,
};
use cwctl_protocol::{
    ObjectId, Result,
    status::{Warning, WarningKind},
};
use cwctl_system::files;

/// Afterwards the worktree's branch is at `tip`, and the work is uncommitted on top of it, so
/// its diff is what would land there. A draft in the reflog holds the work wherever this stops.
pub fn move_onto(worktree: &mut Worktree, branch: &str, tip: &ObjectId) -> Result<Vec<Warning>> {
    let (git, start) = (worktree.git()?, worktree.baseline()?);
    let end = Snapshot::take(&git, Budget::WORK, Some(&start))?;
    let reviewed = Work { start: &start, end: &end }.reviewed(&git, Some(tip))?;
    let (merged, draft) = (reviewed.applied_to(&git, tip)?, reviewed.draft(&git)?);
    let tip_tree = git.tree_of(Some(tip))?;
    // What was carried in or set up stays, in the files that neither side has changed.
    let base_tree = git.tree_of(start.head.as_ref())?;
    let uncommitted = trees::changed_paths(&git, &reviewed.tree, &end.tree)?;
    let mut leftovers = uncommitted.clone();
    for side in [&reviewed.tree, &tip_tree, &merged.tree] {
        leftovers = &leftovers - &trees::changed_paths(&git, &base_tree, side)?;
    }
    let dropped = &uncommitted - &leftovers;
    let with_leftovers =
        |tree| trees::graft(&git, tree, &end.tree, |path| leftovers.contains(path));
    let (files, new_start) = (with_leftovers(&merged.tree)?, with_leftovers(&tip_tree)?);

    trees::publish(&git, &draft, tip)?;
    trees::publish(&git, &merged.tree, tip)?;
    let real = git.without_store();
    let move_head = |commit: &ObjectId| {
        real.call("update-ref -m")
            .arg(format!("cwctl: onto {branch}"))
            .arg("HEAD")
            .arg(commit)
            .run()
    };
    move_head(&draft)?;
    git.in_own_index(Some(&end.tree), |own| {
        own.call("update-index --refresh").answer()?;
        own.call("read-tree -m -u").args([&end.tree, &files]).run()
    })?;
    real.call("read-tree --reset").arg(&merged.tree).run()?;
    let zeros = "0".repeat(tip.as_str().len());
    let mut unmerged = Vec::new();
    for path in &merged.conflicts {
        unmerged.extend(
            [format!("0 {zeros}\t").as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"]
                .concat(),
        );
    }
    real.call("update-index -z --index-info").input([unmerged, merged.stages].concat()).run()?;
    for mark in ["MERGE_MSG", "MERGE_HEAD"] {
        files::remove_all(&git.repo.git_dir.join(mark))?;
    }

    let dirty_paths = leftovers.len();
    let head = Some(tip.clone());
    worktree
        .set_baseline(&git, &Snapshot { head, tree: new_start.clone(), dirty_paths, ..start })?;
    move_head(tip)?;
    let record = &mut worktree.record;
    (record.info.base_revision, record.info.target_branch) = (tip.clone(), Some(branch.to_owned()));
    record.carried_tree = Some(new_start).filter(|tree| record.info.carried && *tree != tip_tree);
    record.conflicts.tree = Some(files);
    record.conflicts.paths =
        merged.conflicts.iter().map(|conflict| conflict.to_string_lossy().into_owned()).collect();
    let message = format!(
        "carried changes were dropped from the worktree's copy of {}",
        some_paths(&dropped)
    );
    let dropped = (!dropped.is_empty()).then(|| Warning::new(WarningKind::NotCarried, message));
    worktree
        .save()
        .map(|()| disentangle::warning(&reviewed.entangled).into_iter().chain(dropped).collect())
}
