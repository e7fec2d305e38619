//! The daemon itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Describes the daemon.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetDaemon {}
call!("daemon.status", GetDaemon => Daemon, changes_state: false);

/// Makes the daemon exit after replying. Its runs go on, unless `runs` is set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StopDaemon {
    /// Stop every run first.
    #[serde(default)]
    pub runs: bool,
}
call!("daemon.stop", StopDaemon => Daemon, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Daemon {
    pub pid: u32,
    pub socket: PathBuf,
    pub root: PathBuf,
    pub version: String,
    #[schemars(with = "crate::Time")]
    pub started_at: Timestamp,
    /// Runs that are queued or running.
    pub live_runs: usize,
    /// After a stop with `runs`: the unknown runs that still have processes, which only
    /// `run.recover` ends.
    pub surviving: Vec<crate::RunId>,
    /// The latest event.
    pub seq: u64,
}
