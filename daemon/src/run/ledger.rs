//! The daemon's state: changed by one writer at a time, durable first and visible after.

use super::{
    archive,
    folder::RunDir,
    machine::{Moment, Step},
    record::Record,
};
use crate::{
    checkpoint::this_turn::Pending,
    store::{
        files::{self, Durability},
        journal::{Journal, Replay},
        root::Root,
    },
};
use cwctl_protocol::{
    CheckpointId, ErrorKind, Result, build,
    checkpoint::{Checkpoint, CheckpointState},
    event::Event,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};
use tokio::sync::{Notify, watch};

/// Subscribers that keep up are served from memory.
const RECENT_EVENTS: usize = 512;
/// Kept so that a late start on one learns the cause.
const FAILED_CHECKPOINTS: usize = 64;

/// What the journal's snapshot holds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Live {
    pub last_run: u64,
    pub last_run_at_snapshot: u64,
    /// Every unsettled run, and the settled ones that are not archived yet.
    pub runs: BTreeMap<u64, Arc<Record>>,
    pub pending_checkpoints: BTreeMap<CheckpointId, Pending>,
    pub failed_checkpoints: VecDeque<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Run(Arc<Record>),
    RunPruned(u64),
    CheckpointPending(Box<Pending>),
    CheckpointResolved(Box<Checkpoint>),
}

impl Live {
    /// Derived here, and so again in a replay, it needs no commit of its own.
    fn note_sharing(&mut self, new: &mut Arc<Record>) {
        let disturbs = |writer: &Record, watcher: &Record| {
            writer
                .lease
                .as_ref()
                .zip(watcher.watches.as_ref())
                .is_some_and(|(held, watched)| held.overlaps(watched))
        };
        for other in self.runs.values_mut() {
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
            Change::Run(mut record) => {
                if !self.runs.contains_key(&record.id().number()) {
                    self.note_sharing(&mut record);
                }
                self.last_run = self.last_run.max(record.id().number());
                self.runs.insert(record.id().number(), record);
            }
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
        }
    }
}

/// What readers see. They hold it only for a moment, and never wait for the disk to get it.
pub struct View {
    pub live: Live,
    pub seq: u64,
    pub recent: VecDeque<Event>,
}

pub struct Ledger {
    root: Root,
    journal: Mutex<Journal>,
    view: RwLock<View>,
    housekeeping: Mutex<()>,
    committed: watch::Sender<()>,
    pub journal_full: Notify,
}

impl Ledger {
    pub fn open(root: Root) -> Result<Self> {
        let (journal, live) = Journal::open(&root.journal())?;
        let view = View { live, seq: journal.next_seq() - 1, recent: VecDeque::new() };
        Ok(Self {
            root,
            journal: Mutex::new(journal),
            view: RwLock::new(view),
            housekeeping: Mutex::default(),
            committed: watch::Sender::default(),
            journal_full: Notify::new(),
        })
    }

    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn view_mut(&self) -> RwLockWriteGuard<'_, View> {
        self.view.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes after each commit. Subscribe, then look.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    pub fn record(&self, run_number: u64) -> Option<Arc<Record>> {
        let live = self.view().live.runs.get(&run_number).cloned();
        live.or_else(|| archive::load(&self.root, run_number).map(Arc::new))
    }

    /// Blocks: call it off the runtime's thread.
    pub fn writer(&self) -> Writer<'_> {
        Writer {
            ledger: self,
            journal: self.journal.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Blocks. Held while records are archived or removed, which must not cross.
    pub fn housekeeping(&self) -> MutexGuard<'_, ()> {
        self.housekeeping.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the number of a run that the journal has forgotten from being given again.
    pub fn count_run(&self, run_number: u64) {
        let live = &mut self.view_mut().live;
        live.last_run = live.last_run.max(run_number);
    }

    /// Archives the settled runs and begins a new segment without them. Commits go on meanwhile.
    pub fn compact(&self) -> Result<()> {
        let _housekeeping = self.housekeeping();
        if !self.writer().journal.is_full() {
            return Ok(());
        }
        let settled: Vec<_> =
            self.view().live.runs.values().filter(|run| run.is_settled()).cloned().collect();
        for record in &settled {
            self.writer().reconcile_status(record.id().number());
            archive::store(&self.root, record)?;
        }
        let mut writer = self.writer();
        let mut live = self.view().live.clone();
        for record in settled {
            let number = record.id().number();
            if live.runs.get(&number).is_some_and(|present| Arc::ptr_eq(present, &record)) {
                live.runs.remove(&number);
            }
        }
        live.last_run_at_snapshot = live.last_run;
        writer.journal.rotate(&live)?;
        self.view_mut().live = live;
        Ok(())
    }
}

pub struct Writer<'a> {
    ledger: &'a Ledger,
    journal: MutexGuard<'a, Journal>,
}

impl Writer<'_> {
    pub fn moment(&self) -> Moment {
        Moment { time: Timestamp::now(), seq: self.journal.next_seq() }
    }

    pub fn commit_step(&mut self, before: Option<&Record>, step: Step) -> Result<Arc<Record>> {
        let record = Arc::new(step.record);
        let change = Change::Run(record.clone());
        let Some(kind) = step.event else {
            write_status(&record);
            self.ledger.view_mut().live.apply(change);
            return Ok(record);
        };
        let status = &record.status;
        let state =
            Some(status.state).filter(|&now| before.is_none_or(|it| it.status.state != now));
        let ended = state.is_some_and(|state| state.has_ended());
        let (mut kind, mut subject, mut run) = (kind.to_owned(), &status.id, &status.id);
        match &record.chore_of {
            of if kind.starts_with("worktree.") => {
                (subject, run) = (record.first_attempt(), of.as_ref().unwrap_or(run))
            }
            // Those who wait for `run.ended` mean work of their own.
            Some(_) => kind = kind.replace("run.", "chore."),
            None => {}
        }
        let event = build!(Event {
            run: Some(run.clone()),
            state,
            claim: ended.then_some(status.claim),
            failure: status.failure.clone().filter(|_| ended),
        });
        self.commit(&kind, subject.as_str(), event, change)?;
        Ok(record)
    }

    pub fn commit(
        &mut self,
        kind: &str,
        subject: &str,
        mut event: Event,
        change: Change,
    ) -> Result<()> {
        Moment { time: event.time, seq: event.seq } = self.moment();
        (event.kind, event.subject) = (kind.to_owned(), subject.to_owned());
        if self.journal.is_deleted() {
            // The control root may by now be another daemon's. Keepers go on, as after any crash.
            tracing::error!("the journal was deleted; exiting");
            std::process::exit(ErrorKind::Io.exit_code().into());
        }
        self.journal.append(&event, &change)?;
        if let Change::Run(record) = &change {
            write_status(record);
        }
        let (seq, state) = (event.seq, event.state);
        let mut view = self.ledger.view_mut();
        view.live.apply(change);
        view.seq = seq;
        if view.recent.len() == RECENT_EVENTS {
            view.recent.pop_front();
        }
        view.recent.push_back(event);
        drop(view);
        self.ledger.committed.send_replace(());
        tracing::info!(seq, subject, state = state.map(|state| state.as_str()), "{kind}");
        if self.journal.is_full() {
            self.ledger.journal_full.notify_one();
        }
        Ok(())
    }

    /// Rewrites a `status.json` that a crash or a full disk left behind the journal.
    pub fn reconcile_status(&mut self, run_number: u64) {
        let Some(record) = self.ledger.view().live.runs.get(&run_number).cloned() else { return };
        let written = files::read_json(&RunDir(&record.status.run_dir).status());
        if written.ok().as_ref() != Some(&record.status) {
            write_status(&record);
        }
    }
}

/// The journal has the truth, and the user may have deleted the folder, so failure is no error.
fn write_status(record: &Record) {
    let run_dir = &record.status.run_dir;
    let written =
        files::replace_json(&RunDir(run_dir).status(), &record.status, Durability::Atomic);
    if let Some(error) = written.err().filter(|_| run_dir.exists()) {
        tracing::warn!(run = %record.id(), %error, "status.json is out of date");
    }
}
