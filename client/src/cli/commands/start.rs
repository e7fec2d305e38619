use super::{overlay, seconds, wait};
use crate::cli::{
    Context, Exit,
    files::{self, Base},
    show,
};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cwctl_protocol::{
    Result, input,
    run::Start,
    status::{HeldFor, Mode},
};
use std::{path::PathBuf, time::Duration};
use tokio::time::Instant;

/// How long a start that met a restart waits for the next daemon.
const RESTART: Duration = Duration::from_secs(10);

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
    #[arg(long, value_parser = mode_parser())]
    mode: Option<Mode>,
    /// Where the worker runs [default: the checkpoint's]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// End the worker after this long [default: never]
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

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    let modes = PossibleValuesParser::new(["write", "read-only"]);
    modes.map(|mode| if mode == "write" { Mode::Write } else { Mode::ReadOnly })
}

pub async fn run(cx: &mut Context, arguments: Arguments) -> Result<Exit> {
    let (out, waits) = (cx.out, arguments.wait);
    if let Some(name) = arguments.prompt.as_ref().filter(|it| Base::here().resolve(it).is_file()) {
        out.warn(&format!(
            "the prompt is the text `{name}`; for that file's content, use --prompt-file"
        ));
    }
    let call = request(arguments)?;
    let reply = cx.daemon.persist(Some(Instant::now() + RESTART), || call.clone()).await?;
    let status = &reply.value;
    if !waits {
        out.reply(&reply.raw, || {
            out.line(&status.id);
            show::run::summary(out, status);
        });
        return Ok(Exit::after_launch(status));
    }
    if out.is_json {
        out.note(status.id.as_str())
    } else {
        out.line(&status.id)
    }
    if !out.is_json && !status.state.has_ended() {
        let standing =
            status.held.clone().unwrap_or_else(|| format!("running in {}", status.cwd.display()));
        out.note(&format!("{standing}; Ctrl-C leaves it going"));
    }
    if status.held_for == Some(HeldFor::Checkpoint) {
        out.warn("if this command is part of that turn, it keeps the turn from completing: leave out --wait");
    }
    wait::to_the_end(cx, &status.id).await
}

fn request(flags: Arguments) -> Result<Start> {
    let (mut call, base) = files::read_request::<Start>(
        "the request",
        flags.request.as_deref(),
        "--checkpoint or --prompt-file",
    )?;
    let from_file = call.checkpoint.take().map(|it| base.checkpoint(&it));
    call.checkpoint = flags.checkpoint.map(|it| Base::here().checkpoint(&it)).or(from_file);
    let (prompt, prompt_file) = match flags.prompt_file {
        Some(path) if files::is_stream(&path) => {
            (Some(files::read_text("the prompt", &path)?), None)
        }
        path => (flags.prompt, path),
    };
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
    // With a key, a start that the daemon's death cut off can be repeated and still run only once.
    call.idempotency_key
        .get_or_insert_with(|| format!("cwctl-{}-{:x}", std::process::id(), fastrand::u128(..)));
    call.env = files::environment();
    Ok(call)
}
