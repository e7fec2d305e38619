//! All that the daemon keeps about a run.

use super::{
    request::{Idempotency, Part},
    slots::{Full, Slot},
};
use cwctl_git::Scope;
use cwctl_protocol::{
    CheckpointId, RunId, build,
    lease::Lease,
    status::{Kind, Mode, State, Status},
    text::command_excerpt,
};
use serde::{Deserialize, Serialize};

/// Names an environment in the vault, and says nothing of its content.
pub type Token = String;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub format_version: u32,
    pub status: Status,
    /// Kept with its holder, so that both are committed in one append.
    pub lease: Option<Scope>,
    /// The pending checkpoint that it waits for.
    pub awaits: Option<CheckpointId>,
    pub lacks_environment: bool,
    /// The run that its provider turned away, which is why this one is held.
    pub login_failure: Option<RunId>,
    /// How that run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_failure: Option<cwctl_protocol::status::Failure>,
    /// Names its environment in the vault, until it has started.
    pub environment: Option<Token>,
    /// What it counts as under the limits, until no process of it is left.
    pub slot: Option<Slot>,
    pub awaits_slot: Option<Full>,
    pub wants_lease: Option<Scope>,
    pub stop_requested: bool,
    /// The event that ended it.
    pub ended_seq: Option<u64>,
    pub idempotency: Option<Idempotency>,
    /// None if this is it.
    pub first_attempt: Option<RunId>,
    /// The attempt that this chore is for.
    pub chore_of: Option<RunId>,
    pub attached_to: Option<RunId>,
    pub part: Option<Part>,
    /// The checkout that it must leave alone: the one it reads, or its worktree's parent.
    pub watches: Option<Scope>,
    /// A writer held that checkout meanwhile.
    pub is_shared: bool,
    /// How much of its keeper's news of the worktree is committed.
    pub news_heard: usize,
    pub notices_heard: u64,
    /// The latest `run.matched`.
    pub matched_seq: u64,
    pub has_end_hook: bool,
    pub end_hook_is_due: bool,
}

impl Record {
    pub fn id(&self) -> &RunId {
        &self.status.id
    }

    pub fn first_attempt(&self) -> &RunId {
        self.first_attempt.as_ref().unwrap_or(self.id())
    }

    /// The attempt in whose worktree a chore or a hold works.
    pub fn serves(&self) -> Option<&RunId> {
        self.chore_of.as_ref().or(self.attached_to.as_ref())
    }

    /// Queued, with no keeper yet.
    pub fn is_held(&self) -> bool {
        self.awaits_slot.is_some() || self.awaits_more()
    }

    fn awaits_more(&self) -> bool {
        self.awaits.is_some() || self.lacks_environment || self.wants_lease.is_some()
    }

    pub fn awaits_only_slot(&self) -> bool {
        self.awaits_slot.is_some() && !self.awaits_more()
    }

    /// When this changes, another run may be able to go, or an environment be forgotten.
    pub fn queue_standing(&self) -> impl PartialEq + use<> {
        (self.slot.is_some(), self.lease.is_some(), self.awaits_more(), self.environment.is_some())
    }

    /// Whether it is of a kind that takes a verdict.
    pub fn awaits_review(&self) -> bool {
        let Status { kind, mode, .. } = self.status;
        (kind == Kind::Agent || (kind == Kind::Command && mode == Mode::Write))
            && self.part.as_ref().is_none_or(|it| !it.is_aside)
    }

    /// How many messages are stored for its keeper.
    pub fn posted(&self) -> u64 {
        self.status.messages.last().filter(|_| self.status.steerable).map_or(0, |last| last.id)
    }

    /// Nothing of it can still be running.
    pub fn is_settled(&self) -> bool {
        self.status.state.has_ended() && self.status.state != State::Unknown
    }

    pub fn held_lease(&self) -> Option<Lease> {
        let work = match &self.status.command {
            Some(command) => {
                let words = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
                format!("{}: {}", self.status.kind, command_excerpt(&words, 60))
            }
            None => format!("task {}", self.status.task_id),
        };
        Some(build!(Lease {
            path: self.lease.as_ref()?.path.clone(),
            holder: format!("run {} ({work})", self.id()),
            run: Some(self.id().clone()),
            stale: self.status.state == State::Unknown,
            since: self.status.created_at,
        }))
    }
}
