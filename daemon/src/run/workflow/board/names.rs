//! The short names of a run: its number, or the id of its task.

use crate::run::{Supervisor, workflow::Workflow};
use cwctl_checkpoint::checklist::is_same_id;
use cwctl_protocol::{Error, ErrorKind, Result, RunId, text::some_of};
use std::{path::Path, sync::Arc};

impl Supervisor {
    /// Blocks. The run that `r10` names, or the latest attempt at a task such as `T01` on the board of
    /// the checkout that `folder` is in. None if the name is neither.
    pub fn run_called(&self, name: &str, folder: Option<&Path>) -> Result<Option<RunId>> {
        let number =
            name.strip_prefix('r').filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
        if let Some(record) = number.and_then(|it| self.ledger.record(it.parse().ok()?)) {
            return Ok(Some(record.id().clone()));
        }
        let Some(folder) = folder.and_then(|folder| folder.canonicalize().ok()) else {
            return Ok(None);
        };
        let boards = self.boards_of(&folder);
        let mut with_task: Vec<_> =
            boards.iter().filter_map(|it| Some((it, it.task_called(name)?))).collect();
        if with_task.iter().any(|(_, task)| task.id == name) {
            with_task.retain(|(_, task)| task.id == name);
        }
        match with_task[..] {
            [] => Ok(None),
            [(workflow, task)] => {
                task.attempt(workflow).map(|it| Some(it.run.clone())).ok_or_else(|| {
                    let state = workflow.the_board().task_state(workflow, task);
                    Error::new(
                        ErrorKind::WrongState,
                        format!("the task {} is {state}, and has no run", task.id),
                        format!("`{}` shows what it comes after.", workflow.command("status")),
                    )
                })
            }
            _ => {
                let each = with_task.iter().map(|(workflow, task)| match task.attempt(workflow) {
                    Some(attempt) => format!("{} on {}", attempt.run, workflow.id),
                    None => format!("none yet on {}", workflow.id),
                });
                Err(Error::invalid(
                    format!("more than one open board has a task `{name}`"),
                    format!("Name its run: {}.", some_of(each, 5)),
                ))
            }
        }
    }

    /// The open ones, or else the newest. In a task's own worktree, that task's board.
    fn boards_of(&self, folder: &Path) -> Vec<Arc<Workflow>> {
        let is_here = |workflow: &Workflow| {
            let is_in_worktree = |run: &RunId| {
                let record = self.record(run).ok();
                record.is_some_and(|it| {
                    it.status.worktree.iter().any(|tree| folder.starts_with(&tree.path))
                })
            };
            let mut with_worktree = workflow.attempts.values().filter(|it| it.has_worktree);
            workflow.board().is_some()
                && (folder.starts_with(&workflow.top)
                    || with_worktree.any(|it| is_in_worktree(&it.run)))
        };
        let mut boards = Vec::from_iter(self.ledger.view().live.workflows.values().cloned());
        boards.retain(|workflow| !workflow.is_closed && is_here(workflow));
        // A checkout within another has boards of its own.
        let innermost = boards.iter().map(|it| it.top.components().count()).max();
        boards.retain(|it| Some(it.top.components().count()) == innermost);
        if boards.is_empty() {
            let newest = self.workflows().into_iter().find(|workflow| is_here(workflow));
            boards.extend(newest.and_then(|it| self.workflow(&it.id).ok()));
        }
        boards
    }
}

impl Workflow {
    /// `t1` is `T01`, unless a task has that very id.
    fn task_called(&self, name: &str) -> Option<&super::Task> {
        let tasks = &self.the_board().tasks;
        let mut alike = tasks.iter().filter(|task| is_same_id(&task.id, name));
        let exact = tasks.iter().find(|task| task.id == name);
        exact.or(alike.next().filter(|_| alike.next().is_none()))
    }
}
