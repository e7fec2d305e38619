//! Schedules: runs that are started by the clock.

pub mod timing;

use crate::{
    Change, Decided, Effect, Refusal, Reply, State,
    environment::{EnvironmentRef, Submitter, is_available},
    run::{self, NewRun, Sponsor},
    transaction::{Transaction, not_found, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    event::{Event, EventKind},
    schedule::{EnvFrom, Fire, FireOutcome, Schedule, ScheduleState},
    text::count,
};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MOST_SCHEDULES: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredSchedule {
    pub schedule: Schedule,
    pub environment: Option<EnvironmentRef>,
    /// The part of the submitter's environment that may be on the disk.
    pub minimal: Submitter,
    /// The latest event that changed it since it was read from the disk.
    #[serde(skip)]
    pub version: u64,
}

impl StoredSchedule {
    /// Sets the first time after `time` at which it is due.
    pub fn plan_next_fire(&mut self, zone: &TimeZone, time: Timestamp) {
        let schedule = &mut self.schedule;
        if schedule.state == ScheduleState::Paused {
            schedule.next_fire = None;
            return;
        }
        schedule.next_fire = timing::next(schedule, zone, time);
        if schedule.next_fire.is_some() {
            schedule.state = ScheduleState::Active;
        } else {
            schedule.state = ScheduleState::Done;
            self.environment = None;
        }
    }

    /// Whether its runs get the submitter's whole environment.
    pub fn needs_vault(&self) -> bool {
        let Schedule { env_from, wake, state, .. } = &self.schedule;
        *env_from == EnvFrom::Submitter && wake.is_none() && *state != ScheduleState::Done
    }

    pub fn lacks_environment(&self) -> bool {
        self.needs_vault() && !is_available(&self.environment)
    }

    /// Whether the last fire's run stands in the way of the next. Held runs must not pile up.
    pub fn is_held_up(&self, state: &State) -> bool {
        let last = self.schedule.last_run.as_ref().and_then(|run| state.runs.get(&run.number()));
        last.is_some_and(|last| {
            let may_be_going = !last.has_ended() || last.slot.is_some();
            last.lacks_environment || (may_be_going && !self.schedule.overlap)
        })
    }
}

#[derive(Clone, Debug)]
pub enum ScheduleCommand {
    Add(Box<StoredSchedule>),
    Replace {
        edited: Box<StoredSchedule>,
        seen: u64,
    },
    Pause,
    Resume {
        environment: EnvironmentRef,
        zone: TimeZone,
    },
    Remove,
    /// Removes a schedule that was done at the version `seen`.
    Prune {
        seen: u64,
    },
    /// Its time has come.
    Fire {
        firing: Firing,
        zone: TimeZone,
        seen: u64,
    },
}

/// What the clock has made of a time that was due.
#[derive(Clone, Debug)]
pub enum Firing {
    Start(Box<NewRun>),
    Refused(Error),
    /// The run of an earlier fire has not ended.
    Skipped,
    /// No daemon was awake at that time.
    Missed,
}

pub(crate) fn decide(tx: &mut Transaction, id: &str, command: &ScheduleCommand) -> Decided<Reply> {
    let found = tx.state.schedules.get(id).map(|stored| StoredSchedule::clone(stored));
    let found = found.ok_or_else(|| not_found("schedule", id, "schedule list"));
    match command {
        ScheduleCommand::Add(new) => {
            require_room(&tx.state, &new.schedule)?;
            save(tx, EventKind::ScheduleAdded, Event::default(), StoredSchedule::clone(new));
        }
        ScheduleCommand::Replace { edited, seen } => {
            require_unchanged(found?.version, *seen)?;
            require_room(&tx.state, &edited.schedule)?;
            save(tx, EventKind::ScheduleEdited, Event::default(), StoredSchedule::clone(edited));
        }
        ScheduleCommand::Pause => {
            let mut stored = found?;
            require_not_done(&stored.schedule)?;
            stored.schedule.state = ScheduleState::Paused;
            stored.schedule.next_fire = None;
            save(tx, EventKind::SchedulePaused, Event::default(), stored);
        }
        ScheduleCommand::Resume { environment, zone } => resume(tx, found?, environment, zone)?,
        ScheduleCommand::Remove => remove(tx, &found?),
        ScheduleCommand::Prune { seen } => {
            let stored = found?;
            require_unchanged(stored.version, *seen)?;
            remove(tx, &stored);
        }
        ScheduleCommand::Fire { firing, zone, seen } => {
            let stored = found.map_err(|_| Refusal::Stale)?;
            require_unchanged(stored.version, *seen)?;
            return fire(tx, stored, firing, zone);
        }
    }
    Ok(tx.state.schedules.get(id).cloned().map_or(Reply::Done, Reply::Schedule))
}

fn save(tx: &mut Transaction, kind: EventKind, event: Event, stored: StoredSchedule) {
    let stored = Arc::new(StoredSchedule { version: tx.next_seq(), ..stored });
    tx.commit(kind, &stored.schedule.id, event, Change::Schedule(stored.clone()));
    tx.effect(Effect::ResetClock);
    tx.effect(Effect::UpdateVault);
}

fn remove(tx: &mut Transaction, stored: &StoredSchedule) {
    let id = &stored.schedule.id;
    tx.commit(
        EventKind::ScheduleRemoved,
        id,
        Event::default(),
        Change::ScheduleRemoved(id.clone()),
    );
    tx.effect(Effect::ResetClock);
    tx.effect(Effect::UpdateVault);
}

fn resume(
    tx: &mut Transaction,
    mut stored: StoredSchedule,
    environment: &EnvironmentRef,
    zone: &TimeZone,
) -> Decided<()> {
    let last = stored.schedule.last_run.as_ref().and_then(|run| tx.state.runs.get(&run.number()));
    match last.filter(|last| last.lacks_environment).cloned() {
        Some(held) => run::supply_environment(tx, held.id(), environment)?,
        None => require_not_done(&stored.schedule)?,
    }
    if stored.lacks_environment() {
        stored.environment = Some(environment.clone());
    }
    let schedule = &mut stored.schedule;
    if schedule.state == ScheduleState::Paused {
        schedule.state = ScheduleState::Active;
        // A single time that passed during the pause is then recorded as missed.
        schedule.next_fire = schedule.at.or(timing::next(schedule, zone, tx.now));
    }
    save(tx, EventKind::ScheduleResumed, Event::default(), stored);
    Ok(())
}

/// Gives the environment to each schedule that lacks one, and returns how many did.
pub(crate) fn supply_environment(tx: &mut Transaction, environment: &EnvironmentRef) -> usize {
    let lacking = Vec::from_iter(
        tx.state.schedules.values().filter(|stored| stored.lacks_environment()).cloned(),
    );
    for stored in &lacking {
        let supplied = StoredSchedule {
            environment: Some(environment.clone()),
            ..StoredSchedule::clone(stored)
        };
        save(tx, EventKind::ScheduleResumed, Event::default(), supplied);
    }
    lacking.len()
}

/// The run and the fire are committed together, so no crash can repeat a fire or lose its run.
fn fire(
    tx: &mut Transaction,
    mut stored: StoredSchedule,
    firing: &Firing,
    zone: &TimeZone,
) -> Decided<Reply> {
    let schedule = &mut stored.schedule;
    let due = schedule.next_fire.ok_or(Refusal::Stale)?;
    let mut started = None;
    let (outcome, reason) = match firing {
        Firing::Start(new) => match run::admit(tx, new, &Sponsor::Caller) {
            Ok(run) => {
                started = Some(run);
                (FireOutcome::Fired, None)
            }
            Err(Refusal::Error(error)) => (FireOutcome::Refused, Some(error.message)),
            Err(other) => return Err(other),
        },
        Firing::Refused(error) => (FireOutcome::Refused, Some(error.message.clone())),
        Firing::Skipped => {
            let last = schedule.last_run.clone().unwrap_or_default();
            (FireOutcome::Skipped, Some(format!("run {last} of an earlier fire had not ended")))
        }
        Firing::Missed => {
            let times = timing::count_due(schedule, zone, due, tx.now);
            schedule.missed += times;
            let times = count(times, "time", "times");
            (
                FireOutcome::Missed,
                Some(format!("it was due {times} while it was paused or no daemon was awake")),
            )
        }
    };
    schedule.fired += u64::from(outcome == FireOutcome::Fired);
    schedule.refused += u64::from(outcome == FireOutcome::Refused);
    schedule.skipped += u64::from(outcome == FireOutcome::Skipped);
    schedule.last_run = started.clone().or(schedule.last_run.take());
    let event =
        build!(Event { run: started.clone(), text: reason.clone().or(schedule.wake.clone()) });
    schedule.last_fire = Some(build!(Fire { due, outcome, reason }));
    // After a fire, what has come due since gets its own turn. A clock that was put back repeats nothing.
    stored.plan_next_fire(zone, if outcome == FireOutcome::Missed { tx.now.max(due) } else { due });
    let kind = match outcome {
        FireOutcome::Fired => EventKind::ScheduleFired,
        FireOutcome::Skipped => EventKind::ScheduleSkipped,
        FireOutcome::Missed => EventKind::ScheduleMissed,
        _ => EventKind::ScheduleRefused,
    };
    save(tx, kind, event, stored);
    Ok(started.map_or(Reply::Done, Reply::Run))
}

fn require_room(state: &State, schedule: &Schedule) -> Result<()> {
    let others = || {
        state
            .schedules
            .values()
            .map(|stored| &stored.schedule)
            .filter(|other| other.id != schedule.id)
    };
    if others().count() >= MOST_SCHEDULES {
        let problem = format!("there are {MOST_SCHEDULES} schedules already");
        return Err(Error::new(
            ErrorKind::Limit,
            problem,
            "Remove some. `cwctl prune` takes those that are done.",
        ));
    }
    match others().find(|other| other.name.is_some() && other.name == schedule.name) {
        Some(other) => Err(Error::new(
            ErrorKind::Exists,
            format!("the schedule {} has that name", other.id),
            "Edit that one, or choose another name.",
        )),
        None => Ok(()),
    }
}

fn require_not_done(Schedule { id, state, .. }: &Schedule) -> Result<()> {
    if *state != ScheduleState::Done {
        return Ok(());
    }
    let hint = format!("Give it a new time with `cwctl schedule edit {id}`.");
    Err(Error::new(ErrorKind::WrongState, format!("the schedule {id} is done"), hint))
}
