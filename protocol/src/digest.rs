//! What has happened lately, what it cost, and what needs the user.

use crate::{
    RunId,
    plan::DetachedPlan,
    status::{Status, Usage},
    workflow::Need,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Tells what has happened lately in all projects, what it cost, and what needs the user.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct GetDigest {
    /// How far to look back; a day by default.
    pub since_seconds: Option<f64>,
}
call!("digest.read", GetDigest => Digest, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Digest {
    #[schemars(with = "crate::Time")]
    pub since: Timestamp,
    /// The boards and handoffs that are open or have changed since then, newest first.
    pub jobs: Vec<JobDigest>,
    /// The newest of the other runs that are going or have ended since then.
    pub runs: Vec<Status>,
    pub run_count: usize,
    /// The newest of the other runs that failed or timed out, and were not retried.
    pub failed: Vec<RunId>,
    pub failed_count: usize,
    /// What the other runs need.
    pub attention: Vec<Need>,
    /// Of all runs that are going or have ended since then.
    pub usage: Usage,
    /// The part of that which went on reviews.
    pub review_usage: Usage,
    /// The open boards of other machines' daemons, of which the rest says nothing.
    pub detached: Vec<DetachedPlan>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct JobDigest {
    pub id: String,
    pub title: String,
    pub cwd: PathBuf,
    pub state: String,
    /// How far it has come, or where its work is.
    pub outcome: String,
    /// Of its runs in that time.
    pub usage: Usage,
    pub attention: Vec<Need>,
    pub next_action: Option<String>,
}
