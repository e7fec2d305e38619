//! `cwctl go`: shows a plan, asks, starts its board and follows it.

use super::{plan, submit};
use crate::cli::{
    Context, Exit, ask,
    connection::Reply,
    files::{self, Base},
    flags::Board,
    progress::Progress,
    show, watch,
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::THIS_TURN,
    go::Go,
    plan::{Plan, PlanState},
    status::WarningKind,
};
use serde_json::json;
use std::path::PathBuf;

/// `-h` lists these, and `--help` all.
const EVERYDAY_FLAGS: [&str; 13] = [
    "yes",
    "dry-run",
    "wait",
    "split",
    "check",
    "setup",
    "unattended",
    "pr",
    "budget-usd",
    "budget-tokens",
    "parallel",
    "model",
    "review",
];

fn hide_if_rare(flag: clap::Arg) -> clap::Arg {
    let is_rare = flag.get_long().is_some_and(|name| !EVERYDAY_FLAGS.contains(&name));
    flag.hide_short_help(is_rare)
}

#[derive(clap::Args)]
#[command(mut_args(hide_if_rare))]
pub struct Arguments {
    /// A task list, in Markdown or as Task Master's JSON [default: this folder's latest plan]
    file: Option<PathBuf>,
    /// Start without asking
    #[arg(long, short)]
    yes: bool,
    /// First have a read-only worker write the plan as a task list
    #[arg(long)]
    split: bool,
    /// Do not first try the setup and the check in a fresh worktree
    #[arg(long)]
    no_preflight: bool,
    /// The turn with the plan: a full id from `cwctl inspect`, or `this-turn`. An agent that calls `go` must give this
    #[arg(long, value_name = "ID")]
    entry: Option<String>,
    /// The session's file or id [default: the calling agent's, else this folder's newest]
    #[arg(long, visible_alias = "session", value_name = "SESSION")]
    source: Option<PathBuf>,
    /// With FILE and --model: the workers get no conversation, even if this folder has one
    #[arg(long, requires = "file", conflicts_with_all = ["entry", "source"])]
    fresh: bool,
    #[command(flatten)]
    board: Board,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let (out, here, waits) = (cx.out, Base::here(), flags.board.wait);
    if flags.file.as_deref().is_some_and(files::is_stream) {
        let hint = "Save it to a file, whose boxes can then be ticked.";
        return Err(Error::invalid("the task list must be a file", hint));
    }
    let mut call = Go::default().with_board(&flags.board.call(None, out)?);
    call.file = flags.file.map(|file| here.resolve(file));
    call.entry = flags.entry;
    (call.source, call.session_id) = flags.source.map(|it| here.session(it)).unwrap_or_default();
    call.fresh = flags.fresh;
    call.split = flags.split;
    call.no_preflight = flags.no_preflight;
    call.caller_dir = here.folder();

    let has_terminal = ask::is_possible() && !out.is_json;
    if call.dry_run || !(flags.yes || has_terminal) {
        let was_asked_for = std::mem::replace(&mut call.dry_run, true);
        call.spend_nothing = !flags.yes;
        let reply = send(cx, &call).await?;
        out.reply(&reply.raw, || {
            show::go::preview(out, &reply.value, &call);
            out.line(if was_asked_for {
                "Nothing was started."
            } else {
                "Nothing was started. --yes starts it."
            });
        });
        return Ok(Exit::Done);
    }
    let started = match flags.yes {
        true => Some(start_unasked(cx, call).await?),
        false => ask_and_start(cx, call).await?,
    };
    let Some(reply) = started else {
        out.line("Nothing was started.");
        return Ok(Exit::Done);
    };
    if has_terminal
        && !waits
        && reply.value.detached_to.is_none()
        && reply.value.state != PlanState::Pending
    {
        return watch::follow_board(cx, &reply.value.id).await;
    }
    if out.is_json {
        submit::announce_id(out, &reply.value.id, waits);
    }
    plan::show_or_wait(cx, &reply, waits).await
}

/// It takes as long as its preflight and its split, which the next daemon goes on with.
async fn send(cx: &mut Context, call: &Go) -> Result<Reply<Plan>> {
    let _progress = Progress::of(cx, json!({}));
    cx.daemon.persist(None, || call.clone()).await
}

fn as_dry_run(call: &Go) -> Go {
    let mut dry = call.clone();
    dry.dry_run = true;
    dry.spend_nothing = true;
    dry
}

/// The call that starts exactly the plan that was shown.
fn for_shown(call: &Go, shown: &Plan) -> Go {
    let mut call = call.clone();
    if call.entry.as_deref() != Some(THIS_TURN) {
        call.checkpoint = Some(shown.checkpoint.to_string());
        (call.file, call.entry, call.source, call.session_id) = Default::default();
        call.fresh = false;
    }
    call
}

async fn start_unasked(cx: &mut Context, call: Go) -> Result<Reply<Plan>> {
    if cx.out.is_json {
        return send(cx, &call).await;
    }
    // The start itself says what is wrong, or answers a repeat with the first board.
    let shown = send(cx, &as_dry_run(&call)).await.ok().map(|reply| reply.value);
    if let Some(shown) = &shown {
        show::go::preview(cx.out, shown, &call);
        cx.out.line("");
    }
    let mut started = send(cx, &call).await?;
    if let Some(shown) = &shown {
        started.value.warnings.retain(|warning| !shown.warnings.contains(warning));
    }
    if shown.is_none_or(|shown| shown.checkpoint != started.value.checkpoint) {
        show::go::source(cx.out, &started.value);
    }
    Ok(started)
}

/// None if the answer was no. Each step is a call of its own, so that Ctrl-C starts no later one.
async fn ask_and_start(cx: &mut Context, mut call: Go) -> Result<Option<Reply<Plan>>> {
    call.take_doubtful = true;
    loop {
        let shown = send(cx, &as_dry_run(&call)).await?.value;
        show::go::preview(cx.out, &shown, &call);
        let is_split_next = show::go::is_yet_to_be_split(&shown, &call);
        let question = match is_split_next {
            true => "Have it split? You will see the tasks before any starts.",
            false => "Start?",
        };
        if !ask::confirm(question) {
            return Ok(None);
        }
        match go_on(cx, &mut call, &shown, is_split_next).await {
            Ok(reply) if !is_split_next => return Ok(Some(reply)),
            Ok(split) => {
                let cost =
                    split.value.warnings.iter().filter(|it| it.kind == WarningKind::PlanSplit);
                cost.for_each(|warning| cx.out.note(&warning.message));
            }
            Err(error) if error.kind == ErrorKind::PlanChanged => cx.out.warn(&error.message),
            Err(error) => return Err(error),
        }
        cx.out.line("");
    }
}

/// Runs the preflight if it has not run yet, and then the split or the start.
async fn go_on(
    cx: &mut Context,
    call: &mut Go,
    shown: &Plan,
    only_splits: bool,
) -> Result<Reply<Plan>> {
    if !call.no_preflight && (shown.setup.is_some() || shown.check.is_some()) {
        cx.out.note("Trying the setup and the check in a fresh worktree.");
        let mut trial = as_dry_run(&for_shown(call, shown));
        trial.preflight = true;
        match send(cx, &trial).await {
            Err(error) if error.kind == ErrorKind::PreflightFailed => {
                cx.out.error(&error);
                if !ask::confirm("Go on anyway?") {
                    let hint = "Fix that, and give the command again.";
                    return Err(Error::new(error.kind, "nothing was started", hint));
                }
            }
            tried => drop(tried?),
        }
        call.no_preflight = true;
    }
    if only_splits {
        cx.out
            .note("Ctrl-C leaves the split going, and the next `cwctl go --split` takes its list.");
    }
    let mut next = for_shown(call, shown);
    next.dry_run = only_splits;
    send(cx, &next).await
}
