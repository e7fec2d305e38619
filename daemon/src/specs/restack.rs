//! What a task's worker is told and held to, when it starts on more than the board's branch or is moved onto that.

use super::correction::check_output;
use crate::{
    jobs::staging::{landed_since, stack_up},
    views::View,
};
use cwctl_core::{
    job::{
        Job, Task,
        merge_queue::{all_of, last_failed_check},
        test_first::beneath,
    },
    run::Run,
};
use cwctl_git::Git;
use cwctl_keeper::{assignment::quoted, evidence::test_files::is_test, spec::RunSpec};
use cwctl_protocol::{
    ObjectId, Result, RunId,
    status::Mode,
    text::{printable_line, some_of},
};

/// The board's branch, with the parked work that a task builds on.
#[derive(Default)]
pub(super) struct Stack {
    pub commit: ObjectId,
    pub runs: Vec<RunId>,
    /// A paragraph for the prompt, or nothing.
    pub explanation: String,
    checks: Vec<String>,
    tests: Vec<String>,
}

impl Stack {
    pub(super) fn add_to(self, spec: &mut RunSpec) {
        if spec.mode == Mode::Write {
            spec.check = all_of(spec.check.iter().chain(&self.checks).map(String::as_str));
        }
        spec.builds_on = self.runs;
        // A task that writes more failing tests may put them in the same files.
        spec.failing_tests = if spec.is_test_first { Vec::new() } else { self.tests };
    }
}

fn names<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    let named = tasks.into_iter().map(|task| format!("{} ({})", task.id, task.title));
    printable_line(&some_of(named, 20)).into_owned()
}

/// `tip` is that of the board's branch.
pub(super) fn stack_for(
    view: &View,
    git: &Git,
    job: &Job,
    task: &Task,
    tip: &ObjectId,
) -> Result<Stack> {
    let parked = beneath(job, task);
    let commit = stack_up(view, git, job, &parked, tip).map_err(|(_, error)| error)?;
    let mut stack = Stack { commit, ..Stack::default() };
    for (_, attempt) in &parked {
        let status = &view.run(&attempt.run)?.status;
        let paths = status.changes.iter().flat_map(|changes| &changes.files).map(|file| &file.path);
        stack.runs.push(attempt.run.clone());
        stack.checks.extend(status.check.as_ref().map(|check| check.command.clone()));
        stack.tests.extend(paths.filter(|path| is_test(path)).cloned());
    }
    if !parked.is_empty() {
        stack.explanation = format!(
            "\nThe work of {} is in your worktree. It leaves a test failing, and lands with the first task that makes the \
             check pass. If the check fails for what your task is to do, fix that. If it fails only for what a later task \
             is to do, leave that, and report that you are ready. Leave those tests as they are.\n",
            names(parked.iter().map(|(task, _)| *task))
        );
    }
    Ok(stack)
}

/// For a retry that moves `last`'s work onto the board's branch. Its check is also that of the tasks
/// which have landed meanwhile, since no other check will hold it against them.
pub(super) fn move_onto_board(
    view: &View,
    git: &Git,
    job: &Job,
    task: &Task,
    last: &Run,
    spec: &mut RunSpec,
) -> Result<()> {
    let Some((onto, correction)) =
        spec.retry.as_mut().and_then(|retry| Some((retry.onto.as_mut()?, &mut retry.correction)))
    else {
        return Ok(());
    };
    let base = last.status.worktree.as_ref().map_or(&onto.tip, |worktree| &worktree.base_revision);
    let landed = landed_since(git, job, base, &onto.tip)?;
    let mut stack = stack_for(view, git, job, task, &onto.tip)?;
    onto.tip = stack.commit.clone();
    if !landed.is_empty() {
        *correction += &format!(
            "\nThese tasks have landed since it began: {}.\n",
            names(landed.iter().copied())
        );
    }
    if let Some(check) = last_failed_check(job, last).and_then(|check| view.run(check).ok()) {
        *correction += &format!(
            "\nMerged with the board's branch, its work fails the check. Make the two fit, and undo neither:\n{}",
            quoted(&check_output(view, &check.status))
        );
    }
    *correction += &stack.explanation;
    stack.checks.extend(landed.iter().filter_map(|task| task.check.clone()));
    stack.add_to(spec);
    Ok(())
}
