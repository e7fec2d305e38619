//! When a schedule is due. Its time zone and the time come in as values.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};
use cwctl_protocol::{Error, Result, schedule::Schedule, text::excerpt};
use jiff::{Timestamp, tz::TimeZone};

/// A long absence is counted no further than this.
const MOST_MISSED: usize = 10_000;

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

/// The first time after `time` at which it is due.
pub fn next(schedule: &Schedule, zone: &TimeZone, time: Timestamp) -> Option<Timestamp> {
    upcoming(schedule, zone, time).next()
}

/// How often it was due from `due` to `now`.
pub fn count_due(schedule: &Schedule, zone: &TimeZone, due: Timestamp, now: Timestamp) -> u64 {
    1 + upcoming(schedule, zone, due).take(MOST_MISSED).take_while(|&time| time <= now).count()
        as u64
}

fn upcoming(
    schedule: &Schedule,
    zone: &TimeZone,
    time: Timestamp,
) -> impl Iterator<Item = Timestamp> {
    let pattern = schedule.cron.as_deref().and_then(|expression| cron(expression).ok());
    let step = move |last: &Timestamp| {
        let cron = pattern.as_ref()?;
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

    #[expect(clippy::disallowed_methods)]
    fn zone(name: &str) -> TimeZone {
        TimeZone::get(name).unwrap()
    }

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
                let zone = zone(name);
                let fires = upcoming(&schedule, &zone, at("2026-12-30T00:00:00.5Z"))
                    .take(380 * times_a_day);
                let mut days: Vec<_> = fires.map(|fire| zone.to_datetime(fire).date()).collect();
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
        assert_eq!(
            next(&schedule, &zone("Europe/Berlin"), at("2027-10-31T00:00:00Z")),
            Some(at("2027-10-31T00:30:00Z"))
        );
        assert_eq!(
            next(&schedule, &zone("Europe/Berlin"), at("2027-10-31T01:10:00Z")),
            Some(at("2027-11-01T01:30:00Z"))
        );
    }
}
