//! One snapshot of the state, with the archive behind it.

use super::reader::Published;
use cwctl_core::{
    Key, Record, State,
    group::Group,
    job::{BOARD_PREFIX, HANDOFF_PREFIX, Job},
    run::Run,
};
use cwctl_protocol::{CheckpointId, Error, ErrorKind, Result, RunId, Sha256};
use cwctl_store::Archive;
use cwctl_system::root::Root;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs, iter,
    ops::Deref,
    sync::Arc,
};

pub(super) const SEE_LIST: &str = "Name a run by its id, its number as in `r10`, its folder or, in a board's checkout, its task's id. `cwctl list` shows them.";

/// It reads as the state. A method that misses there reads the record's file in the archive.
#[derive(Clone)]
pub struct View {
    pub root: Root,
    pub(super) published: Arc<Published>,
    pub(super) archive: Archive,
}

impl Deref for View {
    type Target = State;

    fn deref(&self) -> &State {
        &self.published.state
    }
}

impl View {
    pub fn numbered_run(&self, number: u64) -> Option<Arc<Run>> {
        self.archive.run(self, number)
    }

    pub fn run(&self, id: &RunId) -> Result<Arc<Run>> {
        self.numbered_run(id.number())
            .filter(|run| run.id() == id)
            .ok_or_else(|| self.no_such_run(id.as_str()))
    }

    pub fn no_such_run(&self, reference: &str) -> Error {
        let digits = reference.strip_prefix('r').and_then(|rest| rest.split('-').next());
        let similar = digits.and_then(|digits| self.numbered_run(digits.parse().ok()?));
        let hint = match (similar, CheckpointId::parse(reference)) {
            (Some(run), _) => format!("Did you mean `{}`?", run.id()),
            (_, Some(id)) => format!("For a checkpoint, use `cwctl checkpoint --show {id}`."),
            _ if reference.starts_with(BOARD_PREFIX) => {
                "For a board, use `cwctl plan status` or `cwctl plan wait`.".to_owned()
            }
            _ if reference.starts_with(HANDOFF_PREFIX) => {
                "For a handoff, use `cwctl handoff status` or `cwctl handoff wait`.".to_owned()
            }
            _ => SEE_LIST.to_owned(),
        };
        Error::new(ErrorKind::NotFound, format!("there is no run `{reference}`"), hint)
    }

    /// The last retry of a run, or the run itself.
    pub fn latest_attempt(&self, run: Arc<Run>) -> Arc<Run> {
        let next = |run: &Arc<Run>| self.run(run.status.retried_by.as_ref()?).ok();
        iter::successors(Some(run.clone()), next).last().unwrap_or(run)
    }

    /// The runs that this one retries, as far as they are not pruned. The newest comes first.
    pub fn earlier_attempts<'a>(&'a self, run: &Run) -> impl Iterator<Item = Arc<Run>> + use<'a> {
        let before = |run: &Run| self.run(run.status.retry_of.as_ref()?).ok();
        iter::successors(before(run), move |run| before(run))
    }

    /// The run that was started with this idempotency key.
    pub fn submitted_run(&self, key: &Sha256) -> Option<Arc<Run>> {
        match self.archive.find(self, &Key::Submission(key.clone())) {
            Ok(Some(Record::Run(run))) => Some(run),
            _ => None,
        }
    }

    /// Blocks, and reads a whole folder. Lowest first.
    pub fn run_numbers(&self) -> Vec<u64> {
        let entries = fs::read_dir(self.root.states()).into_iter().flatten().flatten();
        let stored = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Vec::from_iter(BTreeSet::from_iter(stored.chain(self.runs.keys().copied())))
    }

    pub fn find_group(&self, name: &str) -> Result<Option<Arc<Group>>> {
        Ok(match self.archive.find(self, &Key::Group(name.to_owned()))? {
            Some(Record::Group(_, group)) => Some(group),
            _ => None,
        })
    }

    /// Blocks.
    pub fn all_groups(&self) -> BTreeMap<String, Arc<Group>> {
        self.archive.groups(self)
    }

    pub fn job(&self, id: &str) -> Result<Arc<Job>> {
        match self.archive.find(self, &Key::Job(id.to_owned()))? {
            Some(Record::Job(job)) => Ok(job),
            _ => Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no board or handoff `{id}`"),
                "It was pruned.",
            )),
        }
    }

    /// Blocks. Newest first. The archived ones have not heard what became of their runs since.
    pub fn all_jobs(&self) -> Vec<Arc<Job>> {
        self.archive.jobs(self)
    }

    /// The board on which this run is an attempt at a task, unless that board is finished.
    pub fn board_of(&self, run: &Run) -> Option<Arc<Job>> {
        let part = run.part.as_ref()?;
        let job = self.job(&part.job).ok()?;
        (!job.board()?.is_finished && job.task_with_part(&part.name).is_some()).then_some(job)
    }

    /// A cursor from the future would silently skip the events up to it.
    pub fn check_cursor(&self, after: u64) -> Result<u64> {
        if after <= self.seq {
            return Ok(after);
        }
        Err(Error::invalid(
            format!("the cursor is {after}, but the latest event is {}", self.seq),
            "Pass a cursor or a `seq` that this control root gave you.",
        ))
    }
}
