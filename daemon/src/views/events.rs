//! Reads the journal's events from a cursor.

use super::{Reader, View, reader::Published};
use crate::validate;
use cwctl_protocol::{
    Result, build,
    event::{Event, EventKind, EventPage, ListEvents, Subscribe},
    limits,
    status::Status,
};
use cwctl_store::{RealDisk, oldest_cursor, read_events};
use cwctl_system::blocking;
use jiff::Timestamp;
use std::{mem, sync::Arc};
use tokio::sync::watch;

/// A subscriber is only a cursor. Nothing queues up for it, so a stalled one costs nobody anything.
pub struct EventFeed {
    reader: Reader,
    commits: watch::Receiver<()>,
    cursor: u64,
    /// The events that were read to learn whether the cursor is good.
    backlog: Vec<Event>,
    progress: Option<ProgressFeed>,
}

struct ProgressFeed {
    changes: watch::Receiver<Arc<Published>>,
    /// The count of all progress when the subscriber last looked.
    seen: u64,
}

impl EventFeed {
    pub async fn subscribe(reader: &Reader, call: Subscribe) -> Result<Self> {
        let progress = call.progress.then(|| ProgressFeed { changes: reader.changes(), seen: 0 });
        let commits = reader.commits();
        let view = reader.view();
        let cursor = view.check_cursor(call.after.unwrap_or(view.seq))?;
        let backlog = events_after(&view, cursor).await?;
        Ok(Self { reader: reader.clone(), commits, cursor, backlog, progress })
    }

    /// The next events, at least one.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let view = self.reader.view();
            let events = match mem::take(&mut self.backlog) {
                none if none.is_empty() => events_after(&view, self.cursor).await?,
                backlog => backlog,
            };
            if let Some(last) = events.last() {
                self.cursor = last.seq;
                return Ok(events);
            }
            let progress = self.latest_progress(&view);
            if !progress.is_empty() {
                return Ok(progress);
            }
            drop(view);
            let _ = match &mut self.progress {
                Some(progress) => progress.changes.changed().await,
                None => self.commits.changed().await,
            };
        }
    }

    /// One event for each run that has moved on, however often it has.
    fn latest_progress(&mut self, view: &View) -> Vec<Event> {
        let Some(progress) = &mut self.progress else { return Vec::new() };
        let since = mem::replace(&mut progress.seen, view.progress_count);
        let event = |status: &Status| {
            build!(Event {
                seq: self.cursor,
                time: Timestamp::now(),
                kind: EventKind::RunProgress,
                subject: status.id.to_string(),
                run: Some(status.id.clone()),
                group: status.group.clone(),
                progress: Some(status.progress.clone()),
                usage: Some(status.usage.clone()),
            })
        };
        let moved_on =
            view.active_runs().filter(|run| run.progressed_at > since && !run.has_ended());
        moved_on.map(|run| event(&run.status)).collect()
    }
}

pub async fn list_events(view: View, call: ListEvents) -> Result<EventPage> {
    let limit = validate::limit(call.limit, limits::PAGE_ITEMS)?;
    let mut cursor = match call.after {
        Some(after) => view.check_cursor(after)?,
        None => oldest_cursor(&RealDisk, &view.root)?,
    };
    let mut events: Vec<Event> = Vec::new();
    while events.len() < limit && cursor < view.seq {
        events.extend(events_after(&view, cursor).await?.into_iter().take(limit - events.len()));
        cursor = events.last().map_or(cursor, |last| last.seq);
    }
    Ok(build!(EventPage { events, cursor, more: cursor < view.seq }))
}

/// Some of the view's events after the cursor, with no gap. None only if there are none.
pub(super) async fn events_after(view: &View, after: u64) -> Result<Vec<Event>> {
    let recent = &view.published.recent;
    if let Some(skipped) = recent.len().checked_sub((view.seq - after) as usize) {
        return Ok((skipped..recent.len()).map(|place| Event::clone(&recent[place])).collect());
    }
    let (root, last) = (view.root.clone(), view.seq);
    blocking(move || read_events(&RealDisk, &root, after, last)).await
}
