//! Exactly the work that was reviewed, as a tree and as the commit that a branch would get.

use super::{
    Git,
    committer::{Committer, without_conflict},
    disentangle::{self, Disentangled, disentangle},
    path_of, records,
    snapshot::Snapshot,
    trees::{self, Merged, Paths},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result,
    status::{Warning, WarningKind},
};
use serde::{Deserialize, Serialize};

/// A checkout before the work and after.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub start: &'a Snapshot,
    pub end: &'a Snapshot,
}

/// The work, without what was uncommitted or ignored at its start.
pub struct Reviewed {
    pub base: ObjectId,
    /// The base's tree, with only the work done to it.
    pub tree: ObjectId,
    /// The files that could not be told apart from what was uncommitted at the start.
    pub entangled: Paths,
    /// The last of the worker's own commits, if they follow the base and hold nothing but work.
    pub own_commits: Option<ObjectId>,
    /// The other side of a merge that the worker left under way.
    merge_head: Option<ObjectId>,
}

/// How the work is to be committed.
pub struct Committing<'a> {
    pub message: &'a str,
    pub keeps_commits: bool,
    pub staged: Option<&'a Staged>,
}

/// What a branch is to get, as it was worked out and checked beforehand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    /// The branch must still be here.
    pub tip: ObjectId,
    /// The whole new tree, if that holds more than this work.
    pub tree: Option<ObjectId>,
    /// The commit that it merges.
    pub merged: Option<ObjectId>,
}

impl Work<'_> {
    /// The files that had uncommitted changes at the start, and that the worker's own commits touch.
    pub fn dirty_files_committed(self, git: &Git) -> Result<Paths> {
        match (&self.start.head, &self.end.head) {
            (Some(base), Some(head)) if head != base && git.is_ancestor(base, head)? => {
                Ok(&self.start.uncommitted(git)? & &touched_paths(git, base, head)?)
            }
            _ => Ok(Paths::new()),
        }
    }

    /// `target` is the tip that the work is headed for, which may have the worker's commits already.
    pub fn reviewed(self, git: &Git, target: Option<&ObjectId>) -> Result<Reviewed> {
        let (Some(base), Some(head)) = (&self.start.head, &self.end.head) else {
            let hint = "Make the first commit yourself.";
            return Err(Error::new(ErrorKind::WrongState, "the work began with no commit", hint));
        };
        let Disentangled { mut tree, mut entangled } =
            disentangle(git, self.start, &self.end.tree)?;
        let mut own_commits = None;
        if head != base && git.is_ancestor(base, head)? {
            let dirty = self.start.uncommitted(git)?;
            let mut not_work = touched_paths(git, base, head)?;
            not_work.retain(|path| dirty.contains(path) || self.start.had_ignored(path));
            let is_on_target = target.map_or(Ok(false), |target| git.is_ancestor(head, target))?;
            if is_on_target {
                // A writer in place has committed these itself. To take them out of the branch now
                // would delete the user's files.
                tree = trees::graft(git, &tree, &self.end.tree, |path| not_work.contains(path))?;
                tree = trees::graft(git, &tree, head, |path| self.end.withholds(path))?;
                entangled.extend(&not_work & &dirty);
            }
            own_commits = (is_on_target || not_work.is_empty()).then(|| head.clone());
        }
        let merge_head = self.end.merge_head.clone();
        Ok(Reviewed { base: base.clone(), tree, entangled, own_commits, merge_head })
    }
}

impl Reviewed {
    /// A commit of the work that is only ever merged from. No branch gets it.
    pub fn draft(&self, git: &Git) -> Result<ObjectId> {
        let first = self.own_commits.as_ref().unwrap_or(&self.base);
        let parents: Vec<_> = [first].into_iter().chain(&self.merge_head).collect();
        trees::commit(&trees::with_stand_in_identity(git.clone()), &self.tree, &parents, "The work")
    }

    /// The tree of `tip`, with the work done to it. The work is the upper side of a conflict.
    pub fn applied_to(&self, git: &Git, tip: &ObjectId) -> Result<Merged> {
        if *tip == self.base {
            return Ok(Merged::clean(&self.tree));
        }
        if git.is_ancestor(&self.base, tip)? {
            return trees::merge_commits(git, &self.draft(git)?, tip);
        }
        // A merge would also bring the commits below the base, which nobody has reviewed.
        let (base, tip) = (git.tree_of(Some(&self.base))?, git.tree_of(Some(tip))?);
        trees::merge_trees(git, [&base, &self.tree, &tip])
    }

    /// The commit that `branch`, now at `tip`, would get. It is `tip` if that has all of the work.
    pub fn commit(
        &self,
        git: &Git,
        how: &Committing,
        branch: &str,
        tip: &ObjectId,
    ) -> Result<(ObjectId, Vec<Warning>)> {
        let mut warnings = Vec::from_iter(disentangle::warning(&self.entangled));
        if how.staged.is_some_and(|staged| staged.tip != *tip) {
            let problem = format!("`{branch}` moved while the work was checked");
            return Err(Error::new(ErrorKind::TreeChanged, problem, "Integrate it again."));
        }
        if let Some(Staged { tree: Some(tree), merged, .. }) = how.staged {
            let committer = Committer::of(git)?;
            warnings.extend(committer.warning());
            let parents = Vec::from_iter(merged.iter().chain([tip]));
            return Ok((committer.commit(tree, &parents, how.message)?, warnings));
        }
        let tree = without_conflict(self.applied_to(git, tip)?, branch)?;
        if tree == git.tree_of(Some(tip))? {
            return Ok((tip.clone(), warnings));
        }
        let committer = Committer::of(git)?;
        warnings.extend(committer.warning());
        let Some(head) = self.own_commits.as_ref().filter(|_| how.keeps_commits) else {
            return Ok((committer.commit(&tree, &[tip], how.message)?, warnings));
        };
        let fits_as_it_is =
            !committer.signs && git.is_ancestor(&self.base, tip)? && git.is_ancestor(tip, head)?;
        let last = match fits_as_it_is {
            true => head.clone(),
            false => match committer.replay([&self.base, head], &[], branch, tip) {
                Err(error) if error.kind == ErrorKind::Conflict => {
                    warnings.push(squashed(&format!("one of them conflicts with `{branch}`")));
                    tip.clone()
                }
                replayed => replayed?,
            },
        };
        match git.tree_of(Some(&last))? == tree {
            true => Ok((last, warnings)),
            false => Ok((committer.commit(&tree, &[&last], how.message)?, warnings)),
        }
    }
}

pub fn squashed(reason: &str) -> Warning {
    Warning::new(
        WarningKind::CommitsSquashed,
        format!("the worker's commits land as one, since {reason}"),
    )
}

/// By any commit on the way, since history keeps even what a later commit took back.
fn touched_paths(git: &Git, base: &ObjectId, head: &ObjectId) -> Result<Paths> {
    let commits = git.call("rev-list").arg(head).arg(format!("^{base}")).arg("--").bytes()?;
    let call =
        git.call("diff-tree --stdin -r -m -z --root --name-only --no-commit-id --no-renames");
    Ok(records(&call.input(commits).bytes()?).map(|path| path_of(path).into()).collect())
}
