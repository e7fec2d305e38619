//! The calls that show, pause, resume and stop a board.

use crate::run::{
    Submitter, Supervisor,
    workflow::{self, Subject, Workflow},
};
use cwctl_git::branch;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    plan::{Plan, PlanState, Plans},
};
use cwctl_system::blocking;
use std::sync::Arc;

impl Supervisor {
    pub(super) fn describe_dry(&self, workflow: Workflow, is_new: bool) -> Plan {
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

    pub(super) fn require_alone(&self, workflow: &Workflow) -> Result<()> {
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
pub(super) fn require_alone(others: &[Arc<Workflow>], workflow: &Workflow) -> Result<()> {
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
