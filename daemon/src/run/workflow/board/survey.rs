//! Where a board stands, and what it does next. Nothing here has effects.

use super::{Board, FINISH, Finish, Task};
use crate::run::{
    state::live::Live,
    workflow::{self, Attempt, Control, Phase, Standing, WHOLE, Workflow, need},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, RunId,
    plan::{PlanState, TaskState},
    status::{Claim, FailureClass, FailureKind, State},
    workflow::Need,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    MakeBranch,
    Read(workflow::Pin),
    /// A move on a task names the event that it answers, and so lapses with any later one.
    Task {
        part: String,
        seq: u64,
        action: Action,
    },
    Check(u64),
    Land(u64),
    Clear,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start,
    Retry { run: RunId, onto_branch: bool },
    Accept { run: RunId, tree: Option<ObjectId> },
    Integrate(RunId),
}

impl Move {
    /// The part whose trouble it is that this move failed.
    pub fn blame(&self, workflow: &mut Workflow, error: &Error) -> String {
        let is_shared = matches!(
            error.kind,
            ErrorKind::PlanChanged
                | ErrorKind::CheckpointChanged
                | ErrorKind::AgentMissing
                | ErrorKind::LoginUnavailable
        );
        match self {
            Self::Task { part, action, .. } if *action != Action::Start && !is_shared => {
                part.clone()
            }
            Self::Check(_) | Self::Land(_) => {
                workflow.the_board_mut().finish = None;
                FINISH.to_owned()
            }
            _ => WHOLE.to_owned(),
        }
    }
}

enum Want {
    Nothing,
    Move(Action),
    Parent(Need),
}

impl Board {
    pub fn survey(&self, workflow: &Workflow, live: &Live) -> Standing {
        let state = self.state(workflow);
        let is_over = matches!(state, PlanState::Finished | PlanState::Stopped);
        let mut standing = Standing {
            phase: Phase::Plan(state),
            next: None,
            needs: Vec::new(),
            is_busy: false,
            is_over,
        };
        let next = match &self.finish {
            _ if is_over => None,
            Some(finish) => finish.next(workflow),
            None => self.survey_tasks(workflow, live, &mut standing),
        };
        Standing { next: next.map(workflow::Move::Board), ..standing }
    }

    fn state(&self, workflow: &Workflow) -> PlanState {
        match workflow.control {
            _ if self.is_finished => PlanState::Finished,
            _ if self.finish.is_some() => PlanState::Finishing,
            Control::Stopped => PlanState::Stopped,
            _ if self.unread.is_none() && self.tasks.iter().all(|it| it.is_complete(workflow)) => {
                PlanState::Ready
            }
            Control::Paused => PlanState::Paused,
            _ if self.unread.is_some() && workflow.trouble(WHOLE).is_none() => PlanState::Pending,
            _ => PlanState::Active,
        }
    }

    fn survey_tasks(
        &self,
        workflow: &Workflow,
        live: &Live,
        standing: &mut Standing,
    ) -> Option<Move> {
        let trouble = workflow.trouble(WHOLE);
        standing.needs.extend(trouble.map(|it| match it.error.kind {
            ErrorKind::PlanChanged => {
                let (amend, resume) = (workflow.command("amend"), workflow.command("resume"));
                let remedy = format!("{amend} takes the change; or undo it, then {resume}");
                need("plan-changed", &it.error.message, remedy, it.seq)
            }
            _ => workflow.need_of(it),
        }));
        standing.needs.extend(workflow.trouble(FINISH).map(|it| {
            need(it.error.kind.as_str(), &it.error.message, it.error.hint.clone(), it.seq)
        }));
        let mut next = None;
        if trouble.is_none() {
            let unread = self.unread.as_ref();
            standing.is_busy =
                unread.is_some_and(|it| live.pending_checkpoints.contains_key(&it.id));
            next = (!self.has_branch)
                .then_some(Move::MakeBranch)
                .or(unread.filter(|_| !standing.is_busy).cloned().map(Move::Read));
        }
        let (mut start, mut going, mut is_locked_out) = (None, 0, false);
        for task in &self.tasks {
            let attempt = task.attempt(workflow);
            going += usize::from(attempt.is_some_and(|it| !it.state.has_ended()));
            match self.want(workflow, task) {
                Want::Nothing => {}
                Want::Parent(mut need) => {
                    is_locked_out |= need.kind == "login-failed";
                    need.task = Some(task.id.clone());
                    standing.needs.push(need);
                }
                Want::Move(action) => {
                    let slot = if matches!(action, Action::Start | Action::Retry { .. }) {
                        &mut start
                    } else {
                        &mut next
                    };
                    slot.get_or_insert_with(|| Move::Task {
                        part: task.part.clone(),
                        seq: attempt.map_or(0, |it| it.seq),
                        action,
                    });
                }
            }
        }
        if start.take_if(|_| workflow.is_spent(live)).is_some() && going == 0 {
            let seq = workflow.attempts.values().map(|it| it.seq).max().unwrap_or_default();
            let remedy =
                format!("cwctl group set {} --budget-usd USD, or --budget-tokens N", workflow.id);
            standing.needs.push(need(
                "budget-spent",
                "the board has spent its budget",
                remedy,
                seq,
            ));
        }
        let may_start = workflow.control == Control::Going
            && trouble.is_none()
            && self.unread.is_none()
            && !is_locked_out;
        next.or(start.filter(|_| may_start && going < self.parallel.unwrap_or(live.limits.agents)))
    }

    fn want(&self, workflow: &Workflow, task: &Task) -> Want {
        if task.is_complete(workflow) {
            return Want::Nothing;
        }
        let Some(attempt) = task.attempt(workflow) else {
            let is_free = task.after.iter().all(|&it| self.tasks[it].is_complete(workflow));
            return if is_free { Want::Move(Action::Start) } else { Want::Nothing };
        };
        let run = &attempt.run;
        let retry = |onto_branch| Want::Move(Action::Retry { run: run.clone(), onto_branch });
        let parent =
            |kind, message: &str, remedy| Want::Parent(attempt.need(kind, message, remedy));
        let may_retry = self.accept_on_check && attempt.number <= self.retries;
        let review = format!("cwctl diff {run}, then accept or reject it");
        if let Some(trouble) = workflow.trouble(&task.part) {
            let mut need = workflow.need_of(trouble);
            need.run = Some(run.clone());
            if trouble.error.kind == ErrorKind::Conflict && attempt.state == State::Accepted {
                need.remedy = format!(
                    "cwctl retry {run} --onto {}",
                    shlex::try_quote(&self.branch).unwrap_or_default()
                );
                return if may_retry { retry(true) } else { Want::Parent(need) };
            } else if trouble.error.kind == ErrorKind::TreeChanged {
                need.remedy = review;
            } else if trouble.error.kind == ErrorKind::CheckFailed {
                need.remedy.clone_from(&trouble.error.hint);
            }
            return Want::Parent(need);
        }
        match attempt.state {
            State::Queued | State::Running => Want::Nothing,
            State::Unknown => Want::Parent(attempt.recovery()),
            State::Accepted => Want::Move(Action::Integrate(run.clone())),
            State::Rejected => parent("rejected", &attempt.ending(), format!("cwctl retry {run}")),
            _ if attempt.claim == Claim::Blocked => parent(
                "blocked",
                "its worker says that it is blocked",
                format!("cwctl report {run}, then retry it with --prompt, or attach"),
            ),
            State::FinishedUnreviewed if !self.accept_on_check => {
                let doubts = attempt.known_doubts().map(|doubts| format!(": {doubts}"));
                parent(
                    "review",
                    &format!("it awaits your review{}", doubts.unwrap_or_default()),
                    review,
                )
            }
            State::FinishedUnreviewed if attempt.claim != Claim::Ready => {
                parent("review", "its report does not claim to be ready", review)
            }
            State::FinishedUnreviewed => match attempt.doubts(true) {
                Some(doubts) => parent("review", &doubts, review),
                None => Want::Move(Action::Accept { run: run.clone(), tree: attempt.tree.clone() }),
            },
            _ if was_interrupted(attempt) && attempt.seq < workflow.resumed_seq => retry(false),
            _ if attempt.failure_kind() == Some(FailureKind::PlanChanged)
                && attempt.checkpoint.as_ref() != Some(&workflow.checkpoint.id) =>
            {
                retry(false)
            }
            _ if attempt.holds_queue() => parent(
                "login-failed",
                &attempt.ending(),
                attempt.remedy(&workflow.command("resume")),
            ),
            _ if may_retry && may_go_better(attempt) => retry(false),
            _ if attempt.failure_class().is_some() => {
                parent("failed", &attempt.ending(), attempt.remedy(&workflow.command("resume")))
            }
            State::Stopped => parent(
                "stopped",
                &attempt.ending(),
                format!("cwctl retry {run}, or {}", workflow.command("resume")),
            ),
            _ => parent(
                "failed",
                &attempt.ending(),
                format!("cwctl retry {run}, or mend and accept it"),
            ),
        }
    }

    pub(super) fn task_state(&self, workflow: &Workflow, task: &Task) -> TaskState {
        let Some(attempt) = task.attempt(workflow).filter(|_| !task.is_ticked) else {
            return if task.is_ticked { TaskState::Done } else { TaskState::Waiting };
        };
        let has_conflict =
            workflow.trouble(&task.part).is_some_and(|it| it.error.kind == ErrorKind::Conflict);
        match attempt.state {
            _ if attempt.commit.is_some() => TaskState::Integrated,
            State::Queued => TaskState::Queued,
            State::Running => TaskState::Running,
            State::Unknown => TaskState::Unknown,
            State::Accepted if has_conflict => TaskState::Conflict,
            State::Accepted => TaskState::Accepted,
            State::Rejected => TaskState::Rejected,
            _ if attempt.claim == Claim::Blocked => TaskState::Blocked,
            State::FinishedUnreviewed => TaskState::Review,
            State::Stopped => TaskState::Stopped,
            _ => TaskState::Failed,
        }
    }
}

/// By something that was not its work's fault.
fn was_interrupted(attempt: &Attempt) -> bool {
    use FailureKind::*;
    attempt.state == State::Stopped
        || attempt.failure_class().is_some()
        || matches!(
            attempt.failure_kind(),
            Some(
                Lost | Budget
                    | PlanChanged
                    | Spawn
                    | ProviderError
                    | ModelMismatch
                    | SettingNotKept
            )
        )
}

/// A wrong model or a broken setup would only fail again.
fn may_go_better(attempt: &Attempt) -> bool {
    use FailureKind::*;
    if attempt.failure_class() == Some(FailureClass::ContextTooLong) {
        return false;
    }
    attempt.state == State::TimedOut
        || matches!(
            attempt.failure_kind(),
            Some(
                Check
                    | ProviderError
                    | Truncated
                    | Unsettled
                    | EmptyAnswer
                    | ExitStatus
                    | Idle
                    | Budget
            )
        )
}

impl Finish {
    /// One that failed for an earlier finish does not count.
    pub(super) fn check_attempt<'a>(&self, workflow: &'a Workflow) -> Option<&'a Attempt> {
        workflow
            .attempts
            .get(&self.check_part)
            .filter(|it| !it.state.ended_badly() || it.seq > self.seq)
    }

    fn next(&self, workflow: &Workflow) -> Option<Move> {
        match self.check_attempt(workflow) {
            _ if self.has_landed => Some(Move::Clear),
            None if self.check.is_some() => Some(Move::Check(self.seq)),
            Some(check) if !check.state.has_ended() => None,
            _ => Some(Move::Land(self.seq)),
        }
    }
}
