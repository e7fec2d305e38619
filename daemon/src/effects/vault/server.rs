//! The vault's own process.

use super::link::{Contents, Update};
use cwctl_system::{process::marker, root::Root};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
};

/// How often a vault with no daemon looks whether its control root still exists.
const LONELY_GLANCE: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

/// `cwctld vault`, with its listening socket as stdin.
pub fn main(root: &Path) -> io::Result<()> {
    let _ = nix::unistd::setsid();
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (socket, mut contents) = (Root::at(root.to_owned()).vault(), Contents::new());
    while socket.exists() {
        let watched = &mut [PollFd::new(&listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(watched, Some(&LONELY_GLANCE)))?;
        match listener.accept() {
            Ok((daemon, _)) if !is_from_a_run(&daemon, root) => drop(serve(daemon, &mut contents)),
            _ if !contents.is_empty() => continue,
            _ => {}
        }
        if contents.is_empty() {
            break;
        }
    }
    Ok(())
}

fn is_from_a_run(peer: &UnixStream, root: &Path) -> bool {
    let pid = || {
        let peer = peer.try_clone().ok().filter(|stream| stream.set_nonblocking(true).is_ok())?;
        tokio::net::UnixStream::from_std(peer).ok()?.peer_cred().ok()?.pid()
    };
    pid().is_some_and(|pid| marker::enclosing_run(pid, root, |_| true).is_some())
}

fn serve(mut daemon: UnixStream, contents: &mut Contents) -> io::Result<()> {
    daemon.set_nonblocking(false)?;
    daemon.write_all(format!("{}\n", serde_json::json!(contents)).as_bytes())?;
    for line in BufReader::new(&daemon).lines() {
        for (token, entry) in serde_json::from_str::<Update>(&line?)? {
            match entry {
                Some(submitter) => contents.insert(token, submitter),
                None => contents.remove(&token),
            };
        }
        if contents.is_empty() {
            break;
        }
        (&daemon).write_all(b"\n")?;
    }
    Ok(())
}
