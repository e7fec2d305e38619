//! Who may go next: first in, first out, as far as limits and leases allow.

use crate::{
    State,
    lease::Scope,
    run::{Run, machine::Input},
};
use cwctl_protocol::{
    RunId, build,
    queue::{Limits, Occupancy, Queue},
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
    /// Another run waits out a limit of its provider.
    Refusing,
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
    /// The providers for which a run is paused.
    refusing: BTreeSet<&'a str>,
}

impl<'a> Load<'a> {
    pub fn of(state: &'a State) -> Self {
        Self::of_some(state, |_| true)
    }

    pub(super) fn of_some(state: &'a State, counts: impl Fn(&Run) -> bool) -> Self {
        let (providers, refusing) = Default::default();
        let mut load = Self { limits: &state.limits, agents: 0, commands: 0, providers, refusing };
        for run in state.active_runs().filter(|run| counts(run)) {
            match (run.taken_slot(), &run.slot) {
                (Some(slot), _) => load.take(slot),
                (None, Some(Slot::Agent { provider })) if run.awaits_provider() => {
                    load.refusing.insert(provider);
                }
                _ => {}
            }
        }
        load
    }

    pub(super) fn agents_of(&self, provider: &str) -> usize {
        self.providers.get(provider).copied().unwrap_or(0)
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
        let lowered = self.limits.lowered.get(provider).map(|lowered| &lowered.limit);
        match self.limits.providers.get(provider).into_iter().chain(lowered).min() {
            Some(&limit) if self.agents_of(provider) >= limit => Some(Limit::Provider),
            _ => (self.agents >= self.limits.agents).then_some(Limit::Agents),
        }
    }

    /// The same for a run that has not started. It would only be turned away too, unless it has a fallback.
    pub fn limit_on_start(&self, run: &Run) -> Option<Limit> {
        match run.slot.as_ref()? {
            Slot::Agent { provider }
                if self.refusing.contains(&**provider) && run.status.fallback.is_none() =>
            {
                Some(Limit::Refusing)
            }
            slot => self.limit_on(slot),
        }
    }
}

/// The inputs that move the queue on. A run that waits for one thing holds up nobody who needs
/// only another.
pub(super) fn grants(state: &State) -> Vec<(RunId, Input)> {
    let mut grants = Vec::new();
    let mut load = Load::of(state);
    // Work that has begun comes first.
    for run in state.active_runs().filter(|run| run.taken_slot().is_none()) {
        if let Some(slot) = &run.slot
            && run.is_due_after_pause()
            && load.limit_on(slot).is_none()
        {
            load.take(slot);
            grants.push((run.id().clone(), Input::PauseReleased));
        }
    }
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
        match load.limit_on_start(run) {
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

pub fn describe_queue(state: &State) -> Queue {
    let mut queue = build!(Queue { limits: Limits::clone(&state.limits) });
    for run in state.runs.values() {
        let add = |occupancy: &mut Occupancy| match run.is_held() {
            true => occupancy.queued += 1,
            false if run.taken_slot().is_none() => occupancy.paused += 1,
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
