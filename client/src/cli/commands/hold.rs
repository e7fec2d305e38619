//! `lease hold` and `attach`: the person, or the parent agent, as a checkout's writer.

use super::run::Run;
use crate::{
    autostart,
    cli::{
        Context, Exit,
        files::{self, Base},
        show,
    },
};
use cwctl_protocol::{
    Call, Error, ErrorKind, Result, build,
    lease::{Attach, Hold, Holding},
    run::{GetStatus, Stop, Wait},
    status::{State, Status},
};
use nix::{sys::signal::Signal, unistd::Pid};
use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitStatus,
};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
    time::Instant,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The checkout, or any folder in it
    path: PathBuf,
    /// The program and its arguments, run in your folder with no shell
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<String>,
}

pub async fn run(cx: &mut Context, Arguments { path, command }: Arguments) -> Result<Exit> {
    let here = Base::here();
    let call = build!(Hold {
        path: here.resolve(path),
        command,
        cwd: here.folder(),
        env: files::environment()
    });
    hold(cx, &call).await
}

pub async fn attach(cx: &mut Context, run: Run) -> Result<Exit> {
    let run = run.reference();
    let status = build!(GetStatus { run: run.clone() });
    let before = cx.daemon.call(&status).await?.value;
    match before.open_questions().next() {
        _ if before.state != State::Running => {}
        Some(question) if !io::stdin().is_terminal() => {
            let problem = format!("run {} waits for an answer, and `attach` has no terminal", before.id);
            return Err(Error::new(ErrorKind::WrongState, problem, format!("Use: {}", question.remedy(&before.id))));
        }
        Some(_) => cx.out.note("Its question is withdrawn. Answer it in the conversation, and leave that to hand it back."),
        None => cx.out.note("Waiting for the worker to end its current step. Leave its conversation to hand it back."),
    }
    let exit = hold(cx, &build!(Attach { run: run.clone(), env: files::environment() })).await?;
    let (now, run) = (
        cx.daemon.call(&status).await.map(|now| now.value).unwrap_or_default(),
        show::quoted(&run),
    );
    cx.out.note(&match (now.state, now.worktree) {
        (State::Running, _) => format!("The worker is handed back: `cwctl status {run}`"),
        (_, Some(_)) => format!("`cwctl diff {run}` shows the work as it is now"),
        _ => format!("`cwctl diff {run} --current` shows the work as it is now"),
    });
    Ok(exit)
}

async fn hold(cx: &mut Context, call: &impl Call<Reply = Holding>) -> Result<Exit> {
    let (program, out) = (autostart::program()?, cx.out);
    let holding = cx.daemon.call(call).await?.value;
    let run = holding.run.to_string();
    let keeper = match keep(&program, &holding).await {
        Ok(keeper) => keeper,
        Err(cause) => {
            cx.daemon.call(&build!(Stop { run })).await?;
            return Err(Error::io("start", &program, &cause));
        }
    };
    // The lease is free only once the daemon has recorded the end, and the next command may want it.
    let wait = build!(Wait { runs: vec![run] });
    let waited =
        match (cx.daemon.persist(Some(Instant::now()), || wait.clone()).await, keeper.code()) {
            (Err(error), Some(code)) if error.kind == ErrorKind::NoDaemon => {
                return Ok(Exit::OfCommand(code as u8));
            }
            (waited, _) => waited?,
        };
    let status = waited.value.runs.into_iter().next().unwrap_or_default();
    out.own_reply(&status, || {
        out.warnings(&status.warnings);
        if status.state == State::Stopped {
            out.note(&format!("the hold {} was stopped", status.id));
        }
    });
    exit(&status)
}

async fn keep(program: &Path, holding: &Holding) -> io::Result<ExitStatus> {
    // The terminal sends these to the command too, which decides what they mean.
    let _passed_over = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut keeper = Command::new(program);
    let mut keeper = keeper
        .args(&holding.keeper_arguments)
        .env_clear()
        .envs(holding.keeper_env.iter())
        .spawn()?;
    loop {
        tokio::select! {
            ended = keeper.wait() => return ended,
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        if let Some(pid) = keeper.id() {
            let _ = nix::sys::signal::kill(Pid::from_raw(pid as i32), Signal::SIGTERM);
        }
    }
}

/// The command's own status, as a shell would give it.
fn exit(status: &Status) -> Result<Exit> {
    let id = &status.id;
    match (status.exit.and_then(|exit| exit.shell_status()), &status.failure) {
        (Some(code), _) => Ok(Exit::OfCommand(code)),
        (_, Some(failure)) => {
            Err(Error::invalid(&failure.message, "Check the command, then try again."))
        }
        _ if status.state == State::Stopped => Ok(Exit::EndedBadly),
        _ => Err(Error::new(
            ErrorKind::WrongState,
            format!("the keeper of run {id} was lost, and its command may still be running"),
            format!("See `cwctl recover {id}`."),
        )),
    }
}
