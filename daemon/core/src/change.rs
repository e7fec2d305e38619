//! What the journal records.

use crate::{
    checkpoint::PendingCheckpoint,
    environment::EnvironmentRef,
    group::{Members, Terms},
    job::Job,
    run::Run,
    schedule::StoredSchedule,
};
use cwctl_protocol::{checkpoint::Checkpoint, event::Event, queue::Limits};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One event, with the change that it made to the state.
#[derive(Clone, Debug)]
pub struct Entry {
    pub event: Event,
    pub change: Change,
}

/// A change carries its whole record, so a later one makes up for an earlier one that was damaged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Run(Arc<Run>),
    RunPruned(u64),
    CheckpointPending(Arc<PendingCheckpoint>),
    CheckpointResolved(Arc<Checkpoint>),
    Limits(Limits),
    /// The members follow from the changes of their own runs. They are here only for a group that
    /// comes back from the archive.
    Group {
        name: String,
        terms: Terms,
        #[serde(rename = "roll")]
        members: Option<Box<Members>>,
    },
    GroupPruned(String),
    Schedule(Arc<StoredSchedule>),
    ScheduleRemoved(String),
    Job(Arc<Job>),
    JobPruned(String),
    /// A cursor from before the event `oldest` says no more than no cursor does, and is dropped.
    Acknowledged {
        consumer: String,
        cursor: u64,
        oldest: u64,
    },
    /// An environment that is kept under a name, or no longer is.
    Deposit(String, Option<EnvironmentRef>),
    /// The event changes no record.
    Nothing,
}
