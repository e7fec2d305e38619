//! Runs one process until nothing that descends from it is left.

use super::{Conclusion, Keeper, inlet::Outlet, watch::Watch};
use cwctl_core::run::Ending;
use cwctl_protocol::status::{Exit, Phase};
use cwctl_system::process;
use jiff::Timestamp;
use rustix::buffer::spare_capacity;
use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};
use tokio::{
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Working,
    /// It waits for a tool, so its silence is not the model's.
    InTool,
    /// It waits for the user, so no clock counts.
    Asking,
    /// It is between two steps, and the user wants its conversation.
    Yielding,
    /// The user wants its conversation, and it has no tool under way that it has told of.
    MayYield,
    OverBudget,
    /// The work is done, and the process should exit by itself.
    Settled,
    /// The work must not go on.
    Disqualified,
}

pub trait Listener {
    fn hear(&mut self, channel: Channel, bytes: &[u8]) -> Activity;

    /// Whether stderr is to come through stdout. Only one pipe keeps the order of the two.
    fn joins_channels(&self) -> bool {
        false
    }

    /// The daemon's orders have changed.
    fn heed(&mut self) -> Activity {
        Activity::Working
    }

    /// Whether the process was asked to end by itself.
    fn ask_to_end(&mut self) -> bool {
        false
    }

    fn note_slow_tool(&mut self) {}

    /// How much of the timeout earlier starts of the process have used.
    fn time_used(&self) -> Duration {
        Duration::ZERO
    }
}

/// For a process whose output goes to the terminal.
struct Deaf;

impl Listener for Deaf {
    fn hear(&mut self, _: Channel, _: &[u8]) -> Activity {
        Activity::Working
    }
}

/// Why the keeper ended the worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Stop,
    Timeout,
    Idle,
    Budget,
    Disqualified,
    /// It is to be started again once the user has left its conversation.
    Yield,
    /// Its work was done, and it did not exit.
    Lingered,
}

pub struct Supervised {
    pub exit: Exit,
    /// None if the worker exited by itself.
    pub cause: Option<Cause>,
    pub stray_processes: usize,
    /// How much of the timeout is used now.
    pub time_used: Duration,
}

impl Supervised {
    pub fn conclude(&self, ending: Ending) -> Conclusion {
        Conclusion { exit: Some(self.exit), stray_processes: self.stray_processes, ..ending.into() }
    }
}

/// Where a process's standard streams lead.
pub enum Wiring<'a> {
    /// To the keeper, with the process leading a group of its own.
    Pipes { input: Outlet, listener: &'a mut dyn Listener },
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
    let mut deaf = Deaf;
    let (mut stdout, mut stderr, listener): (_, _, &mut dyn Listener) = match wiring {
        Wiring::Terminal => (None, None, &mut deaf),
        Wiring::Pipes { input, listener } => {
            let ((stdin, child_stdin), (child_stdout, stdout)) = (pipe::pipe()?, pipe::pipe()?);
            let child_stdout = child_stdout.into_blocking_fd()?;
            let (child_stderr, stderr) = if listener.joins_channels() {
                (child_stdout.try_clone()?, None)
            } else {
                let (child_stderr, stderr) = pipe::pipe()?;
                (child_stderr.into_blocking_fd()?, Some(stderr))
            };
            command.stdin(child_stdin.into_blocking_fd()?).process_group(0);
            command.stdout(child_stdout).stderr(child_stderr);
            let control = keeper.control.clone();
            input.connect(stdin, move |id, refusal| control.receipt(id, refusal)).await?;
            (Some(stdout), stderr, listener)
        }
    };
    let spawned = command.envs(keeper.marker.variables()).spawn();
    // The system gives the same error for a missing folder as for a missing program.
    let worker = match (spawned, command.get_current_dir()) {
        (Err(cause), Some(folder)) if !folder.is_dir() => {
            let problem = format!("its folder {} is gone", folder.display());
            return Err(io::Error::new(cause.kind(), problem));
        }
        (spawned, _) => spawned?.id(),
    };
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

    let mut watch = Watch::new(keeper, phase, worker, stdout.is_some(), listener);
    let mut orders = keeper.control.watch_orders();
    orders.mark_changed();
    // Left untouched, it costs a quiet run no memory.
    let mut buffer = Vec::with_capacity(READ_BYTES);
    let exit = loop {
        let (channel, pipe) = tokio::select! {
            () = readable(&stdout) => (Channel::Stdout, &mut stdout),
            () = readable(&stderr) => (Channel::Stderr, &mut stderr),
            () = keeper.control.stop.cancelled(), if watch.kill_at.is_none() => {
                drain([&stdout, &stderr], &mut buffer, |channel, bytes| watch.on_output(channel, bytes));
                match watch.on_stop() {
                    Some(exit) => break exit,
                    None => continue,
                }
            }
            _ = orders.changed() => {
                let activity = watch.listener.heed();
                watch.on_activity(activity);
                continue;
            }
            _ = child_exits.recv() => match watch.reap() {
                Some(exit) => break exit,
                None => continue,
            },
            () = alarm(watch.next_alarm()) => {
                drain([&stdout, &stderr], &mut buffer, |channel, bytes| watch.on_output(channel, bytes));
                match watch.on_alarm() {
                    Some(exit) => break exit,
                    None => continue,
                }
            }
        };
        buffer.clear();
        match pipe.as_ref().map(|pipe| pipe.try_read_buf(&mut buffer)) {
            Some(Ok(1..)) => watch.on_output(channel, &buffer),
            Some(Err(cause)) if cause.kind() == io::ErrorKind::WouldBlock => {}
            _ => *pipe = None,
        }
        // A pipe that is never empty must not keep the link and the signals from their turn.
        tokio::task::yield_now().await;
    };
    drain([&stdout, &stderr], &mut buffer, |channel, bytes| {
        watch.listener.hear(channel, bytes);
    });
    Ok(Supervised {
        exit,
        cause: watch.cause,
        stray_processes: watch.strays.len(),
        time_used: watch.time_used(),
    })
}

/// Reads what has been written already, so that a keeper that woke late judges by all of it.
fn drain(
    pipes: [&Option<pipe::Receiver>; 2],
    buffer: &mut Vec<u8>,
    mut hear: impl FnMut(Channel, &[u8]),
) {
    for (channel, pipe) in [Channel::Stdout, Channel::Stderr].into_iter().zip(pipes) {
        // Bounded, since its writer may go on.
        for _ in 0..64 {
            buffer.clear();
            let Some(Ok(1..)) =
                pipe.as_ref().map(|pipe| rustix::io::read(pipe, spare_capacity(buffer)))
            else {
                break;
            };
            hear(channel, buffer);
        }
    }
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
