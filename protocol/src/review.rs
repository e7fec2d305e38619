//! Verdicts on a run, and what follows from them.

use crate::{
    Environment, ObjectId,
    budget::Budget,
    status::{State, Status, Warning},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Records that the work is good as it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Accept {
    pub run: String,
    pub note: Option<String>,
    /// Refuse unless this, or a prefix of it, is the tree that would be accepted.
    pub tree: Option<String>,
    /// As in `run.diff`.
    #[serde(default)]
    pub current: bool,
    /// For its commit, in place of the worker's.
    pub message: Option<String>,
    /// Take it with no further check, and even if the user's Git hooks have not passed it.
    #[serde(default)]
    pub no_verify: bool,
    pub env: Option<Environment>,
}
call!("run.accept", Accept => Status, changes_state: true);

/// Records that the work is not good enough. A retry passes the note on to its worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reject {
    pub run: String,
    pub note: Option<String>,
    pub env: Option<Environment>,
}
call!("run.reject", Reject => Status, changes_state: true);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Verdict {
    /// `accepted` or `rejected`.
    pub decision: State,
    /// The run's state before any verdict.
    pub ended_as: State,
    /// None for a verdict from before this was recorded.
    pub by: Option<Judge>,
    pub note: Option<String>,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
    /// What was judged; None outside Git.
    pub tree: Option<ObjectId>,
    pub head: Option<ObjectId>,
    /// As given to `run.accept`.
    pub message: Option<String>,
    pub no_verify: bool,
    /// The first of the files that the work adds.
    pub new_files: Vec<String>,
    pub new_file_count: usize,
    pub warnings: Vec<Warning>,
}

words! {
    /// Who gave a verdict.
    Judge {
        /// A caller: the user, their agent or a guest of their room.
        User = "user",
        /// A board, on the work's check.
        Check = "check",
        /// A board, on the work's check and on the `review` in its status.
        Reviewer = "reviewer",
    }
}

/// Starts another attempt from the same checkpoint, on the files as the last one left them. What
/// is not given stays as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Retry {
    pub run: String,
    pub prompt: Option<String>,
    pub prompt_file: Option<PathBuf>,
    /// Another candidate of the run's pool.
    pub candidate: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub idle_seconds: Option<f64>,
    pub budget: Option<Budget>,
    #[serde(default)]
    pub steerable: bool,
    pub fallback: Option<String>,
    #[serde(default)]
    pub resume_at_reset: bool,
    /// Go on in the last attempt's conversation, in place of forking afresh.
    #[serde(default, rename = "continue")]
    pub continues: bool,
    #[serde(default)]
    pub queue: bool,
    /// The machines that it may move to. By default it stays on the last attempt's.
    pub on: Option<Vec<String>>,
    pub check: Option<String>,
    /// It runs in the worktree as that is now.
    pub setup: Option<String>,
    /// What the worker is to do differently. The assignment stays.
    pub note: Option<String>,
    /// First move the work onto this branch, and have the worker resolve the conflicts.
    pub onto: Option<String>,
    pub idempotency_key: Option<String>,
    pub run_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("run.retry", Retry => Status, changes_state: true);

/// Puts accepted work on a branch, as one commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Integrate {
    pub run: String,
    /// By default the branch that the run started from.
    pub into: Option<String>,
    /// In place of the verdict's and the worker's.
    pub message: Option<String>,
    pub env: Option<Environment>,
}
call!("run.integrate", Integrate => Status, changes_state: true);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Integration {
    pub branch: String,
    /// The branch's tip, before and after. They are the same if it had all of the work already.
    pub before: ObjectId,
    pub commit: ObjectId,
    /// The checkout of that branch, whose files were updated.
    pub checkout: Option<PathBuf>,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
    pub warnings: Vec<Warning>,
}

/// Brings back the uncommitted work that a writer in place found, and discarded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RestoreDiscarded {
    pub run: String,
    pub env: Option<Environment>,
}
call!("run.restore", RestoreDiscarded => Status, changes_state: true);
