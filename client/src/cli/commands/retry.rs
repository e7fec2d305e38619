use super::{run::Run, seconds, submit};
use crate::cli::{
    Context, Exit,
    files::{self, Base},
};
use cwctl_protocol::{Result, build, review::Retry};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// A new assignment; the worker still sees the first [default: the last attempt's]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The same from a file; - reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Merge this branch into the worktree first, and have the worker resolve the conflicts
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// Wait for the run to end; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
    /// Another model
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// Its provider, if --model is the id alone
    #[arg(long)]
    provider: Option<String>,
    /// Another thinking level
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    /// Another candidate of the run's pool
    #[arg(long, value_name = "ID")]
    candidate: Option<String>,
    /// Another timeout
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds)]
    timeout_seconds: Option<f64>,
    /// Another check; '' for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Another setup, if the worktree has to be made again; '' for none
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A repeated retry with this key returns the same run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// A new folder for the attempt's files [default: one in the control root]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let (prompt, prompt_file) = submit::prompt(cx.out, flags.prompt, flags.prompt_file)?;
    let call = build!(Retry {
        run: flags.run.reference(),
        prompt,
        prompt_file: prompt_file.map(|path| Base::here().resolve(path)),
        onto: flags.onto,
        model: flags.model,
        provider: flags.provider,
        thinking: flags.thinking,
        candidate: flags.candidate,
        timeout_seconds: flags.timeout_seconds,
        check: flags.check,
        setup: flags.setup,
        idempotency_key: Some(flags.idempotency_key.unwrap_or_else(submit::own_key)),
        run_dir: flags.run_dir.map(|path| Base::here().resolve(path)),
        env: files::environment(),
    });
    submit::run(cx, &call, flags.wait).await
}
