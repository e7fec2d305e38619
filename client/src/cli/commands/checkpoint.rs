use crate::cli::flags::{overlay, seconds};
use crate::cli::{
    Context,
    files::{self, Base},
    output::{BAD, NOTABLE, Output, Span},
    show::{self, field, styled_field},
};
use cwctl_protocol::{
    Result, build,
    checkpoint::{Checkpoint, CheckpointState, Create, Show},
    text::excerpt,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file with the fields below, in camelCase; a flag wins over its field
    #[arg(value_name = "CONFIG.json")]
    config: Option<PathBuf>,
    /// The same as --dest
    #[arg(value_name = "DEST", conflicts_with = "dest")]
    folder: Option<PathBuf>,
    /// A full entry id from `cwctl inspect`, or `this-turn` to pin the turn under way once it completes
    #[arg(long, value_name = "ID")]
    entry: Option<String>,
    /// The session's file or id [default: the calling agent's, else this folder's newest]
    #[arg(long, visible_alias = "session", value_name = "SESSION")]
    source: Option<PathBuf>,
    /// The plan to copy, and to hold unchanged
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// The checklist to copy, and to hold unchanged but for its ticks
    #[arg(long, value_name = "FILE")]
    todo: Option<PathBuf>,
    /// Where workers run [default: the session's folder]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A new folder for the checkpoint [default: one in the control root]
    #[arg(long, value_name = "DIR")]
    dest: Option<PathBuf>,
    /// How long `this-turn` may take to complete [default: 3600]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
    /// Show this checkpoint instead of making one
    #[arg(long, value_name = "CHECKPOINT", conflicts_with_all = ["config", "entry", "source", "plan", "todo", "cwd", "dest"])]
    show: Option<String>,
}

pub async fn run(cx: &mut Context, arguments: Arguments) -> Result<()> {
    let reply = match &arguments.show {
        Some(it) => {
            cx.daemon.call(&build!(Show { checkpoint: Base::here().checkpoint(it) })).await?
        }
        None => cx.daemon.call(&request(arguments)?).await?,
    };
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn request(flags: Arguments) -> Result<Create> {
    let (mut call, base) = files::read_request::<Create>(
        "the config",
        flags.config.as_deref(),
        "--entry or --source",
    )?;
    let here = Base::here();
    base.overlay_path(&mut call.source, None);
    if let Some(named) = flags.source {
        (call.source, call.session_id) = here.session(named);
    }
    for (field, flag) in [
        (&mut call.plan, flags.plan),
        (&mut call.todo, flags.todo),
        (&mut call.cwd, flags.cwd),
        (&mut call.dest, flags.dest.or(flags.folder)),
    ] {
        base.overlay_path(field, flag);
    }
    overlay(&mut call.entry, flags.entry);
    overlay(&mut call.timeout_seconds, flags.timeout_seconds);
    (call.caller_dir, call.env) = (here.folder(), files::environment());
    Ok(call)
}

fn print(out: Output, checkpoint: &Checkpoint) {
    out.line(&checkpoint.id);
    if checkpoint.has_conversation() {
        field(out, "session", show::session(&checkpoint.source, checkpoint.chosen_by));
    }
    match (&checkpoint.failure, &checkpoint.entry) {
        (Some(cause), _) => return styled_field(out, "failed", Span::styled(cause, BAD)),
        (_, Some(entry)) => {
            let preview = excerpt(checkpoint.preview.as_deref().unwrap_or_default(), 56);
            field(out, "turn", format!("{entry}  {preview}"));
            field(
                out,
                "history",
                show::count(checkpoint.entries.unwrap_or(0) as u64, "entry", "entries"),
            );
        }
        _ => {}
    }
    for (name, path) in [("plan", &checkpoint.plan), ("todo", &checkpoint.todo)] {
        path.iter().for_each(|path| field(out, name, path.display()));
    }
    if let Some(entry) = &checkpoint.proposal {
        field(out, "plan", format!("the plan-mode proposal in entry {entry}"));
    }
    field(out, "cwd", checkpoint.cwd.display());
    field(out, "folder", checkpoint.dir.display());
    if checkpoint.state == CheckpointState::Pending {
        let advice = "pinned when this turn completes; runs are held until then, so end the turn before waiting";
        styled_field(out, "pending", Span::styled(advice, NOTABLE));
    }
    for warning in &checkpoint.warnings {
        styled_field(out, "warning", Span::styled(&warning.message, NOTABLE));
    }
    let id = &checkpoint.id;
    let next = match checkpoint.todo.is_some() || checkpoint.proposal.is_some() {
        true => format!("cwctl plan start {id}, or cwctl handoff start {id}"),
        false => format!(
            "cwctl handoff start {id}, or cwctl start --checkpoint {id} --model PROVIDER/ID --prompt-file FILE"
        ),
    };
    field(out, "next", next);
}
