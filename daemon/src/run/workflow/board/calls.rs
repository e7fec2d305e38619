//! The calls on a board, but for its finish.

use super::{Board, read::require_todo};
use crate::{
    blocking,
    checkout::{Git, Repo, branch, some_paths},
    run::{
        Submitter, Supervisor,
        submit::{pool, start},
        validate,
        workflow::{self, Kind, Subject, Workflow},
    },
    store::input,
    worktree::reserve::{Reservation, Wish},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    plan::{AmendPlan, Plan, PlanState, Plans, StartPlan},
    status::Warning,
    workflow::RunOptions,
};
use std::sync::Arc;

const RETRIES: u32 = 2;
const MOST_RETRIES: u32 = 20;

impl Supervisor {
    pub async fn start_plan(
        self: &Arc<Self>,
        call: StartPlan,
        submitter: Submitter,
    ) -> Result<Plan> {
        let idempotency =
            start::idempotency(call.idempotency_key.as_deref().filter(|_| !call.dry_run), &call)?;
        let (this, sent) = (self.clone(), idempotency.clone());
        if let Some(first) =
            blocking(move || this.repeated_workflow(&this.workflows(), sent.as_ref())).await?
        {
            return Ok(self.describe_plan(&self.rejoin_workflow(&first, submitter).await?));
        }
        let (this, asking, is_dry) = (self.clone(), submitter.clone(), call.dry_run);
        let (mut workflow, checkpoint) =
            blocking(move || this.examine_plan(&call, &asking)).await?;
        if is_dry {
            return Ok(self.describe_dry(workflow, true));
        }
        workflow.idempotency = idempotency;
        self.try_a_task(&workflow, checkpoint, &submitter).await?;
        let workflow = self
            .open_workflow(workflow, submitter, |_, others, new| {
                require_alone(others, new).map(|()| None)
            })
            .await?;
        Ok(self.describe_plan(&self.settled(&workflow).await?))
    }

    fn examine_plan(
        &self,
        call: &StartPlan,
        submitter: &Submitter,
    ) -> Result<(Workflow, Checkpoint)> {
        let checkpoint = self.checkpoint_with_todo(call.checkpoint.as_deref(), call.dry_run)?;
        let mut options = workflow::settle_options(call.options())?;
        if call.retries.is_some() && !call.accept_on_check {
            return Err(Error::invalid(
                "`retries` means nothing without `acceptOnCheck`",
                "Add --accept-on-check, or leave it out.",
            ));
        }
        validate::within(
            "retries",
            call.retries.unwrap_or(RETRIES) as usize,
            0..=MOST_RETRIES as usize,
        )?;
        validate::within("parallel", call.parallel.unwrap_or(1), 1..=limits::TASKS)?;
        let cwd = input::folder("the cwd", options.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
        if Repo::top_of(&cwd).is_none() {
            let problem = format!(
                "{} is not in a Git checkout, and a board's tasks need worktrees",
                cwd.display()
            );
            return Err(Error::invalid(problem, "Name one with --cwd, or use `cwctl implement`."));
        }
        let base = options.base.take();
        let wish = Wish { cwd: &cwd, base: base.as_deref(), carry: false, place: None };
        let tree = Reservation::new(&self.root, &wish, &submitter.env)?.planned().clone();
        let git = Git::new(tree.parent.clone(), &submitter.env)?;
        let board = Board {
            repo: tree.parent,
            is_branch_named: call.branch.is_some(),
            base_revision: tree.info.base_revision,
            target_branch: tree.info.target_branch,
            began_on_target: tree.began_on_target,
            in_order: call.in_order,
            parallel: call.parallel,
            accept_on_check: call.accept_on_check,
            retries: if call.accept_on_check { call.retries.unwrap_or(RETRIES) } else { 0 },
            unread: Some((&checkpoint).into()),
            ..Board::default()
        };
        let mut workflow =
            Workflow::new(&checkpoint, cwd, options, &submitter.env, Kind::Board(Box::new(board)));
        workflow.the_board_mut().branch =
            workflow::new_branch(&git, call.branch.as_deref(), &workflow.id)?;
        let left = workflow::uncommitted(&git, &checkpoint)?;
        let message = format!(
            "the tasks start from a commit, and will not see what is uncommitted: {}",
            some_paths(&left)
        );
        workflow.warn((!left.is_empty()).then(|| Warning::new("not-carried", message)));
        workflow.warn(self.done_twice(&workflow));
        if checkpoint.state == CheckpointState::Pinned {
            workflow.adopt(self.read_tasks(&workflow, &checkpoint, submitter, call.dry_run)?);
            if !call.dry_run && workflow.the_board().tasks.iter().all(|it| it.is_ticked) {
                return Err(Error::invalid(
                    "every task of the todo is ticked already",
                    "Untick or add some, and pin it again.",
                ));
            }
        }
        Ok((workflow, checkpoint))
    }

    fn checkpoint_with_todo(&self, reference: Option<&str>, is_dry: bool) -> Result<Checkpoint> {
        let checkpoint = self.usable_checkpoint(reference)?;
        require_todo(&checkpoint)?;
        if is_dry && checkpoint.state == CheckpointState::Pending {
            let problem =
                format!("the todo of {} is pinned only once its turn completes", checkpoint.id);
            return Err(Error::new(
                ErrorKind::NotACompletedTurn,
                problem,
                "For a dry run, pin it with an earlier turn.",
            ));
        }
        Ok(checkpoint)
    }

    /// So that a wrong option or a missing agent is refused now, and does not hold the board up later.
    async fn try_a_task(
        self: &Arc<Self>,
        workflow: &Workflow,
        checkpoint: Checkpoint,
        submitter: &Submitter,
    ) -> Result<()> {
        let open = workflow.the_board().tasks.iter().find(|it| !it.is_ticked).cloned();
        let mut start = open
            .clone()
            .unwrap_or(super::Task { id: "plan".to_owned(), ..Default::default() })
            .start(workflow);
        (start.base, start.candidate) = (
            Some(workflow.the_board().base_revision.to_string()),
            start.candidate.or(workflow.options.candidate.clone()),
        );
        let examine = move |this: &Self, submitter: &Submitter| {
            pool::fill_in_candidate(&mut start)?;
            this.examine_fork(start, checkpoint.into(), None, submitter)
        };
        self.prepare(Arc::new(submitter.clone()), examine).await.map(drop)
    }

    fn describe_dry(&self, workflow: Workflow, is_new: bool) -> Plan {
        let workflow = Arc::new(workflow);
        let standing = workflow.standing(&self.ledger.view().live, true);
        let mut plan = self.describe_plan(&workflow::Snapshot {
            workflow: workflow.clone(),
            standing,
            cursor: self.seq(),
        });
        (plan.state, plan.next_action, plan.attention) = (PlanState::DryRun, None, Vec::new());
        if is_new {
            plan.id.clear();
            plan.branch.retain(|_| workflow.the_board().is_branch_named);
        }
        plan
    }

    pub async fn amend_plan(
        self: &Arc<Self>,
        call: AmendPlan,
        submitter: Submitter,
    ) -> Result<Plan> {
        let workflow = self.named(Subject::plan(call.plan, call.caller_dir)).await?;
        self.require_amendable(&workflow)?;
        let (this, seen, asking) = (self.clone(), workflow.clone(), submitter.clone());
        let read = move || {
            let checkpoint = this.checkpoint_with_todo(Some(&call.checkpoint), call.dry_run)?;
            let reading = (checkpoint.state == CheckpointState::Pinned)
                .then(|| this.read_tasks(&seen, &checkpoint, &asking, false));
            Ok::<_, Error>((reading.transpose()?, checkpoint))
        };
        let (reading, checkpoint) = blocking(read).await?;
        let amend = move |workflow: &mut Workflow| match reading {
            Some(reading) => workflow.adopt(reading),
            None => {
                workflow.the_board_mut().unread = Some((&checkpoint).into());
                workflow.troubles.remove(workflow::WHOLE);
            }
        };
        if call.dry_run {
            let mut workflow = Workflow::clone(&workflow);
            amend(&mut workflow);
            return Ok(self.describe_dry(workflow, false));
        }
        let amended = self.change_workflow(&workflow.id, "amended", move |this, _, workflow| {
            this.require_amendable(workflow)?;
            amend(workflow);
            this.entrust(workflow, submitter);
            this.require_alone(workflow)
        });
        Ok(self.describe_plan(&amended.await?))
    }

    fn require_amendable(&self, workflow: &Workflow) -> Result<()> {
        self.require_unfinished(workflow)?;
        let hint = format!("Wait for that, or `{}`.", workflow.command("stop"));
        workflow.the_board().finish.as_ref().map_or(Ok(()), |_| {
            Err(Error::new(ErrorKind::WrongState, "the board is being finished", hint))
        })
    }

    fn require_alone(&self, workflow: &Workflow) -> Result<()> {
        require_alone(
            &Vec::from_iter(self.ledger.view().live.workflows.values().cloned()),
            workflow,
        )
    }

    pub async fn plan_status(self: &Arc<Self>, subject: Subject) -> Result<Plan> {
        Ok(self.describe_plan(&self.snapshot(&self.named(subject).await?)))
    }

    pub async fn list_plans(self: &Arc<Self>) -> Plans {
        let this = self.clone();
        blocking(move || {
            let boards = this
                .workflows()
                .into_iter()
                .filter(|it| it.board().is_some())
                .take(workflow::LISTED);
            build!(Plans {
                plans: boards.map(|it| this.describe_plan(&this.snapshot(&it))).collect()
            })
        })
        .await
    }

    pub async fn wait_for_plan(
        self: &Arc<Self>,
        subject: Subject,
        seconds: Option<f64>,
        after: Option<u64>,
    ) -> Result<Plan> {
        let (now, waiting) = self.await_workflow(subject, seconds, after).await?;
        let mut plan = self.describe_plan(&now);
        plan.waiting = waiting;
        Ok(plan)
    }

    pub async fn pause_plan(self: &Arc<Self>, subject: Subject) -> Result<Plan> {
        Ok(self.describe_plan(&self.pause_workflow(&self.named(subject).await?.id).await?))
    }

    pub async fn stop_plan(self: &Arc<Self>, subject: Subject) -> Result<Plan> {
        Ok(self.describe_plan(&self.stop_workflow(subject).await?))
    }

    pub async fn resume_plan(
        self: &Arc<Self>,
        subject: Subject,
        submitter: Submitter,
    ) -> Result<Plan> {
        let id = self.named(subject).await?.id.clone();
        let resumed = self.change_workflow(&id, "resumed", |this, writer, workflow| {
            this.require_alone(workflow)?;
            this.resume_workflow(writer, workflow, submitter)
        });
        Ok(self.describe_plan(&resumed.await?))
    }
}

/// Two boards of one checkpoint would pay for each task twice.
fn require_alone(others: &[Arc<Workflow>], workflow: &Workflow) -> Result<()> {
    let wanted = &workflow.the_board().branch;
    for other in others.iter().filter(|it| it.id != workflow.id && !it.is_closed) {
        let problem = match other.board() {
            Some(_)
                if other.checkpoint.id == workflow.checkpoint.id && other.cwd == workflow.cwd =>
            {
                format!("the board {} is already carrying out this checkpoint", other.id)
            }
            _ if other.top == workflow.top
                && other.branch().is_some_and(|it| branch::clash(it, wanted)) =>
            {
                format!("{} has reserved the branch `{wanted}`", other.id)
            }
            _ => continue,
        };
        return Err(Error::new(
            ErrorKind::Exists,
            problem,
            format!(
                "See `{}`, or end it with `{}`.",
                other.command("status"),
                other.command("stop")
            ),
        ));
    }
    Ok(())
}
