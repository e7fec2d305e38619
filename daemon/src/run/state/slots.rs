//! Who may go next: first in, first out, as far as limits and leases allow. Nothing here has effects.

use super::{live::Live, machine::Input, record::Record};
use cwctl_git::Scope;
use cwctl_protocol::{
    RunId, build,
    queue::{Limits, Occupancy, Queue},
    run::Attention,
    status::State,
};
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, path::Path};

/// What a run counts as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Slot {
    Agent { provider: String },
    Command,
}

/// The limit that keeps a run from its slot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Full {
    Agents,
    Provider,
    Commands,
}

impl Slot {
    /// For a run that has not been weighed against the limits yet.
    pub fn usual_limit(&self) -> Full {
        if *self == Self::Command { Full::Commands } else { Full::Agents }
    }
}

pub struct Load<'a> {
    limits: &'a Limits,
    agents: usize,
    commands: usize,
    providers: HashMap<&'a str, usize>,
}

impl<'a> Load<'a> {
    pub fn of(live: &'a Live) -> Self {
        Self::of_some(live, |_| true)
    }

    fn of_some(live: &'a Live, counts: impl Fn(&Record) -> bool) -> Self {
        let mut load =
            Self { limits: &live.limits, agents: 0, commands: 0, providers: HashMap::new() };
        let runs = live.runs.values().filter(|run| !run.is_held() && counts(run));
        runs.filter_map(|run| run.slot.as_ref()).for_each(|slot| load.take(slot));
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

    pub fn limit_on(&self, slot: &Slot) -> Option<Full> {
        let Slot::Agent { provider } = slot else {
            return (self.commands >= self.limits.commands).then_some(Full::Commands);
        };
        let running = self.providers.get(&**provider).copied().unwrap_or(0);
        match self.limits.providers.get(provider) {
            Some(&limit) if running >= limit => Some(Full::Provider),
            _ => (self.agents >= self.limits.agents).then_some(Full::Agents),
        }
    }
}

/// The inputs that move the queue on. A run that waits for one thing holds up nobody who needs
/// only another.
pub fn moves(live: &Live) -> Vec<(RunId, Input)> {
    let (mut load, mut moves) = (Load::of(live), Vec::new());
    let mut leases: Vec<&Scope> = live.runs.values().filter_map(|run| run.lease.as_ref()).collect();
    let mut is_taken: HashMap<&Path, bool> = HashMap::new();
    for run in live.runs.values().filter(|run| run.is_held()) {
        if let Some(wanted) = &run.wants_lease {
            let overlaps = || leases.iter().any(|held| held.overlaps(wanted));
            if std::mem::replace(is_taken.entry(&wanted.path).or_insert_with(overlaps), true) {
                continue;
            }
            leases.push(wanted);
            moves.push((run.id().clone(), Input::LeaseGranted));
        }
        let Some(slot) =
            run.slot.as_ref().filter(|_| run.awaits.is_none() && !run.lacks_environment)
        else {
            continue;
        };
        match load.limit_on(slot) {
            None => {
                load.take(slot);
                moves.push((run.id().clone(), Input::SlotGranted));
            }
            Some(full) if run.awaits_slot != Some(full) => {
                moves.push((run.id().clone(), Input::SlotRefused(full)))
            }
            Some(_) => {}
        }
    }
    moves
}

/// Those of `runs` that cannot go on until someone acts, on them or on what they wait behind.
pub fn needing_attention<'a>(
    live: &Live,
    runs: impl Iterator<Item = &'a Record>,
) -> Vec<Attention> {
    let mut held = runs.filter(|run| run.is_held()).peekable();
    if held.peek().is_none() {
        return Vec::new();
    }
    let is_lost = |run: &Record| run.status.state == State::Unknown;
    let stuck: Vec<_> = live
        .runs
        .values()
        .filter(|run| is_lost(run) || (run.lacks_environment && run.lease.is_some()))
        .collect();
    let lost_load = Load::of_some(live, is_lost);
    let cause = |run: &Record| {
        if run.lacks_environment {
            let kind =
                if run.login_failure.is_some() { "login-failed" } else { "environment-lost" };
            return Some((kind, run.status.held.clone()?, format!("cwctl resume {}", run.id())));
        }
        let ahead = match &run.wants_lease {
            Some(wanted) => stuck
                .iter()
                .find(|it| it.lease.as_ref().is_some_and(|held| held.overlaps(wanted)))?,
            None => {
                let limit = lost_load
                    .limit_on(run.slot.as_ref()?)
                    .map(|_| run.slot.as_ref().map(Slot::usual_limit))?;
                stuck
                    .iter()
                    .find(|it| is_lost(it) && it.slot.as_ref().map(Slot::usual_limit) == limit)?
            }
        };
        let (standing, verb) =
            if is_lost(ahead) { ("is unknown", "recover") } else { ("needs a resume", "resume") };
        Some((
            "blocked",
            format!("it waits behind run {}, which {standing}", ahead.id()),
            format!("cwctl {verb} {}", ahead.id()),
        ))
    };
    let attention = |run: &Record| {
        let (kind, message, remedy) = cause(run)?;
        Some(build!(Attention {
            run: run.id().clone(),
            kind: kind.to_owned(),
            message,
            remedy: Some(remedy)
        }))
    };
    held.filter_map(attention).take(cwctl_protocol::limits::PAGE_ITEMS).collect()
}

pub fn describe(live: &Live) -> Queue {
    let mut queue = build!(Queue { limits: live.limits.clone() });
    for run in live.runs.values() {
        let count = |it: &mut Occupancy| {
            *(if run.is_held() { &mut it.queued } else { &mut it.running }) += 1
        };
        match &run.slot {
            Some(Slot::Command) => count(&mut queue.commands),
            Some(Slot::Agent { provider }) => {
                count(&mut queue.agents);
                count(queue.providers.entry(provider.clone()).or_default());
            }
            None => {}
        }
        queue.awaiting_resume += usize::from(run.lacks_environment);
    }
    queue
}
