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

        self.say(
            "\n1. Someone planned a change with an agent, went back once, and then talked on.",
        );
        self.cwctl(&["inspect"], Exit::Done).await?;

        self.say(
            "\n2. Pin the reply that proposed the plan. The abandoned and later turns stay out.",
        );
        let pin =
            ["checkpoint", "--entry", sample::PLAN_TURN, "--plan", "plan.md", "--todo", "todo.md"];
        let checkpoint = self.cwctl(&pin, Exit::Done).await?;

        self.say(
            "\n3. Fork two writers from it, each into a Git worktree of its own, and a reviewer.",
        );
        let start = async |task, model, prompt, more: &[&str]| {
            let words = [
                "start",
                "--checkpoint",
                &checkpoint,
                "--task-id",
                task,
                "--model",
                model,
                "--prompt",
                prompt,
            ];
            self.cwctl(&[&words, more].concat(), Exit::Done).await
        };
        let checked = ["--isolation", "worktree", "--check", "sh greet.sh reader | grep reader"];
        let script = start("T01", "stand-in/writer", "Greet by name", &checked).await?;
        let usage = start("T02", "stand-in/writer", "Describe the usage", &checked[..2]).await?;
        let reviewer =
            start("T03", "stand-in/overloaded", "Review the plan", &["--role", "review"]).await?;

        self.say("\n4. Wait for all three. The reviewer's provider is overloaded. Like a real agent, it\n   exits with status 0 anyway, and the audit catches it.");
        self.cwctl(&["wait", "--all", &script, &usage, &reviewer], Exit::EndedBadly).await?;

        self.say(
            "5. A report is only a claim. The diff is the evidence, untracked files included.",
        );
        for words in [["report", &script], ["diff", &script], ["diff", &usage]] {
            self.cwctl(&words, Exit::Done).await?;
        }

        self.say("\n6. Accept exactly what you reviewed, merge it, and clear the worktrees away.");
        for run in [&*script, &*usage] {
            for words in [&["accept", run][..], &["integrate", run], &["worktree", "remove", run]] {
                self.cwctl(words, Exit::Done).await?;
            }
        }
        self.say("\n7. Both are on your branch.");
        self.show(Path::new("git"), &["log", "--graph", "--format=%s"], Exit::Done).await?;
        self.show(Path::new("sh"), &["greet.sh", "reader"], Exit::Done).await?;
        self.say("\nWith Pi or Selesai installed, begin with `cwctl inspect` in the folder of a conversation.");
        Ok(())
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
            [&["init", "-b", "main"][..], &["add", "."], &["commit", "-m", "Plan the greeting"]]
        {
            let done = self.command(Path::new("git")).args(step).output().await;
            if !done.is_ok_and(|output| output.status.success()) {
                let problem = format!("the demo's `git {}` failed", step[0]);
                return Err(Error::new(ErrorKind::Git, problem, "Install Git 2.38 or later."));
            }
        }
        Ok(())
    }

    async fn cwctl(&self, words: &[&str], expected: Exit) -> Result<String> {
        self.show(&self.cwctl, words, expected).await
    }

    /// Shows a command and its output, and returns its first line: the id of what it made.
    async fn show(&self, program: &Path, words: &[&str], expected: Exit) -> Result<String> {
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
        Ok(stdout.lines().next().unwrap_or_default().to_owned())
    }
}

async fn stop_everything(root: &Path) -> Result<()> {
    // A start that was interrupted may still be bringing a daemon up.
    let client = Client::connect_or_start(root).await?;
    client.call(&build!(StopDaemon { runs: true })).await?;
    client.closed().await;
    Ok(())
}
