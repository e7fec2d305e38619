//! One task of a job, and what it calls for next. Boards, handoffs and goals all go by these rules.

use super::{
    Attempt, Cause, Job, Move, TaskMove, Trouble, board, contest, gates::Latest, merge_queue,
};
use crate::{
    State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{
    Sha256,
    status::{FailureKind, State as RunState},
};
use serde::{Deserialize, Serialize};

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
    /// The machines that it may run on. Empty for those of its job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on: Vec<String>,
    pub files: Vec<String>,
    pub check: Option<String>,
    /// Its words say that it leaves a test failing.
    #[serde(default)]
    pub is_test_first: bool,
    /// One for each competing attempt. Empty for a single attempt on the board's model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<Worker>,
    /// One of its workers cannot read the planner's conversation, and gets a summary of it.
    #[serde(default)]
    pub needs_summary: bool,
    /// None for a task of the task list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// Who takes an attempt. What is None is the board's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Worker {
    pub agent: Option<String>,
    pub model: Option<String>,
}

/// What a task, or a board as a whole, calls for.
pub(super) enum Call {
    /// Its work has passed, and is where it is to be.
    Done,
    /// Its work has passed every gate but a person's, and has no verdict yet.
    Passed,
    /// It waits for a prerequisite, or for a run that is going.
    Patience,
    Move(Move),
    User(Need),
}

impl Task {
    /// Of competing attempts, the one that best stands for the task.
    pub fn attempt<'a>(&self, job: &'a Job) -> Option<&'a Attempt> {
        self.entries(job).map(|(_, attempt)| attempt).min_by_key(|attempt| contest::rank(attempt))
    }

    /// Whether its work is on the board's branch, or was done before.
    pub fn is_complete(&self, job: &Job) -> bool {
        self.is_ticked || self.entries(job).any(|(_, attempt)| attempt.commit.is_some())
    }

    /// Who takes the attempt that has this part.
    pub fn worker_of(&self, part: &str) -> Option<&Worker> {
        self.workers.get(self.parts().position(|own| own == part)?)
    }

    pub(super) fn calls_for(&self, job: &Job, state: &State) -> Call {
        if self.is_complete(job) {
            return Call::Done;
        }
        let standing =
            if self.is_contested() { self.chosen(job) } else { self.entries(job).next() };
        let (part, attempt) = match standing {
            Some(standing) => standing,
            None if self.is_contested() => return contest::calls_for(job, state, self),
            None => return self.start(job, &self.part),
        };
        let latest = Latest { job, state, task: self, part: &part, attempt };
        match latest.calls_for() {
            Call::Passed => latest.after_gates(),
            call => call,
        }
    }

    /// Whether all that it comes after is there to build on.
    pub(super) fn is_free(&self, job: &Job) -> bool {
        let mut before = self.after.iter().map(|&place| &job.tasks[place]);
        before.all(|task| task.is_complete(job) || task.is_parked(job))
    }

    /// For an attempt that has not begun.
    pub(super) fn start(&self, job: &Job, part: &str) -> Call {
        if !self.is_free(job) || merge_queue::awaits_target(job, self) {
            return Call::Patience;
        }
        let summary = self.needs_summary.then(|| job.attempts.get(&board::summary_part(job)));
        let aside = summary.map(|summary| {
            summary.map(|run| Aside::of(job, run, "the summary of the conversation"))
        });
        let action = match aside {
            None | Some(Some(Aside::Finished)) => TaskMove::Start,
            Some(None | Some(Aside::ToBeRepeated)) => TaskMove::Summarise,
            Some(Some(Aside::Going)) => return Call::Patience,
            Some(Some(Aside::Needs(need))) => return Call::User(*need),
        };
        Call::Move(Move::Task { part: part.to_owned(), seq: 0, action })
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
            RunState::Queued | RunState::Running | RunState::Unreachable => Self::Going,
            RunState::Unknown => Self::Needs(Box::new(attempt.recovery())),
            RunState::FinishedUnreviewed => Self::Finished,
            _ if attempt.seq < job.resumed_seq => Self::ToBeRepeated,
            // It is repeated once the job has a budget again.
            _ if attempt.failure_kind() == Some(FailureKind::Budget) => Self::ToBeRepeated,
            _ => Self::Needs(Box::new(attempt.need(
                if attempt.holds_queue() && job.board().is_some() {
                    NeedKind::LoginFailed
                } else {
                    NeedKind::Failed
                },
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
