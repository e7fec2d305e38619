//! A schedule, as text for people.

use super::{command, field, quoted, styled_field};
use crate::cli::output::{BAD, NOTABLE, Output, STRONG, Span};
use cwctl_protocol::{
    schedule::{EnvFrom, FireOutcome, Schedule, ScheduleState},
    text::{command_excerpt, excerpt},
};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

pub fn state(schedule: &Schedule) -> Span {
    match schedule.state {
        state if schedule.lacks_environment => {
            Span::styled(format!("{state} (needs resume)"), NOTABLE)
        }
        state @ ScheduleState::Paused => Span::styled(state, NOTABLE),
        state => Span::plain(state),
    }
}

/// In the schedule's own zone.
pub fn time(schedule: &Schedule, time: Timestamp) -> String {
    let zone = TimeZone::get(&schedule.time_zone).unwrap_or(TimeZone::UTC);
    time.to_zoned_datetime(zone).strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string()
}

pub fn when(schedule: &Schedule) -> String {
    schedule.cron.clone().unwrap_or("once".to_owned())
}

pub fn what(schedule: &Schedule) -> String {
    let text = match (&schedule.exec, &schedule.start, &schedule.wake) {
        (Some(exec), ..) if exec.shell => format!("shell: {}", exec.command.join(" ")),
        (Some(exec), ..) => format!("command: {}", command(&exec.command)),
        (_, Some(start), _) => {
            let file = start.prompt_file.as_ref().map(|path| path.display().to_string());
            format!("worker: {}", file.or(start.prompt.clone()).unwrap_or_default())
        }
        (.., text) => format!("wake: {}", text.as_deref().unwrap_or_default()),
    };
    if schedule.exec.is_some() { command_excerpt(&text, 100) } else { excerpt(&text, 100) }
}

pub fn last_outcome(schedule: &Schedule) -> Span {
    match schedule.last_fire.as_ref().map(|fire| fire.outcome) {
        None => Span::default(),
        Some(outcome @ FireOutcome::Fired) => match schedule.last_run_state {
            Some(state) if state.ended_badly() => Span::styled(state, BAD),
            Some(state) => Span::plain(state),
            None => Span::plain(outcome),
        },
        Some(outcome) => Span::styled(outcome, NOTABLE),
    }
}

pub fn whole(out: Output, schedule: &Schedule) {
    let Schedule { id, fired, skipped, missed, refused, .. } = schedule;
    let what = Span::plain(format!("  {}", what(schedule)));
    out.spans(&[Span::styled(id, STRONG), Span::plain("  "), state(schedule), what]);
    let options = schedule.start.clone().or(schedule.exec.as_ref().map(|it| it.options()));
    let overlap = if schedule.overlap { "; fires may overlap" } else { "" };
    let details = [
        ("name", schedule.name.clone()),
        (
            "cron",
            schedule.cron.as_ref().map(|it| format!("{it}, in {}{overlap}", schedule.time_zone)),
        ),
        (
            "next fire",
            schedule
                .next_fire
                .or(schedule.at.filter(|_| schedule.state == ScheduleState::Paused))
                .map(|it| time(schedule, it)),
        ),
        ("cwd", options.as_ref().and_then(|it| Some(it.cwd.as_ref()?.display().to_string()))),
        ("options", given_options(schedule)),
        ("environment", options.map(|_| environment(schedule))),
        (
            "last run",
            schedule
                .last_run
                .as_ref()
                .zip(schedule.last_run_state)
                .map(|(run, state)| format!("{run}, {state}")),
        ),
    ];
    for (name, value) in details {
        value.into_iter().for_each(|value| field(out, name, value));
    }
    if let Some(fire) = &schedule.last_fire {
        let reason = fire.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let text = format!("{}, {}{reason}", time(schedule, fire.due), fire.outcome);
        styled_field(out, "last fire", Span::styled(text, last_outcome(schedule).style));
        field(
            out,
            "so far",
            format!("{fired} fired, {skipped} skipped, {missed} missed, {refused} refused"),
        );
    }
    if schedule.lacks_environment || schedule.state == ScheduleState::Paused {
        field(
            out,
            "next",
            format!("cwctl schedule resume {}", quoted(schedule.name.as_ref().unwrap_or(id))),
        );
    }
}

/// Taken from the request itself, so that no option can be left out.
fn given_options(schedule: &Schedule) -> Option<String> {
    const ELSEWHERE: [&str; 6] = ["command", "shell", "prompt", "promptFile", "cwd", "env"];
    let request = schedule.exec.as_ref().map_or_else(|| json!(schedule.start), |it| json!(it));
    let is_given = |(name, value): &(&String, &Value)| {
        !matches!(value, Value::Null | Value::Bool(false)) && !ELSEWHERE.contains(&name.as_str())
    };
    let given = request.as_object()?.iter().filter(is_given);
    let given = Vec::from_iter(given.map(|(name, value)| format!("{name} {value}")));
    (!given.is_empty()).then(|| given.join(", "))
}

fn environment(schedule: &Schedule) -> String {
    match (schedule.env_from, &schedule.env_file) {
        (_, Some(file)) => format!("minimal, and {}", file.display()),
        (EnvFrom::Minimal, _) => "minimal".to_owned(),
        _ if schedule.lacks_environment => {
            "the submitter's, which was lost; fires are held".to_owned()
        }
        _ => "the submitter's, until a reboot; see --env-from and --env-file".to_owned(),
    }
}
