//! Gives a board new options or the tasks of a task list, and keeps what it can of the tasks that it had.

use super::{Job, JobKind, Pin, Task, WHOLE_JOB};
use crate::Opaque;
use cwctl_protocol::{
    reviewer::Reviewer,
    status::{Selection, State as RunState, Warning, WarningKind},
};
use std::sync::Arc;

/// The tasks of a pinned task list.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub pin: Pin,
    pub form: Opaque,
    pub title: String,
    /// Who wrote the plan, for a board that has no model of its own and is to use theirs.
    pub planner: Option<Selection>,
    /// The board's own agent cannot read this conversation.
    pub is_foreign: bool,
    pub tasks: Vec<Task>,
    pub warnings: Vec<Warning>,
}

/// What is None stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Amendment {
    pub setup: Option<String>,
    /// `Some(None)` takes the check away.
    pub check: Option<Option<String>>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub reviewer: Option<Reviewer>,
    pub reading: Option<Reading>,
    /// A checkpoint whose turn is still under way, and whose tasks are to be read when it ends.
    pub unread: Option<Pin>,
}

impl Job {
    /// `last_run` is the number of the newest run there is.
    pub fn amend(&mut self, amendment: Amendment, last_run: u64) {
        let options = Arc::make_mut(&mut self.options);
        let JobKind::Board(board) = &mut self.kind else { return };
        if let Some(setup) = amendment.setup {
            options.setup = Some(setup);
            board.amended.setup = last_run;
        }
        if let Some(check) = amendment.check {
            options.check = check;
            board.final_check = None;
            board.amended.check = last_run;
        }
        if amendment.model.is_some() || amendment.thinking.is_some() {
            // A level is one model's, and does not pass to the next.
            options.thinking = amendment.thinking;
            board.amended.model = last_run;
        }
        if let Some(model) = amendment.model {
            options.provider.take_if(|_| model.contains('/'));
            options.model = Some(model);
        }
        if let Some(reviewer) = amendment.reviewer {
            self.policy.set_reviewer(reviewer);
        }
        if let Some(pin) = amendment.unread {
            board.unread = Some(pin);
            self.troubles.remove(WHOLE_JOB);
        }
        if let Some(reading) = amendment.reading {
            self.adopt(reading);
        }
    }

    pub fn adopt(&mut self, reading: Reading) {
        let Reading { pin, form, title, planner, is_foreign, mut tasks, mut warnings } = reading;
        if let Some(planner) = planner.filter(|_| self.options.model.is_none()) {
            let options = Arc::make_mut(&mut self.options);
            options.provider = planner.provider;
            options.model = Some(planner.model);
            options.thinking = options.thinking.take().or(planner.thinking);
        }
        let board = self.the_board_mut();
        board.form = form;
        board.title = title;
        board.is_foreign = is_foreign;
        board.unread = None;
        board.readings += 1;
        let readings = board.readings;

        self.carry_over_attempts(&mut tasks, readings, &mut warnings);
        let parts = Vec::from_iter(tasks.iter().map(|task| task.part.clone()));
        for gone in self.tasks.clone().iter().filter(|old| !parts.contains(&old.part)) {
            let state = gone.attempt(self).map(|attempt| attempt.state);
            let is_added = gone.cause.is_some() && state != Some(RunState::Rejected);
            if is_added || state == Some(RunState::Accepted) {
                // These stay on the board, though the todo does not list them.
                let is_taken = tasks.iter().any(|task| task.id.eq_ignore_ascii_case(&gone.id));
                let id = if is_taken {
                    format!("{}~{}", gone.id, readings - 1)
                } else {
                    gone.id.clone()
                };
                tasks.push(Task { id, line: 0, after: Vec::new(), wave: 1, ..gone.clone() });
                continue;
            }
            let Some(attempt) = gone.attempt(self) else { continue };
            let message = format!(
                "{} has changed or gone, so run {} no longer counts; any work of its stays in its worktree",
                gone.id, attempt.run
            );
            warnings.push(Warning::new(WarningKind::TaskReset, message));
            let runs = gone.entries(self).map(|(_, attempt)| attempt).chain(gone.reviews(self));
            let going = Vec::from_iter(
                runs.filter(|run| !run.state.has_ended()).map(|run| run.run.clone()),
            );
            self.halt.extend(going);
        }
        self.troubles.retain(|part, _| tasks.iter().any(|task| task.has_part(part)));
        self.tasks = tasks.into();
        self.checkpoint = pin;
        // An added task follows the board's check.
        let check = self.check_of_all_landed();
        let is_added = |task: &&mut Task| task.cause.is_some();
        Arc::make_mut(&mut self.tasks)
            .iter_mut()
            .filter(is_added)
            .for_each(|task| task.check.clone_from(&check));
        self.warnings.retain(|warning| {
            matches!(warning.kind, WarningKind::NotCarried | WarningKind::CarriedOutTwice)
        });
        self.warn(warnings);
    }

    /// Gives each new task its part: that of the old task whose attempts still count, or else a new one.
    fn carry_over_attempts(&self, tasks: &mut [Task], readings: u32, warnings: &mut Vec<Warning>) {
        let former = match_up(&self.tasks, tasks);
        let ticked = Vec::from_iter(tasks.iter().map(|task| task.is_ticked));
        for (task, old) in tasks.iter_mut().zip(&former) {
            let still_counts = |old: &&Task| {
                let was_prerequisite = |&place: &usize| {
                    ticked[place] || former[place].is_some_and(|was| old.after.contains(&was))
                };
                let is_same = old.definition == task.definition
                    && !task.is_ticked
                    && task.after.iter().all(was_prerequisite);
                is_same
                    || old.attempt(self).is_some_and(|attempt| attempt.state == RunState::Accepted)
            };
            let Some(old) = old.map(|place| &self.tasks[place]).filter(still_counts) else {
                task.part = format!("{readings}:{}", task.id);
                continue;
            };
            if old.definition != task.definition {
                let message = format!(
                    "{} has changed, and stays as it was accepted; add a task for what more it needs",
                    task.id
                );
                warnings.push(Warning::new(WarningKind::AcceptedTaskChanged, message));
            }
            task.part.clone_from(&old.part);
            task.workers.clone_from(&old.workers);
            task.is_ticked = false;
        }
    }
}

/// For each new task, the place of the old one that it is. Words count before ids, since a task that
/// is put in renumbers those below it.
fn match_up(old: &[Task], new: &[Task]) -> Vec<Option<usize>> {
    fn same_id(old: &Task, new: &Task) -> bool {
        old.id.eq_ignore_ascii_case(&new.id)
    }
    let likenesses: [fn(&Task, &Task) -> bool; 5] = [
        |old, new| old.definition == new.definition && same_id(old, new),
        |old, new| old.definition == new.definition,
        |old, new| old.title == new.title && same_id(old, new),
        |old, new| old.title == new.title && !new.title.is_empty(),
        |old, new| old.has_own_id && new.has_own_id && same_id(old, new),
    ];
    let mut former = vec![None; new.len()];
    let mut is_taken = Vec::from_iter(old.iter().map(|task| task.cause.is_some()));
    for is_alike in likenesses {
        for (task, found) in new.iter().zip(&mut former).filter(|(_, found)| found.is_none()) {
            *found = (0..old.len()).find(|&place| !is_taken[place] && is_alike(&old[place], task));
            if let Some(place) = *found {
                is_taken[place] = true;
            }
        }
    }
    former
}
