//! What the latest attempt at a task calls for: a gate, another try, or the user.

use super::{
    Attempt, Gate, Job, Move, Task, TaskMove, Trouble,
    handoff::VERIFIER,
    task::{Aside, Call, is_budget_spent, trouble_need},
};
use crate::{
    State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{
    ErrorKind,
    status::{Claim, FailureClass, FailureKind, State as RunState},
    text::count,
};

/// So many turns of a goal in a row may change nothing.
const IDLE_TURNS: u32 = 2;

#[derive(Clone, Copy)]
pub(super) struct Latest<'a> {
    pub job: &'a Job,
    pub state: &'a State,
    pub task: &'a Task,
    pub part: &'a str,
    pub attempt: &'a Attempt,
}

impl Latest<'_> {
    pub(super) fn calls_for(&self) -> Call {
        let Self { job, task, attempt, .. } = *self;
        if let Some(trouble) = job.trouble(self.part) {
            return self.after_trouble(trouble);
        }
        let run = attempt.run.clone();
        match (attempt.state, &attempt.question) {
            (RunState::Queued | RunState::Running | RunState::Unreachable, _) => Call::Patience,
            (RunState::Unknown, _) => Call::User(attempt.recovery()),
            (RunState::Accepted, _) if job.board().is_some() => self.in_merge_queue(),
            (RunState::Accepted, _) => Call::Done,
            (RunState::Rejected, _) => {
                let action = if job.policy.continues {
                    Action::Resume(job.name())
                } else {
                    Action::Retry(run)
                };
                self.ask(attempt.need(NeedKind::Rejected, attempt.ending(), action))
            }
            // Its run may have ended long after the question was asked.
            (_, Some(question)) => {
                self.ask(Need { seq: attempt.seq, ..Need::to_answer(&run, question) })
            }
            _ if attempt.claim == Claim::Blocked => {
                let action = match job.policy.continues {
                    true => Action::ReadAndResume(run, job.name()),
                    false => Action::ReadAndRetry(run),
                };
                self.ask(attempt.need(
                    NeedKind::Blocked,
                    "its worker says that it is blocked",
                    action,
                ))
            }
            (RunState::FinishedUnreviewed, _) => self.at_gates(),
            _ if task.may_leave_failing(job, attempt) => self.at_gates(),
            _ => self.after_failure(),
        }
    }

    pub(super) fn make(&self, action: TaskMove) -> Call {
        Call::Move(Move::Task { part: self.part.to_owned(), seq: self.attempt.seq, action })
    }

    fn at_gates(&self) -> Call {
        let attempt = self.attempt;
        let at_gate = |gate: &Gate| match gate {
            Gate::Person => None,
            Gate::Claim if attempt.claim == Claim::Ready => None,
            // A verdict is all that a review has to claim.
            Gate::Claim if attempt.is_reader && attempt.is_approved() => None,
            Gate::Claim => Some(self.object("its report does not claim to be ready".to_owned())),
            Gate::Evidence => attempt.doubts(false).map(|doubts| self.object(doubts)),
            Gate::Check => attempt.doubts(true).map(|doubts| self.object(doubts)),
            Gate::Verifier => self.at_verifier(),
            Gate::Reviewer => self.at_reviewer(),
        };
        let held_up =
            self.at_own_verdict().or_else(|| self.job.policy.gates.iter().find_map(at_gate));
        held_up.unwrap_or(Call::Passed)
    }

    pub(super) fn after_gates(&self) -> Call {
        let Self { job, attempt, .. } = *self;
        if job.board().is_none() {
            return Call::Done;
        }
        if !job.policy.waits_for_person() {
            return self
                .make(TaskMove::Accept { run: attempt.run.clone(), tree: attempt.tree.clone() });
        }
        let remarks = [
            (attempt.state == RunState::Failed).then(|| {
                "it leaves a test failing, and lands with the task that makes it pass".to_owned()
            }),
            attempt.opinion.as_ref().map(|opinion| {
                let who = if attempt.is_reader { "this review" } else { "its reviewer" };
                format!("{who} {}", opinion.describe())
            }),
            attempt.known_doubts(),
        ];
        self.object(match Vec::from_iter(remarks.into_iter().flatten()).join("; ") {
            none if none.is_empty() => "it awaits your review".to_owned(),
            remarks => format!("it awaits your review: {remarks}"),
        })
    }

    /// The verifier of an earlier turn says nothing of this one, but is waited for.
    fn verifier(&self) -> Option<&Attempt> {
        self.job.attempts.get(VERIFIER).filter(|verifier| {
            verifier.run.number() > self.attempt.run.number() || !verifier.state.has_ended()
        })
    }

    fn at_verifier(&self) -> Option<Call> {
        let verifier = self.verifier();
        match verifier.map(|verifier| (verifier, Aside::of(self.job, verifier, "its verifier"))) {
            None | Some((_, Aside::ToBeRepeated)) => {
                Some(self.make(TaskMove::Verify(self.attempt.run.clone())))
            }
            Some((_, Aside::Going)) => Some(Call::Patience),
            Some((_, Aside::Needs(need))) => Some(Call::User(*need)),
            Some((verifier, Aside::Finished)) => {
                (verifier.claim != Claim::Ready).then(|| self.try_again())
            }
        }
    }

    /// Leaves the verdict to the user.
    pub(super) fn object(&self, objection: String) -> Call {
        self.object_since(objection, self.verifier().map_or(0, |verifier| verifier.seq))
    }

    /// `seq` is the event that led to the objection, if that was none of the attempt's own.
    pub(super) fn object_since(&self, objection: String, seq: u64) -> Call {
        let Self { job, attempt, .. } = *self;
        let action = match job.policy.continues {
            true => Action::AcceptOrResume(attempt.run.clone(), job.name()),
            false => Action::Review(attempt.run.clone()),
        };
        let mut need = attempt.need(NeedKind::Review, objection, action);
        need.seq = need.seq.max(seq);
        self.ask(need)
    }

    fn after_failure(&self) -> Call {
        let Self { job, attempt, .. } = *self;
        let is_resumed = attempt.seq < job.resumed_seq && job.policy.retries_on_resume(attempt);
        let has_new_plan = attempt.failure_kind() == Some(FailureKind::PlanChanged)
            && attempt.checkpoint.as_ref() != Some(&job.checkpoint.id);
        let lacked_terms = attempt.failure_class() == Some(FailureClass::UsageLimit)
            && job.board().is_some_and(|board| attempt.run.number() <= board.amended.at_limits);
        // Another try could pass only by weakening the test.
        let is_meant_to_fail = self.task.is_test_first && attempt.check_passed == Some(false);
        let is_retried = job.policy.retries_unasked(attempt)
            && !is_meant_to_fail
            && attempt.check_passed != Some(true);
        if is_resumed || has_new_plan || lacked_terms || is_retried {
            return self.try_again();
        }
        let (run, ending) = (attempt.run.clone(), attempt.ending());
        let resume = attempt.after_its_failure(Action::Resume(job.name()));
        let fitting =
            Action::after_bad_ending(run.clone(), attempt.state, attempt.failure.as_ref());
        Call::User(if job.is_direct() {
            attempt.need(NeedKind::Failed, ending, fitting)
        } else if job.policy.continues {
            attempt.need(NeedKind::Failed, format!("its turn did not finish: {ending}"), resume)
        } else if attempt.failure_class() == Some(FailureClass::UsageLimit) {
            attempt.need(
                NeedKind::LoginFailed,
                ending,
                Action::ResumeAtReset(job.name(), Box::new(resume)),
            )
        } else if attempt.holds_queue() {
            attempt.need(NeedKind::LoginFailed, ending, resume)
        } else if attempt.failure_kind() == Some(FailureKind::PlanChanged) {
            attempt.need(NeedKind::Failed, ending, Action::AmendOrResume(job.name()))
        } else if let Some(amendment) = self.amendment_for_failure() {
            attempt.need(NeedKind::Failed, ending, amendment)
        } else if attempt.failure_class().is_some() {
            attempt.need(NeedKind::Failed, ending, resume)
        } else if is_meant_to_fail && attempt.claim == Claim::Ready {
            let message = "it leaves a test failing, and no task comes after it to make that pass";
            attempt.need(NeedKind::Failed, message, Action::Review(run))
        } else if attempt.failure_kind() == Some(FailureKind::Budget) && job.shares_budget() {
            let action = match is_budget_spent(job, self.state) {
                true => Action::RaiseBudgetAndRetry(job.id.clone(), run),
                false => Action::Retry(run),
            };
            attempt.need(NeedKind::Failed, ending, action)
        } else if attempt.failure_kind() == Some(FailureKind::Check) && !attempt.has_worktree {
            attempt.need(NeedKind::Failed, ending, Action::Retry(run))
        } else if attempt.state == RunState::Stopped {
            attempt.need(NeedKind::Stopped, ending, Action::RetryOrResume(run, job.name()))
        } else {
            attempt.need(NeedKind::Failed, ending, fitting)
        })
    }

    /// For a failure that each task of the board would meet: the amendment, or what is left to do after it.
    fn amendment_for_failure(&self) -> Option<Action> {
        let Self { job, attempt, .. } = *self;
        let (amended, run) = (&job.board()?.amended, attempt.run.clone());
        match (attempt.failure_kind()?, attempt.failure_class()) {
            (FailureKind::Setup, _) if run.number() <= amended.setup => Some(Action::Retry(run)),
            (FailureKind::Setup, _) => Some(Action::AmendSetup(run, job.name())),
            (_, Some(FailureClass::ContextTooLong)) if run.number() <= amended.model => {
                Some(Action::Resume(job.name()))
            }
            (_, Some(FailureClass::ContextTooLong)) => Some(Action::AmendModel(job.name())),
            _ => None,
        }
    }

    /// For a task whose last move failed.
    fn after_trouble(&self, trouble: &Trouble) -> Call {
        let Self { job, attempt, .. } = *self;
        let run = attempt.run.clone();
        let mut need = Need { run: Some(run.clone()), ..trouble_need(job, trouble) };
        match (trouble.error.kind, job.board()) {
            (ErrorKind::Conflict, Some(board)) if attempt.state == RunState::Accepted => {
                if let Some(retry) = self.retry_on_branch() {
                    return retry;
                }
                need.action = Action::RetryOnto { run, branch: board.branch.clone() };
            }
            (ErrorKind::TreeChanged, _) => need.action = Action::Review(run),
            (ErrorKind::CheckFailed, _) => {
                need.action = Action::Hint(trouble.error.hint.clone(), None)
            }
            _ => {}
        }
        Call::User(need)
    }

    /// Puts a need to the user. In a conversation that goes on, a later resume is the answer.
    fn ask(&self, need: Need) -> Call {
        if self.job.policy.continues && need.seq < self.job.resumed_seq {
            self.try_again()
        } else {
            Call::User(need)
        }
    }

    pub(super) fn try_again(&self) -> Call {
        let Self { job, attempt, .. } = *self;
        // A spent budget is the first thing to say, and the survey says it.
        if job.policy.continues && !is_budget_spent(job, self.state) {
            if attempt.number >= job.policy.attempts {
                let message =
                    format!("it is not done after {}", count(attempt.number, "turn", "turns"));
                return Call::User(attempt.need(
                    NeedKind::OutOfTurns,
                    message,
                    Action::AllowMoreTurns(job.name()),
                ));
            }
            if attempt.idle_streak() >= IDLE_TURNS && attempt.seq >= job.resumed_seq {
                let message = format!("its last {} turns changed nothing", attempt.idle_streak());
                let action = Action::ReadAndResume(attempt.run.clone(), job.name());
                return Call::User(attempt.need(NeedKind::NoProgress, message, action));
            }
        }
        // The work that it began on may have landed, and its test may pass there.
        let onto_branch = attempt.is_stacked && !attempt.is_refused();
        self.make(TaskMove::Retry { run: attempt.run.clone(), onto_branch })
    }
}
