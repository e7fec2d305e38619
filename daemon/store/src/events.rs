//! Reads past events from the journal's segments.

use crate::{
    Disk,
    journal::{segment_path, segments},
    line::{self, Line},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    event::{Event, EventKind},
};
use cwctl_system::root::Root;
use serde::de::IgnoredAny;
use std::io;

/// The cursor from which every event that is kept follows.
pub fn oldest_cursor(disk: &dyn Disk, root: &Root) -> Result<u64> {
    Ok(segments(disk, &root.journal())?.first().map_or(0, |first| first - 1))
}

/// Some of the committed events after `after` and up to `last`: at least one, and with no gap.
pub fn read_events(disk: &dyn Disk, root: &Root, after: u64, last: u64) -> Result<Vec<Event>> {
    let firsts = segments(disk, &root.journal())?;
    let (earlier, later) = firsts.split_at(firsts.partition_point(|&first| first <= after + 1));
    let expired = || {
        let oldest = oldest_cursor(disk, root).unwrap_or_default();
        Error::new(
            ErrorKind::CursorExpired,
            format!("the events after {after} are no longer kept; the oldest cursor is {oldest}"),
            format!("Read the present state with `cwctl list`, then go on from {oldest} or later."),
        )
    };
    let path = segment_path(&root.journal(), *earlier.last().ok_or_else(expired)?);
    let last = later.first().map_or(last, |next_first| last.min(next_first - 1));
    let bytes = disk.read(&path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => expired(),
        _ => Error::io("read the journal", &path, &cause),
    })?;
    let stand_in = |seq, time| build!(Event { seq, time, kind: EventKind::JournalDamaged });
    let mut events = Vec::new();
    let mut wanted = after + 1;
    for line in line::split(&bytes) {
        if wanted > last {
            break;
        }
        if let Some(Line { event, .. }) = line::decode::<Line<Event, IgnoredAny>>(line.text)
            && (wanted..=last).contains(&event.seq)
        {
            events.extend((wanted..event.seq).map(|seq| stand_in(seq, event.time)));
            wanted = event.seq + 1;
            events.push(event);
        }
    }
    let time = events.last().map(|event| event.time).unwrap_or_default();
    events.extend((wanted..=last).map(|seq| stand_in(seq, time)));
    Ok(events)
}
