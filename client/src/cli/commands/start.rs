use super::submit;
use crate::cli::{
    Context, Exit, files,
    flags::{Identity, Options, Worker, overlay},
};
use cwctl_protocol::{Result, run::Start};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file with the fields below, in camelCase; a flag wins over its field
    #[arg(value_name = "REQUEST.json")]
    request: Option<PathBuf>,
    /// The same as --run-dir
    #[arg(value_name = "RUN_DIR", conflicts_with = "run_dir")]
    folder: Option<PathBuf>,
    /// Wait for the run to end; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    worker: Worker,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    identity: Identity,
}

pub async fn run(cx: &mut Context, mut flags: Arguments) -> Result<Exit> {
    let (call, base) = files::read_request::<Start>(
        "the request",
        flags.request.as_deref(),
        "--checkpoint or --prompt-file",
    )?;
    overlay(&mut flags.identity.run_dir, flags.folder);
    let call = flags.options.over(flags.worker.over(call, &base, cx.out)?, &base);
    submit::run(cx, &flags.identity.over(call, &base), flags.wait).await
}
