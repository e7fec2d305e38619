//! Freeing disk space.

use crate::{
    Environment,
    status::{State, Warning},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Removes old runs that have a verdict, failed, were stopped or timed out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Prune {
    /// Thirty days by default.
    pub older_than_seconds: Option<f64>,
    pub dry_run: bool,
    /// Also runs that are `finished-unreviewed`, or that discarded work which was not restored.
    pub unreviewed: bool,
    /// Also `unknown` runs that have no lease and no process.
    pub unknown: bool,
    /// Also checkpoints in the control root that no remaining run used.
    pub checkpoints: bool,
    /// For Git, which clears the branches and scratch worktrees of boards.
    pub env: Option<Environment>,
}
call!("run.prune", Prune => Pruned, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Pruned {
    pub dry_run: bool,
    /// The first page of them.
    pub runs: Vec<PrunedItem>,
    pub run_count: usize,
    /// The first page of them.
    pub checkpoints: Vec<PrunedItem>,
    pub checkpoint_count: usize,
    pub bytes: u64,
    /// What was freed on other machines. A dry run does not ask them.
    pub bytes_elsewhere: u64,
    /// How many were old enough, and stay because of their state.
    pub kept_unreviewed: usize,
    pub kept_unknown: usize,
    /// Their worktree is kept or archived.
    pub kept_for_worktree: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PrunedItem {
    pub id: String,
    /// A run's kind, or `checkpoint`.
    pub kind: String,
    pub path: PathBuf,
    /// A run's.
    pub state: Option<State>,
    /// What a run has in its agent's own store.
    #[serde(rename = "agentFiles", skip_serializing_if = "Vec::is_empty")]
    pub agent_files: Vec<PathBuf>,
    pub bytes: u64,
}
