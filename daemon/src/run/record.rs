//! All that the daemon keeps about a run.

use super::request::Idempotency;
use crate::checkout::Scope;
use cwctl_protocol::{
    CheckpointId, RunId, build,
    lease::Lease,
    run::Attention,
    status::{State, Status},
    text::excerpt,
};
use serde::{Deserialize, Serialize};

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
    pub stop_requested: bool,
    /// The event that ended it.
    pub ended_seq: Option<u64>,
    pub idempotency: Option<Idempotency>,
    /// None if this is it.
    pub first_attempt: Option<RunId>,
    /// The attempt that this chore is for.
    pub chore_of: Option<RunId>,
    /// The checkout that it must leave alone: the one it reads, or its worktree's parent.
    pub watches: Option<Scope>,
    /// A writer held that checkout meanwhile.
    pub is_shared: bool,
    /// How much of its keeper's news of the worktree is committed.
    pub news_heard: usize,
}

impl Record {
    pub fn id(&self) -> &RunId {
        &self.status.id
    }

    pub fn first_attempt(&self) -> &RunId {
        self.first_attempt.as_ref().unwrap_or(self.id())
    }

    /// Queued, with no keeper yet.
    pub fn is_held(&self) -> bool {
        self.awaits.is_some() || self.lacks_environment
    }

    /// Nothing of it can still be running.
    pub fn is_settled(&self) -> bool {
        self.status.state.has_ended() && self.status.state != State::Unknown
    }

    pub fn held_lease(&self) -> Option<Lease> {
        let work = match &self.status.command {
            Some(command) => format!("{}: {}", self.status.kind, excerpt(&command.join(" "), 60)),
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

    pub fn attention(&self) -> Option<Attention> {
        let message = self.status.held.clone().filter(|_| self.lacks_environment)?;
        Some(build!(Attention { run: self.id().clone(), kind: "environment-lost".into(), message }))
    }
}
