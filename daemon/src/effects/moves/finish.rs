//! The moves of a board's finish: check, land or publish, and clear up. A catch-up checks and lands in the same way.

use super::Mover;
use crate::{
    calls::{recover::discard_scratch_worktrees, worktree::remove_worktree},
    forge::publish,
    jobs::{
        branch::delete_landed_branch,
        finish::{Drafted, draft_finish},
        options::unseen_by_tasks,
        todo::PinnedTodo,
    },
    review::{
        chores::{chore_spec, do_chore},
        work::{existing_branch, place_of},
    },
    specs::check::draft_check,
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_core::{
    environment::Submitter,
    job::{Attempt, Job, Landing, MoveResult},
    run::Run,
};
use cwctl_git::{Git, store::Span};
use cwctl_keeper::spec::ChoreTask;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    plan::{EndsIn, FinishPlan, Landed},
    status::{FailureKind, State as RunState, Warning, WarningKind},
    worktree::Remove,
};

fn finish_of(job: &Job) -> &Landing {
    job.the_board().landing().expect("these moves are handed out only during a landing")
}

/// For a board that ends by itself.
pub(super) async fn begin(mover: &Mover) -> Result<MoveResult> {
    let draft = |view: &View, job: &Job, submitter: &Submitter| {
        draft_finish(view, job, &FinishPlan::default(), &submitter.env)
    };
    match mover.blocking(draft).await? {
        Drafted::Finish(finish, warnings) => Ok(MoveResult::FinishBegun(finish, warnings)),
        Drafted::Conflict(_, error) => Err(error),
    }
}

pub(super) async fn check(mover: &Mover) -> Result<MoveResult> {
    let draft_run = |view: &View, job: &Job, submitter: &Submitter| {
        let finish = finish_of(job);
        let mut draft = draft_check(
            view,
            job,
            if job.the_board().finish.is_some() { "finish" } else { "catch-up" },
            &finish.landing.commit,
            finish.check.clone(),
            submitter,
        )?;
        draft.spec.part = Some(job.part(&finish.check_part, true));
        Ok(draft)
    };
    mover.start(draft_run).await
}

pub(super) async fn land(mover: &Mover) -> Result<MoveResult> {
    let (job, finish) = (&mover.job, finish_of(&mover.job));
    let check = finish.check_attempt(job);
    if let Some(failed) = check.filter(|check| check.state != RunState::FinishedUnreviewed) {
        return Err(explain_failed_check(failed, job));
    }
    let check_run = check.map(|check| check.run.clone());
    if let Some(ends_in) = finish.ends_in {
        let (pull_request, warnings) = match ends_in {
            EndsIn::PullRequest => {
                let (address, warnings) =
                    publish(&mover.daemon, job, finish, &mover.submitter().env).await?;
                (Some(address), warnings)
            }
            _ => (None, Vec::new()),
        };
        return Ok(MoveResult::Landed { check_run, pull_request, warnings });
    }
    // A chore is always for some run.
    let landed = job.attempts.values().filter(|attempt| attempt.commit.is_some());
    let mut attempts = check.into_iter().chain(landed);
    let run = attempts.find_map(|attempt| mover.daemon.view().run(&attempt.run).ok()).ok_or_else(
        || {
            Error::new(
                ErrorKind::NotFound,
                "the board's runs were all pruned",
                "Give a --check, or merge its branch with Git.",
            )
        },
    )?;
    let (span, landing): (Span, _) = (finish.span.read()?, finish.landing.clone());
    let draft_chore = move |_: &View, run: &Run, submitter: &Submitter| {
        let git = Git::new(span.repo.clone(), &submitter.env)?;
        let Landed { branch, before, commit, .. } = landing.clone();
        if git.is_ancestor(&commit, &existing_branch(&git, &branch, None)?.1)? {
            return Ok(None);
        }
        let (checkout, scope) = place_of(&git, &branch)?;
        let task = ChoreTask::Land {
            span: Box::new(span.clone()),
            branch,
            checkout,
            from: before,
            to: commit,
        };
        Ok(Some(chore_spec(run, scope, task)))
    };
    do_chore(&mover.daemon, run.id(), mover.submitter(), draft_chore).await?;
    let is_catch_up = job.the_board().finish.is_none();
    let warnings = if is_catch_up { still_unseen(mover).await } else { None };
    Ok(MoveResult::Landed { check_run, pull_request: None, warnings: Vec::from_iter(warnings) })
}

/// The user's new commits may or may not hold what was uncommitted when the board began.
async fn still_unseen(mover: &Mover) -> Option<Warning> {
    let earlier = mover.job.warnings.iter().find(|it| it.kind == WarningKind::NotCarried)?.clone();
    let look = |view: &View, job: &Job, submitter: &Submitter| {
        let git = Git::discover(&job.top, &submitter.env)?;
        unseen_by_tasks(&git, &pinned_checkpoint(view, &job.checkpoint)?)
    };
    mover.blocking(look).await.unwrap_or(Some(earlier))
}

fn explain_failed_check(check: &Attempt, job: &Job) -> Error {
    let run = &check.run;
    if check.failure_kind() != Some(FailureKind::Check) {
        let problem = format!("the merged tree was not checked: {}", check.ending());
        return Error::new(
            ErrorKind::WrongState,
            problem,
            format!("Nothing was landed. See `cwctl status {run}`, and finish again."),
        );
    }
    Error::new(
        ErrorKind::CheckFailed,
        format!("the merged tree did not pass: {}", check.ending()),
        format!(
            "Nothing was landed. See `cwctl logs {run} --stream check`. Add a task that fixes it to the task list, give `{}`, and finish again.",
            job.command("amend")
        ),
    )
}

/// The work has landed, so whatever fails here is only a warning.
pub(super) async fn clear(mover: &Mover) -> Result<MoveResult> {
    let tick = |view: &View, job: &Job, _: &Submitter| {
        // Work that stays on the board's branch is not done as far as the user's own files go.
        if finish_of(job).ends_in.is_some() {
            return Ok((None, None));
        }
        PinnedTodo::of(job, &pinned_checkpoint(view, &job.checkpoint)?)?.tick(&finish_of(job).parts)
    };
    let (ticked, warning) = mover.blocking(tick).await.unwrap_or_else(|error| {
        let message = format!(
            "no box was ticked: {error}; a later board from that file will leave these tasks out"
        );
        (None, Some(Warning::new(WarningKind::NotTicked, message)))
    });
    let mut warnings = Vec::from_iter(warning);
    let id = mover.job.id.clone();
    discard_scratch_worktrees(&mover.daemon, mover.submitter(), move |run| {
        run.status.part_of.as_ref() == Some(&id)
    })
    .await;
    for attempt in mover.job.attempts.values().filter(|attempt| attempt.has_worktree) {
        let call = build!(Remove { run: attempt.run.to_string() });
        if let Err(error) = remove_worktree(&mover.daemon, call, mover.submitter()).await {
            let message =
                format!("the worktree of run {} stays: {error}. {}", attempt.run, error.hint);
            warnings.push(Warning::new(WarningKind::WorktreeKept, message));
        }
    }
    let deleted = mover.blocking(|_, job, submitter| match finish_of(job) {
        Landing { ends_in: Some(_), .. } => Ok(()),
        finish => delete_landed_branch(job, &finish.landing.commit, &submitter.env),
    });
    warnings.extend(
        deleted.await.err().map(|error| Warning::new(WarningKind::BranchKept, error.message)),
    );
    Ok(MoveResult::Cleared { ticked, warnings })
}
