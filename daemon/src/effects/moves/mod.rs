//! Makes the moves of jobs. Whatever a move has worked out is dropped if its job has changed meanwhile.

mod finish;
mod handoff;
mod target;
mod task;

use crate::{
    admission::{admit, content_of},
    daemon::Daemon,
    jobs::{branch::make_branch, reading::read_tasks, todo::ReadAs},
    specs::{RunDraft, prepare, reviewer::Reviews},
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_core::{
    Command,
    environment::{EnvironmentRef, Submitter},
    job::{Job, JobCommand, Move, MoveResult},
    run::Sponsor,
};
use cwctl_protocol::{Error, ErrorKind, Result, checkpoint::Checkpoint, status::WarningKind};
use std::sync::Arc;

/// One move under way.
#[derive(Clone)]
struct Mover {
    daemon: Arc<Daemon>,
    job: Arc<Job>,
    environment: EnvironmentRef,
}

pub(super) async fn make(daemon: Arc<Daemon>, job: Arc<Job>, step: Move) {
    let environment = job.environment.clone().expect("only a job with an environment moves");
    let mover = Mover { daemon, job, environment };
    let result = mover.make(step).await.unwrap_or_else(MoveResult::Failed);
    mover
        .daemon
        .engine
        .insist(Command::Job(mover.job.id.clone(), JobCommand::MoveEnded(result)))
        .await;
}

impl Mover {
    async fn make(&self, step: Move) -> Result<MoveResult> {
        match step {
            Move::MakeBranch => {
                self.blocking(|_, job, submitter| make_branch(job, &submitter.env)).await?;
                Ok(MoveResult::BranchMade)
            }
            Move::ReadTasks(pin) => {
                let read = move |view: &View, job: &Job, submitter: &Submitter| {
                    let checkpoint = pinned_checkpoint(view, &pin)?;
                    require_wanted(&checkpoint)?;
                    read_tasks(view, job, &checkpoint, ReadAs::List, submitter)
                };
                Ok(MoveResult::TasksRead(Box::new(self.blocking(read).await?)))
            }
            Move::Prepare(step) => handoff::prepare(self, step).await,
            Move::Task { part, action, .. } => task::make(self, part, action).await,
            Move::AddTask(_) => unreachable!("the core adds a task itself"),
            Move::LookAtTarget(_) => Ok(MoveResult::Looked(target::look(self, true).await?)),
            Move::ReviewBranch(_) => {
                self.start(|view, job, submitter| Reviews { view, job, submitter }.of_branch())
                    .await
            }
            Move::Finish => finish::begin(self).await,
            Move::CheckMerged(_) => finish::check(self).await,
            Move::Land(_) => finish::land(self).await,
            Move::Clear => finish::clear(self).await,
        }
    }

    fn submitter(&self) -> Submitter {
        Submitter::clone(&content_of(&self.environment))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&View, &Job, &Submitter) -> T + Send + 'static,
    ) -> T {
        let (job, submitter) = (self.job.clone(), content_of(&self.environment));
        self.daemon.reader.blocking(move |view| work(view, &job, &submitter)).await
    }

    /// Makes the move by admitting a run.
    async fn start(
        &self,
        draft_run: impl FnOnce(&View, &Job, &Submitter) -> Result<RunDraft> + Send + 'static,
    ) -> Result<MoveResult> {
        let job = self.job.clone();
        let draft = prepare(&self.daemon, content_of(&self.environment), move |view, submitter| {
            draft_run(view, &job, submitter)
        })
        .await?;
        let sponsor = Sponsor::Job(self.job.id.clone());
        Ok(match admit(&self.daemon, draft, self.environment.clone(), sponsor).await? {
            Some(_) => MoveResult::Made,
            None => MoveResult::Stale,
        })
    }
}

/// For a turn that ended after its board was started, so that nobody has seen how.
fn require_wanted(checkpoint: &Checkpoint) -> Result<()> {
    let is_refusal = |kind: &WarningKind| {
        [WarningKind::ProposalTurnedDown, WarningKind::ProposalDismissed].contains(kind)
    };
    match checkpoint.warnings.iter().find(|warning| is_refusal(&warning.kind)) {
        Some(refusal) => Err(Error::new(
            ErrorKind::WrongState,
            refusal.message.clone(),
            "Stop the board, or amend it with another checkpoint.",
        )),
        None => Ok(()),
    }
}
