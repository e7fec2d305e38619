//! `plan.start`: checks all that a board's first task will need, and opens the board.

use super::job::{open_job, rejoin_job};
use crate::{
    daemon::Daemon,
    forge::try_forge,
    jobs::{
        options::{
            done_twice, new_branch, new_job, settle_options, stand_in_for_planner, unseen_by_tasks,
        },
        reading::read_tasks,
        staffing::{require_reviewer, reviewer_of, workers_of},
        todo::{self, ReadAs},
    },
    machines::{detached, pool as machines},
    settings::Settings,
    specs::{
        fork::draft_fork,
        idempotency, pool, prepare,
        task::{task_options, task_origin},
    },
    validate,
    views::{
        View,
        checkpoints::usable_checkpoint,
        jobs::settled,
        plans::{describe_dry_run, describe_plan},
    },
};
use cwctl_checkpoint::checklist::{Form, Staffing};
use cwctl_core::{
    Opaque,
    environment::Submitter,
    job::{
        Board, Job, JobKind, Policy, Repeats, Task, TaskOrder, Worker, repeated_job, require_alone,
    },
    run::Idempotency,
};
use cwctl_git::{Git, Repo};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    plan::{EndsIn, Plan, StartPlan},
    run::Start,
    status::{Warning, WarningKind},
    workflow::RunOptions,
};
use cwctl_system::input;
use cwctl_worktree::reserve::{Reservation, Wish};
use std::sync::Arc;

const RETRIES: u32 = 2;
const MOST_RETRIES: u32 = 20;

pub async fn start_plan(
    daemon: &Arc<Daemon>,
    call: StartPlan,
    submitter: Submitter,
) -> Result<Plan> {
    let idempotency =
        idempotency(call.idempotency_key.as_deref().filter(|_| !call.dry_run), &call)?;
    if let Some(first) = repeated_board(daemon, idempotency.clone(), &submitter).await? {
        return Ok(first);
    }
    let (reference, is_dry) = (call.checkpoint.clone(), call.dry_run);
    let checkpoint = daemon
        .reader
        .blocking(move |view| checkpoint_with_todo(view, reference.as_deref(), is_dry))
        .await?;
    let job = draft_board(daemon, call.clone(), checkpoint, ReadAs::List, &submitter).await?;
    if is_dry {
        return Ok(describe_dry_run(&daemon.view(), job, true));
    }
    match call.detach {
        true => detached::hand_over(daemon, job, call, submitter).await,
        false => open_board(daemon, job, idempotency, submitter).await,
    }
}

/// The board that this key has already started.
pub async fn repeated_board(
    daemon: &Daemon,
    idempotency: Option<Idempotency>,
    submitter: &Submitter,
) -> Result<Option<Plan>> {
    let first = daemon
        .reader
        .blocking(move |view| repeated_job(&view.all_jobs(), idempotency.as_ref()))
        .await?;
    let Some(first) = first else { return Ok(None) };
    Ok(Some(describe_plan(&rejoin_job(daemon, &first, submitter.clone()).await?)))
}

/// A dry run ends here, so all that could refuse the start is found here.
pub async fn draft_board(
    daemon: &Arc<Daemon>,
    call: StartPlan,
    checkpoint: Checkpoint,
    read_as: ReadAs,
    submitter: &Submitter,
) -> Result<Job> {
    let (asking, pinned, is_unattended) = (submitter.clone(), checkpoint.clone(), call.unattended);
    let names_model = call.model.is_some();
    let mut job = daemon
        .reader
        .blocking(move |view| new_board(view, &call, &pinned, read_as, &asking))
        .await?;
    let warnings = try_a_task(daemon, &job, checkpoint, names_model, submitter).await?;
    let unpriced = warnings.iter().find(|warning| warning.kind == WarningKind::BudgetUnpriced);
    if let Some(unpriced) = unpriced.filter(|_| is_unattended) {
        let hint = "An unattended board needs a budget that can stop it. Add --budget-tokens N.";
        return Err(Error::invalid(unpriced.message.clone(), hint));
    }
    job.warn(warnings);
    if job.the_board().ends_in == Some(EndsIn::PullRequest) {
        job.warn(try_forge(&job, &submitter.env).await?);
    }
    require_alone(&daemon.view(), &job)?;
    Ok(job)
}

pub async fn open_board(
    daemon: &Daemon,
    job: Job,
    idempotency: Option<Idempotency>,
    submitter: Submitter,
) -> Result<Plan> {
    let job = open_job(daemon, Job { idempotency, ..job }, Repeats::default(), submitter).await?;
    Ok(describe_plan(&settled(&daemon.reader, &job).await?))
}

fn new_board(
    view: &View,
    call: &StartPlan,
    checkpoint: &Checkpoint,
    read_as: ReadAs,
    submitter: &Submitter,
) -> Result<Job> {
    check_flags(call)?;
    let mut options = settle_options(call.options())?;
    let cwd = input::folder("the cwd", options.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
    if Repo::top_of(&cwd).is_none() {
        let problem = format!(
            "{} is not in a Git checkout, and a board's tasks need worktrees",
            cwd.display()
        );
        return Err(Error::invalid(problem, "Name one with --cwd, or use `cwctl handoff start`."));
    }
    if call.check.is_none() {
        options.check = Settings::load(&view.root, &submitter.env, &cwd)?.check;
    }
    let base = options.base.take();
    let wish = Wish { cwd: &cwd, base: base.as_deref(), carry: false, place: None };
    let tree = Reservation::new(&view.root, &wish, &submitter.env)?.planned().clone();
    let git = Git::new(tree.parent.clone(), &submitter.env)?;
    let board = Board {
        repo: Opaque::of(&tree.parent),
        form: Opaque::of(&Form::default()),
        is_branch_named: call.branch.is_some(),
        base_revision: tree.info.base_revision,
        follows_target: tree.began_on_target && tree.info.target_branch.is_some(),
        target_branch: tree.info.target_branch,
        workers: workers_of(&Staffing {
            attempts: call.attempts,
            models: call.attempt_models.clone().unwrap_or_default(),
            agent: None,
        })?,
        ends_in: match (call.pr, call.unattended) {
            (true, _) => Some(EndsIn::PullRequest),
            (false, true) => Some(EndsIn::Branch),
            (false, false) => None,
        },
        began_on_target: tree.began_on_target,
        order: match (call.in_order, call.side_by_side) {
            (true, _) => TaskOrder::Strict,
            (false, true) => TaskOrder::SideBySide,
            (false, false) => TaskOrder::Written,
        },
        unread: Some(checkpoint.into()),
        ..Board::default()
    };
    let mut job =
        new_job(checkpoint, cwd, options, &submitter.env, JobKind::Board(Box::new(board)));
    let parallel = call.parallel.or(slots_of_pool(view, &job, &submitter.env)?);
    job.policy = match call.accept_on_check || call.unattended {
        true => Policy::unattended(call.retries.unwrap_or(RETRIES), parallel),
        false => Policy::attended(parallel),
    };
    if let Some(mut reviewer) = reviewer_of(call.reviewing(), call.unattended)? {
        // With no planner, the workers' own model reviews.
        reviewer.model =
            reviewer.model.or(job.options.model.clone().filter(|_| !checkpoint.has_conversation()));
        job.policy.set_reviewer(reviewer);
    }
    job.the_board_mut().branch = new_branch(&git, call.branch.as_deref(), &job.id)?;
    job.warn(unseen_by_tasks(&git, checkpoint)?);
    job.warn(done_twice(view, &job));
    if checkpoint.state == CheckpointState::Pinned {
        job.adopt(read_tasks(view, &job, checkpoint, read_as, submitter)?);
        require_open_task(&job, checkpoint)?;
    }
    detached::require_no_twin(&view.root, &job)?;
    if call.detach {
        detached::require_detachable(&view.root, &job, checkpoint, &git, &submitter.env)?;
    }
    Ok(job)
}

/// None for a board whose tasks stay on this machine.
fn slots_of_pool(view: &View, job: &Job, env: &Environment) -> Result<Option<usize>> {
    let Some(on) = job.options.on.as_ref().filter(|_| machines::leaves(&job.options.on)) else {
        return Ok(None);
    };
    let placement =
        machines::placement(&Settings::load(&view.root, env, &job.cwd)?.machines, on, None, env)?;
    let places = placement.iter().flat_map(machines::places);
    Ok(Some(places.map(|place| place.slots.unwrap_or(view.limits.agents)).sum()))
}

pub fn checkpoint_with_todo(
    view: &View,
    reference: Option<&str>,
    is_dry: bool,
) -> Result<Checkpoint> {
    let checkpoint = usable_checkpoint(view, reference)?;
    todo::require(&checkpoint)?;
    if is_dry && checkpoint.state == CheckpointState::Pending {
        let problem =
            format!("the task list of {} is pinned only once its turn completes", checkpoint.id);
        return Err(Error::new(
            ErrorKind::NotACompletedTurn,
            problem,
            "For a dry run, pin it with an earlier turn.",
        ));
    }
    Ok(checkpoint)
}

/// Refuses a wrong option or a missing agent now, so that it does not hold the board up later.
/// `names_model` says whether the user chose the board's model.
pub async fn try_a_task(
    daemon: &Arc<Daemon>,
    job: &Job,
    checkpoint: Checkpoint,
    names_model: bool,
    submitter: &Submitter,
) -> Result<Vec<Warning>> {
    let mut specs = Vec::from_iter(require_reviewer(daemon, job, &checkpoint, submitter).await?);
    let is_named = job.policy.reviewer.as_ref().is_some_and(|reviewer| reviewer.model.is_some());
    let mut misspelt = Vec::new();
    if let Some(reviewer) = specs.first().filter(|_| is_named) {
        let kind = WarningKind::ReviewerUnknown;
        misspelt.extend(pool::misspelt_model(reviewer, kind, &submitter.env).await);
    }
    for mut start in starts_to_try(job) {
        // The planner's own model has answered already.
        let is_named = start.model.is_some() && (names_model || start.model != job.options.model);
        start.base = Some(job.the_board().base_revision.to_string());
        start.candidate =
            start.candidate.or(job.options.candidate.clone().filter(|_| start.pool.is_some()));
        if checkpoint.state == CheckpointState::Pending {
            stand_in_for_planner(&mut start);
        }
        let checkpoint = checkpoint.clone();
        let draft_run = move |view: &View, submitter: &Submitter| {
            pool::fill_in_candidate(&mut start)?;
            let origin = task_origin(checkpoint, &start, &submitter.env)?;
            draft_fork(view, start, origin, None, submitter)
        };
        let spec = prepare(daemon, Arc::new(submitter.clone()), draft_run).await?.spec;
        if is_named {
            let kind = WarningKind::ModelUnknown;
            misspelt.extend(pool::misspelt_model(&spec, kind, &submitter.env).await);
        }
        specs.push(spec);
    }
    let mut warnings = Vec::from_iter(specs.iter().flat_map(|spec| spec.warnings.clone()));
    // The board has the others by itself.
    warnings.retain(|warning| warning.kind == WarningKind::FallbackUnknown);
    warnings.extend(misspelt);
    for spec in &specs {
        warnings.extend(daemon.machines.try_run(spec, &submitter.env).await?);
    }
    let mut agents = specs.iter().filter_map(|spec| Some(&spec.fork()?.requested.agent));
    if job.options.budget.is_some_and(|budget| budget.tokens.is_none())
        && let Some(name) =
            agents.find(|name| cwctl_agents::named(name).is_ok_and(|agent| !agent.reports_cost()))
    {
        let message = format!(
            "`{name}` reports no cost, so a budget in dollars does not count its runs; --budget-tokens does"
        );
        warnings.push(Warning::new(WarningKind::BudgetUnpriced, message));
    }
    Ok(warnings)
}

/// The first open task's, and one for each further agent, for each further pool of machines and for the model that is escalated to.
fn starts_to_try(job: &Job) -> Vec<Start> {
    let plain = Task { id: "plan".to_owned(), ..Task::default() };
    let mut open = job.tasks.iter().filter(|task| !task.is_ticked).peekable();
    let first = open.peek().copied().unwrap_or(&plain);
    let mut trials = vec![(first, first.workers.first().cloned())];
    // Each agent has a login of its own.
    for (task, worker) in
        open.flat_map(|task| task.workers.iter().map(move |worker| (task, worker)))
    {
        if trials.iter().all(|(_, tried)| {
            tried.as_ref().and_then(|it| it.agent.as_ref()) != worker.agent.as_ref()
        }) {
            trials.push((task, Some(worker.clone())));
        }
    }
    for task in job.tasks.iter().filter(|task| !task.is_ticked) {
        if trials.iter().all(|(tried, _)| tried.on != task.on) {
            trials.push((task, task.workers.first().cloned()));
        }
    }
    let escalate = job.policy.reviewer.as_ref().and_then(|reviewer| reviewer.escalate.clone());
    trials.extend(escalate.map(|model| (first, Some(Worker { agent: None, model: Some(model) }))));
    trials.iter().map(|(task, worker)| task_options(job, task, worker.as_ref())).collect()
}

fn check_flags(call: &StartPlan) -> Result<()> {
    if call.unattended
        && call.budget.is_none_or(|budget| budget.tokens.is_none() && budget.usd.is_none())
    {
        return Err(Error::invalid(
            "an unattended board needs a budget",
            "Add --budget-usd AMOUNT or --budget-tokens N, which holds for all its workers and reviews together.",
        ));
    }
    if call.retries.is_some() && !call.accept_on_check && !call.unattended {
        return Err(Error::invalid(
            "`retries` means nothing without `acceptOnCheck`",
            "Add --accept-on-check, or leave it out.",
        ));
    }
    if call.in_order && call.side_by_side {
        return Err(Error::invalid("`inOrder` and `sideBySide` exclude each other", "Choose one."));
    }
    let retries = call.retries.unwrap_or(RETRIES) as usize;
    validate::within("retries", retries, 0..=MOST_RETRIES as usize)?;
    validate::within("parallel", call.parallel.unwrap_or(1), 1..=limits::TASKS)
}

fn require_open_task(job: &Job, checkpoint: &Checkpoint) -> Result<()> {
    if job.tasks.iter().any(|task| !task.is_ticked) {
        return Ok(());
    }
    let landed = job.warnings.iter().find(|warning| warning.kind == WarningKind::LandedBefore);
    let name = todo::name(checkpoint);
    Err(match landed {
        Some(landed) => {
            Error::invalid(format!("{name}: {}", landed.message), "Add a task, or reword one.")
        }
        None => {
            let left_out = job.warnings.iter().find(|warning| warning.kind == WarningKind::TodoBox);
            let left_out = left_out.map(|out| format!("; {}", out.message)).unwrap_or_default();
            Error::invalid(
                format!("{name}: every task of the task list is ticked already{left_out}"),
                "Untick or add some.",
            )
        }
    })
}
