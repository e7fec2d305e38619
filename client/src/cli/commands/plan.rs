//! `cwctl plan`: the board.

use super::{submit, wait};
use crate::cli::{
    Context, Exit,
    connection::Reply,
    files::{self, Base},
    flags::{Awaited, Runs, Subject},
    output::Output,
    show,
};
use cwctl_protocol::{
    Result, build,
    plan::{
        AmendPlan, FinishPlan, GetPlan, ListPlans, PausePlan, Plan, PlanState, ResumePlan,
        StartPlan, StopPlan, WaitForPlan,
    },
    workflow::RunOptions,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a board from a checkpoint's todo
    #[command(
        mut_arg("check", |it| it.help("A shell command that must succeed after each task that has none of its own, and on the merged tree")),
        mut_arg("budget_tokens", |it| it.help("Warn at 80% of this many tokens, for all tasks together, and stop at 100%")),
        mut_arg("base", |it| it.help("Where the integration branch starts from [default: HEAD, now]")),
        mut_arg("candidate", |it| it.help("For the tasks that name none [default: the role's, else the first that may take it]")),
    )]
    Start(Box<StartArguments>),
    /// Draw a board, with what to do next
    #[command(visible_alias = "show")]
    Status(Subject),
    /// List the boards, newest first
    List,
    /// Wait until a board needs you (status 3), or every task is integrated (0)
    #[command(override_usage = "cwctl plan wait [OPTIONS] [SECONDS] [ID]")]
    Wait {
        #[command(flatten)]
        awaited: Awaited,
        /// While work goes on, pass over the needs that an earlier wait with this cursor gave
        #[arg(long, value_name = "CURSOR")]
        after: Option<u64>,
    },
    /// Start no more runs; those under way go on
    Pause(Subject),
    /// End a pause or a stop, with your environment, and try again what was held up
    Resume(Subject),
    /// Stop its runs; all work stays
    Stop(Subject),
    /// Move a board to a changed plan, and keep its accepted tasks
    Amend {
        /// The changed plan's checkpoint
        checkpoint: String,
        #[command(flatten)]
        subject: Subject,
        /// Only show what it would become
        #[arg(long)]
        dry_run: bool,
    },
    /// Check the merged tree, land it, tick the boxes and clear the worktrees
    Finish {
        #[command(flatten)]
        subject: Subject,
        /// The branch to land it on [default: the one that it began from]
        #[arg(long, value_name = "BRANCH")]
        into: Option<String>,
        /// In place of the checks of the board and its tasks; '' for none
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
        /// Land the tasks that are integrated, and give up the rest
        #[arg(long)]
        partial: bool,
    },
}

#[derive(clap::Args)]
pub struct StartArguments {
    /// The id or folder of a checkpoint that has a todo
    checkpoint: String,
    /// Only show how the todo is read, and what can run side by side
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Wait until it needs you, or every task is integrated
    #[arg(long)]
    wait: bool,
    /// A new branch to integrate into, which then stays [default: cwctl/ID]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Each task comes after the one above it
    #[arg(long)]
    in_order: bool,
    /// How many tasks go at once [default: the limit on agents]
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// Run unattended: accept work that claims to be ready and passes its check
    #[arg(long)]
    accept_on_check: bool,
    /// How often --accept-on-check retries a task [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    #[command(flatten)]
    runs: Runs,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    let (out, env) = (cx.out, files::environment());
    let reply = match command {
        Command::Start(arguments) => return start(cx, *arguments).await,
        Command::List => {
            let reply = cx.daemon.call(&ListPlans::default()).await?;
            out.reply(&reply.raw, || show::plan::list(out, &reply.value.plans));
            return Ok(Exit::Done);
        }
        Command::Wait { awaited, after } => {
            let (patience, subject) = awaited.parts()?;
            let (plan, caller_dir) = subject.parts();
            let call = |timeout_seconds| {
                build!(WaitForPlan {
                    plan: plan.clone(),
                    caller_dir: caller_dir.clone(),
                    timeout_seconds,
                    after
                })
            };
            return Ok(conclude(out, &wait::within(cx, patience, call).await?));
        }
        Command::Status(subject) => {
            let (plan, caller_dir) = subject.parts();
            cx.daemon.call(&build!(GetPlan { plan, caller_dir })).await?
        }
        Command::Pause(subject) => {
            let (plan, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(PausePlan { plan, caller_dir })).await?
        }
        Command::Resume(subject) => {
            let (plan, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(ResumePlan { plan, caller_dir, env })).await?
        }
        Command::Stop(subject) => {
            let (plan, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(StopPlan { plan, caller_dir })).await?
        }
        Command::Amend { checkpoint, subject, dry_run } => {
            let ((plan, caller_dir), checkpoint) =
                (subject.parts(), Base::here().checkpoint(&checkpoint));
            submit::through_restart(
                cx,
                &build!(AmendPlan { plan, caller_dir, checkpoint, dry_run, env }),
            )
            .await?
        }
        Command::Finish { subject, into, check, partial } => {
            let (plan, caller_dir) = subject.parts();
            let call = build!(FinishPlan { plan, caller_dir, into, check, partial, env });
            cx.daemon.persist(None, || call.clone()).await?
        }
    };
    out.reply(&reply.raw, || show::plan::whole(out, &reply.value));
    Ok(Exit::Done)
}

async fn start(cx: &mut Context, flags: StartArguments) -> Result<Exit> {
    let StartArguments {
        checkpoint,
        dry_run,
        wait,
        branch,
        in_order,
        parallel,
        accept_on_check,
        retries,
        runs,
    } = flags;
    let (out, call) = (
        cx.out,
        build!(StartPlan { dry_run, branch, in_order, parallel, accept_on_check, retries }),
    );
    let Reply { value: plan, raw } =
        submit::through_restart(cx, &call.with_options(runs.of(&checkpoint, out)?)).await?;
    if !dry_run {
        submit::announce_id(out, &plan.id, wait);
    }
    if !wait {
        out.reply(&raw, || show::plan::whole(out, &plan));
        return Ok(Exit::Done);
    }
    if plan.state == PlanState::Pending {
        submit::warn_of_own_turn(out);
    }
    let call =
        |timeout_seconds| build!(WaitForPlan { plan: Some(plan.id.clone()), timeout_seconds });
    Ok(conclude(out, &wait::without_limit(cx, call, |it| it.waiting).await?))
}

fn conclude(out: Output, Reply { value: plan, raw }: &Reply<Plan>) -> Exit {
    out.reply(raw, || {
        show::plan::whole(out, plan);
        show::plan::further_wait(out, plan);
    });
    match plan.state {
        _ if plan.waiting => Exit::Expired,
        PlanState::Stopped => Exit::EndedBadly,
        PlanState::Ready | PlanState::Finished if plan.attention.is_empty() => Exit::Done,
        _ => Exit::NeedsAttention,
    }
}
