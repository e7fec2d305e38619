//! What a spec keeps of the user's hooks, and what they are told.

use cwctl_core::environment::storable;
use cwctl_protocol::{Environment, worktree::Worktree};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HOOK_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookCommands {
    #[serde(rename = "WorktreeCreate")]
    pub create: Option<String>,
    #[serde(rename = "WorktreeRemove")]
    pub remove: Option<String>,
    #[serde(rename = "RunEnd")]
    pub end: Option<String>,
    #[serde(rename = "Need", skip_serializing_if = "Option::is_none")]
    pub need: Option<String>,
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
