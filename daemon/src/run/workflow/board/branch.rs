//! Notices that someone has moved or deleted a board's branch.

use super::Task;
use crate::{checkout::Git, run::workflow::Workflow};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, text::some_of};

/// The branch's tip, if it has the work of all `tasks` that were integrated.
pub(super) fn tip_with<'a>(
    git: &Git,
    workflow: &Workflow,
    tasks: impl Iterator<Item = &'a Task>,
) -> Result<ObjectId> {
    let board = workflow.the_board();
    let has = |tip: &ObjectId, commit: &ObjectId| git.is_ancestor(commit, tip).unwrap_or(false);
    let Some(tip) = git.branch_tip(&board.branch)? else {
        let commits = workflow.attempts.values().filter_map(|it| it.commit.as_ref());
        let last =
            commits.fold(&board.base_revision, |last, it| if has(it, last) { it } else { last });
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("the board's branch `{}` is gone", board.branch),
            format!(
                "`git branch {} {}` brings it back.",
                shlex::try_quote(&board.branch).unwrap_or_default(),
                last.short()
            ),
        ));
    };
    let attempts = tasks.filter_map(|task| Some((&task.id, task.attempt(workflow)?)));
    let lost =
        attempts.filter(|(_, it)| it.commit.as_ref().is_some_and(|commit| !has(&tip, commit)));
    let lost: Vec<_> = lost.map(|(id, attempt)| format!("{id} (run {})", attempt.run)).collect();
    if lost.is_empty() {
        return Ok(tip);
    }
    Err(Error::new(
        ErrorKind::TreeChanged,
        format!("`{}` no longer has the work of {}", board.branch, some_of(lost, 20)),
        "Put the branch back where it was, which `git reflog` knows, or `cwctl integrate` each of those runs again.",
    ))
}
