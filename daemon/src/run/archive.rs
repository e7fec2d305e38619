//! Settled runs on disk, each found without reading any other.

use super::{
    folder::{RunDir, StateDir},
    machine,
    record::Record,
};
use crate::store::{
    files::{self, Durability},
    root::Root,
};
use cwctl_protocol::{ErrorKind, Result, RunId, Sha256};
use std::fs;

/// Puts on the disk all that the journal will no longer be read for.
pub fn store(root: &Root, record: &Record) -> Result<()> {
    let status = RunDir(&record.status.run_dir).status();
    // The user may have deleted the run's folder.
    let _ = fs::File::open(&status)
        .and_then(|it| files::sync_file(&it))
        .and(files::sync_parent(&status));
    let state = StateDir::of(root, record.id());
    files::create_dirs(&state.0)?;
    files::replace_json(&state.record(), record, Durability::Synced)?;
    match &record.idempotency {
        Some(it) => {
            files::replace(&root.key(&it.key), record.id().as_str().as_bytes(), Durability::Synced)
        }
        None => Ok(()),
    }
}

pub fn load(root: &Root, run_number: u64) -> Option<Record> {
    let state = StateDir(root.state(run_number));
    match files::read_json(&state.record()) {
        Ok(record) => Some(record),
        Err(error) if error.kind == ErrorKind::NotFound => None,
        Err(error) => {
            let (request, outcome) =
                (files::read_json(&state.request()), files::read_json(&state.outcome()));
            Some(machine::reconstruct(
                run_number,
                request.ok().as_ref(),
                outcome.ok(),
                error.message,
            ))
        }
    }
}

pub fn run_with_key(root: &Root, key: &Sha256) -> Option<RunId> {
    RunId::parse(&fs::read_to_string(root.key(key)).ok()?)
}
