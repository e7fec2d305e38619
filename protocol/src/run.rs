//! The calls that start, observe and stop runs. A `run` is a run's id or its folder.

use crate::{
    Environment, RunId,
    budget::Budget,
    group::Group,
    status::{Claim, Isolation, Mode, Sandbox, State, Status},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Forks a worker from a checkpoint, and replies once the worker or its setup has started, or the
/// run is held. This is also the form of a request file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Start {
    /// The checkpoint's id, its folder or its `checkpoint.json`. This is required.
    pub checkpoint: Option<String>,
    /// A file of approved candidates. Give this with `candidate`, or else give `model`.
    pub pool: Option<PathBuf>,
    /// The id of a candidate in the pool. A candidate is approved as a whole, so `model` does not
    /// override it.
    pub candidate: Option<String>,
    /// `pi`, `sai`, `claude` or `codex`; by default the checkpoint's.
    pub agent: Option<String>,
    /// The model's provider. With this, all of `model` is the model's id.
    pub provider: Option<String>,
    /// `provider/id`, or the id alone when `provider` is given.
    pub model: Option<String>,
    /// The thinking level. Without it, the level that ran is only recorded.
    pub thinking: Option<String>,
    /// A name for the task; `unnamed` by default.
    pub task_id: Option<String>,
    /// The name of a role, or any label. By default `implementation`, or `review` for a read-only
    /// run.
    pub role: Option<String>,
    /// By default the role's mode, or else `write`.
    pub mode: Option<Mode>,
    /// Where the worker runs; by default the checkpoint's folder.
    pub cwd: Option<PathBuf>,
    /// The assignment. This or `promptFile` is required.
    pub prompt: Option<String>,
    /// A file that holds the assignment.
    pub prompt_file: Option<PathBuf>,
    /// The time limit for the worker, and again for the setup and for the check. By default there
    /// is none.
    pub timeout_seconds: Option<f64>,
    /// The time from TERM to KILL when the run is ended; 5 by default.
    pub grace_seconds: Option<f64>,
    /// The receipt of whatever chose the candidate, which is kept as given. Its `candidate` must be
    /// the request's, its `confidence` is from 0 to 1, and `source` and `evidenceTimestamp` are
    /// strings. It may have other fields, unless they look like misspellings of these.
    pub routing: Option<serde_json::Map<String, serde_json::Value>>,
    /// A repeated start with this key returns the first one's run. The same key on another request
    /// is refused.
    pub idempotency_key: Option<String>,
    /// The conversation that submits the run; by default the calling agent's session id.
    pub owner: Option<String>,
    /// The run's folder, which must not exist yet; by default one in the control root.
    pub run_dir: Option<PathBuf>,
    /// The machines that it may run on, among which may be `local`. Any other implies a worktree.
    pub on: Option<Vec<String>>,
    /// Whether the run gets a worktree of its own. By default it does not, except on another
    /// machine.
    pub isolation: Option<Isolation>,
    /// The revision that a worktree starts from; by default HEAD at submission.
    pub base: Option<String>,
    /// Copy the checkout's uncommitted changes into the worktree.
    #[serde(default)]
    pub carry: bool,
    /// A shell command that prepares a new worktree, in place of the one in the settings; `""` for
    /// none.
    pub setup: Option<String>,
    /// A shell command that must succeed after the worker.
    pub check: Option<String>,
    /// Globs, from `cwd`, of the files that the worker may change.
    pub owned_files: Option<Vec<String>>,
    /// Land the worker's own commits, in place of one commit of the whole.
    #[serde(default)]
    pub keep_commits: bool,
    /// By default `guard` for a worker in a worktree and for a reader, and else `none`.
    pub sandbox: Option<Sandbox>,
    /// Further paths that a sandboxed worker may write to.
    pub writable: Option<Vec<PathBuf>>,
    /// The group that the run joins. The first member makes the group.
    pub group: Option<String>,
    /// Wait for the checkout's lease, in place of being refused.
    #[serde(default)]
    pub queue: bool,
    /// Try to steer the worker even if its CLI does not say that it takes messages.
    #[serde(default)]
    pub steerable: bool,
    /// A model of the same agent that may take over while the provider turns this one away.
    pub fallback: Option<String>,
    /// At a usage limit, wait for the reset and go on, which spends the next window's quota.
    #[serde(default)]
    pub resume_at_reset: bool,
    /// End the worker once its model has been silent this long.
    pub idle_seconds: Option<f64>,
    /// The worker gets a warning at 80% of this, and is stopped at 100%. Each attempt has the whole
    /// budget.
    pub budget: Option<Budget>,
    /// By default the environment that the calling process started with.
    pub env: Option<Environment>,
}
call!("run.start", Start => Status, changes_state: true);

/// Tells where a run stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetStatus {
    pub run: String,
}
call!("run.status", GetStatus => Status, changes_state: false);

/// Ends a run, and replies once no process of it is left.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Stop {
    pub run: String,
}
call!("run.stop", Stop => Status, changes_state: true);

/// Gives a queued run the environment that it lost with the daemon.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Resume {
    pub run: String,
    pub env: Option<Environment>,
}
call!("run.resume", Resume => Status, changes_state: true);

/// Lists runs, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct List {
    /// 50 by default.
    pub limit: Option<usize>,
    /// Only runs older than this one: the `next` of the previous page.
    pub before: Option<String>,
    /// Only runs that are queued, running or unknown.
    #[serde(default)]
    pub active: bool,
    /// Also chores that are over.
    #[serde(default)]
    pub chores: bool,
    pub group: Option<String>,
}
call!("run.list", List => Page, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Page {
    pub runs: Vec<Status>,
    /// Set when there are older runs.
    pub next: Option<RunId>,
}

/// Replies when any of the runs has ended, or all have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Wait {
    /// The runs to wait for. With `group` they must be members, and are by default all of those.
    #[serde(default)]
    pub runs: Vec<String>,
    /// The group to wait for, with the members that join meanwhile.
    pub group: Option<String>,
    /// Also reply, with attention, when a line has matched a run's `notifyOn` since `after`.
    #[serde(default)]
    pub matches: bool,
    /// 600 by default.
    pub timeout_seconds: Option<f64>,
    /// Wait for all of the runs, and not for the first.
    #[serde(default)]
    pub all: bool,
    /// The `cursor` of an earlier wait, whose runs are then not reported again.
    pub after: Option<u64>,
}
call!("run.wait", Wait => Waited, changes_state: false);

impl Wait {
    pub const DEFAULT_SECONDS: f64 = 600.0;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Waited {
    /// The wait expired. That says nothing about the runs.
    pub waiting: bool,
    /// The runs that ended, in the order in which they did.
    pub runs: Vec<Status>,
    /// The runs that have not ended.
    pub pending: Vec<Status>,
    /// The runs that cannot go on until someone acts, which end the wait early.
    pub attention: Vec<Attention>,
    /// For a whole group. Each list above then has a page at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// Pass this as `after` to hear of each run once.
    pub cursor: u64,
}

/// A run that cannot go on until someone acts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Attention {
    pub run: RunId,
    /// `environment-lost`, `login-failed` or `blocked`; `question`, `permission` or `stalled` if
    /// that is newer than `after`; or `matched`.
    pub kind: String,
    pub message: String,
    /// The command to give.
    pub remedy: Option<String>,
}

/// Reads one page of a run's log.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Logs {
    pub run: String,
    pub stream: Option<Stream>,
    /// The `cursor` of the previous page.
    pub cursor: Option<u64>,
    /// How long to wait for more when the run is live and the page would be empty.
    pub timeout_seconds: Option<f64>,
}
call!("run.logs", Logs => LogPage, changes_state: false);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stream {
    #[default]
    Transcript,
    Events,
    Stderr,
    Supervisor,
    Setup,
    Check,
    /// A command's.
    Stdout,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct LogPage {
    pub text: String,
    pub cursor: u64,
    /// Bytes before `text` that the cap on the log's size dropped.
    pub dropped_bytes: u64,
    /// More can be read at once.
    pub more: bool,
    /// The run has ended and this is the last page.
    pub ended: bool,
    /// On the last page.
    pub status: Option<Status>,
}

/// Reads the worker's last reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetReport {
    pub run: String,
}
call!("run.report", GetReport => Report, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    pub run: RunId,
    pub state: State,
    pub claim: Claim,
    pub path: PathBuf,
    pub text: String,
}
