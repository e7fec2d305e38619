use crate::cli::{
    Context,
    connection::Reply,
    show::{self, field},
};
use cwctl_protocol::{
    ErrorKind, Result, build,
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

pub async fn run(cx: &mut Context, command: Command) -> Result<()> {
    let out = cx.out;
    match command {
        Command::Status => drop(cx.daemon.running_client().await?),
        Command::Restart => drop(stop(cx, false).await?),
        Command::Stop { runs } => {
            // Runs outlive their daemon, and only a daemon can stop them.
            if runs && cx.daemon.root()?.exists() {
                cx.daemon.client().await?;
            }
            match stop(cx, runs).await? {
                Some(Reply { value, raw }) => out.reply(&raw, || match value.live_runs as u64 {
                    0 => out.line("The daemon has stopped."),
                    runs => out.line(format!(
                        "The daemon has stopped; {} on.",
                        show::count(runs, "run goes", "runs go")
                    )),
                }),
                None => out.reply(RawValue::NULL, || out.line("No daemon was running.")),
            }
            return Ok(());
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
    Ok(())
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
