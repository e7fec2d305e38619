//! What a keeper says of its run. A newer daemon reads these from an older keeper, so fields are
//! only ever added, each with a default.

use cwctl_protocol::{
    Error, RunId,
    evidence::Changes,
    review::Integration,
    status::{
        Checkout, Claim, Exit, Failure, Login, Phase, Process, Progress, Selection, Usage, Warning,
    },
    worktree::Worktree,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, path::PathBuf};

/// `launcher.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launcher {
    pub format_version: u32,
    pub run: RunId,
    #[serde(flatten)]
    pub keeper: Process,
    pub version: String,
    pub started_at: Timestamp,
    pub command: Vec<String>,
    pub cwd: PathBuf,
}

/// All that the keeper has seen so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observed {
    pub phase: Option<Phase>,
    pub keeper: Option<Process>,
    pub worker: Option<Process>,
    pub started_at: Option<Timestamp>,
    pub checkout: Option<Checkout>,
    pub session_file: Option<PathBuf>,
    pub resolved: Option<Selection>,
    pub response_model: Option<String>,
    pub login: Option<Login>,
    pub usage: Usage,
    pub warnings: Vec<Warning>,
    pub worktree: Option<Worktree>,
    /// What has become of the worktree, in order.
    pub news: Vec<News>,
    pub changes: Option<Changes>,
    pub commit_message: Option<String>,
    pub progress: Progress,
    /// The latest of each.
    pub notices: VecDeque<Notice>,
    pub receipts: VecDeque<Receipt>,
    /// Whether it passed, and how it exited.
    pub check: Option<(Option<bool>, Option<Exit>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    Created,
    Removed,
}

/// Something that is worth an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// From 0, for each run.
    pub index: u64,
    pub kind: NoticeKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoticeKind {
    Matched,
    BudgetWarning,
    SlowTool,
    #[serde(other)]
    Other,
}

impl NoticeKind {
    pub fn event(self) -> &'static str {
        match self {
            Self::Matched => "run.matched",
            Self::BudgetWarning => "run.budget-warning",
            Self::SlowTool => "run.slow-tool",
            Self::Other => "run.notice",
        }
    }
}

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: u64,
    pub refusal: Option<String>,
}

/// What changed in the checkout that a run's worktree was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentChange {
    pub files: Option<String>,
    pub has_moved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Finished,
    Failed(Failure),
    Stopped,
    TimedOut,
}

/// `outcome.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub format_version: u32,
    pub ending: Ending,
    pub ended_at: Timestamp,
    pub claim: Claim,
    pub exit: Option<Exit>,
    pub stray_processes: usize,
    pub observed: Observed,
    /// What changed in a read-only run's checkout. Only the daemon knows who else held it.
    pub violation: Option<String>,
    pub parent_change: Option<ParentChange>,
    /// A chore's result, or why it has none.
    pub integration: Option<Integration>,
    pub refusal: Option<Error>,
}
