//! What a board does as a whole: it keeps up with its target, has its branch reviewed, and ends.

use super::{
    Attempt, Board, Cause, Job, Landing, Look, Move, Task,
    board::FINISH,
    reviews::{Fixing, LAST_REVIEW, fix_as_task, without_verdict},
    task::{Aside, Call},
};
use crate::need::{Action, Need, NeedKind};
use cwctl_protocol::{
    ErrorKind,
    status::{FailureKind, Warning, WarningKind},
};

/// So many tasks may be added because the whole branch fails its checks.
const MOST_FIXES_OF_CHECK: usize = 2;

/// For a merge of the target that is on its way to the board's branch.
pub(super) fn catch_up(job: &Job, board: &Board) -> Option<Call> {
    let landing = board.catch_up.as_ref()?;
    let target = board.merges.last()?;
    let Some(check) = landing.check_attempt(job) else {
        return landing.next_move(job).map(Call::Move);
    };
    if check.failure_kind() == Some(FailureKind::Check) {
        let (name, tip, run) = (target.name.clone(), target.tip.clone(), Some(check.run.clone()));
        return Some(Call::Move(Move::AddTask(Cause::Target { name, tip, run })));
    }
    Some(match Aside::of(job, check, &format!("the check of the merge with `{}`", target.name)) {
        Aside::Going => Call::Patience,
        Aside::Needs(need) => Call::User(*need),
        Aside::ToBeRepeated => Call::Move(Move::CheckMerged(landing.seq)),
        Aside::Finished => Call::Move(Move::Land(landing.seq)),
    })
}

/// For a board whose every task is integrated. [`Call::Done`] once it is ready.
pub(super) fn before_ready(job: &Job, board: &Board) -> Call {
    let review = job.attempts.get(LAST_REVIEW);
    let attempts = job.tasks.iter().filter_map(|task| task.attempt(job));
    let Some(latest) = attempts.chain(review).map(|attempt| attempt.seq).max() else {
        return Call::Done;
    };
    if review.is_some_and(|review| !review.state.has_ended()) {
        return Call::Patience;
    }
    if board.follows_target && board.looked_seq < latest {
        return Call::Move(Move::LookAtTarget(latest));
    }
    last_review(job)
}

/// A merge or an answer to a comment has had its own review, and calls for no other.
fn last_review(job: &Job) -> Call {
    let is_of_plan = |task: &&Task| matches!(task.cause, None | Some(Cause::Findings(_)));
    let attempts = || job.tasks.iter().filter(is_of_plan).filter_map(|task| task.attempt(job));
    if job.policy.reviewer.is_none() || attempts().all(|attempt| attempt.is_reader) {
        return Call::Done;
    }
    let review = job.attempts.get(LAST_REVIEW);
    let start = Call::Move(Move::ReviewBranch(review.map_or(0, |review| review.seq)));
    let Some(review) = review else { return start };
    let overrule = Action::AmendOrOverrule(job.name());
    let is_older = |attempt: &Attempt| attempt.run.number() < review.run.number();
    let of_todo = job.tasks.iter().filter(|task| task.cause.is_none());
    if !of_todo.filter_map(|task| task.attempt(job)).all(is_older) {
        return start;
    }
    match &review.opinion {
        _ if review.state.ended_badly() || !review.has_verdict() => {
            without_verdict(job, review, "the review of the whole branch", overrule)
                .unwrap_or(start)
        }
        Some(opinion) if review.is_refused() => match fix_as_task(job, review) {
            Fixing::Call(call) => call,
            Fixing::Done => start,
            Fixing::GivenUp(reason, seq) => {
                let message =
                    format!("{reason}, the review of the whole branch {}", opinion.describe());
                Call::User(Need { seq, ..review.need(NeedKind::Review, message, overrule) })
            }
        },
        _ => Call::Done,
    }
}

/// For a board that is ready, and is to end by itself.
pub(super) fn ending(job: &Job, board: &Board) -> Option<Move> {
    board.ends_in?;
    if job.trouble(FINISH).is_none() {
        return Some(Move::Finish);
    }
    let fixes = job.tasks.iter().filter(|task| matches!(task.cause, Some(Cause::FailedCheck(_))));
    let check = job.check_that_failed_finish()?;
    (fixes.count() < MOST_FIXES_OF_CHECK)
        .then(|| Move::AddTask(Cause::FailedCheck(check.run.clone())))
}

impl Job {
    /// None unless a failed check is what holds the board's finish up.
    pub fn check_that_failed_finish(&self) -> Option<&Attempt> {
        self.trouble(FINISH).filter(|trouble| trouble.error.kind == ErrorKind::CheckFailed)?;
        let has_failed = |attempt: &&Attempt| attempt.failure_kind() == Some(FailureKind::Check);
        self.attempts.values().filter(has_failed).max_by_key(|attempt| attempt.seq)
    }

    /// `seq` is the event that records it.
    pub(super) fn take_look(&mut self, look: Look, seq: u64) {
        let board = self.the_board_mut();
        match look {
            Look::Level => board.looked_seq = seq,
            Look::Merges(merge, landing) => {
                board.merges.push(merge);
                board.catch_up = Some(Landing { seq, ..*landing });
            }
            Look::Conflicts(merge) => {
                let cause =
                    Cause::Target { name: merge.name.clone(), tip: merge.tip.clone(), run: None };
                board.merges.push(merge);
                self.add_task(cause);
            }
        }
    }

    pub(super) fn begin_finish(&mut self, finish: &Landing, warnings: &[Warning], seq: u64) {
        self.troubles.remove(FINISH);
        let of_an_earlier_finish = [
            WarningKind::BaseMerged,
            WarningKind::CommitsReplayed,
            WarningKind::NotChecked,
            WarningKind::NotTicked,
        ];
        self.warnings.retain(|warning| !of_an_earlier_finish.contains(&warning.kind));
        self.warn(warnings.iter().cloned());
        let board = self.the_board_mut();
        board.is_finished = false;
        board.catch_up = None;
        board.finish = Some(Landing { seq, ..finish.clone() });
    }

    /// Whether the board has a reviewer who has not accepted its whole branch.
    pub fn lacks_last_review(&self) -> bool {
        !matches!(last_review(self), Call::Done)
    }
}
