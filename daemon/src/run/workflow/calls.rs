//! What the calls on boards and on handoffs do alike.

use super::{Control, Snapshot, Standing, Subject, Workflow};
use crate::run::{Submitter, Supervisor, state::ledger::Writer, validate};
use cwctl_protocol::{Error, ErrorKind, Result, limits, run::Wait, status::Warning};
use cwctl_system::blocking;
use std::sync::Arc;
use tokio::time::{Instant, timeout_at};

impl Supervisor {
    pub(in crate::run) async fn named(self: &Arc<Self>, subject: Subject) -> Result<Arc<Workflow>> {
        let this = self.clone();
        blocking(move || this.find_workflow(&subject)).await
    }

    /// `change` may refuse. Returns once the driver has done what follows at once.
    pub(in crate::run) async fn change_workflow(
        self: &Arc<Self>,
        id: &str,
        news: &'static str,
        change: impl FnOnce(&Arc<Self>, &mut Writer, &mut Workflow) -> Result<()> + Send + 'static,
    ) -> Result<Snapshot> {
        let id = id.to_owned();
        let changed = self.write(move |this, writer| {
            let mut workflow = Workflow::clone(&*this.workflow(&id)?);
            change(this, writer, &mut workflow)?;
            let halt = workflow.halt.clone();
            this.save_workflow(writer, workflow, news, None)?;
            this.request_stops(writer, halt)?;
            this.workflow(&id)
        });
        self.settled(&changed.await?).await
    }

    pub(in crate::run) async fn settled(&self, workflow: &Arc<Workflow>) -> Result<Snapshot> {
        self.workflow_when(workflow, |now| now.standing.next.is_none()).await
    }

    /// A client repeats the call on the next daemon.
    pub(in crate::run) async fn workflow_when(
        &self,
        known: &Arc<Workflow>,
        is_reached: impl Fn(&Snapshot) -> bool,
    ) -> Result<Snapshot> {
        let (mut commits, mut known) = (self.ledger.commits(), known.clone());
        loop {
            // It may have been closed and archived since the last look.
            known = self.workflow(&known.id).unwrap_or(known);
            let now = self.snapshot(&known);
            if is_reached(&now) {
                return Ok(now);
            }
            if self.leaving.run_until_cancelled(commits.changed()).await.is_none() {
                let hint =
                    format!("It goes on with the next daemon: see `{}`.", known.command("status"));
                return Err(Error::new(ErrorKind::NoDaemon, "the daemon is stopping", hint));
            }
        }
    }

    /// Also returns whether the wait expired.
    pub(in crate::run) async fn await_workflow(
        self: &Arc<Self>,
        subject: Subject,
        seconds: Option<f64>,
        after: Option<u64>,
    ) -> Result<(Snapshot, bool)> {
        let deadline = Instant::now()
            + validate::seconds(
                "timeoutSeconds",
                seconds.unwrap_or(Wait::DEFAULT_SECONDS),
                limits::WAIT_SECONDS,
            )?;
        after.map(|it| self.check_cursor(it)).transpose()?;
        let workflow = self.named(subject).await?;
        let is_over =
            |Snapshot { standing: Standing { needs, is_busy, next, .. }, .. }: &Snapshot| {
                !is_busy || (next.is_none() && needs.iter().any(|need| Some(need.seq) > after))
            };
        match timeout_at(deadline, self.workflow_when(&workflow, is_over)).await {
            Ok(now) => Ok((now?, false)),
            Err(_) => Ok((self.snapshot(&workflow), true)),
        }
    }

    pub(in crate::run) async fn pause_workflow(self: &Arc<Self>, id: &str) -> Result<Snapshot> {
        let pause = |this: &Arc<Self>, _: &mut Writer, workflow: &mut Workflow| {
            this.require_unfinished(workflow)?;
            if workflow.control == Control::Going {
                workflow.control = Control::Paused;
            }
            Ok(())
        };
        self.change_workflow(id, "changed", pause).await
    }

    pub(in crate::run) async fn stop_workflow(
        self: &Arc<Self>,
        subject: Subject,
    ) -> Result<Snapshot> {
        let workflow = self.named(subject).await?;
        if workflow.is_closed {
            return Ok(self.snapshot(&workflow));
        }
        let stop = |_: &Arc<Self>, _: &mut Writer, workflow: &mut Workflow| {
            (workflow.control, workflow.halt) =
                (Control::Stopped, workflow.going().map(|it| it.run.clone()).collect());
            workflow.board_mut().map(|board| board.finish.take_if(|it| !it.has_landed));
            Ok(())
        };
        let stopping = self.change_workflow(&workflow.id, "changed", stop).await?.workflow;
        self.await_ends(&stopping.halt).await?;
        self.settled(&stopping).await
    }

    /// For a change in `change_workflow`.
    pub(in crate::run) fn resume_workflow(
        self: &Arc<Self>,
        writer: &mut Writer,
        workflow: &mut Workflow,
        submitter: Submitter,
    ) -> Result<()> {
        self.require_unfinished(workflow)?;
        let submitter = self.entrust(workflow, submitter);
        for run in workflow.going().map(|it| it.run.clone()).collect::<Vec<_>>() {
            self.supply_environment(writer, &run, &submitter)?;
            workflow.note(&*self.record(&run)?);
        }
        (workflow.control, workflow.resumed_seq) = (Control::Going, writer.moment().seq);
        workflow.troubles.clear();
        Ok(())
    }

    /// With the writer held, and before the commit.
    pub(in crate::run) fn entrust(
        &self,
        workflow: &mut Workflow,
        submitter: Submitter,
    ) -> Arc<Submitter> {
        let (token, submitter) = self.vault.put(Arc::new(submitter));
        workflow.environment = Some(token);
        submitter
    }

    pub(in crate::run) fn require_unfinished(&self, workflow: &Workflow) -> Result<()> {
        let standing = workflow.standing(&self.ledger.view().live, true);
        let is_resumable = workflow.board().is_some_and(|it| !it.is_finished);
        if !standing.is_over || is_resumable {
            return Ok(());
        }
        let problem = format!("{} is over, as {}", workflow.id, standing.phase.as_str());
        Err(Error::new(
            ErrorKind::WrongState,
            problem,
            format!("See `{}`.", workflow.command("status")),
        ))
    }

    /// The open ones that would need a resume for their next move.
    pub fn workflows_without_environment(&self) -> Vec<String> {
        let view = self.ledger.view();
        let open = view
            .live
            .workflows
            .values()
            .filter(|it| !it.is_closed && it.control != Control::Stopped);
        open.filter(|it| self.vault.get(it.environment.as_ref()).is_none())
            .map(|it| it.id.clone())
            .collect()
    }

    /// Returns how many lacked one.
    pub(in crate::run) fn supply_workflows(
        self: &Arc<Self>,
        writer: &mut Writer,
        only: Option<&str>,
        submitter: &Submitter,
    ) -> Result<usize> {
        let mut lacking = self.workflows_without_environment();
        lacking.retain(|id| only.is_none_or(|it| it == id));
        for id in &lacking {
            let mut workflow = Workflow::clone(&*self.workflow(id)?);
            self.entrust(&mut workflow, submitter.clone());
            self.save_workflow(writer, workflow, "changed", None)?;
        }
        Ok(lacking.len())
    }

    /// Saves a new one, unless `repeat` finds among the others one that answers the call.
    pub(in crate::run) async fn open_workflow(
        self: &Arc<Self>,
        mut workflow: Workflow,
        submitter: Submitter,
        repeat: impl FnOnce(&Self, &[Arc<Workflow>], &Workflow) -> Result<Option<Arc<Workflow>>>
        + Send
        + 'static,
    ) -> Result<Arc<Workflow>> {
        self.write(move |this, writer| {
            this.require_not_closing()?;
            let live: Vec<_> = this.ledger.view().live.workflows.values().cloned().collect();
            if let Some(first) = this
                .repeated_workflow(&live, workflow.idempotency.as_ref())?
                .map_or_else(|| repeat(this, &live, &workflow), |it| Ok(Some(it)))?
            {
                return Ok(first);
            }
            this.entrust(&mut workflow, submitter);
            workflow.announced =
                workflow.standing(&this.ledger.view().live, true).phase.as_str().to_owned();
            let id = workflow.id.clone();
            this.save_workflow(writer, workflow, "started", None)?;
            this.workflow(&id)
        })
        .await
    }

    /// Answers a call that was made before. Its first try may have died with the daemon, and this
    /// one brings the environment that was lost.
    pub(in crate::run) async fn rejoin_workflow(
        self: &Arc<Self>,
        first: &Arc<Workflow>,
        submitter: Submitter,
    ) -> Result<Snapshot> {
        let (id, submitter) = (first.id.clone(), Arc::new(submitter));
        self.write(move |this, writer| {
            this.supply_workflows(writer, Some(&id), &submitter)?;
            let held = this.live_where(|run| {
                run.status.part_of.as_ref() == Some(&id) && run.login_failure.is_none()
            });
            held.iter()
                .try_for_each(|run| this.supply_environment(writer, run, &submitter).map(drop))
        })
        .await?;
        self.settled(first).await
    }
}

impl Workflow {
    /// One of each kind and text.
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) && self.warnings.len() < limits::PAGE_ITEMS {
                self.warnings.push(warning);
            }
        }
    }
}
