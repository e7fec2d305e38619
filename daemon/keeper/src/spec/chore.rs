//! The part of a spec that only a chore has.

use cwctl_git::{store::Span, work::Staged};
use cwctl_protocol::{ObjectId, RunId, status::Warning};
use cwctl_worktree::Safe;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chore {
    /// The attempt that it is for. It is empty for the landing of a detached board, which has none here.
    pub of: RunId,
    pub task: ChoreTask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChoreTask {
    Integrate(Box<Integrating>),
    /// Moves a branch from exactly one commit to exactly another.
    Land {
        span: Box<Span>,
        branch: String,
        checkout: Option<PathBuf>,
        from: ObjectId,
        to: ObjectId,
    },
    Remove {
        integrated: Option<Safe>,
    },
    Archive,
    Discard,
    Restore,
    /// Of what a writer in place discarded.
    BringBack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Integrating {
    /// Its repository is the user's checkout.
    pub span: Span,
    pub branch: String,
    pub checkout: Option<PathBuf>,
    pub message: String,
    /// What to do about a conflict.
    pub remedy: String,
    #[serde(default)]
    pub keeps_commits: bool,
    #[serde(default)]
    pub skips_hooks: bool,
    #[serde(default)]
    pub is_in_place: bool,
    /// The branch is the one that the run's worktree is on.
    #[serde(default)]
    pub is_own_branch: bool,
    /// For a board's task, whose merged tree was worked out beforehand.
    #[serde(default)]
    pub staged: Option<Staged>,
    /// For its result.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

impl Chore {
    /// As a user would ask for it.
    pub fn words(&self) -> Vec<String> {
        let run = self.of.as_str();
        let words: &[&str] = match &self.task {
            ChoreTask::Integrate(task) => &["integrate", run, "--into", &task.branch],
            ChoreTask::Land { branch, .. } => &["plan", "finish", run, "--into", branch],
            ChoreTask::Remove { .. } => &["worktree", "remove", run],
            ChoreTask::Archive => &["worktree", "remove", run, "--archive"],
            ChoreTask::Discard => &["worktree", "remove", run, "--discard"],
            ChoreTask::Restore => &["worktree", "restore", run],
            ChoreTask::BringBack => &["restore", run],
        };
        words.iter().map(|&word| word.to_owned()).collect()
    }
}
