//! Works out what a board's branch would be with a task's accepted work, and whether that needs a check.
//! All of it blocks.

use super::branch::board_git;
use crate::{
    review::work::{judged_span_name, snapshots_of},
    views::View,
};
use cwctl_core::{
    job::{Attempt, Cause, Job, Task, merge_queue::all_of, test_first::beneath},
    run::Run,
};
use cwctl_git::{
    Git,
    committer::without_conflict,
    trees,
    work::{Staged, Work},
};
use cwctl_protocol::{Environment, Error, ErrorKind, ObjectId, Result, RunId};
use cwctl_system::digest;
use std::collections::HashSet;

pub struct Staging {
    pub staged: Staged,
    /// The parked runs that land with it.
    pub beneath: Vec<RunId>,
    /// A commit of the merged tree, and the check that it has to pass.
    pub trial: Option<(ObjectId, String)>,
}

/// The tasks whose commits `tip` has and `base` lacks.
pub fn landed_since<'a>(
    git: &Git,
    job: &'a Job,
    base: &ObjectId,
    tip: &ObjectId,
) -> Result<Vec<&'a Task>> {
    let commits = git.call("rev-list").arg(tip).arg(format!("^{base}")).arg("--").text()?;
    let commits: HashSet<_> = commits.lines().collect();
    let is_among = |task: &&Task| {
        let attempt = task.attempt(job).filter(|attempt| attempt.files > 0);
        attempt
            .and_then(|attempt| attempt.commit.as_ref())
            .is_some_and(|commit| commits.contains(commit.as_str()))
    };
    Ok(job.tasks.iter().filter(is_among).collect())
}

/// A run's accepted work, done to a commit.
struct Applied {
    /// It has the run's own objects.
    git: Git,
    tree: ObjectId,
    /// The tree on which the run's own check ran.
    own_tree: ObjectId,
}

/// None if no accepted work of the run is on record. The work of a merge includes its base.
fn apply(
    view: &View,
    git: &Git,
    job: &Job,
    run: &Run,
    under: &ObjectId,
    is_merge: bool,
) -> Result<Option<Applied>> {
    let store = snapshots_of(view, run);
    let Some(span) = store.load(&judged_span_name(run.id()))? else { return Ok(None) };
    let git = store.open(git)?;
    let work = Work { start: &span.start, end: span.end.as_ref().unwrap_or(&span.start) };
    let reviewed = work.reviewed(&git, Some(under))?;
    let merged = match is_merge {
        true => trees::merge_commits(&git, &reviewed.draft(&git)?, under)?,
        false => reviewed.applied_to(&git, under)?,
    };
    let branch = &job.the_board().branch;
    let tree = without_conflict(merged, branch).map_err(|error| {
        error.with_hint(format!("Nothing was changed. {}", onto_remedy(run.id(), branch)))
    })?;
    Ok(Some(Applied { git, tree, own_tree: reviewed.tree }))
}

pub fn onto_remedy(run: &RunId, branch: &str) -> String {
    let onto = shlex::try_quote(branch).unwrap_or_default();
    format!("`cwctl retry {run} --onto {onto}` has a worker resolve it, for a new review.")
}

impl Applied {
    /// The repository gets it, so that a worktree can be made of it.
    fn commit(&self, parent: &ObjectId, message: &str) -> Result<ObjectId> {
        let commit = trees::trial_commit(&self.git, &self.tree, &[parent], message)?;
        trees::publish(&self.git, &commit, parent).map(|()| commit)
    }
}

/// `tip`, with a commit for each piece of parked work. An error comes with the part that does not fit.
pub fn stack_up(
    view: &View,
    git: &Git,
    job: &Job,
    parked: &[(&Task, &Attempt)],
    tip: &ObjectId,
) -> Result<ObjectId, (String, Error)> {
    parked.iter().try_fold(tip.clone(), |under, (task, attempt)| {
        let stack = || match apply(view, git, job, &*view.run(&attempt.run)?, &under, false)? {
            Some(applied) => applied.commit(&under, &format!("{}: {}", task.id, task.title)),
            None => Err(Error::new(
                ErrorKind::NotFound,
                format!("the work of {} is gone", task.id),
                "Retry it.",
            )),
        };
        stack().map_err(|error| {
            (task.winner(job).map_or(task.part.clone(), |(part, _)| part.into()), error)
        })
    })
}

/// None if there is nothing to work out, or if the integration itself will say what is wrong.
pub fn stage(
    view: &View,
    job: &Job,
    task: &Task,
    run: &Run,
    env: &Environment,
) -> Result<Option<Staging>> {
    let (git, status) = (board_git(job, env)?, &run.status);
    let Some((tip, worktree)) =
        git.branch_tip(&job.the_board().branch)?.zip(status.worktree.as_ref())
    else {
        return Ok(None);
    };
    let parked = beneath(job, task);
    let merged = match &task.cause {
        Some(Cause::Target { tip: target, .. }) if !git.is_ancestor(target, &tip)? => {
            Some(target.clone())
        }
        _ => None,
    };
    let holds_more = merged.is_some() || !parked.is_empty();
    let mut staging = Staging {
        staged: Staged { tip: tip.clone(), tree: None, merged },
        beneath: parked.iter().map(|(_, attempt)| attempt.run.clone()).collect(),
        trial: None,
    };
    if !holds_more && status.changes.as_ref().is_none_or(|changes| changes.file_count == 0) {
        return Ok(None);
    }
    if !holds_more && worktree.base_revision == tip && run.builds_on.is_empty() {
        return Ok(Some(staging));
    }
    let under = stack_up(view, &git, job, &parked, &tip).map_err(|(_, error)| error)?;
    let Some(applied) = apply(view, &git, job, run, &under, staging.staged.merged.is_some())?
    else {
        return Ok(None);
    };
    staging.staged.tree = holds_more.then(|| applied.tree.clone());

    let own = status.check.as_ref();
    let has_failed = own.is_some_and(|check| check.passed == Some(false));
    // The user has accepted work that fails, and another failure would tell them nothing.
    let is_overruled = status.verdict.as_ref().is_some_and(|verdict| verdict.no_verify)
        || (has_failed && run.builds_on.is_empty() && parked.is_empty());
    let has_passed =
        own.is_some_and(|check| check.passed == Some(true)) && applied.tree == applied.own_tree;
    if is_overruled || has_passed || applied.tree == git.tree_of(Some(&tip))? {
        return Ok(Some(staging));
    }
    let others = landed_since(&git, job, &worktree.base_revision, &tip)?;
    let others = others.into_iter().chain(parked.iter().map(|(task, _)| *task));
    let own = match run.number() <= job.the_board().amended.check {
        true => task.check.as_deref(),
        false => own.map(|check| &*check.command),
    };
    if let Some(check) =
        all_of(own.into_iter().chain(others.filter_map(|task| task.check.as_deref())))
    {
        let message = format!("{}, merged for the check {}", task.id, digest::of(&check));
        staging.trial = Some((applied.commit(&tip, &message)?, check));
    }
    Ok(Some(staging))
}
