//! `plan.amend`: gives an open board another plan, setup, check, model or reviewer.

use super::{job::change_job, plan_feedback::take_feedback, plan_start::try_a_task};
use crate::{
    calls::plan_start::checkpoint_with_todo,
    daemon::Daemon,
    jobs::{
        reading::read_tasks,
        staffing::{require_reviewer, reviewer_of},
        todo::ReadAs,
    },
    validate,
    views::{
        View,
        checkpoints::pinned_checkpoint,
        jobs::JobQuery,
        plans::{describe_dry_run, describe_plan},
    },
};
use cwctl_checkpoint::{create::pin_again, verify::is_on_another_branch};
use cwctl_core::{
    environment::Submitter,
    job::{Amendment, Job, JobCommand, Pin, require_amendable},
};
use cwctl_protocol::{
    Result, Sha256,
    checkpoint::{Checkpoint, CheckpointState},
    plan::{AmendPlan, Plan},
    workflow::Reviewing,
};
use cwctl_system::{digest, input};
use std::{path::PathBuf, sync::Arc};

pub async fn amend_plan(
    daemon: &Arc<Daemon>,
    call: AmendPlan,
    submitter: Submitter,
) -> Result<Plan> {
    let job =
        JobQuery::plan(call.plan.clone(), call.caller_dir.clone()).find(&daemon.reader).await?;
    require_amendable(&daemon.view(), &job)?;
    validate::needs("seen", call.seen.is_some(), "from-pr", call.from_pr)?;
    if call.from_pr {
        return take_feedback(daemon, job, call, submitter).await;
    }
    let known = job.policy.reviewer.as_ref().filter(|_| call.review.is_some());
    let asked = Reviewing {
        model: call.review,
        agent: call.review_agent,
        rounds: known.map(|known| known.rounds),
        escalate: known.and_then(|known| known.escalate.clone()),
    };
    if let Some(setup) = &call.setup {
        validate::command("setup", setup)?;
    }
    let check = call.check.map(|check| validate::command("check", &check)).transpose()?;
    let mut amendment = Amendment {
        setup: call.setup,
        check,
        model: call.model,
        thinking: call.thinking,
        reviewer: reviewer_of(asked, false)?,
        ..Amendment::default()
    };
    let mut trial = Job::clone(&job);
    trial.amend(amendment.clone(), 0);

    let (with_options, asking) = (trial.clone(), submitter.clone());
    let read = move |view: &View| {
        let checkpoint = match call.checkpoint.as_str() {
            "" => with_present_files(view, &with_options)?,
            named => checkpoint_with_todo(view, Some(named), call.dry_run)?,
        };
        if checkpoint.state != CheckpointState::Pinned {
            return Ok((checkpoint, None));
        }
        read_tasks(view, &with_options, &checkpoint, ReadAs::List, &asking)
            .map(|reading| (checkpoint, Some(reading)))
    };
    let (checkpoint, reading) = daemon.reader.blocking(read).await?;
    if reading.is_none() {
        amendment.unread = Some(Pin::from(&checkpoint));
        try_a_task(daemon, &trial, checkpoint, false, &submitter).await?;
    } else if amendment.reviewer.is_some() {
        require_reviewer(daemon, &trial, &checkpoint, &submitter).await?;
    }
    amendment.reading = reading;
    if call.dry_run {
        trial.amend(amendment, 0);
        return Ok(describe_dry_run(&daemon.view(), trial, false));
    }
    let stored = daemon.vault.store(submitter).await;
    Ok(describe_plan(
        &change_job(daemon, &job, JobCommand::Amend(Box::new(amendment), stored.reference()))
            .await?,
    ))
}

/// The board's own turn, with its plan and its task list as the user's files have them now.
fn with_present_files(view: &View, job: &Job) -> Result<Checkpoint> {
    let pinned =
        pinned_checkpoint(view, job.the_board().unread.as_ref().unwrap_or(&job.checkpoint))?;
    let has_changed = |path: &Option<PathBuf>, pinned: &Option<Sha256>| {
        let present = path.as_deref().and_then(|path| input::read("the file", path).ok());
        present.zip(pinned.as_ref()).is_some_and(|(bytes, pinned)| digest::of(bytes) != *pinned)
    };
    if (has_changed(&pinned.plan, &pinned.plan_sha256)
        || has_changed(&pinned.todo, &pinned.todo_sha256))
        && !is_on_another_branch(&pinned)
    {
        return pin_again(&view.root, &pinned, pinned.plan.clone(), pinned.todo.clone());
    }
    Ok(pinned)
}
