//! Feeds a program and reads its output, on a thread that may block.

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{
    fs::File,
    io::{self, Read},
    ops::ControlFlow,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};
use tokio_util::sync::CancellationToken;

/// For a program that neither prints nor exits, as one that has opened a named pipe.
const SILENCE: Duration = Duration::from_secs(1800);
/// How often a silent program's caller is checked for having given up.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// Git removes its lock files on TERM, and needs no longer than this.
const GRACE: Duration = Duration::from_secs(2);
const STDERR_BYTES: usize = 16 << 10;

pub struct Finished {
    /// 0 also where the sink had enough.
    pub code: Option<i32>,
    pub stderr: String,
}

pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<ControlFlow<()>>;

/// The program is gone when this returns, on every path.
pub fn exchange(
    command: &mut Command,
    input: Option<Box<dyn Read + Send + '_>>,
    cancel: &CancellationToken,
    sink: Sink,
) -> io::Result<Finished> {
    let stdin = if input.is_some() { Stdio::piped() } else { Stdio::null() };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn()?;
    std::thread::scope(|scope| {
        if let Some((mut input, mut stdin)) = input.zip(child.stdin.take()) {
            // A program that exits without reading says why by its status.
            scope.spawn(move || io::copy(&mut input, &mut stdin));
        }
        let mut stderr = Vec::new();
        let read = read_all(&mut child, cancel, sink, &mut stderr);
        let code = match read {
            Ok(ControlFlow::Continue(())) => child.wait()?.code(),
            _ => end(&mut child).and(read).map(|_| Some(0))?,
        };
        Ok(Finished { code, stderr: String::from_utf8_lossy(&stderr).into_owned() })
    })
}

fn read_all(
    child: &mut Child,
    cancel: &CancellationToken,
    sink: Sink,
    stderr: &mut Vec<u8>,
) -> io::Result<ControlFlow<()>> {
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut open: Vec<(bool, File)> = (([true, false].into_iter()).zip(pipes))
        .filter_map(|(is_stdout, pipe)| Some((is_stdout, pipe?.into())))
        .collect();
    let (mut buffer, mut heard, mut was_over) = (vec![0; 32 << 10], Instant::now(), false);
    while !open.is_empty() {
        if cancel.is_cancelled() {
            return Err(io::Error::new(io::ErrorKind::Interrupted, "it was stopped"));
        }
        let mut watched: Vec<_> =
            open.iter().map(|pipe| PollFd::new(&pipe.1, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&GLANCE)))?;
        let Some(ready) = watched.iter().position(|pipe| !pipe.revents().is_empty()) else {
            if heard.elapsed() > SILENCE {
                return Err(io::Error::other("it has hung"));
            }
            // What it left running may hold its pipes. They are looked at once more.
            if std::mem::replace(&mut was_over, has_exited(child)) {
                break;
            }
            continue;
        };
        heard = Instant::now();
        match (open[ready].0, open[ready].1.read(&mut buffer)?) {
            (_, 0) => drop(open.remove(ready)),
            (true, length) if sink(&buffer[..length])?.is_break() => {
                return Ok(ControlFlow::Break(()));
            }
            (true, _) => {}
            (false, length) => {
                stderr.extend_from_slice(&buffer[..length]);
                stderr.drain(..stderr.len().saturating_sub(STDERR_BYTES));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// It stays unreaped, so its id is still its group's.
fn has_exited(child: &Child) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions as Options, waitid};
    let options = Options::EXITED | Options::NOHANG | Options::NOWAIT;
    !matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

fn end(child: &mut Child) -> io::Result<()> {
    let (group, began) = (Pid::from_raw(child.id() as i32), Instant::now());
    let _ = killpg(group, Signal::SIGTERM);
    while !has_exited(child) && began.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(2));
    }
    let _ = killpg(group, Signal::SIGKILL);
    child.wait().map(drop)
}
