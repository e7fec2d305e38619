//! The runs of a board: its tasks, and the checks of its base and of its merged tree.

use super::RunDraft;
use crate::{
    jobs::{
        branch::{self, board_git},
        todo::PinnedTodo,
    },
    specs::{command::draft_command, fork::draft_fork},
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_core::{
    environment::Submitter,
    job::{Job, Task},
    run::Part,
};
use cwctl_keeper::{
    assignment::quoted,
    folder::RunDir,
    spec::{RunSpec, Work},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, build,
    exec::Exec,
    run::Start,
    status::{Isolation, Sandbox, WarningKind},
    text::printable_line,
};
use cwctl_system::capped_log;

/// For each prerequisite's report, and for all of them.
const REPORT_BYTES: u64 = 8 << 10;
const ALL_REPORTS_BYTES: u64 = 64 << 10;

/// All the options of a task's run but its assignment and its worktree's base.
pub fn task_options(job: &Job, task: &Task) -> Start {
    let mut start = job.options_for(&task.id);
    start.role.clone_from(&task.role);
    start.candidate.clone_from(&task.candidate);
    start.check.clone_from(&task.check);
    start.owned_files = (!task.files.is_empty()).then(|| task.files.clone());
    start.isolation = Some(Isolation::Worktree);
    start.prompt = Some(task.id.clone());
    start
}

/// The first attempt at the task that has this part.
pub fn draft_task(view: &View, job: &Job, part: &str, submitter: &Submitter) -> Result<RunDraft> {
    let checkpoint = pinned_checkpoint(view, &job.checkpoint)?;
    let task = job.tasks.iter().find(|task| task.part == part).ok_or_else(|| {
        Error::new(
            ErrorKind::CheckpointChanged,
            "the pinned todo no longer has the task",
            "Pin it again, and amend the board.",
        )
    })?;
    let todo = PinnedTodo::of(job, &checkpoint)?;
    todo.require_open(task)?;
    branch::tip_with(&board_git(job, &submitter.env)?, job, job.tasks.iter())?;
    let mut paragraphs = todo.assignment(task)?;
    paragraphs.extend(job.options.prompt.as_deref());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    let mut start = task_options(job, task);
    if !paragraphs.is_empty() {
        start.prompt = Some(paragraphs.join("\n\n"));
    }
    start.base = Some(format!("refs/heads/{}", job.the_board().branch));
    let background = todo.context(task)? + &prerequisites_of(view, job, task);
    let mut draft = draft_fork(view, start, checkpoint.into(), None, submitter)?;
    join_job(&mut draft.spec, job.part(part, false), background);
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

/// A run that does nothing in a new worktree of `commit`, but for the board's setup and `check`. What
/// a run's check leaves in ignored files does not keep its worktree.
pub fn draft_check(
    view: &View,
    job: &Job,
    name: &str,
    commit: &ObjectId,
    check: Option<String>,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let mut start = job.options_for(name);
    start.isolation = Some(Isolation::Worktree);
    start.base = Some(commit.to_string());
    // The check runs what workers wrote.
    start.sandbox.get_or_insert(Sandbox::Guard);
    start.check = check;
    start.group = None;
    start.idle_seconds = None;
    let exec = build!(Exec { command: vec![":".to_owned()], shell: true, close_stdin: true });
    let mut draft = draft_command(view, &exec.with_options(start), submitter)?;
    draft.spec.warnings.clear();
    Ok(draft)
}
