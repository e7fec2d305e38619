use jsonrpsee::types::{ErrorCode, ErrorObjectOwned};
use serde::{Deserialize, Serialize};
use std::{fmt::Display, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The JSON-RPC code of every refusal that has no standard code.
const REFUSED: i32 = -32000;

words! {
    /// What went wrong, for programs.
    ErrorKind {
        /// A parameter, a flag or a file is not valid.
        InvalidInput = "invalid-input",
        /// The file, run, board or other thing that was named does not exist.
        NotFound = "not-found",
        /// The folder, branch or name to be made exists already.
        Exists = "exists",
        /// The input is beyond one of the limits.
        Limit = "limit",
        /// The agent's session file is of a format that cwctl cannot read.
        SessionVersion = "session-version",
        /// The agent is still writing the session's last line. Try again.
        SessionIncomplete = "session-incomplete",
        /// The entry is not a reply that the model ended itself.
        NotACompletedTurn = "not-a-completed-turn",
        /// A file in the checkpoint's folder has changed since it was pinned.
        CheckpointChanged = "checkpoint-changed",
        /// The plan, or a task of the task list, has changed since it was pinned.
        PlanChanged = "plan-changed",
        /// The pool does not approve the candidate for the role, or does not grant one of the
        /// role's tools.
        RoleNotAllowed = "role-not-allowed",
        /// No compatible agent CLI was found.
        AgentMissing = "agent-missing",
        /// Another run is writing to the checkout.
        LeaseHeld = "lease-held",
        /// The caller is part of a worker, and workers may not command the daemon.
        NestedLaunch = "nested-launch",
        /// The run is not in a state that allows the call.
        WrongState = "wrong-state",
        /// The events after a cursor are no longer kept.
        CursorExpired = "cursor-expired",
        /// The control root has another owner or a wider mode than 0700.
        UnsafeRoot = "unsafe-root",
        /// The client cannot reach the daemon.
        NoDaemon = "no-daemon",
        /// The client found that the daemon's process is suspended, or has not answered for 30
        /// seconds.
        DaemonSilent = "daemon-silent",
        /// The operating system refused a read or a write.
        Io = "io",
        /// The worktree holds work that is nowhere else.
        WouldLoseWork = "would-lose-work",
        /// The guard or the sandbox cannot be built on this machine.
        SandboxUnavailable = "sandbox-unavailable",
        /// A merge has conflicts, or uncommitted changes are in its way. Nothing was changed.
        Conflict = "conflict",
        /// The files are not those that were reviewed.
        TreeChanged = "tree-changed",
        /// Git is missing, or one of its commands failed.
        Git = "git",
        /// The run's group has used up its budget.
        BudgetSpent = "budget-spent",
        /// A merged tree or edited work failed its check, or a Git hook refused a commit. Nothing
        /// was landed.
        CheckFailed = "check-failed",
        /// It would reach beyond the sandbox or the folder of a confined connection.
        Confined = "confined",
        /// A room's link is not, or no longer, good for that.
        Forbidden = "forbidden",
        /// The setup or the check fails in a fresh worktree. Nothing was started.
        PreflightFailed = "preflight-failed",
        /// Git is set to sign commits, and could not. Nothing was landed.
        SigningFailed = "signing-failed",
        /// A board's branch has commits that no accepted task made, or its reviewer has not
        /// accepted it.
        UnreviewedCommits = "unreviewed-commits",
        /// A worker would have another login than its parent, or none.
        LoginUnavailable = "login-unavailable",
        /// A setting by which the user restricts their agent would not bind a worker.
        SettingNotKept = "setting-not-kept",
        /// A push failed, or `gh` or `glab` did.
        Forge = "forge",
        /// Another machine does not answer, or has no matching `cwctld`.
        Unreachable = "unreachable",
    }
}

impl ErrorKind {
    /// The status that `cwctl` exits with.
    pub fn exit_code(self) -> u8 {
        use ErrorKind::*;
        match self {
            InvalidInput | NotFound | Exists | Limit | SessionVersion | NotACompletedTurn
            | RoleNotAllowed | AgentMissing => 2,
            SessionIncomplete | CheckpointChanged | PlanChanged | LeaseHeld | NestedLaunch
            | WrongState | CursorExpired | UnsafeRoot | Io | WouldLoseWork | SandboxUnavailable
            | Conflict | TreeChanged | Git | BudgetSpent | Confined | Forbidden
            | PreflightFailed | SigningFailed | UnreviewedCommits | LoginUnavailable
            | SettingNotKept | Forge | Unreachable | Unrecognized => 3,
            NoDaemon | DaemonSilent => 4,
            CheckFailed => 1,
        }
    }
}

/// What is wrong and where (`message`), and what to do about it (`hint`).
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error,
)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: String,
    /// The end of what a failed command printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: hint.into(), output: None }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message, hint)
    }

    /// The failure of `action`, such as "read the plan", on `path`.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        use io::ErrorKind::*;
        let (kind, hint) = match cause.kind() {
            NotFound => (ErrorKind::NotFound, "Check the path."),
            AlreadyExists => (ErrorKind::Exists, "Choose a path that does not exist yet."),
            IsADirectory | NotADirectory | InvalidInput | InvalidFilename => {
                (ErrorKind::InvalidInput, "Check the path.")
            }
            PermissionDenied => (ErrorKind::Io, "Check the owner and mode of that path."),
            StorageFull | QuotaExceeded => (ErrorKind::Io, "Free some disk space, then try again."),
            _ => (ErrorKind::Io, "Fix the cause, then try again."),
        };
        let cause = cause.to_string();
        let cause = cause.split(" (os error").next().unwrap_or_default();
        Self::new(kind, format!("cannot {action} {}: {cause}", path.display()), hint)
    }

    /// Puts the place of the fault before the message.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn with_output(self, output: Option<String>) -> Self {
        Self { output: output.filter(|output| !output.trim().is_empty()), ..self }
    }

    /// The JSON-RPC form of this error under a given code.
    pub fn with_code(self, code: i32) -> ErrorObjectOwned {
        let Self { kind, message, hint, output } = self;
        ErrorObjectOwned::owned(code, message, Some(Data { kind, hint, output }))
    }
}

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
struct Data {
    kind: ErrorKind,
    hint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

impl From<Error> for ErrorObjectOwned {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::InvalidInput => ErrorCode::InvalidParams.code(),
            _ => REFUSED,
        };
        error.with_code(code)
    }
}

impl From<ErrorObjectOwned> for Error {
    fn from(error: ErrorObjectOwned) -> Self {
        let data = error.data().and_then(|data| serde_json::from_str(data.get()).ok());
        let Data { kind, hint, output } = data.unwrap_or_default();
        Self::new(kind, error.message(), hint).with_output(output)
    }
}
