//! The one way into the core.

use crate::{
    Effect, Entry, Key, Recalled, State,
    checkpoint::{self, CheckpointCommand},
    group::{self, GroupCommand},
    inbox::{self, InboxCommand},
    job::{self, JobCommand},
    lifecycle::{self, DaemonMode, LifecycleCommand},
    queue::{self, QueueCommand},
    run::{self, Run, RunCommand},
    schedule::{self, ScheduleCommand, StoredSchedule},
    transaction::Transaction,
};
use cwctl_protocol::{Error, RunId, queue::Resumed};
use jiff::Timestamp;
use std::{mem, sync::Arc};

/// Something that a caller asks for, or that an effect has found out.
///
/// A command that was worked out from a snapshot carries that snapshot's [`State::seq`] as `seen`.
/// It is refused as [`Refusal::Stale`] if its record has changed since.
#[derive(Clone, Debug)]
pub enum Command {
    Run(RunCommand),
    Queue(QueueCommand),
    Group(String, GroupCommand),
    Job(String, JobCommand),
    Schedule(String, ScheduleCommand),
    Checkpoint(CheckpointCommand),
    Inbox(InboxCommand),
    Lifecycle(LifecycleCommand),
}

/// What the sender of a command learns, beyond the next state.
#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    /// The run that was admitted, or the earlier one that the command repeats.
    Run(RunId),
    /// The job that was opened, or the earlier one that the command repeats.
    Job(String),
    /// The runs that were asked to stop.
    Stopping(Vec<RunId>),
    Resumed(Resumed),
    /// The schedule as the command left it.
    Schedule(Arc<StoredSchedule>),
}

/// Why a command changes nothing.
#[derive(Clone, Debug)]
pub enum Refusal {
    Error(Error),
    /// The record has changed since the version that the command saw. Look again, and send a new one.
    Stale,
    /// The core needs this record from the archive. Add it to [`Recalled`], and decide again.
    Recall(Key),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub type Decided<T> = Result<T, Refusal>;

/// All that follows from one command. Nothing of it may be shown or done until `entries` are durable.
pub struct Decision {
    pub state: State,
    /// For the journal, which must commit all of them or none.
    pub entries: Vec<Entry>,
    /// The runs whose status has changed, if only by progress, which is not journalled.
    pub changed_runs: Vec<Arc<Run>>,
    pub effects: Vec<Effect>,
    pub reply: Reply,
}

pub fn decide(
    state: &State,
    recalled: &Recalled,
    command: &Command,
    now: Timestamp,
) -> Decided<Decision> {
    let mut transaction = Transaction::new(state, recalled, now);
    let tx = &mut transaction;
    let reply = match command {
        Command::Run(command) => run::decide(tx, command),
        Command::Queue(command) => queue::decide(tx, command),
        Command::Group(name, command) => group::decide(tx, name, command),
        Command::Job(id, command) => job::decide(tx, id, command),
        Command::Schedule(id, command) => schedule::decide(tx, id, command),
        Command::Checkpoint(command) => checkpoint::decide(tx, command),
        Command::Inbox(command) => inbox::decide(tx, command),
        Command::Lifecycle(command) => lifecycle::decide(tx, command),
    }?;
    if state.mode != DaemonMode::Starting {
        follow_up(tx)?;
    }
    Ok(transaction.into_decision(reply))
}

/// Works out what a change means for all other work, until nothing more follows.
fn follow_up(tx: &mut Transaction) -> Decided<()> {
    if tx.state.mode == DaemonMode::CatchingUp {
        lifecycle::catch_up(tx)?;
    }
    loop {
        // Groups come first, so that a spent budget starts no one.
        if let Some(name) = tx.due.groups.pop_first() {
            group::advance(tx, &name)?;
        } else if mem::take(&mut tx.due.queue) {
            queue::advance(tx)?;
        } else if mem::take(&mut tx.due.jobs) {
            job::advance_all(tx)?;
        } else {
            return Ok(());
        }
    }
}
