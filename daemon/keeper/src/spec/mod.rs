//! The spec of a run: all that was settled when it was admitted. It is stored as `request.json`, and
//! holds no environment.

mod chore;
mod machine;
mod worker;

pub use chore::{Chore, ChoreTask, Integrating};
pub use machine::{Guest, Machine, Placement};
pub use worker::{AtLimits, Handed, Purpose, WorkerSpec};

use super::{folder::RunDir, hooks};
use cwctl_agents::{self as agent, Confinement, Fork, Origin};
use cwctl_checkpoint::verify::Originals;
use cwctl_core::{
    job::BOARD_PREFIX,
    lease::Scope,
    queue::Slot,
    run::{Examination, Idempotency, Observed, Part},
};
use cwctl_git::Repo;
use cwctl_protocol::{
    Environment, ObjectId, RunId,
    budget::Budget,
    status::{Kind, Mode, Sandbox, Selection, Warning},
    text::{excerpt, printable_line},
    worktree::Worktree,
};
use cwctl_system::files::FORMAT_VERSION;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const GRACE_SECONDS: f64 = 5.0;
pub const UNNAMED: &str = "unnamed";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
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
    /// The first attempt at this task. None when this run is the first.
    pub first_attempt: Option<RunId>,
    pub retry: Option<Retried>,
    pub worktree: Option<Isolated>,
    pub sandbox: Option<Sandboxed>,
    pub check: Option<String>,
    /// For a plain command that was to start at once: the boot in which it was admitted. Its request and
    /// its launcher are not synced, so after that boot the lack of a launcher proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsynced_in_boot: Option<String>,
    #[serde(default)]
    pub keep_commits: bool,
    /// The user's `pre-commit` hook runs with nothing staged, to show that it can run at all.
    #[serde(default)]
    pub tries_hooks: bool,
    /// From the top of the checkout.
    pub owned_files: Vec<String>,
    pub group: Option<String>,
    pub schedule: Option<String>,
    pub part: Option<Part>,
    #[serde(default)]
    pub examines: Option<Examination>,
    /// The accepted runs that wait with a failing test, and that this worker builds on or this chore lands.
    #[serde(default)]
    pub builds_on: Vec<RunId>,
    /// The tests of those runs, which it is to leave as they are.
    #[serde(default)]
    pub failing_tests: Vec<String>,
    /// The files of its base that have conflicts, which it is to resolve.
    #[serde(default)]
    pub conflicts_in_base: Vec<String>,
    /// Its task is meant to leave a test failing.
    #[serde(default)]
    pub is_test_first: bool,
    /// The run whose conversation this hold opens.
    pub attached_to: Option<RunId>,
    /// It waits for its lease.
    pub queue: bool,
    pub idle_seconds: Option<f64>,
    pub budget: Option<Budget>,
    pub hooks: hooks::ConfiguredHooks,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guest: Option<Guest>,
    #[serde(flatten)]
    pub work: Work,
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
    /// All that the user has said of the task since it was assigned, in order.
    #[serde(default)]
    pub remarks: Vec<Remark>,
    /// It goes on in a conversation that has the assignment already.
    #[serde(default)]
    pub is_briefed: bool,
    /// The last attempt's question that this one answers, and the start of the answer.
    #[serde(default)]
    pub answer: Option<(u64, String)>,
}

/// A note, a message, an answer or an attached exchange.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub time: Timestamp,
    pub heading: String,
    pub text: String,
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
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Agent(Box<WorkerSpec>),
    Hold { command: Vec<String> },
    Chore(Box<Chore>),
    Command(CommandSpec),
    Wake { text: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandSpec {
    pub command: Vec<String>,
    pub notify_on: Option<String>,
    pub close_stdin: bool,
}

/// A board's runs are the group of its id.
pub fn originals_for(group: Option<&str>) -> Originals {
    match group.is_some_and(|group| group.starts_with(BOARD_PREFIX)) {
        true => Originals::MayBeAway,
        false => Originals::Required,
    }
}

/// What the lease of a run in this canonical folder covers.
pub fn scope_of(folder: &Path) -> Scope {
    let top = cwctl_git::checkout_around(folder);
    Scope { path: top.unwrap_or(folder).to_owned(), is_git: top.is_some() }
}

impl RunSpec {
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
            unsynced_in_boot: None,
            keep_commits: false,
            tries_hooks: false,
            owned_files: Vec::new(),
            group: None,
            schedule: None,
            part: None,
            examines: None,
            builds_on: Vec::new(),
            failing_tests: Vec::new(),
            conflicts_in_base: Vec::new(),
            is_test_first: false,
            attached_to: None,
            queue: false,
            idle_seconds: None,
            budget: None,
            hooks: hooks::ConfiguredHooks::default(),
            placement: None,
            guest: None,
            work,
        }
    }

    /// Whether it may go to another machine.
    pub fn may_leave(&self) -> bool {
        self.placement.as_ref().is_some_and(|placement| placement.other_machines().next().is_some())
    }

    /// Whether it may run on this machine.
    pub fn may_stay(&self) -> bool {
        self.placement.as_ref().is_none_or(|placement| placement.pool.iter().any(Machine::is_local))
    }

    /// What is asked of the user's own plan and task list while it runs.
    pub fn originals(&self) -> Originals {
        match self.guest {
            Some(_) => Originals::Elsewhere,
            None => originals_for(self.group.as_deref()),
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
        let prompt = self
            .retry
            .as_ref()
            .map_or_else(|| self.assignment(), |retry| retry.first_prompt.clone());
        let mut lines = prompt.lines().map(|line| line.trim_start_matches(['#', ' ']));
        let line = lines.find(|line| !line.trim().is_empty()).unwrap_or_default();
        let task =
            Some(&self.task_id).filter(|task| *task != UNNAMED).map(|task| format!("{task}: "));
        let subject = excerpt(&format!("{}{line}", task.unwrap_or_default()), 72);
        format!("{}\n\nCwctl-Run: {}", printable_line(&subject), self.id)
    }

    /// Why the user may want to fix a task's files by hand, even if its worker changed none.
    pub fn need_of_user(&self, observed: &Observed) -> Option<&'static str> {
        let is_task = self.part.as_ref().is_some_and(|part| !part.is_aside)
            || matches!(self.examines, Some(Examination::CheckForVerdict(_)));
        let has_failed = matches!(observed.check, Some((Some(false), _)));
        match is_task && self.mode == Mode::Write {
            true if !self.conflicts_in_base.is_empty() => Some("it has conflicts to resolve"),
            true if has_failed => Some("its check fails"),
            _ => None,
        }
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

    /// Whether it only serves other work, as a summary or a check does.
    pub fn is_aside(&self) -> bool {
        self.examines.is_some() || self.part.as_ref().is_some_and(|part| part.is_aside)
    }

    /// The attempt in whose worktree a hold or a repeated check works.
    pub fn guest_of(&self) -> Option<&RunId> {
        self.attached_to.as_ref().or(self.examines.as_ref().and_then(Examination::rechecked))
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
        self.scope.is_git && (self.kind() == Kind::Agent || self.takes_lease())
    }

    /// Whether it is a command that runs here, for nobody but its caller, and records no work.
    pub fn is_plain_command(&self) -> bool {
        self.kind() == Kind::Command
            && !self.takes_lease()
            && self.part.is_none()
            && !self.may_leave()
    }

    /// Whether its keeper may have other commands before and after it. That of a worker or a guarded
    /// command may not, since the daemon knows their processes by the run in their keeper's marker.
    pub fn may_share_keeper(&self) -> bool {
        self.is_plain_command() && self.sandbox.is_none()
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

    pub fn fork(&self) -> Option<&WorkerSpec> {
        match &self.work {
            Work::Agent(fork) => Some(fork),
            _ => None,
        }
    }

    /// Its worker, as its agent's module is told of it. Nothing confines it yet.
    pub fn describe_worker<'a>(
        &'a self,
        fork: &'a WorkerSpec,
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
            may_ask: !fork.is_trial && !self.is_aside(),
            restarts: 0,
            own_session: None,
        }
    }

    /// Its worktree, once that has a path.
    pub fn placed_worktree(&self) -> Option<&Worktree> {
        self.worktree.as_ref().map(|isolated| &isolated.info).filter(|info| info.path.is_absolute())
    }

    fn origin<'a>(&'a self, fork: &'a WorkerSpec) -> Option<Origin<'a>> {
        let own = self.placed_worktree();
        let worktree = own.map(|own| &*own.path).or_else(|| Repo::top_of(&self.cwd))?;
        let checkout = fork.inherited.checkout.as_ref().or(own.map(|own| &own.parent))?;
        (checkout != worktree && checkout.exists()).then_some(Origin { worktree, checkout })
    }

    pub fn session_id(&self) -> String {
        let name = format!("implement-{}", self.id);
        let unique = cwctl_system::digest::of(format!("{name} {}", self.created_at));
        let agent = self.fork().and_then(|fork| agent::named(&fork.requested.agent).ok());
        agent.map(|agent| agent.session_id(&name, &unique)).unwrap_or(name)
    }
}
