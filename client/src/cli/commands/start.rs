use super::{one_of, overlay, seconds, submit};
use crate::cli::{
    Context, Exit,
    files::{self, Base},
    output::Output,
};
use cwctl_protocol::{
    Result, input,
    run::Start,
    status::{Isolation, Mode, Sandbox},
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file with the fields below, in camelCase; a flag wins over its field
    #[arg(value_name = "REQUEST.json")]
    request: Option<PathBuf>,
    /// The same as --run-dir
    #[arg(value_name = "RUN_DIR", conflicts_with = "run_dir")]
    folder: Option<PathBuf>,
    /// The checkpoint's id or folder
    #[arg(long)]
    checkpoint: Option<String>,
    /// The model, as `cwctl catalog` lists it
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// The thinking level to hold the worker to [default: the agent's choice, recorded]
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    /// The assignment; - reads it from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// The assignment itself
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Wait for the run to end; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
    /// The task's name [default: unnamed]
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// The worker's role [default: implementation, or review when read-only]
    #[arg(long)]
    role: Option<String>,
    /// Whether the worker may write, and so takes the checkout's lease [default: write, unless the role is review or research]
    #[arg(long, value_parser = one_of::<Mode>(&["write", "read-only"]))]
    mode: Option<Mode>,
    /// Where the worker runs [default: the checkpoint's]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Work in the checkout itself, or in a new Git worktree on a branch of its own [default: none]
    #[arg(long, value_parser = one_of::<Isolation>(&["none", "worktree"]))]
    isolation: Option<Isolation>,
    /// Where the worktree starts from [default: HEAD, now]
    #[arg(long, value_name = "REVISION")]
    base: Option<String>,
    /// Copy the checkout's uncommitted changes into the worktree
    #[arg(long)]
    carry: bool,
    /// A shell command that prepares the new worktree; '' for none [default: the settings']
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that must succeed after the worker
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// A file, folder or glob that the worker may change, from its own folder; repeat for more
    #[arg(long, value_name = "GLOB")]
    owned_files: Option<Vec<String>>,
    /// Confine the worker's writes to its checkout [default: none]
    #[arg(long, value_parser = one_of::<Sandbox>(&["none", "workspace"]))]
    sandbox: Option<Sandbox>,
    /// A further path that the sandbox lets it write to; repeat for more
    #[arg(long, value_name = "PATH")]
    writable: Option<Vec<PathBuf>>,
    /// End the worker, the setup or the check after this long [default: never]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds)]
    timeout_seconds: Option<f64>,
    /// The time from TERM to KILL [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    grace_seconds: Option<f64>,
    /// A JSON file of approved candidates, in place of --model
    #[arg(long, value_name = "FILE")]
    pool: Option<PathBuf>,
    /// The id of a candidate in the pool
    #[arg(long, value_name = "ID")]
    candidate: Option<String>,
    /// The receipt of whatever chose the candidate
    #[arg(long, value_name = "JSON")]
    routing: Option<String>,
    /// The provider, if --model is the id alone
    #[arg(long)]
    provider: Option<String>,
    /// Which CLI to prefer where both are installed: sai or pi
    #[arg(long)]
    agent: Option<String>,
    /// A repeated start with this key returns the same run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The submitting conversation [default: the calling agent's session id]
    #[arg(long)]
    owner: Option<String>,
    /// A new folder for the run's files [default: one in the control root]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

pub async fn run(cx: &mut Context, arguments: Arguments) -> Result<Exit> {
    let waits = arguments.wait;
    submit::run(cx, &request(cx.out, arguments)?, waits).await
}

fn request(out: Output, flags: Arguments) -> Result<Start> {
    let (mut call, base) = files::read_request::<Start>(
        "the request",
        flags.request.as_deref(),
        "--checkpoint or --prompt-file",
    )?;
    let from_file = call.checkpoint.take().map(|it| base.checkpoint(&it));
    call.checkpoint = flags.checkpoint.map(|it| Base::here().checkpoint(&it)).or(from_file);
    let (prompt, prompt_file) = submit::prompt(out, flags.prompt, flags.prompt_file)?;
    if prompt.is_some() || prompt_file.is_some() {
        (call.prompt, call.prompt_file) = (prompt, None);
    }
    if flags.model.as_ref().is_some_and(|model| model.contains('/')) {
        call.provider = None;
    }
    for (field, flag) in [
        (&mut call.prompt_file, prompt_file),
        (&mut call.pool, flags.pool),
        (&mut call.cwd, flags.cwd),
        (&mut call.run_dir, flags.run_dir.or(flags.folder)),
    ] {
        base.overlay_path(field, flag);
    }
    for (field, flag) in [
        (&mut call.candidate, flags.candidate),
        (&mut call.agent, flags.agent),
        (&mut call.provider, flags.provider),
        (&mut call.model, flags.model),
        (&mut call.thinking, flags.thinking),
        (&mut call.task_id, flags.task_id),
        (&mut call.role, flags.role),
        (&mut call.base, flags.base),
        (&mut call.setup, flags.setup),
        (&mut call.check, flags.check),
        (&mut call.owner, flags.owner),
        (&mut call.idempotency_key, flags.idempotency_key),
    ] {
        overlay(field, flag);
    }
    let routing =
        flags.routing.map(|json| input::parse_object(&json).map_err(|it| it.at("--routing")));
    overlay(&mut call.routing, routing.transpose()?);
    overlay(&mut call.mode, flags.mode);
    overlay(&mut call.timeout_seconds, flags.timeout_seconds);
    overlay(&mut call.grace_seconds, flags.grace_seconds);
    overlay(&mut call.isolation, flags.isolation);
    overlay(&mut call.sandbox, flags.sandbox);
    overlay(&mut call.owned_files, flags.owned_files);
    let resolve =
        |base: &Base, paths: Vec<PathBuf>| paths.iter().map(|it| base.resolve(it)).collect();
    call.writable = (flags.writable.map(|it| resolve(&Base::here(), it)))
        .or(call.writable.map(|it| resolve(&base, it)));
    call.carry |= flags.carry;
    call.idempotency_key.get_or_insert_with(submit::own_key);
    call.env = files::environment();
    Ok(call)
}
