//! Reads the times and the time zones that users write.

use cwctl_protocol::{Environment, Error, Result, input, schedule::Schedule, text::excerpt};
use jiff::{Timestamp, civil, tz::TimeZone};

/// `name`, else the caller's `TZ`, else the system's.
pub fn zone_name(name: Option<&str>, env: &Environment) -> Result<String> {
    let callers =
        env.get("TZ").and_then(|text| text.to_str()).map(|name| name.trim_start_matches(':'));
    let zone = name
        .or(callers.filter(|caller| !caller.starts_with('/')))
        .map_or(Ok(TimeZone::system()), zone)?;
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
            .find(|&time| time > now)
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
    let moment = input::duration(text)
        .filter(|duration| !duration.is_zero())
        .and_then(|duration| now.checked_add(duration).ok());
    moment.ok_or_else(|| {
        Error::invalid(
            format!("`{}` is not a duration", excerpt(text, 80)),
            "Give it with its unit, as in 90s, 10m, 1h30m or 2d.",
        )
    })
}

/// UTC stands in for a zone that the system no longer knows.
pub fn zone_of(schedule: &Schedule) -> TimeZone {
    zone(&schedule.time_zone).unwrap_or(TimeZone::UTC)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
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
