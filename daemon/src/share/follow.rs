//! One open page. It has a task of its own that only it waits for, so a stalled one delays nobody.

use super::{
    Rooms,
    subject::{self, Shown},
};
use crate::{
    calls::diff::diff_run,
    views::{events::EventFeed, logs::read_logs, runs::run_status},
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, Sha256, build,
    event::Subscribe,
    evidence::GetDiff,
    limits,
    run::Logs,
    status::{Progress, State, Status},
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
    /// Of a board.
    task: Option<String>,
    /// What it has been sent.
    view: Value,
    plan_of: Option<CheckpointId>,
    run: Option<RunId>,
    log: Option<Logs>,
    diff_at: Option<(u64, Progress)>,
}

impl Rooms {
    /// Lines of JSON, for as long as they are read.
    pub(super) fn follow(
        self: &Arc<Self>,
        digest: Sha256,
        task: Option<String>,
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
        let ((lines, receiver), (view, plan_of, run, log, diff_at)) =
            (mpsc::channel(1), Default::default());
        let mut page =
            Page { rooms: self.clone(), seat, lines, task, view, plan_of, run, log, diff_at };
        tokio::spawn(async move {
            let last = page.keep_up().await.unwrap_or_else(|error| json!({"error": error}));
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
            let status = match shown.run_of(self.task.as_deref()) {
                Some(run) => run_status(&daemon.reader, run.to_string()).await.ok(),
                None => None,
            };
            let mut view = shown.outline();
            view["run"] = json!(status.as_ref().map(subject::run));
            (view["subject"], view["tier"]) = (json!(room.subject), json!(link.tier));
            (view["feedback"], view["problem"]) = (json!(room.feedback), json!(room.problem));
            if view != self.view {
                self.send(json!({"view": view})).await?;
                self.view = view;
            }
            if let Some(plan) = self.new_plan(&shown).await {
                self.send(json!({"plan": plan})).await?;
            }
            if let Some(status) = &status {
                self.send_diff(status, self.rooms.submitter(&room).env).await?;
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
                        json!({"log": {"text": page.text, "droppedBytes": page.dropped_bytes}}),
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

    /// If the run has moved on. For another run, the transcript begins again too.
    async fn send_diff(&mut self, status: &Status, env: cwctl_protocol::Environment) -> Result<()> {
        let run = status.id.to_string();
        if self.run.replace(status.id.clone()).as_ref() != Some(&status.id) {
            (self.log, self.diff_at) = (
                Some(build!(Logs {
                    run: run.clone(),
                    timeout_seconds: Some(limits::WAIT_SECONDS)
                })),
                None,
            );
        }
        // A command's every line is progress, and a worker's every tool call.
        let now = (
            status.seq,
            if status.command.is_some() { Progress::default() } else { status.progress.clone() },
        );
        if self.diff_at.replace(now.clone()) == Some(now) {
            return Ok(());
        }
        let diff = match diff_run(&self.rooms.daemon.reader, build!(GetDiff { run }), env).await {
            Ok(diff) => {
                let warnings = Vec::from_iter(diff.warnings.iter().map(|warning| &warning.message));
                json!({
                    "patch": diff.patch, "tree": diff.changes.tree, "isCut": diff.cursor.is_some(), "warnings": warnings,
                    "files": diff.changes.files, "fileCount": diff.changes.file_count, "commitMessage": diff.commit_message,
                })
            }
            Err(error) => json!({"patch": "", "warnings": [error.message]}),
        };
        self.send(json!({"diff": diff})).await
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
