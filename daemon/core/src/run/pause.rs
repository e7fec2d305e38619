//! A worker that has started, and waits: for an answer, for its provider, or for the user to leave
//! its conversation.

use super::{KeeperPause, Run, apply, machine::Input};
use crate::{Decided, State, transaction::Transaction};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    pause::{Pause, PauseKind},
    status::State as RunState,
};
use serde::{Deserialize, Serialize};

/// Its provider has turned it away for longer than the user's patience. It still tries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub message: String,
    /// The event that told of it.
    pub seq: u64,
}

/// The user's claim on a live worker's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Takeover {
    /// The event that asked for it. A keeper names it when it yields, so that a pause which is over
    /// already cannot pass for this one.
    pub seq: u64,
    /// It works under the run's lease. None while the keeper is still to end the worker.
    pub hold: Option<RunId>,
}

/// The pause that a status shows.
pub(super) fn shown(run: &Run) -> Option<Pause> {
    if run.status.state != RunState::Running {
        return None;
    }
    let for_answer = || {
        let since = run.status.open_questions().find(|question| !question.is_async)?.time;
        let message = "waiting for an answer".to_owned();
        Some(build!(Pause { kind: PauseKind::Question, message, since }))
    };
    run.pause.as_ref().map(|own| own.pause.clone()).or_else(for_answer)
}

impl Run {
    /// Whether its keeper has ended its worker, so that the user can have the conversation.
    pub fn is_ready_for_takeover(&self) -> bool {
        let yielded_to = self.pause.as_ref().and_then(|own| own.takeover);
        self.awaits_hold() && yielded_to == self.takeover_seq() && !self.stop_requested
    }

    pub(crate) fn awaits_provider(&self) -> bool {
        self.pause.as_ref().is_some_and(|own| own.pause.kind.is_limit())
    }

    /// Whether its pause is over, and it still lacks a slot.
    pub(crate) fn is_due_after_pause(&self) -> bool {
        let is_over = |own: &KeeperPause| own.is_due || own.number == self.shortened_pause;
        self.pause.as_ref().is_some_and(|own| is_over(own) && own.number > self.released_pause)
    }

    pub fn takeover_seq(&self) -> Option<u64> {
        self.takeover.as_ref().map(|takeover| takeover.seq)
    }

    /// Whether a takeover is asked for, and has no hold yet.
    pub(crate) fn awaits_hold(&self) -> bool {
        self.takeover.as_ref().is_some_and(|takeover| takeover.hold.is_none())
    }
}

/// None once that hold is settled.
fn hold_of<'a>(state: &'a State, run: &Run) -> Option<&'a Run> {
    let hold = state.runs.get(&run.takeover.as_ref()?.hold.as_ref()?.number())?;
    (!hold.is_settled()).then_some(hold)
}

/// Refuses while the user has the run's conversation open, since they work under its lease.
pub(super) fn require_not_attached(state: &State, run: &Run) -> Result<()> {
    let Some(hold) = hold_of(state, run) else { return Ok(()) };
    let verb = if hold.has_ended() { "recover" } else { "stop" };
    Err(Error::new(
        ErrorKind::WrongState,
        format!("the conversation of run {} is open in the hold {}", run.id(), hold.id()),
        format!("Leave that, or use `cwctl {verb} {}`.", hold.id()),
    ))
}

pub(super) fn ask_for_takeover(tx: &mut Transaction, id: &RunId) -> Decided<()> {
    let run = tx.run(id)?;
    require_not_attached(&tx.state, &run)?;
    if run.takeover.is_some() {
        let problem = format!("another `attach` is waiting for run {id}");
        return Err(Error::new(ErrorKind::WrongState, problem, "Use that one.").into());
    }
    apply(tx, id, Input::TakeoverAsked)
}

/// Hands each worker back whose hold is over, and stops the hold of each that is to stop.
pub(crate) fn follow_holds(tx: &mut Transaction) -> Decided<()> {
    let taken = tx.state.active_runs().filter(|run| run.takeover.is_some()).cloned();
    for run in Vec::from_iter(taken) {
        match (hold_of(&tx.state, &run).map(|hold| hold.id().clone()), run.stop_requested) {
            (Some(hold), true) => apply(tx, &hold, Input::StopRequested)?,
            (Some(_), false) => {}
            (None, false) if run.awaits_hold() => {}
            (None, _) => apply(tx, run.id(), Input::HandedBack)?,
        }
    }
    Ok(())
}
