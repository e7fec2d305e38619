//! Removes old runs, and never anything that cwctl did not put there.

use super::{
    Submitter, Supervisor,
    review::worktrees::ids_in,
    state::{
        archive,
        folder::{RunDir, StateDir},
        live::Change,
        record::Record,
        request::Request,
    },
    validate,
};
use cwctl_agents::Lodging;
use cwctl_checkpoint as checkpoint;
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, build,
    event::Event,
    limits,
    prune::{Prune, Pruned, PrunedItem},
    status::{Kind, State, Warning, WarningKind},
};
use cwctl_system::{blocking, files, staging, usage::bytes_under};
use cwctl_worktree as worktree;
use jiff::Timestamp;
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

const DEFAULT_AGE_SECONDS: f64 = 30.0 * 86_400.0;
const CENTURY_SECONDS: f64 = 36_525.0 * 86_400.0;

impl Supervisor {
    pub async fn prune(self: &Arc<Self>, prune: Prune, submitter: Submitter) -> Result<Pruned> {
        let seconds = prune.older_than_seconds.unwrap_or(DEFAULT_AGE_SECONDS);
        let age = validate::seconds("olderThanSeconds", seconds, CENTURY_SECONDS)?;
        let cutoff = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
        if !prune.dry_run {
            let is_old = move |run: &Record| run.status.ended_at.is_some_and(|time| time <= cutoff);
            self.discard_scratch_worktrees(submitter.clone(), is_old).await;
        }
        let this = self.clone();
        blocking(move || {
            let _housekeeping = this.ledger.housekeeping();
            let mut pruned = build!(Pruned { dry_run: prune.dry_run });
            let last_run = this.ledger.view().live.last_run;
            let (mut in_use, tasks) = this.prune_runs(&prune, cutoff, &mut pruned)?;
            this.prune_evidence(&tasks, last_run, &mut pruned)?;
            if !prune.dry_run {
                this.prune_groups()?;
                this.prune_schedules(cutoff)?;
                pruned.warnings.extend(this.prune_workflows(cutoff, &submitter.env)?);
            }
            // Their fires will need them.
            let starts =
                this.schedules().schedules.into_iter().filter_map(|it| it.start?.checkpoint);
            in_use.extend(starts.filter_map(|it| Some(this.checkpoint(&it).ok()?.id)));
            in_use.extend(this.workflow_checkpoints());
            if prune.checkpoints {
                this.prune_checkpoints(in_use, cutoff, &mut pruned)?;
            }
            Ok(pruned)
        })
        .await
    }

    /// Returns the checkpoints and the first attempts of the runs that stay.
    fn prune_runs(
        &self,
        prune: &Prune,
        cutoff: Timestamp,
        pruned: &mut Pruned,
    ) -> Result<(HashSet<CheckpointId>, HashSet<RunId>)> {
        let (mut in_use, mut tasks) = (HashSet::new(), HashSet::new());

        let kept: HashSet<_> = self
            .worktree_records()
            .filter(worktree::Record::holds_anything)
            .map(|it| it.info.id)
            .collect();
        for record in self.run_numbers().into_iter().filter_map(|number| self.ledger.record(number))
        {
            let status = &record.status;
            let is_old = status.ended_at.unwrap_or(status.created_at) <= cutoff;
            let goes = match status.state {
                _ if !is_old || self.serves_open_workflow(&record) => false,
                state
                    if state.has_ended()
                        && status.kind != Kind::Chore
                        && kept.contains(record.first_attempt()) =>
                {
                    pruned.kept_for_worktree += 1;
                    false
                }
                State::Failed
                | State::Stopped
                | State::TimedOut
                | State::Accepted
                | State::Rejected => true,
                // A retry takes the review over.
                State::FinishedUnreviewed
                    if prune.unreviewed
                        || !record.awaits_review()
                        || status.retried_by.is_some() =>
                {
                    true
                }
                State::FinishedUnreviewed => {
                    pruned.kept_unreviewed += 1;
                    false
                }
                State::Unknown => {
                    let goes = prune.unknown
                        && record.lease.is_none()
                        && self.require_no_survivor(&record).is_ok();
                    pruned.kept_unknown += usize::from(!goes);
                    goes
                }
                _ => false,
            };
            if goes {
                self.prune_run(&record, pruned)?;
            } else {
                in_use.extend(status.checkpoint.clone());
                tasks.insert(record.first_attempt().clone());
            }
        }
        Ok((in_use, tasks))
    }

    /// The snapshots, and the record of the removed worktree, of tasks that have no run left.
    fn prune_evidence(
        &self,
        tasks: &HashSet<RunId>,
        last_run: u64,
        pruned: &mut Pruned,
    ) -> Result<()> {
        for folder in [self.root.worktree_states(), self.root.all_snapshots()] {
            for first in ids_in(&folder)
                .into_iter()
                .filter(|it| it.number() <= last_run && !tasks.contains(it))
            {
                let is_kept = worktree::Record::load(&self.root, &first).map_or_else(
                    |error| error.kind != ErrorKind::NotFound,
                    |it| it.holds_anything(),
                );
                let _no_admissions = self.ledger.writer();
                let is_retried =
                    |it: &Arc<Record>| it.id().number() > last_run && *it.first_attempt() == first;
                if is_kept || self.ledger.view().live.runs.values().any(is_retried) {
                    continue;
                }
                let path = folder.join(first.as_str());
                pruned.bytes += bytes_under(&path);
                if !pruned.dry_run {
                    staging::discard_whole(&self.root, &path)?;
                }
            }
        }
        Ok(())
    }

    /// The files go first, so that this also works on a full disk. A crash at any point leaves a
    /// run that can be read, and pruned again.
    fn prune_run(&self, record: &Record, pruned: &mut Pruned) -> Result<()> {
        let (run, dir) = (record.id(), &record.status.run_dir);
        let state = StateDir::of(&self.root, run);
        let (artifacts, has_others) = self.artifacts(run, RunDir(dir));
        let bytes = artifacts.iter().chain([&state.0]).map(|path| bytes_under(path)).sum();
        let agent_files = Lodging::files(&state.lodging());
        if has_others {
            warn(
                pruned,
                WarningKind::FolderKept,
                format!("{} stays, since it holds files that are not run {run}'s", dir.display()),
            );
        }
        let item = build!(PrunedItem {
            id: run.to_string(),
            path: dir.clone(),
            kind: record.status.kind.to_string(),
            state: Some(record.status.state),
            bytes,
            agent_files
        });
        pruned.run_count += 1;
        pruned.bytes += bytes;
        if pruned.runs.len() < limits::PAGE_ITEMS {
            pruned.runs.push(item);
        }
        if pruned.dry_run {
            return Ok(());
        }
        if let Err(error) = Lodging::remove(&state.lodging()) {
            warn(pruned, WarningKind::AgentFileKept, error.message);
        }
        artifacts.iter().try_for_each(|path| files::remove_all(path))?;
        if !artifacts.is_empty() || dir.starts_with(self.root.runs()) {
            let _ = fs::remove_dir(RunDir(dir).sessions());
            let _ = fs::remove_dir(dir);
        }
        archive::store(&self.root, record)?;
        let mut writer = self.ledger.writer();
        let event = build!(Event { run: Some(run.clone()) });
        writer.commit("run.pruned", run.as_str(), event, Change::RunPruned(run.number()))?;
        staging::discard_whole(&self.root, &state.0)?;
        let key = record.idempotency.as_ref().map(|it| &it.key);
        key.map_or(Ok(()), |key| files::remove_all(&self.root.key(key)))
    }

    /// The run's own files in its folder, its request last, and whether there are others. A folder
    /// that the user chose may have been deleted and made again for something else.
    fn artifacts(&self, run: &RunId, dir: RunDir) -> (Vec<PathBuf>, bool) {
        let is_ours = dir.0 == self.root.runs().join(run.as_str())
            || files::read_json::<Request>(&dir.request()).is_ok_and(|request| request.id == *run);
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

    /// Only those in the control root: a checkpoint that the user placed is the user's.
    fn prune_checkpoints(
        &self,
        in_use: HashSet<CheckpointId>,
        cutoff: Timestamp,
        pruned: &mut Pruned,
    ) -> Result<()> {
        let folder = self.root.checkpoints();
        for entry in
            fs::read_dir(&folder).map_err(|cause| Error::io("read", &folder, &cause))?.flatten()
        {
            let path = entry.path();
            let found = checkpoint::load(&path).ok().filter(|_| !path.is_symlink());
            let Some(found) =
                found.filter(|it| it.created_at <= cutoff && !in_use.contains(&it.id))
            else {
                continue;
            };
            let bytes = bytes_under(&path);
            if !pruned.dry_run {
                let _no_admissions = self.ledger.writer();
                if self
                    .ledger
                    .view()
                    .live
                    .runs
                    .values()
                    .any(|it| it.status.checkpoint.as_ref() == Some(&found.id))
                {
                    continue;
                }
                staging::discard_whole(&self.root, &path)?;
            }
            pruned.checkpoint_count += 1;
            pruned.bytes += bytes;
            if pruned.checkpoints.len() < limits::PAGE_ITEMS {
                pruned.checkpoints.push(build!(PrunedItem {
                    id: found.id.to_string(),
                    kind: "checkpoint".into(),
                    path,
                    bytes
                }));
            }
        }
        Ok(())
    }
}

fn warn(pruned: &mut Pruned, kind: WarningKind, message: String) {
    if pruned.warnings.len() < limits::PAGE_ITEMS {
        pruned.warnings.push(Warning::new(kind, message));
    }
}
