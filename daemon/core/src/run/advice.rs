//! The parts of a status that tell people what a run waits for, and what to do next.

use super::Run;
use crate::{
    job::BOARD_PREFIX,
    need::Action,
    queue::{Limit, Slot},
};
use cwctl_protocol::{
    status::{FailureKind, HeldFor, Kind, State as RunState, Status},
    text::some_of,
    worktree::WorktreeState,
};

/// Brings the worktree's state and `nextAction` in line with the run's state.
pub fn advise(status: &mut Status) {
    let to_answer = status.open_questions().next().map(|question| question.remedy(&status.id));
    let Status { id, state, kind, part_of, worktree: Some(worktree), .. } = status else { return };
    let after_bad_ending =
        || Action::after_bad_ending(id.clone(), *state, status.failure.as_ref()).to_string();
    let is_by_provider = status.failure.as_ref().is_some_and(|failure| failure.class.is_some());
    let is_by_budget = *state == RunState::Failed
        && status.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Budget);
    // A keeper that was lost may have made it without saying so.
    let was_lost = *state == RunState::Unknown
        || status.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Lost);
    match worktree.state {
        WorktreeState::Active if state.has_ended() => worktree.state = WorktreeState::Kept,
        WorktreeState::Reserved if state.has_ended() && !was_lost => {
            (worktree.state, worktree.removed) = (WorktreeState::Removed, true);
        }
        _ => {}
    }
    let board = part_of.as_deref().filter(|id| id.starts_with(BOARD_PREFIX));
    worktree.next_action = match (&status.retried_by, *state, worktree.state) {
        (Some(next), ..) => format!("see the later attempt: cwctl status {next}"),
        (_, state, _) if state != RunState::Unknown && to_answer.is_some() => {
            to_answer.unwrap_or_default()
        }
        (_, state, _) if !state.has_ended() => format!("cwctl wait {id}"),
        (_, RunState::Unknown, _) => Action::Recover(id.clone()).to_string(),
        _ if *kind == Kind::Hold => "cwctl worktree list".to_owned(),
        (_, _, WorktreeState::Archived) => format!("to bring it back: cwctl worktree restore {id}"),
        // An open board integrates accepted work by itself, and knows of its conflicts.
        (_, RunState::Accepted, _) if board.is_some() && status.integration.is_none() => format!(
            "cwctl plan status {}; only if that board has finished without it, cwctl integrate {id}",
            board.unwrap_or_default()
        ),
        // A board's commands are only its checks, and only it knows whether its budget has been raised.
        (_, state, _)
            if board.is_some()
                && (state == RunState::Accepted || *kind == Kind::Command || is_by_budget) =>
        {
            format!("cwctl plan status {}", board.unwrap_or_default())
        }
        (_, RunState::Failed, _) if is_by_provider => after_bad_ending(),
        (_, _, WorktreeState::Removed | WorktreeState::Reserved) => {
            "nothing: no worktree is left".to_owned()
        }
        (_, _, WorktreeState::Missing) => format!("cwctl worktree remove {id}"),
        (_, RunState::Accepted, _) if status.integration.is_some() => {
            format!("cwctl worktree remove {id}")
        }
        (_, RunState::Accepted, _) => format!("cwctl integrate {id}"),
        (_, RunState::Rejected, _) => {
            format!("cwctl retry {id}, or cwctl worktree remove {id} --archive")
        }
        (_, RunState::FinishedUnreviewed, _) => Action::Review(id.clone()).to_string(),
        _ => after_bad_ending(),
    };
}

pub(super) fn why_held(run: &Run) -> Option<(HeldFor, String)> {
    let id = run.id();
    if let Some(wait) = &run.awaits_machine {
        return Some((HeldFor::Machine, wait.message().to_owned()));
    }
    if let Some(other) = &run.login_failure {
        let command = format!("`{}`", run.status.resume_after_refusal());
        let remedy = run.provider_failure.clone().unwrap_or_default().remedy(&command);
        let why = format!("its provider turned run {other} away; {remedy}");
        return Some((HeldFor::Login, why));
    }
    if run.lacks_environment {
        return Some((
            HeldFor::Environment,
            format!("its environment was lost with the daemon; `cwctl resume {id}` supplies yours"),
        ));
    }
    if let Some(checkpoint) = &run.awaits {
        return Some((
            HeldFor::Checkpoint,
            format!("waiting for the turn of checkpoint {checkpoint} to complete"),
        ));
    }
    if let Some(scope) = &run.wants_lease {
        return Some((
            HeldFor::Lease,
            format!("waiting for the lease of {}", scope.path.display()),
        ));
    }
    let limited = match (run.awaits_slot?, &run.slot) {
        (Limit::Refusing, Some(Slot::Agent { provider })) => {
            let why = format!(
                "waiting behind a run that the provider {provider} has turned away; `cwctl list` shows that run as paused"
            );
            return Some((HeldFor::Slot, why));
        }
        (Limit::Machines, _) => {
            let names = some_of(run.open_places().map(|place| &place.machine), 5);
            let why = format!("waiting for a slot on {names}; see `cwctl machine list`");
            return Some((HeldFor::Slot, why));
        }
        (Limit::Provider, Some(Slot::Agent { provider })) => {
            format!("agents of the provider {provider}")
        }
        (Limit::Commands, _) => "commands".to_owned(),
        _ => "agents".to_owned(),
    };
    Some((
        HeldFor::Slot,
        format!("waiting for a slot under the limit on {limited}; see `cwctl queue`"),
    ))
}
