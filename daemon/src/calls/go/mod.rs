//! `plan.go`: finds a plan, pins it, tries the setup and the check, and starts its board.
//!
//! It keeps no record of its own, and is safe to repeat. Its checkpoint's id follows from the content,
//! and its preflight and its split are runs with idempotency keys.

mod earlier;
mod find;
mod preflight;
mod split;

use self::{
    find::Found,
    preflight::{may_hooks_lack_packages, run_preflights},
    split::{SplitList, with_split_list, write_split_list},
};
use super::{
    checkpoint::await_pending,
    plan_start::{draft_board, open_board, repeated_board},
};
use crate::{
    calls::go::find::find_plan,
    daemon::Daemon,
    jobs::todo::{self, ReadAs},
    machines::detached,
    settings::Settings,
    specs::idempotency,
    views::{View, plans::describe_dry_run},
};
use cwctl_checkpoint::{PLAN, proposal::last_reply};
use cwctl_core::{environment::Submitter, job::Job};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, build,
    checkpoint::Checkpoint,
    go::{Go, PlanSource},
    plan::Plan,
    status::{Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::{blocking, input, root::Root};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

const OPENING_LINES: usize = 4;

pub async fn go(
    daemon: &Arc<Daemon>,
    call: Go,
    submitter: Submitter,
    caller: Option<i32>,
    caller_gone: CancellationToken,
) -> Result<Plan> {
    let idempotency = idempotency(call.idempotency_key.as_deref(), &call)?;
    if let Some(first) =
        repeated_board(daemon, idempotency.clone().filter(|_| !call.dry_run), &submitter).await?
    {
        return Ok(first);
    }
    let (asked, env) = (call.clone(), submitter.env.clone());
    let Found { mut checkpoint, pending, mut warnings } =
        daemon.reader.blocking(move |view| find_plan(view, &asked, &env, caller)).await?;
    let mut unwritten = None;
    if call.split {
        let plan = checkpoint.clone();
        let list = daemon.reader.blocking(move |view| SplitList::of(&view.root, &plan)).await?;
        match list.is_written() {
            true => checkpoint = with_split_list(daemon, &checkpoint, &list).await?,
            false => unwritten = Some(list),
        }
    }
    // What the fork is to rewrite need not be a list that can be read.
    let read_as = if unwritten.is_some() { ReadAs::OneTask } else { ReadAs::List };
    let mut job =
        draft_board(daemon, call.board(), checkpoint.clone(), read_as, &submitter).await?;
    if pending.is_some() && checkpoint.todo.is_some() {
        // The file is pinned when the turn ends. A mistake in it is better found now.
        let (plan, order, env) = (checkpoint.clone(), job.the_board().order, submitter.env.clone());
        blocking(move || todo::read(&plan, order, &env)).await?;
    }
    let (board, env) = (job.clone(), submitter.env.clone());
    let (setup, tries_hooks) =
        daemon.reader.blocking(move |view| what_to_try(&view.root, &board, &env)).await?;
    // Whoever presses Ctrl-C during one of the long steps means the next not to be paid for.
    let require_caller = || match caller_gone.is_cancelled() {
        true => Err(Error::new(ErrorKind::WrongState, "the caller has left", "Call again.")),
        false => Ok(()),
    };
    let has_commands = setup.is_some() || job.options.check.is_some() || tries_hooks;
    let mut preflight_run = None;
    if has_commands && (call.preflight || !call.dry_run) && !call.no_preflight {
        preflight_run =
            run_preflights(daemon, &job, tries_hooks, idempotency.as_ref(), &submitter).await?;
        require_caller()?;
    }
    if let Some(list) = unwritten.filter(|_| !(call.dry_run && call.spend_nothing)) {
        warnings.push(write_split_list(daemon, &list, &checkpoint, &job, &submitter).await?);
        require_caller()?;
        checkpoint = with_split_list(daemon, &checkpoint, &list).await?;
        job =
            draft_board(daemon, call.board(), checkpoint.clone(), ReadAs::List, &submitter).await?;
    }
    if !checkpoint.has_conversation() {
        let message = "there is no conversation, so the workers start fresh and know only the list";
        warnings.push(Warning::new(WarningKind::NoConversation, message));
    }
    job.warn(warnings);
    let mut plan = if call.dry_run {
        describe_dry_run(&daemon.view(), job, true)
    } else if call.detach {
        detached::hand_over(daemon, job, call.board(), submitter).await?
    } else {
        if let Some(pending) = pending {
            await_pending(daemon, pending).await?;
        }
        open_board(daemon, job, idempotency, submitter).await?
    };
    plan.setup = setup;
    plan.source = Some(
        daemon.reader.blocking(move |view| describe_source(view, &checkpoint, preflight_run)).await,
    );
    Ok(plan)
}

/// The setup, which is the board's own or else that of the settings, and whether to try the commit hooks.
fn what_to_try(root: &Root, job: &Job, env: &Environment) -> Result<(Option<String>, bool)> {
    let setup = match job.options.setup {
        Some(_) => job.own_setup(),
        None => Settings::load(root, env, &job.cwd)?.worktree.setup,
    };
    let tries_hooks =
        setup.is_none() && may_hooks_lack_packages(root, &job.the_board().repo.read()?, env)?;
    Ok((setup, tries_hooks))
}

/// Blocks.
fn describe_source(
    view: &View,
    checkpoint: &Checkpoint,
    preflight_run: Option<RunId>,
) -> PlanSource {
    let text = match checkpoint.plan_sha256.is_some() && checkpoint.plan.is_none() {
        true => input::read_text("the plan", &checkpoint.dir.join(PLAN)).ok(),
        false => last_reply(checkpoint).ok().map(|reply| reply.text),
    };
    let lines = text.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty());
    build!(PlanSource {
        agent: checkpoint.agent.clone(),
        session: checkpoint.has_conversation().then(|| checkpoint.source.clone()),
        entry: checkpoint.entry.clone(),
        time: checkpoint.entry_timestamp,
        is_proposal: checkpoint.proposal.is_some(),
        opening: lines.take(OPENING_LINES).map(|line| excerpt(line, 200)).collect(),
        said_after: checkpoint.said_after.clone(),
        file: checkpoint.todo.clone(),
        is_split: SplitList::is_in(&view.root, checkpoint),
        preflight_run,
    })
}
