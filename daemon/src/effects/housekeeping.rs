//! Moves what is over to the archive whenever a segment of the journal is full. Commits go on meanwhile.

use crate::{daemon::Daemon, engine::is_status_written};
use cwctl_core::{Record, run::Run};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::Result;
use cwctl_store::Archive;
use cwctl_system::{files, threads::result_of};
use std::{fs::File, sync::Arc, thread};

/// So many threads archive side by side, so that their syncs share the disk's flushes.
const ARCHIVERS: usize = 8;
/// The fewest records that are worth a thread.
const RECORDS_FOR_AN_ARCHIVER: usize = 64;

pub async fn archive_when_full(daemon: Arc<Daemon>) {
    let mut journal_full = daemon.engine.journal_full.clone();
    while journal_full.wait_for(|is_full| *is_full).await.is_ok() {
        let housekeeping = daemon.housekeeping.lock().await;
        if let Err(error) = archive(&daemon).await {
            drop(housekeeping);
            tracing::warn!(%error, "cannot rotate the journal; it grows until that works");
            let _ = daemon.reader.commits().changed().await;
        }
    }
}

async fn archive(daemon: &Arc<Daemon>) -> Result<()> {
    let (archivable, outdated) = daemon
        .blocking(|daemon| {
            let archivable = daemon.view().archivable();
            let outdated =
                runs_in(&archivable.records).filter(|run| !is_status_written(&run.status));
            let outdated = Vec::from_iter(outdated.map(|run| run.number()));
            (archivable, outdated)
        })
        .await;
    daemon.engine.repair_statuses(outdated).await;
    let archived = daemon.blocking(|daemon| {
        store_side_by_side(&daemon.reader.archive, &archivable.records).map(|()| archivable)
    });
    daemon.engine.rotate(archived.await?).await
}

fn runs_in(records: &[Record]) -> impl Iterator<Item = &Arc<Run>> {
    records.iter().filter_map(|record| match record {
        Record::Run(run) => Some(run),
        Record::Group(..) | Record::Job(_) => None,
    })
}

fn store_side_by_side(archive: &Archive, records: &[Record]) -> Result<()> {
    let store = |share: &[Record]| {
        for run in runs_in(share).filter(|run| !archive.has_run(run.number())) {
            // Start-up repairs only the statuses of runs that are live. The user may have deleted the folder.
            let status = RunDir(&run.status.run_dir).status();
            let _ = File::open(&status)
                .and_then(|file| files::sync_file(&file))
                .and(files::sync_parent(&status));
        }
        archive.store(share)
    };
    let share = records.len().div_ceil(ARCHIVERS).max(RECORDS_FOR_AN_ARCHIVER);
    thread::scope(|scope| {
        let archivers =
            Vec::from_iter(records.chunks(share).map(|share| scope.spawn(move || store(share))));
        archivers.into_iter().try_for_each(result_of)
    })
}

/// Waits if the archive lags. Else a flood of short runs would grow the journal and the daemon without bound.
pub async fn await_archiving(daemon: &Daemon) {
    if daemon.view().is_backlogged() {
        drop(daemon.housekeeping.lock().await);
    }
}
