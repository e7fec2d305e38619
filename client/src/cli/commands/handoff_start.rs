use super::{handoff, submit, wait};
use crate::cli::{
    Context, Exit,
    connection::Reply,
    flags::{Runs, one_of},
    show,
};
use cwctl_protocol::{
    Result, build,
    handoff::{self as api, Execution, HandoffState, Implement, Location, Step, WaitForHandoff},
    status::{Mode, WarningKind},
};

#[derive(clap::Args)]
#[command(
    mut_arg("model", |it| it.help("The model, as `cwctl catalog` lists it [default: the one that wrote the plan]")),
    mut_arg("check", |it| it.help("A shell command that must succeed afterwards; with `--execution goal`, the worker goes on until it does")),
)]
pub struct Arguments {
    /// The checkpoint's id or folder
    checkpoint: String,
    /// In your checkout, or in a new Git worktree [default: here]
    #[arg(long, value_parser = one_of::<Location>(&["here", "worktree"]))]
    location: Option<Location>,
    /// The worktree's new branch [default: cwctl/ID]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// What the fork gets with the plan: the conversation, nothing, or a summary [default: current]
    #[arg(long, value_parser = one_of::<api::Context>(&["current", "fresh", "summary"]))]
    context: Option<api::Context>,
    /// One turn, or turns until the check passes or a verifier agrees [default: direct]
    #[arg(long, value_parser = one_of::<Execution>(&["direct", "goal"]))]
    execution: Option<Execution>,
    /// Whether the fork may write [default: write]
    #[arg(long, value_parser = one_of::<Mode>(&["write", "read-only"]))]
    mode: Option<Mode>,
    /// The most turns of a goal [default: 10]
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    /// Who summarises [default: the model that wrote the plan]
    #[arg(long, value_name = "PROVIDER/ID")]
    summary_model: Option<String>,
    /// Who verifies a goal, even one with a check [default: the goal's model, if it has no check]
    #[arg(long, value_name = "PROVIDER/ID")]
    verifier_model: Option<String>,
    /// Make another fork, though this plan has had one
    #[arg(long)]
    again: bool,
    /// Wait until it is complete, or needs you; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    runs: Runs,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let Arguments {
        location,
        branch,
        context,
        execution,
        mode,
        max_turns,
        summary_model,
        verifier_model,
        again,
        ..
    } = flags;
    let call = build!(Implement {
        location,
        branch,
        context,
        execution,
        mode,
        max_turns,
        summary_model,
        verifier_model,
        again
    });
    let (out, call) = (cx.out, flags.runs.add_to(call, Some(&flags.checkpoint), cx.out)?);
    let Reply { value: begun, raw } = submit::through_restart(cx, &call).await?;
    submit::announce_id(out, &begun.id, flags.wait);
    if !flags.wait {
        out.reply(&raw, || show::handoff::whole(out, &begun));
        let is_going = matches!(begun.state, HandoffState::Preparing | HandoffState::Active);
        return Ok(if is_going { Exit::Done } else { handoff::exit(&begun) });
    }
    if begun.step == Step::Requested {
        submit::warn_of_own_turn(out);
    }
    begun
        .warnings
        .iter()
        .filter(|it| it.kind == WarningKind::Repeated)
        .for_each(|it| out.warn(&it.message));
    let call = |timeout_seconds| {
        build!(WaitForHandoff { handoff: Some(begun.id.clone()), timeout_seconds })
    };
    Ok(handoff::conclude(out, &wait::without_limit(cx, call, |it| it.waiting).await?))
}
