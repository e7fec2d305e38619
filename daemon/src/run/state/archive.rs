//! Settled runs on disk, each found without reading any other.

use super::{
    admission,
    folder::{RunDir, StateDir},
    record::Record,
    request::Idempotency,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, Sha256};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use std::fs;

/// Puts on the disk all that the journal will no longer be read for. The record comes last, so that
/// a daemon which keeps dying still gets further each time.
pub fn store(root: &Root, record: &Record) -> Result<()> {
    let state = StateDir::of(root, record.id());
    if files::holds_json(&state.record(), record) {
        return files::sync_parent(&state.record())
            .map_err(|cause| Error::io("write", &state.0, &cause));
    }
    let status = RunDir(&record.status.run_dir).status();
    // The user may have deleted the run's folder.
    let _ = fs::File::open(&status)
        .and_then(|it| files::sync_file(&it))
        .and(files::sync_parent(&status));
    if let Some(Idempotency { key, .. }) = &record.idempotency {
        files::replace(&root.key(key), record.id().as_str().as_bytes(), Durability::Synced)?;
    }
    files::create_dirs(&state.0)?;
    files::replace_json(&state.record(), record, Durability::Synced)
}

pub fn load(root: &Root, run_number: u64) -> Option<Record> {
    let state = StateDir(root.state(run_number));
    match files::read_json(&state.record()) {
        Ok(record) => Some(record),
        Err(error) if error.kind == ErrorKind::NotFound => None,
        Err(error) => {
            let (request, outcome) =
                (files::read_json(&state.request()), files::read_json(&state.outcome()));
            Some(admission::reconstruct(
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
