//! `handoff.start`: refuses what cannot be forked, knows a repeat, and records the rest.

use super::Handoff;
use crate::{
    run::{
        Submitter, Supervisor,
        submit::start::{self, Examined},
        validate,
        workflow::{self, Control, Kind, Snapshot, Workflow},
    },
    settings::Settings,
};
use cwctl_git::{Git, Repo, Scope, branch};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, Sha256,
    checkpoint::{Checkpoint, CheckpointState},
    handoff::{self, Context, Execution, Implement, Location, Step},
    status::{Mode, Warning, WarningKind},
    workflow::RunOptions,
};
use cwctl_system::{blocking, digest, input};
use std::{collections::BTreeMap, sync::Arc};

const TURNS: u32 = 10;
pub const MOST_TURNS: usize = 1000;

type Fields = BTreeMap<String, Sha256>;

impl Supervisor {
    pub async fn implement(
        self: &Arc<Self>,
        call: Implement,
        submitter: Submitter,
    ) -> Result<handoff::Handoff> {
        let idempotency = start::idempotency(call.idempotency_key.as_deref(), &call)?;
        let (this, sent) = (self.clone(), idempotency.clone());
        let (all, first) = blocking(move || {
            let all = this.workflows();
            this.repeated_workflow(&all, sent.as_ref()).map(|first| (all, first))
        })
        .await?;
        if let Some(first) = first {
            return self.describe_launched(self.rejoin_workflow(&first, submitter).await?).await;
        }
        let (this, asking, again) = (self.clone(), submitter.clone(), call.again);
        let (mut workflow, checkpoint, given) =
            blocking(move || this.draft_handoff(call, &asking)).await?;
        workflow.idempotency = idempotency;
        let id = workflow.id.clone();
        let found = match self.earlier_handoff(&all, &workflow, &given, again)? {
            Some(earlier) => earlier,
            None => {
                let workflow = self.examine_handoff(workflow, checkpoint, &submitter).await?;
                let repeat = move |this: &Self, others: &[_], new: &_| {
                    this.earlier_handoff(others, new, &given, again)
                };
                self.open_workflow(workflow, submitter.clone(), repeat).await?
            }
        };
        if found.id == id {
            return self.describe_launched(self.settled(&found).await?).await;
        }
        let now = match found.is_owned() {
            true => self.rejoin_workflow(&found, submitter).await?,
            false => {
                self.change_workflow(&found.id, "resumed", |this, writer, it| {
                    this.resume_workflow(writer, it, submitter)
                })
                .await?
            }
        };
        let mut described = self.describe_launched(now).await?;
        let message =
            "this plan was handed off before, and this is that handoff; --again makes another fork";
        described.warnings.push(Warning::new(WarningKind::Repeated, message));
        Ok(described)
    }

    /// Once its worker has started, or it is clear that it will not start now.
    async fn describe_launched(self: &Arc<Self>, now: Snapshot) -> Result<handoff::Handoff> {
        if let Some(going) = now.workflow.going().next() {
            self.leaving
                .run_until_cancelled(self.status_after_launch(&going.run))
                .await
                .transpose()?;
        }
        Ok(self.describe_handoff(&self.settled(&now.workflow).await?))
    }

    /// Blocks. Also returns the fields that were given.
    fn draft_handoff(
        &self,
        call: Implement,
        submitter: &Submitter,
    ) -> Result<(Workflow, Checkpoint, Fields)> {
        let checkpoint = self.usable_checkpoint(call.checkpoint.as_deref())?;
        if !checkpoint.has_conversation() {
            let problem =
                format!("the checkpoint {} has no conversation to hand over", checkpoint.id);
            return Err(Error::invalid(problem, "Give its task list to `cwctl go`."));
        }
        let (location, context, execution) = (
            call.location.unwrap_or_default(),
            call.context.unwrap_or_default(),
            call.execution.unwrap_or_default(),
        );
        let (is_isolated, is_goal) = (location == Location::Worktree, execution == Execution::Goal);
        for (field, is_given, needs, is_met) in [
            ("branch", call.branch.is_some(), "location worktree", is_isolated),
            ("base", call.base.is_some(), "location worktree", is_isolated),
            ("setup", call.setup.is_some(), "location worktree", is_isolated),
            (
                "summaryModel",
                call.summary_model.is_some(),
                "context summary",
                context == Context::Summary,
            ),
            ("maxTurns", call.max_turns.is_some(), "execution goal", is_goal),
            ("verifierModel", call.verifier_model.is_some(), "execution goal", is_goal),
        ] {
            validate::needs(field, is_given, needs, is_met)?;
        }
        let max_turns = call.max_turns.unwrap_or(TURNS);
        validate::within("maxTurns", max_turns as usize, 1..=MOST_TURNS)?;
        let mut options = workflow::settle_options(call.options())?;
        let has_own_check = call.check.is_some();
        let mut call = call.with_options(options.clone());
        options.mode = call.mode;
        let cwd = input::folder("the cwd", options.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
        if !has_own_check && call.mode != Some(Mode::ReadOnly) {
            options.check = Settings::load(&self.root, &submitter.env, &cwd)?.check;
        }
        if is_isolated && Repo::top_of(&cwd).is_none() {
            return Err(Error::invalid(
                format!("{} is not in a Git checkout", cwd.display()),
                "Name one with --cwd, or use --location here.",
            ));
        }
        let given = fields(&call);
        (call.location, call.context, call.execution, call.cwd) =
            (Some(location), Some(context), Some(execution), Some(cwd.clone()));
        let handoff = Handoff {
            asked: fields(&call),
            location,
            context,
            execution,
            max_turns,
            summary_model: call.summary_model,
            verifier_model: call.verifier_model,
            wanted_branch: call.branch,
            original: checkpoint.plan.as_ref().and_then(|it| it.canonicalize().ok()),
            agent: checkpoint.agent.clone(),
            step: Step::Requested,
            ..Handoff::default()
        };
        Ok((
            Workflow::new(
                &checkpoint,
                cwd,
                options,
                &submitter.env,
                Kind::Handoff(Box::new(handoff)),
            ),
            checkpoint,
            given,
        ))
    }

    /// All that can be known now is checked now. A pinned turn's fork point is settled too.
    async fn examine_handoff(
        self: &Arc<Self>,
        mut workflow: Workflow,
        checkpoint: Checkpoint,
        submitter: &Submitter,
    ) -> Result<Workflow> {
        let (this, asking) = (self.clone(), submitter.clone());
        let examine = move || {
            this.require_unleased(&Scope::of(&workflow.cwd), &RunId::default()).map_err(|it| {
                let hint = it.hint.replace(", or --queue on a new run", "");
                it.with_hint(hint)
            })?;
            if let Some((wanted, top)) =
                workflow.the_handoff().wanted_branch.as_deref().zip(Repo::top_of(&workflow.cwd))
            {
                workflow::new_branch(&Git::discover(top, &asking.env)?, Some(wanted), "")?;
            }
            workflow.warn(this.done_twice(&workflow));
            let mut trial = workflow.clone();
            if checkpoint.state == CheckpointState::Pinned {
                this.settle_fork_point(&mut workflow, &checkpoint, &asking)?;
                trial = workflow.clone();
            } else {
                workflow::stand_in_for_planner(&mut trial.options);
            }
            Ok::<(_, Examined), Error>((workflow, this.try_a_turn(&trial, &checkpoint, &asking)?))
        };
        let (workflow, tried) = blocking(examine).await?;
        self.prepare(Arc::new(submitter.clone()), |_, _| Ok(tried)).await.map(|_| workflow)
    }

    /// The one that a call is a repeat of. A plan has one owner, so one that is open refuses others.
    fn earlier_handoff(
        &self,
        others: &[Arc<Workflow>],
        new: &Workflow,
        given: &Fields,
        again: bool,
    ) -> Result<Option<Arc<Workflow>>> {
        let (wanted, stranded) = (new.the_handoff(), self.workflows_without_environment());
        let of_turn = || {
            others
                .iter()
                .filter(|it| it.checkpoint.id == new.checkpoint.id && it.handoff().is_some())
        };
        let is_repeat = |other: &Workflow| {
            let asked = &other.the_handoff().asked;
            let is_cut_off =
                !other.is_closed && (!other.is_owned() || stranded.contains(&other.id));
            other.control != Control::Stopped
                && (*asked == wanted.asked
                    || (is_cut_off && given.iter().all(|(name, it)| asked.get(name) == Some(it))))
        };
        if let Some(first) = of_turn().find(|it| is_repeat(it)).filter(|_| !again) {
            return Ok(Some(first.clone()));
        }
        for other in others.iter().filter(|it| !it.is_closed) {
            let (id, is_same_turn) = (&other.id, other.checkpoint.id == new.checkpoint.id);
            let see = format!(
                "See `{}`, or end it with `{}`.",
                other.command("status"),
                other.command("stop")
            );
            let (kind, problem, hint) = match other.handoff() {
                Some(it)
                    if it.is_goal()
                        && (is_same_turn
                            || (it.original.is_some() && it.original == wanted.original)) =>
                {
                    (
                        ErrorKind::WrongState,
                        format!("this plan already has an active goal, {id}"),
                        see,
                    )
                }
                Some(_) if is_same_turn && !other.is_owned() => (
                    ErrorKind::Exists,
                    format!("this plan is being handed off as {id}, on other terms"),
                    see,
                ),
                Some(_) if is_same_turn && !again => (
                    ErrorKind::Exists,
                    format!("this plan is being carried out as {id}"),
                    see + " --again makes another fork.",
                ),
                _ if other.top == new.top
                    && other
                        .branch()
                        .zip(wanted.branch())
                        .is_some_and(|(one, other)| branch::clash(one, other)) =>
                {
                    (
                        ErrorKind::Exists,
                        format!("{id} has reserved that branch"),
                        "Name another.".to_owned(),
                    )
                }
                _ => continue,
            };
            return Err(Error::new(kind, problem, hint));
        }
        Ok(None)
    }
}

/// Those that say what is wanted, not who asks or how.
fn fields(call: &Implement) -> Fields {
    let serde_json::Value::Object(fields) = serde_json::json!(call) else { return Fields::new() };
    let is_wanted =
        |name: &str| !["checkpoint", "idempotencyKey", "owner", "again"].contains(&name);
    let given = fields
        .into_iter()
        .filter(|(name, value)| is_wanted(name) && !value.is_null() && *value != false);
    given.map(|(name, value)| (name, digest::of(value.to_string()))).collect()
}
