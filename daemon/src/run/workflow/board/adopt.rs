//! Gives a board the tasks of a todo, and keeps what it can of those it had. Nothing here has effects.

use super::{Task, read::Reading};
use crate::run::workflow::{self, Workflow};
use cwctl_protocol::status::{State, Warning, WarningKind};

type Likeness<'a> = &'a dyn Fn(&Task, &Task) -> bool;

impl Workflow {
    pub(super) fn adopt(&mut self, reading: Reading) {
        let Reading { pin, form, title, planner, mut tasks, mut warnings } = reading;
        workflow::default_to_planner(&mut self.options, planner.as_ref());
        let board = self.the_board_mut();
        board.form = form;
        board.title = title;
        (board.readings, board.unread) = (board.readings + 1, None);
        let (old, reading) = (std::mem::take(&mut board.tasks), board.readings);
        let is_accepted =
            |task: &Task| task.attempt(self).is_some_and(|it| it.state == State::Accepted);
        let former = match_up(&old, &tasks);
        let ticked: Vec<_> = tasks.iter().map(|it| it.is_ticked).collect();
        for (task, was) in tasks.iter_mut().zip(&former) {
            let is_same = |was: &Task| {
                let had = |&at: &usize| {
                    ticked[at] || former[at].is_some_and(|it| was.after.contains(&it))
                };
                was.definition == task.definition && !task.is_ticked && task.after.iter().all(had)
            };
            match was.map(|it| &old[it]).filter(|was| is_accepted(was) || is_same(was)) {
                Some(was) => {
                    if was.definition != task.definition {
                        let message = format!(
                            "{} has changed, and stays as it was accepted; add a task for what more it needs",
                            task.id
                        );
                        warnings.push(Warning::new(WarningKind::AcceptedTaskChanged, message));
                    }
                    (task.part, task.is_ticked) = (was.part.clone(), false);
                }
                None => task.part = format!("{reading}:{}", task.id),
            }
        }
        let (mut halt, parts): (Vec<_>, Vec<_>) =
            (Vec::new(), tasks.iter().map(|it| it.part.clone()).collect());
        for gone in old.iter().filter(|it| !parts.contains(&it.part)) {
            match gone.attempt(self) {
                _ if is_accepted(gone) => {
                    let is_taken = tasks.iter().any(|it| it.id.eq_ignore_ascii_case(&gone.id));
                    let id = if is_taken {
                        format!("{}~{}", gone.id, reading - 1)
                    } else {
                        gone.id.clone()
                    };
                    tasks.push(Task { id, line: 0, after: Vec::new(), wave: 1, ..gone.clone() });
                }
                Some(attempt) => {
                    halt.extend((!attempt.state.has_ended()).then(|| attempt.run.clone()));
                    let message = format!(
                        "{} has changed or gone, so run {} no longer counts; any work of its stays in its worktree",
                        gone.id, attempt.run
                    );
                    warnings.push(Warning::new(WarningKind::TaskReset, message));
                }
                None => {}
            }
        }
        self.the_board_mut().tasks = tasks;
        self.checkpoint = pin;
        self.halt.extend(halt);
        self.troubles.retain(|part, _| parts.contains(part));
        self.warnings.retain(|it| {
            [WarningKind::NotCarried, WarningKind::CarriedOutTwice].contains(&it.kind)
        });
        self.warn(warnings);
    }
}

/// For each new task, the place of the old one that it is. Words count before ids, since a task that
/// is put in renumbers those below it.
fn match_up(old: &[Task], new: &[Task]) -> Vec<Option<usize>> {
    let same_id = |was: &Task, is: &Task| was.id.eq_ignore_ascii_case(&is.id);
    let likenesses: [Likeness; 5] = [
        &|was, is| was.definition == is.definition && same_id(was, is),
        &|was, is| was.definition == is.definition,
        &|was, is| was.title == is.title && same_id(was, is),
        &|was, is| was.title == is.title && !is.title.is_empty(),
        &|was, is| was.has_own_id && is.has_own_id && same_id(was, is),
    ];
    let (mut former, mut is_taken) = (vec![None; new.len()], vec![false; old.len()]);
    for is_alike in likenesses {
        for (task, found) in new.iter().zip(&mut former).filter(|(_, found)| found.is_none()) {
            *found = (0..old.len()).find(|&it| !is_taken[it] && is_alike(&old[it], task));
            found.iter().for_each(|&it| is_taken[it] = true);
        }
    }
    former
}
