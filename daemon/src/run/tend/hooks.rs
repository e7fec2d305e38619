//! Runs the user's hooks. No hook can hold a run up for long, or change how it ends.

use crate::run::{
    Submitter, Supervisor,
    state::{
        folder::RunDir,
        hooks::{Configured, variables},
        machine::Input,
        outcome::News,
        record::Record,
    },
};
use cwctl_agents::cli;
use cwctl_protocol::{
    Error, Result, RunId, run::Stream, status::Status, text::excerpt, worktree::Worktree,
};
use cwctl_system::{
    files, logging,
    process::{self, capture},
};
use serde_json::{Value, json};
use std::{
    io::{self, Seek, Write},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::Duration,
};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
    task::JoinHandle,
};

/// A quick hook is over before the next one starts, and before anyone hears that the run ended.
const COURTESY: Duration = Duration::from_secs(1);
/// Of `RunEnd` hooks, since thousands of runs can end in a moment.
pub const AT_ONCE: usize = 8;

/// One hook, to be run once.
struct Call<'a> {
    name: &'static str,
    script: &'a str,
    input: Value,
    /// In whose log it goes.
    run: &'a Status,
}

impl Supervisor {
    pub(in crate::run) async fn notify_hook(
        self: &Arc<Self>,
        run: &RunId,
        news: News,
        worktree: &Worktree,
    ) {
        self.await_hooks(run).await;
        let start = || {
            let record = self.record(run)?;
            let (request, attempt) =
                (self.request(&record)?, self.record(record.chore_of.as_ref().unwrap_or(run))?);
            let (name, script) = match news {
                News::Created => ("WorktreeCreate", &request.hooks.commands.create),
                News::Removed => ("WorktreeRemove", &request.hooks.commands.remove),
            };
            let Some(script) = script else { return Ok(()) };
            let input = json!({"hook": name, "run": attempt.id(), "taskId": request.task_id, "worktree": worktree});
            let submitter =
                self.attended().get(run).and_then(|attendance| attendance.submitter.clone());
            let running = self.start_hook(
                &request.hooks,
                Call { name, script, input, run: &attempt.status },
                Some(worktree),
                submitter,
            )?;
            self.attended().entry(run.clone()).or_default().hook = Some(running);
            Ok::<_, Error>(())
        };
        if let Err(error) = start() {
            tracing::warn!(%run, %error, "a hook could not be started");
        }
    }

    pub(in crate::run) async fn await_hooks(&self, run: &RunId) {
        let running = self.attended().get_mut(run).and_then(|attendance| attendance.hook.take());
        if let Some(running) = running {
            let _ = tokio::time::timeout(COURTESY, running).await;
        }
    }

    /// Its start is committed afterwards, so a crash may repeat it but never loses it.
    pub(in crate::run) fn notify_end_hook(
        self: &Arc<Self>,
        record: Arc<Record>,
        submitter: Option<Arc<Submitter>>,
    ) {
        let this = self.clone();
        self.hooks.spawn(async move {
            let Some(_turn) =
                this.hooks_end.run_until_cancelled(this.end_hooks_at_once.acquire()).await
            else {
                return;
            };
            let running = this.request(&record).and_then(|request| {
                let (status, script) =
                    (&record.status, request.hooks.commands.end.as_deref().unwrap_or(":"));
                let call = Call { name: "RunEnd", script, input: json!(status), run: status };
                this.start_hook(&request.hooks, call, status.worktree.as_ref(), submitter)
            });
            this.feed(record.id(), Input::EndHookStarted).await;
            match running {
                Ok(running) => drop(running.await),
                Err(error) => {
                    tracing::warn!(run = %record.id(), %error, "a hook could not be started")
                }
            }
        });
    }

    fn start_hook(
        self: &Arc<Self>,
        hooks: &Configured,
        call: Call,
        worktree: Option<&Worktree>,
        submitter: Option<Arc<Submitter>>,
    ) -> Result<JoinHandle<()>> {
        let Call { name, script, input, run } = call;
        let (id, log) = (run.id.clone(), RunDir(&run.run_dir).log(Stream::Supervisor));
        let folder = worktree.map_or(&run.cwd, |it| &it.parent);
        let cwd = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("/"));
        let spawn = || {
            let mut stdin = tempfile::tempfile_in(self.root.staging())?;
            stdin.write_all(format!("{input}\n").as_bytes()).and_then(|()| stdin.rewind())?;
            let env = submitter.as_ref().map_or(&hooks.env, |it| &it.env);
            let mut runner = cli::command(&process::own_executable()?, env, cwd);
            runner.arg0("cwctld").args([
                "hook",
                "--",
                name,
                &hooks.commands.timeout_seconds().to_string(),
                script,
            ]);
            runner.envs(worktree.into_iter().flat_map(variables)).process_group(0);
            let log = files::private().append(true).create(true).open(&log);
            runner
                .stdin(stdin)
                .stdout(Stdio::null())
                .stderr(log.map_or(Stdio::null(), Into::into))
                .spawn()
        };
        let (mut runner, this) =
            (spawn().map_err(|cause| Error::io("run a hook in", cwd, &cause))?, self.clone());
        Ok(self.hooks.spawn(async move {
            if this.hooks_end.run_until_cancelled(runner.wait()).await.is_none() {
                runner.id().and_then(process::identify).inspect(process::terminate);
            }
            if !runner.wait().await.is_ok_and(|status| status.success()) {
                tracing::warn!(run = %id, log = %log.display(), "the {name} hook failed");
            }
        }))
    }

    pub(in crate::run) async fn end_hooks(&self) {
        self.hooks.close();
        let _ = tokio::time::timeout(COURTESY, self.hooks.wait()).await;
        self.hooks_end.cancel();
        self.hooks.wait().await;
    }
}

/// `cwctld hook`. It is a process of its own, so that the time limit holds if the daemon dies.
pub async fn main(name: &str, seconds: f64, script: &str) -> u8 {
    logging::to_stderr();
    let mut shell = Command::new("/bin/sh");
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
