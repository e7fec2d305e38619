//! All that is live, and how each change in the journal alters it.

use super::{
    group::{Group, Roll, Terms},
    record::{Record, Token},
};
use crate::{
    run::{schedule::Stored, workflow::Workflow},
    store::journal::Replay,
};
use cwctl_checkpoint::this_turn::Pending;
use cwctl_protocol::{
    CheckpointId,
    checkpoint::{Checkpoint, CheckpointState},
    queue::Limits,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

/// Kept so that a late start on one learns the cause.
const FAILED_CHECKPOINTS: usize = 64;
const BACKLOG: usize = 500;

/// What the journal's snapshot holds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Live {
    pub last_run: u64,
    pub last_run_at_snapshot: u64,
    /// Every unsettled run, and the settled ones that are not archived yet.
    pub runs: BTreeMap<u64, Arc<Record>>,
    /// How many of them are queued or running.
    #[serde(skip)]
    pub going: usize,
    pub pending_checkpoints: BTreeMap<CheckpointId, Pending>,
    pub failed_checkpoints: VecDeque<Checkpoint>,
    pub limits: Limits,
    /// Every open group, and the complete ones that are not archived yet.
    pub groups: BTreeMap<String, Group>,
    pub schedules: BTreeMap<String, Arc<Stored>>,
    /// Every open board and handoff, and the closed ones that are not archived yet.
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    /// What each consumer has acknowledged.
    pub inboxes: BTreeMap<String, u64>,
    /// The environments that are kept for others than runs, by name.
    pub deposits: BTreeMap<String, Token>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Run(Arc<Record>),
    RunPruned(u64),
    CheckpointPending(Box<Pending>),
    CheckpointResolved(Box<Checkpoint>),
    Limits(Limits),
    /// The roll follows from the members' own changes, and is here only if it was archived.
    Group {
        name: String,
        terms: Terms,
        roll: Option<Box<Roll>>,
    },
    GroupPruned(String),
    Schedule(Arc<Stored>),
    ScheduleRemoved(String),
    Workflow(Arc<Workflow>),
    WorkflowPruned(String),
    /// A cursor from before `oldest` says no more than none does, and goes.
    Acknowledged {
        consumer: String,
        cursor: u64,
        oldest: u64,
    },
    Deposit(String, Option<Token>),
    /// The event is all.
    Nothing,
}

impl Live {
    /// Whether runs end faster than they are archived. A large snapshot makes rotation rare, so
    /// with many going, as many may have ended.
    pub fn is_backlogged(&self) -> bool {
        self.runs.len().saturating_sub(self.going) > BACKLOG.max(self.going)
    }

    fn put_run(&mut self, mut record: Arc<Record>) {
        let number = record.id().number();
        let before = self.runs.get(&number);
        let is_going = |run: &Record| usize::from(!run.status.state.has_ended());
        self.going =
            (self.going + is_going(&record)).saturating_sub(before.map_or(0, |it| is_going(it)));
        if before.is_none_or(|it| it.is_held()) && !record.is_held() {
            self.note_sharing(&mut record);
        }
        if let Some(name) = &record.status.group {
            match self.groups.get_mut(name) {
                Some(group) => group.note(&record),
                None if record.status.state.has_ended() => {}
                None => self.groups.entry(name.clone()).or_default().note(&record),
            }
        }
        if let Some(workflow) =
            record.part.as_ref().and_then(|it| self.workflows.get_mut(&it.workflow))
        {
            Arc::make_mut(workflow).note(&record);
        }
        self.last_run = self.last_run.max(number);
        self.runs.insert(number, record);
    }

    /// Derived here, and so again in a replay, it needs no commit of its own.
    fn note_sharing(&mut self, new: &mut Arc<Record>) {
        if new.lease.is_none() && new.watches.is_none() {
            return;
        }
        let disturbs = |writer: &Record, watcher: &Record| {
            let scopes = writer.lease.as_ref().zip(watcher.watches.as_ref());
            scopes.is_some_and(|(held, watched)| held.overlaps(watched))
        };
        for other in self.runs.values_mut().filter(|it| !it.is_held()) {
            if disturbs(new, other) {
                Arc::make_mut(other).is_shared = true;
            }
            if disturbs(other, new) {
                Arc::make_mut(new).is_shared = true;
            }
        }
    }
}

impl Replay for Live {
    type Change = Change;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Run(record) => self.put_run(record),
            Change::RunPruned(number) => drop(self.runs.remove(&number)),
            Change::CheckpointPending(pending) => {
                self.pending_checkpoints.insert(pending.checkpoint.id.clone(), *pending);
            }
            Change::CheckpointResolved(checkpoint) => {
                self.pending_checkpoints.remove(&checkpoint.id);
                if checkpoint.state == CheckpointState::Failed {
                    self.failed_checkpoints.push_front(*checkpoint);
                    self.failed_checkpoints.truncate(FAILED_CHECKPOINTS);
                }
            }
            Change::Limits(limits) => self.limits = limits,
            Change::Group { name, terms, roll } => {
                let group = self.groups.entry(name).or_default();
                group.terms = terms;
                roll.into_iter().for_each(|roll| group.roll = *roll);
            }
            Change::GroupPruned(name) => drop(self.groups.remove(&name)),
            Change::Schedule(stored) => {
                drop(self.schedules.insert(stored.schedule.id.clone(), stored))
            }
            Change::ScheduleRemoved(id) => drop(self.schedules.remove(&id)),
            Change::Workflow(workflow) => {
                drop(self.workflows.insert(workflow.id.clone(), workflow))
            }
            Change::WorkflowPruned(id) => drop(self.workflows.remove(&id)),
            Change::Deposit(name, Some(token)) => drop(self.deposits.insert(name, token)),
            Change::Deposit(name, None) => drop(self.deposits.remove(&name)),
            Change::Nothing => {}
            Change::Acknowledged { consumer, cursor, oldest } => {
                self.inboxes.retain(|_, it| *it >= oldest);
                self.inboxes.insert(consumer, cursor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cwctl_protocol::{
        RunId, build,
        status::{State, Status},
    };

    #[test]
    fn a_backlog_is_more_ended_runs_than_are_going_and_never_a_few() {
        let mut live = Live::default();
        let mut put = |numbers: std::ops::Range<u64>, state| {
            for number in numbers {
                let status = build!(Status { id: RunId::new(number, "bcd"), state });
                live.apply(Change::Run(Arc::new(Record { status, ..Record::default() })));
            }
            live.is_backlogged()
        };
        assert!(!put(1..501, State::Failed));
        assert!(put(501..502, State::Failed));
        assert!(!put(502..2502, State::Running));
        assert!(put(502..1502, State::Failed));
    }
}
