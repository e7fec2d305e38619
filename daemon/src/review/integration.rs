//! Checks that a run's work is still what was accepted, and drafts the chore that commits it. All of it blocks.

use super::{
    chores::chore_spec,
    work::{existing_branch, judged_span_name, kept_commits, place_of, snapshots_of, work_of},
};
use crate::{admission::load_spec, jobs::staging::onto_remedy, views::View};
use cwctl_core::{
    environment::Submitter,
    lease::{Scope, require_unleased},
    run::{Run, require_at_rest},
};
use cwctl_git::{
    Git, Repo, some_paths,
    store::Span,
    trees,
    work::{Staged, Work},
};
use cwctl_keeper::spec::{ChoreTask, Integrating, RunSpec};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    review::Integrate,
    status::{Mode, State as RunState},
};
use cwctl_worktree as worktree;

/// `staged` comes with the parked runs that land with this one.
pub fn draft_integration(
    view: &View,
    record: &Run,
    call: &Integrate,
    staged: Option<(Staged, Vec<RunId>)>,
    submitter: &Submitter,
) -> Result<Option<RunSpec>> {
    let (run, status) = (record.id(), &record.status);
    let mut span = accepted_work(view, record, submitter)?;
    let tree = status
        .worktree
        .as_ref()
        .map(|info| worktree::Record::load(&view.root, &info.id))
        .transpose()?;
    // Merges follow the attributes of the user's checkout, not those that a worker wrote.
    span.repo = tree.as_ref().map_or(span.repo, |tree| tree.parent.clone());
    if !span.repo.git_dir.exists() {
        span.repo = Repo::shared(&span.repo);
    }
    let git = Git::new(span.repo.clone(), &submitter.env)?;
    let usual = tree.as_ref().map_or(&span.start.branch, |tree| &tree.info.target_branch);
    let of_board = branch_of_board(view, record, call.into.as_deref())?;
    let branch = of_board.as_ref().or(call.into.as_ref()).or(usual.as_ref()).ok_or_else(|| {
        let problem = format!(
            "run {run} started from a detached HEAD, so it has no branch of its own to go into"
        );
        Error::invalid(problem, "Name one with --into.")
    })?;
    // A handoff's branch is the user's to push, and any other is only the run's scratch space.
    let scratch =
        status.worktree.as_ref().filter(|_| tree.as_ref().is_none_or(|tree| !tree.is_handed));
    let (branch, tip) = existing_branch(&git, branch, scratch)?;
    if let Some(done) = status.integration.as_ref().filter(|done| done.branch == branch)
        && git.is_ancestor(&done.commit, &tip).unwrap_or(false)
    {
        return Ok(None);
    }
    let (checkout, scope) = place_of(&git, &branch)?;
    let verdict = status.verdict.clone().unwrap_or_default();
    let message = match call.message.clone().or(verdict.message).or(status.commit_message.clone()) {
        Some(message) => message,
        None => load_spec(&view.root, record.id())?.default_commit_message(),
    };
    let work = Work { start: &span.start, end: span.end.as_ref().unwrap_or(&span.start) };
    let (kept, warning) =
        kept_commits(view, record, &snapshots_of(view, record).open(&git)?, work)?;
    let is_own_branch = tree.as_ref().is_some_and(|tree| {
        checkout.as_ref() == Some(&tree.info.path) && tree.info.branch == branch
    });
    let is_in_place = tree.is_none();
    let remedy = match tree {
        Some(_) => onto_remedy(run, &branch),
        None => "The work is in your checkout: commit and merge it with Git.".to_owned(),
    };
    let (staged, beneath) = staged.unzip();
    let task = ChoreTask::Integrate(Box::new(Integrating {
        span,
        branch,
        checkout,
        message,
        remedy,
        keeps_commits: kept.is_some(),
        skips_hooks: verdict.no_verify,
        is_in_place,
        is_own_branch,
        staged,
        warnings: Vec::from_iter(warning),
    }));
    Ok(Some(RunSpec { builds_on: beneath.unwrap_or_default(), ..chore_spec(record, scope, task) }))
}

fn accepted_work(view: &View, record: &Run, submitter: &Submitter) -> Result<Span> {
    let (run, status) = (record.id(), &record.status);
    require_at_rest(view, record)?;
    let wrong_state = |problem, hint| Error::new(ErrorKind::WrongState, problem, hint);
    let review = format!("Review it with `cwctl diff {run}`, then `cwctl accept {run}`.");
    let verdict = status.verdict.as_ref().filter(|_| status.state == RunState::Accepted);
    let verdict = verdict.ok_or_else(|| {
        wrong_state(format!("run {run} is {}, not accepted", status.state), review.clone())
    })?;
    if verdict.tree.is_none() || (status.mode == Mode::ReadOnly && status.worktree.is_none()) {
        let hint = "Only a writer's work in a Git checkout can be integrated.".to_owned();
        return Err(wrong_state(format!("run {run} has nothing to integrate"), hint));
    }
    let changed = |what: String| {
        Error::new(
            ErrorKind::TreeChanged,
            format!("run {run} has changed since it was accepted: {what}"),
            &review,
        )
    };
    let span = snapshots_of(view, record).load(&judged_span_name(run))?;
    let is_accepted = |span: &Span| {
        span.end.as_ref().is_some_and(|end| {
            (Some(&end.tree), &end.head) == (verdict.tree.as_ref(), &verdict.head)
        })
    };
    let span = span
        .filter(is_accepted)
        .ok_or_else(|| changed("its record is not the verdict's".to_owned()))?;
    let Some(worktree) = &status.worktree else { return Ok(span) };
    require_unleased(view, &Scope::checkout(&worktree.path), Some(run))?;
    if let Some((now, accepted)) =
        work_of(view, record, false, &submitter.env)?.zip(span.end.as_ref())
    {
        let files = trees::changed_paths(&now.git, &accepted.tree, &now.end.tree)?;
        let landed = worktree::Record::load(&view.root, &worktree.id)?.landed;
        let has_moved =
            now.end.head != accepted.head && (landed.is_none() || now.end.head != landed);
        if !files.is_empty() || has_moved {
            return Err(changed(if files.is_empty() {
                "its HEAD has moved".to_owned()
            } else {
                some_paths(files)
            }));
        }
    }
    Ok(span)
}

/// Where a board's task has to go. None for any other run.
pub fn branch_of_board(view: &View, run: &Run, wanted: Option<&str>) -> Result<Option<String>> {
    let Some(job) = view.board_of(run) else {
        // What a finished board left behind follows the rest, since the board's branch is gone.
        let job = run.part.as_ref().and_then(|part| view.job(&part.job).ok());
        let finish = job.as_ref().and_then(|job| job.board()?.finish.as_ref());
        return Ok(finish
            .filter(|finish| finish.has_landed && wanted.is_none())
            .map(|finish| finish.landing.branch.clone()));
    };
    let board = job.the_board();
    let problem = match wanted.map(|branch| branch.strip_prefix("refs/heads/").unwrap_or(branch)) {
        Some(other) if other != board.branch => {
            format!(
                "run {} is a task of the board {}, and goes into `{}`",
                run.id(),
                job.id,
                board.branch
            )
        }
        _ if board.finish.is_some() => format!("the board {} is being finished", job.id),
        _ => return Ok(Some(board.branch.clone())),
    };
    let hint = format!("`{} --into BRANCH` lands all that is integrated.", job.command("finish"));
    Err(Error::new(ErrorKind::WrongState, problem, hint))
}
