//! Checks that a checkpoint and its plan are still what was pinned.

use super::{HISTORY, PLAN, TODO, changed, checklist::task_master, todo::Todo};
use cwctl_git::Repo;
use cwctl_protocol::{
    Error, ErrorKind, Result, Sha256,
    checkpoint::Checkpoint,
    status::{Warning, WarningKind},
};
use cwctl_system::{digest, input};
use std::path::{Path, PathBuf};
use unicode_normalization::UnicodeNormalization;

/// What is asked of the user's own plan and task list.
#[derive(Clone, Copy, PartialEq)]
pub enum Originals {
    Required,
    /// A board runs for hours, in which its user may switch to a branch that lacks them, or has others.
    MayBeAway,
    /// They are on another machine, which holds them against their copies itself.
    Elsewhere,
}

pub fn verify(checkpoint: &Checkpoint, originals: Originals) -> Result<Vec<Warning>> {
    for (name, pinned) in [
        (HISTORY, &checkpoint.checkpoint_sha256),
        (PLAN, &checkpoint.plan_sha256),
        (TODO, &checkpoint.todo_sha256),
    ] {
        pinned
            .iter()
            .try_for_each(|digest| require_unchanged(&checkpoint.dir.join(name), digest))?;
    }
    Ok([checkpoint.warnings.clone(), verify_originals(checkpoint, originals)?].concat())
}

pub fn require_unchanged(path: &Path, pinned: &Sha256) -> Result<()> {
    let present =
        input::open("the checkpoint", path).ok().and_then(|file| digest::of_reader(file).ok());
    if present.as_ref() == Some(pinned) { Ok(()) } else { Err(changed(path)) }
}

/// Holds the authoritative plan and task list against their copies.
pub fn verify_originals(checkpoint: &Checkpoint, originals: Originals) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    let is_here = |original: &&PathBuf| match originals {
        Originals::Required => true,
        Originals::MayBeAway => original.exists() && !is_on_another_branch(checkpoint),
        Originals::Elsewhere => false,
    };
    let is_untouched = |todo: &Path| {
        input::read("the task list", todo)
            .is_ok_and(|bytes| Some(digest::of(bytes)) == checkpoint.todo_sha256)
    };
    if let Some(todo) = checkpoint.todo.as_ref().filter(is_here).filter(|todo| !is_untouched(todo))
    {
        let (pinned, present) = versions("the task list", todo, &checkpoint.dir.join(TODO))?;
        let as_list = |text: &str| task_master::as_checklist(text).unwrap_or(text.to_owned());
        let (pinned, present) = (Todo::parse(&as_list(&pinned)), Todo::parse(&as_list(&present)));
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
                WarningKind::TodoNotesChanged,
                problem + "; workers get the pinned text",
            ));
        }
    }
    let plan = checkpoint.plan.as_ref().filter(is_here);
    if let Some(plan) = plan.filter(|_| checkpoint.plan != checkpoint.todo) {
        let (pinned, present) = versions("the plan", plan, &checkpoint.dir.join(PLAN))?;
        if let Some(line) = first_changed_line(&pinned, &present) {
            let problem = format!("the plan {} has changed at line {line}", plan.display());
            return Err(plan_changed(problem, checkpoint, PLAN));
        }
    }
    Ok(warnings)
}

/// What is checked out where the originals are: a branch, or else a commit.
pub fn branch_of_originals(checkpoint: &Checkpoint) -> Option<String> {
    let original =
        checkpoint.todo.iter().chain(&checkpoint.plan).find_map(|path| Repo::top_of(path))?;
    let head = std::fs::read_to_string(Repo::at(original).ok()?.git_dir.join("HEAD")).ok()?;
    Some(head.trim().trim_start_matches("ref: refs/heads/").to_owned())
}

pub fn is_on_another_branch(checkpoint: &Checkpoint) -> bool {
    checkpoint.branch.is_some() && branch_of_originals(checkpoint) != checkpoint.branch
}

/// White space at the end of a line or of the file is an editor's doing, and no change.
fn first_changed_line(pinned: &str, present: &str) -> Option<usize> {
    let [pinned, present] =
        [pinned, present].map(|text| text.trim_end().lines().map(str::trim_end));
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
