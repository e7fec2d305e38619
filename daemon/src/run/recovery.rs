//! Start-up: takes over whatever an earlier daemon left.

use super::{
    Supervisor,
    folder::{RunDir, StateDir},
    machine::Input,
    record::Record,
    request::Request,
};
use crate::{
    blocking,
    store::{files, root::Root, staging},
};
use cwctl_protocol::Result;
use std::{fs, sync::Arc};

impl Supervisor {
    /// The caller holds the daemon's lock.
    pub async fn open(root: Root) -> Result<Arc<Self>> {
        let this = Self::new(root)?;
        staging::discard_abandoned(&this.root);
        this.discard_unadmitted();
        let live = this.ledger.view().live.clone();
        for (&number, record) in &live.runs {
            this.ledger.writer().reconcile_status(number);
            if !record.status.state.has_ended() {
                this.take_over(record.clone());
            }
        }
        for pending in live.pending_checkpoints.into_values() {
            tokio::spawn(this.clone().resolve_checkpoint(pending));
        }
        tokio::spawn(this.clone().compact_when_full());
        Ok(this)
    }

    fn take_over(self: &Arc<Self>, record: Arc<Record>) {
        let (this, run) = (self.clone(), record.id().clone());
        let stop = self.attended().entry(run.clone()).or_default().stop.clone();
        if record.stop_requested {
            stop.cancel();
        }
        let request = RunDir(&record.status.run_dir).request();
        if !request.exists() {
            let _ = fs::copy(StateDir::of(&self.root, &run).request(), request);
        }
        tokio::spawn(async move {
            if !record.is_held() {
                return this.reattach(run).await;
            }
            this.feed(&run, Input::EnvironmentLost).await;
            if let Some(checkpoint) = record.awaits.clone() {
                this.insist(move |this, writer| this.release_held(writer, &checkpoint)).await;
            }
        });
    }

    /// A crash just before a run's commit leaves its two folders, of which nobody has heard.
    fn discard_unadmitted(&self) {
        let state = StateDir(self.root.state(self.ledger.view().live.last_run + 1));
        if state.lock().exists() {
            return;
        }
        if let Ok(request) = files::read_json::<Request>(&state.request()) {
            // It is still empty if it is ours.
            let _ = fs::remove_dir(request.run_dir);
        }
        let _ = fs::remove_dir_all(state.0);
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
