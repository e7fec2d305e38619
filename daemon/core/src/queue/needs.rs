//! What runs need of the user.

use super::{Load, Slot};
use crate::{
    State,
    need::{Action, Need, NeedKind},
    run::Run,
};
use cwctl_protocol::{limits, status::State as RunState};

/// A worker's open questions, which may outlast it, and its stall.
pub fn worker_needs(run: &Run) -> impl Iterator<Item = Need> {
    let asked = run.status.open_questions();
    let stalled = run.stall.iter().map(|stall| {
        let action = match run.status.other_machine().filter(|_| run.awaits_machine.is_some()) {
            Some(machine) => Action::CheckMachine(machine.to_owned()),
            None => Action::WaitOrSwitch(run.id().clone()),
        };
        Need::new(NeedKind::Stalled, &stall.message, action, stall.seq)
    });
    let needs = asked.map(|question| Need::to_answer(run.id(), question)).chain(stalled);
    needs.map(|need| Need {
        task: Some(run.status.task_id.clone()),
        run: Some(run.id().clone()),
        ..need
    })
}

/// Of the runs that are held until someone acts, on them or on what they wait behind.
pub fn held_needs<'a>(state: &State, runs: impl Iterator<Item = &'a Run>) -> Vec<Need> {
    let mut held = runs.filter(|run| run.is_held()).peekable();
    if held.peek().is_none() {
        return Vec::new();
    }
    let is_lost = |run: &Run| run.status.state == RunState::Unknown;
    let stuck: Vec<_> =
        state.active_runs().filter(|run| is_lost(run) || run.lacks_environment).collect();
    let load_of_lost = Load::of_some(state, is_lost);
    let stuck_ahead_of = |run: &Run| match (&run.wants_lease, &run.slot) {
        (Some(wanted), _) => stuck
            .iter()
            .find(|other| other.lease.as_ref().is_some_and(|held| held.overlaps(wanted))),
        (None, Some(slot)) if load_of_lost.place(run).is_err() => stuck.iter().find(|other| {
            let is_rival = match other.status.other_machine() {
                Some(machine) => run.pool.iter().any(|place| place.machine == machine),
                None => other.slot.as_ref().map(Slot::usual_limit) == Some(slot.usual_limit()),
            };
            is_lost(other) && is_rival
        }),
        (None, _) => None,
    };
    let need = |run: &Run| {
        let (kind, message, action) = if run.lacks_environment {
            let kind = match run.login_failure {
                Some(_) => NeedKind::LoginFailed,
                None => NeedKind::EnvironmentLost,
            };
            (kind, run.status.held.clone()?, Action::ResumeRun(run.id().clone()))
        } else {
            let ahead = stuck_ahead_of(run)?;
            let (condition, action) = match is_lost(ahead) {
                true => ("is unknown", Action::Recover(ahead.id().clone())),
                false => ("needs a resume", Action::ResumeRun(ahead.id().clone())),
            };
            (
                NeedKind::WaitsBehind,
                format!("it waits behind run {}, which {condition}", ahead.id()),
                action,
            )
        };
        let (task, seq) = (Some(run.status.task_id.clone()), run.status.seq);
        Some(Need { kind, message, action, task, run: Some(run.id().clone()), seq })
    };
    held.filter_map(need).take(limits::PAGE_ITEMS).collect()
}
