//! JSON-RPC 2.0 on the Unix socket.

mod agents;
mod api;
mod background;
mod connection;
mod discover;
mod dispatch;
mod framing;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod hosts;
mod methods;
mod names;
mod plans;

use crate::{daemon::Daemon, share::Rooms};
use jiff::Timestamp;
use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::net::UnixListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What every connection shares.
pub struct Server {
    daemon: Arc<Daemon>,
    rooms: Arc<Rooms>,
    started_at: Timestamp,
    pub shutdown: CancellationToken,
    /// Calls that are still owed a reply.
    calls: TaskTracker,
    methods: OnceLock<Vec<discover::Describe>>,
}

/// The process at the other end of a connection.
#[derive(Clone)]
struct Peer {
    /// None if it is in another process namespace, and so no descendant of a keeper.
    pid: Option<i32>,
    gone: CancellationToken,
    /// The checkout, after `connection.confine`.
    confined_to: Arc<OnceLock<PathBuf>>,
}

impl Server {
    pub fn new(daemon: Arc<Daemon>, rooms: Arc<Rooms>) -> Arc<Self> {
        Arc::new(Self {
            shutdown: daemon.reader.leaving.clone(),
            daemon,
            rooms,
            started_at: Timestamp::now(),
            calls: TaskTracker::new(),
            methods: OnceLock::new(),
        })
    }

    pub async fn accept(self: &Arc<Self>, listener: &UnixListener) -> ! {
        let methods = methods::all(self.clone());
        let mut connections = 0;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    connections += 1;
                    tokio::spawn(connection::serve(
                        self.clone(),
                        methods.clone(),
                        connections,
                        stream,
                    ));
                }
                Err(cause) => {
                    // Most likely out of descriptors, which trying again at once would not fix.
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Gives the changes under way some time to finish and reply. Waits are just dropped: their
    /// callers see the connection close, and ask the next daemon.
    pub async fn drain(&self) {
        self.calls.close();
        let _ = tokio::time::timeout(Duration::from_secs(10), self.calls.wait()).await;
    }
}
