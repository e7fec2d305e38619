//! A job's moves: which one is handed out, and what its result changes. Each job makes one at a time.

use super::{
    Cause, Job, JobState, Landing, Pin, Reading, Trouble, WHOLE_JOB,
    board::{self, TargetMerge},
    commands::{JobEvent, save},
    handoff,
    survey::NOT_ANNOUNCED,
};
use crate::{
    Decided, Effect, Refusal, State,
    lifecycle::DaemonMode,
    need::{Need, NeedKind},
    run,
    transaction::{Transaction, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, RunId,
    event::EventKind,
    handoff::Step,
    status::{Warning, WarningKind},
};
use std::{path::PathBuf, sync::Arc};

/// Every move is safe to make again after a crash. One that starts a run has the run's admission as
/// its only record, so nothing starts twice.
#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    /// Make a board's integration branch.
    MakeBranch,
    /// Take a board's tasks from this checkpoint.
    ReadTasks(Pin),
    /// Take this step of a handoff's preparation.
    Prepare(Step),
    /// `seq` is the event of the task's attempt that the move answers.
    Task {
        part: String,
        seq: u64,
        action: TaskMove,
    },
    /// The core makes this one itself.
    AddTask(Cause),
    /// See whether the target branch has moved, after this event.
    LookAtTarget(u64),
    /// Review the whole branch. The number is the event of the review before it.
    ReviewBranch(u64),
    /// Begin the finish of a board that ends by itself.
    Finish,
    /// Check the commit that the finish or the catch-up which began at this event is to land.
    CheckMerged(u64),
    Land(u64),
    /// Tick the task list, and remove the worktrees and the branch of a board that has landed.
    Clear,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskMove {
    Start,
    Retry {
        run: RunId,
        onto_branch: bool,
    },
    Verify(RunId),
    Review(RunId),
    /// Have the reviewer choose among these competing attempts.
    Choose(Vec<RunId>),
    /// Summarise the conversation, for a worker that cannot read it.
    Summarise,
    /// Archive the worktree of an attempt that has lost.
    Archive(RunId),
    Accept {
        run: RunId,
        tree: Option<ObjectId>,
    },
    /// Check it on the merged tree if that is due, and else integrate it.
    Integrate(RunId),
}

impl Move {
    pub(super) fn starts_worker(&self) -> bool {
        use TaskMove::*;
        match self {
            Self::Task { action, .. } => match action {
                Start | Retry { .. } | Verify(_) | Review(_) | Choose(_) | Summarise => true,
                Accept { .. } | Integrate(_) | Archive(_) => false,
            },
            Self::ReviewBranch(_) => true,
            Self::MakeBranch
            | Self::ReadTasks(_)
            | Self::Prepare(_)
            | Self::AddTask(_)
            | Self::LookAtTarget(_)
            | Self::Finish
            | Self::CheckMerged(_)
            | Self::Land(_)
            | Self::Clear => false,
        }
    }
}

/// How a board stands to its target branch.
#[derive(Clone, Debug)]
pub enum Look {
    /// There is nothing to merge.
    Level,
    /// The two merge, as this landing's commit.
    Merges(TargetMerge, Box<Landing>),
    Conflicts(TargetMerge),
}

#[derive(Clone, Debug)]
pub enum MoveResult {
    /// The move has admitted or changed a run, and the job learns of it from there.
    Made,
    /// Its command was refused as stale.
    Stale,
    BranchMade,
    TasksRead(Box<Reading>),
    /// The job as that step leaves it.
    Prepared(Box<Job>),
    Looked(Look),
    /// The parked work of this part does not fit on the branch and the parked work beneath it.
    StackBroken(String, Error),
    FinishBegun(Box<Landing>, Vec<Warning>),
    Landed {
        check_run: Option<RunId>,
        pull_request: Option<String>,
        warnings: Vec<Warning>,
    },
    /// `ticked` is the task list, if any box in it could be ticked.
    Cleared {
        ticked: Option<PathBuf>,
        warnings: Vec<Warning>,
    },
    Failed(Error),
}

#[derive(Debug)]
pub struct MoveUnderWay {
    step: Move,
    /// The version of the state from which the move was handed out.
    seen: u64,
}

/// Refuses what a move has worked out, if the job has changed since or now wants another move.
pub(crate) fn require_current_move(state: &State, id: &str) -> Decided<()> {
    let (Some(job), Some(under_way)) = (state.jobs.get(id), state.moves.get(id)) else {
        return Err(Refusal::Stale);
    };
    require_unchanged(job.version, under_way.seen)?;
    let is_wanted = state.mode != DaemonMode::Closing
        && job.survey(state).next.as_ref() == Some(&under_way.step);
    if is_wanted { Ok(()) } else { Err(Refusal::Stale) }
}

/// The result of a move that is no longer current is dropped, and the job is surveyed again.
pub(super) fn end_move(tx: &mut Transaction, id: &str, result: &MoveResult) -> Decided<()> {
    let is_current = require_current_move(&tx.state, id).is_ok();
    let under_way = tx.state.moves.remove(id);
    tx.due.jobs = true;
    let (true, Some(under_way), Some(job)) = (is_current, under_way, tx.state.jobs.get(id)) else {
        return Ok(());
    };
    let mut job = Job::clone(job);
    let event = match result {
        MoveResult::Stale => return Ok(()),
        MoveResult::Made => {
            // To hand the same move out again could go on for ever.
            let error = Error::new(ErrorKind::WrongState, "its last move changed nothing", "");
            return file_trouble(tx, job, &under_way.step, &error);
        }
        MoveResult::Failed(error) => return file_trouble(tx, job, &under_way.step, error),
        MoveResult::BranchMade => {
            job.the_board_mut().has_branch = true;
            JobEvent::Changed
        }
        MoveResult::TasksRead(reading) => {
            job.adopt(Reading::clone(reading));
            JobEvent::Amended
        }
        MoveResult::Prepared(prepared) => {
            job.kind = prepared.kind.clone();
            job.options = prepared.options.clone();
            job.warnings.clone_from(&prepared.warnings);
            JobEvent::Other(handoff::step_event(job.the_handoff().step))
        }
        MoveResult::Looked(look) => {
            job.take_look(look.clone(), tx.next_seq());
            JobEvent::Changed
        }
        MoveResult::StackBroken(part, error) => {
            job.troubles.insert(part.clone(), Trouble { error: error.clone(), seq: tx.next_seq() });
            JobEvent::Attention
        }
        MoveResult::FinishBegun(finish, warnings) => {
            job.begin_finish(finish, warnings, tx.next_seq());
            JobEvent::Changed
        }
        MoveResult::Landed { warnings, .. } if job.the_board().finish.is_none() => {
            job.the_board_mut().catch_up = None;
            // It told of the checkout as it was before the user's new commits.
            job.warnings.retain(|warning| warning.kind != WarningKind::NotCarried);
            job.warn(warnings.iter().cloned());
            JobEvent::Other(EventKind::PlanCaughtUp)
        }
        MoveResult::Landed { check_run, pull_request, warnings } => {
            job.warn(warnings.iter().cloned());
            let board = job.the_board_mut();
            board.pull_request = pull_request.clone().or(board.pull_request.take());
            if let Some(finish) = &mut job.the_board_mut().finish {
                finish.has_landed = true;
                finish.landing.check_run.clone_from(check_run);
            }
            JobEvent::Other(EventKind::PlanLanded)
        }
        MoveResult::Cleared { ticked, warnings } => {
            job.warnings.retain(|warning| warning.kind != WarningKind::NotCarried);
            job.warn(warnings.iter().cloned());
            let board = job.the_board_mut();
            board.is_finished = true;
            if let Some(finish) = &mut board.finish {
                finish.landing.ticked.clone_from(ticked);
            }
            JobEvent::Changed
        }
    };
    save(tx, job, event, None)
}

fn file_trouble(tx: &mut Transaction, mut job: Job, step: &Move, error: &Error) -> Decided<()> {
    let concerns_all_tasks = matches!(
        error.kind,
        ErrorKind::PlanChanged
            | ErrorKind::CheckpointChanged
            | ErrorKind::AgentMissing
            | ErrorKind::LoginUnavailable
    );
    let part = match step {
        Move::Task { action: TaskMove::Choose(_), .. } => WHOLE_JOB,
        Move::Task { part, .. } if job.attempts.contains_key(part) && !concerns_all_tasks => part,
        Move::CheckMerged(_) | Move::Land(_) if job.the_board().finish.is_none() => {
            job.the_board_mut().catch_up = None;
            if error.kind == ErrorKind::TreeChanged {
                // The branch has moved under the merge, which the next look makes again.
                return save(tx, job, JobEvent::Changed, None);
            }
            WHOLE_JOB
        }
        Move::Finish | Move::CheckMerged(_) | Move::Land(_) => {
            job.the_board_mut().finish = None;
            board::FINISH
        }
        Move::MakeBranch
        | Move::ReadTasks(_)
        | Move::Prepare(_)
        | Move::Task { .. }
        | Move::AddTask(_)
        | Move::LookAtTarget(_)
        | Move::ReviewBranch(_)
        | Move::Clear => WHOLE_JOB,
    };
    job.troubles.insert(part.to_owned(), Trouble { error: error.clone(), seq: tx.next_seq() });
    save(tx, job, JobEvent::Attention, Some(error.message.clone()))
}

/// Does the bookkeeping of every open job, and hands out the moves that are due.
pub(crate) fn advance_all(tx: &mut Transaction) -> Decided<()> {
    if tx.state.mode == DaemonMode::Closing {
        return Ok(());
    }
    for job in Vec::from_iter(tx.state.open_jobs().cloned()) {
        let seq = tx.state.seq;
        advance(tx, job)?;
        if tx.state.seq != seq {
            // The queue and the groups follow that up first, and then all jobs are looked at again.
            break;
        }
    }
    Ok(())
}

fn advance(tx: &mut Transaction, job: Arc<Job>) -> Decided<()> {
    let halted = job.superfluous().into_iter().filter(|attempt| !attempt.is_stopping);
    let halted = Vec::from_iter(halted.map(|attempt| attempt.run.clone()));
    let seq = tx.state.seq;
    run::request_stops(tx, &halted)?;
    if tx.state.seq != seq {
        return Ok(());
    }
    let survey = job.survey(&tx.state);
    let is_unannounced =
        |need: &&Need| need.kind == NeedKind::EnvironmentLost && need.seq == NOT_ANNOUNCED;
    if let Some(need) = survey.needs.iter().find(is_unannounced) {
        let stranded = Job { stranded_seq: Some(tx.next_seq()), ..Job::clone(&job) };
        save(tx, stranded, JobEvent::Attention, Some(need.message.clone()))?;
    } else if survey.state.as_str() != job.announced {
        let announced = Job { announced: survey.state.as_str().to_owned(), ..Job::clone(&job) };
        let event = match survey.state {
            JobState::Board(state) => board::state_event(state),
            JobState::Handoff(state) => handoff::state_event(state),
        };
        let reason = survey.needs.into_iter().next().map(|need| need.message);
        save(tx, announced, JobEvent::Other(event), reason)?;
    } else if survey.is_over && !survey.is_busy {
        save(tx, Job::clone(&job), JobEvent::Closed, None)?;
    } else if let Some(Move::AddTask(cause)) = survey.next {
        let mut job = Job::clone(&job);
        if matches!(cause, Cause::Target { .. }) {
            job.the_board_mut().catch_up = None;
        }
        job.add_task(cause);
        let added = job.tasks.last().map(|task| format!("{}: {}", task.id, task.title));
        save(tx, job, JobEvent::Amended, added)?;
    } else if let Some(step) = survey.next
        && !tx.state.moves.contains_key(&job.id)
    {
        tx.state
            .moves
            .insert(job.id.clone(), Arc::new(MoveUnderWay { step: step.clone(), seen: seq }));
        tx.effect(Effect::Move(job, step));
    }
    Ok(())
}
