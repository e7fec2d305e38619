//! The right to write to a checkout.

use crate::{Environment, RunId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Lists the checkouts that have a writer.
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

/// Takes a checkout's lease for a command. Then run `cwctld` with the reply's `keeperArguments` and
/// `keeperEnv` within 30 seconds, and the command gets that process's standard streams.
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

/// Prepares a hold, as `lease.hold` does, that opens a run's conversation in its agent's own
/// interface. It replies once a live worker has paused.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attach {
    pub run: String,
    pub env: Option<Environment>,
}
call!("run.attach", Attach => Holding, changes_state: true);
