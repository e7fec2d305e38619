//! A room's subject as it is now, and the runs that belong to it.

use crate::{
    daemon::Daemon,
    views::{
        View,
        checkpoints::find_checkpoint,
        handoffs::handoff_status,
        jobs::{JobQuery, JobView, uptake},
        plans::describe_plan,
        runs::run_status,
    },
};
use cwctl_checkpoint::{MANIFEST, TODO, proposal::plan_text};
use cwctl_core::{
    job::{BOARD_PREFIX, HANDOFF_PREFIX, Job},
    run::Run,
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, checkpoint::CheckpointState, handoff::Handoff,
    plan::Plan, status::Status,
};
use cwctl_system::{blocking, input};
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc};

/// What a page has chosen on a board.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Choice {
    pub task: Option<String>,
    /// Any run of one of its competing attempts.
    pub run: Option<String>,
}

pub enum Shown {
    Plan {
        id: CheckpointId,
        /// By a board or a handoff.
        is_taken: bool,
        /// How many it has had.
        handoffs: usize,
    },
    /// Its latest attempt.
    Run(Box<Status>),
    Board(Box<Plan>, Arc<Job>),
    Handoff(Box<Handoff>),
}

/// The id of what `reference` names. All attempts of a run share the first one's room.
pub async fn settle(daemon: &Arc<Daemon>, reference: String) -> Result<String> {
    let is_checkpoint =
        CheckpointId::parse(&reference).is_some() || Path::new(&reference).join(MANIFEST).exists();
    if is_checkpoint {
        let daemon = daemon.clone();
        let checkpoint = blocking(move || find_checkpoint(&daemon.view(), &reference)).await?;
        let problem = format!(
            "the checkpoint {} is {}, and has no plan to show",
            checkpoint.id, checkpoint.state
        );
        let refusal = Error::new(
            ErrorKind::NotACompletedTurn,
            problem,
            "Share it once its turn has completed.",
        );
        return (checkpoint.state == CheckpointState::Pinned)
            .then(|| checkpoint.id.to_string())
            .ok_or(refusal);
    }
    match reference.get(..2) {
        Some(BOARD_PREFIX | HANDOFF_PREFIX) => {
            Shown::now(daemon, &reference).await.map(|_| reference)
        }
        _ if Path::new(&reference).is_file() => Err(Error::invalid(
            format!("{reference} is a file"),
            "Pin a plan with `cwctl checkpoint --plan`, and share the checkpoint.",
        )),
        _ => {
            let mut status = run_status(&daemon.reader, reference).await?;
            while let Some(earlier) = &status.retry_of {
                match run_status(&daemon.reader, earlier.to_string()).await {
                    Ok(earlier) => status = earlier,
                    Err(_) => break,
                }
            }
            Ok(status.id.to_string())
        }
    }
}

impl Shown {
    pub async fn now(daemon: &Arc<Daemon>, subject: &str) -> Result<Self> {
        let name = Some(subject.to_owned());
        Ok(match (CheckpointId::parse(subject), subject.get(..2)) {
            (Some(id), _) => {
                let (daemon, plan) = (daemon.clone(), id.clone());
                let (is_taken, handoffs) = blocking(move || uptake(&daemon.view(), &plan)).await;
                Self::Plan { id, is_taken, handoffs }
            }
            (_, Some(BOARD_PREFIX)) => {
                let job = JobQuery::plan(name, None).find(&daemon.reader).await?;
                let now = JobView::of(&daemon.view(), &job);
                Self::Board(Box::new(describe_plan(&now)), now.job)
            }
            (_, Some(HANDOFF_PREFIX)) => Self::Handoff(Box::new(
                handoff_status(&daemon.reader, JobQuery::handoff(name, None)).await?,
            )),
            _ => {
                let mut status = run_status(&daemon.reader, subject.to_owned()).await?;
                while let Some(next) = &status.retried_by {
                    status = run_status(&daemon.reader, next.to_string()).await?;
                }
                Self::Run(Box::new(status))
            }
        })
    }

    /// Its guests may see and touch only its own runs.
    pub fn own_run(&self, view: &View, id: &str) -> Result<Arc<Run>> {
        let is_own = |run: &Arc<Run>| match self {
            Self::Plan { .. } => false,
            Self::Run(latest) => {
                let attempt = run.serves().and_then(|served| view.run(served).ok());
                let first = attempt.as_ref().unwrap_or(run).first_attempt();
                view.run(&latest.id).is_ok_and(|latest| latest.first_attempt() == first)
            }
            Self::Board(_, job) => is_part_of(view, run, &job.id),
            Self::Handoff(handoff) => is_part_of(view, run, &handoff.id),
        };
        let run = RunId::parse(id).and_then(|id| view.run(&id).ok()).filter(is_own);
        run.ok_or_else(|| {
            Error::new(ErrorKind::Forbidden, "that run is not this room's", "Ask the host.")
        })
    }

    pub fn board(&self) -> Result<&Job> {
        match self {
            Self::Board(_, job) => Ok(job),
            _ => {
                Err(Error::new(ErrorKind::Forbidden, "this room is not a board's", "Ask the host."))
            }
        }
    }

    /// The checkout that a board began in.
    pub fn folder(&self) -> Option<&Path> {
        self.board().ok().map(|job| &*job.top)
    }

    /// The latest run of the chosen task or competing attempt, or else the subject's one.
    pub fn run_of(&self, view: &View, choice: &Choice) -> Option<RunId> {
        match self {
            Self::Plan { .. } => None,
            Self::Run(status) => Some(status.id.clone()),
            Self::Handoff(handoff) => handoff.run.clone(),
            Self::Board(_, job) => {
                let task = job.tasks.iter().find(|task| Some(&task.id) == choice.task.as_ref())?;
                let named = choice.run.as_ref().and_then(|run| self.own_run(view, run).ok());
                let part = named.and_then(|run| run.part.clone());
                let rival = task
                    .entries(job)
                    .find(|(name, _)| part.as_ref().is_some_and(|part| part.name == *name));
                rival
                    .map(|(_, attempt)| attempt)
                    .or(task.attempt(job))
                    .map(|attempt| attempt.run.clone())
            }
        }
    }

    pub fn checkpoint(&self) -> Option<CheckpointId> {
        match self {
            Self::Plan { id, .. } => Some(id.clone()),
            Self::Run(status) => status.checkpoint.clone(),
            Self::Board(plan, _) => Some(plan.checkpoint.clone()),
            Self::Handoff(handoff) => Some(handoff.checkpoint.clone()),
        }
    }

    pub async fn plan(&self, daemon: &Arc<Daemon>) -> Option<String> {
        let (daemon, id) = (daemon.clone(), self.checkpoint()?);
        // A handoff's own copy outlasts its checkpoint.
        let own = if let Self::Handoff(handoff) = self { handoff.plan.clone() } else { None };
        let is_board = matches!(self, Self::Board(..));
        let read = move || -> Result<String> {
            if let Some(own) = own {
                return input::read_text("the plan", &own);
            }
            let checkpoint = find_checkpoint(&daemon.view(), id.as_str())?;
            let mut text = plan_text(&checkpoint)?;
            if checkpoint.todo.is_some() && checkpoint.has_conversation() && !is_board {
                text += &format!(
                    "\n\n{}",
                    input::read_text("the task list", &checkpoint.dir.join(TODO))?
                );
            }
            Ok(text)
        };
        blocking(read).await.ok()
    }
}

/// A repeated check belongs where the run that it checks does.
fn is_part_of(view: &View, run: &Run, job: &str) -> bool {
    let served = run.serves().and_then(|served| view.run(served).ok());
    [Some(run), served.as_deref()]
        .into_iter()
        .flatten()
        .any(|run| run.status.part_of.as_deref() == Some(job))
}

/// A command's stdin is not for guests: it may be a shell's.
pub fn takes_messages(status: &Status) -> bool {
    status.steerable && status.command.is_none() && !status.state.has_ended()
}
