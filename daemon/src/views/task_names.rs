//! The short names of a run: its number, or the id of its task. All of it blocks.

use super::{View, view::SEE_LIST};
use cwctl_checkpoint::checklist::is_same_id;
use cwctl_core::{
    job::{Attempt, Job, Task, board::task_state},
    run::Run,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, text::some_of};
use std::{path::Path, sync::Arc};

/// The run that `r10` names, or the latest attempt at a task such as `T01` on the board of the
/// checkout that `folder` is in. None if the name is neither. A task's id names none of its competing
/// attempts until one is accepted, unless `any_will_do`.
pub fn run_called(
    view: &View,
    name: &str,
    folder: Option<&Path>,
    any_will_do: bool,
) -> Result<Option<RunId>> {
    let digits =
        name.strip_prefix('r').filter(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()));
    if let Some(run) = digits.and_then(|digits| view.numbered_run(digits.parse().ok()?)) {
        return Ok(Some(run.id().clone()));
    }
    let Some(folder) = folder.and_then(|folder| folder.canonicalize().ok()) else {
        return Ok(None);
    };
    let boards = boards_of(view, &folder);
    let mut with_task =
        Vec::from_iter(boards.iter().filter_map(|job| Some((job, task_called(job, name)?))));
    if with_task.iter().any(|(_, task)| task.id == name) {
        with_task.retain(|(_, task)| task.id == name);
    }
    match with_task[..] {
        [] => Ok(None),
        [(job, task)]
            if !any_will_do && task.entries(job).count() > 1 && task.chosen(job).is_none() =>
        {
            let runs = some_of(task.entries(job).map(|(_, attempt)| &attempt.run), 8);
            let hint =
                format!("Name one of its runs: {runs}. `cwctl compare {}` shows them.", task.id);
            Err(Error::invalid(format!("the task {} has competing attempts", task.id), hint))
        }
        [(job, task)] => match task.attempt(job) {
            Some(attempt) => Ok(Some(attempt.run.clone())),
            None => Err(Error::new(
                ErrorKind::WrongState,
                format!("the task {} is {}, and has no run", task.id, task_state(job, task)),
                format!("`{}` shows what it comes after.", job.command("status")),
            )),
        },
        _ => {
            let each = with_task.iter().map(|(job, task)| match task.attempt(job) {
                Some(attempt) => format!("{} on {}", attempt.run, job.id),
                None => format!("none yet on {}", job.id),
            });
            let problem = format!("more than one open board has a task `{name}`");
            Err(Error::invalid(problem, format!("Name its run: {}.", some_of(each, 5))))
        }
    }
}

/// For a name that is no run's. None unless it may have been meant as a task of the checkout's board.
pub fn no_such_task(view: &View, name: &str, folder: &Path) -> Option<Error> {
    (view.no_such_run(name).hint == SEE_LIST && !name.contains('/')).then_some(())?;
    let boards = boards_of(view, &folder.canonicalize().ok()?);
    let [board] = &boards[..] else { return None };
    let ids = some_of(board.tasks.iter().map(|task| &task.id), 8);
    let hint = format!("The tasks of {} are {ids}. `cwctl list` shows the runs.", board.id);
    Some(Error::new(ErrorKind::NotFound, format!("there is no task or run `{name}`"), hint))
}

/// The ids of the board and of its task, if just one board of the checkout has a task of this name.
pub fn board_with_task(view: &View, name: &str, folder: &Path) -> Option<(String, String)> {
    let boards = boards_of(view, &folder.canonicalize().ok()?);
    let mut found =
        boards.iter().filter_map(|job| Some((job.id.clone(), task_called(job, name)?.id.clone())));
    found.next().filter(|_| found.next().is_none())
}

/// The open ones, or else the newest. In a task's own worktree, that task's board.
fn boards_of(view: &View, folder: &Path) -> Vec<Arc<Job>> {
    let is_in_worktree = |attempt: &Attempt| {
        let is_around =
            |run: Arc<Run>| run.status.worktree.iter().any(|tree| folder.starts_with(&tree.path));
        attempt.has_worktree && view.run(&attempt.run).is_ok_and(is_around)
    };
    let is_here = |job: &Job| {
        job.board().is_some()
            && (folder.starts_with(&job.top) || job.attempts.values().any(is_in_worktree))
    };
    let mut boards = Vec::from_iter(view.open_jobs().filter(|job| is_here(job)).cloned());
    // A checkout within another has boards of its own.
    let innermost = boards.iter().map(|job| job.top.components().count()).max();
    boards.retain(|job| Some(job.top.components().count()) == innermost);
    if boards.is_empty() {
        let newest = view.all_jobs().into_iter().find(|job| is_here(job));
        boards.extend(newest.and_then(|job| view.job(&job.id).ok()));
    }
    boards
}

/// `t1` is `T01`, unless a task has that very id.
pub(super) fn task_called<'a>(job: &'a Job, name: &str) -> Option<&'a Task> {
    let mut alike = job.tasks.iter().filter(|task| is_same_id(&task.id, name));
    let exact = job.tasks.iter().find(|task| task.id == name);
    exact.or(alike.next().filter(|_| alike.next().is_none()))
}
