//! The shared keepers that are between two commands. Starting a keeper takes longer than a short
//! command does, so one that is done waits a moment for the next.

use cwctl_protocol::{RunId, status::Process};
use cwctl_system::process;
use nix::sys::signal::Signal;
use std::{
    os::unix::net::UnixStream,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How long a shared keeper waits for another command.
const LINGER: Duration = Duration::from_secs(1);

pub struct IdleKeeper {
    pub last_run: RunId,
    pub process: Process,
    /// The keeper exits when this is closed.
    pub socket: UnixStream,
}

impl IdleKeeper {
    /// One that somebody has suspended would neither start a command nor exit.
    fn wake(self) -> UnixStream {
        process::signal(&self.process, Signal::SIGCONT);
        self.socket
    }
}

#[derive(Default)]
pub struct IdleKeepers {
    waiting: Mutex<Vec<IdleKeeper>>,
    dismissed: CancellationToken,
}

impl IdleKeepers {
    fn waiting(&self) -> MutexGuard<'_, Vec<IdleKeeper>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, keeper: IdleKeeper) {
        self.waiting().push(keeper);
    }

    /// The one that has waited least, so that those of a burst can go. It may have died meanwhile.
    pub fn take(&self) -> Option<UnixStream> {
        let keeper = self.waiting().pop();
        keeper.map(IdleKeeper::wake)
    }

    /// Lets the keeper of this run go after its time. False if it has got another command by then.
    pub async fn retire(&self, last_run: &RunId) -> bool {
        self.dismissed.run_until_cancelled(sleep(LINGER)).await;
        let keeper = self.waiting().extract_if(.., |keeper| keeper.last_run == *last_run).next();
        keeper.map(IdleKeeper::wake).is_some()
    }

    /// From now on, no keeper waits.
    pub fn dismiss_all(&self) {
        self.dismissed.cancel();
    }
}
