//! What is known of a run.

pub use crate::{
    failure::{Failure, FailureClass, FailureKind},
    warning_kind::WarningKind,
};

use crate::workflow::BOARD_PREFIX;
use crate::{
    CheckpointId, RunId,
    budget::Budget,
    evidence::{Changes, CheckResult},
    message::Message,
    pause::{Pause, Switch},
    question::Question,
    review::{Integration, Verdict},
    reviewer::Review,
    worktree::Worktree,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

/// The role of a run that was started only to check other work.
pub const CHECK_ROLE: &str = "check";

/// The same in `status.json` and on the wire.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Status {
    pub format_version: u32,
    pub id: RunId,
    pub kind: Kind,
    pub state: State,
    /// The step under way.
    pub phase: Option<Phase>,
    /// Why a queued run cannot start, or why its machine is unreachable.
    pub held: Option<String>,
    pub held_for: Option<HeldFor>,
    /// Why a running worker waits.
    pub pause: Option<Pause>,
    /// All that are open, and the latest of the others.
    pub questions: Vec<Question>,
    pub claim: Claim,
    /// Why the run failed. A run keeps this when it is accepted or rejected.
    pub failure: Option<Failure>,
    pub warnings: Vec<Warning>,
    pub task_id: String,
    pub role: String,
    pub mode: Mode,
    /// The folder with the run's logs and report.
    pub run_dir: PathBuf,
    pub cwd: PathBuf,
    /// The machine that `on` has placed it on. Any but `local` uses its own agent login.
    pub machine: Option<String>,
    /// The submitting conversation.
    pub owner: Option<String>,
    /// What a command or a hold runs, or a chore does.
    pub command: Option<Vec<String>>,
    pub checkpoint: Option<CheckpointId>,
    pub candidate: Option<String>,
    /// The model that was asked for.
    pub requested: Option<Selection>,
    /// The model that was observed.
    pub resolved: Option<Selection>,
    /// The model that may take over while the provider turns the requested one away.
    pub fallback: Option<Selection>,
    /// The latest changes between the two.
    pub switches: Vec<Switch>,
    /// It waits for a usage limit to reset.
    pub resume_at_reset: bool,
    /// The model that the provider named, where that differs from the one asked of it.
    pub response_model: Option<String>,
    /// How the worker's agent is logged in, where it says.
    pub login: Option<Login>,
    /// The worker's own, never the inherited history's.
    pub usage: Usage,
    /// The tool call under way, and the latest reply or line.
    pub progress: Progress,
    pub budget: Option<Budget>,
    pub group: Option<String>,
    /// The one that started it.
    pub schedule: Option<String>,
    /// The board or the handoff that it belongs to.
    pub part_of: Option<String>,
    /// It takes `run.send`.
    pub steerable: bool,
    /// The latest of them.
    pub messages: Vec<Message>,
    /// The latest line that matched `notifyOn`.
    pub last_match: Option<String>,
    /// The checkout whose writer lease this run holds now.
    pub lease: Option<PathBuf>,
    /// The Git checkout as the worker found it.
    pub checkout: Option<Checkout>,
    /// Once it has ended, and as of its verdict if it has one.
    pub changes: Option<Changes>,
    /// For the commit of its work: the worker's proposal, or else one made from its assignment.
    pub commit_message: Option<String>,
    pub check: Option<CheckResult>,
    pub worktree: Option<Worktree>,
    pub sandbox: Sandbox,
    /// What its reviewer said of its work. For a reviewer, what it said itself.
    pub review: Option<Review>,
    pub verdict: Option<Verdict>,
    pub integration: Option<Integration>,
    /// From 1.
    pub attempt: u32,
    /// The attempt before this one.
    pub retry_of: Option<RunId>,
    /// The attempt after this one.
    pub retried_by: Option<RunId>,
    pub session_id: Option<String>,
    /// The worker's own session.
    pub session_file: Option<PathBuf>,
    /// The process that supervises the run. On another machine, the id is that machine's. Once a command
    /// has ended, its keeper may be supervising another.
    pub keeper: Option<Process>,
    pub worker: Option<Process>,
    pub exit: Option<Exit>,
    /// How many processes outlived the worker and had to be ended.
    pub stray_processes: usize,
    pub timeout_seconds: Option<f64>,
    pub idle_seconds: Option<f64>,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<crate::Time>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<crate::Time>")]
    pub ended_at: Option<Timestamp>,
    /// The run's latest event.
    pub seq: u64,
}

impl Status {
    /// The command that releases it, and the runs with it, once its provider takes work again.
    pub fn resume_after_refusal(&self) -> String {
        match &self.part_of {
            Some(board) if board.starts_with(BOARD_PREFIX) => format!("cwctl plan resume {board}"),
            Some(handoff) => format!("cwctl handoff resume {handoff}"),
            None => "cwctl resume --all".to_owned(),
        }
    }

    /// The machine that it is placed on, unless that is this one.
    pub fn other_machine(&self) -> Option<&str> {
        self.machine.as_deref().filter(|name| *name != crate::machine::LOCAL)
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| question.is_open())
    }
}

words! {
    Kind {
        Agent = "agent",
        /// A command of the user's, run under a checkout's lease.
        Hold = "hold",
        /// The daemon's own work in Git, such as an integration.
        Chore = "chore",
        Command = "command",
        /// A schedule's fire that runs nothing.
        Wake = "wake",
    }
}

words! {
    State {
        /// The run waits for what `heldFor` names.
        Queued = "queued",
        /// Its setup, its worker or its check is under way.
        Running = "running",
        /// The link to its machine is lost. It goes on there, and has not ended.
        Unreachable = "unreachable",
        /// It ended well, and passed its audit and its check. That is not acceptance.
        FinishedUnreviewed = "finished-unreviewed",
        /// It ended badly, and `failure` says why.
        Failed = "failed",
        /// It was stopped. Its changes are left as they are.
        Stopped = "stopped",
        /// It reached its timeout. Its changes are left as they are.
        TimedOut = "timed-out",
        /// Its keeper was lost. That is neither success nor leave to retry, and its lease stays
        /// until it is recovered.
        Unknown = "unknown",
        /// Only by a verdict.
        Accepted = "accepted",
        /// Its work was rejected.
        Rejected = "rejected",
    }
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Unreachable)
    }

    pub fn ended_badly(self) -> bool {
        self.has_ended() && !matches!(self, Self::FinishedUnreviewed | Self::Accepted)
    }
}

words! {
    /// What a held run waits for.
    HeldFor {
        /// The turn of its checkpoint is still under way.
        Checkpoint = "checkpoint",
        /// Someone has to supply it.
        Environment = "environment",
        /// Another run is writing to its checkout.
        Lease = "lease",
        /// Under one of the limits on runs at once.
        Slot = "slot",
        /// Its provider turned another run away, for its login, its credit or a usage limit.
        Login = "login",
        /// Its machine does not answer, or Slurm has not started its job.
        Machine = "machine",
    }
}

words! {
    Phase {
        /// The keeper is validating the request again.
        Launch = "launch",
        Worker = "worker",
        /// The run's processes are being ended.
        Stopping = "stopping",
        /// Its worktree is being made.
        Worktree = "worktree",
        Setup = "setup",
        Check = "check",
        /// Its changes are being recorded, and an untouched worktree removed.
        Evidence = "evidence",
    }
}

words! {
    /// What the worker's report says of itself.
    Claim {
        Ready = "ready",
        Blocked = "blocked",
        None = "none",
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Write,
    ReadOnly,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Write => "write",
            Self::ReadOnly => "read-only",
        })
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Isolation {
    #[default]
    None,
    Worktree,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sandbox {
    #[default]
    None,
    /// Writes to the user's checkout, their Git data and cwctl's own files are denied.
    Guard,
    /// Writes are confined to the checkout and to what working there needs.
    Workspace,
}

/// What a run is doing. Its turns, tokens and cost are in its usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Progress {
    /// The call under way.
    pub tool: Option<String>,
    /// The start of a worker's latest reply, or a command's latest line.
    pub text: Option<String>,
}

/// Who does the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Selection {
    pub agent: String,
    pub provider: Option<String>,
    pub model: String,
    pub thinking: Option<String>,
}

impl Selection {
    /// `provider/model`.
    pub fn qualified_model(&self) -> String {
        match &self.provider {
            Some(provider) => format!("{provider}/{}", self.model),
            None => self.model.clone(),
        }
    }
}

words! {
    /// How an agent is logged in, and so who pays for its work.
    Login {
        Subscription = "subscription",
        ApiKey = "api-key",
        /// A gateway's bearer token, or what a helper command prints.
        Token = "token",
        /// The credentials of Bedrock, Vertex or another cloud.
        Cloud = "cloud",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

impl Warning {
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Usage {
    /// Replies of the model.
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub total_tokens: u64,
    pub cost_usd: f64,
}

impl std::ops::AddAssign<&Usage> for Usage {
    fn add_assign(&mut self, more: &Usage) {
        for (sum, part) in [
            (&mut self.turns, more.turns),
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cache_read_tokens, more.cache_read_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
            (&mut self.total_tokens, more.total_tokens),
        ] {
            *sum = sum.saturating_add(part);
        }
        // JSON has no infinity, and a status must always read back.
        self.cost_usd = (self.cost_usd + more.cost_usd).clamp(0.0, f64::MAX);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Checkout {
    pub path: PathBuf,
    /// None on a detached HEAD.
    pub branch: Option<String>,
    /// None before the first commit.
    pub revision: Option<String>,
    /// How many paths were changed or untracked.
    pub dirty_paths: usize,
    /// The first lines of `git status --porcelain`.
    pub status: String,
}

/// A process id alone may be reused; with its start time and boot it names one process for ever.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Process {
    pub pid: i32,
    /// In the system's own unit; only for comparing.
    pub start_time: u64,
    pub boot_id: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    /// As a shell would give it.
    pub fn shell_status(self) -> Option<u8> {
        self.code.or(self.signal.map(|signal| 128 + signal)).map(|status| status as u8)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exit status {code}"),
            (_, Some(signal)) => write!(f, "signal {signal}"),
            _ => f.write_str("an unknown status"),
        }
    }
}
