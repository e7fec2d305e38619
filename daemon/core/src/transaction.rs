//! One decision in the making: a private copy of the state, with what has been decided so far.

use crate::{
    Change, Decided, Decision, Effect, Entry, Key, Recalled, Record, Refusal, Reply, State,
    group::Group, job::Job, run::Run,
};
use cwctl_protocol::{
    Error, ErrorKind, RunId, Sha256,
    event::{Event, EventKind},
};
use jiff::Timestamp;
use std::{collections::BTreeSet, sync::Arc};

pub(crate) struct Transaction<'a> {
    pub state: State,
    pub now: Timestamp,
    pub due: FollowUps,
    recalled: &'a Recalled,
    entries: Vec<Entry>,
    changed_runs: BTreeSet<u64>,
    effects: Vec<Effect>,
}

/// The parts of the state that have to be looked at again before the decision is complete.
#[derive(Default)]
pub(crate) struct FollowUps {
    pub groups: BTreeSet<String>,
    pub queue: bool,
    pub jobs: bool,
}

impl<'a> Transaction<'a> {
    pub fn new(state: &State, recalled: &'a Recalled, now: Timestamp) -> Self {
        Self {
            state: state.clone(),
            now,
            due: FollowUps::default(),
            recalled,
            entries: Vec::new(),
            changed_runs: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    /// The number that the next event will get.
    pub fn next_seq(&self) -> u64 {
        self.state.seq + 1
    }

    pub fn commit(&mut self, kind: EventKind, subject: &str, mut event: Event, change: Change) {
        event.seq = self.next_seq();
        event.time = self.now;
        event.kind = kind;
        event.subject = subject.to_owned();
        if let Change::Run(run) = &change {
            self.changed_runs.insert(run.number());
        }
        self.state.apply(event.seq, change.clone());
        self.entries.push(Entry { event, change });
        self.due.jobs = true;
    }

    /// Changes a run with no event. A crash loses such a change.
    pub fn note_progress(&mut self, run: Arc<Run>) {
        self.changed_runs.insert(run.number());
        self.state.put_run(run);
    }

    pub fn effect(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// From the state, or else from the archive.
    fn find(&self, key: Key) -> Decided<Option<Record>> {
        match self.state.record(&key) {
            Some(live) => Ok(Some(live)),
            None => self.recalled.get(&key).cloned().ok_or(Refusal::Recall(key)),
        }
    }

    pub fn find_run(&self, id: &RunId) -> Decided<Option<Arc<Run>>> {
        Ok(match self.find(Key::Run(id.number()))? {
            Some(Record::Run(run)) if run.id() == id => Some(run),
            _ => None,
        })
    }

    pub fn run(&self, id: &RunId) -> Decided<Arc<Run>> {
        Ok(self.find_run(id)?.ok_or_else(|| not_found("run", id.as_str(), "list"))?)
    }

    pub fn find_submission(&self, key: &Sha256) -> Decided<Option<Arc<Run>>> {
        Ok(match self.find(Key::Submission(key.clone()))? {
            Some(Record::Run(run)) => Some(run),
            _ => None,
        })
    }

    pub fn find_group(&self, name: &str) -> Decided<Option<Arc<Group>>> {
        Ok(match self.find(Key::Group(name.to_owned()))? {
            Some(Record::Group(_, group)) => Some(group),
            _ => None,
        })
    }

    pub fn find_job(&self, id: &str) -> Decided<Option<Arc<Job>>> {
        Ok(match self.find(Key::Job(id.to_owned()))? {
            Some(Record::Job(job)) => Some(job),
            _ => None,
        })
    }

    pub fn into_decision(self, reply: Reply) -> Decision {
        let changed_runs =
            self.changed_runs.iter().filter_map(|number| self.state.runs.get(number));
        let changed_runs = changed_runs.cloned().collect();
        Decision {
            state: self.state,
            entries: self.entries,
            changed_runs,
            effects: self.effects,
            reply,
        }
    }
}

/// Refuses a command whose record has changed since the version that the command saw.
pub(crate) fn require_unchanged(version: u64, seen: u64) -> Decided<()> {
    if version > seen { Err(Refusal::Stale) } else { Ok(()) }
}

/// For a record that was pruned after its caller had found it.
pub(crate) fn not_found(noun: &str, name: &str, listing: &str) -> Error {
    let hint = format!("`cwctl {listing}` shows them.");
    Error::new(ErrorKind::NotFound, format!("there is no {noun} `{name}`"), hint)
}
