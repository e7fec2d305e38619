//! Checks that a checkpoint and its plan are still what was pinned.

use super::{HISTORY, PLAN, TODO, changed, todo::Todo};
use crate::store::{digest, input};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256, checkpoint::Checkpoint, status::Warning};
use std::path::Path;
use unicode_normalization::UnicodeNormalization;

pub fn verify(checkpoint: &Checkpoint) -> Result<Vec<Warning>> {
    for (name, pinned) in [
        (HISTORY, &checkpoint.checkpoint_sha256),
        (PLAN, &checkpoint.plan_sha256),
        (TODO, &checkpoint.todo_sha256),
    ] {
        pinned.iter().try_for_each(|it| require_unchanged(&checkpoint.dir.join(name), it))?;
    }
    Ok([checkpoint.warnings.clone(), verify_originals(checkpoint)?].concat())
}

pub fn require_unchanged(path: &Path, pinned: &Sha256) -> Result<()> {
    let present =
        input::open("the checkpoint", path).ok().and_then(|it| digest::of_reader(it).ok());
    if present.as_ref() == Some(pinned) { Ok(()) } else { Err(changed(path)) }
}

/// Holds the authoritative plan and todo against their copies.
pub fn verify_originals(checkpoint: &Checkpoint) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    if let Some(todo) = &checkpoint.todo {
        let (pinned, present) = versions("the todo", todo, &checkpoint.dir.join(TODO))?;
        let (pinned, present) = (Todo::parse(&pinned), Todo::parse(&present));
        if let Some(difference) = pinned.task_difference(&present) {
            return Err(plan_changed(
                format!("{}: {difference}", todo.display()),
                checkpoint,
                TODO,
            ));
        }
        if !pinned.has_same_notes(&present) {
            let problem = format!("the text around the tasks in {} has changed", todo.display());
            // With no checklist, or no separate plan, that text is the definition.
            if pinned.is_empty() || checkpoint.plan == checkpoint.todo {
                return Err(plan_changed(problem, checkpoint, TODO));
            }
            warnings.push(Warning::new(
                "todo-notes-changed",
                problem + "; workers get the pinned text",
            ));
        }
    }
    if let Some(plan) = checkpoint.plan.as_ref().filter(|_| checkpoint.plan != checkpoint.todo) {
        let (pinned, present) = versions("the plan", plan, &checkpoint.dir.join(PLAN))?;
        if let Some(line) = first_changed_line(&pinned, &present) {
            let problem = format!("the plan {} has changed at line {line}", plan.display());
            return Err(plan_changed(problem, checkpoint, PLAN));
        }
    }
    Ok(warnings)
}

/// White space at the end of a line or of the file is an editor's doing, and no change.
fn first_changed_line(pinned: &str, present: &str) -> Option<usize> {
    let [pinned, present] = [pinned, present].map(|it| it.trim_end().lines().map(str::trim_end));
    let same = pinned.clone().zip(present.clone()).take_while(|(was, is)| was == is).count();
    (same < pinned.count().max(present.count())).then_some(same + 1)
}

/// Both as text, so that saving a file with other line endings or forms of accents is no change.
fn versions(what: &str, original: &Path, snapshot: &Path) -> Result<(String, String)> {
    let present = input::read_text(what, original).map_err(|error| {
        let hint = format!("Restore it from {}, or pin a new checkpoint.", snapshot.display());
        Error::new(ErrorKind::PlanChanged, error.message, hint)
    })?;
    Ok((input::read_text(what, snapshot)?.nfc().collect(), present.nfc().collect()))
}

fn plan_changed(problem: String, checkpoint: &Checkpoint, snapshot: &str) -> Error {
    let hint = format!(
        "Compare it with {}. Undo the change, or pin a new checkpoint at a turn that agrees with it.",
        checkpoint.dir.join(snapshot).display()
    );
    Error::new(ErrorKind::PlanChanged, problem, hint)
}
