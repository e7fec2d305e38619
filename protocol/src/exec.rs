//! Any program, as a run.

use crate::{
    Environment,
    run::Start,
    status::{Isolation, Sandbox, Status},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Runs any program, and replies once it has started or is held. The fields without a comment are
/// those of `run.start`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Exec {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Join the words with spaces, and give them to `/bin/sh`.
    pub shell: bool,
    /// Take the checkout's lease, and record what changes. A worktree implies it.
    pub write: bool,
    /// Else its stdin stays open for `run.send`.
    pub close_stdin: bool,
    /// A regular expression. Each line of output that matches raises an event.
    pub notify_on: Option<String>,
    /// Reply when it has ended, with its output, or else after this long.
    pub detach_after_seconds: Option<f64>,
    /// Required.
    pub cwd: Option<PathBuf>,
    pub task_id: Option<String>,
    pub group: Option<String>,
    pub queue: bool,
    pub timeout_seconds: Option<f64>,
    pub idle_seconds: Option<f64>,
    pub grace_seconds: Option<f64>,
    pub on: Option<Vec<String>>,
    pub isolation: Option<Isolation>,
    pub base: Option<String>,
    pub carry: bool,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub owned_files: Option<Vec<String>>,
    pub keep_commits: bool,
    pub sandbox: Option<Sandbox>,
    pub writable: Option<Vec<PathBuf>>,
    pub idempotency_key: Option<String>,
    pub owner: Option<String>,
    pub run_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("run.exec", Exec => Executed, changes_state: true);

macro_rules! shared_with_start {
    ($($field:ident)*) => {
        impl Exec {
            /// The fields that it shares with a start.
            pub fn options(&self) -> Start {
                Start { $($field: Clone::clone(&self.$field),)* ..Start::default() }
            }

            pub fn with_options(self, options: Start) -> Self {
                Self { $($field: options.$field,)* ..self }
            }
        }
    };
}
shared_with_start! {
    cwd task_id group queue timeout_seconds idle_seconds grace_seconds on isolation base carry setup
    check owned_files keep_commits sandbox writable idempotency_key owner run_dir env
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Executed {
    #[serde(flatten)]
    pub status: Status,
    /// The end of both streams, if it ended within `detachAfterSeconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}
