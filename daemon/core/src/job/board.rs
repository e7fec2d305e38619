//! What only a board has: a branch that collects its tasks' work, a task list, and a finish.

use super::{
    Attempt, Cause, Control, Job, JobState, Move, Pin, Task, Trouble, WHOLE_JOB, Worker,
    merge_queue::failed_merged_check, survey::Preparation,
};
use crate::{
    Opaque, State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result,
    event::EventKind,
    plan::{EndsIn, Landed, PlanState, TaskState},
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
    /// The format of its task list.
    pub form: Opaque,
    pub order: TaskOrder,
    pub amended: Amended,
    /// The checkpoint that it is to take its tasks from, once that is pinned.
    pub unread: Option<Pin>,
    /// How many todos it has read.
    pub readings: u32,
    /// The check that a finish was last given, which holds for the next one too.
    pub final_check: Option<String>,
    pub finish: Option<Landing>,
    pub is_finished: bool,
    /// Who takes the competing attempts at a task that names none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<Worker>,
    /// Its own model's agent cannot read the planner's conversation.
    #[serde(default)]
    pub is_foreign: bool,
    /// It merges what its target branch gains.
    #[serde(default)]
    pub follows_target: bool,
    /// The event at which it was last level with its target, with every task integrated.
    #[serde(default)]
    pub looked_seq: u64,
    /// A merge of the target that is on its way to the board's branch. It is the last of `merges`.
    #[serde(default)]
    pub catch_up: Option<Landing>,
    /// Each merge of the target that it has begun, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merges: Vec<TargetMerge>,
    #[serde(default)]
    pub ends_in: Option<EndsIn>,
    /// The address of its pull request.
    #[serde(default)]
    pub pull_request: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetMerge {
    /// As in `main` or `origin/main`.
    pub name: String,
    pub tip: ObjectId,
    /// None if a task makes the merge.
    pub commit: Option<ObjectId>,
}

impl Board {
    /// The commit that it is checking and landing.
    pub fn landing(&self) -> Option<&Landing> {
        self.finish.as_ref().or(self.catch_up.as_ref())
    }

    /// It was finished on its own branch, and can take more tasks or be finished again.
    pub fn can_reopen(&self) -> bool {
        self.is_finished && self.finish.as_ref().is_some_and(|finish| finish.ends_in.is_some())
    }

    pub(super) fn reopen(&mut self) {
        if self.can_reopen() {
            self.finish = None;
            self.is_finished = false;
        }
    }
}

/// The part of the run that summarises the conversation, for the workers that cannot read it.
pub fn summary_part(job: &Job) -> String {
    format!("summary:{}", job.checkpoint.id)
}

/// What the order in which a task list lists its tasks means.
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

/// A commit that is checked and then put on a branch, by a finish or a catch-up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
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
    /// For a finish that leaves the work on the board's own branch, and moves none of the user's.
    #[serde(default)]
    pub ends_in: Option<EndsIn>,
    /// The branch that its pull request is to go into.
    #[serde(default)]
    pub pull_request_base: Option<String>,
}

impl Landing {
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
    let hint =
        error.hint.replace("then try again", &format!("then run `{}`", job.command("finish")));
    Some(Need::new(
        NeedKind::MoveFailed(error.kind),
        &error.message,
        Action::Hint(hint, None),
        *seq,
    ))
}

/// Also returns whether the board is over.
pub(super) fn state_of(job: &Job, board: &Board, is_ready: bool) -> (JobState, bool) {
    let state = match job.control {
        _ if board.is_finished => PlanState::Finished,
        _ if board.finish.is_some() => PlanState::Finishing,
        Control::Stopped => PlanState::Stopped,
        _ if is_ready => PlanState::Ready,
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
    let has_conflict = task.winner(job).is_some_and(|(part, attempt)| {
        job.trouble(&part).is_some_and(|trouble| trouble.error.kind == ErrorKind::Conflict)
            || failed_merged_check(job, &part, attempt).is_some()
    });
    let is_fixed_by = |other: &Task| {
        other.cause == Some(Cause::Findings(attempt.run.clone())) && !other.is_complete(job)
    };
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
        _ if task.reviews(job).any(|review| !review.state.has_ended()) => TaskState::Reviewing,
        _ if attempt.is_refused() && job.tasks.iter().any(is_fixed_by) => TaskState::Waiting,
        RunState::FinishedUnreviewed => TaskState::Review,
        _ if task.may_leave_failing(job, attempt) => TaskState::Review,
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
