//! The seam between the daemon and the place where keepers run.

mod any_machine;
mod local;
mod shared;
mod starting;
mod survivors;

pub use any_machine::AnyMachine;
pub use local::{LocalExecutor, listen, stop_local_keeper};

use cwctl_core::{
    environment::Submitter,
    run::{MachineWait, Observed, Outcome, Report, Run},
};
use cwctl_keeper::{link::Orders, mailbox::StoredMessage, spec::RunSpec};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, recover::Survivor};
use futures_util::future::BoxFuture;
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Starts keepers, and gives their reports. The rest of the daemon knows a keeper only by these
/// methods, and never opens its socket, its lock or its outcome.
pub trait Executor: Send + Sync {
    /// Blocks. Called once the spec is stored, and before the run is admitted.
    fn prepare(&self, spec: &RunSpec) -> Result<()>;
    /// Starts or sets aside a keeper on this machine, which is then ready when its run is launched.
    fn start_ahead(&self, spec: &RunSpec);
    /// Undoes those two, for a run that was refused or has to wait after all.
    fn cancel(&self, run: &RunId);
    /// Starts the keeper and follows it. Its observations go to the channel, and its last report is returned.
    fn launch<'a>(
        &'a self,
        run: &'a Run,
        submitter: Arc<Submitter>,
        channel: &'a Channel,
    ) -> BoxFuture<'a, Report>;
    /// The same, for the keeper of an earlier daemon, alive or not.
    fn reattach<'a>(&'a self, run: &'a Run, channel: &'a Channel) -> BoxFuture<'a, Report>;
    /// Blocks. Makes a message durable where the keeper will look for it, and returns its path.
    fn store_message(&self, run: &RunId, id: u64, message: &StoredMessage) -> Result<PathBuf>;
    /// Blocks. What the keeper of an ended run recorded.
    fn outcome(&self, run: &RunId) -> Option<Outcome>;
    /// Blocks. The command that the keeper started.
    fn command_line(&self, run: &RunId) -> Vec<String>;
    /// Blocks. The processes that are left of a run whose keeper was lost.
    fn survivors(&self, run: &Run) -> Result<Vec<Survivor>>;
    /// Ends those with TERM, and with KILL after `grace`. Returns all that it met, once none is left.
    fn end_survivors<'a>(
        &'a self,
        run: &'a Arc<Run>,
        grace: Duration,
    ) -> BoxFuture<'a, Result<Vec<Survivor>>>;
    /// Returns once the keepers of all ended runs have exited.
    fn await_exits(&self) -> BoxFuture<'_, ()>;
}

/// Connects the daemon with one keeper. Each part holds only its latest value, so neither side ever
/// waits for the other.
#[derive(Clone, Default)]
pub struct Channel {
    pub stop: CancellationToken,
    pub orders: watch::Sender<Orders>,
    /// Someone waits for more output.
    pub output_wanted: watch::Sender<()>,
    /// A log has grown.
    pub output: watch::Sender<()>,
    pub observed: watch::Sender<Option<Box<Observed>>>,
    /// What the run waits for on another machine.
    pub awaits: watch::Sender<Option<MachineWait>>,
}

/// Blocks. Refuses to treat a lost run as over while any process of it lives.
pub fn require_no_survivor(executor: &dyn Executor, run: &Run) -> Result<()> {
    let found = executor.survivors(run)?;
    if found.is_empty() {
        return Ok(());
    }
    let id = run.id();
    Err(Error::new(
        ErrorKind::LeaseHeld,
        format!("processes of run {id} still live: {}", survivors::listed(&found)),
        format!("`cwctl recover {id} --kill` ends them, and frees its lease."),
    ))
}
