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
    /// The message of its commit [default: the one that `cwctl diff` shows]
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
