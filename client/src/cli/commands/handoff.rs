//! `cwctl handoff`: one worker for a whole plan.

use super::{handoff_start, submit, wait};
use crate::cli::{
    Context, Exit,
    connection::Reply,
    files,
    flags::{Awaited, Spending, Subject},
    output::Output,
    show,
};
use cwctl_protocol::{
    Error, Result, build,
    handoff::{
        GetHandoff, Handoff, HandoffState, ListHandoffs, PauseHandoff, ResumeHandoff,
        SetGoalBudget, StopHandoff, WaitForHandoff,
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a whole plan to one worker
    #[command(after_long_help = details!("handoff-start"))]
    Start(Box<handoff_start::Arguments>),
    /// Show where a handoff stands
    #[command(visible_alias = "show")]
    Status(Subject),
    /// List the handoffs, newest first
    List,
    /// Wait until a handoff is complete (status 0), has failed (1) or needs you (3)
    #[command(override_usage = "cwctl handoff wait [OPTIONS] [SECONDS] [ID]")]
    Wait(Awaited),
    /// Start no more turns; the one under way goes on
    Pause(Subject),
    /// Go on from whatever held a handoff up, with your environment
    Resume {
        #[command(flatten)]
        subject: Subject,
        /// A note for its next turn
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        /// A new limit on all its turns
        #[arg(long, value_name = "N")]
        max_turns: Option<u32>,
    },
    /// Change the budget of a handoff with `--execution goal`; one that had spent it goes on
    Budget {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        spending: Spending,
    },
    /// End a handoff for good; all work stays
    Stop(Subject),
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    let out = cx.out;
    let reply = match command {
        Command::Start(arguments) => return handoff_start::run(cx, *arguments).await,
        Command::List => {
            let reply = cx.daemon.call(&ListHandoffs::default()).await?;
            out.reply(&reply.raw, || show::handoff::list(out, &reply.value.handoffs));
            return Ok(Exit::Done);
        }
        Command::Wait(awaited) => {
            let (patience, subject) = awaited.parts()?;
            let (handoff, caller_dir) = subject.parts();
            let call = |timeout_seconds| {
                build!(WaitForHandoff {
                    handoff: handoff.clone(),
                    caller_dir: caller_dir.clone(),
                    timeout_seconds
                })
            };
            return Ok(conclude(out, &wait::within(cx, patience, call).await?));
        }
        Command::Status(subject) => status(cx, &subject).await?,
        Command::Pause(subject) => {
            let (handoff, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(PauseHandoff { handoff, caller_dir })).await?
        }
        Command::Resume { subject, note, max_turns } => {
            let ((handoff, caller_dir), env) = (subject.parts(), files::environment());
            cx.daemon
                .call(&build!(ResumeHandoff { handoff, caller_dir, note, max_turns, env }))
                .await?
        }
        Command::Budget { spending, .. } if spending == Spending::default() => {
            return Err(Error::invalid(
                "no budget was given",
                "As in --budget-usd 20, or --budget '{}' for none.",
            ));
        }
        Command::Budget { subject, spending } => {
            let Handoff { id, budget, .. } = status(cx, &subject).await?.value;
            let budget = spending.over(budget)?.unwrap_or_default();
            submit::through_restart(cx, &build!(SetGoalBudget { handoff: Some(id), budget }))
                .await?
        }
        Command::Stop(subject) => {
            let (handoff, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(StopHandoff { handoff, caller_dir })).await?
        }
    };
    out.reply(&reply.raw, || show::handoff::whole(out, &reply.value));
    Ok(Exit::Done)
}

async fn status(cx: &mut Context, subject: &Subject) -> Result<Reply<Handoff>> {
    let (handoff, caller_dir) = subject.parts();
    cx.daemon.call(&build!(GetHandoff { handoff, caller_dir })).await
}

pub fn conclude(out: Output, Reply { value: handoff, raw }: &Reply<Handoff>) -> Exit {
    out.reply(raw, || show::handoff::whole(out, handoff));
    exit(handoff)
}

pub fn exit(handoff: &Handoff) -> Exit {
    match handoff.state {
        _ if handoff.waiting => Exit::Expired,
        HandoffState::Complete => Exit::Done,
        HandoffState::Failed | HandoffState::Stopped => Exit::EndedBadly,
        _ => Exit::NeedsAttention,
    }
}
