//! The mark that every process of a run carries in its environment.

use super::{Entry, system};
use crate::root::{GUESTS, Root};
use cwctl_protocol::{RUN_ID_VARIABLE, RUN_ROOT_VARIABLE, RunId, status::Process};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

const REMEMBERED_PROCESSES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub root: PathBuf,
    pub run: RunId,
}

impl Marker {
    /// Stands for the run in the marker of a shared keeper, whose environment cannot change with its
    /// command. No run has this id.
    pub fn any_command() -> RunId {
        RunId::new(0, "any")
    }

    pub fn variables(&self) -> [(&str, &OsStr); 2] {
        [(RUN_ROOT_VARIABLE, self.root.as_os_str()), (RUN_ID_VARIABLE, self.run.as_str().as_ref())]
    }

    pub fn of(entry: &Entry) -> Option<Self> {
        let env = system::variables(entry.pid, |variable| {
            [RUN_ID_VARIABLE, RUN_ROOT_VARIABLE]
                .iter()
                .any(|name| variable.starts_with(name.as_bytes()))
        })?;
        let run = RunId::parse(env.get(RUN_ID_VARIABLE)?.to_str()?)?;
        Some(Self { root: env.path(RUN_ROOT_VARIABLE)?, run })
    }
}

/// The nearest run that a process is part of: one under `root` that `counts`, or one that another
/// machine's daemon has sent here. A keeper is marked too, and adopts orphans, so neither clearing
/// the environment nor detaching hides a process.
pub fn enclosing_run(pid: i32, root: &Path, counts: impl Fn(&RunId) -> bool) -> Option<RunId> {
    // Only the user's usual control root has the guests beside it.
    let guests = root.ends_with("cwctl").then(|| root.with_file_name(GUESTS));
    let is_guest = |marker: &Marker| guests.is_some() && marker.root.parent() == guests.as_deref();
    let is_own = |marker: &Marker| marker.root == root || is_guest_folder(&marker.root, root);
    markers_around(pid)
        .into_iter()
        .find(|marker| is_guest(marker) || (is_own(marker) && counts(&marker.run)))
        .map(|marker| marker.run)
}

/// The markers of a process and of its ancestors, nearest first.
fn markers_around(pid: i32) -> Vec<Marker> {
    /// Processes that were seen to have no marked ancestor. That stays true, since a process can only
    /// lose ancestors. So the look for a shell's next command ends at that shell.
    static OUTSIDE_RUNS: Mutex<Vec<Process>> = Mutex::new(Vec::new());
    let outside_runs = || OUTSIDE_RUNS.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut markers, mut passed) = (Vec::new(), Vec::new());
    for entry in super::lineage(pid) {
        markers.extend(Marker::of(&entry));
        let identity = entry.identity();
        // A lineage that breaks off before the first process proves nothing for later.
        if entry.parent == 0 || outside_runs().contains(&identity) {
            if markers.is_empty() {
                let mut known = outside_runs();
                known.splice(..0, passed.into_iter().skip(1));
                known.truncate(REMEMBERED_PROCESSES);
            }
            break;
        }
        passed.push(identity);
    }
    markers
}

/// A run that was sent to another machine may be on this one after all, as on a cluster's only node.
fn is_guest_folder(folder: &Path, root: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    fs::read(Root::at(root.to_owned()).identity()).is_ok_and(|identity| name.starts_with(&identity))
}
