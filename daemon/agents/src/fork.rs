//! All that an agent's module is told of a worker.

use super::{cli::Cli, travel::Restrictions};
use cwctl_protocol::{
    Environment,
    status::{Login, Mode, Selection},
};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub struct Fork<'a> {
    pub cli: &'a Cli,
    pub env: &'a Environment,
    /// None for a new conversation.
    pub history: Option<PathBuf>,
    /// How often its worker has been started before.
    pub restarts: u32,
    /// The session that the worker saved then. It goes on in that one, and is not forked again.
    pub own_session: Option<PathBuf>,
    /// The run's folder for its session.
    pub sessions: PathBuf,
    /// A private folder for the files that its command line names. It goes when the run ends.
    pub scratch: PathBuf,
    pub session_id: String,
    pub task_id: &'a str,
    pub selection: &'a Selection,
    pub cwd: &'a Path,
    /// None unless it works in one of cwctl's worktrees.
    pub origin: Option<Origin<'a>>,
    pub mode: Mode,
    pub tools: Vec<String>,
    /// Its role names them.
    pub has_own_tools: bool,
    pub inherited: &'a Inherited,
    pub confinement: Confinement,
    pub steerable: bool,
    /// Someone may be there to answer it.
    pub may_ask: bool,
}

/// A worktree of cwctl's, and the user's checkout whose trust, settings and instructions it has.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub worktree: &'a Path,
    pub checkout: &'a Path,
}

/// What a worker takes over from the user's own agent, as settled at submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inherited {
    /// The user's own checkout, behind any worktrees of cwctl's.
    pub checkout: Option<PathBuf>,
    /// The kind that it must have. None if any will do.
    pub login: Option<Login>,
    pub hooks: HookUse,
    /// The user's MCP servers that it is granted.
    pub mcp_servers: Vec<String>,
    /// The names under which, by the user's word, a provider serves its model.
    pub served_as: Vec<String>,
    /// The file in which the user can change these.
    pub settings_file: PathBuf,
    /// Only a worker on another machine than the user's has these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brought: Option<Restrictions>,
}

/// Which of the user's hooks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookUse {
    /// Those that can deny a tool call.
    #[default]
    Guards,
    /// The agent lets none be held back, and some are guards.
    All,
    /// The agent lets none be held back, and none is a guard.
    None,
}

/// What cwctl does to confine a worker. An agent's own sandbox has to keep these limits too.
#[derive(Clone, Default)]
pub struct Confinement {
    /// cwctl's guard or sandbox is around the agent.
    pub is_around: bool,
    pub protected: Vec<PathBuf>,
    /// Under `--sandbox workspace`, all that it may write besides a writer's checkout.
    pub only_writable: Option<Vec<PathBuf>>,
}

impl Confinement {
    /// Nothing is around the agent, so only its own sandbox keeps the limits.
    pub fn is_delegated(&self) -> bool {
        !self.is_around && !self.protected.is_empty()
    }
}

impl Origin<'_> {
    /// The same path in the user's checkout. None for one outside the worktree.
    pub fn in_checkout(self, path: &Path) -> Option<PathBuf> {
        Some(self.checkout.join(path.strip_prefix(self.worktree).ok()?).components().collect())
    }

    /// The same path in the worktree. None for one outside the checkout.
    pub fn in_worktree(self, path: &Path) -> Option<PathBuf> {
        Some(self.worktree.join(path.strip_prefix(self.checkout).ok()?).components().collect())
    }

    /// For a path in either of the two, the same one in the other.
    pub fn counterpart(self, path: &Path) -> Option<PathBuf> {
        self.in_checkout(path).or_else(|| self.in_worktree(path))
    }
}

impl Fork<'_> {
    /// Where the user's own agent would stand.
    pub fn users_cwd(&self) -> PathBuf {
        let counterpart = self.origin.and_then(|origin| origin.in_checkout(self.cwd));
        let path = counterpart.as_deref().unwrap_or(self.cwd);
        path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path).to_owned()
    }

    /// For an agent that does not name the file itself.
    pub(super) fn session_file(&self) -> PathBuf {
        self.sessions.join(format!("{}.jsonl", self.session_id))
    }
}
