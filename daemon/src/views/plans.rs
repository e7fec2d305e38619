//! A board, as the API gives it.

use super::{
    Reader, View,
    jobs::{JobQuery, JobView, LISTED, await_job},
    warnings::current_warnings,
};
use crate::machines::detached::detached_plans;
use cwctl_core::job::{
    Attempt, Job, JobState, Task, Worker,
    board::{summary_part, task_state},
    merge_queue::{merged_check, why_waiting},
    reviews::LAST_REVIEW,
};
use cwctl_core::queue::Limit;
use cwctl_protocol::{
    Result, build,
    plan::{self, Plan, PlanState, Plans, TaskState, WaitForPlan},
    reviewer::Review,
    status::{State as RunState, Usage},
    text::count,
};
use std::sync::Arc;

pub async fn plan_status(reader: &Reader, query: JobQuery) -> Result<Plan> {
    let job = query.find(reader).await?;
    Ok(describe_plan(&JobView::of(&reader.view(), &job)))
}

/// Blocks.
pub fn list_plans(view: &View) -> Plans {
    let boards = view.all_jobs().into_iter().filter(|job| job.board().is_some()).take(LISTED);
    let plans = boards.map(|job| describe_plan(&JobView::exactly(view, job))).collect();
    build!(Plans { plans, detached: detached_plans(&view.root) })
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
    let into =
        shlex::try_quote(board.target_branch.as_deref().unwrap_or("BRANCH")).unwrap_or_default();
    let land = format!("{} --into {into}", job.command("finish"));
    let next_action = match (state, survey.needs.first()) {
        (PlanState::Finished, _) if board.can_reopen() && board.pull_request.is_none() => {
            Some(format!("{}, then {land}", job.command("diff")))
        }
        (PlanState::Finished, _) => None,
        (_, Some(need)) => Some(need.action.to_string()),
        (PlanState::Ready, _) if board.ends_in.is_none() && board.pull_request.is_some() => {
            Some(format!("{} --pr", job.command("finish")))
        }
        (PlanState::Ready, _) if board.ends_in.is_none() => Some(land),
        (PlanState::Ready, _) if survey.next.is_none() => Some(job.command("finish")),
        (PlanState::Stopped | PlanState::Paused, _) => Some(job.command("resume")),
        (PlanState::Pending, _) => {
            Some(format!("end that turn if it is yours; then {}", job.command("wait")))
        }
        _ => Some(job.command("wait")),
    };
    build!(Plan {
        id: job.id.clone(),
        title: board.title.clone(),
        model: model_of(job),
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
        on: job.options.on.clone().unwrap_or_default(),
        reviewer: job.policy.reviewer.clone(),
        review: last_review(view, job),
        ends_in: board.ends_in,
        activity: activity(view, job),
        pull_request: board.pull_request.clone(),
        review_usage: job.review_usage(),
        tasks: job.tasks.iter().map(|task| describe_task(now, task)).collect(),
        attention: now.attention(),
        next_action,
        usage: job.usage(),
        budget: now.budget(),
        landed: board
            .finish
            .as_ref()
            .filter(|finish| finish.has_landed)
            .map(|finish| finish.landing.clone()),
        warnings: current_warnings(now),
        created_at: job.created_at,
        cursor: view.seq,
    })
}

fn describe_task(JobView { view, job, survey }: &JobView, task: &Task) -> plan::Task {
    let attempt = task.attempt(job);
    let needs_user =
        || survey.is_over || survey.needs.iter().any(|need| need.task.as_ref() == Some(&task.id));
    let latest = attempt.and_then(|attempt| view.runs.get(&attempt.run.number()));
    let state = match task_state(job, task) {
        _ if attempt.is_some_and(|attempt| attempt.state == RunState::Unreachable) => {
            TaskState::Unreachable
        }
        TaskState::Review if job.policy.reviewer.is_some() && !needs_user() => TaskState::Reviewing,
        state => state,
    };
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
        state,
        run: attempt.map(|attempt| attempt.run.clone()),
        machine: latest.filter(|run| !run.has_ended()).and_then(|run| run.status.machine.clone()),
        pause: latest.and_then(|run| run.status.pause.clone()),
        attempts: task.entries(job).map(|(_, attempt)| attempt.number).sum(),
        models: task.workers.iter().map(|worker| name_of(job, worker)).collect(),
        test_first: task.is_test_first,
        usage: usage_of(task.entries(job).map(|(_, attempt)| attempt)),
        review_usage: usage_of(task.reviews(job)),
        commit: attempt.and_then(|attempt| attempt.commit.clone()),
    })
}

fn model_of(job: &Job) -> Option<String> {
    let model = job.options.model.as_ref()?;
    Some(
        job.options
            .provider
            .as_ref()
            .map_or(model.clone(), |provider| format!("{provider}/{model}")),
    )
}

fn name_of(job: &Job, Worker { agent, model }: &Worker) -> String {
    let model = model.clone().or_else(|| model_of(job)).unwrap_or("the board's model".to_owned());
    agent.as_ref().map_or(model.clone(), |agent| format!("{agent}:{model}"))
}

/// With all that came before each of them.
pub(super) fn usage_of<'a>(attempts: impl Iterator<Item = &'a Attempt>) -> Usage {
    let mut sum = Usage::default();
    attempts.for_each(|attempt| sum += &attempt.total_usage());
    sum
}

pub fn last_review(view: &View, job: &Job) -> Option<Review> {
    let run = &job.attempts.get(LAST_REVIEW)?.run;
    let mut review = view.run(run).ok()?.status.review.clone()?;
    let is_later = |task: &&Task| {
        task.is_complete(job) && task.attempt(job).is_some_and(|it| it.run.number() > run.number())
    };
    review.later_tasks = job.tasks.iter().filter(is_later).map(|task| task.id.clone()).collect();
    Some(review)
}

fn activity(view: &View, job: &Job) -> Vec<String> {
    let board = job.the_board();
    let going = |what: String, run: Option<&Attempt>| {
        run.filter(|run| !run.state.has_ended()).map(|run| format!("{what}, as run {}", run.run))
    };
    let landing = match board.merges.last().filter(|_| board.finish.is_none()) {
        Some(merge) => format!("its merge with {} is being checked", merge.name),
        None => "the merged tree is being checked".to_owned(),
    };
    let mut lines = Vec::from_iter([
        going(
            "the conversation is being summarised".to_owned(),
            job.attempts.get(&summary_part(job)),
        ),
        going(landing, board.landing().and_then(|landing| landing.check_attempt(job))),
        going("the whole branch is being reviewed".to_owned(), job.attempts.get(LAST_REVIEW)),
    ]);
    for task in job.tasks.iter().filter(|task| !task.is_complete(job)) {
        lines.extend(
            task.reviews(job)
                .map(|review| going(format!("{} is being reviewed", task.id), Some(review))),
        );
        if let Some((part, attempt)) = task.winner(job) {
            lines.push(going(
                format!("{} is being checked on the merged tree", task.id),
                merged_check(job, &part, attempt),
            ));
            lines.push(why_waiting(job, task).map(|reason| format!("{} {reason}", task.id)));
        }
    }
    for attempt in job.attempts.values().filter(|attempt| !attempt.state.has_ended()) {
        let run = view.runs.get(&attempt.run.number());
        let wait = run.and_then(|run| run.awaits_machine.as_ref());
        let behind_refusal = run.filter(|run| run.awaits_slot == Some(Limit::Refusing));
        let reason = wait
            .map(|wait| wait.message())
            .or(behind_refusal.and_then(|run| run.status.held.as_deref()));
        lines.push(reason.map(|reason| format!("run {}: {reason}", attempt.run)));
    }
    lines.into_iter().flatten().collect()
}

/// How far a board has come, or where its work is.
pub(super) fn outcome_of(job: &Job) -> String {
    let board = job.the_board();
    let own = job.tasks.iter().filter(|task| !task.is_ticked);
    let done = own.clone().filter(|task| task.is_complete(job)).count();
    let tasks = format!("{done} of {}", count(own.count(), "task", "tasks"));
    match (board.finish.as_ref().filter(|finish| finish.has_landed), &board.pull_request) {
        (Some(finish), Some(address)) if finish.ends_in.is_some() => {
            format!("{tasks} in the pull request {address}")
        }
        (Some(finish), _) if finish.ends_in.is_some() => {
            format!("{tasks} on its branch {}", board.branch)
        }
        (Some(finish), _) => format!("{tasks} landed on {}", finish.landing.branch),
        (None, _) => format!("{tasks} integrated"),
    }
}
