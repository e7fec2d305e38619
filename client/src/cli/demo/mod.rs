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
        self.commit_sample().await;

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
            "\n3. Fork a writer and a reviewer from it. The reviewer's provider is overloaded.",
        );
        let start = async |task, role, model, prompt| {
            let options =
                [("--task-id", task), ("--role", role), ("--model", model), ("--prompt", prompt)];
            let options = options.into_iter().flat_map(|(flag, value)| [flag, value]);
            let words: Vec<_> =
                ["start", "--checkpoint", &checkpoint].into_iter().chain(options).collect();
            self.cwctl(&words, Exit::Done).await
        };
        let writer = start("T01", "implementation", "stand-in/writer", "Do T01.").await?;
        let reviewer = start("T02", "review", "stand-in/overloaded", "Do T02.").await?;

        self.say("\n4. Wait for both. The daemon wakes the waiter; nothing polls.");
        self.cwctl(&["wait", "--all", &writer, &reviewer], Exit::EndedBadly).await?;

        self.say(
            "5. The reviewer exited with status 0, as real agents do. The audit caught it anyway.",
        );
        self.cwctl(&["status", &reviewer], Exit::Done).await?;

        self.say("\n6. The writer's report is evidence for you to review, not acceptance.");
        self.cwctl(&["report", &writer], Exit::Done).await?;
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

    /// Without Git the sample is a plain folder, which works too.
    async fn commit_sample(&self) {
        let author = ["-c", "user.name=demo", "-c", "user.email=demo@example.invalid"];
        for step in
            [&["init", "-b", "main"][..], &["add", "."], &["commit", "-m", "Plan the greeting"]]
        {
            let _ = self.command(Path::new("git")).args(author).args(step).output().await;
        }
    }

    /// Shows a command and its output, and returns its first line: the id of what it made.
    async fn cwctl(&self, words: &[&str], expected: Exit) -> Result<String> {
        self.out.spans(&[
            Span::styled("$ ", FAINT),
            Span::plain(format!("cwctl {}", show::command(words))),
        ]);
        let output = self.command(&self.cwctl).args(words).output().await;
        let output = output.map_err(|cause| Error::io("run", &self.cwctl, &cause))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        self.out.text(&stdout.replace(&*self.scratch.to_string_lossy(), "…"));
        if output.status.code() != Some(expected.code().into()) {
            self.out.text(&String::from_utf8_lossy(&output.stderr));
            let problem = format!("the demo's `cwctl {}` ended with {}", words[0], output.status);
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
