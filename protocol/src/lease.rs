//! The right to write to a checkout.

use crate::RunId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListLeases {}
call!("lease.list", ListLeases => Leases, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Leases {
    pub leases: Vec<Lease>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Lease {
    pub path: PathBuf,
    /// For people.
    pub holder: String,
    pub run: Option<RunId>,
    /// Its holder's keeper was lost, so processes may still be writing.
    pub stale: bool,
    pub since: Timestamp,
}
