//! Reads the journal's events from a cursor.

use crate::{
    run::{Supervisor, validate},
    store::journal,
};
use cwctl_protocol::{
    Error, Result, build,
    event::{Event, EventPage, ListEvents, PROGRESS, Subscribe},
    limits,
    status::Status,
};
use cwctl_system::blocking;
use jiff::Timestamp;
use std::sync::Arc;
use tokio::sync::watch;

/// A subscriber is only a cursor. Nothing queues up for it, so a stalled one costs nobody anything.
pub struct EventFeed {
    supervisor: Arc<Supervisor>,
    commits: watch::Receiver<()>,
    cursor: u64,
    /// Read already, to learn whether the cursor is good.
    backlog: Vec<Event>,
    /// For a subscriber who wants it, with the count of all progress when it last looked.
    progress: Option<(watch::Receiver<()>, u64)>,
}

impl EventFeed {
    /// The next events, at least one.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let events = match std::mem::take(&mut self.backlog) {
                none if none.is_empty() => self.supervisor.events_after(self.cursor).await?,
                backlog => backlog,
            };
            if let Some(last) = events.last() {
                self.cursor = last.seq;
                return Ok(events);
            }
            let progress = self.latest_progress();
            if !progress.is_empty() {
                return Ok(progress);
            }
            match &mut self.progress {
                None => drop(self.commits.changed().await),
                Some((progressed, _)) => tokio::select! {
                    _ = self.commits.changed() => {}
                    _ = progressed.changed() => {}
                },
            }
        }
    }

    /// One event for each run that has moved on, however often it has.
    fn latest_progress(&mut self) -> Vec<Event> {
        let Some((_, seen)) = &mut self.progress else { return Vec::new() };
        let view = self.supervisor.ledger.view();
        let since = std::mem::replace(seen, view.progress_count);
        let runs = view
            .progressed
            .iter()
            .filter(|(_, count)| **count > since)
            .filter_map(|(number, _)| view.live.runs.get(number));
        let event = |status: &Status| {
            build!(Event {
                seq: self.cursor,
                time: Timestamp::now(),
                kind: PROGRESS.into(),
                subject: status.id.to_string(),
                run: Some(status.id.clone()),
                group: status.group.clone(),
                progress: Some(status.progress.clone()),
                usage: Some(status.usage.clone()),
            })
        };
        runs.map(|run| event(&run.status)).collect()
    }
}

impl Supervisor {
    pub async fn subscribe(
        self: &Arc<Self>,
        Subscribe { after, progress, .. }: Subscribe,
    ) -> Result<EventFeed> {
        let progress = progress.then(|| (self.ledger.progress(), 0));
        let commits = self.ledger.commits();
        let cursor = self.check_cursor(after.unwrap_or_else(|| self.seq()))?;
        let backlog = self.events_after(cursor).await?;
        Ok(EventFeed { supervisor: self.clone(), commits, cursor, backlog, progress })
    }

    pub async fn list_events(self: &Arc<Self>, list: ListEvents) -> Result<EventPage> {
        let limit = validate::limit(list.limit, limits::PAGE_ITEMS)?;
        let mut cursor = match list.after {
            Some(after) => self.check_cursor(after)?,
            None => journal::oldest_cursor(&self.root.journal())?,
        };
        let mut events = Vec::new();
        while events.len() < limit && cursor < self.seq() {
            events.extend(self.events_after(cursor).await?.into_iter().take(limit - events.len()));
            cursor = events.last().map_or(cursor, |last: &Event| last.seq);
        }
        Ok(build!(EventPage { events, cursor, more: cursor < self.seq() }))
    }

    /// A cursor from the future would silently skip the events up to it.
    pub(in crate::run) fn check_cursor(&self, after: u64) -> Result<u64> {
        match self.seq() {
            last if after <= last => Ok(after),
            last => Err(Error::invalid(
                format!("the cursor is {after}, but the latest event is {last}"),
                "Pass a cursor or a `seq` that this control root gave you.",
            )),
        }
    }

    pub(super) async fn events_after(&self, after: u64) -> Result<Vec<Event>> {
        let last = {
            let view = self.ledger.view();
            if let Some(skipped) = view.recent.len().checked_sub((view.seq - after) as usize) {
                return Ok(view.recent.range(skipped..).cloned().collect());
            }
            view.seq
        };
        let dir = self.root.journal();
        blocking(move || journal::read(&dir, after, last)).await
    }
}
