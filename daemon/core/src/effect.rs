//! What the core asks to have done in the world.

use crate::{
    checkpoint::PendingCheckpoint,
    environment::EnvironmentRef,
    job::{Job, Move},
    run::{Run, WorktreeChange},
};
use cwctl_protocol::{RunId, budget::Budget, worktree::Worktree};
use std::sync::Arc;

/// Each is handed out once, after its decision is committed. A new daemon works out from the state
/// which of them are still owed, so none is lost in a crash.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Start the run's keeper, and follow it. Answered by [`RunCommand::Report`].
    Launch(Arc<Run>),
    /// Follow the keeper that an earlier daemon may have started. Answered like a launch.
    Reattach(Arc<Run>),
    /// Tell a keeper that is being followed.
    Order(RunId, Order),
    /// Run the user's hook for a worktree that `run` has made or removed on behalf of `attempt`.
    WorktreeHook {
        run: Arc<Run>,
        attempt: Arc<Run>,
        change: WorktreeChange,
        worktree: Box<Worktree>,
    },
    /// Run the user's `RunEnd` hook. Answered by [`RunCommand::EndHookStarted`].
    EndHook { run: Arc<Run>, environment: Option<EnvironmentRef> },
    /// Wait for a turn to end, and pin it. Answered by [`CheckpointCommand::Resolve`].
    AwaitTurn(Arc<PendingCheckpoint>),
    /// Make a job's next move. Answered by [`JobCommand::MoveEnded`].
    Move(Arc<Job>, Move),
    /// Bring the vault in line with [`crate::environment::in_use`].
    UpdateVault,
    /// Look again at what is due next. Answered by [`ScheduleCommand::Fire`] or [`QueueCommand::Relax`].
    ResetClock,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Stop,
    /// This many messages are stored for the run.
    ReadMessages(u64),
    /// What is left for the run of its group's budget.
    Allow(Option<Budget>),
    /// The run has a slot for the time after the pause with this number.
    EndPause(u64),
    /// The takeover that wants the worker's conversation, if one does.
    Yield(Option<u64>),
}
