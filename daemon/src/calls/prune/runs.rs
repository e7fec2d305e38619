//! Which runs a prune takes, and how each one goes.

use super::Pruning;
use crate::views::{View, worktrees::worktree_records};
use cwctl_agents::AgentStoreFiles;
use cwctl_core::{
    Command, Record,
    run::{Run, RunCommand},
};
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{
    CheckpointId, Result, RunId, build, limits,
    prune::PrunedItem,
    status::{Kind, State as RunState, WarningKind},
};
use cwctl_system::{files, staging, usage::bytes_under};
use cwctl_worktree as worktree;
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

/// What the runs that stay still need.
#[derive(Default)]
pub(super) struct Staying {
    pub checkpoints: HashSet<CheckpointId>,
    pub first_attempts: HashSet<RunId>,
}

pub(super) fn prune(pruning: &mut Pruning) -> Result<Staying> {
    let view = pruning.daemon.view();
    let with_worktree = worktree_records(&view).filter(worktree::Record::holds_anything);
    let with_worktree = HashSet::from_iter(with_worktree.map(|tree| tree.info.id));
    let mut staying = Staying::default();
    for number in view.run_numbers() {
        let view = pruning.daemon.view();
        let Some(run) = view.numbered_run(number) else { continue };
        if !(goes(pruning, &view, &run, &with_worktree) && remove(pruning, &view, &run)?) {
            staying.checkpoints.extend(run.status.checkpoint.clone());
            staying.first_attempts.insert(run.first_attempt().clone());
        }
    }
    Ok(staying)
}

/// Counts the old runs that stay, by their reason.
fn goes(pruning: &mut Pruning, view: &View, run: &Run, with_worktree: &HashSet<RunId>) -> bool {
    let (Pruning { call, pruned, daemon, cutoff }, status) = (pruning, &run.status);
    let job = run.part.as_ref().and_then(|part| view.jobs.get(&part.job));
    if !run.has_ended()
        || status.ended_at.unwrap_or(status.created_at) > *cutoff
        || job.is_some_and(|job| !job.is_closed)
    {
        return false;
    }
    if status.kind != Kind::Chore && with_worktree.contains(run.first_attempt()) {
        pruned.kept_for_worktree += 1;
        return false;
    }
    // The run has the only copy of what it discarded.
    if run.unsettled_loss().is_some() && !call.unreviewed {
        pruned.kept_unreviewed += 1;
        return false;
    }
    match status.state {
        RunState::FinishedUnreviewed => {
            // A retry takes the review over.
            let goes = call.unreviewed || !run.awaits_review() || status.retried_by.is_some();
            pruned.kept_unreviewed += usize::from(!goes);
            goes
        }
        RunState::Unknown => {
            let goes = call.unknown
                && run.lease.is_none()
                && daemon.executor.survivors(run).is_ok_and(|found| found.is_empty());
            pruned.kept_unknown += usize::from(!goes);
            goes
        }
        _ => true,
    }
}

/// The files go first, so that this also works on a full disk. A crash at any point leaves a run that
/// can be read, and pruned again. Returns false if the run has been retried or judged meanwhile.
fn remove(pruning: &mut Pruning, view: &View, run: &Arc<Run>) -> Result<bool> {
    let (daemon, id, dir) = (pruning.daemon, run.id(), &run.status.run_dir);
    let _submissions = daemon.submissions.blocking_lock();
    if daemon
        .view()
        .runs
        .get(&run.number())
        .is_some_and(|now| now.version() > view.seq && now.status.state != run.status.state)
    {
        return Ok(false);
    }
    let folder = StateDir::of(&view.root, id);
    let (own_files, has_others) = artifacts(view, id, RunDir(dir));
    if has_others {
        pruning.warn(
            WarningKind::FolderKept,
            format!("{} stays, since it holds files that are not run {id}'s", dir.display()),
        );
    }
    let bytes = own_files.iter().chain([&folder.0]).map(|path| bytes_under(path)).sum();
    pruning.pruned.run_count += 1;
    pruning.pruned.bytes += bytes;
    if pruning.pruned.runs.len() < limits::PAGE_ITEMS {
        pruning.pruned.runs.push(build!(PrunedItem {
            id: id.to_string(),
            path: dir.clone(),
            kind: run.status.kind.to_string(),
            state: Some(run.status.state),
            bytes,
            agent_files: AgentStoreFiles::files(&folder.agent_store_files()),
        }));
    }
    if pruning.call.dry_run {
        return Ok(true);
    }
    if let Err(error) = AgentStoreFiles::remove(&folder.agent_store_files()) {
        pruning.warn(WarningKind::AgentFileKept, error.message);
    }
    own_files.iter().try_for_each(|path| files::remove_all(path))?;
    if !own_files.is_empty() || dir.starts_with(view.root.runs()) {
        let _ = fs::remove_dir(RunDir(dir).sessions());
        let _ = fs::remove_dir(dir);
    }
    daemon.reader.archive.store(&[Record::Run(run.clone())])?;
    pruning.send(Command::Run(RunCommand::Prune(id.clone())))?;
    staging::discard_whole(&view.root, &folder.0)?;
    if let Some(idempotency) = &run.idempotency {
        files::remove_all(&view.root.key(&idempotency.key))?;
    }
    Ok(true)
}

/// The run's own files in its folder, its request last, and whether there are others. A folder
/// that the user chose may have been deleted and made again for something else.
fn artifacts(view: &View, run: &RunId, dir: RunDir) -> (Vec<PathBuf>, bool) {
    let is_ours = dir.0 == view.root.runs().join(run.as_str())
        || files::read_json::<RunSpec>(&dir.request()).is_ok_and(|spec| spec.id == *run);
    let list = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let sessions = dir.sessions();
    let entries = list(dir.0).filter(|path| *path != sessions).chain(list(&sessions));
    let (mut artifacts, others): (Vec<_>, Vec<_>) =
        entries.partition(|path| is_ours && dir.is_artifact(path, run));
    artifacts.sort_by_key(|path| *path == dir.request());
    (artifacts, !others.is_empty())
}
