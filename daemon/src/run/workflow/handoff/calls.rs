//! The calls on a handoff that exists.

use super::{SUMMARY, SUMMARY_FILE, TURN, VERIFIER, implement::MOST_TURNS};
use crate::run::{
    Submitter, Supervisor, validate,
    workflow::{self, Phase, Snapshot, Subject, Workflow},
};
use cwctl_checkpoint::PLAN;
use cwctl_protocol::{
    Error, ErrorKind, Result,
    budget::Budget,
    build,
    handoff::{Handoff, HandoffState, Handoffs, ResumeHandoff, Step},
    status::State,
};
use cwctl_system::blocking;
use std::sync::Arc;

impl Supervisor {
    pub async fn handoff_status(self: &Arc<Self>, subject: Subject) -> Result<Handoff> {
        Ok(self.describe_handoff(&self.snapshot(&self.named(subject).await?)))
    }

    pub async fn list_handoffs(self: &Arc<Self>) -> Handoffs {
        let this = self.clone();
        blocking(move || {
            let all = this
                .workflows()
                .into_iter()
                .filter(|it| it.handoff().is_some())
                .take(workflow::LISTED);
            let current = all.map(|it| this.workflow(&it.id).unwrap_or(it));
            build!(Handoffs {
                handoffs: current.map(|it| this.describe_handoff(&this.snapshot(&it))).collect()
            })
        })
        .await
    }

    pub async fn wait_for_handoff(
        self: &Arc<Self>,
        subject: Subject,
        seconds: Option<f64>,
    ) -> Result<Handoff> {
        let (now, waiting) = self.await_workflow(subject, seconds, None).await?;
        let mut handoff = self.describe_handoff(&now);
        handoff.waiting = waiting;
        Ok(handoff)
    }

    pub async fn pause_handoff(self: &Arc<Self>, subject: Subject) -> Result<Handoff> {
        let workflow = self.named(subject).await?;
        workflow
            .is_owned()
            .then(|| require_goal(&workflow, "has only one turn, and nothing to pause"))
            .transpose()?;
        Ok(self.describe_handoff(&self.pause_workflow(&workflow.id).await?))
    }

    pub async fn stop_handoff(self: &Arc<Self>, subject: Subject) -> Result<Handoff> {
        Ok(self.describe_handoff(&self.stop_workflow(subject).await?))
    }

    pub async fn resume_handoff(
        self: &Arc<Self>,
        call: ResumeHandoff,
        submitter: Submitter,
    ) -> Result<Handoff> {
        let workflow = self.named(Subject::handoff(call.handoff, call.caller_dir)).await?;
        let note = call.note.map(|it| validate::text("note", &it)).transpose()?;
        call.max_turns
            .map(|it| validate::within("maxTurns", it as usize, 1..=MOST_TURNS))
            .transpose()?;
        if note.is_some() || call.max_turns.is_some() {
            require_goal(&workflow, "has no further turns")?;
        }
        let resumed =
            self.change_workflow(&workflow.id, "resumed", move |this, writer, workflow| {
                let (turns, phase) =
                    (workflow.turns(), workflow.standing(&this.ledger.view().live, true).phase);
                if phase == Phase::Handoff(HandoffState::OutOfTurns)
                    && call.max_turns.is_none_or(|it| it <= turns)
                {
                    let hint = format!("Allow more with --max-turns {}.", turns + 5);
                    return Err(Error::new(
                        ErrorKind::WrongState,
                        format!("{} has had all its turns", workflow.id),
                        hint,
                    ));
                }
                this.resume_workflow(writer, workflow, submitter)?;
                let handoff = workflow.the_handoff_mut();
                handoff.max_turns = call.max_turns.unwrap_or(handoff.max_turns);
                handoff.note = note.map(|note| (turns + 1, note)).or(handoff.note.take());
                Ok(())
            });
        Ok(self.describe_handoff(&resumed.await?))
    }

    pub async fn set_goal_budget(
        self: &Arc<Self>,
        subject: Subject,
        budget: Budget,
    ) -> Result<Handoff> {
        let (workflow, budget) = (self.named(subject).await?, validate::budget(budget)?);
        require_goal(&workflow, "keeps its budget; `cwctl retry` takes another")?;
        self.require_unfinished(&workflow)?;
        let id = workflow.id.clone();
        self.write(move |this, writer| this.set_terms(writer, &id, Some(budget), None)).await?;
        Ok(self.describe_handoff(&self.settled(&workflow).await?))
    }

    pub(super) fn describe_handoff(
        &self,
        Snapshot { workflow, standing, .. }: &Snapshot,
    ) -> Handoff {
        let (handoff, folder) = (workflow.the_handoff(), self.root.workflow(&workflow.id));
        let state = if let Phase::Handoff(state) = standing.phase {
            state
        } else {
            HandoffState::default()
        };
        let run_of = |part| workflow.attempts.get(part).map(|it| it.run.clone());
        let status =
            run_of(TURN).and_then(|run| self.record(&run).ok()).map(|it| it.status.clone());
        let tree = handoff.worktree.as_ref().map(|it| &it.info);
        let unjudged = status.as_ref().filter(|it| it.state == State::FinishedUnreviewed);
        let (reason, next_action) = match (standing.needs.first(), state) {
            (Some(need), _) => (Some(need.message.clone()), Some(need.remedy.clone())),
            (_, HandoffState::Complete) => {
                let reason = match (unjudged, run_of(VERIFIER)) {
                    (None, _) => "you accepted its work",
                    (_, Some(_)) => "its verifier agrees",
                    (Some(turn), _)
                        if turn.check.as_ref().is_some_and(|it| it.passed == Some(true)) =>
                    {
                        "its check passed"
                    }
                    _ => "its worker has finished",
                };
                (
                    Some(reason.to_owned()),
                    unjudged.map(|it| format!("cwctl diff {}, then accept or reject it", it.id)),
                )
            }
            (_, HandoffState::Stopped) => (None, None),
            (_, HandoffState::Paused) => (None, Some(workflow.command("resume"))),
            _ if handoff.step == Step::Requested => (
                None,
                Some(format!("end that turn if it is yours; then {}", workflow.command("wait"))),
            ),
            _ => (None, Some(workflow.command("wait"))),
        };
        build!(Handoff {
            id: workflow.id.clone(),
            state,
            step: if workflow.is_owned() { Step::Owned } else { handoff.step },
            checkpoint: workflow.checkpoint.id.clone(),
            location: handoff.location,
            context: handoff.context,
            execution: handoff.execution,
            cwd: workflow.cwd.clone(),
            owner: workflow.options.owner.clone(),
            requested: handoff.requested.clone(),
            base_revision: handoff.base_revision.clone(),
            branch: tree.map(|it| it.branch.clone()),
            path: tree.map(|it| it.path.clone()),
            files: handoff.files.clone(),
            plan: handoff.plan_sha256.as_ref().map(|_| folder.join(PLAN)),
            plan_sha256: handoff.plan_sha256.clone(),
            summary: handoff.summary_sha256.as_ref().map(|_| folder.join(SUMMARY_FILE)),
            summary_run: handoff.summary_run.clone().or(run_of(SUMMARY)),
            run: run_of(TURN),
            status,
            verifier_run: run_of(VERIFIER),
            turns: workflow.turns(),
            max_turns: handoff.is_goal().then_some(handoff.max_turns),
            usage: workflow.usage(),
            budget: self.budget_of(workflow),
            reason,
            attention: standing.needs.clone(),
            next_action,
            warnings: workflow.warnings.clone(),
            created_at: workflow.created_at,
        })
    }
}

fn require_goal(workflow: &Workflow, so: &str) -> Result<()> {
    let problem = format!("{} is direct, not a goal, so it {so}", workflow.id);
    let refusal = Error::new(
        ErrorKind::WrongState,
        problem,
        format!("See `{}`.", workflow.command("status")),
    );
    workflow.the_handoff().is_goal().then_some(()).ok_or(refusal)
}
