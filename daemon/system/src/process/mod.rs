//! Processes: who they are, who descends from whom, and how to signal the right one.

pub mod capture;
pub mod exchange;
pub mod lock;
pub mod marker;
pub mod memory;
pub mod open_files;
pub mod readiness;
pub mod tree;
pub mod tuning;

#[cfg(target_os = "linux")]
mod mounts;
mod search;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

#[cfg(target_os = "linux")]
pub use mounts::set_mount_read_only;
pub use search::{binary_on_path, is_executable, on_path};
pub use system::{exited, own_executable, signal, sleep_until, umask, working_directory};

use cwctl_protocol::{Environment, build, status::Process};
use nix::sys::signal::Signal;
use std::{ffi::OsString, os::unix::ffi::OsStringExt, sync::LazyLock, time::Duration};

pub static BOOT_ID: LazyLock<String> = LazyLock::new(system::boot_id);

/// One row of the process table.
#[derive(Clone, Debug)]
pub struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    start_time: u64,
    /// It has exited, and only waits to be reaped.
    pub is_zombie: bool,
}

impl Entry {
    pub fn identity(&self) -> Process {
        build!(Process { pid: self.pid, start_time: self.start_time, boot_id: BOOT_ID.clone() })
    }
}

pub fn identify(pid: u32) -> Option<Process> {
    Some(system::lookup(pid.try_into().ok()?)?.identity())
}

/// The environment that a process started with.
pub fn environment(pid: i32) -> Option<Environment> {
    system::variables(pid, |_| true)
}

pub fn is_from_earlier_boot(process: &Process) -> bool {
    process.boot_id != *BOOT_ID
}

/// The table's row for this very process, not for another that was given its id.
pub fn find(process: &Process) -> Option<Entry> {
    system::lookup(process.pid).filter(|entry| entry.identity() == *process)
}

/// A stopped process acts on TERM only once it is continued.
pub fn terminate(process: &Process) {
    signal(process, Signal::SIGTERM);
    signal(process, Signal::SIGCONT);
}

/// A process, then its parent, and so on up. Each is looked up only when it is asked for.
pub fn lineage(pid: i32) -> impl Iterator<Item = Entry> {
    let mut next = Some((pid, u64::MAX));
    std::iter::from_fn(move || {
        let (pid, birth_of_child) = next.take()?;
        // A parent that is younger than its child is a stranger with the dead parent's id.
        let entry = system::lookup(pid).filter(|entry| entry.start_time <= birth_of_child)?;
        next = (entry.parent != pid).then_some((entry.parent, entry.start_time));
        Some(entry)
    })
}

/// Closes what the daemon's starter left open, which would else be held for as long as it runs.
/// Call it before opening anything.
pub fn close_inherited_descriptors() {
    let open: Vec<i32> = std::fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

/// The runtime's clock stands still in a suspend, so the caller has to look again now and then.
async fn doze_towards(time: jiff::Timestamp) {
    let left: Duration = time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default();
    tokio::time::sleep(left.min(Duration::from_secs(30))).await;
}

fn parse_environment<'a>(variables: impl Iterator<Item = &'a [u8]>) -> Environment {
    let owned = |bytes: &[u8]| OsString::from_vec(bytes.to_vec());
    let pairs = variables.filter_map(|variable| {
        let equals = memchr::memchr(b'=', variable).filter(|&equals| equals > 0)?;
        Some((owned(&variable[..equals]), owned(&variable[equals + 1..])))
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{os::unix::process::ExitStatusExt, process::Command, process::Stdio};

    #[test]
    fn a_recorded_id_that_now_belongs_to_another_process_is_never_signalled() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let _stdin = child.stdin.take();
        let identity = identify(child.id()).unwrap();
        let (mut earlier, mut other_boot) = (identity.clone(), identity.clone());
        earlier.start_time -= 1;
        other_boot.boot_id.push('x');
        assert!(!signal(&earlier, Signal::SIGKILL));
        assert!(!signal(&other_boot, Signal::SIGKILL));
        assert!(signal(&identity, Signal::SIGTERM));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    }
}
