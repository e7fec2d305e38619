//! The command that a run calls for next.

use super::field;
use crate::cli::output::Output;
use cwctl_protocol::{
    status::{FailureKind, HeldFor, Kind, Mode, State, Status},
    worktree::WorktreeState,
};

pub(super) fn needs_resume(status: &Status) -> bool {
    matches!(status.held_for, Some(HeldFor::Environment | HeldFor::Login))
}

pub fn next_step(out: Output, status: &Status) {
    next_command(status).into_iter().for_each(|command| field(out, "next", command));
}

fn next_command(status: &Status) -> Option<String> {
    let id = &status.id;
    if let Some(question) = status.open_questions().next() {
        return Some(question.remedy(id));
    }
    let has_work =
        status.mode == Mode::Write && status.changes.as_ref().is_some_and(|it| it.file_count > 0);
    let worktree = status.worktree.as_ref().filter(|it| it.state != WorktreeState::Removed);
    let failure = status.failure.as_ref().map(|it| it.kind);
    Some(match (status.state, &status.retried_by, worktree, failure) {
        _ if status.held_for == Some(HeldFor::Login) => {
            format!("{}, once the provider takes work again", status.resume_after_refusal())
        }
        _ if needs_resume(status) => format!("cwctl resume {id}"),
        _ if status.held_for == Some(HeldFor::Checkpoint) => {
            format!("end that turn if it is yours; then cwctl wait {id}")
        }
        _ if status.pause.as_ref().is_some_and(|pause| pause.kind.is_limit()) => {
            format!("cwctl wait {id}, or to try now: cwctl resume {id}")
        }
        (state, ..) if !state.has_ended() => format!("cwctl wait {id}"),
        (State::Unknown, ..) => format!("cwctl recover {id}"),
        _ if !matches!(status.kind, Kind::Agent | Kind::Command) => return None,
        (_, Some(next), ..) => format!("cwctl status {next}"),
        (State::Accepted, _, None, _)
            if status.integration.is_some() && status.part_of.is_some() =>
        {
            status.worktree.as_ref()?.next_action.clone()
        }
        (State::Failed, ..) if status.failure.as_ref().is_some_and(|it| it.class.is_some()) => {
            status.failure.as_ref()?.next_step(id)
        }
        (_, _, Some(worktree), _) => worktree.next_action.clone(),
        (State::Rejected, ..) if status.kind == Kind::Agent => format!("cwctl retry {id}"),
        (State::Accepted, ..)
            if has_work && status.integration.is_none() && status.worktree.is_none() =>
        {
            format!("cwctl integrate {id}, to commit it")
        }
        _ if status.state == State::Accepted || !status.run_dir.exists() => return None,
        (State::FinishedUnreviewed, ..) if has_work && status.worktree.is_none() => {
            format!("cwctl diff {id}, then accept or reject it")
        }
        (State::FinishedUnreviewed, ..) if status.kind == Kind::Agent => {
            format!("cwctl report {id}")
        }
        (.., Some(step @ (FailureKind::Setup | FailureKind::Check))) => {
            format!("cwctl logs {id} --stream {step}")
        }
        (State::Failed, ..) if status.kind == Kind::Agent => status.failure.as_ref()?.next_step(id),
        _ => status.started_at.map(|_| format!("cwctl logs {id}"))?,
    })
}
