//! The reviewer's gate: who is asked, what comes of a refusal, and when the rounds are over.

use super::{
    Attempt, Cause, Job, Move, Task, TaskMove,
    gates::Latest,
    task::{Aside, Call},
};
use crate::need::{Action, Need, NeedKind};
use cwctl_protocol::{
    RunId,
    reviewer::{Decision, Severity},
    status::{FailureKind, State as RunState, Status, Usage},
    text::{count, excerpt},
};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "review:";
/// The part of the reviews of a board's whole branch.
pub const LAST_REVIEW: &str = PREFIX;

/// The part of the reviews of the attempts that have `part`.
pub fn part_for(part: &str) -> String {
    format!("{PREFIX}{part}")
}

pub fn is_review_part(part: &str) -> bool {
    part.starts_with(PREFIX)
}

/// As much of a review as a job needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opinion {
    /// The reviewer's run.
    pub run: RunId,
    pub decision: Decision,
    pub blocking: usize,
    pub minor: usize,
    /// The start of the first blocking finding.
    first: Option<String>,
    pub choice: Option<RunId>,
}

impl Opinion {
    /// None also if the run's work has been edited since it was reviewed.
    pub(super) fn of(status: &Status) -> Option<Self> {
        let review = status.review.as_ref()?;
        let tree = status.changes.as_ref().map(|changes| &changes.tree);
        let first = review.findings_of(Severity::Blocking).next();
        (review.run == status.id || review.tree.as_ref() == tree).then(|| Self {
            run: review.run.clone(),
            decision: review.decision,
            blocking: review.findings_of(Severity::Blocking).count(),
            minor: review.findings_of(Severity::Minor).count(),
            first: first.map(|finding| excerpt(&finding.to_string(), 200)),
            choice: review.choice.clone(),
        })
    }

    /// As in "asks for changes: a.rs:3: It leaks (and 2 more findings)".
    pub(super) fn describe(&self) -> String {
        match (self.decision, &self.first) {
            (Decision::Accept, _) if self.minor == 0 => "accepts it".to_owned(),
            (Decision::Accept, _) => {
                format!("accepts it, with {}", count(self.minor, "minor finding", "minor findings"))
            }
            (Decision::Changes, None) => "asks for changes".to_owned(),
            (Decision::Changes, Some(first)) if self.blocking == 1 => {
                format!("asks for changes: {first}")
            }
            (Decision::Changes, Some(first)) => {
                let more = count(self.blocking - 1, "more finding", "more findings");
                format!("asks for changes: {first} (and {more})")
            }
            _ => "gave no verdict that can be read".to_owned(),
        }
    }
}

impl Attempt {
    fn decision(&self) -> Option<Decision> {
        Some(self.opinion.as_ref()?.decision)
    }

    pub fn is_approved(&self) -> bool {
        self.decision() == Some(Decision::Accept)
    }

    pub fn is_refused(&self) -> bool {
        self.decision() == Some(Decision::Changes)
    }

    pub(super) fn has_verdict(&self) -> bool {
        self.is_approved() || self.is_refused()
    }
}

impl Job {
    pub fn review_usage(&self) -> Usage {
        let mut sum = Usage::default();
        let from_first = self.attempts.range(PREFIX.to_owned()..);
        for (_, review) in from_first.take_while(|(part, _)| is_review_part(part)) {
            sum += &review.total_usage();
        }
        sum
    }
}

impl Task {
    /// The latest review of each of its attempts, and the one that chose among them.
    pub fn reviews<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Attempt> {
        let parts = self.parts().map(|part| part_for(&part)).chain(self.choice_part());
        parts.filter_map(|part| job.attempts.get(&part))
    }
}

/// What a reviewer's run that has given no verdict calls for. None if it is to be started again: a slip
/// or a broken stream is worth one more try.
pub(super) fn without_verdict(
    job: &Job,
    review: &Attempt,
    what: &str,
    action: Action,
) -> Option<Call> {
    let has_one_more_try = review.repeats == 0 && job.policy.rounds() > 1;
    let is_passing = matches!(
        review.failure_kind(),
        Some(FailureKind::ProviderError | FailureKind::Truncated | FailureKind::EmptyAnswer)
    ) && review.failure_class().is_none();
    match Aside::of(job, review, what) {
        Aside::Going => Some(Call::Patience),
        Aside::ToBeRepeated => None,
        Aside::Needs(_) if is_passing && has_one_more_try => None,
        Aside::Needs(need) => Some(Call::User(*need)),
        Aside::Finished if has_one_more_try || review.seq < job.resumed_seq => None,
        Aside::Finished => {
            let message = format!("{what}, run {}, gave no verdict that can be read", review.run);
            let action = Action::Hint(format!("{action}; or {}", job.command("resume")), None);
            Some(Call::User(review.need(NeedKind::Review, message, action)))
        }
    }
}

/// What becomes of the findings of a review that has no writer of its own to go back to.
pub(super) enum Fixing {
    Call(Call),
    /// A task has fixed them, so the review is to be repeated.
    Done,
    /// The rounds are over, for this reason and since this event.
    GivenUp(String, u64),
}

pub(super) fn fix_as_task(job: &Job, review: &Attempt) -> Fixing {
    let cause = Cause::Findings(review.run.clone());
    let Some(task) = job.tasks.iter().find(|task| task.cause.as_ref() == Some(&cause)) else {
        return match rounds_over(job, review) {
            Some(reason) => Fixing::GivenUp(reason, review.seq),
            None => Fixing::Call(Call::Move(Move::AddTask(cause))),
        };
    };
    match task.attempt(job).filter(|_| task.is_complete(job)) {
        None => Fixing::Call(Call::Patience),
        Some(attempt) if attempt.files == 0 => {
            Fixing::GivenUp(format!("after {} changed nothing", task.id), attempt.integrated_seq)
        }
        Some(_) => Fixing::Done,
    }
}

fn rounds_over(job: &Job, refused: &Attempt) -> Option<String> {
    let rounds = refused.refusals + 1;
    (rounds >= job.policy.rounds()).then(|| format!("after {}", count(rounds, "round", "rounds")))
}

impl Latest<'_> {
    /// None if the work passes.
    pub(super) fn at_reviewer(&self) -> Option<Call> {
        let Self { job, attempt, part, .. } = *self;
        if attempt.is_reader || attempt.is_approved() {
            return None;
        }
        if let Some(opinion) = attempt.opinion.as_ref().filter(|_| attempt.is_refused()) {
            return Some(match rounds_over(job, attempt) {
                Some(reason) => {
                    self.object(format!("{reason}, its reviewer {}", opinion.describe()))
                }
                None => self.try_again(),
            });
        }
        if attempt.refusals > 0 && attempt.tree.is_some() && attempt.tree == attempt.refused_tree {
            let objection = "its reviewer asked for changes, and its writer then changed nothing";
            return Some(self.object(objection.to_owned()));
        }
        let review = job.attempts.get(&part_for(part));
        let call = match review {
            // It is being stopped, if it reads an earlier attempt.
            Some(review) if !review.state.has_ended() => Some(Call::Patience),
            Some(review)
                if review.examines.as_ref() == Some(&attempt.run) && !review.has_verdict() =>
            {
                without_verdict(job, review, "its reviewer", Action::Review(attempt.run.clone()))
            }
            _ => None,
        };
        Some(match call {
            Some(Call::User(need)) if need.kind == NeedKind::Review => {
                Call::User(Need { run: Some(attempt.run.clone()), ..need })
            }
            Some(call) => call,
            None => self.make(TaskMove::Review(attempt.run.clone())),
        })
    }

    /// For a task that is itself a review. None if it has accepted what it read.
    pub(super) fn at_own_verdict(&self) -> Option<Call> {
        let Self { job, attempt, .. } = *self;
        let opinion = attempt.opinion.as_ref().filter(|opinion| opinion.run == attempt.run)?;
        if attempt.is_approved() {
            return None;
        }
        let said = format!("this review {}", opinion.describe());
        if !attempt.is_refused() || job.policy.waits_for_person() || job.board().is_none() {
            return job.board().map(|_| self.object(said));
        }
        Some(match fix_as_task(job, attempt) {
            Fixing::Call(call) => call,
            Fixing::Done => {
                self.make(TaskMove::Retry { run: attempt.run.clone(), onto_branch: true })
            }
            Fixing::GivenUp(reason, seq) => self.object_since(format!("{reason}, {said}"), seq),
        })
    }
}

/// Whether a verdict or a retry has made this review of no use.
pub(super) fn is_overtaken(job: &Job, part: &str, review: &Attempt) -> bool {
    let reviewed = part.strip_prefix(PREFIX).and_then(|part| job.attempts.get(part));
    reviewed.is_some_and(|attempt| {
        review.examines.as_ref() != Some(&attempt.run)
            || matches!(attempt.state, RunState::Accepted | RunState::Rejected)
    })
}
