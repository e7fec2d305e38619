//! Makes the moves of jobs. Whatever a move has worked out is dropped if its job has changed meanwhile.

mod finish;
mod handoff;

use crate::{
    admission::{admit, content_of},
    calls::{integrate::integrate, verdict::judge_for_job},
    daemon::Daemon,
    jobs::{branch::make_branch, reading::read_tasks, todo::ReadAs},
    specs::{RunDraft, prepare, retry::draft_retry, task::draft_task, turn::HandoffRuns},
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_core::{
    Command,
    environment::{EnvironmentRef, Submitter},
    job::{Job, JobCommand, JobKind, Move, MoveResult, TaskMove},
    run::Sponsor,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    checkpoint::Checkpoint,
    review::{Accept, Integrate, Retry},
    status::WarningKind,
};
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
            Move::Task { part, action, .. } => self.move_task(part, action).await,
            Move::CheckMerged(_) => finish::check(self).await,
            Move::Land(_) => finish::land(self).await,
            Move::Clear => finish::clear(self).await,
        }
    }

    async fn move_task(&self, part: String, action: TaskMove) -> Result<MoveResult> {
        match action {
            TaskMove::Start => {
                self.start(move |view, job, submitter| match job.kind {
                    JobKind::Board(_) => draft_task(view, job, &part, submitter),
                    JobKind::Handoff(_) => HandoffRuns { view, job, submitter }.first_turn(),
                })
                .await
            }
            TaskMove::Retry { run, onto_branch } => {
                self.start(move |view, job, submitter| match (&job.kind, view.run(&run)) {
                    (JobKind::Handoff(_), _) => {
                        HandoffRuns { view, job, submitter }.next_turn(&run)
                    }
                    (JobKind::Board(board), Ok(last)) => {
                        let onto = onto_branch.then(|| board.branch.clone());
                        draft_retry(view, &last, build!(Retry { onto }), submitter)
                    }
                    // The runs of a board that was stopped may have been pruned.
                    (JobKind::Board(_), Err(_)) => draft_task(view, job, &part, submitter),
                })
                .await
            }
            TaskMove::Verify(turn) => {
                self.start(move |view, job, submitter| {
                    HandoffRuns { view, job, submitter }.verifier(&turn)
                })
                .await
            }
            TaskMove::Accept { run, tree } => {
                let note = Some("accepted on its check by its board".to_owned());
                let call = build!(Accept {
                    run: run.to_string(),
                    tree: tree.map(|tree| tree.to_string()),
                    note
                });
                let is_accepted =
                    judge_for_job(&self.daemon, &self.job.id, call, self.submitter().env).await?;
                Ok(if is_accepted { MoveResult::Made } else { MoveResult::Stale })
            }
            TaskMove::Integrate(run) => {
                integrate(
                    &self.daemon,
                    build!(Integrate { run: run.to_string() }),
                    self.submitter(),
                )
                .await?;
                Ok(MoveResult::Made)
            }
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
