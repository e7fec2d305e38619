//! Finds and ends the processes on this machine of a run whose keeper was lost.

use cwctl_core::run::Run;
use cwctl_protocol::{
    Error, ErrorKind, Result, build, recover::Survivor, status::Process, text::some_of,
};
use cwctl_system::{
    blocking,
    process::{self, Entry, marker::Marker, tree},
    root::Root,
};
use futures_util::future::try_join_all;
use nix::sys::signal::Signal;
use std::{collections::HashSet, sync::Arc, thread, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};

/// How long after KILL a process may take to go, before it is reported as not ending.
const KILL_PATIENCE: Duration = Duration::from_secs(10);
/// A process in the middle of an `exec` shows no environment, so "none" has to be seen twice.
const SECOND_LOOK: Duration = Duration::from_millis(20);

/// Blocks. `known` are processes that were proven earlier, whose proof may have died with their parent.
pub(super) fn find(root: &Root, run: &Run, known: &HashSet<Process>) -> Vec<Survivor> {
    let marker = Marker { root: root.path().to_owned(), run: run.id().clone() };
    let proof = |entry: &Entry| match entry.identity() {
        identity if run.status.worker.as_ref() == Some(&identity) => Some("worker"),
        _ if Marker::of(entry).as_ref() == Some(&marker) => Some("marker"),
        identity => known.contains(&identity).then_some("descendant"),
    };
    let mut family = tree::family(|entry| proof(entry).is_some());
    if family.is_empty() {
        thread::sleep(SECOND_LOOK);
        family = tree::family(|entry| proof(entry).is_some());
    }
    let describe = |entry: Entry| {
        let proof = proof(&entry).unwrap_or("descendant").to_owned();
        build!(Survivor { process: entry.identity(), name: entry.name, proof })
    };
    family.into_iter().map(describe).collect()
}

pub(super) async fn end(root: &Root, run: &Arc<Run>, grace: Duration) -> Result<Vec<Survivor>> {
    let kill_at = Instant::now() + grace;
    let mut known = HashSet::new();
    let mut met = Vec::new();
    loop {
        let (root, run, proven) = (root.clone(), run.clone(), known.clone());
        let living = blocking(move || find(&root, &run, &proven)).await;
        if living.is_empty() {
            return Ok(met);
        }
        if Instant::now() > kill_at + KILL_PATIENCE {
            let problem = format!("these processes do not end: {}", listed(&living));
            let hint =
                "They may be another user's, or stuck on a disk. End them, then run this again.";
            return Err(Error::new(ErrorKind::WrongState, problem, hint));
        }
        let is_overdue = Instant::now() >= kill_at;
        for survivor in &living {
            if known.insert(survivor.process.clone()) {
                met.push(survivor.clone());
                process::terminate(&survivor.process);
            }
            if is_overdue {
                process::signal(&survivor.process, Signal::SIGKILL);
            }
        }
        let exits = try_join_all(living.iter().map(|survivor| process::exited(&survivor.process)));
        let next_look = if is_overdue { Instant::now() + Duration::from_secs(1) } else { kill_at };
        if let Ok(Err(_cannot_watch)) = timeout_at(next_look, exits).await {
            sleep(SECOND_LOOK).await;
        }
    }
}

pub(super) fn listed(survivors: &[Survivor]) -> String {
    some_of(
        survivors.iter().map(|survivor| format!("{} ({})", survivor.process.pid, survivor.name)),
        8,
    )
}
