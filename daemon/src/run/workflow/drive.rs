//! One task for each open board or handoff, which makes its moves one at a time.

use super::{Move, Trouble, WHOLE, Workflow};
use crate::run::{Submitter, Supervisor, state::ledger::Writer, submit::start::Examined};
use cwctl_protocol::{Error, Result, run::Start};
use cwctl_system::blocking;
use std::sync::{Arc, PoisonError, atomic::Ordering};

/// One move under way. Whatever it commits is dropped if the move is no longer the next.
#[derive(Clone)]
pub struct Driving {
    pub runs: Arc<Supervisor>,
    pub workflow: Arc<Workflow>,
    pub submitter: Arc<Submitter>,
    step: Move,
}

impl Supervisor {
    pub(in crate::run) fn drive_all(self: &Arc<Self>) {
        let ids: Vec<_> = self.ledger.view().live.workflows.keys().cloned().collect();
        ids.into_iter().for_each(|id| self.ensure_driver(id));
    }

    pub(super) fn ensure_driver(self: &Arc<Self>, id: String) {
        if self.driven.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone()) {
            tokio::spawn(self.clone().drive(id));
        }
    }

    /// Under the lock, so that one which is opened again just now is not left without a driver.
    fn still_open(&self, id: &str) -> Option<Arc<Workflow>> {
        let mut driven = self.driven.lock().unwrap_or_else(PoisonError::into_inner);
        let open = self.ledger.view().live.workflows.get(id).filter(|it| !it.is_closed).cloned();
        open.or_else(|| driven.take(id).and(None))
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed) || self.leaving.is_cancelled()
    }

    async fn drive(self: Arc<Self>, id: String) {
        let mut commits = self.ledger.commits();
        while let Some(now) = self.still_open(&id).map(|it| self.snapshot(&it)) {
            let (workflow, next) = (now.workflow, now.standing.next);
            // Holding it would make each change of one of its runs copy it.
            match next.filter(|_| !self.is_winding_down()) {
                Some(step) => {
                    let submitter =
                        self.vault.get(workflow.environment.as_ref()).unwrap_or_default();
                    Driving { runs: self.clone(), workflow, submitter, step }.make().await
                }
                None => drop(workflow),
            }
            if commits.changed().await.is_err() {
                return;
            }
        }
    }
}

impl Driving {
    async fn make(self) {
        let made = match self.step.clone() {
            Move::Board(step) => self.make_on_board(step).await,
            Move::Handoff(step) => self.make_in_handoff(step).await,
            _ => return self.insist(Self::keep_books).await,
        };
        if let Err(error) = made {
            self.insist(move |this, writer, workflow| {
                this.file_trouble(writer, workflow, error.clone())
            })
            .await;
        }
    }

    fn keep_books(&self, writer: &mut Writer, mut workflow: Workflow) -> Result<()> {
        match &self.step {
            Move::Halt(runs) => self.runs.request_stops(writer, runs.clone()).map(drop),
            Move::Announce(state) => {
                let standing = self.runs.snapshot(&self.workflow).standing;
                workflow.announced = (*state).to_owned();
                let reason = standing.needs.into_iter().next().map(|it| it.message);
                self.runs.save_workflow(writer, workflow, state, reason)
            }
            _ => self.runs.save_workflow(writer, workflow, "closed", None),
        }
    }

    fn file_trouble(
        &self,
        writer: &mut Writer,
        mut workflow: Workflow,
        error: Error,
    ) -> Result<()> {
        let part = match &self.step {
            Move::Board(step) => step.blame(&mut workflow, &error),
            _ => WHOLE.to_owned(),
        };
        let text = Some(error.message.clone());
        workflow.troubles.insert(part, Trouble { error, seq: writer.moment().seq });
        self.runs.save_workflow(writer, workflow, "attention", text)
    }

    fn if_still_next(&self) -> Option<Workflow> {
        let now = self.runs.snapshot(&self.workflow);
        (now.standing.next.as_ref() == Some(&self.step) && !self.runs.is_winding_down())
            .then(|| Workflow::clone(&now.workflow))
    }

    async fn insist(
        &self,
        change: impl Fn(&Self, &mut Writer, Workflow) -> Result<()> + Clone + Send + 'static,
    ) {
        let this = self.clone();
        self.runs
            .insist(move |_, writer| {
                this.if_still_next().map_or(Ok(()), |it| change(&this, writer, it))
            })
            .await;
    }

    /// Records that the move is made.
    pub async fn commit(
        &self,
        news: &'static str,
        change: impl FnOnce(&mut Workflow) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let this = self.clone();
        let save = move |runs: &Arc<Supervisor>, writer: &mut Writer| {
            let Some(mut workflow) = this.if_still_next() else { return Ok(()) };
            change(&mut workflow)?;
            runs.save_workflow(writer, workflow, news, None)
        };
        self.runs.write(save).await
    }

    /// Makes the move by admitting a run, which is its only record. So no run starts twice.
    pub(in crate::run) async fn admit(
        &self,
        examine: impl FnOnce(&Self) -> Result<Examined> + Send + 'static,
    ) -> Result<()> {
        let (this, asking) = (self.clone(), self.clone());
        let examined =
            self.runs.prepare(self.submitter.clone(), move |_, _| examine(&asking)).await?;
        let admit = move |runs: &Arc<Supervisor>, writer: &mut Writer| match this.if_still_next() {
            Some(_) => runs.admit(writer, examined, Some(this.submitter.clone())).map(drop),
            None => Ok(()),
        };
        self.runs.write(admit).await
    }

    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let this = self.clone();
        blocking(move || work(&this)).await
    }
}

impl Workflow {
    /// What its runs have in common.
    pub fn start(&self, task: &str) -> Start {
        let mut start = self.options.clone();
        (start.task_id, start.group) = (Some(task.to_owned()), Some(self.id.clone()));
        start.budget.take_if(|_| self.shared_budget().is_some());
        start
    }
}
