//! Keepers on this machine. Each meets its daemon in the run's folder of the control root.

use super::{
    Channel, Executor,
    starting::{hand_over, spawn_keeper},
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
    Error, ErrorKind, Result, RunId, recover::Survivor, run::Stream, status::Kind, text::excerpt,
};
use cwctl_system::{
    blocking,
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
use tokio::{
    net::UnixListener,
    sync::oneshot,
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long the caller of a hold has to start its keeper.
const HANDOVER: Duration = Duration::from_secs(30);
/// How long an exiting daemon waits for a keeper whose last sync is stuck.
const PARTING: Duration = Duration::from_secs(10);

type Spawning = JoinHandle<Result<UnixStream>>;

pub struct LocalExecutor {
    root: Root,
    /// Where the keeper of each hold will call. The caller of a hold starts that keeper.
    handovers: Mutex<HashMap<RunId, UnixListener>>,
    /// The keepers that were started while their runs were being admitted.
    ahead: Mutex<HashMap<RunId, Spawning>>,
    /// The keepers whose runs have ended, and that are about to exit.
    exiting: TaskTracker,
}

impl LocalExecutor {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            handovers: Mutex::default(),
            ahead: Mutex::default(),
            exiting: TaskTracker::new(),
        }
    }

    fn folder(&self, run: &RunId) -> StateDir {
        StateDir::of(&self.root, run)
    }

    fn handovers(&self) -> MutexGuard<'_, HashMap<RunId, UnixListener>> {
        self.handovers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ahead(&self) -> MutexGuard<'_, HashMap<RunId, Spawning>> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self, run: &RunId) -> Spawning {
        let (root, run) = (self.root.clone(), run.clone());
        spawn_blocking(move || spawn_keeper(&root, &run))
    }

    async fn start_keeper(&self, run: &Run, stop: &CancellationToken) -> Result<Link> {
        let Some(handover) = self.handovers().remove(run.id()) else {
            let spawning = self.ahead().remove(run.id()).unwrap_or_else(|| self.spawn(run.id()));
            let keeper = spawning.await.expect("the runtime outlives its calls")?;
            let (root, run) = (self.root.clone(), run.clone());
            return blocking(move || hand_over(&root, &run, keeper)).await;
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
        hand_over(&self.root, run, keeper)
    }

    /// Starts a keeper that nobody follows, so that it waits for no orders. Returns when it is gone.
    pub async fn launch_unattended(
        &self,
        run: &Run,
        submitter: Arc<Submitter>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let mut link = self.start_keeper(run, stop).await?;
        let _ = link
            .send(&ToKeeper::Launch { version: link::VERSION, submitter, open_files: None })
            .await;
        // It says hello once its launcher is written.
        link.receive::<FromKeeper>().await;
        drop(link);
        await_keeper(&self.folder(run.id()), stop).await;
        Ok(())
    }

    /// Returns when the keeper is done. An outcome is the truth, a launcher with no outcome means
    /// that the keeper was lost, and no launcher means that nothing was started.
    async fn follow(&self, run: &RunId, link: Option<Link>, channel: &Channel) -> Report {
        let folder = self.folder(run);
        if let Some(link) = link {
            listen(run, link, channel).await;
        }
        if !folder.outcome().exists() {
            await_keeper(&folder, &channel.stop).await;
        }
        let never_started = || {
            folder.request().exists() && folder.launcher().try_exists().is_ok_and(|exists| !exists)
        };
        match files::read_json::<Outcome>(&folder.outcome()) {
            Ok(outcome) => {
                // A keeper hangs up a moment before it exits.
                if let Some(keeper) = outcome.observed.keeper.clone() {
                    self.exiting
                        .spawn(async move { timeout(PARTING, process::exited(&keeper)).await });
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

    fn start_ahead(&self, run: &RunId) {
        self.ahead().insert(run.clone(), self.spawn(run));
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
            let mut link = match self.start_keeper(run, &channel.stop).await {
                Ok(link) => link,
                Err(error) => return Report::LaunchFailed(error.message),
            };
            // The keeper of a hold has its caller's limit already.
            let open_files =
                process::open_files::inherited_limit().filter(|_| run.status.kind != Kind::Hold);
            // If the keeper is dead already, following it finds that out.
            let _ = link
                .send(&ToKeeper::Launch { version: link::VERSION, submitter, open_files })
                .await;
            match self.follow(run.id(), Some(link), channel).await {
                Report::NeverLaunched => Report::LaunchFailed(why_nothing_started(run)),
                report => report,
            }
        })
    }

    fn reattach<'a>(&'a self, run: &'a Run, channel: &'a Channel) -> BoxFuture<'a, Report> {
        Box::pin(self.follow(
            run.id(),
            Link::connect(&self.folder(run.id()).socket()).ok(),
            channel,
        ))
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
