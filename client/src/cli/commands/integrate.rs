use super::{run::Run, submit};
use crate::cli::{Context, files, show};
use cwctl_protocol::{Result, build, review::Integrate};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// A local branch [default: the one that the run started from]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// For the commit of what the worker left uncommitted [default: the task and its prompt's first line]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

pub async fn run(cx: &mut Context, Arguments { run, into, message }: Arguments) -> Result<()> {
    let call =
        build!(Integrate { run: run.settled(cx).await?, into, message, env: files::environment() });
    let reply = submit::through_restart(cx, &call).await?;
    cx.out.reply(&reply.raw, || show::review::integration(cx.out, &reply.value));
    Ok(())
}
