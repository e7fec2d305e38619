//! What a call says of a schedule.

use super::times;
use crate::validate;
use cwctl_core::{
    environment::Submitter,
    schedule::{StoredSchedule, timing},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    schedule::{EditSchedule, EnvFrom},
};
use jiff::Timestamp;

/// It is in the journal at each fire.
const SCHEDULE_BYTES: usize = 64 << 10;

/// Checks and takes over what a call gives.
pub fn apply(
    stored: &mut StoredSchedule,
    call: EditSchedule,
    is_new: bool,
    submitter: &Submitter,
) -> Result<()> {
    let (schedule, now) = (&mut stored.schedule, Timestamp::now());
    let whens = [&call.cron, &call.at, &call.after].iter().filter(|when| when.is_some()).count();
    let whats = [call.exec.is_some(), call.start.is_some(), call.wake.is_some()]
        .iter()
        .filter(|is_given| **is_given)
        .count();
    for (given, problem, hint) in [
        (
            whens,
            "a schedule takes one of `cron`, `at` and `in`",
            "As in --cron '0 9 * * *', --at 18:30 or --in 10m.",
        ),
        (
            whats,
            "a schedule takes one of `exec`, `start` and `wake`",
            "As in `-- make test`, --request request.json or --wake 'Look at CI'.",
        ),
    ] {
        if given > 1 || (is_new && given == 0) {
            return Err(Error::invalid(problem, hint));
        }
    }
    call.name.as_deref().map(|name| validate::name("name", name)).transpose()?;
    call.wake.as_deref().map(|text| validate::text("wake", text)).transpose()?;
    schedule.name = call.name.or(schedule.name.take());
    schedule.overlap = call.overlap.unwrap_or(schedule.overlap);
    if is_new || call.time_zone.is_some() {
        schedule.time_zone = times::zone_name(call.time_zone.as_deref(), &submitter.env)?;
    }
    if whens > 0 {
        call.cron
            .as_deref()
            .map(|expression| {
                validate::name("cron", expression)
                    .map_err(|_| timing::bad_cron(expression, "it is empty or too long"))
                    .and(timing::cron(expression))
            })
            .transpose()?;
        let at = call.at.map(|text| times::moment(&text, &schedule.time_zone, now));
        schedule.at = at.or(call.after.map(|text| times::after(&text, now))).transpose()?;
        schedule.cron = call.cron;
        if timing::next(schedule, &times::zone_of(schedule), now).is_none() {
            return Err(timing::bad_cron(
                schedule.cron.as_deref().unwrap_or_default(),
                "no day matches it",
            ));
        }
    }
    if whats > 0 {
        let options = call
            .start
            .clone()
            .or(call.exec.as_ref().map(|exec| exec.options()))
            .unwrap_or_default();
        let waits = call.exec.as_ref().is_some_and(|exec| exec.detach_after_seconds.is_some());
        if options.env.is_some()
            || options.run_dir.is_some()
            || options.idempotency_key.is_some()
            || waits
        {
            let problem = "`env`, `runDir`, `idempotencyKey` and `detachAfterSeconds` do not fit a scheduled run";
            return Err(Error::invalid(problem, "Leave them out."));
        }
        (schedule.exec, schedule.start, schedule.wake) = (call.exec, call.start, call.wake);
    }
    match (call.env_from, call.env_file) {
        (Some(EnvFrom::Submitter), Some(_)) => {
            return Err(Error::invalid(
                "`envFile` adds to the minimal environment, not the submitter's",
                "Leave one of the two out.",
            ));
        }
        (_, Some(file)) => (schedule.env_from, schedule.env_file) = (EnvFrom::Minimal, Some(file)),
        (Some(source), None) => (schedule.env_from, schedule.env_file) = (source, None),
        (None, None) => {}
    }
    if serde_json::json!(schedule).to_string().len() > SCHEDULE_BYTES {
        let problem = format!("the schedule is over {} KiB", SCHEDULE_BYTES >> 10);
        return Err(Error::new(
            ErrorKind::Limit,
            problem,
            "Put the prompt or the command in a file.",
        ));
    }
    if whens > 0 || (call.time_zone.is_some() && schedule.cron.is_some()) {
        let zone = times::zone_of(schedule);
        stored.plan_next_fire(&zone, now);
    }
    Ok(())
}
