//! What boards and handoffs share. Each is a record in the journal, from which a pure function
//! derives its state and its next move. A driver makes that move, and asks again.

mod attempt;
mod board;
mod calls;
mod doubt;
mod drive;
mod handoff;
mod registry;
mod request;

pub use attempt::Attempt;
pub use drive::Driving;
pub use registry::{Snapshot, Subject, is_workflow_id};
pub use request::{
    default_to_planner, has_stand_in_provider, new_branch, settle_options, stand_in_for_planner,
    uncommitted,
};

use self::{board::Board, handoff::Handoff};
use super::state::{
    group::{BOARD_PREFIX, HANDOFF_PREFIX},
    live::Live,
    record::{Record, Token},
    request::{Idempotency, Part},
    slots,
};
use cwctl_agents as agent;
use cwctl_git::Scope;
use cwctl_protocol::{
    CheckpointId, Environment, Error, RunId, build,
    checkpoint::Checkpoint,
    handoff::HandoffState,
    plan::PlanState,
    run::Start,
    status::{Usage, Warning},
    workflow::Need,
};
use cwctl_system::{files::FORMAT_VERSION, names::random_letters};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// Where a trouble is filed that is not one part's.
pub const WHOLE: &str = "";
/// How many a list has at most.
pub const LISTED: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    pub format_version: u32,
    pub id: String,
    pub created_at: Timestamp,
    pub changed_at: Timestamp,
    pub checkpoint: Pin,
    pub cwd: PathBuf,
    /// The checkout that `cwd` is in.
    pub top: PathBuf,
    /// What each of its runs is started with, but for the budget of the whole.
    pub options: Start,
    pub idempotency: Option<Idempotency>,
    pub environment: Option<Token>,
    pub control: Control,
    /// What had held a part up before this event no longer does.
    pub resumed_seq: u64,
    /// Runs that are to be stopped.
    pub halt: Vec<RunId>,
    /// By part.
    pub troubles: BTreeMap<String, Trouble>,
    /// Each part's latest. They follow from the runs' own changes, so starting one is one commit.
    pub attempts: BTreeMap<String, Attempt>,
    pub warnings: Vec<Warning>,
    /// The state that an event last told of.
    pub announced: String,
    /// It has no driver and no environment, and may be archived.
    pub is_closed: bool,
    pub kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Board(Box<Board>),
    Handoff(Box<Handoff>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub id: CheckpointId,
    pub dir: PathBuf,
}

impl From<&Checkpoint> for Pin {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { id: checkpoint.id.clone(), dir: checkpoint.dir.clone() }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Control {
    Going,
    Paused,
    Stopped,
}

/// A move that failed. It is not tried again until the parent acts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trouble {
    pub error: Error,
    pub seq: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Halt(Vec<RunId>),
    Announce(&'static str),
    Close,
    Board(board::Move),
    Handoff(handoff::Move),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Plan(PlanState),
    Handoff(HandoffState),
}

impl Phase {
    fn as_str(self) -> &'static str {
        match self {
            Self::Plan(state) => state.as_str(),
            Self::Handoff(state) => state.as_str(),
        }
    }
}

pub struct Standing {
    pub phase: Phase,
    pub next: Option<Move>,
    pub needs: Vec<Need>,
    /// Something is under way that will change it.
    pub is_busy: bool,
    /// Once it is not busy, it can be closed.
    pub is_over: bool,
}

impl Workflow {
    pub fn new(
        checkpoint: &Checkpoint,
        cwd: PathBuf,
        mut options: Start,
        env: &Environment,
        kind: Kind,
    ) -> Self {
        let prefix = if matches!(kind, Kind::Board(_)) { BOARD_PREFIX } else { HANDOFF_PREFIX };
        (options.checkpoint, options.idempotency_key, options.cwd) =
            (None, None, Some(cwd.clone()));
        options.owner = options.owner.or_else(|| agent::calling_session_id(env));
        Self {
            format_version: FORMAT_VERSION,
            id: format!("{prefix}{}", random_letters(6)),
            created_at: Timestamp::now(),
            changed_at: Timestamp::now(),
            checkpoint: checkpoint.into(),
            top: Scope::of(&cwd).path,
            cwd,
            options,
            idempotency: None,
            environment: None,
            control: Control::Going,
            resumed_seq: 0,
            halt: Vec::new(),
            troubles: BTreeMap::new(),
            attempts: BTreeMap::new(),
            warnings: Vec::new(),
            announced: String::new(),
            is_closed: false,
            kind,
        }
    }

    /// The first word of its events.
    pub fn noun(&self) -> &'static str {
        if matches!(self.kind, Kind::Board(_)) { "plan" } else { "handoff" }
    }

    /// As in `cwctl plan resume p-bcdfgh`.
    pub fn command(&self, verb: &str) -> String {
        let noun = if self.handoff().is_some_and(Handoff::is_goal) { "goal" } else { self.noun() };
        format!("cwctl {noun} {verb} {}", self.id)
    }

    /// The one that it has made, or will.
    pub fn branch(&self) -> Option<&str> {
        match &self.kind {
            Kind::Board(board) => Some(&board.branch),
            Kind::Handoff(handoff) => handoff.branch(),
        }
    }

    pub fn part(&self, name: &str, is_aside: bool) -> Option<Part> {
        Some(Part { workflow: self.id.clone(), name: name.to_owned(), is_aside })
    }

    /// Takes in the latest record of one of its runs.
    pub fn note(&mut self, record: &Record) {
        let Some(part) = &record.part else { return };
        self.attempts.entry(part.name.clone()).or_default().note(record);
    }

    pub fn usage(&self) -> Usage {
        let mut sum = Usage::default();
        self.attempts.values().for_each(|attempt| sum += &attempt.total_usage());
        sum
    }

    pub fn going(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values().filter(|attempt| !attempt.state.has_ended())
    }

    /// None once the part's attempt has changed.
    pub fn trouble(&self, part: &str) -> Option<&Trouble> {
        self.troubles
            .get(part)
            .filter(|it| self.attempts.get(part).is_none_or(|attempt| attempt.seq < it.seq))
    }

    pub fn is_spent(&self, live: &Live) -> bool {
        live.groups.get(&self.id).is_some_and(|group| group.terms.is_spent)
    }

    pub fn standing(&self, live: &Live, has_environment: bool) -> Standing {
        let mut standing = match &self.kind {
            Kind::Board(board) => board.survey(self, live),
            Kind::Handoff(handoff) => handoff.survey(self, live),
        };
        standing.is_busy |= self.going().next().is_some();
        standing.needs.extend(self.held_runs(live));
        if !self.is_closed && standing.next.take_if(|_| !has_environment).is_some() {
            let seq = self.attempts.values().map(|it| it.seq).max().unwrap_or_default();
            standing.needs.push(need(
                "environment-lost",
                "its environment was lost with the daemon",
                self.command("resume"),
                seq,
            ));
        }
        if standing.phase == Phase::Handoff(HandoffState::Active)
            || standing.phase == Phase::Handoff(HandoffState::Preparing)
        {
            standing.phase = if standing.needs.is_empty() {
                standing.phase
            } else {
                Phase::Handoff(HandoffState::Blocked)
            };
        }
        let halted = self.going().filter(|it| !it.is_stopping && self.halt.contains(&it.run));
        let (halted, state): (Vec<_>, _) =
            (halted.map(|it| it.run.clone()).collect(), standing.phase.as_str());
        standing.next = match standing.next.take() {
            _ if self.is_closed => None,
            _ if !halted.is_empty() => Some(Move::Halt(halted)),
            _ if state != self.announced => Some(Move::Announce(state)),
            None if standing.is_over && !standing.is_busy => Some(Move::Close),
            next => next,
        };
        standing.is_busy |= standing.next.is_some();
        standing
    }

    fn held_runs(&self, live: &Live) -> Vec<Need> {
        let record = |run: &RunId| live.runs.get(&run.number()).map(Arc::as_ref);
        let held = slots::needing_attention(live, self.going().filter_map(|it| record(&it.run)));
        let needs = held.into_iter().filter_map(|it| {
            let status = &record(&it.run)?.status;
            let remedy =
                it.remedy.filter(|_| it.kind == "blocked").unwrap_or(self.command("resume"));
            let mut need = need(&it.kind, it.message, remedy, status.seq);
            (need.task, need.run) = (Some(status.task_id.clone()), Some(it.run));
            Some(need)
        });
        needs.collect()
    }

    pub fn need_of(&self, Trouble { error, seq }: &Trouble) -> Need {
        let hint =
            if error.hint.is_empty() { String::new() } else { format!("{} Then: ", error.hint) };
        need(error.kind.as_str(), &error.message, hint + &self.command("resume"), *seq)
    }
}

pub fn need(kind: &str, message: impl Into<String>, remedy: String, seq: u64) -> Need {
    build!(Need { kind: kind.to_owned(), message: message.into(), remedy, seq })
}
