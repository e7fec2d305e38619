//! Replies, as text for people.

pub mod go;
pub mod group;
pub mod handoff;
pub mod next;
pub mod plan;
pub mod review;
pub mod reviewer;
pub mod run;
pub mod runs;
pub mod schedule;

pub use cwctl_protocol::text::{count, duration};

use super::output::{FAINT, Output, Span};
use cwctl_protocol::{budget::Budget, session::ChosenBy, status::Usage};
use jiff::{Timestamp, tz::TimeZone};
use std::{borrow::Cow, path::Path};

/// One line of a record.
pub fn field(out: Output, name: &str, value: impl ToString) {
    styled_field(out, name, Span::plain(value));
}

pub fn styled_field(out: Output, name: &str, value: Span) {
    out.spans(&[Span::styled(format!("{name:<11} "), FAINT), value]);
}

/// What a board or a handoff has spent, and of what.
pub fn spending(out: Output, usage: &Usage, budget: Option<Budget>) {
    run::spent(usage).into_iter().for_each(|spent| field(out, "used", spent));
    budget.into_iter().for_each(|budget| field(out, "budget", budget.describe(usage)));
}

pub fn session(path: &Path, chosen_by: ChosenBy) -> String {
    let choice = match chosen_by {
        ChosenBy::CallingAgent => " (the calling agent's)",
        ChosenBy::NewestInFolder => " (this folder's newest)",
        _ => "",
    };
    format!("{}{choice}", path.display())
}

/// In the local time zone.
pub fn time(time: Timestamp) -> String {
    time.to_zoned_datetime(ZONE.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A word for a command that is shown to be copied.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

pub fn command(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// `TimeZone::system` first lists every zone that there is, which takes a third of a short command.
static ZONE: std::sync::LazyLock<TimeZone> = std::sync::LazyLock::new(|| {
    let file = std::env::var_os("TZ").is_none().then(|| std::fs::read("/etc/localtime").ok());
    file.flatten().and_then(|it| TimeZone::tzif("Local", &it).ok()).unwrap_or_else(TimeZone::system)
});

/// A field that wants the reader's attention, and keeps its lines.
pub fn paragraph(out: Output, name: &str, text: &str) {
    for (place, line) in text.lines().enumerate() {
        styled_field(
            out,
            if place == 0 { name } else { "" },
            Span::styled(line, super::output::NOTABLE),
        );
    }
}
