//! `cwctl demo`: the real commands and the real daemon, with a stand-in for the agent.

mod sample;
pub mod stand_in;

use super::{
    Exit,
    output::{FAINT, Output, STRONG, Span},
    show,
};
use crate::Client;
use cwctl_protocol::{Error, ErrorKind, Result, build, daemon::StopDaemon, endpoint};
use serde_json::{Value, json};
use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

struct Demo {
    out: Output,
    scratch: PathBuf,
    cwctl: PathBuf,
}

pub async fn run(out: Output) -> Result<()> {
    if out.is_json {
        return Err(Error::invalid("the demo has no JSON form", "Run it without --json."));
    }
    let failed = |cause| Error::io("set up the demo in", &env::temp_dir(), &cause);
    let scratch = tempfile::Builder::new().prefix("cwctl-demo-").tempdir().map_err(failed)?;
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt()).map_err(failed)?,
        signal(SignalKind::terminate()).map_err(failed)?,
    );
    let demo = Demo {
        out,
        scratch: scratch.path().canonicalize().map_err(failed)?,
        cwctl: env::current_exe().map_err(failed)?,
    };
    sample::lay_out(&demo.scratch, &demo.cwctl).map_err(failed)?;
    let played = tokio::select! {
        played = demo.play() => played,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    let _ = stop_everything(&demo.scratch.join("control")).await;
    played
}

impl Demo {
    async fn play(&self) -> Result<()> {
        self.say(&format!(
            "This demo runs the real cwctl and cwctld in {}, which it removes afterwards.\n\
             The workers are a scripted stand-in, not an agent: no model is called.",
            self.scratch.display()
        ));
        self.commit_sample().await?;
        let mut go = vec!["go"];
        if self.lacks_guard().await {
            self.say(
                "This system cannot build the guard, so they run without it. See `cwctl doctor`.",
            );
            go.extend(["--sandbox", "none"]);
        }

        self.say("\n1. Someone planned a change with an agent. `go` finds that reply, and shows what it would start.\n   On a terminal it then asks, and goes on into a live view.");
        self.cwctl(&go, Exit::Done).await?;

        self.say(
            "\n2. Start it. Each task is forked from that reply, into a Git worktree of its own.",
        );
        go.push("--yes");
        self.cwctl(&go, Exit::Done).await?;

        self.say("\n3. A waiter wakes when a task needs you. One worker's provider had an error. Like a\n   real agent, it exited with status 0 anyway, and the audit caught it.");
        self.await_end("T01").await?;
        self.await_end("T02").await?;
        self.cwctl(&["plan", "wait"], Exit::NeedsAttention).await?;

        self.say("\n4. A report is only a claim, and the diff is the evidence. Accepting it integrates it.");
        for verb in ["report", "diff", "accept"] {
            self.cwctl(&[verb, "T01"], Exit::Done).await?;
        }

        self.say("\n5. Retry the other. Once both are in, the last task starts, on their work.");
        self.cwctl(&["retry", "T02", "--note", "Keep it to one line."], Exit::Done).await?;
        for task in ["T02", "T03"] {
            self.await_end(task).await?;
            for verb in ["diff", "accept"] {
                self.cwctl(&[verb, task], Exit::Done).await?;
            }
        }

        self.say("\n6. Your branch is untouched so far. Check the merged tree, and land it.");
        self.cwctl(&["plan", "finish"], Exit::Done).await?;
        self.show(Path::new("git"), &["log", "--graph", "--format=%s"], Exit::Done).await?;
        self.show(Path::new("sh"), &["greet.sh", "reader"], Exit::Done).await?;
        self.say("\nWith your own agent, plan a change, and type `cwctl go` in that folder.");
        Ok(())
    }

    async fn lacks_guard(&self) -> bool {
        let tried = self.command(&self.cwctl).args(["go", "--dry-run", "--json"]).output().await;
        let reply = tried.ok().and_then(|it| serde_json::from_slice::<Value>(&it.stdout).ok());
        reply.is_some_and(|reply| reply["error"]["kind"] == json!(ErrorKind::SandboxUnavailable))
    }

    /// So that the demo shows the same each time.
    async fn await_end(&self, task: &str) -> Result<()> {
        let waited = self.command(&self.cwctl).args(["wait", task]).output().await;
        waited.map(drop).map_err(|cause| Error::io("run", &self.cwctl, &cause))
    }

    fn say(&self, text: &str) {
        text.split('\n').for_each(|line| self.out.spans(&[Span::styled(line, STRONG)]));
    }

    /// Nothing of the user's is within reach: not their home, their agent or their keys.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "TZ"].into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        command
            .env_clear()
            .envs(kept)
            .envs(self.out.width().map(|width| ("COLUMNS", width.to_string())));
        command
            .env("HOME", self.scratch.join("home"))
            .env("SELESAI_CLI", self.scratch.join(sample::STAND_IN));
        command.env(endpoint::ROOT_VARIABLE, self.scratch.join("control"));
        command
            .current_dir(self.scratch.join(sample::REPOSITORY))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    async fn commit_sample(&self) -> Result<()> {
        for step in
            [&["init", "-b", "main"][..], &["add", "."], &["commit", "-m", "Greet the world"]]
        {
            let done = self.command(Path::new("git")).args(step).output().await;
            if !done.is_ok_and(|output| output.status.success()) {
                let problem = format!("the demo's `git {}` failed", step[0]);
                return Err(Error::new(ErrorKind::Git, problem, "Install Git 2.38 or later."));
            }
        }
        Ok(())
    }

    async fn cwctl(&self, words: &[&str], expected: Exit) -> Result<()> {
        self.show(&self.cwctl, words, expected).await
    }

    /// Shows a command and its output.
    async fn show(&self, program: &Path, words: &[&str], expected: Exit) -> Result<()> {
        let name = program.file_name().unwrap_or_default().display();
        self.out.spans(&[
            Span::styled("$ ", FAINT),
            Span::plain(format!("{name} {}", show::command(words))),
        ]);
        let output = self.command(program).args(words).output().await;
        let output = output.map_err(|cause| Error::io("run", program, &cause))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        self.out.text(&stdout.replace(&*self.scratch.to_string_lossy(), "…"));
        if output.status.code() != Some(expected.code().into()) {
            self.out.text(&String::from_utf8_lossy(&output.stderr));
            let problem = format!("the demo's `{name} {}` ended with {}", words[0], output.status);
            return Err(Error::new(ErrorKind::Io, problem, "Its output above says why."));
        }
        Ok(())
    }
}

async fn stop_everything(root: &Path) -> Result<()> {
    // A start that was interrupted may still be bringing a daemon up.
    let client = Client::connect_or_start(root).await?;
    client.call(&build!(StopDaemon { runs: true })).await?;
    client.closed().await;
    Ok(())
}
