//! The process table on Linux: `/proc`, pidfds and subreapers.

use super::{Entry, readiness};
use cwctl_protocol::{Environment, status::Process};
use nix::{sys::signal::Signal, unistd::Pid};
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};
use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::OwnedFd,
    path::PathBuf,
};
use tokio::io::Interest;

/// A subreaper inherits every orphan below it, so having no child proves having no descendant.
pub const ADOPTS_ORPHANS: bool = true;

pub fn become_keeper() -> io::Result<()> {
    // Started through /proc/self/exe, it would be listed as "exe".
    nix::sys::prctl::set_name(c"cwctl-keeper")?;
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// This link leads to the running binary even after an upgrade has replaced its file.
pub fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

pub fn pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// These files claim to be empty, so `fs::read` would take them a few bytes at a time.
fn read(pid: i32, name: &str) -> Option<Vec<u8>> {
    let (file, mut content) =
        (File::open(format!("/proc/{pid}/{name}")).ok()?, Vec::with_capacity(8192));
    file.take(u64::MAX).read_to_end(&mut content).ok().map(|_| content)
}

pub fn lookup(pid: i32) -> Option<Entry> {
    let stat = read(pid, "stat")?;
    let stat = String::from_utf8_lossy(&stat);
    // The name may itself hold spaces and parentheses.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let (state, threads) = (*fields.first()?, *fields.get(17)?);
    Some(Entry {
        pid,
        parent: fields.get(1)?.parse().ok()?,
        name: name.to_owned(),
        start_time: fields.get(19)?.parse().ok()?,
        // A process whose main thread has exited shows as Z while its other threads run.
        is_zombie: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
    })
}

/// Those of the variables that a process started with whose `NAME=value` is wanted.
pub fn variables(pid: i32, is_wanted: fn(&&[u8]) -> bool) -> Option<Environment> {
    let block = read(pid, "environ")?;
    Some(super::parse_environment(block.split(|&byte| byte == 0).filter(is_wanted)))
}

pub fn working_directory(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn umask(pid: i32) -> Option<u16> {
    let status = read(pid, "status")?;
    let status = String::from_utf8_lossy(&status);
    u16::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Umask:"))?.trim(), 8).ok()
}

/// The identity is checked after the descriptor is open, so that the two cannot differ.
fn pin(process: &Process) -> io::Result<OwnedFd> {
    let pid = rustix::process::Pid::from_raw(process.pid.max(0)).ok_or(io::ErrorKind::NotFound)?;
    let descriptor = pidfd_open(pid, PidfdFlags::empty())?;
    super::find(process).ok_or(io::ErrorKind::NotFound)?;
    Ok(descriptor)
}

/// Whether the signal was sent.
pub fn signal(process: &Process, signal: Signal) -> bool {
    match (pin(process), rustix::process::Signal::from_named_raw(signal as i32)) {
        (Ok(descriptor), Some(signal)) => pidfd_send_signal(descriptor, signal).is_ok(),
        // Old kernels and strict containers have no pidfds.
        _ => {
            super::find(process).is_some()
                && nix::sys::signal::kill(Pid::from_raw(process.pid), signal).is_ok()
        }
    }
}

/// Completes when the process has exited. An error means that it lives but cannot be watched.
pub async fn exited(process: &Process) -> io::Result<()> {
    match pin(process) {
        Ok(pinned) => readiness::watch(pinned, Interest::READABLE)?.readable().await.map(drop),
        Err(cause) => super::find(process).map_or(Ok(()), |_| Err(cause)),
    }
}

/// By the wall clock, through a suspend or a change of the time.
pub async fn sleep_until(time: jiff::Timestamp) {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    };
    let alarm = async || -> io::Result<()> {
        let timer = timerfd_create(
            TimerfdClockId::Realtime,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        let it_value =
            Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
        timerfd_settime(
            &timer,
            TimerfdTimerFlags::ABSTIME,
            &Itimerspec { it_interval: Timespec::default(), it_value },
        )?;
        readiness::watch(timer, Interest::READABLE)?.readable().await.map(drop)
    };
    if alarm().await.is_err() {
        super::doze_towards(time).await;
    }
}
