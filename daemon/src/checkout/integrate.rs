//! Makes commits of exactly the work that was reviewed, and merges them into a branch.

use super::{
    Git, Repo,
    disentangle::{self, Disentangled, disentangle},
    land::{self, Landing},
    path_of, records,
    snapshot::Snapshot,
    some_paths,
    trees::{self, Merged, Paths},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, build, review::Integration, status::Warning, text::some_of,
};
use jiff::Timestamp;
use std::{fs, path::Path};

/// A branch that another program keeps moving is given up on after this many merges.
const TRIES: usize = 3;

/// A checkout before the work and after, and how to commit the difference.
pub struct Work<'a> {
    pub start: &'a Snapshot,
    pub end: &'a Snapshot,
    pub message: &'a str,
    /// The commit's date. With it the same work always makes the same commit, so an integration
    /// that is repeated after a crash finds itself done.
    pub time: Timestamp,
    /// The work began on the branch that it is headed for. If that has dropped the base since, as
    /// by an amend or a reset, a merge would bring the dropped commits back.
    pub began_on_target: bool,
}

pub struct Committed {
    pub commit: ObjectId,
    pub tree: ObjectId,
    /// The files that could not be told apart from what was uncommitted at the start.
    pub entangled: Paths,
    pub warnings: Vec<Warning>,
}

impl Work<'_> {
    /// What was uncommitted at the start is left out. `target` is where the commit is headed.
    pub fn commit(&self, git: &Git, target: &ObjectId) -> Result<Committed> {
        let (Some(base), Some(head)) = (&self.start.head, &self.end.head) else {
            let hint = "Make the first commit yourself.";
            return Err(Error::new(ErrorKind::WrongState, "the work began with no commit", hint));
        };
        let (git, mut warnings) = with_identity(git);
        let mut parents: Vec<_> = [head].into_iter().chain(&self.end.merge_head).collect();
        let descends = parents.iter().map(|parent| git.is_ancestor(base, parent));
        let mut keeps_history = descends.collect::<Result<Vec<_>>>()?.contains(&true);
        let Disentangled { mut tree, mut entangled } =
            disentangle(&git, self.start, &self.end.tree)?;
        let dirty = trees::changed_paths(&git, &git.tree_of(Some(base))?, &self.start.tree)?;
        if !dirty.is_empty() {
            let committed = &touched_paths(&git, base, head)? & &dirty;
            if git.is_ancestor(head, target)? {
                tree = trees::graft(&git, &tree, &self.end.tree, |it| committed.contains(it))?;
                entangled.extend(committed);
            } else {
                keeps_history &= committed.is_empty();
            }
        }
        warnings.extend(disentangle::warning(&entangled));
        if !keeps_history {
            parents = vec![base];
            let message = "the worker's commits became one, since they hold more than was reviewed";
            warnings.push(Warning::new("commits-squashed", message));
        }
        let commit = match parents[..] {
            [only] if git.tree_of(Some(only))? == tree => only.clone(),
            _ => trees::commit(&dated(git, self.time), &tree, &parents, self.message)?,
        };
        Ok(Committed { commit, tree, entangled, warnings })
    }

    /// `checkout` is that of `branch`, whose lease the caller holds.
    pub fn integrate(
        &self,
        git: &Git,
        branch: &str,
        checkout: Option<&Path>,
    ) -> Result<Integration> {
        for _ in 0..TRIES {
            if let Some(done) = self.try_integrate(git, branch, checkout)? {
                return Ok(done);
            }
        }
        let problem = format!("something keeps moving or checking out the branch `{branch}`");
        Err(Error::new(ErrorKind::WrongState, problem, "Nothing was changed. Try again."))
    }

    /// None if the branch moved meanwhile.
    fn try_integrate(
        &self,
        git: &Git,
        branch: &str,
        checkout: Option<&Path>,
    ) -> Result<Option<Integration>> {
        require_no_rebase(&git.repo, branch)?;
        let Some(tip) = git.branch_tip(branch)? else { return Ok(None) };
        let (commit, work) = self.merged(git, branch, &tip)?;
        if commit != tip {
            trees::publish(git, &commit, &tip)?;
            let landing = Landing { branch, from: &tip, to: &commit, work: self, committed: &work };
            if !land::land(git, &landing, checkout)? {
                return Ok(None);
            }
        }
        Ok(Some(build!(Integration {
            branch: branch.to_owned(),
            before: tip,
            commit,
            checkout: checkout.map(Into::into),
            time: Timestamp::now(),
            warnings: work.warnings,
        })))
    }

    /// Moves `branch` to a commit that [`Self::merged`] made. False if it is no longer at `from`.
    pub fn land(
        &self,
        git: &Git,
        branch: &str,
        checkout: Option<&Path>,
        [from, to]: [&ObjectId; 2],
    ) -> Result<bool> {
        require_no_rebase(&git.repo, branch)?;
        let committed = &self.commit(git, from)?;
        land::land(git, &Landing { branch, from, to, work: self, committed }, checkout)
    }

    /// The commit that `branch`, now at `tip`, would get.
    pub fn merged(&self, git: &Git, branch: &str, tip: &ObjectId) -> Result<(ObjectId, Committed)> {
        let mut work = self.commit(git, tip)?;
        let is_empty = Some(&work.commit) == self.start.head.as_ref();
        let base = self.start.head.as_ref().unwrap_or(tip);
        let is_replayed = !is_empty && self.began_on_target && !git.is_ancestor(base, tip)?;
        let commit = match (is_empty, is_replayed) {
            (true, _) => tip.clone(),
            (_, true) => self.replay(git, base, &work.tree, branch, tip)?,
            _ => self.merge(git, &work.commit, branch, tip)?,
        };
        if commit != *tip {
            let message = format!(
                "`{branch}` no longer has the work's base, so the reviewed diff went in as one commit"
            );
            work.warnings.extend(match is_replayed {
                true => Some(Warning::new("commits-squashed", message)),
                false => unreviewed_commits(git, base, tip)?,
            });
        }
        Ok((commit, work))
    }

    fn merge(&self, git: &Git, work: &ObjectId, branch: &str, tip: &ObjectId) -> Result<ObjectId> {
        if git.is_ancestor(work, tip)? {
            return Ok(tip.clone());
        }
        if git.is_ancestor(tip, work)? {
            return Ok(work.clone());
        }
        let tree = without_conflict(trees::merge_commits(git, tip, work)?, branch)?;
        let subject = self.message.lines().next().unwrap_or_default();
        let message = format!("Merge \"{subject}\" into {branch}");
        trees::commit(&with_identity(git).0, &tree, &[tip, work], &message)
    }

    fn replay(
        &self,
        git: &Git,
        base: &ObjectId,
        work: &ObjectId,
        branch: &str,
        tip: &ObjectId,
    ) -> Result<ObjectId> {
        let (from, onto) = (git.tree_of(Some(base))?, git.tree_of(Some(tip))?);
        match without_conflict(trees::merge_trees(git, [&from, &onto, work])?, branch)? {
            tree if tree == onto => Ok(tip.clone()),
            tree => trees::commit(&with_identity(git).0, &tree, &[tip], self.message),
        }
    }
}

fn without_conflict(merged: Merged, branch: &str) -> Result<ObjectId> {
    if merged.conflicts.is_empty() {
        return Ok(merged.tree);
    }
    let problem =
        format!("the work conflicts with `{branch}` in {}", some_paths(&merged.conflicts));
    // The caller knows the run, and so the way on.
    Err(Error::new(ErrorKind::Conflict, problem, ""))
}

fn unreviewed_commits(git: &Git, base: &ObjectId, tip: &ObjectId) -> Result<Option<Warning>> {
    let call = git.call("rev-list --no-commit-header --format=%h%x20%<(60,trunc)%s");
    let brought = call.arg(base).arg(format!("^{tip}")).arg("--").text()?;
    let message = format!(
        "the merge also brought what the work was based on: {}",
        some_of(brought.lines().map(str::trim_end), 5)
    );
    Ok((!brought.is_empty()).then(|| Warning::new("base-merged", message)))
}

/// Git refuses to commit for a user who has not said who they are.
fn with_identity(git: &Git) -> (Git, Vec<Warning>) {
    let is_known = |role| git.call("var").arg(role).run().is_ok();
    if is_known("GIT_AUTHOR_IDENT") && is_known("GIT_COMMITTER_IDENT") {
        return (git.clone(), Vec::new());
    }
    let message = "Git has no user.name and user.email for you, so the commit is by `cwctl`";
    (trees::with_stand_in_identity(git.clone()), vec![Warning::new("no-identity", message)])
}

fn dated(git: Git, time: Timestamp) -> Git {
    let date = format!("@{} +0000", time.as_second());
    git.with_variable("GIT_AUTHOR_DATE", &date).with_variable("GIT_COMMITTER_DATE", date)
}

/// By any commit on the way, since history keeps even what a later commit took back.
fn touched_paths(git: &Git, base: &ObjectId, head: &ObjectId) -> Result<Paths> {
    let commits = git.call("rev-list").arg(head).arg(format!("^{base}")).arg("--").bytes()?;
    let call =
        git.call("diff-tree --stdin -r -m -z --root --name-only --no-commit-id --no-renames");
    Ok(records(&call.input(commits).bytes()?).map(|path| path_of(path).into()).collect())
}

/// A branch under rebase is checked out nowhere, and the rebase's end would undo the merge.
fn require_no_rebase(repo: &Repo, branch: &str) -> Result<()> {
    let git_dirs = repo.linked_git_dirs().chain([repo.common_dir.clone()]);
    let notes = git_dirs.flat_map(|dir| ["rebase-merge", "rebase-apply"].map(|it| dir.join(it)));
    let mut names = notes.filter_map(|note| fs::read_to_string(note.join("head-name")).ok());
    if names.any(|name| name.trim_end().strip_prefix("refs/heads/") == Some(branch)) {
        let problem = format!("`{branch}` is being rebased");
        return Err(Error::new(ErrorKind::WrongState, problem, "Finish or abort that first."));
    }
    Ok(())
}
