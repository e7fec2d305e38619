//! The one archive, for settled runs, complete groups and closed jobs. Each is found without
//! reading any other.

use crate::{Disk, JOURNAL_FORMAT, Rejection, disk, migrate};
use cwctl_core::{
    Key, Recalled, Record, Refusal, State,
    group::Group,
    job::{Job, is_job_id},
    run::Run,
};
use cwctl_protocol::{Error, Result, RunId};
use cwctl_system::{files, root::Root};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

const RECORD: &str = "record.json";

/// Makes what it can of the run with this number, whose record is damaged for this cause.
type Rebuild = dyn Fn(u64, String) -> Run + Send + Sync;

#[derive(Clone)]
pub struct Archive {
    disk: Arc<dyn Disk>,
    root: Root,
    rebuild: Arc<Rebuild>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupFile<G> {
    format_version: u32,
    name: String,
    #[serde(flatten)]
    group: G,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobFile<'a> {
    format_version: u32,
    #[serde(flatten)]
    job: &'a Job,
}

impl Archive {
    pub fn new(disk: Arc<dyn Disk>, root: Root, rebuild: Arc<Rebuild>) -> Self {
        Self { disk, root, rebuild }
    }

    /// The records are durable when this returns.
    pub fn store(&self, records: &[Record]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for record in records {
            for (path, content) in self.files_of(record)? {
                self.put(&path, &content).map_err(|cause| Error::io("write", &path, &cause))?;
                let below_root = |folder: &&Path| *folder != self.root.path();
                folders.extend(path.ancestors().skip(1).take_while(below_root).map(Path::to_owned));
            }
        }
        for folder in folders {
            self.disk.sync_folder(&folder).map_err(|cause| Error::io("write", &folder, &cause))?;
        }
        Ok(())
    }

    fn files_of(&self, record: &Record) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        fn file(path: PathBuf, value: &impl Serialize) -> Result<(PathBuf, Vec<u8>)> {
            files::pretty_json(value, &path).map(|content| (path, content))
        }
        Ok(match record {
            Record::Run(run) => {
                let key = run
                    .idempotency
                    .as_ref()
                    .map(|own| (self.root.key(&own.key), run.id().to_string().into_bytes()));
                key.into_iter()
                    .chain([file(self.root.state(run.number()).join(RECORD), run)?])
                    .collect()
            }
            Record::Group(name, group) => {
                let content =
                    GroupFile { format_version: files::FORMAT_VERSION, name: name.clone(), group };
                vec![file(self.root.group(name), &content)?]
            }
            Record::Job(job) => {
                vec![file(
                    self.root.job(&job.id).join(RECORD),
                    &JobFile { format_version: JOURNAL_FORMAT, job },
                )?]
            }
        })
    }

    /// A file that is right already is left alone, so a daemon that keeps dying still gets further each time.
    fn put(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        if self.disk.read(path).is_ok_and(|found| found == content) {
            return Ok(());
        }
        self.disk.create_folder(path.parent().unwrap_or(path))?;
        disk::replace(&*self.disk, path, content).map(drop)
    }

    fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        match self.disk.read(path) {
            Ok(json) => files::parse_json(JOURNAL_FORMAT, &json, path).map(Some),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Ok(None)
            }
            Err(cause) => Err(Error::io("read", path, &cause)),
        }
    }

    /// The live run with this number, or else the archived one.
    pub fn run(&self, state: &State, number: u64) -> Option<Arc<Run>> {
        if let Some(live) = state.runs.get(&number) {
            return Some(live.clone());
        }
        let archived = self.read(&self.root.state(number).join(RECORD));
        archived.unwrap_or_else(|error| Some((self.rebuild)(number, error.message))).map(Arc::new)
    }

    pub fn has_run(&self, number: u64) -> bool {
        self.disk.read(&self.root.state(number).join(RECORD)).is_ok()
    }

    /// The live record, or else the archived one.
    pub fn find(&self, state: &State, key: &Key) -> Result<Option<Record>> {
        if let Some(live) = state.record(key) {
            return Ok(Some(live));
        }
        Ok(match key {
            Key::Run(number) => self.run(state, *number).map(Record::Run),
            Key::Submission(key) => {
                let id = self.disk.read(&self.root.key(key)).ok();
                let id = id.and_then(|id| RunId::parse(str::from_utf8(&id).ok()?));
                id.and_then(|id| self.run(state, id.number()).filter(|run| *run.id() == id))
                    .map(Record::Run)
            }
            Key::Group(name) => self
                .read_group(&self.root.group(name))?
                .map(|(name, group)| Record::Group(name, group)),
            Key::Job(id) => {
                self.read_job(id)?.map(|job| Record::Job(self.brought_up_to_date(state, job)))
            }
        })
    }

    fn read_group(&self, path: &Path) -> Result<Option<(String, Arc<Group>)>> {
        Ok(self.read::<GroupFile<Arc<Group>>>(path)?.map(|file| (file.name, file.group)))
    }

    fn read_job(&self, id: &str) -> Result<Option<Job>> {
        let path = self.root.job(id).join(RECORD);
        let Some(mut json) = self.read::<Value>(&path)? else { return Ok(None) };
        if json["formatVersion"] == 1 {
            json = migrate::job(json);
        }
        serde_json::from_value(json).map_err(|cause| files::damaged(&path, &cause))
    }

    /// An archived job has not heard what became of its runs since.
    fn brought_up_to_date(&self, state: &State, mut job: Job) -> Arc<Job> {
        for attempt in job.attempts.clone().values() {
            if let Some(run) = self.run(state, attempt.run.number()) {
                job.note(&run);
            }
        }
        Arc::new(job)
    }

    /// Every group, live or archived, by name.
    pub fn groups(&self, state: &State) -> BTreeMap<String, Arc<Group>> {
        let folder = self.root.groups();
        let names = self.disk.list(&folder).unwrap_or_default();
        let files = names.iter().filter(|name| name.ends_with(".json"));
        files
            .filter_map(|name| self.read_group(&folder.join(name)).ok()?)
            .chain(state.groups.clone())
            .collect()
    }

    /// Every job, newest first. The archived ones are as they were stored.
    pub fn jobs(&self, state: &State) -> Vec<Arc<Job>> {
        let ids = self.disk.list(&self.root.jobs()).unwrap_or_default();
        let archived = ids.iter().filter(|id| !state.jobs.contains_key(*id));
        let archived = archived.filter_map(|id| self.read_job(id).ok()?.map(Arc::new));
        let mut jobs = Vec::from_iter(archived.chain(state.jobs.values().cloned()));
        jobs.sort_by_key(|job| Reverse(job.created_at));
        jobs
    }

    /// Asks the core, and gives it each archived record that it turns out to need.
    pub fn consult<T>(
        &self,
        state: &State,
        ask: impl Fn(&Recalled) -> std::result::Result<T, Refusal>,
    ) -> std::result::Result<T, Rejection> {
        let mut recalled = Recalled::new();
        loop {
            match ask(&recalled) {
                Ok(answer) => return Ok(answer),
                Err(Refusal::Error(error)) => return Err(Rejection::Refused(error)),
                Err(Refusal::Stale) => return Err(Rejection::Stale),
                Err(Refusal::Recall(key)) => {
                    let record =
                        self.find(state, &key).or_else(|error| self.unreadable(&key, error))?;
                    recalled.insert(key, record);
                }
            }
        }
    }

    /// The core looks for a job's group each time that it saves the job, also while it follows up
    /// some other command. So a damaged group must not refuse those, and is begun anew.
    fn unreadable(
        &self,
        key: &Key,
        error: Error,
    ) -> std::result::Result<Option<Record>, Rejection> {
        match key {
            Key::Group(name) if is_job_id(name) => {
                tracing::warn!(%error, "the group of a job is begun anew");
                Ok(None)
            }
            _ => Err(Rejection::Refused(error)),
        }
    }
}
