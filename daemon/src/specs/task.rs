//! The workers of a board's tasks.

use super::{
    RunDraft, added,
    aside::{draft_summary, quoted_plan, without_conversation},
    fork::{self, Origin, draft_fork},
    pool::{self, Parent},
    restack,
};
use crate::{
    jobs::{
        branch::{self, board_git},
        todo::{PinnedTodo, said_after},
    },
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_agents as agent;
use cwctl_checkpoint::{
    PLAN,
    proposal::{plan_text, planner},
};
use cwctl_core::{
    environment::Submitter,
    job::{Job, Task, Worker, board::summary_part},
    run::Part,
};
use cwctl_keeper::{
    assignment::quoted,
    folder::RunDir,
    spec::{Purpose, RunSpec, Work},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    checkpoint::Checkpoint,
    run::Start,
    status::{Isolation, Mode, WarningKind},
    text::printable_line,
};
use cwctl_system::{capped_log, input};

/// For each prerequisite's report, and for all of them.
const REPORT_BYTES: u64 = 8 << 10;
const ALL_REPORTS_BYTES: u64 = 64 << 10;

/// All the options of a task's run but its assignment and its worktree's base.
pub fn task_options(job: &Job, task: &Task, worker: Option<&Worker>) -> Start {
    let mut start = job.options_for(&task.id);
    start.on = Some(task.on.clone()).filter(|own| !own.is_empty()).or(job.options.on.clone());
    start.role.clone_from(&task.role);
    start.candidate.clone_from(&task.candidate);
    start.check.clone_from(&task.check);
    start.owned_files = (!task.files.is_empty()).then(|| task.files.clone());
    start.isolation = Some(Isolation::Worktree);
    start.prompt = Some(task.id.clone());
    let Some(Worker { agent, model }) = worker.filter(|worker| **worker != Worker::default())
    else {
        return start;
    };
    // What goes with the board's model does not pass to another.
    if agent.is_some() && *agent != start.agent {
        (start.provider, start.fallback) = (None, None);
    }
    start.provider.take_if(|_| model.as_ref().is_some_and(|model| model.contains('/')));
    (start.pool, start.candidate, start.thinking) = (None, None, None);
    start.agent = agent.clone().or(start.agent);
    start.model.clone_from(model);
    start
}

/// The conversation, unless the run's agent cannot read it. Such a run has `handed` set.
pub fn task_origin(checkpoint: Checkpoint, start: &Start, env: &Environment) -> Result<Origin> {
    let parent = Parent { checkpoint: &checkpoint, env };
    let wanted = pool::choose(start, fork::role_name(start), parent)?.selection.agent;
    let is_foreign = checkpoint.has_conversation()
        && !wanted.is_empty()
        && !agent::named(&wanted)?.names().contains(&&*checkpoint.agent);
    Ok(if is_foreign {
        without_conversation(checkpoint, Purpose::Direct)
    } else {
        checkpoint.into()
    })
}

/// The first run of the attempt that has this part.
pub fn draft_task(view: &View, job: &Job, part: &str, submitter: &Submitter) -> Result<RunDraft> {
    let checkpoint = pinned_checkpoint(view, &job.checkpoint)?;
    let task = job.task_with_part(part).ok_or_else(|| {
        Error::new(
            ErrorKind::CheckpointChanged,
            "the pinned task list no longer has the task",
            "Pin it again, and amend the board.",
        )
    })?;
    let git = board_git(job, &submitter.env)?;
    let tip = branch::tip_with(&git, job, job.tasks.iter())?;
    let mut start = task_options(job, task, task.worker_of(part));
    start.base = Some(format!("refs/heads/{}", job.the_board().branch));
    let mut conflicts = Vec::new();
    let (mut paragraphs, mut background) = match &task.cause {
        Some(cause) => {
            let brief = added::brief(view, &git, task, cause, &tip)?;
            start.base = brief.base.map(|base| base.to_string()).or(start.base);
            conflicts = brief.conflicts;
            pool::fill_in_candidate(&mut start)?;
            (vec![brief.assignment], said_after(&checkpoint))
        }
        None => {
            let todo = PinnedTodo::of(job, &checkpoint)?;
            todo.require_open(task)?;
            let own = todo.assignment(task)?.into_iter().map(str::to_owned).collect();
            (own, todo.context(task)? + &prerequisites_of(view, job, task))
        }
    };
    paragraphs.extend(job.options.prompt.clone());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    if !paragraphs.is_empty() {
        start.prompt = Some(paragraphs.join("\n\n"));
    }
    let stack = restack::stack_for(view, &git, job, task, &tip)?;
    if !stack.runs.is_empty() {
        start.base = Some(stack.commit.to_string());
        background += &stack.explanation;
    }
    let origin = task_origin(checkpoint, &start, &submitter.env)?;
    if origin.handed.is_some() {
        background += &in_place_of_conversation(view, job, &origin.checkpoint)?;
    }
    let mut draft = draft_fork(view, start, origin, None, submitter)?;
    join_job(&mut draft.spec, job.part(part, false), background);
    draft.spec.conflicts_in_base = conflicts;
    draft.spec.is_test_first = task.is_test_first;
    stack.add_to(&mut draft.spec);
    let is_review = draft.spec.mode == Mode::ReadOnly && draft.spec.role.contains("review");
    if let Work::Agent(fork) = &mut draft.spec.work {
        fork.gives_verdict = is_review;
    }
    if let Some(reservation) = &mut draft.reservation {
        reservation.aim_at(&job.the_board().branch);
    }
    Ok(draft)
}

/// A paragraph for a prompt.
pub(super) fn plan_of(checkpoint: &Checkpoint) -> Result<String> {
    let file = checkpoint.plan_sha256.as_ref().map(|_| checkpoint.dir.join(PLAN));
    Ok(quoted_plan(&plan_text(checkpoint)?, file.as_deref()))
}

fn in_place_of_conversation(view: &View, job: &Job, checkpoint: &Checkpoint) -> Result<String> {
    let gone = || {
        Error::new(
            ErrorKind::NotFound,
            "the summary of the conversation is gone",
            "Start a new board.",
        )
    };
    let run = view
        .run(&job.attempts.get(&summary_part(job)).ok_or_else(gone)?.run)
        .map_err(|_| gone())?;
    let summary = input::read_text("the summary", &RunDir(&run.status.run_dir).report())?;
    Ok(format!(
        "\nA summary of the conversation that led to the plan:\n{}{}",
        quoted(&summary),
        plan_of(checkpoint)?
    ))
}

/// On the planner's own model, for the workers that cannot read its conversation.
pub fn draft_board_summary(view: &View, job: &Job, submitter: &Submitter) -> Result<RunDraft> {
    let checkpoint = pinned_checkpoint(view, &job.checkpoint)?;
    let mut usual = planner(&checkpoint)?.ok_or_else(|| {
        let problem =
            "the conversation does not say which model wrote it, so none can summarise it";
        Error::invalid(
            problem,
            "Choose a model of the planner's agent, or start with `cwctl go FILE --fresh`.",
        )
    })?;
    usual.thinking = None;
    let mut draft = draft_summary(view, job, checkpoint, None, &usual, submitter)?;
    join_job(&mut draft.spec, job.part(&summary_part(job), true), String::new());
    Ok(draft)
}

/// `background` is for the worker's prompt, after its assignment.
pub(super) fn join_job(spec: &mut RunSpec, part: Part, background: String) {
    spec.part = Some(part);
    // The job has said it once.
    spec.warnings.retain(|warning| warning.kind != WarningKind::NotCarried);
    if let Work::Agent(fork) = &mut spec.work {
        fork.background = background;
    }
}

fn prerequisites_of(view: &View, job: &Job, task: &Task) -> String {
    let mut text = String::new();
    let bytes = REPORT_BYTES.min(ALL_REPORTS_BYTES / task.after.len().max(1) as u64);
    for before in
        task.after.iter().map(|&place| &job.tasks[place]).filter(|before| !before.is_ticked)
    {
        let Some(attempt) = before.attempt(job) else { continue };
        let name = printable_line(&format!("{} ({})", before.id, before.title)).into_owned();
        text +=
            &format!("\nThe prerequisite {name} was accepted, and its work is in your worktree.\n");
        let Ok(run) = view.run(&attempt.run) else { continue };
        let report = capped_log::tail(&RunDir(&run.status.run_dir).report(), bytes).ok();
        let note = run.status.verdict.as_ref().and_then(|verdict| verdict.note.clone());
        for (heading, body) in [("Its report", report), ("Its reviewer's note", note)] {
            text.extend(body.map(|body| format!("{heading}:\n{}", quoted(&body))));
        }
    }
    text
}
