//! Runs whose keeper was lost.

use crate::{
    Environment,
    status::{Process, Status},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Shows what is left of an `unknown` run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Recover {
    pub run: String,
    /// End its processes. The run then becomes `failed`, and its lease is free.
    #[serde(default)]
    pub kill: bool,
    /// For Git, which puts its worktree in order.
    pub env: Option<Environment>,
}
call!("run.recover", Recover => Recovery, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Recovery {
    pub status: Status,
    /// As the keeper recorded it.
    pub command: Vec<String>,
    pub session_file: Option<PathBuf>,
    pub checkout: PathBuf,
    /// Those that live, or with `killed` those that were ended.
    pub processes: Vec<Survivor>,
    pub killed: bool,
    /// Its machine was abandoned, so nothing is known of its processes.
    pub unreachable: bool,
}

/// A process that provably belongs to the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Survivor {
    #[serde(flatten)]
    pub process: Process,
    pub name: String,
    /// `worker`, `marker` or `descendant`.
    pub proof: String,
}
