//! `run.prune`: removes what is old, and never anything that cwctl did not put there.

mod runs;

use super::recover::discard_scratch_worktrees;
use crate::{
    daemon::Daemon,
    jobs::branch::clear_branch,
    machines::{near::clear, pool::ssh_environment, wire::Extent},
    validate,
    views::{View, checkpoints::find_checkpoint, worktrees::ids_in},
};
use cwctl_checkpoint as checkpoint;
use cwctl_core::{
    Command, Record,
    environment::Submitter,
    group::GroupCommand,
    job::JobCommand,
    run::Run,
    schedule::{ScheduleCommand, StoredSchedule},
};
use cwctl_protocol::{
    CheckpointId, Environment, Error, ErrorKind, Result, RunId, build, limits,
    prune::{Prune, Pruned, PrunedItem},
    schedule::ScheduleState,
    status::{Warning, WarningKind},
};
use cwctl_system::{files, staging, usage::bytes_under};
use cwctl_worktree as worktree;
use futures_util::future::join_all;
use jiff::Timestamp;
use std::{collections::HashSet, fs, sync::Arc};

const DEFAULT_AGE_SECONDS: f64 = 30.0 * 86_400.0;
const CENTURY_SECONDS: f64 = 36_525.0 * 86_400.0;

/// One prune under way. It blocks, and holds the lock of housekeeping.
struct Pruning<'a> {
    daemon: &'a Daemon,
    call: Prune,
    cutoff: Timestamp,
    pruned: Pruned,
}

pub async fn prune(daemon: &Arc<Daemon>, call: Prune, submitter: Submitter) -> Result<Pruned> {
    let age = validate::seconds(
        "olderThanSeconds",
        call.older_than_seconds.unwrap_or(DEFAULT_AGE_SECONDS),
        CENTURY_SECONDS,
    )?;
    let cutoff = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
    if !call.dry_run {
        let is_old = move |run: &Run| run.status.ended_at.is_some_and(|time| time <= cutoff);
        discard_scratch_worktrees(daemon, submitter.clone(), is_old).await;
    }
    let env = submitter.env.clone();
    let housekeeping = daemon.housekeeping.lock().await;
    let prune_all = move |daemon: &Daemon| -> Result<Pruned> {
        let mut pruning =
            Pruning { daemon, cutoff, pruned: build!(Pruned { dry_run: call.dry_run }), call };
        let last_run = daemon.view().last_run;
        let staying = runs::prune(&mut pruning)?;
        pruning.evidence(&staying.first_attempts, last_run)?;
        if !pruning.call.dry_run {
            pruning.groups()?;
            pruning.schedules()?;
            pruning.jobs(&submitter.env)?;
        }
        if pruning.call.checkpoints {
            pruning.checkpoints(staying.checkpoints)?;
        }
        Ok(pruning.pruned)
    };
    let mut pruned = daemon.blocking(prune_all).await?;
    drop(housekeeping);
    if !pruned.dry_run {
        clear_machines(daemon, &env, &mut pruned).await;
    }
    Ok(pruned)
}

/// Each machine that has been used loses what is gone here.
async fn clear_machines(daemon: &Arc<Daemon>, env: &Environment, pruned: &mut Pruned) {
    let mut addresses = daemon.blocking(|daemon| daemon.machines.used()).await;
    if env.get("PATH").is_some() {
        addresses.iter_mut().for_each(|address| address.env = ssh_environment(env));
    }
    for cleared in
        join_all(addresses.iter().map(|address| clear(daemon, address, Extent::Caches))).await
    {
        match cleared {
            Ok(bytes) => pruned.bytes_elsewhere += bytes,
            Err(error) => {
                let message = format!("{error}; the next `cwctl prune` clears it");
                pruned.warnings.push(Warning::new(WarningKind::MachineUnreachable, message));
            }
        }
    }
}

impl Pruning<'_> {
    /// Returns false if the record has changed since it was looked at.
    fn send(&self, command: Command) -> Result<bool> {
        Ok(tokio::runtime::Handle::current()
            .block_on(self.daemon.engine.send_if_current(command))?
            .is_some())
    }

    fn warn(&mut self, kind: WarningKind, message: String) {
        if self.pruned.warnings.len() < limits::PAGE_ITEMS {
            self.pruned.warnings.push(Warning::new(kind, message));
        }
    }

    /// The snapshots, and the record of the removed worktree, of each task that has no run left.
    fn evidence(&mut self, staying: &HashSet<RunId>, last_run: u64) -> Result<()> {
        let root = &self.daemon.root;
        for folder in [root.worktree_states(), root.all_snapshots()] {
            for first in ids_in(&folder)
                .into_iter()
                .filter(|id| id.number() <= last_run && !staying.contains(id))
            {
                let is_kept = match worktree::Record::load(root, &first) {
                    Ok(tree) => tree.holds_anything(),
                    Err(error) => error.kind != ErrorKind::NotFound,
                };
                let _submissions = self.daemon.submissions.blocking_lock();
                let is_retried = self
                    .daemon
                    .view()
                    .runs
                    .range(last_run + 1..)
                    .any(|(_, run)| *run.first_attempt() == first);
                if is_kept || is_retried {
                    continue;
                }
                let path = folder.join(first.as_str());
                self.pruned.bytes += bytes_under(&path);
                if !self.call.dry_run {
                    staging::discard_whole(root, &path)?;
                }
            }
        }
        Ok(())
    }

    /// A group goes with its last run.
    fn groups(&self) -> Result<()> {
        let view = self.daemon.view();
        for (name, group) in view.all_groups() {
            let runs = &group.members.runs;
            if !runs.is_empty() && runs.iter().all(|run| view.numbered_run(run.number()).is_none())
            {
                let _submissions = self.daemon.submissions.blocking_lock();
                if self
                    .send(Command::Group(name.clone(), GroupCommand::Prune { seen: view.seq }))?
                {
                    files::remove_all(&view.root.group(&name))?;
                }
            }
        }
        Ok(())
    }

    fn schedules(&self) -> Result<()> {
        let view = self.daemon.view();
        for StoredSchedule { schedule, .. } in view.schedules.values().map(Arc::as_ref) {
            if schedule.state == ScheduleState::Done
                && schedule.last_fire.as_ref().is_some_and(|fire| fire.due <= self.cutoff)
            {
                self.send(Command::Schedule(
                    schedule.id.clone(),
                    ScheduleCommand::Prune { seen: view.seq },
                ))?;
            }
        }
        Ok(())
    }

    /// A closed job goes with its last run.
    fn jobs(&mut self, env: &Environment) -> Result<()> {
        let view = self.daemon.view();
        for job in view.all_jobs() {
            if !job.is_closed
                || job.changed_at > self.cutoff
                || job.attempts.values().any(|attempt| view.run(&attempt.run).is_ok())
            {
                continue;
            }
            if let Err(error) = clear_branch(&job, false, env) {
                self.warn(
                    WarningKind::BranchKept,
                    format!("the board {} and its branch stay: {error}. {}", job.id, error.hint),
                );
                continue;
            }
            // With its record in the archive, a crash leaves a job that can be pruned again.
            self.daemon.reader.archive.store(&[Record::Job(job.clone())])?;
            if self.send(Command::Job(job.id.clone(), JobCommand::Prune { seen: view.seq }))? {
                staging::discard_whole(&view.root, &view.root.job(&job.id))?;
            }
        }
        Ok(())
    }

    /// Only those in the control root: a checkpoint that the user placed is the user's.
    fn checkpoints(&mut self, mut in_use: HashSet<CheckpointId>) -> Result<()> {
        in_use.extend(checkpoints_of_future_runs(&self.daemon.view()));
        let folder = self.daemon.root.checkpoints();
        for entry in
            fs::read_dir(&folder).map_err(|cause| Error::io("read", &folder, &cause))?.flatten()
        {
            let path = entry.path();
            let found = checkpoint::load(&path).ok().filter(|_| !path.is_symlink());
            let Some(found) = found
                .filter(|found| found.created_at <= self.cutoff && !in_use.contains(&found.id))
            else {
                continue;
            };
            let bytes = bytes_under(&path);
            if !self.call.dry_run {
                let _submissions = self.daemon.submissions.blocking_lock();
                if self
                    .daemon
                    .view()
                    .runs
                    .values()
                    .any(|run| run.status.checkpoint.as_ref() == Some(&found.id))
                {
                    continue;
                }
                staging::discard_whole(&self.daemon.root, &path)?;
            }
            self.pruned.checkpoint_count += 1;
            self.pruned.bytes += bytes;
            if self.pruned.checkpoints.len() < limits::PAGE_ITEMS {
                self.pruned.checkpoints.push(build!(PrunedItem {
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

/// Those that schedules and jobs may still fork from.
fn checkpoints_of_future_runs(view: &View) -> Vec<CheckpointId> {
    let scheduled = view
        .schedules
        .values()
        .filter_map(|stored| stored.schedule.start.as_ref()?.checkpoint.as_ref());
    let mut ids = Vec::from_iter(
        scheduled.filter_map(|reference| Some(find_checkpoint(view, reference).ok()?.id)),
    );
    for job in view.all_jobs() {
        let unfinished = job.board().filter(|board| !board.is_finished || board.can_reopen());
        if unfinished.is_some() || !job.is_closed {
            ids.push(job.checkpoint.id.clone());
        }
        ids.extend(unfinished.and_then(|board| board.unread.as_ref()).map(|pin| pin.id.clone()));
    }
    ids
}
