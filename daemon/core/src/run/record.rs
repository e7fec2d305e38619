//! All that the daemon keeps about a run.

use super::{KeeperPause, MachineWait, Stall, Takeover};
use crate::{
    environment::EnvironmentRef,
    lease::Scope,
    queue::{Limit, Place, Slot},
};
use cwctl_protocol::{
    CheckpointId, ObjectId, RunId, Sha256,
    review::Verdict,
    status::{Failure, Kind, Mode, State as RunState, Status, Warning, WarningKind},
};
use serde::{Deserialize, Serialize, Serializer};

/// The `formatVersion` of a status.
pub const STATUS_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub format_version: u32,
    /// What the API shows of it.
    #[serde(serialize_with = "without_output")]
    pub status: Status,
    pub lease: Option<Scope>,
    /// The lease that it waits for.
    pub wants_lease: Option<Scope>,
    /// What it counts as under the limits, until no process of it is left.
    pub slot: Option<Slot>,
    /// The limit that keeps it from that slot.
    pub awaits_slot: Option<Limit>,
    /// The machines that it may go to. Empty for a run that was given none, and so runs here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool: Vec<Place>,
    /// The machines of its pool that it has left, because they did not answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoids: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaits_machine: Option<MachineWait>,
    /// The pending checkpoint that it waits for.
    pub awaits: Option<CheckpointId>,
    /// For its keeper and its hooks.
    pub environment: Option<EnvironmentRef>,
    /// It waits for a resume to give it an environment.
    pub lacks_environment: bool,
    /// The other run that its provider turned away, which is why this one waits for a resume.
    pub login_failure: Option<RunId>,
    /// How that other run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_failure: Option<Failure>,
    pub stop_requested: bool,
    /// The event that ended it.
    pub ended_seq: Option<u64>,
    pub idempotency: Option<Idempotency>,
    /// The first attempt at this task. None when this run is the first.
    pub first_attempt: Option<RunId>,
    /// The attempt that this chore is for.
    pub chore_of: Option<RunId>,
    /// The run whose conversation this hold opens.
    pub attached_to: Option<RunId>,
    pub part: Option<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub examines: Option<Examination>,
    /// The accepted runs that wait with a failing test, and that this worker builds on or this chore lands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds_on: Vec<RunId>,
    /// The checkout that it must leave alone: the one it reads, or its worktree's parent.
    pub watches: Option<Scope>,
    /// A writer held that checkout while this run was going.
    pub is_shared: bool,
    /// How many of its keeper's changes to the worktree are committed.
    #[serde(rename = "newsHeard")]
    pub worktree_changes_heard: usize,
    /// How many of its keeper's notices are committed.
    pub notices_heard: u64,
    /// The latest `run.matched` event.
    pub matched_seq: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<KeeperPause>,
    /// The number of the latest pause after which it was given a slot.
    #[serde(default)]
    pub released_pause: u64,
    /// The number of the latest pause that the user has cut short.
    #[serde(default)]
    pub shortened_pause: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall: Option<Stall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Takeover>,
    /// It was started to answer the last attempt's question, and so is no retry.
    #[serde(default)]
    pub is_answer: bool,
    /// The verdicts with a note that later ones have replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_verdicts: Vec<Verdict>,
    pub has_end_hook: bool,
    pub end_hook_is_due: bool,
    /// The number of the latest report that this daemon has had from its keeper.
    #[serde(skip)]
    pub reports_heard: u64,
    /// What [`State::progress_count`] was when this run last made progress.
    #[serde(skip)]
    pub progressed_at: u64,
}

/// A command's output may be secret, and a stored record outlasts its logs.
fn without_output<S: Serializer>(status: &Status, serializer: S) -> Result<S::Ok, S::Error> {
    if status.kind != Kind::Command || status.progress.text.is_none() {
        return status.serialize(serializer);
    }
    let mut stored = status.clone();
    stored.progress.text = None;
    stored.serialize(serializer)
}

/// What a run does for a job. Its retries do the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    #[serde(rename = "workflow")]
    pub job: String,
    pub name: String,
    /// It only serves the work, as a summary or a check does, and takes no verdict.
    pub is_aside: bool,
}

/// What a run finds out about the work of an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Examination {
    /// It repeats the attempt's check, on the attempt's own files.
    Check(RunId),
    /// The same, for a verdict that is about to be given.
    CheckForVerdict(RunId),
    /// It checks the work as its board's branch would have it.
    MergedCheck(RunId),
    /// It reviews the work at this tree.
    Review(RunId, Option<ObjectId>),
}

impl Examination {
    pub fn attempt(&self) -> &RunId {
        let (Self::Check(run)
        | Self::CheckForVerdict(run)
        | Self::MergedCheck(run)
        | Self::Review(run, _)) = self;
        run
    }

    /// The attempt whose check is repeated.
    pub fn rechecked(&self) -> Option<&RunId> {
        match self {
            Self::Check(run) | Self::CheckForVerdict(run) => Some(run),
            Self::MergedCheck(_) | Self::Review(..) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: Sha256,
    /// The digest of the request as it was sent, to tell a repeat from a reused key.
    pub request: Sha256,
}

impl Run {
    pub fn id(&self) -> &RunId {
        &self.status.id
    }

    pub fn number(&self) -> u64 {
        self.status.id.number()
    }

    /// The latest event that changed it.
    pub fn version(&self) -> u64 {
        self.status.seq
    }

    pub fn first_attempt(&self) -> &RunId {
        self.first_attempt.as_ref().unwrap_or(self.id())
    }

    /// The attempt in whose worktree a chore, a hold or a repeated check works.
    pub fn serves(&self) -> Option<&RunId> {
        self.chore_of.as_ref().or(self.attached_to.as_ref()).or(self.rechecks())
    }

    /// The attempt whose check it repeats.
    pub fn rechecks(&self) -> Option<&RunId> {
        self.examines.as_ref()?.rechecked()
    }

    /// Whether it is queued, and has no keeper yet.
    pub fn is_held(&self) -> bool {
        self.awaits_slot.is_some() || self.awaits_more_than_a_slot()
    }

    pub(crate) fn awaits_more_than_a_slot(&self) -> bool {
        self.awaits.is_some() || self.lacks_environment || self.wants_lease.is_some()
    }

    /// The slot that it counts in now. A run that waits in the queue or is paused takes none.
    pub fn taken_slot(&self) -> Option<&Slot> {
        let is_released = self.pause.as_ref().is_some_and(|own| own.number == self.released_pause);
        let is_paused = self.status.pause.is_some() && !is_released;
        self.slot.as_ref().filter(|_| !self.is_held() && !is_paused)
    }

    /// The machines of its pool that it may be given now.
    pub fn open_places(&self) -> impl Iterator<Item = &Place> {
        self.pool.iter().filter(|place| !self.avoids.contains(&place.machine))
    }

    /// Whether its worker or its command is still to start.
    pub fn is_unstarted(&self) -> bool {
        match self.status.state {
            RunState::Unreachable => self.status.started_at.is_none(),
            state => state == RunState::Queued,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.status.state.has_ended()
    }

    /// Whether it has ended, and nothing of it can still be running.
    pub fn is_settled(&self) -> bool {
        self.has_ended() && self.status.state != RunState::Unknown
    }

    /// Whether it is of a kind that takes a verdict.
    pub fn awaits_review(&self) -> bool {
        let Status { kind, mode, .. } = self.status;
        let does_work = kind == Kind::Agent || (kind == Kind::Command && mode == Mode::Write);
        does_work && self.examines.is_none() && self.part.as_ref().is_none_or(|part| !part.is_aside)
    }

    /// The warning of discarded work that the user has neither restored nor accepted. A retry takes it over.
    pub fn unsettled_loss(&self) -> Option<&Warning> {
        let Status { state, retried_by, warnings, .. } = &self.status;
        let loss = warnings.iter().find(|warning| warning.kind == WarningKind::WorkDiscarded);
        loss.filter(|_| *state != RunState::Accepted && retried_by.is_none())
    }

    /// How many messages are stored for its keeper.
    pub fn posted_messages(&self) -> u64 {
        match self.status.messages.last() {
            Some(last) if self.status.steerable => last.id,
            _ => 0,
        }
    }
}
