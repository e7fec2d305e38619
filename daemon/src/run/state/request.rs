//! `request.json`: all that was settled when a run was admitted. It holds no environment.

use super::{folder::RunDir, group::BOARD_PREFIX, hooks, slots::Slot};
use crate::settings::Settings;
use cwctl_agents::{self as agent, Confinement, Fork, Inherited, Origin, cli::Cli};
use cwctl_checkpoint::{HISTORY, verify::Originals};
use cwctl_git::{Repo, Scope, store::Span};
use cwctl_protocol::{
    CheckpointId, Environment, ObjectId, Result, RunId, Sha256,
    budget::Budget,
    role::Role,
    status::{Kind, Mode, Sandbox, Selection, Warning},
    text::{excerpt, printable_line},
    worktree::Worktree,
};
use cwctl_system::{files::FORMAT_VERSION, root::Root};
use cwctl_worktree::{self as worktree, Safe};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const GRACE_SECONDS: f64 = 5.0;
pub const UNNAMED: &str = "unnamed";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub format_version: u32,
    pub id: RunId,
    pub created_at: Timestamp,
    pub run_dir: PathBuf,
    pub task_id: String,
    pub role: String,
    pub mode: Mode,
    pub cwd: PathBuf,
    pub scope: Scope,
    pub owner: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub grace_seconds: f64,
    pub idempotency: Option<Idempotency>,
    pub warnings: Vec<Warning>,
    /// None if this is it.
    pub first_attempt: Option<RunId>,
    pub retry: Option<Retried>,
    pub worktree: Option<Isolated>,
    pub sandbox: Option<Sandboxed>,
    pub check: Option<String>,
    #[serde(default)]
    pub keep_commits: bool,
    /// The user's `pre-commit` hook runs with nothing staged, to show that it can run at all.
    #[serde(default)]
    pub tries_hooks: bool,
    /// From the top of the checkout.
    #[serde(default)]
    pub owned_files: Vec<String>,
    pub group: Option<String>,
    pub schedule: Option<String>,
    pub part: Option<Part>,
    /// The run whose conversation this hold opens.
    pub attached_to: Option<RunId>,
    /// It waits for its lease.
    #[serde(default)]
    pub queue: bool,
    pub idle_seconds: Option<f64>,
    pub budget: Option<Budget>,
    #[serde(default)]
    pub hooks: hooks::Configured,
    #[serde(flatten)]
    pub work: Work,
}

/// What a run does for a board or a handoff. Its retries do the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub workflow: String,
    pub name: String,
    /// It only serves the work, and takes no verdict.
    pub is_aside: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retried {
    pub of: RunId,
    pub attempt: u32,
    pub first_prompt: String,
    pub correction: String,
    pub onto: Option<Onto>,
    /// The setup is a new one, and runs even in a worktree that was kept.
    #[serde(default)]
    pub sets_up_again: bool,
    /// That of an attempt that was accepted, for a worker that proposes none.
    pub commit_message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Onto {
    pub branch: String,
    pub tip: ObjectId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Isolated {
    /// At admission.
    pub info: Worktree,
    /// The checkout whose lease covers the parent.
    #[serde(rename = "parentScope")]
    pub parent_scope: PathBuf,
    pub setup: Option<String>,
    /// The request gave it, and so the settings do not change it for a retry.
    #[serde(rename = "isOwnSetup")]
    pub is_own_setup: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandboxed {
    pub writable: Vec<PathBuf>,
    /// Else it is the sandbox `workspace`.
    #[serde(default)]
    pub is_guard: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chore {
    /// The attempt that it is for.
    pub of: RunId,
    pub task: Task,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    Integrate(Box<Integrating>),
    /// Moves a branch from exactly one commit to exactly another.
    Land {
        span: Box<Span>,
        branch: String,
        checkout: Option<PathBuf>,
        from: ObjectId,
        to: ObjectId,
    },
    Remove {
        integrated: Option<Safe>,
    },
    Archive,
    Discard,
    Restore,
    /// Of what a writer in place discarded.
    BringBack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Integrating {
    /// Its repository is the user's checkout.
    pub span: Span,
    pub branch: String,
    pub checkout: Option<PathBuf>,
    pub message: String,
    /// What to do about a conflict.
    pub remedy: String,
    #[serde(default)]
    pub keeps_commits: bool,
    #[serde(default)]
    pub skips_hooks: bool,
    #[serde(default)]
    pub is_in_place: bool,
    /// The branch is the one that the run's worktree is on.
    #[serde(default)]
    pub is_own_branch: bool,
    /// For its result.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

impl Chore {
    /// As a user would ask for it.
    pub fn words(&self) -> Vec<String> {
        let run = self.of.as_str();
        let words: &[&str] = match &self.task {
            Task::Integrate(task) => &["integrate", run, "--into", &task.branch],
            Task::Land { branch, .. } => &["plan", "finish", run, "--into", branch],
            Task::Remove { .. } => &["worktree", "remove", run],
            Task::Archive => &["worktree", "remove", run, "--archive"],
            Task::Discard => &["worktree", "remove", run, "--discard"],
            Task::Restore => &["worktree", "restore", run],
            Task::BringBack => &["restore", run],
        };
        words.iter().map(|&word| word.to_owned()).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Agent(Box<ForkRequest>),
    Hold { command: Vec<String> },
    Chore(Box<Chore>),
    Command(CommandRequest),
    Wake { text: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandRequest {
    pub command: Vec<String>,
    pub notify_on: Option<String>,
    pub close_stdin: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForkRequest {
    /// The checkpoint's folder.
    pub checkpoint: PathBuf,
    pub checkpoint_id: CheckpointId,
    /// None if the checkpoint was still pending.
    pub checkpoint_digest: Option<Sha256>,
    pub pool: Option<PathBuf>,
    pub candidate: Option<String>,
    pub requested: Selection,
    pub routing: Option<serde_json::Map<String, serde_json::Value>>,
    pub cli: Cli,
    pub prompt_file: Option<PathBuf>,
    pub prompt: String,
    #[serde(default, rename = "roleDefinition")]
    pub role: Role,
    /// Empty for the agent's base set.
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub steerable: bool,
    /// For the prompt, after the assignment.
    #[serde(default)]
    pub background: String,
    pub handed: Option<Handed>,
    /// The checkpoint has no conversation.
    #[serde(default)]
    pub is_fresh: bool,
    #[serde(default)]
    pub inherited: Inherited,
}

/// What a handoff's run starts from, in place of the checkpoint's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handed {
    pub purpose: Purpose,
    /// None for a new conversation.
    pub history: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    pub todo: Option<PathBuf>,
    /// Those of these files that must not have changed.
    pub digests: Vec<(PathBuf, Sha256)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Direct,
    /// Its retry goes on with its conversation.
    Goal,
    Summary,
    Verifier,
    /// It writes a plan as a task list.
    Split,
}

impl ForkRequest {
    /// None for a new conversation.
    pub fn history(&self) -> Option<PathBuf> {
        match &self.handed {
            Some(handed) => handed.history.clone(),
            None => (!self.is_fresh).then(|| self.checkpoint.join(HISTORY)),
        }
    }
}

/// A board's runs are the group of its id.
pub fn originals_for(group: Option<&str>) -> Originals {
    match group.is_some_and(|group| group.starts_with(BOARD_PREFIX)) {
        true => Originals::MayBeAway,
        false => Originals::Required,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: Sha256,
    /// Of the request as it was sent, to tell a repeat from a reused key.
    pub request: Sha256,
}

impl Request {
    /// A writer with no option set, whose id and folder its admission will choose.
    pub fn plain(role: &str, scope: Scope, work: Work) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            id: RunId::default(),
            created_at: Timestamp::now(),
            run_dir: PathBuf::new(),
            task_id: role.to_owned(),
            role: role.to_owned(),
            mode: Mode::Write,
            cwd: scope.path.clone(),
            scope,
            owner: None,
            timeout_seconds: None,
            grace_seconds: GRACE_SECONDS,
            idempotency: None,
            warnings: Vec::new(),
            first_attempt: None,
            retry: None,
            worktree: None,
            sandbox: None,
            check: None,
            keep_commits: false,
            tries_hooks: false,
            owned_files: Vec::new(),
            group: None,
            schedule: None,
            part: None,
            attached_to: None,
            queue: false,
            idle_seconds: None,
            budget: None,
            hooks: hooks::Configured::default(),
            work,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.work {
            Work::Agent(_) => Kind::Agent,
            Work::Hold { .. } => Kind::Hold,
            Work::Chore(_) => Kind::Chore,
            Work::Command(_) => Kind::Command,
            Work::Wake { .. } => Kind::Wake,
        }
    }

    /// A worker's prompt, or a command's words.
    pub fn assignment(&self) -> String {
        match &self.work {
            Work::Agent(fork) => fork.prompt.clone(),
            Work::Command(run) => {
                run.command.join(" ").trim_start_matches("/bin/sh -c ").to_owned()
            }
            _ => String::new(),
        }
    }

    /// For work whose worker has proposed none.
    pub fn default_commit_message(&self) -> String {
        let prompt =
            self.retry.as_ref().map_or_else(|| self.assignment(), |it| it.first_prompt.clone());
        let mut lines = prompt.lines().map(|line| line.trim_start_matches(['#', ' ']));
        let line = lines.find(|line| !line.trim().is_empty()).unwrap_or_default();
        let task = Some(&self.task_id).filter(|it| *it != UNNAMED).map(|it| format!("{it}: "));
        let subject = excerpt(&format!("{}{line}", task.unwrap_or_default()), 72);
        format!("{}\n\nCwctl-Run: {}", printable_line(&subject), self.id)
    }

    pub fn sandbox_kind(&self) -> Sandbox {
        match &self.sandbox {
            Some(sandboxed) if sandboxed.is_guard => Sandbox::Guard,
            Some(_) => Sandbox::Workspace,
            None => Sandbox::None,
        }
    }

    pub fn slot(&self) -> Option<Slot> {
        match &self.work {
            Work::Agent(fork) => {
                let Selection { provider, agent, .. } = &fork.requested;
                Some(Slot::Agent { provider: provider.as_ref().unwrap_or(agent).clone() })
            }
            Work::Command(_) => Some(Slot::Command),
            _ => None,
        }
    }

    /// Blocks. Takes the hooks, and the setup unless it has its own, from the settings for `folder`.
    pub fn configure(&mut self, root: &Root, env: &Environment, folder: &Path) -> Result<Settings> {
        let settings = Settings::load(root, env, folder)?;
        self.hooks = hooks::Configured::new(settings.hooks.clone(), env);
        if let Some(isolated) = self.worktree.as_mut().filter(|it| !it.is_own_setup) {
            isolated.setup.clone_from(&settings.worktree.setup);
        }
        Ok(settings)
    }

    /// Blocks. For another run in a worktree that is on record.
    pub fn rejoin(
        &mut self,
        tree: &worktree::Record,
        root: &Root,
        env: &Environment,
    ) -> Result<()> {
        self.worktree.get_or_insert_default().info = tree.describe();
        self.configure(root, env, &tree.origin).map(drop)
    }

    pub fn first_attempt(&self) -> &RunId {
        self.first_attempt.as_ref().unwrap_or(&self.id)
    }

    /// The checkout that is watched and may be written. For a worker in a submodule, that is less
    /// than its lease covers.
    pub fn top(&self) -> &Path {
        let innermost = || Repo::top_of(&self.cwd).filter(|top| top.starts_with(&self.scope.path));
        self.slot()
            .filter(|_| self.worktree.is_none())
            .and_then(|_| innermost())
            .unwrap_or(&self.scope.path)
    }

    /// Whether what it does to a Git checkout is recorded.
    pub fn is_watched(&self) -> bool {
        self.scope.is_git && (self.kind() == Kind::Agent || self.mode == Mode::Write)
    }

    /// Even a reader makes and removes its worktree.
    pub fn takes_lease(&self) -> bool {
        self.mode == Mode::Write || self.worktree.is_some()
    }

    pub fn chore(&self) -> Option<&Chore> {
        match &self.work {
            Work::Chore(chore) => Some(chore),
            _ => None,
        }
    }

    pub fn fork(&self) -> Option<&ForkRequest> {
        match &self.work {
            Work::Agent(fork) => Some(fork),
            _ => None,
        }
    }

    /// Its worker, as its agent's module is told of it. Nothing confines it yet.
    pub fn describe_worker<'a>(
        &'a self,
        fork: &'a ForkRequest,
        env: &'a Environment,
        scratch: PathBuf,
    ) -> Fork<'a> {
        let base = || agent::base_tools(self.mode).iter().map(|&tool| tool.to_owned()).collect();
        Fork {
            cli: &fork.cli,
            env,
            history: fork.history(),
            sessions: RunDir(&self.run_dir).sessions(),
            scratch,
            session_id: self.session_id(),
            task_id: &self.task_id,
            selection: &fork.requested,
            cwd: &self.cwd,
            origin: self.origin(fork),
            mode: self.mode,
            tools: if fork.tools.is_empty() { base() } else { fork.tools.clone() },
            has_own_tools: fork.role.tools.is_some(),
            inherited: &fork.inherited,
            confinement: Confinement::default(),
            steerable: fork.steerable,
        }
    }

    /// Its worktree, once that has a path.
    pub fn placed_worktree(&self) -> Option<&Worktree> {
        self.worktree.as_ref().map(|isolated| &isolated.info).filter(|it| it.path.is_absolute())
    }

    fn origin<'a>(&'a self, fork: &'a ForkRequest) -> Option<Origin<'a>> {
        let own = self.placed_worktree();
        let worktree = own.map(|own| &*own.path).or_else(|| Repo::top_of(&self.cwd))?;
        let checkout = fork.inherited.checkout.as_ref().or(own.map(|own| &own.parent))?;
        (checkout != worktree && checkout.exists()).then_some(Origin { worktree, checkout })
    }

    pub fn session_id(&self) -> String {
        let name = format!("implement-{}", self.id);
        let unique = cwctl_system::digest::of(format!("{name} {}", self.created_at));
        let agent = self.fork().and_then(|it| agent::named(&it.requested.agent).ok());
        agent.map(|it| it.session_id(&name, &unique)).unwrap_or(name)
    }
}
