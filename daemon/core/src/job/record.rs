//! All that the daemon keeps about a job.

use super::{Attempt, Board, Handoff, Policy, Task, merge_queue, reviews};
use crate::{
    environment::{EnvironmentRef, is_available},
    need::JobName,
    run::{Idempotency, Part, Run},
};
use cwctl_protocol::{
    CheckpointId, Error, RunId,
    budget::Budget,
    checkpoint::Checkpoint,
    limits,
    run::Start,
    status::{Usage, Warning},
};
use imbl::OrdMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// Where a trouble is filed that belongs to no one task.
pub const WHOLE_JOB: &str = "";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: String,
    pub created_at: Timestamp,
    pub changed_at: Timestamp,
    pub checkpoint: Pin,
    pub cwd: PathBuf,
    /// The checkout that `cwd` is in.
    pub top: PathBuf,
    /// What each of its runs is started with. The budget is that of the whole job.
    pub options: Arc<Start>,
    pub idempotency: Option<Idempotency>,
    pub environment: Option<EnvironmentRef>,
    /// The event that told of a move which it cannot make for lack of an environment.
    pub stranded_seq: Option<u64>,
    pub control: Control,
    /// The latest resume. What had held a task up before this event no longer does.
    pub resumed_seq: u64,
    /// The runs that are to be stopped.
    pub halt: Vec<RunId>,
    pub tasks: Arc<[Task]>,
    pub policy: Policy,
    /// The latest attempt of each part. They follow from the runs' own changes.
    pub attempts: OrdMap<String, Attempt>,
    /// The moves that have failed, by part.
    pub troubles: BTreeMap<String, Trouble>,
    pub warnings: Vec<Warning>,
    /// The state that an event last told of.
    pub announced: String,
    /// It makes no more moves, has no environment, and may be archived.
    pub is_closed: bool,
    pub kind: JobKind,
    /// The latest event that changed it since it was read from the disk, not counting its attempts.
    #[serde(skip)]
    pub version: u64,
}

/// How a job is prepared, and where its work goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobKind {
    Board(Box<Board>),
    Handoff(Box<Handoff>),
}

impl Default for JobKind {
    fn default() -> Self {
        Self::Board(Box::default())
    }
}

/// A checkpoint, and where its folder was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub id: CheckpointId,
    pub dir: PathBuf,
}

impl From<&Checkpoint> for Pin {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { id: checkpoint.id.clone(), dir: checkpoint.dir.clone() }
    }
}

/// What the user has last asked of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Control {
    #[default]
    Going,
    Paused,
    Stopped,
}

/// A move that failed. It is not tried again until the user acts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trouble {
    pub error: Error,
    pub seq: u64,
}

impl Job {
    pub fn board(&self) -> Option<&Board> {
        match &self.kind {
            JobKind::Board(board) => Some(board),
            JobKind::Handoff(_) => None,
        }
    }

    pub fn handoff(&self) -> Option<&Handoff> {
        match &self.kind {
            JobKind::Board(_) => None,
            JobKind::Handoff(handoff) => Some(handoff),
        }
    }

    /// For code that is only ever given a board.
    pub fn the_board(&self) -> &Board {
        self.board().expect("the job is a board")
    }

    pub fn the_board_mut(&mut self) -> &mut Board {
        let JobKind::Board(board) = &mut self.kind else { unreachable!("the job is a board") };
        board
    }

    /// For code that is only ever given a handoff.
    pub fn the_handoff(&self) -> &Handoff {
        self.handoff().expect("the job is a handoff")
    }

    pub fn the_handoff_mut(&mut self) -> &mut Handoff {
        let JobKind::Handoff(handoff) = &mut self.kind else {
            unreachable!("the job is a handoff")
        };
        handoff
    }

    /// The first word of its events and of its methods.
    pub fn noun(&self) -> &'static str {
        if self.board().is_some() { "plan" } else { "handoff" }
    }

    pub fn name(&self) -> JobName {
        JobName { noun: self.noun(), id: self.id.clone() }
    }

    /// As in `cwctl plan resume p-bcdfgh`.
    pub fn command(&self, verb: &str) -> String {
        self.name().command(verb)
    }

    /// Whether it is a handoff that makes one attempt, and leaves any retry to the user.
    pub fn is_direct(&self) -> bool {
        self.handoff().is_some() && !self.policy.continues
    }

    /// The branch that it has made, or will make.
    pub fn branch(&self) -> Option<&str> {
        match &self.kind {
            JobKind::Board(board) => Some(&board.branch),
            JobKind::Handoff(handoff) => {
                handoff.branch.as_deref().or(handoff.wanted_branch.as_deref())
            }
        }
    }

    pub fn part(&self, name: &str, is_aside: bool) -> Part {
        Part { job: self.id.clone(), name: name.to_owned(), is_aside }
    }

    /// The options that all of its runs have in common.
    pub fn options_for(&self, task: &str) -> Start {
        let mut start = Start::clone(&self.options);
        start.task_id = Some(task.to_owned());
        start.on = self.machines_for(task);
        start.group = Some(self.id.clone());
        start.budget = self.options.budget.filter(|_| !self.shares_budget());
        start
    }

    /// The machines for the runs of the task with this id, if it or the job names any.
    pub fn machines_for(&self, task: &str) -> Option<Vec<String>> {
        let own = self.tasks.iter().find(|own| own.id == task && !own.on.is_empty());
        own.map(|task| task.on.clone()).or(self.options.on.clone())
    }

    /// A direct handoff with no reviewer does not, since its budget is each attempt's own.
    pub fn shares_budget(&self) -> bool {
        !self.is_direct() || self.policy.reviewer.is_some()
    }

    /// The budget of its group.
    pub fn shared_budget(&self) -> Option<Budget> {
        self.options.budget.filter(|_| self.shares_budget())
    }

    pub fn task_with_part(&self, part: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.has_part(part))
    }

    /// The runs that are going, and whose work nobody wants any more.
    pub(super) fn superfluous(&self) -> Vec<&Attempt> {
        let going = self.attempts.iter().filter(|(_, attempt)| !attempt.state.has_ended());
        let is_unwanted = |(part, attempt): &(&String, &Attempt)| {
            self.halt.contains(&attempt.run)
                || reviews::is_overtaken(self, part, attempt)
                || merge_queue::is_overtaken(self, part, attempt)
        };
        let mut unwanted = Vec::from_iter(going.filter(is_unwanted).map(|(_, attempt)| attempt));
        for task in
            self.tasks.iter().filter(|task| task.is_contested() && task.winner(self).is_some())
        {
            let losers = task.losers(self).into_iter().map(|(_, attempt)| attempt);
            unwanted.extend(losers.chain(task.reviews(self)).filter(|run| !run.state.has_ended()));
        }
        unwanted
    }

    /// The setup that the job was given. A blank one stands for none, whatever the settings have.
    pub fn own_setup(&self) -> Option<String> {
        self.options.setup.clone().filter(|setup| !setup.trim().is_empty())
    }

    /// Takes in the latest record of one of its runs.
    pub fn note(&mut self, run: &Run) {
        if let Some(part) = &run.part {
            self.attempts.entry(part.name.clone()).or_default().note(run);
        }
    }

    pub fn usage(&self) -> Usage {
        let mut sum = Usage::default();
        for attempt in self.attempts.values() {
            sum += &attempt.total_usage();
        }
        sum
    }

    pub fn going(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values().filter(|attempt| !attempt.state.has_ended())
    }

    /// None once the part's attempt has changed.
    pub fn trouble(&self, part: &str) -> Option<&Trouble> {
        let trouble = self.troubles.get(part)?;
        self.attempts.get(part).is_none_or(|attempt| attempt.seq < trouble.seq).then_some(trouble)
    }

    /// Whether it would need a resume before its next move.
    pub fn lacks_environment(&self) -> bool {
        !self.is_closed && self.control != Control::Stopped && !is_available(&self.environment)
    }

    pub(super) fn set_environment(&mut self, environment: &EnvironmentRef) {
        self.environment = Some(environment.clone());
        self.stranded_seq = None;
    }

    /// Keeps one warning of each kind and text.
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) && self.warnings.len() < limits::PAGE_ITEMS {
                self.warnings.push(warning);
            }
        }
    }
}
