//! Who may go next: first in, first out, as far as limits and leases allow.

use crate::{
    State,
    lease::Scope,
    need::{Action, Need, NeedKind},
    run::{Run, machine::Input},
};
use cwctl_protocol::{
    RunId, build, limits,
    queue::{Limits, Occupancy, Queue},
    status::State as RunState,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// What a run counts as under the limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Slot {
    Agent { provider: String },
    Command,
}

/// The limit that keeps a run from its slot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Agents,
    Provider,
    Commands,
}

impl Slot {
    /// For a run that has not been weighed against the limits yet.
    pub fn usual_limit(&self) -> Limit {
        match self {
            Self::Agent { .. } => Limit::Agents,
            Self::Command => Limit::Commands,
        }
    }
}

/// How many slots are taken.
pub struct Load<'a> {
    limits: &'a Limits,
    agents: usize,
    commands: usize,
    providers: BTreeMap<&'a str, usize>,
}

impl<'a> Load<'a> {
    pub fn of(state: &'a State) -> Self {
        Self::of_some(state, |_| true)
    }

    fn of_some(state: &'a State, counts: impl Fn(&Run) -> bool) -> Self {
        let mut load =
            Self { limits: &state.limits, agents: 0, commands: 0, providers: BTreeMap::new() };
        let runs = state.active_runs().filter(|run| !run.is_held() && counts(run));
        for slot in runs.filter_map(|run| run.slot.as_ref()) {
            load.take(slot);
        }
        load
    }

    fn take(&mut self, slot: &'a Slot) {
        match slot {
            Slot::Command => self.commands += 1,
            Slot::Agent { provider } => {
                self.agents += 1;
                *self.providers.entry(provider).or_default() += 1;
            }
        }
    }

    /// None if such a slot is free.
    pub fn limit_on(&self, slot: &Slot) -> Option<Limit> {
        let Slot::Agent { provider } = slot else {
            return (self.commands >= self.limits.commands).then_some(Limit::Commands);
        };
        let running = self.providers.get(provider.as_str()).copied().unwrap_or(0);
        match self.limits.providers.get(provider) {
            Some(&limit) if running >= limit => Some(Limit::Provider),
            _ => (self.agents >= self.limits.agents).then_some(Limit::Agents),
        }
    }
}

/// The inputs that move the queue on. A run that waits for one thing holds up nobody who needs
/// only another.
pub(super) fn grants(state: &State) -> Vec<(RunId, Input)> {
    let mut grants = Vec::new();
    let mut load = Load::of(state);
    let mut leases: Vec<&Scope> =
        state.active_runs().filter_map(|run| run.lease.as_ref()).collect();
    let mut asked_for: BTreeSet<&Path> = BTreeSet::new();
    for run in state.runs.values().filter(|run| run.is_held()) {
        if let Some(wanted) = &run.wants_lease {
            // Of the runs that want one checkout, only the first can get it.
            if !asked_for.insert(&wanted.path) || leases.iter().any(|held| held.overlaps(wanted)) {
                continue;
            }
            leases.push(wanted);
            grants.push((run.id().clone(), Input::LeaseGranted));
        }
        let Some(slot) = &run.slot else { continue };
        if run.awaits.is_some() || run.lacks_environment {
            continue;
        }
        match load.limit_on(slot) {
            None => {
                load.take(slot);
                grants.push((run.id().clone(), Input::SlotGranted));
            }
            Some(limit) if run.awaits_slot != Some(limit) => {
                grants.push((run.id().clone(), Input::SlotRefused(limit)));
            }
            Some(_) => {}
        }
    }
    grants
}

/// The needs of those `runs` that cannot go on until someone acts, on them or on what they wait behind.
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
        (None, Some(slot)) if load_of_lost.limit_on(slot).is_some() => stuck.iter().find(|other| {
            is_lost(other) && other.slot.as_ref().map(Slot::usual_limit) == Some(slot.usual_limit())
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

pub fn describe_queue(state: &State) -> Queue {
    let mut queue = build!(Queue { limits: Limits::clone(&state.limits) });
    for run in state.runs.values() {
        let add = |occupancy: &mut Occupancy| match run.is_held() {
            true => occupancy.queued += 1,
            false => occupancy.running += 1,
        };
        match &run.slot {
            Some(Slot::Command) => add(&mut queue.commands),
            Some(Slot::Agent { provider }) => {
                add(&mut queue.agents);
                add(queue.providers.entry(provider.clone()).or_default());
            }
            None => {}
        }
        queue.awaiting_resume += usize::from(run.lacks_environment);
    }
    queue
}
