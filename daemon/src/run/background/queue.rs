//! Moves the queue on, and serves the calls about it.

use crate::run::{
    Submitter, Supervisor,
    state::{
        ledger::Writer,
        live::Change,
        machine::Input,
        record::Record,
        slots::{self, Slot},
    },
    validate,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    event::Event,
    limits,
    queue::{Queue, Resumed, SetLimits},
    status::{Failure, Status},
};
use cwctl_system::blocking;
use std::sync::{Arc, atomic::Ordering};

impl Supervisor {
    pub(in crate::run) fn dispatch(self: &Arc<Self>, writer: &mut Writer) -> Result<()> {
        if self.is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        let moves = slots::moves(&self.ledger.view().live);
        moves.into_iter().try_for_each(|(run, input)| self.apply(writer, &run, input))
    }

    /// With the writer held, since a token is unused between its making and its commit.
    pub(in crate::run) fn forget_unused_environments(&self, _: &Writer) {
        if self.vault.is_empty() {
            return;
        }
        let view = self.ledger.view();
        let of_runs = view.live.runs.values().filter_map(|run| run.environment.as_ref());
        let of_schedules = view.live.schedules.values().filter_map(|it| it.environment.as_ref());
        let of_workflows = view.live.workflows.values().filter_map(|it| it.environment.as_ref());
        let lasting = of_schedules
            .chain(of_workflows)
            .chain(view.live.deposits.values())
            .filter(|_| !self.is_closing.load(Ordering::Relaxed));
        self.vault.retain(&of_runs.chain(lasting).collect());
    }

    pub fn queue(&self) -> Queue {
        slots::describe(&self.ledger.view().live)
    }

    pub async fn set_limits(self: &Arc<Self>, call: SetLimits) -> Result<Queue> {
        call.providers.keys().try_for_each(|name| validate::argument("providers", name))?;
        let named = [("agents", call.agents), ("commands", call.commands)].into_iter();
        for (name, limit) in
            named.chain(call.providers.iter().map(|(name, limit)| (&**name, *limit)))
        {
            if let Some(limit) = limit.filter(|it| !(1..=limits::RUNS_AT_ONCE).contains(it)) {
                let hint = format!(
                    "Give from 1 to {}, as in `cwctl queue --agents 8`.",
                    limits::RUNS_AT_ONCE
                );
                return Err(Error::invalid(format!("the limit on {name} cannot be {limit}"), hint));
            }
        }
        self.write(move |this, writer| {
            let mut limits = this.ledger.view().live.limits.clone();
            limits.agents = call.agents.unwrap_or(limits.agents);
            limits.commands = call.commands.unwrap_or(limits.commands);
            for (provider, limit) in call.providers {
                match limit {
                    Some(limit) => limits.providers.insert(provider, limit),
                    None => limits.providers.remove(&provider),
                };
            }
            writer.commit("queue.limits", "queue", Event::default(), Change::Limits(limits))
        })
        .await?;
        Ok(self.queue())
    }

    /// Those that wait would fail as this run did, one after the other.
    pub(in crate::run) async fn hold_for_provider(
        self: &Arc<Self>,
        failed: &RunId,
        failure: &Failure,
    ) {
        let (failed, failure) = (failed.clone(), failure.clone());
        self.insist(move |this, writer| {
            let Some(slot @ Slot::Agent { .. }) = this.record(&failed)?.slot.clone() else {
                return Ok(());
            };
            let waiting = this.live_where(|run| run.is_held() && run.slot.as_ref() == Some(&slot));
            waiting.iter().try_for_each(|run| {
                this.apply(writer, run, Input::TurnedAway(failed.clone(), failure.clone()))
            })
        })
        .await;
    }

    pub async fn resume(
        self: &Arc<Self>,
        reference: String,
        submitter: Submitter,
    ) -> Result<Status> {
        let run = self.find(reference).await?.id().clone();
        let id = run.clone();
        if !self
            .write(move |this, writer| this.supply_environment(writer, &id, &Arc::new(submitter)))
            .await?
        {
            let state = self.record(&run)?.status.state;
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("run {run} is {state}, and is not waiting for an environment"),
                format!("See `cwctl status {run}`."),
            ));
        }
        self.status_after_launch(&run).await
    }

    pub async fn resume_all(
        self: &Arc<Self>,
        group: Option<String>,
        submitter: Submitter,
    ) -> Result<Resumed> {
        let (this, name) = (self.clone(), group.clone());
        blocking(move || name.map(|name| this.group(&name)).transpose()).await?;
        self.write(move |this, writer| {
            let submitter = Arc::new(submitter);
            let is_wanted = |run: &Record| {
                run.lacks_environment && (group.is_none() || run.status.group == group)
            };
            let runs = this.live_where(is_wanted);
            runs.iter()
                .try_for_each(|run| this.supply_environment(writer, run, &submitter).map(drop))?;
            let schedules =
                if group.is_none() { this.supply_schedules(writer, &submitter)? } else { 0 };
            let plans = this.supply_workflows(writer, group.as_deref(), &submitter)?;
            Ok(build!(Resumed { runs: runs.len(), schedules, plans }))
        })
        .await
    }

    /// Whether the run lacked one.
    pub(in crate::run) fn supply_environment(
        self: &Arc<Self>,
        writer: &mut Writer,
        run: &RunId,
        submitter: &Arc<Submitter>,
    ) -> Result<bool> {
        let record = self.record(run)?;
        if !record.lacks_environment {
            return Ok(false);
        }
        // A record rebuilt after damage may claim a lease that has since gone to another.
        record.lease.as_ref().map(|scope| self.require_unleased(scope, run)).transpose()?;
        let (token, submitter) = self.vault.put(submitter.clone());
        self.attended().entry(run.clone()).or_default().submitter = Some(submitter);
        self.apply(writer, run, Input::EnvironmentSupplied(token)).map(|()| true)
    }
}
