use super::{run::Run, submit};
use crate::cli::{
    Context, Exit,
    files::Base,
    flags::{AtLimits, Identity, Spending, prompt, seconds},
};
use cwctl_protocol::{Result, build, review::Retry, run::Start};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// What to do differently; the assignment stays
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Go on in the last attempt's conversation, in place of forking afresh
    #[arg(long = "continue")]
    continues: bool,
    /// A new assignment; the worker still sees the first [default: the last attempt's]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The same from a file; - reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Merge this branch into the worktree first, and have the worker resolve the conflicts
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// Move the work to this machine, or to one of several [default: the last attempt's]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    on: Option<Vec<String>>,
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
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
    /// Another check; '' for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Another setup, which runs in the worktree as it is; '' for none
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Another idle limit
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    idle_seconds: Option<f64>,
    #[command(flatten)]
    spending: Spending,
    #[command(flatten)]
    limits: AtLimits,
    /// Try to steer it even if its CLI does not say that it takes messages
    #[arg(long)]
    steerable: bool,
    /// Wait for the checkout's lease, in place of being refused
    #[arg(long)]
    queue: bool,
    #[command(flatten)]
    identity: Identity,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let (prompt, prompt_file) = prompt(cx.out, flags.prompt, flags.prompt_file)?;
    let Start { idempotency_key, run_dir, env, .. } =
        flags.identity.over(Start::default(), &Base::here());
    let call = build!(Retry {
        run: flags.run.settled(cx).await?,
        note: flags.note,
        prompt,
        prompt_file: prompt_file.map(|path| Base::here().resolve(path)),
        onto: flags.onto,
        on: flags.on,
        model: flags.model,
        provider: flags.provider,
        thinking: flags.thinking,
        candidate: flags.candidate,
        timeout_seconds: flags.timeout_seconds,
        check: flags.check,
        setup: flags.setup,
        idle_seconds: flags.idle_seconds,
        budget: flags.spending.over(None)?,
        steerable: flags.steerable,
        fallback: flags.limits.fallback,
        resume_at_reset: flags.limits.resume_at_reset,
        continues: flags.continues,
        queue: flags.queue,
        idempotency_key,
        run_dir,
        env,
    });
    submit::run(cx, &call, flags.wait).await
}
