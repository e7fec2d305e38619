//! Keeps one plan from being paid for twice, and two jobs from claiming one branch.

use super::{Control, Handoff, Job, handoff};
use crate::{State, run::Idempotency};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256};
use std::{collections::BTreeMap, path::Path, sync::Arc};

/// How to tell whether a new handoff repeats an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    /// The digest of each field that the call gave, without the defaults.
    pub given: BTreeMap<String, Sha256>,
    /// The caller wants another fork of the same plan.
    pub again: bool,
}

/// The job among `all` that this key has already started.
pub fn repeated_job(all: &[Arc<Job>], sent: Option<&Idempotency>) -> Result<Option<Arc<Job>>> {
    let Some(sent) = sent else { return Ok(None) };
    match all.iter().find(|job| job.idempotency.as_ref().is_some_and(|first| first.key == sent.key))
    {
        Some(first) if first.idempotency.as_ref() != Some(sent) => Err(Error::new(
            ErrorKind::Exists,
            format!("this `idempotencyKey` started {}, from a different request", first.id),
            "Repeat that request unchanged, or use a new key.",
        )),
        first => Ok(first.cloned()),
    }
}

/// Git cannot have both `a` and `a/b`, and some file systems do not tell cases apart.
fn claim_one_branch(one: &Job, other: &Job) -> bool {
    let (Some(own), Some(others)) = (one.branch(), other.branch()) else { return false };
    let (own, others) = (own.to_lowercase(), others.to_lowercase());
    one.top == other.top
        && (Path::new(&own).starts_with(&others) || Path::new(&others).starts_with(&own))
}

fn see_or_stop(other: &Job) -> String {
    format!("See `{}`, or end it with `{}`.", other.command("status"), other.command("stop"))
}

/// Two open boards of one checkpoint would pay for each task twice.
pub fn require_alone(state: &State, board: &Job) -> Result<()> {
    for other in state.open_jobs().filter(|other| other.id != board.id) {
        let problem = if other.board().is_some()
            && other.checkpoint.id == board.checkpoint.id
            && other.cwd == board.cwd
        {
            format!("the board {} is already carrying out this checkpoint", other.id)
        } else if claim_one_branch(board, other) {
            format!("{} has reserved the branch `{}`", other.id, board.the_board().branch)
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::Exists, problem, see_or_stop(other)));
    }
    Ok(())
}

/// The handoff among `others` that a new one repeats. A plan has one owner, so an open handoff
/// refuses a different one.
pub fn earlier_handoff(
    others: &[Arc<Job>],
    new: &Job,
    repeats: &Repeats,
) -> Result<Option<Arc<Job>>> {
    let wanted = new.the_handoff();
    let is_repeated = |other: &Job| {
        let Some(Handoff { asked, .. }) = other.handoff() else { return false };
        let was_cut_off =
            !other.is_closed && (!handoff::is_owned(other) || other.lacks_environment());
        let agrees = || repeats.given.iter().all(|(name, digest)| asked.get(name) == Some(digest));
        other.checkpoint.id == new.checkpoint.id
            && other.control != Control::Stopped
            && (*asked == wanted.asked || (was_cut_off && agrees()))
    };
    if let Some(first) = others.iter().find(|other| !repeats.again && is_repeated(other)) {
        return Ok(Some(first.clone()));
    }
    for other in others.iter().filter(|other| !other.is_closed) {
        let id = &other.id;
        let is_same_turn = other.handoff().is_some() && other.checkpoint.id == new.checkpoint.id;
        let is_same_file = wanted.original.is_some()
            && other.handoff().is_some_and(|other| other.original == wanted.original);
        let (kind, problem, hint) = if other.policy.continues && (is_same_turn || is_same_file) {
            (
                ErrorKind::WrongState,
                format!("this plan already has an active handoff, {id}"),
                see_or_stop(other),
            )
        } else if is_same_turn && !handoff::is_owned(other) {
            (
                ErrorKind::Exists,
                format!("this plan is being handed off as {id}, on other terms"),
                see_or_stop(other),
            )
        } else if is_same_turn && !repeats.again {
            let hint = see_or_stop(other) + " --again starts another handoff.";
            (ErrorKind::Exists, format!("this plan is being carried out as {id}"), hint)
        } else if claim_one_branch(new, other) {
            (
                ErrorKind::Exists,
                format!("{id} has reserved that branch"),
                "Name another.".to_owned(),
            )
        } else {
            continue;
        };
        return Err(Error::new(kind, problem, hint));
    }
    Ok(None)
}
