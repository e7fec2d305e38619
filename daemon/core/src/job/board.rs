//! What only a board has: a branch that collects its tasks' work, a todo, and a finish.

use super::{
    Attempt, Control, Job, JobState, Move, Pin, Task, Trouble, WHOLE_JOB, survey::Preparation,
};
use crate::{
    Opaque, State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result,
    event::EventKind,
    plan::{Landed, PlanState, TaskState},
    status::{Claim, State as RunState},
    text::some_of,
};
use serde::{Deserialize, Serialize};

/// Where the reason is filed that a finish was given up.
pub const FINISH: &str = "finish";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Board {
    /// Where the repository is.
    pub repo: Opaque,
    /// The integration branch.
    pub branch: String,
    /// The user named the branch, and so it stays after the finish.
    pub is_branch_named: bool,
    pub has_branch: bool,
    pub base_revision: ObjectId,
    pub target_branch: Option<String>,
    /// The base was the tip of the target branch.
    pub began_on_target: bool,
    pub title: String,
    /// The format of its todo.
    pub form: Opaque,
    pub order: TaskOrder,
    pub amended: Amended,
    /// The checkpoint that it is to take its tasks from, once that is pinned.
    pub unread: Option<Pin>,
    /// How many todos it has read.
    pub readings: u32,
    /// The check that a finish was last given, which holds for the next one too.
    pub final_check: Option<String>,
    pub finish: Option<Finish>,
    pub is_finished: bool,
}

/// What the order in which a todo lists its tasks means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskOrder {
    /// A task comes after the one above it, unless the list says otherwise for it.
    #[default]
    Written,
    /// A task waits only for the prerequisites that it states.
    SideBySide,
    /// Each task comes after the one above it, whatever the list says.
    Strict,
}

/// For each option, the number of the newest run when it was last changed. A retry of that run or
/// of an older one takes the board's value, and a retry of a later one keeps its own.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Amended {
    pub setup: u64,
    pub check: u64,
    pub model: u64,
    /// The fallback, and the leave to wait for a reset.
    #[serde(default)]
    pub at_limits: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finish {
    /// The event that began it.
    pub seq: u64,
    pub landing: Landed,
    /// The snapshots of the board's base and of the integration branch's tip.
    pub span: Opaque,
    /// The tasks that it lands.
    pub parts: Vec<String>,
    pub check: Option<String>,
    /// The name of its check's run. It is the same for the same tree and check, so a pass is not repeated.
    pub check_part: String,
    pub has_landed: bool,
}

impl Finish {
    /// A check that failed for an earlier finish does not count.
    pub fn check_attempt<'a>(&self, job: &'a Job) -> Option<&'a Attempt> {
        job.attempts
            .get(&self.check_part)
            .filter(|check| !check.state.ended_badly() || check.seq > self.seq)
    }

    pub(super) fn next_move(&self, job: &Job) -> Option<Move> {
        match self.check_attempt(job) {
            _ if self.has_landed => Some(Move::Clear),
            None if self.check.is_some() => Some(Move::CheckMerged(self.seq)),
            Some(check) if !check.state.has_ended() => None,
            _ => Some(Move::Land(self.seq)),
        }
    }
}

pub(super) fn preparation(board: &Board, state: &State) -> Preparation {
    match &board.unread {
        _ if !board.has_branch => Preparation::Move(Move::MakeBranch),
        Some(pin) if state.pending_checkpoints.contains_key(&pin.id) => Preparation::UnderWay,
        Some(pin) => Preparation::Move(Move::ReadTasks(pin.clone())),
        None => Preparation::Complete,
    }
}

/// Why the last finish was given up, if it was.
pub(super) fn finish_need(job: &Job) -> Option<Need> {
    let Trouble { error, seq } = job.board().and(job.trouble(FINISH))?;
    Some(Need::new(
        NeedKind::MoveFailed(error.kind),
        &error.message,
        Action::Hint(error.hint.clone(), None),
        *seq,
    ))
}

/// Also returns whether the board is over.
pub(super) fn state_of(job: &Job, board: &Board) -> (JobState, bool) {
    let is_ready = || board.unread.is_none() && job.tasks.iter().all(|task| task.is_complete(job));
    let state = match job.control {
        _ if board.is_finished => PlanState::Finished,
        _ if board.finish.is_some() => PlanState::Finishing,
        Control::Stopped => PlanState::Stopped,
        _ if is_ready() => PlanState::Ready,
        Control::Paused => PlanState::Paused,
        Control::Going if board.unread.is_some() && job.trouble(WHOLE_JOB).is_none() => {
            PlanState::Pending
        }
        Control::Going => PlanState::Active,
    };
    (JobState::Board(state), matches!(state, PlanState::Finished | PlanState::Stopped))
}

pub(super) fn state_event(state: PlanState) -> EventKind {
    match state {
        PlanState::Pending => EventKind::PlanPending,
        PlanState::Paused => EventKind::PlanPaused,
        PlanState::Stopped => EventKind::PlanStopped,
        PlanState::Ready => EventKind::PlanReady,
        PlanState::Finishing => EventKind::PlanFinishing,
        PlanState::Finished => EventKind::PlanFinished,
        _ => EventKind::PlanActive,
    }
}

pub fn task_state(job: &Job, task: &Task) -> TaskState {
    if task.is_ticked {
        return TaskState::Done;
    }
    let Some(attempt) = task.attempt(job) else { return TaskState::Waiting };
    let has_conflict =
        job.trouble(&task.part).is_some_and(|trouble| trouble.error.kind == ErrorKind::Conflict);
    match attempt.state {
        _ if attempt.commit.is_some() => TaskState::Integrated,
        RunState::Queued => TaskState::Queued,
        RunState::Running if attempt.question.is_some() => TaskState::Blocked,
        RunState::Running => TaskState::Running,
        RunState::Unknown => TaskState::Unknown,
        RunState::Accepted if has_conflict => TaskState::Conflict,
        RunState::Accepted => TaskState::Accepted,
        RunState::Rejected => TaskState::Rejected,
        _ if attempt.claim == Claim::Blocked || attempt.question.is_some() => TaskState::Blocked,
        RunState::FinishedUnreviewed => TaskState::Review,
        RunState::Stopped => TaskState::Stopped,
        _ => TaskState::Failed,
    }
}

/// The tasks that a finish would land. Unless it is partial, it refuses a board with open tasks.
pub fn tasks_to_land(job: &Job, is_partial: bool) -> Result<Vec<&Task>> {
    let tasks = job.tasks.iter().filter(|task| !task.is_ticked);
    let (complete, open): (Vec<_>, Vec<_>) = tasks.partition(|task| task.is_complete(job));
    let refusal = |problem, hint| Err(Error::new(ErrorKind::WrongState, problem, hint));
    if !is_partial && !open.is_empty() {
        let named = open.iter().map(|task| format!("{} ({})", task.id, task_state(job, task)));
        let hint = format!(
            "See `{}`. --partial lands the others, and gives these up.",
            job.command("status")
        );
        return refusal(format!("not every task is integrated: {}", some_of(named, 10)), hint);
    }
    if let Some(going) = job.going().next() {
        let hint = format!("Wait for it, or `{}` first.", job.command("stop"));
        return refusal(format!("run {} is still going", going.run), hint);
    }
    if complete.is_empty() {
        let hint = format!("`{}` ends it.", job.command("stop"));
        return refusal(format!("the board {} has integrated nothing", job.id), hint);
    }
    Ok(complete)
}
