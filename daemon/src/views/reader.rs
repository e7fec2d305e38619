//! How snapshots get from the engine to their readers.

use super::{View, inbox::SeenEndings};
use cwctl_core::State;
use cwctl_protocol::{Result, event::Event};
use cwctl_store::Archive;
use cwctl_system::{blocking, root::Root};
use imbl::Vector;
use std::sync::Arc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Subscribers that keep up are served from memory.
const RECENT_EVENTS: usize = 512;

pub(super) struct Published {
    pub state: State,
    /// The latest events, up to that of the state.
    pub recent: Vector<Arc<Event>>,
}

/// The engine's side.
pub struct Publisher {
    snapshots: watch::Sender<Arc<Published>>,
    commits: watch::Sender<()>,
}

impl Publisher {
    pub fn publish(&self, state: State, events: Vec<Event>) {
        let is_commit = !events.is_empty();
        let mut recent = self.snapshots.borrow().recent.clone();
        for event in events {
            recent.push_back(Arc::new(event));
            if recent.len() > RECENT_EVENTS {
                recent.pop_front();
            }
        }
        self.snapshots.send_replace(Arc::new(Published { state, recent }));
        if is_commit {
            self.commits.send_replace(());
        }
    }
}

#[derive(Clone)]
pub struct Reader {
    pub root: Root,
    pub archive: Archive,
    /// The daemon is about to exit, so no call may wait any longer.
    pub leaving: CancellationToken,
    pub seen: Arc<SeenEndings>,
    snapshots: watch::Receiver<Arc<Published>>,
    commits: watch::Receiver<()>,
}

impl Reader {
    pub fn new(state: State, archive: Archive, root: Root) -> (Self, Publisher) {
        let (snapshot_sender, snapshots) =
            watch::channel(Arc::new(Published { state, recent: Vector::new() }));
        let (commit_sender, commits) = watch::channel(());
        let reader = Self {
            root,
            archive,
            leaving: CancellationToken::new(),
            seen: Arc::default(),
            snapshots,
            commits,
        };
        (reader, Publisher { snapshots: snapshot_sender, commits: commit_sender })
    }

    pub fn view(&self) -> View {
        View {
            published: self.snapshots.borrow().clone(),
            archive: self.archive.clone(),
            root: self.root.clone(),
        }
    }

    /// Changes after each commit. Subscribe first, and then look.
    pub fn commits(&self) -> watch::Receiver<()> {
        let mut commits = self.commits.clone();
        commits.mark_unchanged();
        commits
    }

    /// Changes with each snapshot, and so with progress too.
    pub(super) fn changes(&self) -> watch::Receiver<Arc<Published>> {
        let mut snapshots = self.snapshots.clone();
        snapshots.mark_unchanged();
        snapshots
    }

    /// Looks after each commit, until `look` finds what it waits for.
    pub async fn when<T>(&self, mut look: impl FnMut(&View) -> Result<Option<T>>) -> Result<T> {
        let mut commits = self.commits();
        loop {
            if let Some(found) = look(&self.view())? {
                return Ok(found);
            }
            commits.changed().await.expect("the engine lives as long as the daemon");
        }
    }

    /// For a look that reads many files.
    pub async fn blocking<T: Send + 'static>(
        &self,
        look: impl FnOnce(&View) -> T + Send + 'static,
    ) -> T {
        let view = self.view();
        blocking(move || look(&view)).await
    }
}
