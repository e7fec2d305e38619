//! `plan.start`: checks all that a board's first task will need, and opens the board.

use super::{
    Board, Task,
    calls::require_alone,
    todo::{self, ReadAs},
};
use crate::{
    run::{
        Submitter, Supervisor,
        state::request::Idempotency,
        submit::{pool, start},
        validate,
        workflow::{self, Kind, Workflow},
    },
    settings::Settings,
};
use cwctl_git::{Git, Repo, some_paths};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    plan::{Plan, StartPlan},
    status::{Warning, WarningKind},
    workflow::RunOptions,
};
use cwctl_system::{blocking, input};
use cwctl_worktree::reserve::{Reservation, Wish};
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
        if let Some(first) = self.repeated_board(idempotency.clone(), &submitter).await? {
            return Ok(first);
        }
        let (this, reference, is_dry) = (self.clone(), call.checkpoint.clone(), call.dry_run);
        let checkpoint =
            blocking(move || this.checkpoint_with_todo(reference.as_deref(), is_dry)).await?;
        let workflow = self.draft_board(call, checkpoint, ReadAs::List, &submitter).await?;
        match is_dry {
            true => Ok(self.describe_dry(workflow, true)),
            false => self.open_board(workflow, idempotency, submitter).await,
        }
    }

    /// The board that this key has already started.
    pub(super) async fn repeated_board(
        self: &Arc<Self>,
        idempotency: Option<Idempotency>,
        submitter: &Submitter,
    ) -> Result<Option<Plan>> {
        let this = self.clone();
        let first =
            blocking(move || this.repeated_workflow(&this.workflows(), idempotency.as_ref()));
        let Some(first) = first.await? else { return Ok(None) };
        Ok(Some(self.describe_plan(&self.rejoin_workflow(&first, submitter.clone()).await?)))
    }

    /// A dry run ends here, so all that could refuse the start is found here.
    pub(super) async fn draft_board(
        self: &Arc<Self>,
        call: StartPlan,
        checkpoint: Checkpoint,
        read_as: ReadAs,
        submitter: &Submitter,
    ) -> Result<Workflow> {
        let (this, asking, pinned) = (self.clone(), submitter.clone(), checkpoint.clone());
        let workflow =
            blocking(move || this.examine_plan(&call, &pinned, read_as, &asking)).await?;
        self.try_a_task(&workflow, checkpoint, submitter).await?;
        self.require_alone(&workflow).map(|()| workflow)
    }

    pub(super) async fn open_board(
        self: &Arc<Self>,
        workflow: Workflow,
        idempotency: Option<Idempotency>,
        submitter: Submitter,
    ) -> Result<Plan> {
        let is_alone = |_: &Self, others: &[_], new: &_| require_alone(others, new).map(|()| None);
        let workflow = Workflow { idempotency, ..workflow };
        let workflow = self.open_workflow(workflow, submitter, is_alone).await?;
        Ok(self.describe_plan(&self.settled(&workflow).await?))
    }

    fn examine_plan(
        &self,
        call: &StartPlan,
        checkpoint: &Checkpoint,
        read_as: ReadAs,
        submitter: &Submitter,
    ) -> Result<Workflow> {
        check_flags(call)?;
        let mut options = workflow::settle_options(call.options())?;
        let cwd = input::folder("the cwd", options.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
        if Repo::top_of(&cwd).is_none() {
            let problem = format!(
                "{} is not in a Git checkout, and a board's tasks need worktrees",
                cwd.display()
            );
            return Err(Error::invalid(problem, "Name one with --cwd, or use `cwctl implement`."));
        }
        if call.check.is_none() {
            options.check = Settings::load(&self.root, &submitter.env, &cwd)?.check;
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
            follows_written_order: !call.side_by_side,
            parallel: call.parallel,
            accept_on_check: call.accept_on_check,
            retries: if call.accept_on_check { call.retries.unwrap_or(RETRIES) } else { 0 },
            unread: Some(checkpoint.into()),
            ..Board::default()
        };
        let mut workflow =
            Workflow::new(checkpoint, cwd, options, &submitter.env, Kind::Board(Box::new(board)));
        workflow.the_board_mut().branch =
            workflow::new_branch(&git, call.branch.as_deref(), &workflow.id)?;
        let left = workflow::uncommitted(&git, checkpoint)?;
        let message = format!(
            "the tasks start from a commit, and will not see what is uncommitted: {}",
            some_paths(&left)
        );
        workflow.warn((!left.is_empty()).then(|| Warning::new(WarningKind::NotCarried, message)));
        workflow.warn(self.done_twice(&workflow));
        if checkpoint.state == CheckpointState::Pinned {
            workflow.adopt(self.read_tasks(&workflow, checkpoint, read_as, submitter)?);
            require_open_task(&workflow, checkpoint)?;
        }
        Ok(workflow)
    }

    pub(super) fn checkpoint_with_todo(
        &self,
        reference: Option<&str>,
        is_dry: bool,
    ) -> Result<Checkpoint> {
        let checkpoint = self.usable_checkpoint(reference)?;
        todo::require(&checkpoint)?;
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
    pub(super) async fn try_a_task(
        self: &Arc<Self>,
        workflow: &Workflow,
        checkpoint: Checkpoint,
        submitter: &Submitter,
    ) -> Result<()> {
        let open = workflow.the_board().tasks.iter().find(|it| !it.is_ticked).cloned();
        let task = open.unwrap_or(Task { id: "plan".to_owned(), ..Task::default() });
        let mut start = task.start(workflow);
        start.base = Some(workflow.the_board().base_revision.to_string());
        start.candidate = start.candidate.or(workflow.options.candidate.clone());
        if checkpoint.state == CheckpointState::Pending {
            workflow::stand_in_for_planner(&mut start);
        }
        let examine = move |this: &Self, submitter: &Submitter| {
            pool::fill_in_candidate(&mut start)?;
            this.examine_fork(start, checkpoint.into(), None, submitter)
        };
        self.prepare(Arc::new(submitter.clone()), examine).await.map(drop)
    }
}

fn check_flags(call: &StartPlan) -> Result<()> {
    if call.retries.is_some() && !call.accept_on_check {
        return Err(Error::invalid(
            "`retries` means nothing without `acceptOnCheck`",
            "Add --accept-on-check, or leave it out.",
        ));
    }
    if call.in_order && call.side_by_side {
        return Err(Error::invalid("`inOrder` and `sideBySide` exclude each other", "Choose one."));
    }
    let retries = call.retries.unwrap_or(RETRIES) as usize;
    validate::within("retries", retries, 0..=MOST_RETRIES as usize)?;
    validate::within("parallel", call.parallel.unwrap_or(1), 1..=limits::TASKS)
}

fn require_open_task(workflow: &Workflow, checkpoint: &Checkpoint) -> Result<()> {
    if workflow.the_board().tasks.iter().any(|task| !task.is_ticked) {
        return Ok(());
    }
    let landed = workflow.warnings.iter().find(|warning| warning.kind == WarningKind::LandedBefore);
    let name = todo::name(checkpoint);
    Err(match landed {
        Some(landed) => {
            Error::invalid(format!("{name}: {}", landed.message), "Add a task, or reword one.")
        }
        None => {
            let left_out =
                workflow.warnings.iter().find(|warning| warning.kind == WarningKind::TodoBox);
            let left_out = left_out.map(|it| format!("; {}", it.message)).unwrap_or_default();
            Error::invalid(
                format!("{name}: every task of the todo is ticked already{left_out}"),
                "Untick or add some.",
            )
        }
    })
}
