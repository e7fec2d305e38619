//! What a spec keeps of the user's hooks, and what they are told.

use cwctl_core::environment::storable;
use cwctl_protocol::{Environment, worktree::Worktree};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HOOK_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookCommands {
    /// A shell command that is told when a worktree has been made or restored. It runs in your
    /// checkout beside the setup and the worker, at most once, and cannot veto. Its stdin has
    /// `{"hook", "run", "taskId", "worktree"}`, and its output goes to `cwctl logs RUN --stream
    /// supervisor`.
    #[serde(rename = "WorktreeCreate")]
    pub create: Option<String>,
    /// A shell command that is told in the same way when a worktree has been removed or archived.
    /// It delays a run's end by a second at most. For what happened while no daemon ran, the next
    /// daemon runs these two hooks with the minimal environment.
    #[serde(rename = "WorktreeRemove")]
    pub remove: Option<String>,
    /// A shell command that gets a run's status as JSON on stdin whenever a run other than a chore
    /// ends or becomes `unknown`. Eight run at a time. A crash of the daemon may repeat it, but
    /// does not lose it.
    #[serde(rename = "RunEnd")]
    pub end: Option<String>,
    /// A shell command that is told once of each need, and of each board or handoff that is ready,
    /// finished or complete. Its stdin has `{"hook", "kind", "subject", "task", "run", "message",
    /// "remedy", "cwd", "seq"}`. How it went is in `daemon.log`.
    #[serde(rename = "Need", skip_serializing_if = "Option::is_none")]
    pub need: Option<String>,
    /// How long a hook may run before it is killed; 60 by default.
    #[serde(rename = "timeoutSeconds")]
    pub timeout_seconds: Option<f64>,
}

impl HookCommands {
    pub fn timeout_seconds(&self) -> f64 {
        self.timeout_seconds.unwrap_or(HOOK_SECONDS)
    }
}

/// The hooks as they were set at submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ConfiguredHooks {
    pub commands: HookCommands,
    /// For a daemon that never had the submitter's own.
    pub env: Environment,
}

impl ConfiguredHooks {
    pub fn new(commands: HookCommands, env: &Environment) -> Self {
        let HookCommands { create, remove, end, need, .. } = &commands;
        let has_any = [create, remove, end, need].iter().any(|command| command.is_some());
        Self { env: if has_any { storable(env) } else { Environment::default() }, commands }
    }
}

/// What a worktree's setup and hooks are told of it.
pub fn worktree_variables(worktree: &Worktree) -> [(&str, &std::ffi::OsStr); 3] {
    [
        ("CWCTL_WORKTREE", worktree.path.as_os_str()),
        ("CWCTL_BRANCH", worktree.branch.as_ref()),
        ("CWCTL_PARENT", worktree.parent.as_os_str()),
    ]
}
