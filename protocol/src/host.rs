//! For programs that stand between the daemon and an agent.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Describes every method, and every file that people write.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Discover {}
call!("rpc.discover", Discover => serde_json::Value, changes_state: false);

/// From now on this connection starts only sandboxed work, and only in one checkout.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Confine {
    /// Any folder of that checkout.
    pub caller_dir: PathBuf,
}
call!("connection.confine", Confine => Confinement, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Confinement {
    pub path: PathBuf,
}

/// Finds what a call with this key started, even while that call is still under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct FindSubmission {
    pub idempotency_key: String,
}
call!("submission.find", FindSubmission => Submission, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Submission {
    /// Of the run, the board or the handoff. None if nothing has been admitted.
    pub id: Option<String>,
}
