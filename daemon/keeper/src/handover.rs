//! How a keeper's process gets its run. The daemon sends it over a socket, once the run is to start.

use crate::folder::StateDir;
use cwctl_protocol::endpoint;
use cwctl_system::{process::readiness, socket};
use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
};
use tokio::io::Interest;

pub struct Handover<D = OwnedFd> {
    /// The run's number.
    pub number: u64,
    pub lock: D,
    /// The socket on which daemons find the keeper.
    pub listener: D,
    pub log: D,
}

impl<D: AsFd> Handover<D> {
    pub fn send(&self, keeper: impl AsFd) -> io::Result<()> {
        let descriptors = [&self.lock, &self.listener, &self.log].map(AsFd::as_fd);
        socket::send_descriptors(keeper, &self.number.to_le_bytes(), descriptors)
    }
}

impl Handover {
    /// Blocks.
    pub(crate) fn receive(daemon: impl AsFd) -> io::Result<Self> {
        let mut number = [0; 8];
        let [lock, listener, log] = socket::receive_descriptors(daemon, &mut number)?;
        Ok(Self { number: u64::from_le_bytes(number), lock, listener, log })
    }

    /// The runtime takes the signals that come meanwhile, so none of them reaches the run.
    pub(crate) async fn await_next(daemon: &OwnedFd) -> io::Result<Self> {
        drop(readiness::watch(daemon.try_clone()?, Interest::READABLE)?.readable().await?);
        Self::receive(daemon)
    }

    /// Blocks. A keeper in the foreground is not the daemon's child, so it has to call.
    pub(crate) fn ask_for(state: &StateDir) -> io::Result<Self> {
        let daemon = endpoint::connect(&state.handover())?;
        daemon.set_nonblocking(false)?;
        Self::receive(daemon)
    }
}

/// Leaves the daemon's session, and returns the socket that the daemon gave its child as stdin.
pub(crate) fn detach() -> io::Result<OwnedFd> {
    let _ = nix::unistd::setsid();
    let daemon = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    Ok(daemon)
}
