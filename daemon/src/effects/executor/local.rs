//! Keepers on this machine. Each meets its daemon in the run's folder of the control root.

use super::{
    Channel, Executor,
    shared::{IdleKeeper, IdleKeepers},
    starting::{Duty, Started, Starting, hand_over},
    survivors,
};
use cwctl_core::{
    environment::Submitter,
    run::{Outcome, Report, Run},
};
use cwctl_keeper::{
    folder::{Launcher, RunDir, StateDir},
    link::{self, FromKeeper, Link, ToKeeper},
    mailbox::StoredMessage,
    spec::RunSpec,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    recover::Survivor,
    run::Stream,
    status::{Kind, Process},
    text::excerpt,
};
use cwctl_system::{
    files::{self, Durability},
    process::{self, lock},
    root::Root,
    socket,
};
use futures_util::future::BoxFuture;
use nix::sys::signal::Signal;
use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};
use tokio::{net::UnixListener, sync::oneshot, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long the caller of a hold has to start its keeper.
const HANDOVER: Duration = Duration::from_secs(30);
/// How long an exiting daemon waits for a keeper whose last sync is stuck.
const PARTING: Duration = Duration::from_secs(10);

pub struct LocalExecutor {
    root: Root,
    /// Where the keeper of each hold will call. The caller of a hold starts that keeper.
    handovers: Mutex<HashMap<RunId, UnixListener>>,
    /// The keepers that were started while their runs were being admitted.
    ahead: Mutex<HashMap<RunId, Starting>>,
    idle: Arc<IdleKeepers>,
    /// The keepers whose runs have ended, and that are about to exit.
    exiting: TaskTracker,
}

impl LocalExecutor {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            handovers: Mutex::default(),
            ahead: Mutex::default(),
            idle: Arc::default(),
            exiting: TaskTracker::new(),
        }
    }

    fn folder(&self, run: &RunId) -> StateDir {
        StateDir::of(&self.root, run)
    }

    fn handovers(&self) -> MutexGuard<'_, HashMap<RunId, UnixListener>> {
        self.handovers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ahead(&self) -> MutexGuard<'_, HashMap<RunId, Starting>> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn start_keeper(&self, run: &Run, stop: &CancellationToken) -> Result<Started> {
        let Some(handover) = self.handovers().remove(run.id()) else {
            let ahead = self.ahead().remove(run.id());
            let start = || Starting::new(&self.root, Duty::Run(run.id().clone()), &self.idle);
            return ahead.unwrap_or_else(start).hand_over(&self.root, run).await;
        };
        let Some(Ok(Ok((keeper, _)))) =
            stop.run_until_cancelled(timeout(HANDOVER, handover.accept())).await
        else {
            return Err(Error::new(
                ErrorKind::WrongState,
                "its caller never started its keeper",
                "",
            ));
        };
        Ok(Started { link: hand_over(&self.root, run, keeper)?, shared: None })
    }

    /// Starts a keeper that nobody follows, so that it waits for no orders. Returns when it is gone.
    pub async fn launch_unattended(
        &self,
        run: &Run,
        submitter: Arc<Submitter>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let mut link = self.start_keeper(run, stop).await?.link;
        let _ = link
            .send(&ToKeeper::Launch { version: link::VERSION, submitter, open_files: None })
            .await;
        // It says hello once its launcher is written.
        link.receive::<FromKeeper>().await;
        drop(link);
        await_keeper(&self.folder(run.id()), stop).await;
        Ok(())
    }

    async fn launch_once(&self, run: &Run, submitter: Arc<Submitter>, channel: &Channel) -> Report {
        let mut keeper = match self.start_keeper(run, &channel.stop).await {
            Ok(keeper) => keeper,
            Err(error) => return Report::LaunchFailed(error.message),
        };
        // The keeper of a hold has its caller's limit already.
        let open_files =
            process::open_files::inherited_limit().filter(|_| run.status.kind != Kind::Hold);
        // If the keeper is dead already, following it finds that out.
        let launch = ToKeeper::Launch { version: link::VERSION, submitter, open_files };
        let _ = keeper.link.send(&launch).await;
        match self.follow(run.id(), Some(keeper), channel).await {
            Report::NeverLaunched => Report::LaunchFailed(why_nothing_started(run)),
            report => report,
        }
    }

    /// A keeper hangs up a moment before it exits. A shared one first waits for another command.
    fn release(&self, run: &RunId, keeper: Process, shared: Option<UnixStream>) {
        let (idle, run, is_shared) = (self.idle.clone(), run.clone(), shared.is_some());
        if let Some(socket) = shared {
            idle.add(IdleKeeper { last_run: run.clone(), process: keeper.clone(), socket });
        }
        self.exiting.spawn(async move {
            if !is_shared || idle.retire(&run).await {
                let _ = timeout(PARTING, process::exited(&keeper)).await;
            }
        });
    }

    /// Returns when the keeper is done. An outcome is the truth, a launcher with no outcome means
    /// that the keeper was lost, and no launcher means that nothing was started.
    async fn follow(&self, run: &RunId, keeper: Option<Started>, channel: &Channel) -> Report {
        let (link, mut shared) = keeper.map_or((None, None), |it| (Some(it.link), it.shared));
        let folder = self.folder(run);
        if let Some(link) = link {
            listen(run, link, channel).await;
        }
        if !folder.outcome().exists() {
            // Only its exit will tell, so it must not wait for another command.
            shared = None;
            await_keeper(&folder, &channel.stop).await;
        }
        let never_started = || {
            folder.request().exists() && folder.launcher().try_exists().is_ok_and(|exists| !exists)
        };
        match files::read_json::<Outcome>(&folder.outcome()) {
            Ok(outcome) => {
                if let Some(keeper) = outcome.observed.keeper.clone() {
                    self.release(run, keeper, shared);
                }
                Report::Ended(Box::new(outcome))
            }
            Err(error) if error.kind != ErrorKind::NotFound => Report::Lost(error.message),
            Err(_) if never_started() && may_have_lost_launcher(&folder) => {
                Report::Lost("the machine restarted, and it may have been started".to_owned())
            }
            Err(_) if never_started() => Report::NeverLaunched,
            Err(_)
                if launcher(&folder)
                    .is_some_and(|launcher| process::is_from_earlier_boot(&launcher.keeper)) =>
            {
                Report::Lost(
                    "the machine restarted before its keeper had recorded an outcome".to_owned(),
                )
            }
            Err(_) => Report::Lost("its keeper is gone, and recorded no outcome".to_owned()),
        }
    }
}

impl Executor for LocalExecutor {
    fn prepare(&self, spec: &RunSpec) -> Result<()> {
        if spec.kind() == Kind::Hold {
            let path = self.folder(&spec.id).handover();
            let listener = UnixListener::from_std(socket::listen(&path)?)
                .map_err(|cause| Error::io("listen on", &path, &cause))?;
            self.handovers().insert(spec.id.clone(), listener);
        }
        Ok(())
    }

    fn start_ahead(&self, spec: &RunSpec) {
        let duty =
            if spec.may_share_keeper() { Duty::Commands } else { Duty::Run(spec.id.clone()) };
        self.ahead().insert(spec.id.clone(), Starting::new(&self.root, duty, &self.idle));
    }

    fn cancel(&self, run: &RunId) {
        self.ahead().remove(run);
        self.handovers().remove(run);
    }

    fn launch<'a>(
        &'a self,
        run: &'a Run,
        submitter: Arc<Submitter>,
        channel: &'a Channel,
    ) -> BoxFuture<'a, Report> {
        Box::pin(async move {
            let is_shared = self.ahead().get(run.id()).is_some_and(|keeper| keeper.is_shared);
            match self.launch_once(run, submitter.clone(), channel).await {
                // It may have died or declined while it was idle. Nothing was started, so a new one can try.
                Report::LaunchFailed(_) if is_shared => {
                    self.launch_once(run, submitter, channel).await
                }
                report => report,
            }
        })
    }

    fn reattach<'a>(&'a self, run: &'a Run, channel: &'a Channel) -> BoxFuture<'a, Report> {
        let link = Link::connect(&self.folder(run.id()).socket()).ok();
        Box::pin(self.follow(run.id(), link.map(|link| Started { link, shared: None }), channel))
    }

    fn store_message(&self, run: &RunId, id: u64, message: &StoredMessage) -> Result<PathBuf> {
        let path = self.folder(run).message(id);
        files::replace_json(&path, message, Durability::Synced).map(|()| path)
    }

    fn outcome(&self, run: &RunId) -> Option<Outcome> {
        files::read_json(&self.folder(run).outcome()).ok()
    }

    fn command_line(&self, run: &RunId) -> Vec<String> {
        launcher(&self.folder(run)).map(|launcher| launcher.command).unwrap_or_default()
    }

    fn survivors(&self, run: &Run) -> Result<Vec<Survivor>> {
        Ok(survivors::find(&self.root, run, &HashSet::new()))
    }

    fn end_survivors<'a>(
        &'a self,
        run: &'a Arc<Run>,
        grace: Duration,
    ) -> BoxFuture<'a, Result<Vec<Survivor>>> {
        Box::pin(survivors::end(&self.root, run, grace))
    }

    fn await_exits(&self) -> BoxFuture<'_, ()> {
        self.idle.dismiss_all();
        self.exiting.close();
        Box::pin(self.exiting.wait())
    }
}

fn why_nothing_started(run: &Run) -> String {
    let log =
        fs::read_to_string(RunDir(&run.status.run_dir).log(Stream::Supervisor)).unwrap_or_default();
    let last_words = excerpt(log.trim_end().rsplit("error: ").next().unwrap_or_default(), 500);
    format!("its keeper exited before starting anything. {last_words}").trim_end().to_owned()
}

/// Relays between the link and the channel, until the keeper hangs up.
pub async fn listen(run: &RunId, mut link: Link, channel: &Channel) {
    let mut orders = channel.orders.subscribe();
    let mut output_wanted = channel.output_wanted.subscribe();
    orders.mark_changed();
    output_wanted.mark_changed();
    let mut has_told_to_stop = false;
    loop {
        let to_keeper = tokio::select! {
            message = link.receive() => {
                match message {
                    Some(FromKeeper::Hello { version }) if version > link::VERSION => {
                        return tracing::warn!(%run, version, "a newer keeper; awaiting only its outcome");
                    }
                    Some(FromKeeper::Hello { .. }) => {}
                    Some(FromKeeper::Observed(observed)) => drop(channel.observed.send_replace(Some(observed))),
                    Some(FromKeeper::Output) => channel.output.send_replace(()),
                    None => return,
                }
                continue;
            }
            () = channel.stop.cancelled(), if !has_told_to_stop => {
                has_told_to_stop = true;
                ToKeeper::Stop
            }
            Ok(()) = orders.changed() => ToKeeper::Orders(*orders.borrow_and_update()),
            Ok(()) = output_wanted.changed() => ToKeeper::Follow,
        };
        let _ = link.send(&to_keeper).await;
    }
}

/// Only a free lock proves that a keeper is gone. One that lives but cannot be talked to still
/// stops its run on TERM.
async fn await_keeper(folder: &StateDir, stop: &CancellationToken) {
    let (released, on_release) = oneshot::channel();
    let path = folder.lock();
    // This can take as long as the run does, so it must not use up a pooled thread.
    thread::spawn(move || released.send(lock::await_release(&path)));
    let relay_stop = async {
        stop.cancelled().await;
        if let Some(launcher) = launcher(folder) {
            process::signal(&launcher.keeper, Signal::SIGTERM);
        }
        std::future::pending::<()>().await;
    };
    let gone = async {
        let _ = on_release.await;
        // A lock whose file was deleted looks free.
        if let Some(launcher) = launcher(folder) {
            let _ = process::exited(&launcher.keeper).await;
        }
    };
    tokio::select! {
        () = gone => {}
        () = relay_stop => {}
    }
}

/// Whether a power cut may have taken a launcher that was not synced.
fn may_have_lost_launcher(folder: &StateDir) -> bool {
    match files::read_json::<RunSpec>(&folder.request()) {
        Ok(spec) => spec.unsynced_in_boot.is_some_and(|boot| boot != *process::BOOT_ID),
        Err(_) => true,
    }
}

fn launcher(folder: &StateDir) -> Option<Launcher> {
    files::read_json(&folder.launcher()).ok()
}

/// Has a keeper stop its run, without any of the run's files.
pub fn stop_local_keeper(run: &Run) {
    if let Some(keeper) =
        run.status.keeper.as_ref().filter(|_| run.status.other_machine().is_none())
    {
        process::signal(keeper, Signal::SIGTERM);
    }
}
