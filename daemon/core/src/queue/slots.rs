//! Who may go next: first in, first out, as far as limits and leases allow.

use crate::{
    State,
    lease::Scope,
    run::{Run, machine::Input},
};
use cwctl_protocol::{
    RunId, build,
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
    /// Another run waits out a limit of its provider.
    Refusing,
    Commands,
    /// Every machine that it may go to is full.
    Machines,
}

/// One machine of a run's pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub machine: String,
    /// None for this machine, where the limits on agents and commands hold.
    pub slots: Option<usize>,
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
    /// The runs on each other machine.
    machines: BTreeMap<&'a str, usize>,
    /// The machines on which a run is unreachable.
    silent: BTreeSet<&'a str>,
    /// The providers for which a run is paused.
    refusing: BTreeSet<&'a str>,
}

impl<'a> Load<'a> {
    pub fn of(state: &'a State) -> Self {
        Self::of_some(state, |_| true)
    }

    pub(super) fn of_some(state: &'a State, counts: impl Fn(&Run) -> bool) -> Self {
        let (agents, commands, providers, machines, silent, refusing) = Default::default();
        let mut load =
            Self { limits: &state.limits, agents, commands, providers, machines, silent, refusing };
        for run in state.active_runs().filter(|run| counts(run)) {
            let machine = run.status.other_machine();
            load.silent.extend(machine.filter(|_| run.status.state == RunState::Unreachable));
            match (run.taken_slot(), &run.slot) {
                (Some(slot), _) => load.take(slot, machine),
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

    /// `machine` is None for this one.
    fn take(&mut self, slot: &'a Slot, machine: Option<&'a str>) {
        if let Slot::Agent { provider } = slot {
            *self.providers.entry(provider).or_default() += 1;
        }
        *match (machine, slot) {
            (Some(machine), _) => self.machines.entry(machine).or_default(),
            (None, Slot::Command) => &mut self.commands,
            (None, Slot::Agent { .. }) => &mut self.agents,
        } += 1;
    }

    /// How many more runs of this kind a machine takes. `place` is None for this machine.
    fn free_slots(&self, slot: &Slot, place: Option<&Place>) -> usize {
        let (limit, taken) = match (place, slot) {
            (Some(Place { machine, slots: Some(slots) }), _) => {
                (*slots, self.machines.get(&**machine).copied().unwrap_or(0))
            }
            (_, Slot::Command) => (self.limits.commands, self.commands),
            (_, Slot::Agent { .. }) => (self.limits.agents, self.agents),
        };
        limit.saturating_sub(taken)
    }

    /// A provider's limit holds for all machines together.
    fn is_provider_full(&self, slot: &Slot) -> bool {
        let Slot::Agent { provider } = slot else { return false };
        let lowered = self.limits.lowered.get(provider).map(|lowered| &lowered.limit);
        let limit = self.limits.providers.get(provider).into_iter().chain(lowered).min();
        limit.is_some_and(|&limit| self.agents_of(provider) >= limit)
    }

    /// Where a run that has not started can go now, or the limit that keeps it waiting. Of its pool,
    /// it gets the first machine that has a free slot, and prefers those that answer.
    pub fn place<'r>(&self, run: &'r Run) -> Result<Option<&'r Place>, Limit> {
        let Some(slot) = &run.slot else { return Ok(run.pool.first()) };
        // It would only be turned away too, unless it has a fallback.
        if matches!(slot, Slot::Agent { provider } if self.refusing.contains(&**provider))
            && run.status.fallback.is_none()
        {
            return Err(Limit::Refusing);
        }
        if self.is_provider_full(slot) {
            return Err(Limit::Provider);
        }
        if run.pool.is_empty() {
            return if self.free_slots(slot, None) > 0 {
                Ok(None)
            } else {
                Err(slot.usual_limit())
            };
        }
        let free = run.open_places().filter(|place| self.free_slots(slot, Some(place)) > 0);
        let best = free.min_by_key(|place| self.silent.contains(&*place.machine));
        best.map(Some).ok_or(Limit::Machines)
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
            && !load.is_provider_full(slot)
            && load.free_slots(slot, run.pool.first()) > 0
        {
            load.take(slot, run.status.other_machine());
            grants.push((run.id().clone(), Input::PauseReleased));
        }
    }
    let mut leases: Vec<&Scope> =
        state.active_runs().filter_map(|run| run.lease.as_ref()).collect();
    let mut asked_for: BTreeSet<&Path> = BTreeSet::new();
    // The tasks of a board have one pool, which need be searched only once.
    let mut full_pool = None;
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
        if run.awaits_slot == Some(Limit::Machines) && full_pool == Some((slot, &run.pool)) {
            continue;
        }
        let placed = load.place(run);
        if placed == Err(Limit::Machines) && run.avoids.is_empty() {
            full_pool = Some((slot, &run.pool));
        }
        match placed {
            Ok(place) => {
                let other = place.filter(|place| place.slots.is_some());
                load.take(slot, other.map(|place| &*place.machine));
                let machine = place.map(|place| place.machine.clone());
                grants.push((run.id().clone(), Input::SlotGranted(machine)));
            }
            Err(limit) if run.awaits_slot != Some(limit) => {
                grants.push((run.id().clone(), Input::SlotRefused(limit)));
            }
            Err(_) => {}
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
