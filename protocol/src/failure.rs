//! Why a run failed.

use crate::RunId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

words! {
    FailureKind {
        /// The last reply is an error from the provider. An error that the agent retried past does
        /// not count.
        ProviderError = "provider-error",
        /// The last reply hit the model's output limit.
        Truncated = "truncated",
        /// The worker exited before its agent had finished, or its turn was aborted.
        Unsettled = "unsettled",
        /// The last reply has no text.
        EmptyAnswer = "empty-answer",
        /// Another provider or model replied, or the provider answered under a name that the
        /// `models` setting does not declare.
        ModelMismatch = "model-mismatch",
        /// The model ran at another thinking level than was requested.
        ThinkingMismatch = "thinking-mismatch",
        /// The saved session is missing, lacks the checkpoint's turn, or ends otherwise than the
        /// worker's output.
        SessionMismatch = "session-mismatch",
        /// The worker or the command exited with another status than 0, or was killed.
        ExitStatus = "exit-status",
        /// The worker could not be started.
        Spawn = "spawn",
        /// A file of the checkpoint changed between the submission and the start.
        CheckpointChanged = "checkpoint-changed",
        /// The plan or a task changed between the submission and the start.
        PlanChanged = "plan-changed",
        /// The pending checkpoint that the run waited for was never pinned.
        CheckpointFailed = "checkpoint-failed",
        /// The run's folder, where the worker keeps its session, was removed under it.
        FolderRemoved = "folder-removed",
        /// The run was `unknown`, and has been recovered.
        Lost = "lost",
        /// Its worktree could not be made ready.
        Worktree = "worktree",
        /// The setup command failed in the worktree.
        Setup = "setup",
        /// The check, or one of your Git hooks, refused the work.
        Check = "check",
        /// A read-only run changed its checkout.
        ReadOnlyViolation = "read-only-violation",
        /// The guard or the sandbox could not be built, so the worker was not started.
        SandboxUnavailable = "sandbox-unavailable",
        /// A chore, such as an integration, was not carried out.
        Refused = "refused",
        /// The run or its group reached its budget.
        Budget = "budget",
        /// The model was silent for longer than the idle limit.
        Idle = "idle",
        /// The worker would have had another login than its parent, or none.
        LoginUnavailable = "login-unavailable",
        /// A setting by which the user restricts their agent would not have bound the worker.
        SettingNotKept = "setting-not-kept",
        /// Someone cancelled its Slurm job.
        SlurmCancelled = "slurm-cancelled",
        /// Slurm preempted its job.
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
        /// There were too many requests. The worker waits and goes on.
        RateLimit = "rate-limit",
        /// The provider is overloaded. The worker waits and goes on.
        Overload = "overload",
        /// The subscription's quota is used up. The provider's queued workers are held.
        UsageLimit = "usage-limit",
        /// The account has no credit left. The provider's queued workers are held.
        Credit = "credit",
        /// The provider did not take the login. Its queued workers are held.
        Login = "login",
        /// The conversation does not fit into the model's context. A board spends no retry on this.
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
    /// For a failed check, up to 12 lines of its output from its first failure on, or else its last
    /// lines.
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

    /// The next step for a run that has failed in this way.
    pub fn next_step(&self, run: &RunId) -> String {
        use FailureKind::*;
        let retry = format!("cwctl retry {run}");
        match self.kind {
            _ if self.class == Some(FailureClass::ContextTooLong) => {
                format!("{retry} --model MODEL, with a model that has a larger context")
            }
            _ if self.class.is_some() => self.remedy(&retry),
            Check => format!("{retry}, or fix the files yourself and cwctl accept {run}"),
            Setup => format!(
                "cwctl logs {run} --stream setup, then {retry} with another --setup or a longer --timeout"
            ),
            ProviderError => format!("{retry}, once the provider answers again"),
            Truncated | EmptyAnswer => format!("{retry} --continue"),
            Idle => format!("{retry} --idle-seconds SECONDS"),
            Budget => format!("raise the budget that it has reached, then {retry}"),
            ModelMismatch => format!("{retry} --model MODEL, or correct the settings and {retry}"),
            ThinkingMismatch => format!("cwctl catalog, then {retry} --thinking LEVEL"),
            Spawn | Worktree | SandboxUnavailable => format!("cwctl doctor, then {retry}"),
            LoginUnavailable => format!("log the agent in, then {retry}"),
            SettingNotKept => format!("change the setting that the failure names, then {retry}"),
            PlanChanged => format!("undo the change and {retry}, or pin the plan again"),
            CheckpointChanged | CheckpointFailed => {
                "cwctl checkpoint, then start from the new checkpoint".to_owned()
            }
            SlurmTimeout => format!("raise --time in the machine's slurm setting, then {retry}"),
            SlurmCancelled | SlurmPreempted | SlurmFailed => retry,
            Lost | FolderRemoved | ReadOnlyViolation => format!("cwctl diff {run}, then {retry}"),
            ExitStatus | Unsettled | SessionMismatch | Refused | Unrecognized => {
                format!("cwctl logs {run}, then {retry}")
            }
        }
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
            (Some(FailureClass::Login), _) => "fix the login",
            (Some(FailureClass::RateLimit), _) => "wait a minute or run fewer workers at once",
            (Some(FailureClass::Overload), _) => "wait until the provider has recovered",
            (Some(FailureClass::ContextTooLong), _) => "choose a model with a larger context",
        };
        format!("{first}, then {command}")
    }
}
