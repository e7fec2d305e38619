//! Carries out what the core has decided. Each effect runs as a task, and answers with a command.

pub mod alerts;
pub mod clock;
pub mod executor;
pub mod hooks;
pub mod housekeeping;
pub mod keepers;
pub mod moves;
pub mod vault;

use crate::daemon::Daemon;
use cwctl_checkpoint::this_turn::Pending;
use cwctl_core::{
    Command, Effect,
    checkpoint::{CheckpointCommand, PendingCheckpoint},
};
use cwctl_protocol::checkpoint::CheckpointState;
use std::sync::Arc;

/// Called on the engine's thread, so it only hands the work on.
pub fn carry_out(daemon: &Arc<Daemon>, effect: Effect) {
    match effect {
        Effect::Launch(run) => keepers::launch(daemon, run),
        Effect::Reattach(run) => keepers::reattach(daemon, run),
        Effect::Order(run, order) => daemon.keepers.order(&run, order),
        Effect::WorktreeHook { run, attempt, change, worktree } => {
            hooks::run_worktree_hook(daemon, run, attempt, change, worktree);
        }
        Effect::EndHook { run, environment } => hooks::run_end_hook(daemon, run, environment),
        Effect::AwaitTurn(pending) => drop(tokio::spawn(await_turn(daemon.clone(), pending))),
        // The next daemon hands the move out again.
        Effect::Move(..) if daemon.reader.leaving.is_cancelled() => {}
        Effect::Move(job, step) => drop(tokio::spawn(moves::make(daemon.clone(), job, step))),
        Effect::UpdateVault => daemon.vault.update_soon(),
        Effect::ResetClock => daemon.alarm.notify_one(),
    }
}

async fn await_turn(daemon: Arc<Daemon>, pending: Arc<PendingCheckpoint>) {
    let pinned = match pending.turn.read() {
        Ok(turn) => {
            Pending { checkpoint: pending.checkpoint.clone(), turn }
                .resolve(daemon.root.clone())
                .await
        }
        Err(error) => Err(error.message),
    };
    let checkpoint = pinned.unwrap_or_else(|cause| {
        let mut failed = pending.checkpoint.clone();
        failed.state = CheckpointState::Failed;
        failed.failure = Some(cause);
        failed
    });
    daemon
        .engine
        .insist(Command::Checkpoint(CheckpointCommand::Resolve(Arc::new(checkpoint))))
        .await;
}
