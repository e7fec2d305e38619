//! When a run's work may be judged, retried or changed.

use super::Run;
use crate::{
    Decided, Refusal, State,
    lease::{Scope, require_unleased},
    transaction::require_unchanged,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    status::{Kind, State as RunState},
    workflow::BOARD_PREFIX,
};
use std::iter;

fn wrong_state(problem: String, hint: impl Into<String>) -> Result<()> {
    Err(Error::new(ErrorKind::WrongState, problem, hint.into()))
}

/// For a call that acts on the files as the run left them.
pub fn require_at_rest(state: &State, run: &Run) -> Result<()> {
    let id = run.id();
    if !run.has_ended() {
        let hint = match run.status.open_questions().next() {
            Some(question) => format!("It waits for your answer: {}", question.remedy(id)),
            None => format!("Wait for it (`cwctl wait {id}`) or stop it (`cwctl stop {id}`)."),
        };
        return wrong_state(format!("run {id} is still {}", run.status.state), hint);
    }
    if !run.is_settled() {
        let hint = format!("Its worker may still be writing. See `cwctl recover {id}`.");
        return wrong_state(format!("run {id} is unknown"), hint);
    }
    if let Some(next) = &run.status.retried_by {
        let later =
            |attempt: &&RunId| state.runs.get(&attempt.number())?.status.retried_by.as_ref();
        let latest = iter::successors(Some(next), later).last().unwrap_or(next);
        return wrong_state(
            format!("run {id} was retried as {next}"),
            format!("Name the latest attempt, {latest}."),
        );
    }
    if let Some(check) = state.active_runs().find(|other| other.rechecks() == Some(id)) {
        let verb = if check.has_ended() { "recover" } else { "wait" };
        return wrong_state(
            format!("run {id} is being checked again, as run {}", check.id()),
            format!("See `cwctl {verb} {}`.", check.id()),
        );
    }
    let Some(chore) = state.active_runs().find(|other| other.chore_of.as_ref() == Some(id)) else {
        return Ok(());
    };
    let words = chore.status.command.as_deref().unwrap_or_default().join(" ");
    let verb = if chore.has_ended() { "recover" } else { "wait" };
    wrong_state(
        format!("`{words}` is {}, as the chore {}", chore.status.state, chore.id()),
        format!("See `cwctl {verb} {}`.", chore.id()),
    )
}

fn require_not_integrated(run: &Run) -> Result<()> {
    let Some(integration) = &run.status.integration else { return Ok(()) };
    let problem = format!("run {} is already integrated into `{}`", run.id(), integration.branch);
    match run.status.part_of.as_ref().filter(|id| id.starts_with(BOARD_PREFIX)) {
        Some(board) => wrong_state(
            problem,
            format!(
                "Later edits in its worktree are not taken. While its board is open, add a task to the task list and run `cwctl plan amend {board}`."
            ),
        ),
        None => wrong_state(problem, "Start a new run for further changes."),
    }
}

pub fn require_retriable(state: &State, run: &Run) -> Result<()> {
    require_at_rest(state, run)?;
    require_not_integrated(run)
}

/// `decision` is the state that the verdict would give the run.
pub fn require_judgeable(state: &State, run: &Run, decision: RunState) -> Result<()> {
    if !run.awaits_review() {
        let problem =
            format!("run {} is a {} that leaves nothing to judge", run.id(), run.status.kind);
        return wrong_state(problem, "Name a worker's run, or a command's that writes.");
    }
    // An attempt that was superseded can still be marked as the failure that it was.
    if decision != RunState::Rejected || run.status.retried_by.is_none() {
        require_at_rest(state, run)?;
    }
    require_not_integrated(run)?;
    match &run.status.worktree {
        Some(worktree) if decision == RunState::Accepted => {
            require_unleased(state, &Scope::checkout(&worktree.path), Some(run.id()))
        }
        _ => Ok(()),
    }
}

/// A chore that is going for the same attempt, or in `scope`. Chores are short, so a new one waits
/// for it where a worker would be refused.
pub fn chore_in_the_way<'a>(
    state: &'a State,
    attempt: &RunId,
    scope: Option<&Scope>,
) -> Option<&'a RunId> {
    let mut chores =
        state.active_runs().filter(|run| run.status.kind == Kind::Chore && !run.has_ended());
    let shares_checkout = |chore: &Run| {
        chore.lease.as_ref().zip(scope).is_some_and(|(held, wanted)| held.overlaps(wanted))
    };
    chores
        .find(|chore| chore.chore_of.as_ref() == Some(attempt) || shares_checkout(chore))
        .map(|chore| chore.id())
}

/// A chore is stale if its attempt has changed, or if another chore has touched that attempt or is at
/// work in `scope`.
pub fn require_current_chore(
    state: &State,
    attempt: &Run,
    scope: Option<&Scope>,
    seen: u64,
) -> Decided<()> {
    require_unchanged(attempt.version(), seen)?;
    let later = state.runs.range(attempt.number()..).map(|(_, run)| run);
    for other in later.filter(|other| other.chore_of.as_ref() == Some(attempt.id())) {
        require_unchanged(other.version(), seen)?;
    }
    match chore_in_the_way(state, attempt.id(), scope) {
        Some(_) => Err(Refusal::Stale),
        None => Ok(()),
    }
}
