//! The part of a spec that only a worker has.

use cwctl_agents::{Inherited, cli::Cli};
use cwctl_checkpoint::HISTORY;
use cwctl_protocol::{CheckpointId, Sha256, role::Role, status::Selection};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSpec {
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
    #[serde(rename = "roleDefinition")]
    pub role: Role,
    /// Empty for the agent's base set.
    pub tools: Vec<String>,
    pub steerable: bool,
    /// For the prompt, after the assignment.
    pub background: String,
    pub handed: Option<Handed>,
    /// The checkpoint has no conversation.
    #[serde(default)]
    pub is_fresh: bool,
    #[serde(default)]
    pub inherited: Inherited,
    /// The last attempt's session, if this one goes on in that conversation.
    #[serde(default)]
    pub continued: Option<PathBuf>,
    #[serde(default)]
    pub at_limits: AtLimits,
    /// It proves a set-up while the user looks on, so it neither asks nor waits for its provider.
    #[serde(default)]
    pub is_trial: bool,
    /// It is asked to end with a verdict and findings.
    #[serde(default)]
    pub gives_verdict: bool,
}

/// What a worker does when its provider turns it away.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AtLimits {
    pub resumes_at_reset: bool,
    pub fallback: Option<Selection>,
    /// The names under which a provider serves the fallback.
    pub fallback_served_as: Vec<String>,
    /// After so long with no progress, the user is told.
    pub patience_seconds: Option<f64>,
}

/// What a run starts from, in place of the checkpoint's own conversation and files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handed {
    pub purpose: Purpose,
    /// None for a new conversation.
    pub history: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    pub todo: Option<PathBuf>,
    /// Those of these files that must not have changed.
    pub digests: Vec<(PathBuf, Sha256)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Direct,
    /// Its retry goes on with its conversation.
    Goal,
    Summary,
    Verifier,
    /// It reviews a job's work, or chooses among competing attempts.
    Review,
    Choice,
    /// It writes a plan as a task list.
    Split,
}

impl WorkerSpec {
    /// None for a new conversation.
    pub fn history(&self) -> Option<PathBuf> {
        match &self.handed {
            _ if self.continued.is_some() => self.continued.clone(),
            Some(handed) => handed.history.clone(),
            None => (!self.is_fresh).then(|| self.checkpoint.join(HISTORY)),
        }
    }
}
