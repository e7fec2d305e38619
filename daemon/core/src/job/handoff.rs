//! What only a handoff has: the steps from a request to the fork that owns the plan.

use super::{
    Attempt, Control, Job, JobState, Move, Task,
    survey::{Findings, Preparation},
    task::Aside,
};
use crate::{Opaque, State, need::NeedKind};
use cwctl_protocol::{
    ObjectId, RunId, Sha256,
    event::EventKind,
    handoff::{Context, EditedFile, HandoffState, Location, Step},
    status::{Selection, State as RunState},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// The part of its one task. Each attempt at that is called a turn.
pub const TURN: &str = "plan";
pub const SUMMARY: &str = "summary";
pub const VERIFIER: &str = "verifier";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handoff {
    pub location: Location,
    pub context: Context,
    pub summary_model: Option<String>,
    pub verifier_model: Option<String>,
    pub wanted_branch: Option<String>,
    /// A digest of each field of the request, to know a repeat by.
    pub asked: BTreeMap<String, Sha256>,
    /// The user's own file of the plan.
    pub original: Option<PathBuf>,
    /// The agent that had the conversation.
    pub agent: String,
    /// The last step that was taken. `owned` is not stored, since it follows from the first turn.
    pub step: Step,
    pub requested: Option<Selection>,
    pub planner: Option<Selection>,
    pub base_revision: Option<ObjectId>,
    /// The record of the worktree that is reserved for it.
    pub worktree: Option<Opaque>,
    /// The branch of that worktree.
    pub branch: Option<String>,
    /// The files that the conversation edited.
    pub files: Vec<EditedFile>,
    /// Those that the worktree gets. The content of each is in a file named for its place in this list.
    pub restored: Vec<PathBuf>,
    pub history_sha256: Option<Sha256>,
    pub summary_run: Option<RunId>,
    pub summary_sha256: Option<Sha256>,
    pub plan_sha256: Option<Sha256>,
    pub todo_sha256: Option<Sha256>,
    /// The notes of the latest resumes, with the number of the turn that they are for.
    pub note: Option<(u32, String)>,
}

pub fn only_task() -> Arc<[Task]> {
    Arc::new([Task { part: TURN.to_owned(), id: TURN.to_owned(), wave: 1, ..Task::default() }])
}

/// The latest turn.
pub fn turn(job: &Job) -> Option<&Attempt> {
    job.handoff().and(job.attempts.get(TURN))
}

pub fn turns(job: &Job) -> u32 {
    turn(job).map_or(0, |turn| turn.number)
}

/// Whether a fork has taken the plan over.
pub fn is_owned(job: &Job) -> bool {
    turn(job).is_some()
}

pub(super) fn preparation(job: &Job, handoff: &Handoff, state: &State) -> Preparation {
    let next = match handoff.step {
        Step::Requested if state.pending_checkpoints.contains_key(&job.checkpoint.id) => {
            return Preparation::UnderWay;
        }
        Step::Requested => Step::ForkPoint,
        Step::ForkPoint => Step::Reserved,
        Step::Reserved => {
            match job.attempts.get(SUMMARY).map(|summary| Aside::of(job, summary, "the summary")) {
                Some(Aside::Going) => return Preparation::UnderWay,
                Some(Aside::Needs(need)) => return Preparation::User(need),
                Some(Aside::Finished | Aside::ToBeRepeated) | None => Step::ForkSaved,
            }
        }
        Step::ForkSaved => Step::PlanInstalled,
        _ => return Preparation::Complete,
    };
    match job.control {
        Control::Going => Preparation::Move(Move::Prepare(next)),
        Control::Paused | Control::Stopped => Preparation::Paused,
    }
}

/// Also returns whether the handoff is over. It drops the needs that such a state has no use for.
pub(super) fn state_of(job: &Job, found: &mut Findings) -> (JobState, bool) {
    use HandoffState::*;
    let direct = turn(job).filter(|_| job.is_direct()).map(|turn| turn.state);
    let is_reviewed = job.policy.reviewer.is_some();
    let state = match (direct, found.obstacle) {
        (Some(RunState::Stopped), _) => Stopped,
        (Some(RunState::Failed | RunState::TimedOut | RunState::Rejected), _) => Failed,
        (None, _) if job.control == Control::Stopped => Stopped,
        _ if found.are_all_done => Complete,
        (Some(RunState::FinishedUnreviewed), _)
            if job.control == Control::Stopped && is_reviewed =>
        {
            Stopped
        }
        (_, Some(NeedKind::BudgetSpent)) => OutOfBudget,
        (_, Some(NeedKind::OutOfTurns)) => OutOfTurns,
        (_, Some(NeedKind::NoProgress)) => NoProgress,
        (None, None) if job.control == Control::Paused => Paused,
        (Some(RunState::FinishedUnreviewed), None) if job.control == Control::Paused => Paused,
        _ if !found.needs.is_empty() => Blocked,
        _ if is_owned(job) => Active,
        _ => Preparing,
    };
    if matches!(state, Complete | Stopped) {
        found.needs.clear();
    }
    let is_over = matches!(state, Complete | Failed | Stopped)
        || (direct == Some(RunState::FinishedUnreviewed) && !is_reviewed);
    (JobState::Handoff(state), is_over)
}

pub(super) fn state_event(state: HandoffState) -> EventKind {
    match state {
        HandoffState::Preparing => EventKind::HandoffPreparing,
        HandoffState::Paused => EventKind::HandoffPaused,
        HandoffState::Blocked => EventKind::HandoffBlocked,
        HandoffState::OutOfBudget => EventKind::HandoffOutOfBudget,
        HandoffState::OutOfTurns => EventKind::HandoffOutOfTurns,
        HandoffState::NoProgress => EventKind::HandoffNoProgress,
        HandoffState::Complete => EventKind::HandoffComplete,
        HandoffState::Failed => EventKind::HandoffFailed,
        HandoffState::Stopped => EventKind::HandoffStopped,
        _ => EventKind::HandoffActive,
    }
}

pub(super) fn step_event(step: Step) -> EventKind {
    match step {
        Step::ForkPoint => EventKind::HandoffForkPoint,
        Step::Reserved => EventKind::HandoffReserved,
        Step::ForkSaved => EventKind::HandoffForkSaved,
        _ => EventKind::HandoffPlanInstalled,
    }
}
