//! All that is live, and how each change alters it.

use crate::{
    Change,
    checkpoint::PendingCheckpoint,
    environment::EnvironmentRef,
    group::Group,
    job::{Job, MoveUnderWay},
    lifecycle::DaemonMode,
    run::Run,
    schedule::StoredSchedule,
};
use cwctl_protocol::{
    CheckpointId, RunId, Sha256,
    checkpoint::{Checkpoint, CheckpointState},
    queue::Limits,
};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// So many are kept that a late start on one learns why it failed.
const FAILED_CHECKPOINTS: usize = 64;
/// So many ended runs may wait for the archive before new runs wait for it too.
const BACKLOG: usize = 500;

/// The collections share their structure, so a clone is cheap. Readers get one as their snapshot.
///
/// The fields that are not stored hold what one daemon knows, or follow from the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The number of the latest event, which is also the version of this state.
    #[serde(skip)]
    pub seq: u64,
    /// The number of the newest run.
    pub last_run: u64,
    pub last_run_at_snapshot: u64,
    /// Every run that is not settled, and the settled ones that are not archived yet.
    pub runs: OrdMap<u64, Arc<Run>>,
    pub pending_checkpoints: OrdMap<CheckpointId, Arc<PendingCheckpoint>>,
    /// Newest first.
    pub failed_checkpoints: Arc<Vec<Arc<Checkpoint>>>,
    pub limits: Arc<Limits>,
    /// Every open group, and the complete ones that are not archived yet.
    pub groups: OrdMap<String, Arc<Group>>,
    pub schedules: OrdMap<String, Arc<StoredSchedule>>,
    /// Every open job, and the closed ones that are not archived yet.
    pub jobs: OrdMap<String, Arc<Job>>,
    /// The latest event that each consumer has acknowledged.
    pub inboxes: OrdMap<String, u64>,
    /// The environments that rooms keep, by name.
    pub deposits: OrdMap<String, EnvironmentRef>,

    #[serde(skip)]
    pub mode: DaemonMode,
    /// How many runs are queued or running.
    #[serde(skip)]
    pub going: usize,
    /// Goes up each time that any run makes progress.
    #[serde(skip)]
    pub progress_count: u64,
    /// The runs that hold a lease or have left the queue, and are not settled.
    #[serde(skip)]
    active: OrdMap<u64, Arc<Run>>,
    /// The number of the live run that has each idempotency key.
    #[serde(skip)]
    pub(crate) submissions: OrdMap<Sha256, u64>,
    /// The move that each job has under way.
    #[serde(skip)]
    pub(crate) moves: OrdMap<String, Arc<MoveUnderWay>>,
}

impl State {
    /// Fills in what follows from a stored snapshot, which was taken after the event `seq`.
    pub fn restored(mut self, seq: u64) -> Self {
        self.seq = seq;
        for run in self.runs.clone().values() {
            self.index(None, run);
        }
        self
    }

    /// Takes in one entry of the journal, as it is committed or replayed.
    pub fn apply(&mut self, seq: u64, change: Change) {
        self.seq = seq;
        match change {
            Change::Run(run) => self.put_run(run),
            Change::RunPruned(number) => self.remove_run(number),
            Change::CheckpointPending(pending) => {
                self.pending_checkpoints.insert(pending.checkpoint.id.clone(), pending);
            }
            Change::CheckpointResolved(checkpoint) => {
                self.pending_checkpoints.remove(&checkpoint.id);
                if checkpoint.state == CheckpointState::Failed {
                    let failed = Arc::make_mut(&mut self.failed_checkpoints);
                    failed.insert(0, checkpoint);
                    failed.truncate(FAILED_CHECKPOINTS);
                }
            }
            Change::Limits(limits) => self.limits = Arc::new(limits),
            Change::Group { name, terms, members } => {
                let group = Arc::make_mut(self.groups.entry(name).or_default());
                group.version = seq;
                group.terms = terms;
                if let Some(members) = members {
                    group.members = *members;
                }
            }
            Change::GroupPruned(name) => drop(self.groups.remove(&name)),
            Change::Schedule(stored) => {
                drop(self.schedules.insert(stored.schedule.id.clone(), stored))
            }
            Change::ScheduleRemoved(id) => drop(self.schedules.remove(&id)),
            Change::Job(job) => drop(self.jobs.insert(job.id.clone(), job)),
            Change::JobPruned(id) => drop(self.jobs.remove(&id)),
            Change::Acknowledged { consumer, cursor, oldest } => {
                let expired = self.inboxes.iter().filter(|(_, cursor)| **cursor < oldest);
                for name in Vec::from_iter(expired.map(|(name, _)| name.clone())) {
                    self.inboxes.remove(&name);
                }
                self.inboxes.insert(consumer, cursor);
            }
            Change::Deposit(name, Some(environment)) => {
                drop(self.deposits.insert(name, environment))
            }
            Change::Deposit(name, None) => drop(self.deposits.remove(&name)),
            Change::Nothing => {}
        }
    }

    /// A run's group and its job learn of it here, and so again in a replay, with no entry of their own.
    pub(crate) fn put_run(&mut self, mut run: Arc<Run>) {
        let before = self.runs.get(&run.number()).cloned();
        if before.as_ref().is_none_or(|before| before.is_held()) && !run.is_held() {
            self.mark_shared_checkouts(&mut run);
        }
        if let Some(name) = &run.status.group
            && (self.groups.contains_key(name) || !run.has_ended())
        {
            Arc::make_mut(self.groups.entry(name.clone()).or_default()).note(&run);
        }
        if let Some(job) = run.part.as_ref().and_then(|part| self.jobs.get_mut(&part.job)) {
            Arc::make_mut(job).note(&run);
        }
        self.index(before.as_deref(), &run);
        self.last_run = self.last_run.max(run.number());
        self.runs.insert(run.number(), run);
    }

    /// Only for a run that has ended.
    pub(crate) fn remove_run(&mut self, number: u64) {
        self.active.remove(&number);
        if let Some(idempotency) = self.runs.remove(&number).and_then(|run| run.idempotency.clone())
        {
            self.submissions.remove(&idempotency.key);
        }
    }

    fn index(&mut self, before: Option<&Run>, run: &Arc<Run>) {
        if let Some(idempotency) = run.idempotency.as_ref().filter(|_| before.is_none()) {
            self.submissions.insert(idempotency.key.clone(), run.number());
        }
        self.going += usize::from(!run.has_ended());
        self.going -= usize::from(before.is_some_and(|before| !before.has_ended()));
        if !run.is_settled() && (run.lease.is_some() || !run.is_held()) {
            self.active.insert(run.number(), run.clone());
        } else {
            self.active.remove(&run.number());
        }
    }

    /// A run that watches a checkout must not be blamed for what a writer did there meanwhile.
    fn mark_shared_checkouts(&mut self, starting: &mut Arc<Run>) {
        if starting.lease.is_none() && starting.watches.is_none() {
            return;
        }
        let disturbs = |writer: &Run, watcher: &Run| match (&writer.lease, &watcher.watches) {
            (Some(held), Some(watched)) => held.overlaps(watched),
            _ => false,
        };
        for other in self.active.clone().values().filter(|other| !other.is_held()) {
            if !other.is_shared && disturbs(starting, other) {
                let shared = Arc::new(Run { is_shared: true, ..Run::clone(other) });
                self.active.insert(other.number(), shared.clone());
                self.runs.insert(other.number(), shared);
            }
            if disturbs(other, starting) {
                Arc::make_mut(starting).is_shared = true;
            }
        }
    }

    /// The runs that hold a lease or a slot, or have a keeper. A long queue does not add to them.
    pub fn active_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.active.values()
    }

    /// The ids of those queued or running runs that are wanted, oldest first.
    pub fn going_runs(&self, is_wanted: impl Fn(&Run) -> bool) -> Vec<RunId> {
        let going = self.runs.values().filter(|run| !run.has_ended() && is_wanted(run));
        going.map(|run| run.id().clone()).collect()
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.values().filter(|job| !job.is_closed)
    }

    /// Whether runs end faster than they are archived. A large snapshot makes rotation rare, so
    /// with many runs going, as many may have ended.
    pub fn is_backlogged(&self) -> bool {
        self.runs.len() - self.going > BACKLOG.max(self.going)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cwctl_protocol::{
        RunId, build,
        status::{State as RunState, Status},
    };

    #[test]
    fn a_backlog_is_more_ended_runs_than_are_going_and_never_a_few() {
        let mut all = State::default();
        let mut put = |numbers: std::ops::Range<u64>, state| {
            for number in numbers {
                let status = build!(Status { id: RunId::new(number, "bcd"), state });
                all.put_run(Arc::new(Run { status, ..Run::default() }));
            }
            all.is_backlogged()
        };
        assert!(!put(1..501, RunState::Failed));
        assert!(put(501..502, RunState::Failed));
        assert!(!put(502..2502, RunState::Running));
        assert!(put(502..1502, RunState::Failed));
    }
}
