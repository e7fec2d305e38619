use super::hold;
use crate::cli::{
    Context, Exit,
    files::Base,
    output::{BAD, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    lease::{ListLeases, Release},
};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the checkouts that have a writer
    List,
    /// Free a stale lease; refused while a process of its run lives
    Release {
        /// The checkout, or any folder in it
        path: PathBuf,
    },
    /// Run a command as a checkout's writer, and exit with its status
    Hold(hold::Arguments),
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    match command {
        Command::List => list(cx).await?,
        Command::Release { path } => release(cx, path).await?,
        Command::Hold(arguments) => return hold::run(cx, arguments).await,
    }
    Ok(Exit::Done)
}

async fn release(cx: &mut Context, path: PathBuf) -> Result<()> {
    let reply = cx.daemon.call(&build!(Release { path: Base::here().resolve(path) })).await?;
    let path = reply.value.path.display();
    cx.out.reply(&reply.raw, || match &reply.value.run {
        Some(run) => cx.out.line(format!("{path} is free. Run {run} stays unknown.")),
        None => cx.out.line(format!("{path} has no lease.")),
    });
    Ok(())
}

async fn list(cx: &mut Context) -> Result<()> {
    let (reply, out) = (cx.daemon.call(&ListLeases::default()).await?, cx.out);
    let leases = &reply.value.leases;
    out.reply(&reply.raw, || {
        if leases.is_empty() {
            return out.line("No checkout has a writer.");
        }
        let columns = [
            ("CHECKOUT", Fit::Cut),
            ("STATE", Fit::Whole),
            ("SINCE", Fit::Drop),
            ("HOLDER", Fit::Cut),
        ];
        let rows = leases.iter().map(|lease| {
            [
                Span::plain(lease.path.display()),
                if lease.stale { Span::styled("stale", BAD) } else { Span::plain("held") },
                Span::plain(show::time(lease.since)),
                Span::plain(&lease.holder),
            ]
        });
        table::print(out, columns, rows);
    });
    Ok(())
}
