//! The right to write to a checkout.

use crate::{Environment, RunId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListLeases {}
call!("lease.list", ListLeases => Leases, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Leases {
    pub leases: Vec<Lease>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Lease {
    pub path: PathBuf,
    /// For people.
    pub holder: String,
    pub run: Option<RunId>,
    /// Its holder's keeper was lost, so processes may still be writing.
    pub stale: bool,
    #[schemars(with = "crate::Time")]
    pub since: Timestamp,
}

/// Frees a stale lease, unless a process of its run still lives.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Release {
    pub path: PathBuf,
}
call!("lease.release", Release => Released, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Released {
    pub path: PathBuf,
    /// False if there was no lease.
    pub released: bool,
    pub run: Option<RunId>,
}

/// Takes a checkout's lease for a command that the caller then starts a keeper for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hold {
    pub path: PathBuf,
    pub command: Vec<String>,
    /// By default `path`.
    pub cwd: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("lease.hold", Hold => Holding, changes_state: true);

/// The caller must run `cwctld` with these arguments and variables within 30 seconds. The command
/// gets that process's standard streams.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Holding {
    pub run: RunId,
    pub keeper_arguments: Vec<String>,
    pub keeper_env: Environment,
}

/// Like [`Hold`], for an ended run's conversation in its agent's own interface.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attach {
    pub run: String,
    pub env: Option<Environment>,
}
call!("run.attach", Attach => Holding, changes_state: true);
