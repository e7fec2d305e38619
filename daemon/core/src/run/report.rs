//! What a keeper says of its run. A newer daemon reads these from an older keeper, so fields are
//! only ever added, each with a default.

use cwctl_protocol::{
    Error,
    evidence::Changes,
    pause::{Pause, Switch},
    question::Question,
    review::Integration,
    reviewer::Review,
    status::{
        Checkout, Claim, Exit, Failure, Login, Phase, Process, Progress, Selection, Usage, Warning,
    },
    worktree::Worktree,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, path::PathBuf};

/// One item of the stream that an executor gives for a run. Every stream closes with one of the
/// last five.
#[derive(Clone, Debug)]
pub enum Report {
    Observed(Box<Observed>),
    /// What the run waits for on another machine, if anything.
    Awaits(Option<MachineWait>),
    /// Its machine does not answer, and it is certain that nothing was started there. Another
    /// machine of its pool may answer.
    Undelivered,
    Ended(Box<Outcome>),
    /// The keeper may have started something, and is gone without an outcome.
    Lost(String),
    /// This daemon's launch has failed, and it is certain that nothing was started.
    LaunchFailed(String),
    /// The last daemon did not get as far as starting anything.
    NeverLaunched,
}

/// Why nothing is heard of a run on another machine. Each has a sentence for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MachineWait {
    /// The machine has the run, and has not started it yet, as under Slurm.
    Pending(String),
    Unreachable(String),
    /// It has been unreachable for so long that the user is to be told.
    Overdue(String),
    /// It is unreachable, and is stopped once the link is back.
    StopOwed(String),
}

impl MachineWait {
    pub fn message(&self) -> &str {
        let (Self::Pending(message)
        | Self::Unreachable(message)
        | Self::Overdue(message)
        | Self::StopOwed(message)) = self;
        message
    }

    pub fn is_unreachable(&self) -> bool {
        !matches!(self, Self::Pending(_))
    }
}

/// All that the keeper has seen so far. Each one covers those before it, so a keeper never has to
/// wait for a daemon that is slow or away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observed {
    /// Goes up with each change, so that a report which arrives late cannot undo a newer one.
    pub number: u64,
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
    #[serde(rename = "news")]
    pub worktree_changes: Vec<WorktreeChange>,
    pub changes: Option<Changes>,
    pub commit_message: Option<String>,
    /// As the worker's report gives it.
    pub review: Option<Review>,
    pub progress: Progress,
    /// The latest notices, in order.
    pub notices: VecDeque<Notice>,
    /// The latest receipts, in order.
    pub receipts: VecDeque<Receipt>,
    /// Whether the check passed, and how it exited.
    pub check: Option<(Option<bool>, Option<Exit>)>,
    /// Those that the worker waits for, in order.
    pub questions: Vec<Question>,
    pub pause: Option<KeeperPause>,
    /// Why the worker has made no progress for longer than the user's patience.
    pub stall: Option<String>,
    /// The latest changes of model, in order.
    pub switches: Vec<Switch>,
}

/// A time in which the keeper has no worker, and means to start it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeeperPause {
    /// From 1, for each run.
    pub number: u64,
    pub pause: Pause,
    /// Its time is over, and it waits only for a slot.
    pub is_due: bool,
    /// The takeover that it has yielded to.
    pub takeover: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorktreeChange {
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

/// How a run ended. Its keeper records this once no process of the run is left.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub format_version: u32,
    pub ending: Ending,
    pub ended_at: Timestamp,
    pub claim: Claim,
    /// The report, if it claims that the worker is blocked.
    pub blocked_report: Option<String>,
    pub exit: Option<Exit>,
    pub stray_processes: usize,
    pub observed: Observed,
    /// What changed in a read-only run's checkout. Only the daemon knows who else held it.
    pub violation: Option<String>,
    pub parent_change: Option<ParentChange>,
    /// The result of a chore that integrates.
    pub integration: Option<Integration>,
    /// Why a chore was not done.
    pub refusal: Option<Error>,
}
