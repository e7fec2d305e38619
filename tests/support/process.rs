//! Looks at processes from outside the product.

use super::read;
use nix::{sys::signal::Signal, unistd::Pid};
use std::{fs, path::Path};

pub fn is_alive(pid: impl ToString) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.to_string().trim()));
    stat.is_ok_and(|stat| !stat.rsplit(") ").next().unwrap().starts_with('Z'))
}

pub fn signal(pid: impl ToString, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid.to_string().trim().parse().unwrap()), signal).unwrap();
}

/// A line of `/proc/PID/status`, such as `VmHWM`, as a number.
pub fn figure(pid: impl ToString, name: &str) -> u64 {
    let status = read(format!("/proc/{}/status", pid.to_string()));
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    value.trim().trim_end_matches(" kB").parse().unwrap()
}

/// The living processes whose environment names this folder or one in it, with their command lines.
pub fn started_in(folder: &Path) -> Vec<(i32, String)> {
    let marks = ["HOME", "CWCTL_ROOT", "CWCTL_RUN_ROOT"]
        .map(|name| format!("{name}={}/", folder.components().as_path().display()));
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    let ours = pids.filter_map(|pid: i32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let mut variables = environment.split(|&byte| byte == 0);
        variables
            .find(|variable| marks.iter().any(|mark| variable.starts_with(mark.as_bytes())))?;
        Some((pid, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?.replace('\0', " ")))
    });
    ours.collect()
}

pub fn await_exit(pid: impl ToString) {
    use rustix::{event, process};
    let pid = process::Pid::from_raw(pid.to_string().trim().parse().unwrap()).unwrap();
    let Ok(handle) = process::pidfd_open(pid, process::PidfdFlags::empty()) else { return };
    let patience = super::PATIENCE.try_into().unwrap();
    let poll =
        || event::poll(&mut [event::PollFd::new(&handle, event::PollFlags::IN)], Some(&patience));
    assert_eq!(rustix::io::retry_on_intr(poll), Ok(1), "process {pid:?} does not exit");
}

/// Returns once it is dead.
pub fn kill(pid: impl ToString) {
    signal(pid.to_string(), Signal::SIGKILL);
    await_exit(pid);
}
