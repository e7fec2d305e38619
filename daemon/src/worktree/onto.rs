//! Merges a branch into a worktree, so that a worker can resolve the conflicts.

use super::Worktree;
use crate::checkout::{
    integrate::Work,
    snapshot::{Budget, Snapshot},
    some_paths,
    trees::{self, Merged},
};
use cwctl_protocol::{Error, ObjectId, Result, status::Warning};
use jiff::Timestamp;
use std::fs;

impl Worktree {
    /// The work so far is committed first, so nothing is lost wherever this stops. Afterwards the
    /// worktree is based on `tip`, and its diff is what would land there.
    pub fn move_onto(
        &mut self,
        branch: &str,
        tip: &ObjectId,
        message: &str,
    ) -> Result<Vec<Warning>> {
        let (git, start) = (self.git()?, self.baseline()?);
        let end = Snapshot::take(&git, Budget::WORK, Some(&start))?;
        let work = Work {
            start: &start,
            end: &end,
            message,
            time: Timestamp::now(),
            began_on_target: false,
        };
        let committed = work.commit(&git, tip)?;
        let tip_tree = git.tree_of(Some(tip))?;
        let clean = |tree: &ObjectId| Merged {
            tree: tree.clone(),
            conflicts: <_>::default(),
            stages: Vec::new(),
        };
        let is_empty = Some(&committed.commit) == start.head.as_ref();
        let (head, merged, is_merging) = if is_empty || git.is_ancestor(&committed.commit, tip)? {
            (tip, clean(&tip_tree), false)
        } else if git.is_ancestor(tip, &committed.commit)? {
            (&committed.commit, clean(&committed.tree), false)
        } else {
            (&committed.commit, trees::merge_commits(&git, &committed.commit, tip)?, true)
        };
        // What was carried in or set up stays, in the files that neither side has changed.
        let base_tree = git.tree_of(start.head.as_ref())?;
        let uncommitted = trees::changed_paths(&git, &committed.tree, &end.tree)?;
        let mut leftovers = uncommitted.clone();
        for side in [&committed.tree, &tip_tree, &merged.tree] {
            leftovers = &leftovers - &trees::changed_paths(&git, &base_tree, side)?;
        }
        let dropped = &uncommitted - &leftovers;
        let with_leftovers =
            |tree| trees::graft(&git, tree, &end.tree, |it| leftovers.contains(it));
        let (files, new_start) = (with_leftovers(&merged.tree)?, with_leftovers(&tip_tree)?);

        trees::publish(&git, &committed.commit, tip)?;
        trees::publish(&git, &merged.tree, tip)?;
        let real = git.without_store();
        real.call("update-ref -m")
            .arg(format!("cwctl: onto {branch}"))
            .arg("HEAD")
            .arg(head)
            .run()?;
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
        real.call("update-index -z --index-info")
            .input([unmerged, merged.stages].concat())
            .run()?;
        for (name, text) in
            [("MERGE_MSG", format!("Merge {branch}\n")), ("MERGE_HEAD", format!("{tip}\n"))]
        {
            let path = git.repo.git_dir.join(name);
            match is_merging {
                true => {
                    fs::write(&path, text).map_err(|cause| Error::io("write", &path, &cause))?
                }
                false => crate::store::files::remove_all(&path)?,
            }
        }

        let now = Snapshot::take(&git, Budget::WORK, Some(&start))?;
        let (head, opaque) = (Some(tip.clone()), start.opaque.clone());
        self.set_baseline(
            &git,
            &Snapshot { head, merge_head: None, tree: new_start.clone(), opaque, ..now },
        )?;
        let record = &mut self.record;
        (record.info.base_revision, record.info.target_branch) =
            (tip.clone(), Some(branch.to_owned()));
        record.carried_tree =
            Some(new_start).filter(|tree| record.info.carried && *tree != tip_tree);
        (record.began_on_target, record.conflicts.tree) = (true, Some(files));
        record.conflicts.paths =
            merged.conflicts.iter().map(|it| it.to_string_lossy().into_owned()).collect();
        let message = format!(
            "carried changes were dropped from the worktree's copy of {}",
            some_paths(&dropped)
        );
        let dropped = (!dropped.is_empty()).then(|| Warning::new("not-carried", message));
        self.save().map(|()| committed.warnings.into_iter().chain(dropped).collect())
    }
}
