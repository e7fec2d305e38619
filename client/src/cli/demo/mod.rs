//! `cwctl demo`: the real commands and the real daemon, with stand-ins for the agent and for `gh`.

mod sample;
pub mod stand_in;

use super::{
    output::{FAINT, Output, STRONG, Span},
    show,
};
use crate::Client;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    daemon::{GetDaemon, StopDaemon},
    endpoint,
    text::excerpt,
};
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
            "This demo runs the real cwctl, cwctld and Git in {}, which it removes afterwards.\n\
             The workers, the reviewer and `gh` are scripted stand-ins: no model is called, and the remote is a folder.",
            self.scratch.display()
        ));
        self.quietly(sample::FIRST_COMMIT).await?;
        let mut go = vec![
            "go",
            "--unattended",
            "--pr",
            "--check",
            "sh check.sh",
            "--budget-usd",
            "5",
            "--yes",
        ];
        if self.lacks_guard().await {
            self.say(
                "This system cannot build the guard, so they run without it. See `cwctl doctor`.",
            );
            go.extend(["--sandbox", "none"]);
        }
        // The board learns of it only when it looks at the remote.
        self.quietly(sample::SOMEONE_PUSHES).await?;

        self.say("\n1. Someone planned a change with an agent, types one command, and goes to bed. Each task starts\n   from the reply with the plan, in a Git worktree of its own.");
        self.cwctl(&go).await?;

        self.say("\n2. In the night a check fails, the reviewer refuses a task, main moves, and the daemon is killed.");
        let daemon = Client::connect_or_start(&self.scratch.join("control")).await?;
        self.quietly(&format!("kill -9 {}", daemon.call(&GetDaemon::default()).await?.pid)).await?;
        daemon.closed().await;
        self.cwctl(&["plan", "wait"]).await?;

        self.say("\n3. In the morning: what happened, and the whole story.");
        self.cwctl(&["digest"]).await?;
        self.cwctl(&["plan", "report"]).await?;

        self.say("\n4. The pull request has titles, verdicts and checks. Your own branch and files are as you left them.");
        self.show(Path::new("cat"), &[sample::PULL_REQUEST]).await?;
        self.cwctl(&["plan", "diff"]).await?;
        self.show(Path::new("git"), &["log", "--oneline", "--decorate", "main"]).await?;
        self.say("\nWith your own agent, plan a change, and type `cwctl go` in that folder. Without --unattended, you accept each task.");
        Ok(())
    }

    async fn lacks_guard(&self) -> bool {
        let tried = self.command(&self.cwctl).args(["go", "--dry-run", "--json"]).output().await;
        let reply = tried.ok().and_then(|it| serde_json::from_slice::<Value>(&it.stdout).ok());
        reply.is_some_and(|reply| reply["error"]["kind"] == json!(ErrorKind::SandboxUnavailable))
    }

    fn say(&self, text: &str) {
        text.split('\n').for_each(|line| self.out.spans(&[Span::styled(line, STRONG)]));
    }

    /// Nothing of the user's is within reach: not their home, their agent or their keys.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let mut path = self.scratch.join(sample::STAND_INS).into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
        command
            .env_clear()
            .env("PATH", path)
            .envs(env::var_os("TZ").map(|zone| ("TZ", zone)))
            .envs(self.out.width().map(|width| ("COLUMNS", width.to_string())));
        command
            .env("HOME", self.scratch.join("home"))
            .env("SELESAI_CLI", self.scratch.join(sample::STAND_INS).join("pi"));
        command.env(endpoint::ROOT_VARIABLE, self.scratch.join("control"));
        command
            .current_dir(self.scratch.join(sample::REPOSITORY))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    async fn quietly(&self, script: &str) -> Result<()> {
        let done = self.command(Path::new("/bin/sh")).args(["-ec", script]).output().await;
        if done.is_ok_and(|output| output.status.success()) {
            return Ok(());
        }
        let problem = format!("the demo's `{}` failed", excerpt(script, 60));
        Err(Error::new(ErrorKind::Git, problem, "Install Git 2.38 or later."))
    }

    async fn cwctl(&self, words: &[&str]) -> Result<()> {
        self.show(&self.cwctl, words).await
    }

    /// Shows a command and its output.
    async fn show(&self, program: &Path, words: &[&str]) -> Result<()> {
        let name = program.file_name().unwrap_or_default().display();
        self.out.spans(&[
            Span::styled("$ ", FAINT),
            Span::plain(format!("{name} {}", show::command(words))),
        ]);
        let output = self.command(program).args(words).output().await;
        let output = output.map_err(|cause| Error::io("run", program, &cause))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        self.out.text(&stdout.replace(&*self.scratch.to_string_lossy(), "…"));
        if !output.status.success() {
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
