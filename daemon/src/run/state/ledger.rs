//! The daemon's state: changed by one writer at a time, durable first and visible after.

use super::{
    archive,
    folder::RunDir,
    live::{Change, Live},
    machine::{Moment, Step},
    record::Record,
};
use crate::store::journal::{Journal, Replay};
use cwctl_protocol::{ErrorKind, Result, build, event::Event};
use cwctl_system::{
    faults,
    files::{self, Durability},
    root::Root,
};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    panic::resume_unwind,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    thread,
};
use tokio::sync::{Notify, watch};

/// Subscribers that keep up are served from memory.
const RECENT_EVENTS: usize = 512;
const ARCHIVERS: usize = 8;
/// The fewest that are worth a thread.
const RUNS_FOR_AN_ARCHIVER: usize = 64;

/// What readers see. They hold it only for a moment, and never wait for the disk to get it.
pub struct View {
    pub live: Live,
    pub seq: u64,
    pub recent: VecDeque<Event>,
    /// For each live run that has made progress, the count of all progress at its latest.
    pub progressed: BTreeMap<u64, u64>,
    pub progress_count: u64,
}

pub struct Ledger {
    root: Root,
    journal: Mutex<Journal>,
    view: RwLock<View>,
    housekeeping: Mutex<()>,
    committed: watch::Sender<()>,
    progressed: watch::Sender<()>,
    pub journal_full: Notify,
}

impl Ledger {
    pub fn open(root: Root) -> Result<Self> {
        let (journal, mut live) = Journal::open::<Live>(&root.journal())?;
        live.going = live.runs.values().filter(|run| !run.status.state.has_ended()).count();
        let view = View {
            live,
            seq: journal.next_seq() - 1,
            recent: VecDeque::new(),
            progressed: BTreeMap::new(),
            progress_count: 0,
        };
        Ok(Self {
            root,
            journal: Mutex::new(journal),
            view: RwLock::new(view),
            housekeeping: Mutex::default(),
            committed: watch::Sender::default(),
            progressed: watch::Sender::default(),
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

    pub fn progress(&self) -> watch::Receiver<()> {
        self.progressed.subscribe()
    }

    pub fn record(&self, run_number: u64) -> Option<Arc<Record>> {
        let live = self.view().live.runs.get(&run_number).cloned();
        live.or_else(|| archive::load(&self.root, run_number).map(Arc::new))
    }

    /// Blocks: call it off the runtime's thread.
    pub fn writer(&self) -> Writer<'_> {
        Writer {
            ledger: self,
            has_moved_queue: false,
            has_changed_terms: false,
            stirred_groups: BTreeSet::new(),
            journal: self.journal.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Blocks. Held while records are archived or removed, which must not cross.
    pub fn housekeeping(&self) -> MutexGuard<'_, ()> {
        self.housekeeping.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks if it lags. Else a flood of short runs would grow the journal and the daemon without bound.
    pub fn await_archiving(&self) {
        if self.view().live.is_backlogged() {
            drop(self.housekeeping());
        }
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
        let settled: Vec<_> = self
            .view()
            .live
            .runs
            .values()
            .filter(|run| run.is_settled() && !run.end_hook_is_due)
            .cloned()
            .collect();
        let mut complete = self.view().live.groups.clone();
        let mut closed = self.view().live.workflows.clone();
        complete.retain(|name, group| {
            !group.terms.is_open && closed.get(name).is_none_or(|it| it.is_closed)
        });
        closed.retain(|_, workflow| workflow.is_closed);
        closed.values().try_for_each(|workflow| workflow.archive(&self.root))?;
        complete.iter().try_for_each(|(name, group)| group.archive(&self.root, name))?;
        self.archive_all(&settled)?;
        let mut writer = self.writer();
        let mut live = self.view().live.clone();
        for record in settled {
            let number = record.id().number();
            if live.runs.get(&number).is_some_and(|present| Arc::ptr_eq(present, &record)) {
                live.runs.remove(&number);
            }
        }
        live.groups.retain(|name, group| complete.get(name) != Some(group));
        live.workflows.retain(|id, now| closed.get(id).is_none_or(|it| !Arc::ptr_eq(it, now)));
        live.last_run_at_snapshot = live.last_run;
        writer.journal.rotate(&live)?;
        // Freeing thousands of records is no work for the lock's holder.
        let _old = std::mem::replace(&mut self.view_mut().live, live);
        Ok(())
    }

    /// Side by side, so that their syncs share the disk's flushes.
    fn archive_all(&self, settled: &[Arc<Record>]) -> Result<()> {
        let archive = |record: &Arc<Record>| {
            if !is_status_written(record) {
                self.writer().reconcile_status(record.id().number());
            }
            archive::store(&self.root, record)
        };
        let share = settled.len().div_ceil(ARCHIVERS).max(RUNS_FOR_AN_ARCHIVER);
        thread::scope(|scope| {
            let archivers = Vec::from_iter(
                settled
                    .chunks(share)
                    .map(|runs| scope.spawn(move || runs.iter().try_for_each(archive))),
            );
            archivers
                .into_iter()
                .try_for_each(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }
}

pub struct Writer<'a> {
    ledger: &'a Ledger,
    journal: MutexGuard<'a, Journal>,
    /// What its commits have left to be followed up.
    pub has_moved_queue: bool,
    pub has_changed_terms: bool,
    pub stirred_groups: BTreeSet<String>,
}

impl Writer<'_> {
    pub fn moment(&self) -> Moment {
        Moment { time: Timestamp::now(), seq: self.journal.next_seq() }
    }

    pub fn commit_step(&mut self, before: Option<&Record>, step: Step) -> Result<Arc<Record>> {
        let record = Arc::new(step.record);
        let change = Change::Run(record.clone());
        let status = &record.status;
        let has_spent = before.is_none_or(|it| it.status.usage != status.usage);
        self.stirred_groups
            .extend(status.group.clone().filter(|_| has_spent || step.event.is_some()));
        self.has_moved_queue |=
            before.is_some_and(|it| it.queue_standing() != record.queue_standing());
        let Some(kind) = step.event else {
            write_status(&record);
            let mut view = self.ledger.view_mut();
            view.live.apply(change);
            if has_spent || before.is_some_and(|it| it.status.progress != status.progress) {
                view.progress_count += 1;
                let count = view.progress_count;
                view.progressed.insert(status.id.number(), count);
                self.ledger.progressed.send_replace(());
            }
            return Ok(record);
        };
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
            warnings: if ended { status.warnings.clone() } else { Vec::new() },
            owner: status.owner.clone(),
            group: status.group.clone(),
            text: step.text,

            usage: Some(status.usage.clone()).filter(|it| it.turns > 0),
        });
        self.commit(&kind, subject.as_str(), event, change)?;
        if ended {
            self.ledger.view_mut().progressed.remove(&status.id.number());
        }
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
        (event.kind, event.subject) = (kind.into(), subject.to_owned());
        if self.journal.is_deleted() {
            // The control root may by now be another daemon's. Keepers go on, as after any crash.
            tracing::error!("the journal was deleted; exiting");
            std::process::exit(ErrorKind::Io.exit_code().into());
        }
        self.journal.append(&event, &change)?;
        faults::crash_after(kind);
        match &change {
            Change::Run(record) => write_status(record),
            Change::Group { name, .. } => {
                self.has_changed_terms = true;
                self.stirred_groups.insert(name.clone());
            }
            Change::Limits(_)
            | Change::Deposit(..)
            | Change::Schedule(_)
            | Change::ScheduleRemoved(_)
            | Change::Workflow(_) => self.has_moved_queue = true,
            _ => {}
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
        if !is_status_written(&record) {
            write_status(&record);
        }
    }
}

fn is_status_written(record: &Record) -> bool {
    files::holds_json(&RunDir(&record.status.run_dir).status(), &record.status)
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
