//! A board, as the API gives it.

use super::{
    Reader, View,
    jobs::{JobQuery, JobView, LISTED, await_job},
};
use cwctl_core::job::{Attempt, Job, JobState, Task, board::task_state};
use cwctl_protocol::{
    Result, build,
    plan::{self, Plan, PlanState, Plans, WaitForPlan},
};
use std::sync::Arc;

pub async fn plan_status(reader: &Reader, query: JobQuery) -> Result<Plan> {
    let job = query.find(reader).await?;
    Ok(describe_plan(&JobView::of(&reader.view(), &job)))
}

/// Blocks.
pub fn list_plans(view: &View) -> Plans {
    let boards = view.all_jobs().into_iter().filter(|job| job.board().is_some()).take(LISTED);
    build!(Plans { plans: boards.map(|job| describe_plan(&JobView::exactly(view, job))).collect() })
}

pub async fn wait_for_plan(reader: &Reader, call: WaitForPlan) -> Result<Plan> {
    let query = JobQuery::plan(call.plan, call.caller_dir);
    let (now, has_expired) = await_job(reader, query, call.timeout_seconds, call.after).await?;
    let mut plan = describe_plan(&now);
    plan.waiting = has_expired;
    Ok(plan)
}

/// For a board as it would be. One that `is_new` has no id and no branch yet.
pub fn describe_dry_run(view: &View, job: Job, is_new: bool) -> Plan {
    let is_branch_named = job.the_board().is_branch_named;
    let mut plan = describe_plan(&JobView::exactly(view, Arc::new(job)));
    plan.state = PlanState::DryRun;
    plan.next_action = None;
    plan.attention.clear();
    if is_new {
        plan.id.clear();
        plan.branch.retain(|_| is_branch_named);
    }
    plan
}

pub fn describe_plan(now: &JobView) -> Plan {
    let JobView { view, job, survey } = now;
    let (board, options) = (job.the_board(), &job.options);
    let state = match survey.state {
        JobState::Board(state) => state,
        JobState::Handoff(_) => PlanState::default(),
    };
    let next_action = match (state, survey.needs.first()) {
        (PlanState::Finished, _) => None,
        (_, Some(need)) => Some(need.action.to_string()),
        (PlanState::Ready, _) => {
            let into = board.target_branch.as_deref().unwrap_or("BRANCH");
            Some(format!(
                "{} --into {}",
                job.command("finish"),
                shlex::try_quote(into).unwrap_or_default()
            ))
        }
        (PlanState::Stopped | PlanState::Paused, _) => Some(job.command("resume")),
        (PlanState::Pending, _) => {
            Some(format!("end that turn if it is yours; then {}", job.command("wait")))
        }
        _ => Some(job.command("wait")),
    };
    build!(Plan {
        id: job.id.clone(),
        title: board.title.clone(),
        model: options.model.as_ref().map(|model| match &options.provider {
            Some(provider) => format!("{provider}/{model}"),
            None => model.clone(),
        }),
        thinking: options.thinking.clone(),
        fallback: options.fallback.clone(),
        resume_at_reset: options.resume_at_reset,
        setup: job.own_setup(),
        check: options.check.clone(),
        state,
        checkpoint: job.checkpoint.id.clone(),
        cwd: job.cwd.clone(),
        owner: options.owner.clone(),
        branch: board.branch.clone(),
        base_revision: board.base_revision.clone(),
        target_branch: board.target_branch.clone(),
        accept_on_check: !job.policy.waits_for_person(),
        retries: job.policy.attempts - 1,
        parallel: job.policy.parallel,
        tasks: job.tasks.iter().map(|task| describe_task(view, job, task)).collect(),
        attention: now.attention(),
        next_action,
        usage: job.usage(),
        budget: now.budget(),
        landed: board
            .finish
            .as_ref()
            .filter(|finish| finish.has_landed)
            .map(|finish| finish.landing.clone()),
        warnings: job.warnings.clone(),
        created_at: job.created_at,
        cursor: view.seq,
    })
}

fn describe_task(view: &View, job: &Job, task: &Task) -> plan::Task {
    let attempt = task.attempt(job);
    build!(plan::Task {
        id: task.id.clone(),
        title: task.title.clone(),
        line: task.line,
        after: task.after.iter().map(|&place| job.tasks[place].id.clone()).collect(),
        wave: task.wave,
        role: task.role.clone(),
        candidate: task.candidate.clone(),
        owned_files: task.files.clone(),
        check: task.check.clone(),
        state: task_state(job, task),
        run: attempt.map(|attempt| attempt.run.clone()),
        pause: attempt.and_then(|attempt| view
            .runs
            .get(&attempt.run.number())?
            .status
            .pause
            .clone()),
        attempts: attempt.map_or(0, |attempt| attempt.number),
        usage: attempt.map(Attempt::total_usage).unwrap_or_default(),
        commit: attempt.and_then(|attempt| attempt.commit.clone()),
    })
}
