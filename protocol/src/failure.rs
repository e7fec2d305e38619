//! Why a run failed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

words! {
    FailureKind {
        ProviderError = "provider-error",
        Truncated = "truncated",
        Unsettled = "unsettled",
        EmptyAnswer = "empty-answer",
        ModelMismatch = "model-mismatch",
        ThinkingMismatch = "thinking-mismatch",
        /// The saved session is missing or does not bear out the worker's output.
        SessionMismatch = "session-mismatch",
        ExitStatus = "exit-status",
        Spawn = "spawn",
        CheckpointChanged = "checkpoint-changed",
        PlanChanged = "plan-changed",
        /// The pending checkpoint that the run waited for was never pinned.
        CheckpointFailed = "checkpoint-failed",
        /// The run's folder, where the worker keeps its session, was removed under it.
        FolderRemoved = "folder-removed",
        Lost = "lost",
        /// Its worktree could not be made ready.
        Worktree = "worktree",
        Setup = "setup",
        Check = "check",
        ReadOnlyViolation = "read-only-violation",
        SandboxUnavailable = "sandbox-unavailable",
        /// A chore was not carried out.
        Refused = "refused",
        Budget = "budget",
        Idle = "idle",
        /// The worker would have had another login than its parent, or none.
        LoginUnavailable = "login-unavailable",
        /// A setting by which the user restricts their agent would not have bound the worker.
        SettingNotKept = "setting-not-kept",
        /// Someone cancelled its Slurm job.
        SlurmCancelled = "slurm-cancelled",
        SlurmPreempted = "slurm-preempted",
        /// Its Slurm job reached its time limit.
        SlurmTimeout = "slurm-timeout",
        /// Slurm ended its job for another reason, such as a failed node or a lack of memory.
        SlurmFailed = "slurm-failed",
    }
}

words! {
    /// Why a provider turned a worker away.
    FailureClass {
        RateLimit = "rate-limit",
        Overload = "overload",
        UsageLimit = "usage-limit",
        Credit = "credit",
        Login = "login",
        ContextTooLong = "context-too-long",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<FailureClass>,
    /// When a usage limit ends, if the provider said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::Time>")]
    pub resets_at: Option<Timestamp>,
    /// Of a check: some whole lines of its output, from its first failure on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), class: None, resets_at: None, output: None }
    }

    /// Whether the provider would turn every other worker away too, until someone acts or a limit ends.
    pub fn holds_queue(&self) -> bool {
        use FailureClass::*;
        matches!(self.class, Some(UsageLimit | Credit | Login))
    }

    /// What has to happen before another try, and then `command`.
    pub fn remedy(&self, command: &str) -> String {
        let first = match (self.class, self.resets_at) {
            (None | Some(FailureClass::Unrecognized), _) => return command.to_owned(),
            (Some(FailureClass::UsageLimit), Some(time)) => {
                &format!("wait until the usage limit resets at {}", time.strftime("%F %R UTC"))
            }
            (Some(FailureClass::UsageLimit), None) => "wait until the usage limit resets",
            (Some(FailureClass::Credit), _) => "add credit or raise the spending limit",
            (Some(FailureClass::Login), _) => "mend the login",
            (Some(FailureClass::RateLimit), _) => "wait a minute or run fewer workers at once",
            (Some(FailureClass::Overload), _) => "wait until the provider has recovered",
            (Some(FailureClass::ContextTooLong), _) => "choose a model with a larger context",
        };
        format!("{first}, then {command}")
    }
}
