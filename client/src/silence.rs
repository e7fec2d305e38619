//! Tells a daemon that is slow from one that will not answer.

use cwctl_protocol::{Error, ErrorKind, endpoint, status::Process};
use std::{fs, path::Path, time::Duration};
use tokio::time::sleep;

/// A daemon that is starting, or whose machine is busy, may take this many seconds over an answer.
const PATIENCE_SECONDS: u64 = 30;

/// Completes once it is clear that an answer which is due now will not come.
pub async fn given_up(root: &Path) -> Error {
    let silent = |problem: String, hint: String| Error::new(ErrorKind::DaemonSilent, problem, hint);
    for _ in 0..PATIENCE_SECONDS {
        sleep(Duration::from_secs(1)).await;
        if let Some(pid) = daemon_pid(root).filter(|&pid| is_suspended(pid)) {
            let problem =
                format!("the daemon, process {pid}, is suspended by a signal or a debugger");
            return silent(
                problem,
                format!("`kill -CONT {pid}` wakes it. Its runs go on meanwhile."),
            );
        }
    }
    let process = daemon_pid(root).map_or("its process".to_owned(), |pid| format!("process {pid}"));
    let problem = format!("the daemon has not answered for {PATIENCE_SECONDS} seconds");
    silent(problem, format!("End {process}. Its runs go on, and any command starts a new daemon."))
}

fn daemon_pid(root: &Path) -> Option<i32> {
    let holder: Process = serde_json::from_slice(&fs::read(endpoint::lock(root)).ok()?).ok()?;
    Some(holder.pid)
}

/// Only Linux says so in a file.
fn is_suspended(pid: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:\tT") || line.starts_with("State:\tt"))
}
