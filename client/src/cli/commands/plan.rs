//! `cwctl plan`: the board.

use super::{diff::print_pages, feedback, submit, wait};
use crate::cli::{
    Context, Exit,
    connection::Reply,
    files::{self, Base},
    flags::{Awaited, Board, Subject},
    output::Output,
    show,
};
use cwctl_protocol::{
    Result, build,
    plan::{
        AmendPlan, ClearPlan, FinishPlan, GetPlan, GetPlanDiff, GetPlanReport, ListPlans,
        PausePlan, Plan, PlanState, Plans, ResumePlan, StopPlan, WaitForPlan,
    },
};
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a board from a checkpoint's task list
    #[command(after_long_help = details!("plan-start"))]
    Start(Box<StartArguments>),
    /// Draw a board, with what to do next
    #[command(visible_alias = "show")]
    Status(Subject),
    /// List the boards, newest first
    List,
    /// Wait until a board needs you (status 3), or has nothing left to do (0)
    #[command(override_usage = "cwctl plan wait [OPTIONS] [SECONDS] [ID]", after_long_help = details!("plan-wait"))]
    Wait {
        #[command(flatten)]
        awaited: Awaited,
        /// While work goes on, pass over the needs that an earlier wait with this cursor gave
        #[arg(long, value_name = "CURSOR")]
        after: Option<u64>,
    },
    /// Show all that a board's branch changes
    Diff {
        #[command(flatten)]
        subject: Subject,
        /// Only the commits and the names of the files
        #[arg(long)]
        stat: bool,
        /// Go on where the page with this cursor ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Print a board's tasks, checks, findings, questions, models, time and cost, as Markdown
    Report(Subject),
    /// Start no more runs; those under way go on
    Pause(Subject),
    /// End a pause or a stop, with your environment, and try again what was held up
    #[command(after_long_help = details!("plan-resume"))]
    Resume {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        limits: crate::cli::flags::AtLimits,
    },
    /// Stop its runs; all work stays
    Stop(Subject),
    /// Give a board a changed plan, setup, check, model or reviewer, and keep its accepted tasks
    #[command(after_long_help = details!("plan-amend"))]
    Amend {
        /// The changed plan's checkpoint [default: the board's own turn, with its files as they are now]
        checkpoint: Option<String>,
        #[command(flatten)]
        subject: Subject,
        /// Another setup for the runs that start from now on; '' for none
        #[arg(long, value_name = "COMMAND")]
        setup: Option<String>,
        /// Another check for them and for the finish; '' for none
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
        /// Another model for them
        #[arg(long, value_name = "PROVIDER/ID")]
        model: Option<String>,
        /// Another thinking level for them
        #[arg(long, value_name = "LEVEL")]
        thinking: Option<String>,
        /// Another reviewer, for each review from now on
        #[arg(long, value_name = "MODEL")]
        review: Option<String>,
        /// That model's agent [default: the workers']
        #[arg(long, value_name = "AGENT")]
        review_agent: Option<String>,
        /// Show its pull request's failed checks and open comments, and make tasks of them
        #[arg(long)]
        from_pr: bool,
        /// With --from-pr and no terminal: the digest of what you were shown
        #[arg(long, value_name = "DIGEST")]
        seen: Option<String>,
        /// Only show what it would become
        #[arg(long)]
        dry_run: bool,
    },
    /// Check the merged tree, land it, tick the boxes and clear the worktrees
    #[command(after_long_help = details!("plan-finish"))]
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
        /// The tip of the board's branch, to land commits that no task made or that its reviewer refused
        #[arg(long, value_name = "COMMIT")]
        reviewed: Option<String>,
        /// Push its branch and open a draft pull request with gh or glab; your own branch does not move
        #[arg(long)]
        pr: bool,
    },
    /// Remove the worktrees and the branches of a finished or stopped board
    #[command(after_long_help = details!("plan-clear"))]
    Clear {
        #[command(flatten)]
        subject: Subject,
        /// Throw away work that is nowhere else [default: it is archived, or its branch stays]
        #[arg(long)]
        discard: bool,
    },
}

#[derive(clap::Args)]
pub struct StartArguments {
    /// The id or folder of a checkpoint that has a task list or a plan
    checkpoint: String,
    #[command(flatten)]
    board: Board,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    let (out, env) = (cx.out, files::environment());
    let reply = match command {
        Command::Start(arguments) => return start(cx, *arguments).await,
        Command::List => {
            let reply = cx.daemon.call(&ListPlans::default()).await?;
            out.reply(&reply.raw, || {
                let Plans { plans, detached, .. } = &reply.value;
                if !plans.is_empty() || detached.is_empty() {
                    show::plan::list(out, plans);
                }
                show::plan::detached(out, detached);
            });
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
        Command::Diff { subject, stat, cursor } => {
            let (plan, caller_dir) = subject.parts();
            let page = |cursor| {
                build!(GetPlanDiff {
                    plan: plan.clone(),
                    caller_dir: caller_dir.clone(),
                    stat,
                    cursor,
                    env: env.clone()
                })
            };
            return print_pages(cx, cursor, page).await.map(|()| Exit::Done);
        }
        Command::Report(subject) => {
            let (plan, caller_dir) = subject.parts();
            let reply = cx.daemon.call(&build!(GetPlanReport { plan, caller_dir })).await?;
            out.reply(&reply.raw, || out.text(&reply.value.text));
            return Ok(Exit::Done);
        }
        Command::Clear { subject, discard } => {
            let (plan, caller_dir) = subject.parts();
            let reply =
                submit::through_restart(cx, &build!(ClearPlan { plan, caller_dir, discard, env }))
                    .await?;
            out.reply(&reply.raw, || show::plan::cleared(out, &reply.value));
            return Ok(Exit::Done);
        }
        Command::Status(subject) => {
            let (plan, caller_dir) = subject.parts();
            cx.daemon.call(&build!(GetPlan { plan, caller_dir })).await?
        }
        Command::Pause(subject) => {
            let (plan, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(PausePlan { plan, caller_dir })).await?
        }
        Command::Resume { subject, limits } => {
            let (plan, caller_dir) = subject.parts();
            let (fallback, resume_at_reset) = (limits.fallback, limits.resume_at_reset);
            let call = build!(ResumePlan { plan, caller_dir, fallback, resume_at_reset, env });
            submit::through_restart(cx, &call).await?
        }
        Command::Stop(subject) => {
            let (plan, caller_dir) = subject.parts();
            submit::through_restart(cx, &build!(StopPlan { plan, caller_dir })).await?
        }
        Command::Amend {
            mut checkpoint,
            mut subject,
            setup,
            check,
            model,
            thinking,
            review,
            review_agent,
            from_pr,
            seen,
            dry_run,
        } => {
            // With no checkpoint, the first word is the board.
            let is_board = |word: &mut String| word.starts_with("p-") && !Path::new(word).exists();
            subject.name = subject.name.or_else(|| checkpoint.take_if(is_board));
            let (plan, caller_dir) = subject.parts();
            let checkpoint = checkpoint.map(|it| Base::here().checkpoint(&it)).unwrap_or_default();
            let call = build!(AmendPlan {
                plan,
                caller_dir,
                checkpoint,
                setup,
                check,
                model,
                thinking,
                review,
                review_agent,
                from_pr,
                seen,
                dry_run,
                env
            });
            if from_pr {
                return feedback::run(cx, call).await;
            }
            submit::through_restart(cx, &call).await?
        }
        Command::Finish { subject, into, check, partial, reviewed, pr } => {
            let (plan, caller_dir) = subject.parts();
            let call =
                build!(FinishPlan { plan, caller_dir, into, check, partial, reviewed, pr, env });
            cx.daemon.persist(None, || call.clone()).await?
        }
    };
    out.reply(&reply.raw, || show::plan::whole(out, &reply.value));
    Ok(Exit::Done)
}

async fn start(
    cx: &mut Context,
    StartArguments { checkpoint, board }: StartArguments,
) -> Result<Exit> {
    let waits = board.wait;
    let call = board.call(Some(&checkpoint), cx.out)?;
    let reply = submit::through_restart(cx, &call).await?;
    if !call.dry_run {
        submit::announce_id(cx.out, &reply.value.id, waits);
    }
    show_or_wait(cx, &reply, waits).await
}

/// For a board that has just started.
pub async fn show_or_wait(cx: &mut Context, reply: &Reply<Plan>, waits: bool) -> Result<Exit> {
    let (out, plan) = (cx.out, &reply.value);
    if !waits {
        out.reply(&reply.raw, || show::plan::whole(out, plan));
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
