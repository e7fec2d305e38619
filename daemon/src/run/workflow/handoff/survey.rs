//! Where a handoff stands, and what it does next. Nothing here has effects.

use super::{Handoff, SUMMARY, TURN, VERIFIER};
use crate::run::{
    state::live::Live,
    workflow::{self, Attempt, Control, Phase, Standing, WHOLE, Workflow},
};
use cwctl_protocol::{
    RunId,
    handoff::{HandoffState, Step},
    status::{Claim, FailureKind, State},
    text::count,
    workflow::Need,
};

/// Turns in a row that may change nothing.
const IDLE_TURNS: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Reach(Step),
    /// After this turn.
    Turn(RunId),
    Verify(RunId),
}

enum Course {
    Busy,
    Go(Move),
    Rest(HandoffState, Option<Need>),
}

use Course::{Busy, Go, Rest};

fn blocked(need: Need) -> Course {
    Rest(HandoffState::Blocked, Some(need))
}

impl Handoff {
    pub fn survey(&self, workflow: &Workflow, live: &Live) -> Standing {
        let turn = workflow.attempts.get(TURN);
        let is_direct = turn.is_some() && !self.is_goal();
        let course = match turn {
            Some(turn) if is_direct => direct(turn),
            _ if workflow.control == Control::Stopped => Rest(HandoffState::Stopped, None),
            Some(turn) => self.goal(workflow, live, turn),
            None => self.preparation(workflow, live),
        };
        let is_paused = workflow.control == Control::Paused && !is_direct;
        let course = match (course, workflow.trouble(WHOLE)) {
            (Go(_), _) if is_paused => Rest(HandoffState::Paused, None),
            (Go(_), Some(trouble)) => blocked(workflow.need_of(trouble)),
            (course, _) => course,
        };
        let going = match turn {
            _ if is_paused => HandoffState::Paused,
            Some(_) => HandoffState::Active,
            None => HandoffState::Preparing,
        };
        let is_busy = matches!(course, Busy);
        let (state, next, need) = match course {
            Busy => (going, None, None),
            Go(next) => (going, Some(workflow::Move::Handoff(next)), None),
            Rest(state, need) => (state, None, need),
        };
        let is_over =
            matches!(state, HandoffState::Complete | HandoffState::Failed | HandoffState::Stopped)
                || (is_direct && turn.is_some_and(|it| it.state == State::FinishedUnreviewed));
        Standing {
            phase: Phase::Handoff(state),
            next,
            needs: Vec::from_iter(need),
            is_busy,
            is_over,
        }
    }

    fn preparation(&self, workflow: &Workflow, live: &Live) -> Course {
        Go(Move::Reach(match self.step {
            Step::Requested if live.pending_checkpoints.contains_key(&workflow.checkpoint.id) => {
                return Busy;
            }
            Step::Requested => Step::ForkPoint,
            Step::ForkPoint => Step::Reserved,
            Step::Reserved => match workflow
                .attempts
                .get(SUMMARY)
                .and_then(|it| held_up_by(workflow, it, "the summary"))
            {
                Some(course) => return course,
                None => Step::ForkSaved,
            },
            Step::ForkSaved => Step::PlanInstalled,
            _ => Step::Owned,
        }))
    }

    fn goal(&self, workflow: &Workflow, live: &Live, turn: &Attempt) -> Course {
        let (run, is_resumed) = (&turn.run, turn.seq < workflow.resumed_seq);
        let resume = workflow.command("resume");
        let out_of_budget = || {
            let remedy =
                format!("{} --budget-usd USD, or --budget-tokens N", workflow.command("budget"));
            Rest(
                HandoffState::OutOfBudget,
                Some(turn.need("budget-spent", "the goal has spent its budget", remedy)),
            )
        };
        // None if it is to take another turn, because the user has resumed it in spite of its doubts.
        let complete = |since: &Attempt| match turn.doubts(workflow.options.check.is_some()) {
            None => Some(Rest(HandoffState::Complete, None)),
            Some(_) if since.seq < workflow.resumed_seq => None,
            Some(doubts) => {
                let remedy = format!("cwctl diff {run}, then accept it, or {resume} --note TEXT");
                Some(blocked(turn.need("review", doubts, remedy)))
            }
        };
        match turn.state {
            State::Accepted => return Rest(HandoffState::Complete, None),
            State::Rejected if !is_resumed => {
                return blocked(turn.need("rejected", turn.ending(), resume.clone()));
            }
            State::Rejected => {}
            _ if turn.claim == Claim::Blocked && turn.state.has_ended() => {
                if !is_resumed {
                    return blocked(turn.need(
                        "blocked",
                        "its worker says that it is blocked",
                        format!("cwctl report {run}, then {resume} --note TEXT"),
                    ));
                }
            }
            State::FinishedUnreviewed
                if workflow.options.check.is_some() && self.verifier_model.is_none() =>
            {
                if let Some(course) = complete(turn) {
                    return course;
                }
            }
            State::FinishedUnreviewed => {
                let verifier =
                    workflow.attempts.get(VERIFIER).filter(|it| it.run.number() > run.number());
                match (
                    verifier.and_then(|it| held_up_by(workflow, it, "its verifier")),
                    verifier.filter(|it| it.state == State::FinishedUnreviewed),
                ) {
                    (Some(course), _) => return course,
                    (_, Some(verifier)) if verifier.claim == Claim::Ready => {
                        if let Some(course) = complete(verifier) {
                            return course;
                        }
                    }
                    (_, Some(_)) => {}
                    _ if workflow.is_spent(live) => return out_of_budget(),
                    _ => return Go(Move::Verify(run.clone())),
                }
            }
            _ if matches!(
                turn.failure_kind(),
                Some(FailureKind::Check | FailureKind::Truncated)
            ) => {}
            _ => {
                if let Some(course) = held_up_by(workflow, turn, "its turn") {
                    return course;
                }
            }
        }
        if workflow.is_spent(live) {
            return out_of_budget();
        }
        if turn.number >= self.max_turns {
            let message = format!("it is not done after {}", count(turn.number, "turn", "turns"));
            return Rest(
                HandoffState::OutOfTurns,
                Some(turn.need("out-of-turns", message, format!("{resume} --max-turns N"))),
            );
        }
        if turn.idle_streak() >= IDLE_TURNS && !is_resumed {
            let message = format!("its last {} turns changed nothing", turn.idle_streak());
            return Rest(
                HandoffState::NoProgress,
                Some(turn.need(
                    "no-progress",
                    message,
                    format!("cwctl report {run}, then {resume} --note TEXT"),
                )),
            );
        }
        Go(Move::Turn(run.clone()))
    }
}

fn direct(turn: &Attempt) -> Course {
    let run = &turn.run;
    match turn.state {
        State::Queued | State::Running => Busy,
        State::Unknown => blocked(turn.recovery()),
        State::FinishedUnreviewed if turn.claim == Claim::Blocked => blocked(turn.need(
            "blocked",
            "its worker says that it is blocked",
            format!("cwctl report {run}, then retry it with --prompt, or attach"),
        )),
        State::FinishedUnreviewed | State::Accepted => Rest(HandoffState::Complete, None),
        State::Stopped => Rest(HandoffState::Stopped, None),
        _ => Rest(
            HandoffState::Failed,
            Some(turn.need("failed", turn.ending(), turn.remedy(&format!("cwctl retry {run}")))),
        ),
    }
}

/// None if it has finished, or may be tried again. A spent budget is seen to elsewhere.
fn held_up_by(workflow: &Workflow, attempt: &Attempt, what: &str) -> Option<Course> {
    match attempt.state {
        State::Queued | State::Running => Some(Busy),
        State::Unknown => Some(blocked(attempt.recovery())),
        State::FinishedUnreviewed => None,
        _ if attempt.seq < workflow.resumed_seq
            || attempt.failure_kind() == Some(FailureKind::Budget) =>
        {
            None
        }
        _ => Some(blocked(attempt.need(
            "failed",
            format!("{what} did not finish: {}", attempt.ending()),
            attempt.remedy(&workflow.command("resume")),
        ))),
    }
}
