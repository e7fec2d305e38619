//! Runs the user's hooks. No hook can hold a run up for long, or change how it ends.
//!
//! Hooks are the daemon's children and not a keeper's, since a keeper waits for all its descendants.

use crate::{admission::load_spec, daemon::Daemon};
use cwctl_agents::cli;
use cwctl_core::{
    Command,
    environment::EnvironmentRef,
    run::{Run, RunCommand, WorktreeChange},
};
use cwctl_keeper::{
    folder::RunDir,
    hooks::{ConfiguredHooks, worktree_variables},
};
use cwctl_protocol::{
    Environment, RunId, run::Stream, status::Status, text::excerpt, worktree::Worktree,
};
use cwctl_system::{
    files, logging,
    process::{self, capture},
    root::Root,
};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    process::Child,
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// A quick hook is over before the next one starts, and before anyone hears that the run ended.
const COURTESY: Duration = Duration::from_secs(1);
/// So many `RunEnd` and `Need` hooks run at once, since thousands of runs can end in a moment.
const AT_ONCE: usize = 8;

pub struct RunningHooks {
    tasks: TaskTracker,
    /// The daemon is stopping its runs, and the hooks with them.
    end: CancellationToken,
    slots: Semaphore,
    /// The latest worktree hook of each run that is going.
    latest: Mutex<HashMap<RunId, JoinHandle<()>>>,
}

impl Default for RunningHooks {
    fn default() -> Self {
        Self {
            tasks: TaskTracker::new(),
            end: CancellationToken::new(),
            slots: Semaphore::new(AT_ONCE),
            latest: Mutex::default(),
        }
    }
}

impl RunningHooks {
    fn latest(&self) -> MutexGuard<'_, HashMap<RunId, JoinHandle<()>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn await_worktree_hooks(&self, run: &RunId) {
        let running = self.latest().remove(run);
        await_briefly(running).await;
    }

    pub async fn end_all(&self) {
        self.tasks.close();
        let _ = timeout(COURTESY, self.tasks.wait()).await;
        self.end.cancel();
        self.tasks.wait().await;
    }
}

async fn await_briefly(hook: Option<JoinHandle<()>>) {
    if let Some(hook) = hook {
        let _ = timeout(COURTESY, hook).await;
    }
}

/// One hook, to be run once.
struct HookCall<'a> {
    name: &'static str,
    script: &'a str,
    configured: &'a ConfiguredHooks,
    input: Value,
    /// The run in whose log it goes.
    status: &'a Status,
    worktree: Option<&'a Worktree>,
    environment: Option<&'a EnvironmentRef>,
}

pub(super) fn run_worktree_hook(
    daemon: &Arc<Daemon>,
    run: Arc<Run>,
    attempt: Arc<Run>,
    change: WorktreeChange,
    worktree: Box<Worktree>,
) {
    let mut latest = daemon.hooks.latest();
    let (id, previous, own) = (run.id().clone(), latest.remove(run.id()), daemon.clone());
    let task = daemon.hooks.tasks.spawn(async move {
        await_briefly(previous).await;
        let Ok(spec) = load_spec(&own.root, run.id()) else { return };
        let (name, script) = match change {
            WorktreeChange::Created => ("WorktreeCreate", &spec.hooks.commands.create),
            WorktreeChange::Removed => ("WorktreeRemove", &spec.hooks.commands.remove),
        };
        let Some(script) = script else { return };
        let call = HookCall {
            name,
            script,
            configured: &spec.hooks,
            input: json!({"hook": name, "run": attempt.id(), "taskId": spec.task_id, "worktree": worktree}),
            status: &attempt.status,
            worktree: Some(&worktree),
            environment: run.environment.as_ref(),
        };
        call.await_end(&own, call.start(&own.root)).await;
    });
    latest.insert(id, task);
}

/// Its start is committed afterwards, so a crash may repeat the hook but never loses it.
pub(super) fn run_end_hook(
    daemon: &Arc<Daemon>,
    run: Arc<Run>,
    environment: Option<EnvironmentRef>,
) {
    let own = daemon.clone();
    daemon.hooks.tasks.spawn(async move {
        let Some(_slot) = own.hooks.end.run_until_cancelled(own.hooks.slots.acquire()).await else {
            return;
        };
        let configured = load_spec(&own.root, run.id()).map(|spec| spec.hooks).unwrap_or_default();
        let call = HookCall {
            name: "RunEnd",
            script: configured.commands.end.as_deref().unwrap_or(":"),
            configured: &configured,
            input: json!(run.status),
            status: &run.status,
            worktree: run.status.worktree.as_ref(),
            environment: environment.as_ref(),
        };
        let started = call.start(&own.root);
        own.engine.insist(Command::Run(RunCommand::EndHookStarted(run.id().clone()))).await;
        call.await_end(&own, started).await;
    });
}

impl HookCall<'_> {
    fn log(&self) -> PathBuf {
        RunDir(&self.status.run_dir).log(Stream::Supervisor)
    }

    fn start(&self, root: &Root) -> io::Result<Child> {
        let folder = self.worktree.map_or(&self.status.cwd, |worktree| &worktree.parent);
        let submitter = self.environment.and_then(EnvironmentRef::content);
        let env = submitter.map_or(&self.configured.env, |submitter| &submitter.env);
        let seconds = self.configured.commands.timeout_seconds();
        let script = Script { name: self.name, text: self.script, seconds, env, folder };
        let mut runner = script.runner(root, &self.input, &self.log())?;
        runner.envs(self.worktree.into_iter().flat_map(worktree_variables)).spawn()
    }

    async fn await_end(&self, daemon: &Daemon, started: io::Result<Child>) {
        await_runner(daemon, self.name, started, &self.log()).await;
    }
}

/// A shell command of the user's, and where it runs.
pub(super) struct Script<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub seconds: f64,
    pub env: &'a Environment,
    pub folder: &'a Path,
}

impl Script<'_> {
    /// The process that gives it `input`, holds it to its time, and writes how it went to `log`.
    pub fn runner(
        &self,
        root: &Root,
        input: &Value,
        log: &Path,
    ) -> io::Result<tokio::process::Command> {
        let cwd = self.folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
        let mut stdin = tempfile::tempfile_in(root.staging())?;
        stdin.write_all(format!("{input}\n").as_bytes())?;
        stdin.rewind()?;
        let log = files::private().append(true).create(true).open(log);
        let mut runner = cli::command(&process::own_executable()?, self.env, cwd);
        runner.arg0("cwctld").args(["hook", "--", self.name, &self.seconds.to_string(), self.text]);
        runner
            .process_group(0)
            .stdin(stdin)
            .stdout(Stdio::null())
            .stderr(log.map_or(Stdio::null(), Into::into));
        Ok(runner)
    }
}

/// Runs a hook that belongs to no one run, once fewer than [`AT_ONCE`] are going.
pub(super) fn run_in_turn(
    daemon: &Arc<Daemon>,
    name: &'static str,
    start: impl FnOnce(&Root) -> io::Result<Child> + Send + 'static,
) {
    let own = daemon.clone();
    daemon.hooks.tasks.spawn(async move {
        if let Some(_slot) = own.hooks.end.run_until_cancelled(own.hooks.slots.acquire()).await {
            await_runner(&own, name, start(&own.root), &own.root.log()).await;
        }
    });
}

async fn await_runner(daemon: &Daemon, name: &str, started: io::Result<Child>, log: &Path) {
    let log = log.display();
    let mut runner = match started {
        Ok(runner) => runner,
        Err(error) => return tracing::warn!(%log, %error, "the {name} hook could not be started"),
    };
    if daemon.hooks.end.run_until_cancelled(runner.wait()).await.is_none() {
        runner.id().and_then(process::identify).inspect(process::terminate);
    }
    if !runner.wait().await.is_ok_and(|status| status.success()) {
        tracing::warn!(%log, "the {name} hook failed");
    }
}

/// `cwctld hook`. It is a process of its own, so that the time limit holds if the daemon dies.
pub async fn main(name: &str, seconds: f64, script: &str) -> u8 {
    logging::to_stderr();
    let mut shell = tokio::process::Command::new("/bin/sh");
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let input = io::read_to_string(io::stdin()).unwrap_or_default();
    let answer = async {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            answer = capture::ask_within(limit, shell.args(["-c", script]), input.as_bytes(), |_| true) => answer,
            _ = terminate.recv() => Err(io::Error::other("it was stopped with the daemon's runs")),
        }
    };
    let (succeeded, said) = match answer.await {
        Ok(answer) => (
            answer.succeeded,
            format!("{} {}", answer.stderr, String::from_utf8_lossy(&answer.stdout)),
        ),
        Err(cause) => (false, cause.to_string()),
    };
    let said = cwctl_protocol::text::printable_line(&excerpt(&said, 2000)).into_owned();
    match succeeded {
        true => tracing::info!("the {name} hook ran. {said}"),
        false => tracing::warn!("the {name} hook failed. {said}"),
    }
    u8::from(!succeeded)
}
