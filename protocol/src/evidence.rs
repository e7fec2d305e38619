//! What a run did to its checkout, as Git shows it.

use crate::{
    Environment, ObjectId, RunId,
    reviewer::Review,
    status::{Exit, Status, Warning},
};
use serde::{Deserialize, Serialize};

/// All that a run and its earlier attempts changed: committed, staged, modified and untracked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Changes {
    /// The Git trees of all files that are not ignored, before and after.
    pub base_tree: ObjectId,
    pub tree: ObjectId,
    /// HEAD afterwards.
    pub head: Option<ObjectId>,
    /// The newest of them.
    pub commits: Vec<Commit>,
    pub commit_count: usize,
    /// The first of them, by path.
    pub files: Vec<ChangedFile>,
    pub file_count: usize,
    pub added_lines: u64,
    pub deleted_lines: u64,
    /// New files that Git ignores, outside generated folders. They are not part of the work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_files: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Commit {
    pub id: ObjectId,
    pub subject: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ChangedFile {
    /// From the top of the checkout.
    pub path: String,
    pub change: Change,
    /// None unless it is text.
    pub added_lines: Option<u64>,
    pub deleted_lines: Option<u64>,
}

words! {
    Change {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
        /// It changed, and is in no tree: a repository within the checkout, or a huge file.
        Opaque = "opaque",
    }
}

/// The command that runs after the worker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckResult {
    pub command: String,
    /// None unless it has run.
    pub passed: Option<bool>,
    pub exit: Option<Exit>,
    /// It ran on another tree than the one that was then judged.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// The run that repeated it, and that has its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// The tree on which it was repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<ObjectId>,
    /// If it failed when it was repeated: as in a run's `failure`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl CheckResult {
    /// Whether it passed when it was repeated. None unless that was on the files that were judged.
    pub fn passed_since(&self) -> Option<bool> {
        (self.run.is_some() && !self.stale).then_some(self.passed == Some(true))
    }
}

/// Runs a run's check again on its files as they are now, with no model turn. Replies when it has ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckAgain {
    pub run: String,
    pub env: Option<Environment>,
}
call!("run.check", CheckAgain => Status, changes_state: true);

/// Reads one page of what a run changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetDiff {
    pub run: String,
    /// For a run without a worktree: its checkout as it is now, not as the run left it.
    #[serde(default)]
    pub current: bool,
    /// Leave the patch out.
    #[serde(default)]
    pub stat: bool,
    /// The `cursor` of the previous page.
    pub cursor: Option<String>,
    pub env: Option<Environment>,
}
call!("run.diff", GetDiff => Diff, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Diff {
    pub run: RunId,
    /// On the first page.
    #[serde(flatten)]
    pub changes: Changes,
    /// On the first page: the message that its commit would get.
    pub commit_message: Option<String>,
    /// On the first page: what its reviewer said.
    pub review: Option<Review>,
    /// With `keepCommits`: each commit with its own patch, and then what is uncommitted.
    pub patch: String,
    pub warnings: Vec<Warning>,
    /// Set when the patch goes on.
    pub cursor: Option<String>,
}
