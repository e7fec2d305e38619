use crate::autostart;
use crate::cli::{
    Context, Exit,
    connection::Reply,
    show::{self, field},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    daemon::{Daemon, GetDaemon, StopDaemon},
};
use serde_json::value::RawValue;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the daemon, without starting it
    Status,
    /// Stop the daemon; its runs go on
    Stop {
        /// Stop every run first
        #[arg(long)]
        runs: bool,
    },
    /// Stop the daemon if it runs, and start it; its runs go on
    Restart,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    let out = cx.out;
    match command {
        Command::Status => drop(cx.daemon.running_client().await?),
        Command::Stop { runs } => return stop_and_tell(cx, runs).await,
        Command::Restart => {
            autostart::refuse_inside_run(cx.daemon.root()?)
                .map_err(|error| Error::new(ErrorKind::NestedLaunch, error.message, error.hint))?;
            stop(cx, false).await?;
        }
    }
    let Reply { value: daemon, raw } = cx.daemon.call(&GetDaemon::default()).await?;
    out.reply(&raw, || {
        field(out, "process", daemon.pid);
        field(out, "version", &daemon.version);
        field(out, "since", show::time(daemon.started_at));
        field(out, "live runs", daemon.live_runs);
        field(out, "root", daemon.root.display());
        field(out, "socket", daemon.socket.display());
    });
    Ok(Exit::Done)
}

async fn stop_and_tell(cx: &mut Context, runs: bool) -> Result<Exit> {
    let out = cx.out;
    // Runs outlive their daemon, and only a daemon can stop them.
    if runs && cx.daemon.root()?.exists() {
        cx.daemon.client().await?;
    }
    let Some(Reply { value: daemon, raw }) = stop(cx, runs).await? else {
        out.reply(RawValue::NULL, || out.line("No daemon was running."));
        return Ok(Exit::Done);
    };
    out.reply(&raw, || {
        out.line(match daemon.live_runs as u64 {
            0 => "The daemon has stopped.".to_owned(),
            runs => {
                format!("The daemon has stopped; {} on.", show::count(runs, "run goes", "runs go"))
            }
        });
        for run in &daemon.surviving {
            out.warn(&format!(
                "the unknown run {run} still has processes; `cwctl recover {run} --kill` ends them"
            ));
        }
    });
    Ok(if daemon.surviving.is_empty() { Exit::Done } else { Exit::NeedsAttention })
}

/// Returns once the daemon has exited. None if there was none.
pub async fn stop(cx: &mut Context, runs: bool) -> Result<Option<Reply<Daemon>>> {
    let client = match cx.daemon.running_client().await {
        Err(error) if error.kind == ErrorKind::NoDaemon => return Ok(None),
        connected => connected?,
    };
    let reply = cx.daemon.call(&build!(StopDaemon { runs })).await?;
    client.closed().await;
    cx.daemon.forget();
    Ok(Some(reply))
}
