//! Ends a daemon whose control root is deleted. It could record nothing, and nobody could reach it.

use crate::{effects::executor::stop_local_keeper, views::Reader};
use cwctl_core::State;
use cwctl_system::root::Root;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    thread,
    time::{Duration, Instant},
};

/// How long a deletion that has begun is given to get through the whole root.
const PATIENCE: Duration = Duration::from_secs(3);

/// Calls [`leave`] when the daemon's lock loses its name, for as long as the result lives.
pub fn watch(lock: &'static File, reader: Reader) -> notify::Result<RecommendedWatcher> {
    let path = reader.root.lock();
    let look = move |_| {
        if lock.metadata().is_ok_and(|file| file.nlink() == 0) {
            leave(&reader.root, &reader.view());
        }
    };
    let mut watcher =
        RecommendedWatcher::new(look, Config::default().with_event_kinds(EventKindMask::CORE))?;
    watcher.watch(&path, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

/// Stops each run whose files are gone, since it would write on with no lease. The next daemon takes
/// the others over. It writes nothing, since that would get in the way of the deletion.
pub fn leave(root: &Root, state: &State) -> ! {
    let began = Instant::now();
    while root.path().exists() && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(20));
    }
    state
        .active_runs()
        .filter(|run| !root.state(run.number()).exists())
        .for_each(|run| stop_local_keeper(run));
    std::process::exit(0)
}
