//! The Git worktrees that the daemon makes for runs.

use crate::{
    Environment, ObjectId, RunId,
    status::{State, Status},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// All attempts at a task share one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Worktree {
    /// The id of the first attempt.
    pub id: RunId,
    pub state: WorktreeState,
    pub path: PathBuf,
    pub branch: String,
    pub base_revision: ObjectId,
    /// The checkout that it was made from.
    pub parent: PathBuf,
    /// Where `run.integrate` goes by default.
    pub target_branch: Option<String>,
    /// The parent's uncommitted changes were copied in.
    pub carried: bool,
    /// The first lines of its `git status --porcelain`, when a run last ended in it.
    pub status: String,
    /// The same for the parent, at submission.
    pub parent_status: String,
    /// What removing it would lose.
    pub kept_because: Option<String>,
    /// For people.
    pub next_action: String,
    /// Its folder and its branch are gone.
    pub removed: bool,
}

words! {
    WorktreeState {
        /// Git has not been touched yet.
        Reserved = "reserved",
        /// A run is making it, or works in it.
        Active = "active",
        Kept = "kept",
        /// Removed, and saved so that it can be restored.
        Archived = "archived",
        Removed = "removed",
        /// Something else removed or moved its folder.
        Missing = "missing",
    }
}

/// Lists worktrees, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ListWorktrees {
    /// Also those that were removed.
    pub all: bool,
    /// 1,000 by default.
    pub limit: Option<usize>,
    /// The `next` of the previous page.
    pub before: Option<String>,
}
call!("worktree.list", ListWorktrees => Worktrees, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Worktrees {
    pub worktrees: Vec<Listed>,
    /// Set when there are older ones.
    pub next: Option<RunId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Listed {
    #[serde(flatten)]
    pub worktree: Worktree,
    /// The latest attempt.
    pub run: RunId,
    pub run_state: State,
    pub task_id: String,
    pub integrated: bool,
    /// On disk: its files, or its archive.
    pub bytes: u64,
}

/// Removes a run's worktree and its branch, unless that would lose work. The reply is the latest
/// attempt's status.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Remove {
    /// Any attempt, or the worktree's folder.
    pub run: String,
    /// First save it, so that it can be restored.
    #[serde(default)]
    pub archive: bool,
    /// Throw its work away, and its archive if it has one.
    #[serde(default)]
    pub discard: bool,
    pub env: Option<Environment>,
}
call!("worktree.remove", Remove => Status, changes_state: true);

/// Brings an archived worktree back. The reply is the latest attempt's status.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Restore {
    pub run: String,
    pub env: Option<Environment>,
}
call!("worktree.restore", Restore => Status, changes_state: true);
