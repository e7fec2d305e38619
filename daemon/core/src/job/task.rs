//! One task of a job, and what it calls for next. Boards, handoffs and goals all go by these rules.

use super::{Attempt, Gate, Job, TaskMove, Trouble, handoff::VERIFIER};
use crate::{
    State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{
    ErrorKind, Sha256,
    status::{Claim, FailureClass, FailureKind, State as RunState},
    text::count,
};
use serde::{Deserialize, Serialize};

/// So many turns of a goal in a row may change nothing.
const IDLE_TURNS: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The name of its attempts. A task that an amendment changes gets a new one.
    pub part: String,
    pub id: String,
    /// The list gave it that id, which is not just its number.
    pub has_own_id: bool,
    pub title: String,
    /// The digest of all that the list says of it.
    pub definition: Sha256,
    /// Where it stands in the list, or 0 if it is no longer there.
    pub line: usize,
    /// It was done before the job began.
    pub is_ticked: bool,
    /// The places of its prerequisites among the job's tasks.
    pub after: Vec<usize>,
    pub wave: usize,
    pub role: Option<String>,
    pub candidate: Option<String>,
    pub files: Vec<String>,
    pub check: Option<String>,
}

/// What a task calls for.
pub(super) enum Call {
    /// Its work has passed, and is where it is to be.
    Done,
    /// It waits for a prerequisite, or for a run that is going.
    Patience,
    Move(TaskMove),
    User(Need),
}

impl Task {
    pub fn attempt<'a>(&self, job: &'a Job) -> Option<&'a Attempt> {
        job.attempts.get(&self.part)
    }

    /// Whether the tasks that come after it can build on its work.
    pub fn is_complete(&self, job: &Job) -> bool {
        self.is_ticked || self.attempt(job).is_some_and(|attempt| attempt.commit.is_some())
    }

    pub(super) fn calls_for(&self, job: &Job, state: &State) -> Call {
        if self.is_complete(job) {
            return Call::Done;
        }
        let Some(attempt) = self.attempt(job) else {
            let is_free = self.after.iter().all(|&place| job.tasks[place].is_complete(job));
            return if is_free { Call::Move(TaskMove::Start) } else { Call::Patience };
        };
        let latest = Latest { job, state, attempt };
        if let Some(trouble) = job.trouble(&self.part) {
            return latest.after_trouble(trouble);
        }
        let run = attempt.run.clone();
        match attempt.state {
            RunState::Queued | RunState::Running => Call::Patience,
            RunState::Unknown => Call::User(attempt.recovery()),
            RunState::Accepted if job.board().is_some() => Call::Move(TaskMove::Integrate(run)),
            RunState::Accepted => Call::Done,
            RunState::Rejected => {
                let action = if job.policy.continues {
                    Action::Resume(job.name())
                } else {
                    Action::Retry(run)
                };
                latest.ask(attempt.need(NeedKind::Rejected, attempt.ending(), action), attempt.seq)
            }
            _ if attempt.question.is_some() => {
                let question = attempt.question.clone().unwrap_or_default();
                // Its run may have ended long after the question was asked.
                latest
                    .ask(Need { seq: attempt.seq, ..Need::to_answer(&run, &question) }, attempt.seq)
            }
            _ if attempt.claim == Claim::Blocked => {
                let action = match job.policy.continues {
                    true => Action::ReadAndResume(run, job.name()),
                    false => Action::ReadAndRetry(run),
                };
                latest.ask(
                    attempt.need(NeedKind::Blocked, "its worker says that it is blocked", action),
                    attempt.seq,
                )
            }
            RunState::FinishedUnreviewed => latest.at_gates(),
            _ => latest.after_failure(),
        }
    }
}

/// The latest attempt at a task, which has ended.
struct Latest<'a> {
    job: &'a Job,
    state: &'a State,
    attempt: &'a Attempt,
}

impl Latest<'_> {
    fn at_gates(&self) -> Call {
        let Self { job, attempt, .. } = *self;
        let run = &attempt.run;
        let mut passed_seq = attempt.seq;
        for gate in &job.policy.gates {
            let objection = match gate {
                Gate::Person => Some(match attempt.known_doubts() {
                    Some(doubts) => format!("it awaits your review: {doubts}"),
                    None => "it awaits your review".to_owned(),
                }),
                Gate::Claim if attempt.claim == Claim::Ready => None,
                Gate::Claim => Some("its report does not claim to be ready".to_owned()),
                Gate::Evidence => attempt.doubts(false),
                Gate::Check => attempt.doubts(true),
                Gate::Verifier => {
                    // The verifier of an earlier turn says nothing of this one, but is waited for.
                    let verifier = job.attempts.get(VERIFIER).filter(|verifier| {
                        verifier.run.number() > run.number() || !verifier.state.has_ended()
                    });
                    match verifier
                        .map(|verifier| (verifier, Aside::of(job, verifier, "its verifier")))
                    {
                        None | Some((_, Aside::ToBeRepeated)) => {
                            return Call::Move(TaskMove::Verify(run.clone()));
                        }
                        Some((_, Aside::Going)) => return Call::Patience,
                        Some((_, Aside::Needs(need))) => return Call::User(*need),
                        Some((verifier, Aside::Finished)) if verifier.claim != Claim::Ready => {
                            return self.try_again();
                        }
                        Some((verifier, Aside::Finished)) => passed_seq = verifier.seq,
                    }
                    None
                }
            };
            if let Some(objection) = objection {
                let action = match job.policy.continues {
                    true => Action::AcceptOrResume(run.clone(), job.name()),
                    false => Action::Review(run.clone()),
                };
                return self.ask(attempt.need(NeedKind::Review, objection, action), passed_seq);
            }
        }
        match job.board() {
            Some(_) => {
                Call::Move(TaskMove::Accept { run: run.clone(), tree: attempt.tree.clone() })
            }
            None => Call::Done,
        }
    }

    fn after_failure(&self) -> Call {
        let Self { job, attempt, .. } = *self;
        let is_resumed = attempt.seq < job.resumed_seq && job.policy.retries_on_resume(attempt);
        let has_new_plan = attempt.failure_kind() == Some(FailureKind::PlanChanged)
            && attempt.checkpoint.as_ref() != Some(&job.checkpoint.id);
        let lacked_terms = attempt.failure_class() == Some(FailureClass::UsageLimit)
            && job.board().is_some_and(|board| attempt.run.number() <= board.amended.at_limits);
        if is_resumed || has_new_plan || lacked_terms || job.policy.retries_unasked(attempt) {
            return self.try_again();
        }
        let (run, ending) = (attempt.run.clone(), attempt.ending());
        let resume = attempt.after_its_failure(Action::Resume(job.name()));
        Call::User(if job.is_direct() {
            attempt.need(NeedKind::Failed, ending, attempt.after_its_failure(Action::Retry(run)))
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
        } else if attempt.failure_class().is_some() {
            attempt.need(NeedKind::Failed, ending, resume)
        } else if attempt.state == RunState::Stopped {
            attempt.need(NeedKind::Stopped, ending, Action::RetryOrResume(run, job.name()))
        } else {
            attempt.need(NeedKind::Failed, ending, Action::RetryOrMend(run))
        })
    }

    /// For a task whose last move failed.
    fn after_trouble(&self, trouble: &Trouble) -> Call {
        let Self { job, attempt, .. } = *self;
        let run = attempt.run.clone();
        let mut need = Need { run: Some(run.clone()), ..trouble_need(job, trouble) };
        match (trouble.error.kind, job.board()) {
            (ErrorKind::Conflict, Some(board)) if attempt.state == RunState::Accepted => {
                if attempt.tries() < job.policy.attempts {
                    return Call::Move(TaskMove::Retry { run, onto_branch: true });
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

    /// Puts a need to the user. In a conversation that goes on, a resume after the event `since` is the answer.
    fn ask(&self, need: Need, since: u64) -> Call {
        if self.job.policy.continues && since < self.job.resumed_seq {
            self.try_again()
        } else {
            Call::User(need)
        }
    }

    fn try_again(&self) -> Call {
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
        Call::Move(TaskMove::Retry { run: attempt.run.clone(), onto_branch: false })
    }
}

/// Where a run stands that only serves the work, such as a summary or a verifier.
pub(super) enum Aside {
    Going,
    Finished,
    ToBeRepeated,
    Needs(Box<Need>),
}

impl Aside {
    /// `what` names the run in a message.
    pub(super) fn of(job: &Job, attempt: &Attempt, what: &str) -> Self {
        match attempt.state {
            RunState::Queued | RunState::Running => Self::Going,
            RunState::Unknown => Self::Needs(Box::new(attempt.recovery())),
            RunState::FinishedUnreviewed => Self::Finished,
            _ if attempt.seq < job.resumed_seq => Self::ToBeRepeated,
            // It is repeated once the job has a budget again.
            _ if attempt.failure_kind() == Some(FailureKind::Budget) => Self::ToBeRepeated,
            _ => Self::Needs(Box::new(attempt.need(
                NeedKind::Failed,
                format!("{what} did not finish: {}", attempt.ending()),
                attempt.after_its_failure(Action::Resume(job.name())),
            ))),
        }
    }
}

pub(super) fn is_budget_spent(job: &Job, state: &State) -> bool {
    state.groups.get(&job.id).is_some_and(|group| group.terms.is_spent)
}

/// The need of a failed move that a resume tries again.
pub(super) fn trouble_need(job: &Job, Trouble { error, seq }: &Trouble) -> Need {
    let action = Action::Hint(error.hint.clone(), Some(Box::new(Action::Resume(job.name()))));
    Need::new(NeedKind::MoveFailed(error.kind), &error.message, action, *seq)
}
