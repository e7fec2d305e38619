//! Starts a keeper's process, and hands it what makes it the keeper of its run.

use cwctl_core::run::Run;
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    link::Link,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, run::Stream};
use cwctl_system::{
    faults::{self, crash_point},
    files,
    process::{self, lock, marker::Marker},
    root::Root,
    socket,
};
use std::{
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
};
use tokio::process::Command;

/// Blocks. The process touches nothing until it is [handed its run](hand_over) over this socket, and
/// exits if the socket is closed first. So it may be started before its run is admitted.
pub fn spawn_keeper(root: &Root, run: &RunId) -> Result<UnixStream> {
    let folder = StateDir::of(root, run);
    let marker = Marker { root: root.path().to_owned(), run: run.clone() };
    let spawn = || {
        let (ours, theirs) = UnixStream::pair()?;
        let mut keeper = Command::new(process::own_executable()?);
        keeper.arg0("cwctld").arg("keeper").arg(&folder.0).current_dir("/");
        keeper.env_clear().envs(marker.variables()).envs(faults::keeper_variables());
        keeper.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let mut keeper = keeper.spawn()?;
        tokio::spawn(async move { keeper.wait().await });
        Ok(ours)
    };
    spawn().map_err(|cause| Error::io("start a keeper for", &folder.0, &cause))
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
    let sent = socket::send_descriptors(keeper, [lock.as_fd(), listener.as_fd(), log.as_fd()]);
    crash_point();
    sent.map(|()| link).map_err(|cause| Error::io("reach the keeper of", &folder.0, &cause))
}
