//! The moves of one task.

use super::{Mover, target};
use crate::{
    calls::{
        integrate::{Step, take_step},
        verdict::judge_for_job,
        worktree::remove_worktree,
    },
    jobs::{branch::board_git, staging::stack_up},
    specs::{
        RunDraft,
        retry::{draft_retry, refusal_of, saved_session},
        reviewer::Reviews,
        task::{draft_board_summary, draft_task},
        turn::HandoffRuns,
    },
    views::View,
};
use cwctl_core::{
    environment::Submitter,
    job::{
        Job, JobKind, Look, MoveResult, TaskMove,
        merge_queue::{Turn, turn},
        test_first::beneath,
    },
    run::Sponsor,
};
use cwctl_protocol::{
    Error, ObjectId, Result, RunId, build,
    review::{Accept, Integrate, Retry},
    worktree::Remove,
};
use std::cmp::Reverse;

/// A board keeps the worktrees of so many of the tasks that have landed last.
const KEPT_WORKTREES: usize = 8;

pub(super) async fn make(mover: &Mover, part: String, action: TaskMove) -> Result<MoveResult> {
    let uses_stack = matches!(
        action,
        TaskMove::Start | TaskMove::Retry { onto_branch: true, .. } | TaskMove::Integrate(_)
    );
    if uses_stack && let Some((part, error)) = broken_stack(mover, &part).await {
        return Ok(MoveResult::StackBroken(part, error));
    }
    match action {
        TaskMove::Start => start(mover, part).await,
        TaskMove::Retry { run, onto_branch } => {
            mover
                .start(move |view, job, submitter| {
                    retry(view, job, &part, &run, onto_branch, submitter)
                })
                .await
        }
        TaskMove::Verify(turn) => {
            mover
                .start(move |view, job, submitter| {
                    HandoffRuns { view, job, submitter }.verifier(&turn)
                })
                .await
        }
        TaskMove::Review(run) => {
            mover
                .start(move |view, job, submitter| {
                    Reviews { view, job, submitter }.of_attempt(&part, &run)
                })
                .await
        }
        TaskMove::Choose(runs) => {
            mover
                .start(move |view, job, submitter| {
                    Reviews { view, job, submitter }.choice(&part, &runs)
                })
                .await
        }
        TaskMove::Summarise => mover.start(draft_board_summary).await,
        TaskMove::Archive(run) => {
            let call = build!(Remove { run: run.to_string(), archive: true });
            remove_worktree(&mover.daemon, call, mover.submitter()).await.map(|_| MoveResult::Made)
        }
        TaskMove::Accept { run, tree } => accept(mover, &part, &run, tree).await,
        TaskMove::Integrate(run) => {
            let sponsor = Sponsor::Job(mover.job.id.clone());
            Ok(
                match take_step(
                    &mover.daemon,
                    &run,
                    &Integrate::default(),
                    &mover.environment,
                    sponsor,
                )
                .await?
                {
                    Step::Integrated | Step::Checking(_) => MoveResult::Made,
                    Step::Overtaken => MoveResult::Stale,
                },
            )
        }
    }
}

/// The part of the parked work that does not fit beneath this task, and why.
async fn broken_stack(mover: &Mover, part: &str) -> Option<(String, Error)> {
    let job = &mover.job;
    let task = job.task_with_part(part).filter(|task| !beneath(job, task).is_empty())?.clone();
    let try_stack = move |view: &View, job: &Job, submitter: &Submitter| {
        let git = board_git(job, &submitter.env).ok()?;
        let tip = git.branch_tip(&job.the_board().branch).ok()??;
        stack_up(view, &git, job, &beneath(job, &task), &tip).err()
    };
    mover.blocking(try_stack).await
}

/// A board first catches up with its target, so that the task begins from what the user has now.
async fn start(mover: &Mover, part: String) -> Result<MoveResult> {
    let job = &mover.job;
    if job.board().is_some_and(|board| board.follows_target)
        && matches!(turn(job), Turn::Free)
        && !job.has_open_merge()
    {
        match target::look(mover, false).await? {
            Look::Level => {}
            look => return Ok(MoveResult::Looked(look)),
        }
    }
    let draft_run = move |view: &View, job: &Job, submitter: &Submitter| match job.kind {
        JobKind::Board(_) => draft_task(view, job, &part, submitter),
        JobKind::Handoff(_) => HandoffRuns { view, job, submitter }.first_turn(),
    };
    let started = mover.start(draft_run).await;
    remove_old_worktrees(mover).await;
    started
}

/// Each worktree costs disk space, and time in each Git command that looks at them all. One that
/// cannot go stays for the finish, which says why.
async fn remove_old_worktrees(mover: &Mover) {
    let attempts = mover.job.attempts.values();
    let mut landed = Vec::from_iter(attempts.filter(|attempt| attempt.commit.is_some()));
    landed.sort_by_key(|attempt| Reverse(attempt.integrated_seq));
    let older = landed.into_iter().skip(KEPT_WORKTREES).take(KEPT_WORKTREES);
    for attempt in older.filter(|attempt| attempt.has_worktree).take(2) {
        let call = build!(Remove { run: attempt.run.to_string() });
        let _ = remove_worktree(&mover.daemon, call, mover.submitter()).await;
    }
}

fn retry(
    view: &View,
    job: &Job,
    part: &str,
    run: &RunId,
    onto_branch: bool,
    submitter: &Submitter,
) -> Result<RunDraft> {
    match (&job.kind, view.run(run)) {
        (JobKind::Handoff(_), _) => HandoffRuns { view, job, submitter }.next_turn(run),
        (JobKind::Board(board), Ok(last)) => {
            let onto = onto_branch.then(|| board.branch.clone());
            // Findings go back to the writer that knows why it wrote what it did.
            let continues = refusal_of(&last).is_some() && saved_session(&last).is_some();
            draft_retry(view, &last, build!(Retry { onto, continues }), submitter)
        }
        // The runs of a board that was stopped may have been pruned.
        (JobKind::Board(_), Err(_)) => draft_task(view, job, part, submitter),
    }
}

async fn accept(
    mover: &Mover,
    part: &str,
    run: &RunId,
    tree: Option<ObjectId>,
) -> Result<MoveResult> {
    let attempt = mover.job.attempts.get(part);
    let review =
        attempt.and_then(|attempt| attempt.opinion.as_ref()).filter(|opinion| opinion.run != *run);
    let note = match review {
        Some(review) => format!("accepted by its board on the review of run {}", review.run),
        None if attempt.is_some_and(|attempt| attempt.check_passed == Some(false)) => {
            "accepted by its board, to land with the task that makes its test pass".to_owned()
        }
        None => "accepted on its check by its board".to_owned(),
    };
    let call = build!(Accept {
        run: run.to_string(),
        tree: tree.map(|tree| tree.to_string()),
        note: Some(note)
    });
    let is_accepted =
        judge_for_job(&mover.daemon, &mover.job.id, call, mover.submitter().env).await?;
    Ok(if is_accepted { MoveResult::Made } else { MoveResult::Stale })
}
