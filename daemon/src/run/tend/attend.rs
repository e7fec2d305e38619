//! The daemon's side of a keeper: listens to it, and learns what became of it.

use crate::run::{
    Supervisor,
    keeper::link::{self, FromKeeper, Link, ToKeeper},
    state::{
        folder::StateDir,
        machine::Input,
        outcome::{Ending, Launcher, Observed, Outcome},
    },
};
use cwctl_protocol::{ErrorKind, RunId, message::MessageState, status::Process};
use cwctl_system::{
    files,
    process::{self, lock},
};
use nix::sys::signal::Signal;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long an exiting daemon waits for a keeper whose last sync is stuck.
const PARTING: Duration = Duration::from_secs(10);

impl Supervisor {
    /// Takes over the keeper of an earlier daemon, alive or not.
    pub(super) async fn reattach(self: Arc<Self>, run: RunId) {
        let link = Link::connect(&StateDir::of(&self.root, &run).socket()).ok();
        if !self.follow(&run, link).await {
            let has_environment =
                self.attended().get(&run).is_some_and(|it| it.submitter.is_some());
            match self.record(&run) {
                Ok(record) if has_environment && !record.stop_requested => {
                    // Its record is right as it stands, and a launch lasts as long as the run.
                    self.caught_up(&run);
                    return self.launch(record).await;
                }
                _ => self.feed(&run, Input::EnvironmentLost).await,
            }
        }
        self.caught_up(&run);
    }

    fn caught_up(&self, run: &RunId) {
        self.attended().get_mut(run).and_then(|attendance| attendance.catching_up.take());
    }

    /// Returns when the keeper is done: false if it certainly started nothing.
    pub(in crate::run) async fn follow(self: &Arc<Self>, run: &RunId, link: Option<Link>) -> bool {
        let state = StateDir::of(&self.root, run);
        let stop = self.attended().entry(run.clone()).or_default().stop.clone();
        if let Some(link) = link {
            self.listen(run, link, &stop).await;
        }
        if !state.outcome().exists() {
            await_keeper(&state, &stop).await;
        }
        let input = match files::read_json::<Outcome>(&state.outcome()) {
            Ok(outcome) => {
                self.see_off(outcome.observed.keeper.clone());
                // The run may have started and ended with no daemon there to see it start.
                if self.record(run).is_ok_and(|record| record.status.started_at.is_none()) {
                    self.feed(run, Input::Observed(Box::new(outcome.observed.clone()))).await;
                }
                self.hear_notices(run, &outcome.observed).await;
                self.draw_consequences(run, &outcome).await;
                if let Ending::Failed(failure) = &outcome.ending
                    && failure.holds_queue()
                {
                    self.hold_for_provider(run, failure).await;
                }
                Input::Ended(Box::new(outcome))
            }
            Err(error) if error.kind != ErrorKind::NotFound => Input::KeeperLost(error.message),
            Err(_) if self.never_started(run, &state) => return false,
            Err(_) if keeper(&state).is_some_and(|it| process::is_from_earlier_boot(&it)) => {
                Input::KeeperLost(
                    "the machine restarted before its keeper had recorded an outcome".to_owned(),
                )
            }
            Err(_) => Input::KeeperLost("its keeper is gone, and recorded no outcome".to_owned()),
        };
        self.feed(run, input).await;
        true
    }

    /// A keeper hangs up a moment before it exits.
    fn see_off(&self, keeper: Option<Process>) {
        self.parting_keepers.spawn(async move {
            let _ = timeout(PARTING, process::exited(&keeper?)).await;
            Some(())
        });
    }

    pub async fn await_parting_keepers(&self) {
        self.parting_keepers.close();
        self.parting_keepers.wait().await;
    }

    /// Commits what is not on record yet.
    async fn hear_notices(self: &Arc<Self>, run: &RunId, seen: &Observed) {
        let Ok(record) = self.record(run) else { return };
        let is_pending = |id| {
            record.status.messages.iter().any(|it| it.id == id && it.state == MessageState::Pending)
        };
        let notices = seen
            .notices
            .iter()
            .filter(|it| it.index >= record.notices_heard)
            .cloned()
            .map(Input::Noticed);
        let receipts =
            seen.receipts.iter().filter(|it| is_pending(it.id)).cloned().map(Input::MessageSettled);
        for input in notices.chain(receipts).collect::<Vec<_>>() {
            self.feed(run, input).await;
        }
    }

    fn never_started(&self, run: &RunId, state: &StateDir) -> bool {
        state.request().exists()
            && state.launcher().try_exists().is_ok_and(|exists| !exists)
            && self.record(run).is_ok_and(|record| record.status.keeper.is_none())
    }

    async fn listen(self: &Arc<Self>, run: &RunId, mut link: Link, stop: &CancellationToken) {
        let (output, mut orders, mut followed) = {
            let mut attended = self.attended();
            let attendance = attended.entry(run.clone()).or_default();
            (
                attendance.output.clone(),
                attendance.orders.subscribe(),
                attendance.followed.subscribe(),
            )
        };
        orders.mark_changed();
        followed.mark_changed();
        let mut has_told_to_stop = false;
        loop {
            let message = tokio::select! {
                message = link.receive() => message,
                () = stop.cancelled(), if !has_told_to_stop => {
                    has_told_to_stop = true;
                    let _ = link.send(&ToKeeper::Stop).await;
                    continue;
                }
                Ok(()) = orders.changed() => {
                    let orders = *orders.borrow_and_update();
                    let _ = link.send(&ToKeeper::Orders(orders)).await;
                    continue;
                }
                Ok(()) = followed.changed() => {
                    let _ = link.send(&ToKeeper::Follow).await;
                    continue;
                }
            };
            match message {
                Some(FromKeeper::Hello { version }) if version > link::VERSION => {
                    return tracing::warn!(%run, version, "a newer keeper; awaiting only its outcome");
                }
                Some(FromKeeper::Hello { .. }) => {}
                Some(FromKeeper::Observed(seen)) => {
                    self.feed(run, Input::Observed(seen.clone())).await;
                    self.hear_news(run, &seen).await;
                    self.hear_notices(run, &seen).await;
                    self.caught_up(run);
                }
                Some(FromKeeper::Output) => output.send_replace(()),
                None => return,
            }
        }
    }
}

/// Only a free lock proves that a keeper is gone. One that lives but cannot be talked to still
/// stops its run on TERM.
async fn await_keeper(state: &StateDir, stop: &CancellationToken) {
    let (released, on_release) = tokio::sync::oneshot::channel();
    let lock = state.lock();
    // This can take as long as the run does, so it must not use up a pooled thread.
    std::thread::spawn(move || released.send(lock::await_release(&lock)));
    let relay_stop = async {
        stop.cancelled().await;
        keeper(state).map(|keeper| process::signal(&keeper, Signal::SIGTERM));
        std::future::pending::<()>().await;
    };
    let gone = async {
        let _ = on_release.await;
        // A lock whose file was deleted looks free.
        if let Some(keeper) = keeper(state) {
            let _ = process::exited(&keeper).await;
        }
    };
    tokio::select! {
        () = gone => {}
        () = relay_stop => {}
    }
}

fn keeper(state: &StateDir) -> Option<Process> {
    files::read_json::<Launcher>(&state.launcher()).ok().map(|launcher| launcher.keeper)
}
