//! `handoff.start`: refuses what cannot be forked, knows a repeat, and opens a job for the rest.

use super::job::{open_job, rejoin_job, resume_job};
use crate::{
    daemon::Daemon,
    jobs::{
        options::{done_twice, new_branch, new_job, settle_options, stand_in_for_planner},
        staffing::{require_reviewer, reviewer_of},
        steps::settle_fork_point,
    },
    machines::pool,
    settings::Settings,
    specs::{idempotency, prepare, turn::try_a_turn},
    validate,
    views::{
        View,
        checkpoints::usable_checkpoint,
        handoffs::describe_handoff,
        jobs::{JobView, settled},
        runs::status_after_launch,
    },
};
use cwctl_core::{
    environment::Submitter,
    job::{
        Handoff, Job, JobKind, Policy, Repeats, earlier_handoff,
        handoff::{self, only_task},
        repeated_job,
    },
    lease::require_unleased,
};
use cwctl_git::{Git, Repo};
use cwctl_keeper::spec::scope_of;
use cwctl_protocol::{
    Error, Result, Sha256,
    checkpoint::{Checkpoint, CheckpointState},
    handoff::{Context, Execution, Handoff as Described, Implement, Location, Step},
    status::{Mode, Warning, WarningKind},
    workflow::RunOptions,
};
use cwctl_system::{digest, input};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

const TURNS: u32 = 10;
pub const MOST_TURNS: usize = 1000;

pub async fn start_handoff(
    daemon: &Arc<Daemon>,
    call: Implement,
    submitter: Submitter,
) -> Result<Described> {
    let idempotency = idempotency(call.idempotency_key.as_deref(), &call)?;
    let all = daemon.reader.blocking(View::all_jobs).await;
    if let Some(first) = repeated_job(&all, idempotency.as_ref())? {
        return describe_launched(daemon, rejoin_job(daemon, &first, submitter).await?).await;
    }
    let asking = submitter.clone();
    let (job, checkpoint, repeats) =
        daemon.reader.blocking(move |view| draft_handoff(view, call, &asking)).await?;
    let (id, job) = (job.id.clone(), Job { idempotency, ..job });
    let found = match earlier_handoff(&all, &job, &repeats)? {
        Some(earlier) => earlier,
        None => {
            open_job(
                daemon,
                try_handoff(daemon, job, checkpoint, &submitter).await?,
                repeats,
                submitter.clone(),
            )
            .await?
        }
    };
    if found.id == id {
        return describe_launched(daemon, settled(&daemon.reader, &found).await?).await;
    }
    let now = match handoff::is_owned(&found) {
        true => rejoin_job(daemon, &found, submitter).await?,
        false => resume_job(daemon, &found, <_>::default(), submitter).await?,
    };
    let mut described = describe_launched(daemon, now).await?;
    let message =
        "this plan was handed off before, and this is that handoff; --again starts another";
    described.warnings.push(Warning::new(WarningKind::Repeated, message));
    Ok(described)
}

/// Returns once its worker has started, or it is clear that it will not start now.
async fn describe_launched(daemon: &Daemon, now: JobView) -> Result<Described> {
    let going = now.job.going().next().map(|attempt| attempt.run.clone());
    if let Some(run) = going {
        daemon
            .reader
            .leaving
            .run_until_cancelled(status_after_launch(&daemon.reader, &run))
            .await
            .transpose()?;
    }
    Ok(describe_handoff(&settled(&daemon.reader, &now.job).await?))
}

fn draft_handoff(
    view: &View,
    mut call: Implement,
    submitter: &Submitter,
) -> Result<(Job, Checkpoint, Repeats)> {
    if pool::leaves(&call.on)
        && *call.location.get_or_insert(Location::Worktree) != Location::Worktree
    {
        return Err(Error::invalid(
            "another machine cannot work in your checkout",
            "Leave --location out.",
        ));
    }
    let checkpoint = usable_checkpoint(view, call.checkpoint.as_deref())?;
    if !checkpoint.has_conversation() {
        let problem = format!("the checkpoint {} has no conversation to hand over", checkpoint.id);
        return Err(Error::invalid(problem, "Give its task list to `cwctl go`."));
    }
    check_flags(&call)?;
    let mut options = settle_options(call.options())?;
    let has_own_check = call.check.is_some();
    let mut call = call.with_options(options.clone());
    options.mode = call.mode;
    let cwd = input::folder("the cwd", options.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
    if !has_own_check && call.mode != Some(Mode::ReadOnly) {
        options.check = Settings::load(&view.root, &submitter.env, &cwd)?.check;
    }
    if call.location == Some(Location::Worktree) && Repo::top_of(&cwd).is_none() {
        let problem = format!("{} is not in a Git checkout", cwd.display());
        return Err(Error::invalid(problem, "Name one with --cwd, or use --location here."));
    }
    let repeats = Repeats { given: digests_of_fields(&call), again: call.again };
    let location = *call.location.get_or_insert_default();
    let context = *call.context.get_or_insert_default();
    let reviewer = reviewer_of(call.reviewing(), false)?;
    let mut policy = match call.execution.get_or_insert_default() {
        Execution::Goal => Policy::goal(
            call.max_turns.unwrap_or(TURNS),
            options.check.is_some(),
            call.verifier_model.is_some(),
        ),
        _ => Policy::direct(),
    };
    if let Some(reviewer) = reviewer {
        policy.set_reviewer(reviewer);
    }
    call.cwd = Some(cwd.clone());
    let kind = JobKind::Handoff(Box::new(Handoff {
        asked: digests_of_fields(&call),
        location,
        context,
        summary_model: call.summary_model,
        verifier_model: call.verifier_model,
        wanted_branch: call.branch,
        original: checkpoint.plan.as_ref().and_then(|plan| plan.canonicalize().ok()),
        agent: checkpoint.agent.clone(),
        step: Step::Requested,
        ..Handoff::default()
    }));
    let job = Job {
        tasks: only_task(),
        policy,
        ..new_job(&checkpoint, cwd, options, &submitter.env, kind)
    };
    Ok((job, checkpoint, repeats))
}

fn check_flags(call: &Implement) -> Result<()> {
    let is_isolated = call.location.unwrap_or_default() == Location::Worktree;
    let is_summarised = call.context.unwrap_or_default() == Context::Summary;
    let is_goal = call.execution.unwrap_or_default() == Execution::Goal;
    for (field, is_given, needs, is_met) in [
        ("branch", call.branch.is_some(), "location worktree", is_isolated),
        ("base", call.base.is_some(), "location worktree", is_isolated),
        ("setup", call.setup.is_some(), "location worktree", is_isolated),
        ("summaryModel", call.summary_model.is_some(), "context summary", is_summarised),
        ("review", call.review.is_some(), "mode write", call.mode != Some(Mode::ReadOnly)),
        ("maxTurns", call.max_turns.is_some(), "execution goal", is_goal),
        ("verifierModel", call.verifier_model.is_some(), "execution goal", is_goal),
    ] {
        validate::needs(field, is_given, needs, is_met)?;
    }
    validate::within("maxTurns", call.max_turns.unwrap_or(TURNS) as usize, 1..=MOST_TURNS)
}

/// Checks all that can be known now. The fork point of a turn that is pinned is settled too.
async fn try_handoff(
    daemon: &Arc<Daemon>,
    mut job: Job,
    checkpoint: Checkpoint,
    submitter: &Submitter,
) -> Result<Job> {
    require_reviewer(daemon, &job, &checkpoint, submitter).await?;
    let asking = submitter.clone();
    let try_out = move |view: &View| {
        require_unleased(view, &scope_of(&job.cwd), None).map_err(|error| {
            let hint = error.hint.replace(", or --queue on a new run", "");
            error.with_hint(hint)
        })?;
        if let (Some(wanted), Some(top)) =
            (&job.the_handoff().wanted_branch, Repo::top_of(&job.cwd))
        {
            new_branch(&Git::discover(top, &asking.env)?, Some(wanted), "")?;
        }
        job.warn(done_twice(view, &job));
        let mut trial = job.clone();
        if checkpoint.state == CheckpointState::Pinned {
            settle_fork_point(view, &mut job, &checkpoint, &asking)?;
            trial = job.clone();
        } else {
            stand_in_for_planner(Arc::make_mut(&mut trial.options));
        }
        try_a_turn(view, &trial, &checkpoint, &asking).map(|draft| (job, draft))
    };
    let (mut job, draft) = daemon.reader.blocking(try_out).await?;
    let draft = prepare(daemon, Arc::new(submitter.clone()), |_, _| Ok(draft)).await?;
    job.warn(daemon.machines.try_run(&draft.spec, &submitter.env).await?);
    Ok(job)
}

/// Of the fields that say what is wanted, and not who asks or how.
fn digests_of_fields(call: &Implement) -> BTreeMap<String, Sha256> {
    let Value::Object(fields) = json!(call) else { return BTreeMap::new() };
    let is_wanted =
        |name: &str| !["checkpoint", "idempotencyKey", "owner", "again"].contains(&name);
    let given = fields
        .into_iter()
        .filter(|(name, value)| is_wanted(name) && !value.is_null() && *value != false);
    given.map(|(name, value)| (name, digest::of(value.to_string()))).collect()
}
