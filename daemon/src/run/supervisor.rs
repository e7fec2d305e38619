//! Feeds inputs to the state machine, commits its steps and carries out their effects.

use super::{
    Submitter,
    background::vault::Vault,
    keeper::link::Orders,
    state::{
        ledger::{Ledger, Writer},
        machine::{self, Effect, Input, Step},
        record::Record,
    },
    tend::hooks,
};
use cwctl_agents::cli::Probes;
use cwctl_protocol::{
    Result, RunId,
    status::{State, Status},
};
use cwctl_system::{blocking, root::Root};
use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{
    net::UnixListener,
    sync::{Notify, Semaphore, watch},
    task::JoinHandle,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

pub struct Supervisor {
    pub root: Root,
    pub probes: Probes,
    /// The daemon is about to exit, so no call may wait any longer.
    pub leaving: CancellationToken,
    pub(super) ledger: Ledger,
    /// Set, with the writer held, once no more runs are to be admitted.
    pub(super) is_closing: AtomicBool,
    attended: Mutex<HashMap<RunId, Attendance>>,
    /// Their runs have ended, and they are about to exit.
    pub(super) parting_keepers: TaskTracker,
    pub(super) hooks: TaskTracker,
    pub(super) hooks_end: CancellationToken,
    pub(super) end_hooks_at_once: Semaphore,
    pub(super) vault: Vault,
    /// A schedule has changed.
    pub(super) clock_alarm: Notify,
    /// The boards and handoffs that have a driver.
    pub(super) driven: Mutex<HashSet<String>>,
    /// The latest runs whose owners were given their endings.
    pub(super) seen: Mutex<std::collections::VecDeque<RunId>>,
}

/// What a live run has in memory only.
#[derive(Default)]
pub(super) struct Attendance {
    /// For its keeper and its hooks.
    pub submitter: Option<Arc<Submitter>>,
    /// Where the keeper of a hold will call.
    pub handover: Option<UnixListener>,
    /// Held until what happened while no daemon ran is in the record.
    pub catching_up: Option<TaskTrackerToken>,
    /// The latest hook of its worktree.
    pub hook: Option<JoinHandle<()>>,
    pub stop: CancellationToken,
    pub output: watch::Sender<()>,
    /// Someone waits for more output.
    pub followed: watch::Sender<()>,
    pub orders: watch::Sender<Orders>,
}

impl Supervisor {
    pub(super) fn new(root: Root) -> Result<Arc<Self>> {
        let ledger = Ledger::open(root.clone())?;
        Ok(Arc::new(Self {
            vault: Vault::open(root.clone()),
            end_hooks_at_once: Semaphore::new(hooks::AT_ONCE),
            clock_alarm: Notify::new(),
            driven: Mutex::default(),
            seen: Mutex::default(),
            root,
            probes: Probes::default(),
            leaving: CancellationToken::new(),
            ledger,
            is_closing: AtomicBool::new(false),
            attended: Mutex::default(),
            parting_keepers: TaskTracker::new(),
            hooks: TaskTracker::new(),
            hooks_end: CancellationToken::new(),
        }))
    }

    pub(super) fn attended(&self) -> MutexGuard<'_, HashMap<RunId, Attendance>> {
        self.attended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `change` as the only writer. Once begun it finishes, even if this future is dropped.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Arc<Self>, &mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || {
            let mut writer = this.ledger.writer();
            let changed = change(&this, &mut writer);
            if let Err(error) = this.follow_up(&mut writer) {
                tracing::error!(%error, "cannot move the queue on; trying again");
                this.catch_up_later();
            }
            changed
        })
        .await
    }

    /// What follows from a write for other runs. All of it is derived from the records, so
    /// [`Self::catch_up`] makes up for a crash or a failure in the middle.
    fn follow_up(self: &Arc<Self>, writer: &mut Writer) -> Result<()> {
        loop {
            // Groups come first, so that a spent budget starts no one.
            if let Some(group) = writer.stirred_groups.pop_first() {
                self.tend_group(writer, &group)?;
            } else if std::mem::take(&mut writer.has_moved_queue) {
                self.dispatch(writer)?;
                self.forget_unused_environments(writer);
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn catch_up(self: &Arc<Self>, writer: &mut Writer) -> Result<()> {
        writer.stirred_groups.extend(self.ledger.view().live.groups.keys().cloned());
        (writer.has_moved_queue, writer.has_changed_terms) = (true, true);
        self.follow_up(writer)
            .inspect_err(|_| (writer.has_moved_queue, writer.stirred_groups) = Default::default())
    }

    fn catch_up_later(self: &Arc<Self>) {
        let this = self.clone();
        tokio::spawn(async move { this.insist(Self::catch_up).await });
    }

    pub(super) fn give_orders(&self, run: &RunId, change: impl FnOnce(&mut Orders)) {
        if let Some(attendance) = self.attended().get(run) {
            attendance.orders.send_if_modified(|orders| {
                let before = *orders;
                change(orders);
                *orders != before
            });
        }
    }

    /// Like [`Self::write`], for a fact that must not be lost to a disk that is full for now.
    pub(super) async fn insist(
        self: &Arc<Self>,
        change: impl Fn(&Arc<Self>, &mut Writer) -> Result<()> + Clone + Send + 'static,
    ) {
        let mut pause = Duration::from_millis(50);
        while let Err(error) = self.write(change.clone()).await {
            tracing::error!(%error, "cannot commit; trying again");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    pub(super) async fn feed(self: &Arc<Self>, run: &RunId, input: Input) {
        let run = run.clone();
        self.insist(move |this, writer| this.apply(writer, &run, input.clone())).await;
    }

    pub(super) fn apply(
        self: &Arc<Self>,
        writer: &mut Writer,
        run: &RunId,
        input: Input,
    ) -> Result<()> {
        let Some(before) = self.ledger.record(run.number()) else { return Ok(()) };
        match machine::step(&before, input, writer.moment()) {
            Some(step) => self.take_step(writer, Some(&before), step),
            None => Ok(()),
        }
    }

    pub(super) fn take_step(
        self: &Arc<Self>,
        writer: &mut Writer,
        before: Option<&Record>,
        step: Step,
    ) -> Result<()> {
        let effect = step.effect;
        let record = writer.commit_step(before, step)?;
        let run = record.id().clone();
        match effect {
            Some(Effect::Launch) => drop(tokio::spawn(self.clone().launch(record))),
            Some(Effect::StopKeeper) => self.attended().entry(run).or_default().stop.cancel(),
            Some(Effect::Post) => {
                self.give_orders(&run, |orders| orders.messages = record.posted())
            }
            None if record.status.state.has_ended() => {
                let submitter = self.attended().remove(&run).and_then(|it| it.submitter);
                if record.end_hook_is_due
                    && before.is_none_or(|it| it.ended_seq != record.ended_seq)
                {
                    self.notify_end_hook(record, submitter);
                }
            }
            None => {}
        }
        Ok(())
    }

    /// The run's status once `is_reached`.
    pub(super) async fn status_when(
        &self,
        run: &RunId,
        is_reached: impl Fn(&Record) -> bool,
    ) -> Result<Status> {
        let mut commits = self.ledger.commits();
        loop {
            let record = self.record(run)?;
            if is_reached(&record) || commits.changed().await.is_err() {
                return Ok(record.status.clone());
            }
        }
    }

    /// The run's status once its worker has started, or it is clear that it will not start now.
    pub(super) async fn status_after_launch(&self, run: &RunId) -> Result<Status> {
        self.status_when(run, |record| record.status.state != State::Queued || record.is_held())
            .await
    }

    pub async fn stop(self: &Arc<Self>, reference: String) -> Result<Status> {
        let run = self.find(reference).await?.id().clone();
        let id = run.clone();
        self.write(move |this, writer| this.apply(writer, &id, Input::StopRequested)).await?;
        self.status_when(&run, |record| record.status.state.has_ended()).await
    }

    /// In one write, so that no queued one starts in the place of another.
    pub(super) fn request_stops(
        self: &Arc<Self>,
        writer: &mut Writer,
        runs: Vec<RunId>,
    ) -> Result<Vec<RunId>> {
        runs.iter().try_for_each(|run| self.apply(writer, run, Input::StopRequested)).map(|()| runs)
    }

    pub(super) async fn await_ends(&self, runs: &[RunId]) -> Result<()> {
        for run in runs {
            if self.ledger.view().live.runs.contains_key(&run.number()) {
                self.status_when(run, |record| record.status.state.has_ended()).await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// Stops every run, and admits no more. Returns the unknown runs that still have processes.
    pub async fn close(self: &Arc<Self>) -> Result<Vec<RunId>> {
        let stopping = self.write(|this, writer| {
            let stopping = this.request_stops(writer, this.live_where(|_| true))?;
            this.is_closing.store(true, Ordering::Relaxed);
            writer.has_moved_queue = true;
            Ok(stopping)
        });
        self.await_ends(&stopping.await?).await?;
        // The write that ended the last run may not be over yet.
        self.write(|_, _| Ok(())).await?;
        self.end_hooks().await;
        let this = self.clone();
        Ok(blocking(move || this.runs_with_survivors()).await)
    }
}
