//! Runs one process until nothing that descends from it is left.

use super::{Conclusion, Keeper};
use crate::{process, run::outcome::Ending};
use cwctl_protocol::status::{Exit, Phase, Process};
use jiff::Timestamp;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use std::{
    collections::HashSet,
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

const READ_BYTES: usize = 64 << 10;
/// How long a worker whose work is done has to exit by itself.
const LINGER: Duration = Duration::from_secs(3);
/// While processes are being ended, the tree is looked at again at least this often. Not every
/// death there reaches the keeper as a signal.
const SWEEP_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Working,
    /// The work is done, and the process should exit by itself.
    Settled,
    /// The work must not go on.
    Disqualified,
}

pub trait Listener {
    fn hear(&mut self, channel: Channel, bytes: &[u8]) -> Standing;
}

/// Why the keeper ended the worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Stop,
    Timeout,
    Disqualified,
    /// Its work was done, and it did not exit.
    Lingered,
}

pub struct Supervised {
    pub exit: Exit,
    /// None if the worker exited by itself.
    pub cause: Option<Cause>,
    pub stray_processes: usize,
}

impl Supervised {
    pub fn conclude(&self, ending: Ending) -> Conclusion {
        Conclusion { exit: Some(self.exit), stray_processes: self.stray_processes, ..ending.into() }
    }
}

/// All times are monotonic, so neither a sleeping laptop nor a clock change fires a deadline.
struct Watch<'a> {
    keeper: &'a Keeper,
    phase: Phase,
    worker: u32,
    leads_group: bool,
    grace: Duration,
    deadline: Option<Instant>,
    /// Set while the worker is settled.
    linger_until: Option<Instant>,
    /// Set once the processes are being ended.
    kill_at: Option<Instant>,
    sweep_at: Option<Instant>,
    cause: Option<Cause>,
    exit: Option<Exit>,
    strays: HashSet<Process>,
}

/// Where a process's standard streams lead.
pub enum Wiring<'a> {
    /// To the keeper, with the process leading a group of its own.
    Pipes { input: Vec<u8>, listener: &'a mut dyn Listener },
    /// To the keeper's own terminal, which only the keeper's group may read.
    Terminal,
}

/// An error means that nothing was started.
pub async fn supervise(
    keeper: &Keeper,
    phase: Phase,
    command: &mut Command,
    wiring: Wiring<'_>,
) -> io::Result<Supervised> {
    let mut child_exits = signal(SignalKind::child())?;
    let (mut stdout, mut stderr, mut listener) = match wiring {
        Wiring::Terminal => (None, None, None),
        Wiring::Pipes { input, listener } => {
            let ((mut stdin, child_stdin), (child_stdout, stdout), (child_stderr, stderr)) =
                (pipe::pipe()?, pipe::pipe()?, pipe::pipe()?);
            command.stdin(child_stdin.into_blocking_fd()?).process_group(0);
            command
                .stdout(child_stdout.into_blocking_fd()?)
                .stderr(child_stderr.into_blocking_fd()?);
            tokio::spawn(async move { stdin.write_all(&input).await });
            (Some(stdout), Some(stderr), Some(listener))
        }
    };
    let worker = command.envs(keeper.marker.variables()).spawn()?.id();
    // The command holds the child's ends of the pipes until they are replaced.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    tracing::info!(pid = worker, "the {phase} has started");
    keeper.control.observe(|seen| {
        seen.phase = Some(phase);
        seen.started_at.get_or_insert_with(Timestamp::now);
        if phase == Phase::Worker {
            seen.worker = process::identify(worker);
        }
    });

    let mut watch = Watch::new(keeper, phase, worker, listener.is_some());
    let mut hear = |channel, bytes: &[u8]| {
        listener.as_mut().map_or(Standing::Working, |it| it.hear(channel, bytes))
    };
    let mut buffer = vec![0; READ_BYTES];
    let exit = loop {
        let (channel, pipe) = tokio::select! {
            () = readable(&stdout) => (Channel::Stdout, &mut stdout),
            () = readable(&stderr) => (Channel::Stderr, &mut stderr),
            () = keeper.control.stop.cancelled(), if watch.kill_at.is_none() => {
                watch.terminate(Cause::Stop);
                continue;
            }
            _ = child_exits.recv() => match watch.reap() {
                Some(exit) => break exit,
                None => continue,
            },
            () = alarm(watch.next_alarm()) => match watch.on_alarm() {
                Some(exit) => break exit,
                None => continue,
            },
        };
        match pipe.as_ref().map(|pipe| pipe.try_read(&mut buffer)) {
            Some(Ok(length @ 1..)) => watch.on_standing(hear(channel, &buffer[..length])),
            Some(Err(cause)) if cause.kind() == io::ErrorKind::WouldBlock => {}
            _ => *pipe = None,
        }
        // A pipe that is never empty must not keep the link and the signals from their turn.
        tokio::task::yield_now().await;
    };
    for (channel, pipe) in [(Channel::Stdout, stdout), (Channel::Stderr, stderr)] {
        // Bounded, since a process outside the run may have been handed the pipe.
        for _ in 0..64 {
            let Some(Ok(length @ 1..)) = pipe.as_ref().map(|it| nix::unistd::read(it, &mut buffer))
            else {
                break;
            };
            hear(channel, &buffer[..length]);
        }
    }
    Ok(Supervised { exit, cause: watch.cause, stray_processes: watch.strays.len() })
}

async fn readable(pipe: &Option<pipe::Receiver>) {
    match pipe {
        Some(pipe) => drop(pipe.readable().await),
        None => std::future::pending().await,
    }
}

async fn alarm(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

impl<'a> Watch<'a> {
    fn new(keeper: &'a Keeper, phase: Phase, worker: u32, leads_group: bool) -> Self {
        let timeout = keeper.request.timeout_seconds.map(Duration::from_secs_f64);
        Self {
            keeper,
            phase,
            worker,
            leads_group,
            grace: Duration::from_secs_f64(keeper.request.grace_seconds),
            deadline: timeout.map(|timeout| Instant::now() + timeout),
            linger_until: None,
            kill_at: None,
            sweep_at: None,
            cause: None,
            exit: None,
            strays: HashSet::new(),
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        self.sweep_at.or_else(|| self.deadline.into_iter().chain(self.linger_until).min())
    }

    fn on_alarm(&mut self) -> Option<Exit> {
        if self.kill_at.is_none() {
            self.terminate(Cause::Timeout);
        }
        self.reap()
    }

    fn on_standing(&mut self, standing: Standing) {
        match standing {
            Standing::Working => self.linger_until = None,
            Standing::Settled => drop(self.linger_until.get_or_insert(Instant::now() + LINGER)),
            Standing::Disqualified => self.terminate(Cause::Disqualified),
        }
    }

    /// Finished work is not called stopped or timed out because its process was slow to exit.
    fn terminate(&mut self, cause: Cause) {
        if self.kill_at.is_none() {
            let cause = if self.linger_until.is_some() { Cause::Lingered } else { cause };
            tracing::info!(?cause, "sending TERM to the {}'s group", self.phase);
            self.cause = Some(cause);
            self.begin_ending();
            self.signal_group(Signal::SIGTERM);
            // A stopped process acts on TERM only once it is continued.
            self.signal_group(Signal::SIGCONT);
        }
    }

    fn begin_ending(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + self.grace);
            self.sweep_at = Some(Instant::now() + self.grace.min(SWEEP_PAUSE));
            self.keeper.control.observe(|seen| seen.phase = Some(Phase::Stopping));
        }
    }

    /// Until the worker is reaped, its id cannot be another group's.
    fn signal_group(&self, signal: Signal) {
        if self.exit.is_none() {
            let send = if self.leads_group { killpg } else { kill };
            let _ = send(Pid::from_raw(self.worker as i32), signal);
        }
    }

    /// The worker's exit, once no process is left.
    fn reap(&mut self) -> Option<Exit> {
        let reaped = self.keeper.tree.reap(self.worker);
        if let Some(exit) = reaped.exit.filter(|_| self.exit.is_none()) {
            tracing::info!("the {} has ended with {exit}", self.phase);
            self.exit = Some(exit);
        }
        if reaped.is_empty {
            return Some(self.exit.unwrap_or_default());
        }
        if self.exit.is_some() {
            self.begin_ending();
        }
        if let Some(kill_at) = self.kill_at {
            self.sweep(kill_at);
        }
        None
    }

    /// Tools run in groups and sessions of their own, which a signal to the worker's group misses.
    /// The worker gets the first chance to end them.
    fn sweep(&mut self, kill_at: Instant) {
        let now = Instant::now();
        let is_overdue = now >= kill_at;
        self.sweep_at =
            Some(if is_overdue { now + SWEEP_PAUSE } else { kill_at.min(now + SWEEP_PAUSE) });
        if self.exit.is_none() && !is_overdue {
            return;
        }
        let members = self.keeper.tree.members();
        if is_overdue {
            self.signal_group(Signal::SIGKILL);
        }
        for member in members {
            let (stray, is_worker) = (member.identity(), member.pid as u32 == self.worker);
            let is_new = !(is_worker && self.exit.is_none()) && self.strays.insert(stray.clone());
            if is_overdue {
                process::signal(&stray, Signal::SIGKILL);
            } else if is_new {
                process::terminate(&stray);
            }
        }
    }
}
