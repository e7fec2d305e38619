//! Tells the user's hooks of a worktree. No hook can hold a run up for long, or change how it ends.

use super::{
    Supervisor,
    folder::{RunDir, StateDir},
    outcome::News,
    request::Request,
};
use crate::{
    agent::cli,
    logging,
    process::{self, capture},
    settings::Hooks,
    store::files,
};
use cwctl_protocol::{
    Environment, Error, Result, RunId, run::Stream, text::excerpt, worktree::Worktree,
};
use serde::{Deserialize, Serialize};
use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

/// A quick hook is over before the next one starts, and before anyone hears that the run ended.
const COURTESY: Duration = Duration::from_secs(1);
/// All that is kept on disk of the submitter's environment.
const STORED_VARIABLES: [&str; 5] = ["HOME", "PATH", "USER", "LANG", "TZ"];

/// The hooks as they were set at submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Configured {
    commands: Hooks,
    /// For a daemon that never had the submitter's own.
    env: Environment,
}

impl Configured {
    pub fn new(commands: Hooks, env: &Environment) -> Self {
        let has_any = commands.create.is_some() || commands.remove.is_some();
        let stored = env.iter().filter(|(name, _)| has_any && STORED_VARIABLES.contains(name));
        Self { env: stored.map(|(name, value)| (name.into(), value.into())).collect(), commands }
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

impl Supervisor {
    pub(super) async fn notify_hook(
        self: &Arc<Self>,
        run: &RunId,
        news: News,
        worktree: &Worktree,
    ) {
        self.await_hooks(run).await;
        if let Err(error) = self.start_hook(run, news, worktree) {
            tracing::warn!(%run, %error, "a hook could not be started");
        }
    }

    pub(super) async fn await_hooks(&self, run: &RunId) {
        let running = self.attended().get_mut(run).and_then(|attendance| attendance.hook.take());
        if let Some(running) = running {
            let _ = tokio::time::timeout(COURTESY, running).await;
        }
    }

    fn start_hook(self: &Arc<Self>, run: &RunId, news: News, worktree: &Worktree) -> Result<()> {
        let request: Request = files::read_json(&StateDir::of(&self.root, run).request())?;
        let Some(Configured { commands, env }) = request.worktree.as_ref().map(|it| &it.hooks)
        else {
            return Ok(());
        };
        let (name, script) = match news {
            News::Created => ("WorktreeCreate", &commands.create),
            News::Removed => ("WorktreeRemove", &commands.remove),
        };
        let Some(script) = script else { return Ok(()) };
        let submitted = self.attended().get(run).and_then(|attendance| attendance.hook_env.clone());
        let attempt = request.chore().map_or(run, |chore| &chore.of);
        let log = RunDir(&self.record(attempt)?.status.run_dir).log(Stream::Supervisor);
        let input = serde_json::json!({"hook": name, "run": attempt, "taskId": request.task_id, "worktree": worktree});
        let cwd = worktree.parent.ancestors().find(|it| it.exists()).unwrap_or(Path::new("/"));
        let spawned = process::own_executable().and_then(|program| {
            let mut runner = cli::command(&program, submitted.as_ref().unwrap_or(env), cwd);
            runner.arg0("cwctld").args([
                "hook",
                "--",
                name,
                &commands.timeout_seconds().to_string(),
            ]);
            runner.args([script, &input.to_string()]).envs(variables(worktree)).process_group(0);
            let log = files::private()
                .append(true)
                .create(true)
                .open(&log)
                .map_or(Stdio::null(), Into::into);
            runner.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()
        });
        let mut runner = spawned.map_err(|cause| Error::io("run a hook in", cwd, &cause))?;
        let (this, id) = (self.clone(), run.clone());
        let running = self.hooks.spawn(async move {
            if this.hooks_end.run_until_cancelled(runner.wait()).await.is_none() {
                runner.id().and_then(process::identify).inspect(process::terminate);
            }
            if !runner.wait().await.is_ok_and(|status| status.success()) {
                tracing::warn!(run = %id, log = %log.display(), "the {name} hook failed");
            }
        });
        self.attended().entry(run.clone()).or_default().hook = Some(running);
        Ok(())
    }

    pub(super) async fn end_hooks(&self) {
        self.hooks.close();
        let _ = tokio::time::timeout(COURTESY, self.hooks.wait()).await;
        self.hooks_end.cancel();
        self.hooks.wait().await;
    }
}

/// `cwctld hook`. It is a process of its own, so that the time limit holds if the daemon dies.
pub async fn main(name: &str, seconds: f64, script: &str, input: &str) -> u8 {
    logging::to_stderr();
    let mut shell = Command::new("/bin/sh");
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let input = format!("{input}\n");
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
