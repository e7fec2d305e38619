//! The snapshots of one task's attempts, with the objects that only they need.

use super::{Git, Repo, snapshot::Snapshot};
use cwctl_protocol::{Error, ErrorKind, Result};
use cwctl_system::files::{self, Durability, FORMAT_VERSION};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The name of the span that has only the start that all attempts share.
pub const BASELINE: &str = "baseline";

#[derive(Clone)]
pub struct Store(pub PathBuf);

/// A checkout before some work, and after.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    format_version: u32,
    pub repo: Repo,
    pub start: Snapshot,
    pub end: Option<Snapshot>,
}

impl Span {
    pub fn new(repo: &Repo, start: &Snapshot, end: Option<&Snapshot>) -> Self {
        let (repo, start, end) = (repo.clone(), start.clone(), end.cloned());
        Self { format_version: FORMAT_VERSION, repo, start, end }
    }
}

impl Store {
    /// `git`, with this store for its new objects.
    pub fn open(&self, git: &Git) -> Result<Git> {
        files::create_dirs(&self.0.join("objects"))?;
        Ok(git.with_store(&self.0))
    }

    pub fn save(&self, name: &str, span: &Span) -> Result<()> {
        files::replace_json(&self.file(name), span, Durability::Synced)?;
        files::sync_parent(&self.0).map_err(|cause| Error::io("write", &self.0, &cause))
    }

    pub fn load(&self, name: &str) -> Result<Option<Span>> {
        match files::read_json(&self.file(name)) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }
}
