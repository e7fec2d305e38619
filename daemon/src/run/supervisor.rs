//! Feeds inputs to the state machine, commits its steps and carries out their effects.

use super::{
    Submitter,
    ledger::{Ledger, Writer},
    machine::{self, Effect, Input, Step},
    record::Record,
};
use crate::{agent::cli::Probes, blocking, store::root::Root};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId,
    status::{State, Status},
};
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{net::UnixListener, sync::watch, task::JoinHandle};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

pub struct Supervisor {
    pub root: Root,
    pub probes: Probes,
    pub(super) ledger: Ledger,
    /// Set, with the writer held, once no more runs are to be admitted.
    pub(super) is_closing: AtomicBool,
    attended: Mutex<HashMap<RunId, Attendance>>,
    pub(super) hooks: TaskTracker,
    pub(super) hooks_end: CancellationToken,
}

/// What a live run has in memory only.
#[derive(Default)]
pub(super) struct Attendance {
    /// Kept until the keeper has it.
    pub submitter: Option<Submitter>,
    /// Where the keeper of a hold will call.
    pub handover: Option<UnixListener>,
    /// Held until what happened while no daemon ran is in the record.
    pub catching_up: Option<TaskTrackerToken>,
    /// The submitter's, for the hooks of a run with a worktree.
    pub hook_env: Option<Environment>,
    /// The latest of those.
    pub hook: Option<JoinHandle<()>>,
    pub stop: CancellationToken,
    pub output: watch::Sender<()>,
}

impl Supervisor {
    pub(super) fn new(root: Root) -> Result<Arc<Self>> {
        let ledger = Ledger::open(root.clone())?;
        Ok(Arc::new(Self {
            root,
            probes: Probes::default(),
            ledger,
            is_closing: AtomicBool::new(false),
            attended: Mutex::default(),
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
        blocking(move || change(&this, &mut this.ledger.writer())).await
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
            None if record.status.state.has_ended() => drop(self.attended().remove(&run)),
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

    /// Stops every run, and admits no more. Returns the unknown runs that still have processes.
    pub async fn close(self: &Arc<Self>) -> Result<Vec<RunId>> {
        let stopping = self.write(|this, writer| {
            let live = this.live_runs();
            live.iter().try_for_each(|run| this.apply(writer, run, Input::StopRequested))?;
            this.is_closing.store(true, Ordering::Relaxed);
            Ok(live)
        });
        for run in stopping.await? {
            self.status_when(&run, |record| record.status.state.has_ended()).await?;
        }
        self.end_hooks().await;
        let this = self.clone();
        Ok(blocking(move || this.runs_with_survivors()).await)
    }

    pub async fn resume(
        self: &Arc<Self>,
        reference: String,
        submitter: Submitter,
    ) -> Result<Status> {
        let run = self.find(reference).await?.id().clone();
        if !self.supply_environment(&run, submitter).await? {
            let state = self.record(&run)?.status.state;
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("run {run} is {state}, and is not waiting for an environment"),
                format!("See `cwctl status {run}`."),
            ));
        }
        self.status_after_launch(&run).await
    }

    /// Whether the run lacked one.
    pub(super) async fn supply_environment(
        self: &Arc<Self>,
        run: &RunId,
        submitter: Submitter,
    ) -> Result<bool> {
        let run = run.clone();
        self.write(move |this, writer| {
            let record = this.record(&run)?;
            if !record.lacks_environment {
                return Ok(false);
            }
            // A record rebuilt after damage may claim a lease that has since gone to another.
            record.lease.as_ref().map(|scope| this.require_unleased(scope, &run)).transpose()?;
            let mut attended = this.attended();
            let attendance = attended.entry(run.clone()).or_default();
            attendance.hook_env = record.status.worktree.as_ref().map(|_| submitter.env.clone());
            attendance.submitter = Some(submitter);
            drop(attended);
            this.apply(writer, &run, Input::EnvironmentSupplied).map(|()| true)
        })
        .await
    }
}
