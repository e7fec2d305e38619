//! The entry points of a keeper's process: for one run, or for one command after another.

use crate::{
    folder::StateDir,
    handover::{self, Handover},
    keep, own_root,
};
use cwctl_protocol::{Error, Result};
use cwctl_system::{logging, process::tuning::Tuning, root::Root};
use nix::sys::stat::{Mode, umask};
use std::{mem::ManuallyDrop, path::PathBuf};

/// In the foreground, the keeper stays in its caller's session and shares its terminal. It exits as
/// its command did, for a caller that finds no daemon to ask.
pub async fn main(state: PathBuf, foreground: bool) -> Result<u8> {
    let state = StateDir(state);
    let failed = |cause| Error::io("keep the run in", &state.0, &cause);
    let handover = match foreground {
        true => Handover::ask_for(&state),
        false => handover::detach().and_then(Handover::receive),
    };
    let Handover { lock, listener, log, .. } = handover.map_err(failed)?;
    // Only the exit of this process may free it.
    std::mem::forget(lock);
    if foreground {
        logging::to_file(log.into());
    } else {
        nix::unistd::dup2_stderr(log).map_err(|cause| failed(cause.into()))?;
        logging::to_stderr();
    }
    keep(&state, listener).await
}

/// Blocks. A shared keeper takes one command after another, until the daemon closes its socket.
pub fn share() -> Result<u8> {
    let root = Root::at(own_root());
    let failed = |cause| Error::io("keep a run in", root.path(), &cause);
    let daemon = handover::detach().map_err(failed)?;
    let (own_umask, own_tuning) = (umask(Mode::empty()), Tuning::of_this_process());
    logging::to_stderr();
    loop {
        umask(own_umask);
        // Each run has a runtime of its own, so that none of its tasks or sockets outlasts it.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let Ok(Handover { number, lock, listener, log }) =
            runtime.block_on(Handover::await_next(&daemon))
        else {
            return Ok(0);
        };
        // What was changed for an earlier command must not pass to this one, which gets a new keeper.
        if Tuning::of_this_process() != own_tuning {
            return Ok(0);
        }
        // After an error, only the exit of this process may free it.
        let lock = ManuallyDrop::new(lock);
        nix::unistd::dup2_stderr(log).map_err(|cause| failed(cause.into()))?;
        runtime.block_on(keep(&StateDir(root.state(number)), listener))?;
        drop(ManuallyDrop::into_inner(lock));
    }
}
