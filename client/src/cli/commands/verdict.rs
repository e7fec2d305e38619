//! `accept` and `reject`.

use super::{run::Run, submit::through_restart};
use crate::cli::{Context, files, show};
use cwctl_protocol::{Result, build, review};

#[derive(clap::Args)]
pub struct Accept {
    #[command(flatten)]
    run: Run,
    /// Refuse unless this is still the run's tree, as `cwctl diff` names it
    #[arg(long, value_name = "ID")]
    tree: Option<String>,
    /// For a run without a worktree: its checkout as it is now, not as the run left it
    #[arg(long)]
    current: bool,
    /// The message of its commit [default: the one that `cwctl diff` shows]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Take it with no further check, and even if your Git hooks have not passed it
    #[arg(long)]
    no_verify: bool,
    /// Kept with the verdict
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    run: Run,
    /// What is wrong; a retry passes it on to its worker
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

pub async fn accept(
    cx: &mut Context,
    Accept { run, tree, current, message, no_verify, note }: Accept,
) -> Result<()> {
    let call = build!(review::Accept {
        run: run.reference(),
        tree,
        current,
        message,
        no_verify,
        note,
        env: files::environment()
    });
    let reply = through_restart(cx, &call).await?;
    cx.out.reply(&reply.raw, || show::review::verdict(cx.out, &reply.value));
    Ok(())
}

pub async fn reject(cx: &mut Context, Reject { run, note }: Reject) -> Result<()> {
    let call = build!(review::Reject { run: run.reference(), note, env: files::environment() });
    let reply = cx.daemon.call(&call).await?;
    cx.out.reply(&reply.raw, || show::review::verdict(cx.out, &reply.value));
    Ok(())
}
