//! What a worker has in its agent's own store. It is recorded before it is made, so that `prune`
//! finds it whatever crashes.

use super::{Driver, Fork};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256};
use cwctl_system::files::{self, Durability, FORMAT_VERSION};
use serde::{Deserialize, Serialize};
use std::{
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

/// Ends each worker's id, so that its session is never taken for a conversation of the user's.
const MARK: &str = "c3c71c71";

pub trait Store: Sync {
    /// Puts the history where the worker will go on with it.
    fn plant(&self, store_files: &AgentStoreFiles, fork: &Fork) -> Result<()>;
    /// Brings the run's copy up to date.
    fn fetch(&self, store_files: &AgentStoreFiles) -> Result<()>;
    /// Lets the agent's own interface find the session.
    fn offer(&self, _: &AgentStoreFiles) -> Result<()> {
        Ok(())
    }
    /// Those that exist.
    fn files(&self, store_files: &AgentStoreFiles) -> Vec<PathBuf>;
    fn remove(&self, store_files: &AgentStoreFiles) -> Result<()> {
        self.files(store_files).iter().try_for_each(|path| files::remove_all(path))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentStoreFiles {
    format_version: u32,
    agent: String,
    pub(super) home: PathBuf,
    pub(super) id: String,
    /// In the run's folder.
    pub(super) copy: PathBuf,
    pub(super) program: PathBuf,
    /// The `PATH` that the program ran with.
    pub(super) search_path: String,
}

impl AgentStoreFiles {
    /// Writes `record`, and then plants the history.
    pub fn take(agent: &dyn Driver, fork: &Fork, record: &Path) -> Result<()> {
        let Some(store) = agent.store() else { return Ok(()) };
        let home =
            agent.state_dirs(fork.env, fork.cli, fork.cwd).into_iter().next().ok_or_else(|| {
                Error::new(
                    ErrorKind::AgentMissing,
                    "the agent has no folder, since HOME is not set",
                    "",
                )
            })?;
        let this = Self {
            format_version: FORMAT_VERSION,
            agent: agent.names()[0].to_owned(),
            home,
            id: fork.session_id.clone(),
            copy: fork.session_file(),
            program: fork.cli.program.path.clone(),
            search_path: fork.env.get("PATH").unwrap_or_default().to_string_lossy().into(),
        };
        files::replace_json(record, &this, Durability::Synced)?;
        store.plant(&this, fork)
    }

    /// None for a run that has none.
    fn load(record: &Path) -> Option<(Self, &'static dyn Store)> {
        let this = files::read_json::<Self>(record)
            .ok()
            .filter(|stored| is_worker_id(stored.id.as_ref()))?;
        let store = super::named(&this.agent).ok()?.store()?;
        Some((this, store))
    }

    pub fn fetch(record: &Path) -> Result<()> {
        Self::load(record).map_or(Ok(()), |(this, store)| store.fetch(&this))
    }

    pub fn offer(record: &Path) -> Result<()> {
        Self::load(record).map_or(Ok(()), |(this, store)| store.offer(&this))
    }

    pub fn files(record: &Path) -> Vec<PathBuf> {
        Self::load(record).map(|(this, store)| store.files(&this)).unwrap_or_default()
    }

    pub fn remove(record: &Path) -> Result<()> {
        Self::load(record).map_or(Ok(()), |(this, store)| store.remove(&this))
    }

    /// Makes the run's copy, whole or not at all.
    pub(super) fn write_copy(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let (draft, failed) =
            (self.copy.with_extension("tmp"), |cause| Error::io("write", &self.copy, &cause));
        let mut out = BufWriter::new(
            files::private()
                .write(true)
                .create(true)
                .truncate(true)
                .open(&draft)
                .map_err(failed)?,
        );
        write(&mut out)?;
        (out.flush().and_then(|()| files::sync_file(out.get_ref())))
            .and_then(|()| std::fs::rename(&draft, &self.copy))
            .and_then(|()| files::sync_parent(&self.copy))
            .map_err(failed)
    }
}

/// A UUID, since agents take nothing else.
pub(super) fn worker_id(unique: &Sha256) -> String {
    let hex = unique.to_string();
    format!(
        "{}-{}-4{}-8{}-{}{MARK}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..22]
    )
}

/// Or the name of a file that has one.
pub fn is_worker_id(name: &Path) -> bool {
    name.file_name().is_some_and(|name| name.to_string_lossy().contains(MARK))
}
