//! The shared keepers that are between two commands. Starting a keeper takes longer than a short
//! command does, so one that is done waits a moment for the next.

use cwctl_protocol::RunId;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{
    os::unix::net::UnixStream,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How long a shared keeper waits for another command.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct IdleKeepers {
    /// The socket to each, with its last run. A keeper exits when its socket is closed.
    waiting: Mutex<Vec<(RunId, UnixStream)>>,
    dismissed: CancellationToken,
}

impl IdleKeepers {
    fn waiting(&self) -> MutexGuard<'_, Vec<(RunId, UnixStream)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, last_run: &RunId, keeper: UnixStream) {
        self.waiting().push((last_run.clone(), keeper));
    }

    /// The one that has waited least, so that those of a burst can go.
    pub fn take(&self) -> Option<UnixStream> {
        let mut waiting = self.waiting();
        std::iter::from_fn(|| waiting.pop()).map(|(_, keeper)| keeper).find(is_alive)
    }

    /// Lets the keeper of this run go after its time. False if it has got another command by then.
    pub async fn retire(&self, last_run: &RunId) -> bool {
        self.dismissed.run_until_cancelled(sleep(LINGER)).await;
        self.waiting().extract_if(.., |(run, _)| run == last_run).count() > 0
    }

    /// From now on, no keeper waits.
    pub fn dismiss_all(&self) {
        self.dismissed.cancel();
    }
}

/// A keeper never writes to this socket, so the only thing to read is its end.
fn is_alive(keeper: &UnixStream) -> bool {
    poll(&mut [PollFd::new(keeper, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
}
