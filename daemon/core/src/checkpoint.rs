//! Checkpoints of turns that are still under way, and the runs that wait for them.

use crate::{
    Change, Decided, Effect, Opaque, Reply, State,
    run::{self, machine::Input},
    transaction::Transaction,
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    event::{Event, EventKind},
};
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingCheckpoint {
    pub checkpoint: Checkpoint,
    /// How far the turn has been read, and how it is to be pinned.
    pub turn: Opaque,
}

#[derive(Clone, Debug)]
pub enum CheckpointCommand {
    Await(Arc<PendingCheckpoint>),
    /// The checkpoint has been pinned, or never will be.
    Resolve(Arc<Checkpoint>),
}

pub(crate) fn decide(tx: &mut Transaction, command: &CheckpointCommand) -> Decided<Reply> {
    match command {
        CheckpointCommand::Await(pending) => {
            require_unreserved(&tx.state, &pending.checkpoint.dir)?;
            let change = Change::CheckpointPending(pending.clone());
            tx.commit(
                EventKind::CheckpointPending,
                pending.checkpoint.id.as_str(),
                Event::default(),
                change,
            );
            tx.effect(Effect::AwaitTurn(pending.clone()));
        }
        CheckpointCommand::Resolve(checkpoint) => {
            let kind = match checkpoint.state {
                CheckpointState::Pinned => EventKind::CheckpointPinned,
                _ => EventKind::CheckpointFailed,
            };
            let was_pending = tx.state.pending_checkpoints.contains_key(&checkpoint.id);
            let change = Change::CheckpointResolved(checkpoint.clone());
            tx.commit(kind, checkpoint.id.as_str(), Event::default(), change);
            if was_pending {
                release_runs(tx, &checkpoint.id)?;
            }
        }
    }
    Ok(Reply::Done)
}

/// Tells the runs that wait for a checkpoint what became of it, unless it is still pending.
pub(crate) fn release_runs(tx: &mut Transaction, id: &CheckpointId) -> Decided<()> {
    let input = match unpinned_checkpoints(&tx.state).find(|checkpoint| checkpoint.id == *id) {
        None => Input::CheckpointPinned,
        Some(Checkpoint { failure: Some(cause), .. }) => Input::CheckpointFailed(cause.clone()),
        Some(_) => return Ok(()),
    };
    for waiting in tx.state.going_runs(|run| run.awaits.as_ref() == Some(id)) {
        run::apply(tx, &waiting, input.clone())?;
    }
    Ok(())
}

/// The pending checkpoints, and the latest of those that failed.
pub fn unpinned_checkpoints(state: &State) -> impl Iterator<Item = &Checkpoint> {
    let pending = state.pending_checkpoints.values().map(|pending| &pending.checkpoint);
    pending.chain(state.failed_checkpoints.iter().map(Arc::as_ref))
}

/// Refuses a folder that a pending checkpoint is going to take.
pub fn require_unreserved(state: &State, folder: &Path) -> Result<()> {
    let mut pending = state.pending_checkpoints.values().map(|pending| &pending.checkpoint);
    match pending.find(|checkpoint| folder.starts_with(&checkpoint.dir)) {
        Some(Checkpoint { id, dir, .. }) => Err(Error::new(
            ErrorKind::Exists,
            format!("{} is reserved for the pending checkpoint {id}", dir.display()),
            "Name another folder.",
        )),
        None => Ok(()),
    }
}

pub fn require_pinnable(checkpoint: &Checkpoint) -> Result<()> {
    let Some(cause) = &checkpoint.failure else { return Ok(()) };
    Err(Error::new(
        ErrorKind::NotACompletedTurn,
        format!("the checkpoint {} was never pinned: {cause}", checkpoint.id),
        "Pin a completed turn from `cwctl inspect`.",
    ))
}
