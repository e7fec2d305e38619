//! Starts a keeper's process, and hands it what makes it the keeper of its run.

use super::shared::IdleKeepers;
use cwctl_core::run::Run;
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    handover::Handover,
    link::Link,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, run::Stream};
use cwctl_system::{
    blocking,
    faults::{self, crash_point},
    files,
    process::{self, lock, marker::Marker},
    root::Root,
    socket,
};
use futures_util::future::{BoxFuture, FutureExt, ready};
use std::{
    ffi::OsString,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
};
use tokio::{process::Command, task::spawn_blocking};

/// Which runs a keeper's process is for.
pub enum Duty {
    Run(RunId),
    /// One after another of those that [may share a keeper](cwctl_keeper::spec::RunSpec::may_share_keeper).
    Commands,
}

/// A keeper that has not been handed its run yet.
pub struct Starting {
    socket: BoxFuture<'static, Result<UnixStream>>,
    pub is_shared: bool,
}

/// A keeper that has its run.
pub struct Started {
    pub link: Link,
    /// The socket over which a shared keeper would get its next run. It exits once that is closed.
    pub shared: Option<UnixStream>,
}

impl Starting {
    /// Takes an idle keeper if one will do, and else starts a process at once.
    pub fn new(root: &Root, duty: Duty, idle: &IdleKeepers) -> Self {
        let (root, is_shared) = (root.clone(), matches!(duty, Duty::Commands));
        let socket = match is_shared.then(|| idle.take()).flatten() {
            Some(idle) => ready(Ok(idle)).boxed(),
            None => spawn_blocking(move || spawn_keeper(&root, duty))
                .map(|spawned| spawned.expect("the runtime outlives its calls"))
                .boxed(),
        };
        Self { socket, is_shared }
    }

    pub async fn hand_over(self, root: &Root, run: &Run) -> Result<Started> {
        let (root, run, is_shared) = (root.clone(), run.clone(), self.is_shared);
        let keeper = self.socket.await?;
        blocking(move || {
            let link = hand_over(&root, &run, &keeper)?;
            Ok(Started { link, shared: is_shared.then_some(keeper) })
        })
        .await
    }
}

/// Blocks. The process touches nothing until it is [handed its run](hand_over) over this socket, and
/// exits if the socket is closed first. So it may be started before its run is admitted.
fn spawn_keeper(root: &Root, duty: Duty) -> Result<UnixStream> {
    let (words, run): (Vec<OsString>, _) = match duty {
        Duty::Run(run) => (vec!["keeper".into(), StateDir::of(root, &run).0.into()], run),
        Duty::Commands => (vec!["shared-keeper".into()], Marker::any_command()),
    };
    let marker = Marker { root: root.path().to_owned(), run };
    let spawn = || {
        let (ours, theirs) = UnixStream::pair()?;
        let mut keeper = Command::new(process::own_executable()?);
        keeper.arg0("cwctld").args(words).current_dir("/");
        keeper.env_clear().envs(marker.variables()).envs(faults::keeper_variables());
        keeper.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let mut keeper = keeper.spawn()?;
        tokio::spawn(async move { keeper.wait().await });
        Ok(ours)
    };
    spawn().map_err(|cause| Error::io("start a keeper for", root.path(), &cause))
}

/// The daemon takes the lock and binds the socket, so there is no moment at which a keeper has a run
/// and cannot be found.
pub fn hand_over(root: &Root, run: &Run, keeper: impl AsFd) -> Result<Link> {
    let folder = StateDir::of(root, run.id());
    let lock = lock::try_take(&folder.lock())?.ok_or_else(|| {
        Error::new(ErrorKind::WrongState, "another keeper holds the run's lock", "")
    })?;
    let listener = socket::listen(&folder.socket())?;
    let link = Link::connect(&folder.socket())
        .map_err(|cause| Error::io("connect to", &folder.socket(), &cause))?;
    let path = RunDir(&run.status.run_dir).log(Stream::Supervisor);
    let log = files::private().append(true).create(true).open(&path);
    let log = log.map_err(|cause| Error::io("write", &path, &cause))?;
    let (lock, listener, log) = (lock.as_fd(), listener.as_fd(), log.as_fd());
    let sent = Handover { number: run.number(), lock, listener, log }.send(keeper);
    crash_point();
    sent.map(|()| link).map_err(|cause| Error::io("reach the keeper of", &folder.0, &cause))
}
