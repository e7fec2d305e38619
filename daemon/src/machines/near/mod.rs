//! The executor of runs on other machines.

mod arrival;
mod clearing;
mod luggage;
mod trip;

pub use clearing::{clear, clear_after, has_something_only_there};
pub use luggage::send_luggage;

use super::{
    parcel, pool,
    ssh::{Address, Connections, Session},
    wire::{FromFar, Request},
};
use crate::effects::executor::Channel;
use cwctl_core::{
    environment::EnvironmentRef,
    run::{Report, Run},
};
use cwctl_keeper::spec::{Machine, Placement, RunSpec};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    recover::Survivor,
    status::{Warning, WarningKind},
};
use cwctl_system::{
    blocking,
    files::{self, Durability},
    root::Root,
};
use futures_util::future::join_all;
use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use trip::Trip;

/// The name under which a run's snapshots have its work as it was last seen while it ran.
pub fn live_span_name(run: &Run) -> String {
    format!("{}.live", run.id())
}

pub struct OtherMachines {
    root: Root,
    connections: Connections,
    /// The latest address of each machine that has been used, which is also on the disk.
    addresses: Mutex<HashMap<String, Address>>,
    /// Has every run that waits for its machine try again at once.
    try_again: Notify,
    clearings: TaskTracker,
}

impl OtherMachines {
    pub fn new(root: Root) -> Self {
        let (addresses, try_again, clearings) = Default::default();
        Self { connections: Connections::new(root.clone()), root, addresses, try_again, clearings }
    }

    fn addresses(&self) -> MutexGuard<'_, HashMap<String, Address>> {
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn address_file(&self, name: &str) -> PathBuf {
        self.root.machines().join(format!("{name}.json"))
    }

    /// Blocks. None for a machine that has not been used.
    pub fn address(&self, name: &str) -> Option<Address> {
        let known = self.addresses().get(name).cloned();
        known.or_else(|| files::read_json(&self.address_file(name)).ok())
    }

    /// Blocks. The machines that have been used.
    pub fn used(&self) -> Vec<Address> {
        let files = fs::read_dir(self.root.machines()).into_iter().flatten().flatten();
        let address =
            |file: fs::DirEntry| self.address(file.file_name().to_str()?.strip_suffix(".json")?);
        files.filter_map(address).collect()
    }

    /// Blocks. Runs that are going use this address from now on, so that the user can repair a link.
    pub fn remember(&self, machine: &Machine, env: &Environment) -> Result<Address> {
        let mut address = Address { machine: machine.clone(), env: pool::ssh_environment(env) };
        let known = self.address(&machine.name);
        // A board keeps the environment that it was started with, whose ssh agent may be gone by now.
        let has_lost_agent =
            address.env.path("SSH_AUTH_SOCK").is_some_and(|socket| !socket.exists());
        if let Some(known) = known.as_ref().filter(|_| has_lost_agent) {
            address.env = known.env.clone();
        }
        let mut addresses = self.addresses();
        if known.as_ref() != Some(&address) {
            files::create_dirs(&self.root.machines())?;
            files::replace_json(&self.address_file(&machine.name), &address, Durability::Synced)?;
        }
        addresses.insert(machine.name.clone(), address.clone());
        Ok(address)
    }

    /// Blocks. From then on its runs count as lost, and nothing is asked of it.
    pub fn forget(&self, name: &str) -> Result<()> {
        self.addresses().remove(name);
        files::remove_all(&self.address_file(name))
    }

    pub async fn answers(&self, address: &Address) -> bool {
        self.session(address).await.is_ok()
    }

    pub fn wake_waiting_runs(&self) {
        self.try_again.notify_waiters();
    }

    pub async fn session(&self, address: &Address) -> Result<Session> {
        self.connections.session(address).await
    }

    /// Asks one thing, and returns the first answer. Any file goes into `folder`.
    pub(crate) async fn ask(
        &self,
        address: &Address,
        request: Request,
        folder: Option<&std::path::Path>,
    ) -> Result<(FromFar, Session)> {
        let mut session = self.session(address).await?;
        let answer = async {
            session.open(&self.root, &address.machine, request).await?;
            session.answer(folder).await
        };
        match answer.await.map_err(|cause| address.unreachable(trip::describe(&cause)))? {
            FromFar::Refused(error) => Err(error.at(&address.machine.name)),
            answer => Ok((answer, session)),
        }
    }

    /// Refuses a pool of which no machine answers, so that a slip in the settings shows at once.
    pub async fn require_an_answer(&self, placement: &Placement) -> Result<()> {
        let mut refusal = Ok(());
        for machine in &placement.pool {
            if machine.is_local() {
                return Ok(());
            }
            let address = Address { machine: machine.clone(), env: placement.env.clone() };
            match self.connections.connect(&address).await {
                Ok(()) => return Ok(()),
                Err(error) => refusal = refusal.and(Err(error)),
            }
        }
        refusal
    }

    /// Refuses a spec that a machine of its pool could not run, before a job is opened on it. A machine
    /// that does not answer is only warned of, as long as another does.
    pub async fn try_run(&self, spec: &RunSpec, env: &Environment) -> Result<Vec<Warning>> {
        let Some(placement) = spec.placement.as_ref().filter(|_| spec.may_leave()) else {
            return Ok(Vec::new());
        };
        let (root, mut sent, own_env) = (self.root.clone(), spec.clone(), env.clone());
        let sent =
            blocking(move || parcel::as_trial(&root, &mut sent, &own_env).map(|()| sent)).await?;
        let try_on = async |machine: &Machine| {
            let address = Address { machine: machine.clone(), env: placement.env.clone() };
            let request =
                Request::Try { spec: Box::new(sent.clone()), passed: pool::passed(machine, env) };
            match self.ask(&address, request, None).await?.0 {
                FromFar::Tried(warnings) => Ok(warnings),
                _ => Err(unexpected(&address)),
            }
        };
        let tried = join_all(placement.other_machines().map(try_on)).await;
        let has_another = spec.may_stay() || tried.iter().any(Result::is_ok);
        let mut warnings = Vec::new();
        for result in tried {
            match result {
                Err(error) if error.kind == ErrorKind::Unreachable && has_another => {
                    warnings.push(Warning::new(WarningKind::MachineUnreachable, error.message));
                }
                result => warnings.extend(result?),
            }
        }
        Ok(warnings)
    }

    /// Starts the run there if it has not begun, and follows it to its end.
    pub async fn carry_out(&self, run: &Run, channel: &Channel) -> Report {
        let submitter = run.environment.as_ref().and_then(EnvironmentRef::content).cloned();
        match Trip::of(self, run, submitter).await {
            Ok(trip) => trip.follow(channel).await,
            Err(error) => Report::Lost(error.message),
        }
    }

    pub async fn survivors(&self, run: &Run) -> Result<Vec<Survivor>> {
        let Some(address) = self.address(run.status.other_machine().unwrap_or_default()) else {
            return Ok(Vec::new());
        };
        match self.ask(&address, Request::Survivors(run.id().clone()), None).await?.0 {
            FromFar::Survivors(found) => Ok(found),
            _ => Err(unexpected(&address)),
        }
    }

    /// Also brings back the work that the run has left.
    pub async fn end_survivors(&self, run: &Run, grace: Duration) -> Result<Vec<Survivor>> {
        Trip::of(self, run, None).await?.recover(grace).await
    }

    /// Fetches the work of a run that is going there, for a diff. Any other run needs none.
    pub async fn peek(&self, run: &Run) -> Result<()> {
        if run.status.other_machine().is_none() || run.has_ended() || run.is_unstarted() {
            return Ok(());
        }
        Trip::of(self, run, None).await?.peek().await
    }

    /// Returns once what was being cleared is cleared, and the connections are closed.
    pub async fn close(&self) {
        self.clearings.close();
        let _ = tokio::time::timeout(Duration::from_secs(10), self.clearings.wait()).await;
        self.connections.close().await;
    }
}

pub fn unexpected(address: &Address) -> Error {
    let name = &address.machine.name;
    let hint = format!("See `cwctl machine check {name}`.");
    Error::new(
        ErrorKind::Unreachable,
        format!("{name} answered something else than was asked"),
        hint,
    )
}
