//! What to do next with a run's worktree.

use cwctl_protocol::{
    status::{FailureKind, State, Status},
    worktree::WorktreeState,
};

/// Brings the worktree's state and `nextAction` in line with the run's state.
pub fn give(status: &mut Status) {
    let Status { id, state, worktree: Some(worktree), .. } = status else { return };
    // A keeper that was lost may have made it without saying so.
    let was_lost = *state == State::Unknown
        || status.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Lost);
    match worktree.state {
        WorktreeState::Active if state.has_ended() => worktree.state = WorktreeState::Kept,
        WorktreeState::Reserved if state.has_ended() && !was_lost => {
            (worktree.state, worktree.removed) = (WorktreeState::Removed, true);
        }
        _ => {}
    }
    worktree.next_action = match (&status.retried_by, *state, worktree.state) {
        (Some(next), ..) => format!("see the later attempt: cwctl status {next}"),
        (_, State::Queued | State::Running, _) => format!("cwctl wait {id}"),
        (_, State::Unknown, _) => format!("cwctl recover {id}"),
        (_, _, WorktreeState::Archived) => format!("to bring it back: cwctl worktree restore {id}"),
        (_, _, WorktreeState::Removed | WorktreeState::Reserved) => {
            "nothing: no worktree is left".to_owned()
        }
        (_, _, WorktreeState::Missing) => format!("cwctl worktree remove {id}"),
        (_, State::Accepted, _) if status.integration.is_some() => {
            format!("cwctl worktree remove {id}")
        }
        (_, State::Accepted, _) => format!("cwctl integrate {id}"),
        (_, State::Rejected, _) => {
            format!("cwctl retry {id}, or cwctl worktree remove {id} --archive")
        }
        (_, State::FinishedUnreviewed, _) => format!("cwctl diff {id}, then accept or reject it"),
        _ => format!("cwctl diff {id}, then retry it, or mend and accept it"),
    };
}
