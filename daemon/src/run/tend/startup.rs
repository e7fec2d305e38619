//! Start-up: takes over whatever an earlier daemon left.

use crate::run::{
    Supervisor,
    state::{
        admission,
        folder::{RunDir, StateDir},
        ledger::Writer,
        machine::Input,
        record::Record,
        request::Request,
    },
    supervisor::Attendance,
};
use cwctl_protocol::Result;
use cwctl_system::{blocking, files, root::Root, staging};
use std::{fs, sync::Arc, time::Duration};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

/// Nobody is served before the keepers have been heard, or a run that ended long ago would be
/// called running. One that is stuck delays the start by no more than this.
const CATCHING_UP: Duration = Duration::from_secs(3);

impl Supervisor {
    /// The caller holds the daemon's lock.
    pub async fn open(root: Root) -> Result<Arc<Self>> {
        let this = Self::new(root)?;
        staging::discard_abandoned(&this.root);
        for number in this.unjournalled_runs() {
            this.readmit_or_discard(number)?;
        }
        let (live, catching_up) = (this.ledger.view().live.clone(), TaskTracker::new());
        let mut launched = Vec::new();
        for (&number, record) in &live.runs {
            this.ledger.writer().reconcile_status(number);
            if !record.status.state.has_ended() {
                // The last daemon may have died between a retry's two commits.
                if let Some(last) = &record.status.retry_of {
                    this.apply(
                        &mut this.ledger.writer(),
                        last,
                        Input::Retried(record.id().clone()),
                    )?;
                }
                this.take_over(record, catching_up.token());
                launched.extend((!record.is_held()).then(|| record.id().clone()));
            }
        }
        let (queue, token) = (this.clone(), catching_up.token());
        tokio::spawn(async move {
            // This comes first, or an ending would give its slot to a run with no environment.
            let taken_over = queue.write(Self::take_over_queue).await;
            for run in launched {
                tokio::spawn(queue.clone().reattach(run));
            }
            if taken_over.is_err() {
                queue.insist(Self::take_over_queue).await;
            }
            drop(token);
            queue.drive_all();
            queue.keep_time().await;
        });
        for record in live.runs.values().filter(|it| it.end_hook_is_due) {
            this.notify_end_hook(record.clone(), None);
        }
        for pending in live.pending_checkpoints.into_values() {
            tokio::spawn(this.clone().resolve_checkpoint(pending));
        }
        // The last daemon may have died in the middle of one.
        this.ledger.journal_full.notify_one();
        tokio::spawn(this.clone().compact_when_full());
        catching_up.close();
        let caught_up = async {
            catching_up.wait().await;
            // The write that ended the last of them may still be giving its slot away.
            this.write(|_, _| Ok(())).await
        };
        let _ = tokio::time::timeout(CATCHING_UP, caught_up).await;
        Ok(this)
    }

    fn take_over(&self, record: &Record, catching_up: TaskTrackerToken) {
        let run = record.id();
        let attendance = Attendance {
            catching_up: (!record.is_held()).then_some(catching_up),
            submitter: self
                .vault
                .get(record.environment.as_ref())
                .or_else(|| self.minimal_environment_of(record)),
            ..Attendance::default()
        };
        attendance.orders.send_modify(|orders| orders.messages = record.posted());
        if record.stop_requested {
            attendance.stop.cancel();
        }
        self.attended().insert(run.clone(), attendance);
        let request = RunDir(&record.status.run_dir).request();
        if !request.exists() {
            let _ = fs::copy(StateDir::of(&self.root, run).request(), request);
        }
    }

    /// In one write, so that no run is given a slot before it is known to have its environment.
    fn take_over_queue(self: &Arc<Self>, writer: &mut Writer) -> Result<()> {
        for run in self.live_where(Record::is_held) {
            if self.attended().get(&run).is_none_or(|it| it.submitter.is_none()) {
                self.apply(writer, &run, Input::EnvironmentLost)?;
            }
            self.record(&run)?
                .awaits
                .as_ref()
                .map(|it| self.release_held(writer, it))
                .transpose()?;
        }
        self.catch_up(writer)
    }

    /// Runs with a state folder, of which the journal knows nothing. Only those since its snapshot
    /// are looked for, unless all of it is gone.
    fn unjournalled_runs(&self) -> Vec<u64> {
        if self.seq() == 0 {
            return self.run_numbers();
        }
        let view = self.ledger.view();
        let has_state = |number: &u64| self.root.state(*number).exists();
        let known = view.live.last_run_at_snapshot + 1..=view.live.last_run;
        let gaps = known.filter(|number| !view.live.runs.contains_key(number)).filter(has_state);
        gaps.chain((view.live.last_run + 1..).take_while(has_state)).collect()
    }

    /// Either its commit never happened, and nobody has heard of it, or its lines were damaged.
    fn readmit_or_discard(&self, number: u64) -> Result<()> {
        let state = StateDir(self.root.state(number));
        if state.record().exists() {
            self.ledger.count_run(number);
            return Ok(());
        }
        let request = files::read_json::<Request>(&state.request());
        // Each of these is made only after the commit.
        let is_copied = |it: &Request| {
            files::read_json::<Request>(&RunDir(&it.run_dir).request())
                .is_ok_and(|copy| copy.id == it.id)
        };
        let was_admitted = state.lock().exists() || request.as_ref().is_ok_and(is_copied);
        match request {
            Ok(request) if was_admitted => {
                tracing::warn!(run = %request.id, "rebuilding a record that the journal has lost");
                let awaits = request
                    .fork()
                    .filter(|_| !state.lock().exists())
                    .is_some_and(|it| it.checkpoint_digest.is_none());
                let mut writer = self.ledger.writer();
                let step = admission::readmit(&request, awaits, writer.moment());
                writer.commit_step(None, step)?;
            }
            Err(error) if was_admitted => {
                tracing::error!(%error, "a run has lost both its record and its request");
                self.ledger.count_run(number);
            }
            request => {
                // It is still empty if it is ours.
                if let Ok(request) = request {
                    let _ = fs::remove_dir(request.run_dir);
                    cwctl_worktree::reserve::cancel(&self.root, &request.id);
                }
                let _ = fs::remove_dir_all(state.0);
            }
        }
        Ok(())
    }

    async fn compact_when_full(self: Arc<Self>) {
        loop {
            self.ledger.journal_full.notified().await;
            let this = self.clone();
            if let Err(error) = blocking(move || this.ledger.compact()).await {
                tracing::warn!(%error, "cannot rotate the journal; it grows until that works");
            }
        }
    }
}
