//! Judges a change in a checkout that the run was to leave alone. Part of the state machine.

use super::{Ending, Outcome, ParentChange, Run};
use cwctl_protocol::status::{Failure, FailureKind, Sandbox, Warning, WarningKind};

/// May turn the outcome into a failure.
pub fn judge(run: &Run, outcome: &mut Outcome) -> Vec<Warning> {
    let parent =
        outcome.parent_change.take().and_then(|change| parent_warning(change, run.is_shared));
    let own = outcome.violation.take().and_then(|changed| {
        let excuse = match (&run.status.worktree, run.status.sandbox) {
            (None, _) if run.is_shared => "a writer held it meanwhile",
            (None, Sandbox::Guard) => "the guard kept the worker from doing that",
            (Some(_), _) if run.part.as_ref().is_some_and(|part| part.is_aside) => {
                "that worktree is thrown away"
            }
            (_, Sandbox::Workspace) => "the sandbox kept the worker from doing that",
            _ => {
                let message = format!("the run is read-only, and its checkout changed: {changed}");
                if outcome.ending != Ending::Finished {
                    return Some(Warning::new(WarningKind::ReadOnlyViolation, message));
                }
                outcome.ending =
                    Ending::Failed(Failure::new(FailureKind::ReadOnlyViolation, message));
                return None;
            }
        };
        Some(Warning::new(
            WarningKind::CheckoutChanged,
            format!("what it read changed under it, and {excuse}: {changed}"),
        ))
    });
    own.into_iter().chain(parent).collect()
}

/// An integration moves the parent's HEAD, and leaves its uncommitted files as they were.
fn parent_warning(change: ParentChange, is_shared: bool) -> Option<Warning> {
    let what =
        change.files.or((change.has_moved && !is_shared).then(|| "its HEAD moved".to_owned()))?;
    let who = if is_shared { "the run that held it" } else { "you" };
    let message = format!(
        "the parent checkout changed while the worker ran, by its doing unless it was {who}: {what}"
    );
    Some(Warning::new(WarningKind::ParentChanged, message))
}
