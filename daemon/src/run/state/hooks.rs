//! What a request keeps of the user's hooks, and what they are told.

use crate::{run::storable, settings::Hooks};
use cwctl_protocol::{Environment, worktree::Worktree};
use serde::{Deserialize, Serialize};

/// The hooks as they were set at submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Configured {
    pub commands: Hooks,
    /// For a daemon that never had the submitter's own.
    pub env: Environment,
}

impl Configured {
    pub fn new(commands: Hooks, env: &Environment) -> Self {
        let has_any =
            commands.create.is_some() || commands.remove.is_some() || commands.end.is_some();
        Self { env: if has_any { storable(env) } else { Environment::default() }, commands }
    }
}

/// What a worktree's setup and hooks are told of it.
pub fn variables(worktree: &Worktree) -> [(&str, &std::ffi::OsStr); 3] {
    [
        ("CWCTL_WORKTREE", worktree.path.as_os_str()),
        ("CWCTL_BRANCH", worktree.branch.as_ref()),
        ("CWCTL_PARENT", worktree.parent.as_os_str()),
    ]
}
