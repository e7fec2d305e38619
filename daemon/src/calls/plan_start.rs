//! `plan.start`: checks all that a board's first task will need, and opens the board.

use super::job::{open_job, rejoin_job};
use crate::{
    daemon::Daemon,
    jobs::{
        options::{
            done_twice, new_branch, new_job, settle_options, stand_in_for_planner, uncommitted,
        },
        reading::read_tasks,
        todo::{self, ReadAs},
    },
    settings::Settings,
    specs::{fork::draft_fork, idempotency, pool, prepare, task::task_options},
    validate,
    views::{
        View,
        checkpoints::usable_checkpoint,
        jobs::settled,
        plans::{describe_dry_run, describe_plan},
    },
};
use cwctl_checkpoint::checklist::Form;
use cwctl_core::{
    Opaque,
    environment::Submitter,
    job::{Board, Job, JobKind, Policy, Repeats, Task, TaskOrder, repeated_job, require_alone},
    run::Idempotency,
};
use cwctl_git::{Git, Repo, some_paths};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    plan::{Plan, StartPlan},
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
    let job = draft_board(daemon, call, checkpoint, ReadAs::List, &submitter).await?;
    if is_dry {
        return Ok(describe_dry_run(&daemon.view(), job, true));
    }
    open_board(daemon, job, idempotency, submitter).await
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
    let (asking, pinned) = (submitter.clone(), checkpoint.clone());
    let mut job = daemon
        .reader
        .blocking(move |view| new_board(view, &call, &pinned, read_as, &asking))
        .await?;
    let warnings = try_a_task(daemon, &job, checkpoint, submitter).await?;
    job.warn(warnings);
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
        return Err(Error::invalid(problem, "Name one with --cwd, or use `cwctl implement`."));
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
        target_branch: tree.info.target_branch,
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
    job.policy = match call.accept_on_check {
        true => Policy::unattended(call.retries.unwrap_or(RETRIES), call.parallel),
        false => Policy::attended(call.parallel),
    };
    job.the_board_mut().branch = new_branch(&git, call.branch.as_deref(), &job.id)?;
    let left = uncommitted(&git, checkpoint)?;
    if !left.is_empty() {
        let message = format!(
            "the tasks start from a commit, and will not see what is uncommitted: {}",
            some_paths(&left)
        );
        job.warn([Warning::new(WarningKind::NotCarried, message)]);
    }
    job.warn(done_twice(view, &job));
    if checkpoint.state == CheckpointState::Pinned {
        job.adopt(read_tasks(view, &job, checkpoint, read_as, submitter)?);
        require_open_task(&job, checkpoint)?;
    }
    Ok(job)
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
            format!("the todo of {} is pinned only once its turn completes", checkpoint.id);
        return Err(Error::new(
            ErrorKind::NotACompletedTurn,
            problem,
            "For a dry run, pin it with an earlier turn.",
        ));
    }
    Ok(checkpoint)
}

/// Refuses a wrong option or a missing agent now, so that it does not hold the board up later.
pub async fn try_a_task(
    daemon: &Arc<Daemon>,
    job: &Job,
    checkpoint: Checkpoint,
    submitter: &Submitter,
) -> Result<Vec<Warning>> {
    let open = job.tasks.iter().find(|task| !task.is_ticked).cloned();
    let mut start =
        task_options(job, &open.unwrap_or(Task { id: "plan".to_owned(), ..Task::default() }));
    start.base = Some(job.the_board().base_revision.to_string());
    start.candidate = start.candidate.or(job.options.candidate.clone());
    if checkpoint.state == CheckpointState::Pending {
        stand_in_for_planner(&mut start);
    }
    let draft_run = move |view: &View, submitter: &Submitter| {
        pool::fill_in_candidate(&mut start)?;
        draft_fork(view, start, checkpoint.into(), None, submitter)
    };
    let mut warnings = prepare(daemon, Arc::new(submitter.clone()), draft_run).await?.spec.warnings;
    // The board has the others by itself.
    warnings.retain(|warning| warning.kind == WarningKind::FallbackUnknown);
    Ok(warnings)
}

fn check_flags(call: &StartPlan) -> Result<()> {
    if call.retries.is_some() && !call.accept_on_check {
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
                format!("{name}: every task of the todo is ticked already{left_out}"),
                "Untick or add some.",
            )
        }
    })
}
