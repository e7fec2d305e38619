//! When a schedule is due. Time comes in as a value.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};
use cwctl_protocol::{Environment, Error, Result, input, schedule::Schedule, text::excerpt};
use jiff::{Timestamp, civil, tz::TimeZone};

/// A long absence is counted no further than this.
const MOST_MISSED: usize = 10_000;

/// `name`, else the caller's `TZ`, else the system's.
pub fn zone_name(name: Option<&str>, env: &Environment) -> Result<String> {
    let callers = env.get("TZ").and_then(|it| it.to_str()).map(|it| it.trim_start_matches(':'));
    let zone =
        name.or(callers.filter(|it| !it.starts_with('/'))).map_or(Ok(TimeZone::system()), zone)?;
    zone.iana_name().map(str::to_owned).ok_or_else(|| unknown_zone("the system's"))
}

fn zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| unknown_zone(&format!("`{name}`")))
}

fn unknown_zone(which: &str) -> Error {
    Error::invalid(
        format!("{which} is not a known time zone"),
        "Name one with --time-zone, such as Europe/Berlin or UTC.",
    )
}

pub fn cron(expression: &str) -> Result<Cron> {
    // `*/90` would fire at minute 0 of each hour.
    let fields = expression.split_whitespace().rev().zip([7, 12, 31, 23, 59, 59]);
    for (field, most) in fields {
        let mut steps =
            field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u64>().ok());
        if let Some(step) = steps.find(|&step| step > most + 1) {
            return Err(bad_cron(
                expression,
                &format!("a step of {step} is longer than its field"),
            ));
        }
    }
    // A list of times, such as `30 2,14 * * *`, is to be as safe from a clock change as one is.
    let parser =
        CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(expression).map_err(|cause| bad_cron(expression, &cause.to_string()))
}

pub fn bad_cron(expression: &str, cause: &str) -> Error {
    Error::invalid(
        format!("`{}` is not a usable cron expression: {cause}", excerpt(expression, 80)),
        "Give minute, hour, day, month and weekday in quotes, as in '30 9 * * MON-FRI' or '*/10 * * * *'.",
    )
}

/// A moment after `now`: with an offset, as a date and time in the zone, or as its next time of day.
pub fn moment(text: &str, zone_name: &str, now: Timestamp) -> Result<Timestamp> {
    let (text, zone) = (text.trim(), zone(zone_name)?);
    let local = |time: civil::DateTime| zone.to_timestamp(time).ok();
    let next_of_day = || {
        let padded = if text.find(':')? == 1 { format!("0{text}") } else { text.to_owned() };
        let (time, today) = (padded.parse::<civil::Time>().ok()?, zone.to_datetime(now).date());
        [today, today.tomorrow().ok()?]
            .into_iter()
            .filter_map(|day| local(day.to_datetime(time)))
            .find(|&it| it > now)
    };
    let parsed = (text.parse().ok()).or_else(|| local(text.parse().ok()?)).or_else(next_of_day);
    let problem = match parsed {
        Some(moment) if moment > now => return Ok(moment),
        Some(_) => "is in the past",
        None => "is not a time",
    };
    let example = zone.to_datetime(now).date().tomorrow().unwrap_or_default();
    Err(Error::invalid(
        format!("`{}` {problem}", excerpt(text, 80)),
        format!("Write it as in '{example} 09:00', 18:30 or {example}T09:00:00Z."),
    ))
}

pub fn after(text: &str, now: Timestamp) -> Result<Timestamp> {
    let moment =
        input::duration(text).filter(|it| !it.is_zero()).and_then(|it| now.checked_add(it).ok());
    moment.ok_or_else(|| {
        Error::invalid(
            format!("`{}` is not a duration", excerpt(text, 80)),
            "Give it with its unit, as in 90s, 10m, 1h30m or 2d.",
        )
    })
}

/// The first time after `time` at which it is due.
pub fn next(schedule: &Schedule, time: Timestamp) -> Option<Timestamp> {
    upcoming(schedule, time).next()
}

/// How often it was due from `due` to `now`.
pub fn count_due(schedule: &Schedule, due: Timestamp, now: Timestamp) -> u64 {
    1 + upcoming(schedule, due).take(MOST_MISSED).take_while(|&it| it <= now).count() as u64
}

fn upcoming(schedule: &Schedule, time: Timestamp) -> impl Iterator<Item = Timestamp> {
    let pattern =
        schedule.cron.as_deref().and_then(|it| cron(it).ok()).zip(zone(&schedule.time_zone).ok());
    let step = move |last: &Timestamp| {
        let (cron, zone) = pattern.as_ref()?;
        let whole = Timestamp::from_second(last.as_second()).ok()?.to_zoned_datetime(zone.clone());
        Some(cron.find_next_occurrence(&whole, false).ok()?.timestamp())
    };
    schedule
        .at
        .filter(|&at| at > time)
        .into_iter()
        .chain(std::iter::successors(Some(time), step).skip(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use cwctl_protocol::build;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn a_daily_job_fires_once_on_every_day_of_a_year_with_clock_changes() {
        for name in ["Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"]
        {
            for (expression, times_a_day) in [
                ("30 2 * * *", 1),
                ("30 1 * * *", 1),
                ("0 0 * * *", 1),
                ("30 23 * * *", 1),
                ("15 2,14 * * *", 2),
            ] {
                let schedule =
                    build!(Schedule { cron: Some(expression.into()), time_zone: name.into() });
                let fires =
                    upcoming(&schedule, at("2026-12-30T00:00:00.5Z")).take(380 * times_a_day);
                let mut days: Vec<_> =
                    fires.map(|it| zone(name).unwrap().to_datetime(it).date()).collect();
                days.retain(|day| day.year() == 2027);
                let once_each: Vec<_> =
                    days.chunk_by(|one, other| one == other).map(<[_]>::len).collect();
                assert_eq!(once_each, [times_a_day; 365], "{expression} in {name}");
            }
        }
    }

    #[test]
    fn a_restart_in_the_repeated_hour_does_not_double_it() {
        let schedule =
            build!(Schedule { cron: Some("30 2 * * *".into()), time_zone: "Europe/Berlin".into() });
        assert_eq!(next(&schedule, at("2027-10-31T00:00:00Z")), Some(at("2027-10-31T00:30:00Z")));
        assert_eq!(next(&schedule, at("2027-10-31T01:10:00Z")), Some(at("2027-11-01T01:30:00Z")));
    }

    #[test]
    fn a_time_is_read_in_the_zone_and_lies_ahead() {
        let read = |text| moment(text, "Asia/Tokyo", at("2027-01-01T03:00:00Z"));
        for (text, expected) in [
            ("2027-01-02 09:00", "2027-01-02T00:00:00Z"),
            ("2027-01-02T09:00:00+01:00", "2027-01-02T08:00:00Z"),
            ("13:00", "2027-01-01T04:00:00Z"),
            ("9:00", "2027-01-02T00:00:00Z"),
        ] {
            assert_eq!(read(text), Ok(at(expected)));
        }
        for text in ["2027-01-01 11:59", "01/02/2027", "tomorrow", "25:00", "9", ""] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
