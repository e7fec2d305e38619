//! The mark that every process of a run carries in its environment.

use super::{Entry, system};
use crate::root::{GUESTS, Root};
use cwctl_protocol::{RUN_ID_VARIABLE, RUN_ROOT_VARIABLE, RunId};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub root: PathBuf,
    pub run: RunId,
}

impl Marker {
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
    super::lineage(pid)
        .filter_map(|entry| Marker::of(&entry))
        .find(|marker| is_guest(marker) || (is_own(marker) && counts(&marker.run)))
        .map(|marker| marker.run)
}

/// A run that was sent to another machine may be on this one after all, as on a cluster's only node.
fn is_guest_folder(folder: &Path, root: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    fs::read(Root::at(root.to_owned()).identity()).is_ok_and(|identity| name.starts_with(&identity))
}
