//! One open page. It has a task of its own that only it waits for, so a stalled one delays nobody.

use super::{
    Rooms,
    outline::outline,
    room::Holder,
    scrub::{self, Scrubber},
    subject::{Choice, Shown},
};
use crate::views::{events::EventFeed, logs::read_logs};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, Sha256, build, event::Subscribe, limits,
    run::Logs, status::State,
};
use serde_json::{Value, json};
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

const PAGES_FOR_A_LINK: usize = 16;
/// A page that takes nothing for this long is dropped.
const STALL: Duration = Duration::from_secs(60);
/// Changes that come this close together are sent as one.
const GATHERING: Duration = Duration::from_millis(150);

pub struct Seat {
    pub digest: Sha256,
    /// The secret of this guest's link to the fork. Only a page that was open at the handoff gets one.
    pub onward: OnceLock<String>,
}

struct Page {
    rooms: Arc<Rooms>,
    seat: Arc<Seat>,
    lines: mpsc::Sender<String>,
    choice: Arc<Choice>,
    scrubber: Scrubber,
    /// What it has been sent.
    view: Value,
    plan_of: Option<CheckpointId>,
    run: Option<RunId>,
    log: Option<Logs>,
}

impl Rooms {
    /// Lines of JSON, for as long as they are read.
    pub(super) fn follow(
        self: &Arc<Self>,
        digest: Sha256,
        choice: Choice,
    ) -> Result<mpsc::Receiver<String>> {
        let (link, seat) =
            (self.admit(&digest)?.1, Arc::new(Seat { digest, onward: OnceLock::new() }));
        let mut state = self.state();
        if state.guests(&link).count() >= PAGES_FOR_A_LINK {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{PAGES_FOR_A_LINK} pages are open on this link"),
                "Close one.",
            ));
        }
        state.seats.retain(|seat| seat.strong_count() > 0);
        state.seats.push(Arc::downgrade(&seat));
        let ((lines, receiver), (view, plan_of, run, log, scrubber)) =
            (mpsc::channel(1), Default::default());
        let (rooms, choice) = (self.clone(), Arc::new(choice));
        let mut page = Page { rooms, seat, lines, choice, scrubber, view, plan_of, run, log };
        tokio::spawn(async move {
            let last = page.keep_up().await;
            let last = last.unwrap_or_else(|error| scrub::refusal(&page.scrubber.error(error)));
            let _ = timeout(STALL, page.lines.send(format!("{last}\n"))).await;
        });
        Ok(receiver)
    }
}

impl Page {
    /// Returns its last line.
    async fn keep_up(&mut self) -> Result<Value> {
        let (daemon, mut changed) = (self.rooms.daemon.clone(), self.rooms.changed.subscribe());
        let mut events =
            EventFeed::subscribe(&daemon.reader, build!(Subscribe { progress: true })).await?;
        while !self.lines.is_closed() {
            let (room, link) = self.rooms.admit(&self.seat.digest)?;
            if let Some(reason) = &room.ended {
                return Ok(json!({"ended": {"reason": reason, "onward": self.seat.onward.get()}}));
            }
            let shown = Shown::now(&daemon, &room.subject).await?;
            let (choice, looked_at) = (self.choice.clone(), room.clone());
            let (shown, status, mut view) = daemon
                .reader
                .blocking(move |view| {
                    let run = shown.run_of(view, &choice).and_then(|run| view.run(&run).ok());
                    let status = run.map(|run| run.status.clone());
                    let outline = outline(view, &looked_at, &shown, &choice, status.as_ref());
                    (shown, status, outline)
                })
                .await;
            self.scrubber.update(&daemon, &room, &shown, status.as_ref());
            self.scrubber.value(&mut view);
            (view["tier"], view["isForOneUse"]) =
                (json!(link.tier), json!(link.holder == Holder::FirstPage));
            if view != self.view {
                self.send(json!({"view": view})).await?;
                self.view = view;
            }
            if let Some(plan) = self.new_plan(&shown).await {
                self.send(json!({"plan": self.scrubber.text(&plan)})).await?;
            }
            if let Some(run) =
                status.as_ref().map(|it| &it.id).filter(|&run| self.run.as_ref() != Some(run))
            {
                self.run = Some(run.clone());
                self.log = Some(build!(Logs {
                    run: run.to_string(),
                    timeout_seconds: Some(limits::WAIT_SECONDS)
                }));
            }

            let log = self
                .log
                .clone()
                .filter(|_| status.is_some_and(|status| status.state != State::Queued));
            let page = tokio::select! {
                biased;
                () = self.lines.closed() => break,
                _ = changed.changed() => continue,
                Some(page) = async { Some(read_logs(&daemon.reader, &daemon.keepers, log?).await) } => Some(page),
                news = events.next() => news.map(|_| None)?,
            };
            match page {
                Some(Ok(page)) => {
                    self.log = self.log.take().filter(|_| !page.ended);
                    self.log.iter_mut().for_each(|log| log.cursor = Some(page.cursor));
                    self.send(
                        json!({"log": {"text": self.scrubber.text(&page.text), "droppedBytes": page.dropped_bytes}}),
                    )
                    .await?;
                    if page.more {
                        continue;
                    }
                }
                Some(Err(_)) => self.log = None,
                None => {}
            }
            sleep(GATHERING).await;
        }
        Ok(json!({}))
    }

    async fn new_plan(&mut self, shown: &Shown) -> Option<String> {
        shown.checkpoint().filter(|id| self.plan_of.as_ref() != Some(id))?;
        let plan = shown.plan(&self.rooms.daemon).await?;
        self.plan_of = shown.checkpoint();
        Some(plan)
    }

    /// The link may have been revoked while this was made, or while the page was slow.
    async fn send(&self, line: Value) -> Result<()> {
        let gone = || Error::new(ErrorKind::Limit, "the page does not keep up", "Load it again.");
        let permit =
            timeout(STALL, self.lines.reserve()).await.map_err(|_| gone())?.map_err(|_| gone())?;
        if self.rooms.admit(&self.seat.digest)?.0.ended.is_none() {
            permit.send(format!("{line}\n"));
        }
        Ok(())
    }
}
