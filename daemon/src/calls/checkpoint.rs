//! `checkpoint.create`.

use crate::{caller::identify_submitter, daemon::Daemon, validate, views::View};
use cwctl_checkpoint::{
    create::Draft,
    this_turn::{Pending, TURN_SECONDS},
};
use cwctl_core::{
    Command, Opaque,
    checkpoint::{CheckpointCommand, PendingCheckpoint, require_unreserved},
};
use cwctl_protocol::{
    Environment, Error, Result,
    checkpoint::{Checkpoint, Create, THIS_TURN},
    limits,
};
use std::sync::Arc;

pub async fn create_checkpoint(
    daemon: &Daemon,
    call: Create,
    caller: Option<i32>,
) -> Result<Checkpoint> {
    let checkpoint =
        match daemon.reader.blocking(move |view| pin_or_open(view, call, caller)).await? {
            Created::Pending(pending) => return await_pending(daemon, *pending).await,
            Created::Pinned(checkpoint) => *checkpoint,
        };
    // The folder is the checkpoint, and the event only tells of it.
    let told = daemon
        .engine
        .send(Command::Checkpoint(CheckpointCommand::Resolve(Arc::new(checkpoint.clone()))))
        .await;
    if let Err(error) = told {
        tracing::warn!(%error, checkpoint = %checkpoint.id, "pinned without an event");
    }
    Ok(checkpoint)
}

enum Created {
    Pinned(Box<Checkpoint>),
    Pending(Box<Pending>),
}

fn pin_or_open(view: &View, mut call: Create, caller: Option<i32>) -> Result<Created> {
    let entry = call.entry.clone().filter(|entry| !entry.trim().is_empty()).ok_or_else(|| {
        Error::invalid(
            "no `entry` was given",
            "Pass a full id from `cwctl inspect` as --entry, or `this-turn` from inside a turn.",
        )
    })?;
    let seconds = call.timeout_seconds.unwrap_or(TURN_SECONDS);
    let patience = validate::positive_seconds("timeoutSeconds", seconds, limits::TIMEOUT_SECONDS)?;
    let env = match call.source {
        Some(_) => Environment::default(),
        None => identify_submitter(call.env.take(), caller)?.env,
    };
    let draft = Draft::new(&view.root, &call, &env)?;
    require_unreserved(view, &draft.checkpoint.dir)?;
    Ok(match entry == THIS_TURN {
        true => Created::Pending(Box::new(Pending::open(draft, caller, patience)?)),
        false => Created::Pinned(Box::new(draft.pin(&view.root, &entry)?)),
    })
}

/// Puts a checkpoint on record that is to be pinned when its turn ends.
pub async fn await_pending(
    daemon: &Daemon,
    Pending { checkpoint, turn }: Pending,
) -> Result<Checkpoint> {
    let pending =
        Arc::new(PendingCheckpoint { checkpoint: checkpoint.clone(), turn: Opaque::of(&turn) });
    daemon.engine.send(Command::Checkpoint(CheckpointCommand::Await(pending))).await?;
    Ok(checkpoint)
}
