//! Hands each run to the executor of the machine that the core has placed it on.

use super::{Channel, Executor, LocalExecutor};
use crate::machines::near::OtherMachines;
use cwctl_core::{
    environment::Submitter,
    run::{Outcome, Report, Run},
};
use cwctl_keeper::{mailbox::StoredMessage, spec::RunSpec};
use cwctl_protocol::{Result, RunId, recover::Survivor};
use futures_util::future::BoxFuture;
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::runtime::Handle;

/// A run's messages, its outcome and its command line are files here, wherever it runs.
pub struct AnyMachine {
    pub here: LocalExecutor,
    pub others: Arc<OtherMachines>,
}

fn is_here(run: &Run) -> bool {
    run.status.other_machine().is_none()
}

impl Executor for AnyMachine {
    fn prepare(&self, spec: &RunSpec) -> Result<()> {
        if let Some(placement) = &spec.placement {
            for machine in placement.other_machines() {
                self.others.remember(machine, &placement.env)?;
            }
        }
        if spec.may_stay() { self.here.prepare(spec) } else { Ok(()) }
    }

    fn start_ahead(&self, spec: &RunSpec) {
        self.here.start_ahead(spec);
    }

    fn cancel(&self, run: &RunId) {
        self.here.cancel(run);
    }

    fn launch<'a>(
        &'a self,
        run: &'a Run,
        submitter: Arc<Submitter>,
        channel: &'a Channel,
    ) -> BoxFuture<'a, Report> {
        match is_here(run) {
            true => self.here.launch(run, submitter, channel),
            false => Box::pin(self.others.carry_out(run, channel)),
        }
    }

    fn reattach<'a>(&'a self, run: &'a Run, channel: &'a Channel) -> BoxFuture<'a, Report> {
        match is_here(run) {
            true => self.here.reattach(run, channel),
            false => Box::pin(self.others.carry_out(run, channel)),
        }
    }

    fn store_message(&self, run: &RunId, id: u64, message: &StoredMessage) -> Result<PathBuf> {
        self.here.store_message(run, id, message)
    }

    fn outcome(&self, run: &RunId) -> Option<Outcome> {
        self.here.outcome(run)
    }

    fn command_line(&self, run: &RunId) -> Vec<String> {
        self.here.command_line(run)
    }

    fn survivors(&self, run: &Run) -> Result<Vec<Survivor>> {
        match is_here(run) {
            true => self.here.survivors(run),
            false => Handle::current().block_on(self.others.survivors(run)),
        }
    }

    fn end_survivors<'a>(
        &'a self,
        run: &'a Arc<Run>,
        grace: Duration,
    ) -> BoxFuture<'a, Result<Vec<Survivor>>> {
        match is_here(run) {
            true => self.here.end_survivors(run, grace),
            false => Box::pin(self.others.end_survivors(run, grace)),
        }
    }

    fn await_exits(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            tokio::join!(self.here.await_exits(), self.others.close());
        })
    }
}
