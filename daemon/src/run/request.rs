//! `request.json`: all that was settled when a run was admitted. It holds no environment.

use crate::{agent::cli::Cli, checkout::Scope};
use cwctl_protocol::{
    CheckpointId, RunId, Sha256,
    status::{Mode, Selection, Warning},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const GRACE_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub format_version: u32,
    pub id: RunId,
    pub created_at: Timestamp,
    pub run_dir: PathBuf,
    pub task_id: String,
    pub role: String,
    pub mode: Mode,
    pub cwd: PathBuf,
    pub scope: Scope,
    pub owner: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub grace_seconds: f64,
    pub idempotency: Option<Idempotency>,
    pub warnings: Vec<Warning>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Agent(Box<ForkRequest>),
    Hold { command: Vec<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForkRequest {
    /// The checkpoint's folder.
    pub checkpoint: PathBuf,
    pub checkpoint_id: CheckpointId,
    /// None if the checkpoint was still pending.
    pub checkpoint_digest: Option<Sha256>,
    pub pool: Option<PathBuf>,
    pub candidate: Option<String>,
    pub requested: Selection,
    pub routing: Option<serde_json::Map<String, serde_json::Value>>,
    pub cli: Cli,
    pub prompt_file: Option<PathBuf>,
    pub prompt: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: Sha256,
    /// Of the request as it was sent, to tell a repeat from a reused key.
    pub request: Sha256,
}

impl Request {
    pub fn fork(&self) -> Option<&ForkRequest> {
        match &self.work {
            Work::Agent(fork) => Some(fork),
            Work::Hold { .. } => None,
        }
    }

    pub fn session_id(&self) -> String {
        format!("implement-{}", self.id)
    }
}
