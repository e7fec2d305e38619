use super::run::Run;
use crate::cli::{
    Context, files,
    output::{Output, Span},
    show::{self, field},
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    recover::{Recover, Recovery},
    status::State,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// End those processes; the run then becomes failed, and its lease is free
    #[arg(long)]
    kill: bool,
}

pub async fn run(cx: &mut Context, Arguments { run, kill }: Arguments) -> Result<()> {
    let reply = cx
        .daemon
        .call(&build!(Recover { run: run.reference(), kill, env: files::environment() }))
        .await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn print(
    out: Output,
    Recovery { status, command, session_file, checkout, processes, killed, unreachable, .. }: &Recovery,
) {
    show::run::heading(out, status);
    field(out, "command", show::command(command));
    session_file.iter().for_each(|file| field(out, "session", file.display()));
    let lease = if status.lease.is_some() { "its lease is stale" } else { "it holds no lease" };
    field(out, "checkout", format!("{} ({lease})", checkout.display()));
    field(out, "folder", status.run_dir.display());
    let count = show::count(processes.len() as u64, "process", "processes");
    match unreachable {
        true => field(out, "still alive", "not known, since its machine was abandoned"),
        false => field(out, if *killed { "ended" } else { "still alive" }, count),
    }
    if !processes.is_empty() {
        let rows = processes
            .iter()
            .map(|it| [Span::plain(it.process.pid), Span::plain(&it.name), Span::plain(&it.proof)]);
        table::print(out, [("PID", Fit::Whole), ("NAME", Fit::Cut), ("PROOF", Fit::Whole)], rows);
    }
    let next = match (status.state, processes.is_empty()) {
        (State::Unknown, true) => format!("cwctl recover {} --kill, to mark it failed", status.id),
        (State::Unknown, false) => {
            format!("cwctl recover {} --kill, to end them and mark it failed", status.id)
        }
        _ if status.command.is_some() => "give its command again if need be".to_owned(),
        _ => format!("cwctl diff {0}, then cwctl retry {0} if need be", status.id),
    };
    field(out, "next", next);
}
