//! Where a job stands, and what it does next.

use super::{
    Attempt, Control, Job, JobKind, Move, Task, Trouble, WHOLE_JOB, board, closing, contest,
    handoff,
    task::{Call, is_budget_spent, trouble_need},
};
use crate::{
    State,
    environment::is_available,
    need::{Action, Need, NeedKind},
    queue::{held_needs, worker_needs},
};
use cwctl_protocol::{ErrorKind, handoff::HandoffState, plan::PlanState};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Survey {
    pub state: JobState,
    pub next: Option<Move>,
    pub needs: Vec<Need>,
    /// Something is under way that will change the job.
    pub is_busy: bool,
    /// The job can be closed once it is not busy.
    pub is_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobState {
    Board(PlanState),
    Handoff(HandoffState),
}

impl JobState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Board(state) => state.as_str(),
            Self::Handoff(state) => state.as_str(),
        }
    }
}

/// What has to happen before a job's tasks can start.
pub(super) enum Preparation {
    Complete,
    /// It waits for a turn to end, or for a run.
    UnderWay,
    /// It takes its next step after a resume.
    Paused,
    Move(Move),
    User(Box<Need>),
}

/// What is found on the way to a [`Survey`].
#[derive(Default)]
pub(super) struct Findings {
    pub next: Option<Move>,
    pub needs: Vec<Need>,
    /// The first of `needs` that stands even if the job is paused.
    pub obstacle: Option<NeedKind>,
    pub is_preparing: bool,
    pub are_all_done: bool,
    /// A board has nothing left to do but its finish.
    pub is_ready: bool,
}

impl Job {
    pub fn survey(&self, state: &State) -> Survey {
        let mut found = Findings::default();
        match self.board().map(|board| (board.is_finished, &board.finish)) {
            Some((true, _)) => {}
            Some((false, Some(finish))) => found.next = finish.next_move(self),
            // A direct handoff only mirrors its run, which the user may retry after a stop.
            _ if self.control == Control::Stopped
                && !(self.is_direct() && handoff::is_owned(self)) => {}
            _ => self.survey_work(state, &mut found),
        }
        let going = || self.going().filter_map(|attempt| state.runs.get(&attempt.run.number()));
        for need in going().flat_map(|run| worker_needs(run)) {
            found.needs.push(Need { task: self.board().and(need.task), ..need });
        }
        for mut need in held_needs(state, going().map(Arc::as_ref)) {
            if need.kind != NeedKind::WaitsBehind {
                need.action = Action::Resume(self.name());
            }
            found.needs.push(need);
        }
        if self.is_closed {
            found.next = None;
        } else if !is_available(&self.environment) && found.next.take().is_some() {
            let message = "its environment was lost with the daemon";
            let seq = self.stranded_seq.unwrap_or(NOT_ANNOUNCED);
            found.needs.push(Need::new(
                NeedKind::EnvironmentLost,
                message,
                Action::Resume(self.name()),
                seq,
            ));
        }
        let (job_state, is_over) = match &self.kind {
            JobKind::Board(board) => board::state_of(self, board, found.is_ready),
            JobKind::Handoff(_) => handoff::state_of(self, &mut found),
        };
        let is_busy = found.is_preparing || found.next.is_some() || self.going().next().is_some();
        Survey { state: job_state, next: found.next, needs: found.needs, is_busy, is_over }
    }

    fn survey_work(&self, state: &State, found: &mut Findings) {
        let trouble = self.trouble(WHOLE_JOB);
        found.needs.extend(trouble.map(|trouble| self.whole_job_need(trouble)));
        let preparation = match &self.kind {
            JobKind::Board(board) => board::preparation(board, state),
            JobKind::Handoff(handoff) => handoff::preparation(self, handoff, state),
        };
        let mut may_start = self.control == Control::Going && trouble.is_none();
        may_start &= matches!(preparation, Preparation::Complete);
        match preparation {
            Preparation::User(need) => {
                found.obstacle = Some(need.kind);
                found.needs.push(*need);
            }
            Preparation::UnderWay => found.is_preparing = trouble.is_none(),
            Preparation::Move(next) => found.next = trouble.is_none().then_some(next),
            Preparation::Complete | Preparation::Paused => {}
        }

        // Moves that start no worker come first, and are made even while the job is paused.
        let is_going = |task: &Task| {
            let mut runs = task.entries(self).map(|(_, attempt)| attempt).chain(task.reviews(self));
            !task.is_complete(self) && runs.any(|attempt| takes_a_place(attempt, state))
        };
        let (current, has_later_tasks) = self.current_tasks();
        let going = current.iter().filter(|task| is_going(task)).count();
        let has_room = going < self.policy.parallel.unwrap_or(state.limits.agents);
        let (mut start, mut wants_worker) = (None, false);
        let mut take = |found: &mut Findings, call: Call, task: Option<&Task>| match call {
            Call::Done | Call::Passed | Call::Patience => {}
            Call::User(mut need) => {
                may_start &= need.kind != NeedKind::LoginFailed;
                need.task = self.board().and(task).map(|task| task.id.clone());
                found.obstacle.get_or_insert(need.kind);
                found.needs.push(need);
            }
            Call::Move(next) if next.starts_worker() => {
                wants_worker = true;
                // Competing attempts run side by side, in their task's one place.
                if start.is_none() && (has_room || task.is_some_and(is_going)) {
                    start = Some(next);
                }
            }
            Call::Move(next) if task.is_some() || trouble.is_none() => {
                found.next.get_or_insert(next);
            }
            Call::Move(_) => {}
        };
        found.are_all_done = !has_later_tasks;
        for task in current {
            if let Some(archive) = contest::next_to_archive(self, task) {
                take(found, Call::Move(archive), Some(task));
            }
            let call = task.calls_for(self, state);
            found.are_all_done &= matches!(call, Call::Done);
            take(found, call, Some(task));
        }
        if let Some(board) = self.board() {
            let is_all_in = found.are_all_done && board.unread.is_none();
            let call = closing::catch_up(self, board)
                .or_else(|| is_all_in.then(|| closing::before_ready(self, board)));
            found.is_ready = matches!(call, Some(Call::Done));
            let may_end =
                found.is_ready && self.control == Control::Going && self.going().next().is_none();
            match may_end.then(|| closing::ending(self, board)).flatten() {
                Some(next) => take(found, Call::Move(next), None),
                None => found.needs.extend(board::finish_need(self)),
            }
            take(found, call.unwrap_or(Call::Patience), None);
        }
        if wants_worker && is_budget_spent(self, state) {
            if going == 0 {
                found.obstacle.get_or_insert(NeedKind::BudgetSpent);
                found.needs.push(self.budget_need());
            }
        } else if may_start && found.next.is_none() {
            found.next = start;
        }
    }

    /// The tasks that may call for something, and whether others wait behind a task that has not begun.
    /// A large board is surveyed after each change, so most of its tasks get only this one look.
    fn current_tasks(&self) -> (Vec<&Task>, bool) {
        #[derive(Clone, Copy, PartialEq)]
        enum Progress {
            NotBegun,
            Begun,
            Complete,
        }
        let progress_of = |task: &Task| match task.entries(self).next() {
            Some(_) if task.is_contested() => Progress::Begun,
            _ if task.is_ticked => Progress::Complete,
            Some((_, attempt)) if attempt.commit.is_some() => Progress::Complete,
            Some(_) => Progress::Begun,
            None => Progress::NotBegun,
        };
        let progress = Vec::from_iter(self.tasks.iter().map(progress_of));
        let is_behind =
            |task: &Task| task.after.iter().any(|&at| progress[at] == Progress::NotBegun);
        let (mut current, mut has_later_tasks) = (Vec::new(), false);
        for (task, own) in self.tasks.iter().zip(&progress) {
            match own {
                Progress::Complete => {}
                Progress::NotBegun if is_behind(task) => has_later_tasks = true,
                _ => current.push(task),
            }
        }
        (current, has_later_tasks)
    }

    fn whole_job_need(&self, trouble: &Trouble) -> Need {
        let mut need = trouble_need(self, trouble);
        if trouble.error.kind == ErrorKind::PlanChanged && self.board().is_some() {
            need.action = Action::AmendOrResume(self.name());
        }
        need
    }

    fn budget_need(&self) -> Need {
        let kind = NeedKind::BudgetSpent;
        if let Some(turn) = handoff::turn(self).filter(|_| !self.is_direct()) {
            return turn.need(
                kind,
                "the handoff has spent its budget",
                Action::RaiseGoalBudget(self.name()),
            );
        }
        let seq = self.attempts.values().map(|attempt| attempt.seq).max().unwrap_or_default();
        Need::new(
            kind,
            format!(
                "the {} has spent its budget",
                if self.board().is_some() { "board" } else { "handoff" }
            ),
            Action::RaiseGroupBudget(self.id.clone()),
            seq,
        )
    }
}

/// Whether the attempt counts among the tasks that run at once. One that waits for the user does not.
fn takes_a_place(attempt: &Attempt, state: &State) -> bool {
    let pause = state.runs.get(&attempt.run.number()).and_then(|run| run.status.pause.as_ref());
    !attempt.state.has_ended() && pause.is_none_or(|pause| pause.kind.is_limit())
}

/// The `seq` of a need that no event has told of yet.
pub(super) const NOT_ANNOUNCED: u64 = 0;
