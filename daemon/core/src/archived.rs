//! The records that leave the state for the archive, and how they come back.

use crate::{State, group::Group, job::Job, run::Run};
use cwctl_protocol::Sha256;
use std::{collections::BTreeMap, sync::Arc};

/// Names a record in the archive.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Run(u64),
    /// The run that was started with this idempotency key.
    Submission(Sha256),
    Group(String),
    Job(String),
}

#[derive(Clone, Debug)]
pub enum Record {
    Run(Arc<Run>),
    Group(String, Arc<Group>),
    Job(Arc<Job>),
}

impl Record {
    /// The latest event that changed it.
    fn version(&self) -> u64 {
        match self {
            Self::Run(run) => run.version(),
            Self::Group(_, group) => group.version,
            Self::Job(job) => job.version,
        }
    }
}

/// What the archive has answered for one command. None means that it has no such record.
pub type Recalled = BTreeMap<Key, Option<Record>>;

/// The records that can be archived at one version of the state.
pub struct Records {
    pub seen: u64,
    pub records: Vec<Record>,
}

impl State {
    /// The settled runs, the complete groups and the closed jobs.
    pub fn archivable(&self) -> Records {
        let is_closed = |id: &String| self.jobs.get(id).is_none_or(|job| job.is_closed);
        let runs = self.runs.values().filter(|run| run.is_settled() && !run.end_hook_is_due);
        let groups =
            self.groups.iter().filter(|(name, group)| !group.terms.is_open && is_closed(name));
        let jobs = self.jobs.values().filter(|job| job.is_closed);
        let records = (jobs.cloned().map(Record::Job))
            .chain(groups.map(|(name, group)| Record::Group(name.clone(), group.clone())))
            .chain(runs.cloned().map(Record::Run));
        Records { seen: self.seq, records: records.collect() }
    }

    /// The state without the records that are now in the archive. One that has changed since stays.
    pub fn without(&self, archived: &Records) -> Self {
        let mut state = self.clone();
        let is_unchanged =
            |key| self.record(&key).is_some_and(|now| now.version() <= archived.seen);
        for record in &archived.records {
            match record {
                Record::Run(run) if is_unchanged(Key::Run(run.number())) => {
                    state.remove_run(run.number());
                }
                Record::Group(name, _) if is_unchanged(Key::Group(name.clone())) => {
                    state.groups.remove(name);
                }
                Record::Job(job) if is_unchanged(Key::Job(job.id.clone())) => {
                    state.jobs.remove(&job.id);
                }
                Record::Run(_) | Record::Group(..) | Record::Job(_) => {}
            }
        }
        state.last_run_at_snapshot = state.last_run;
        state
    }

    /// None if the record is in the archive, or nowhere.
    pub fn record(&self, key: &Key) -> Option<Record> {
        match key {
            Key::Run(number) => self.runs.get(number).cloned().map(Record::Run),
            Key::Submission(key) => self.record(&Key::Run(*self.submissions.get(key)?)),
            Key::Group(name) => Some(Record::Group(name.clone(), self.groups.get(name)?.clone())),
            Key::Job(id) => self.jobs.get(id).cloned().map(Record::Job),
        }
    }
}
