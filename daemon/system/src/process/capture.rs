//! Asks a short-lived program a question, within bounds of time and size.

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use std::{
    collections::BTreeSet,
    io,
    process::Stdio,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

const OUTPUT_BYTES: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Answer {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Kills the program's group on every way out, including a dropped future.
struct Group {
    child: Child,
    leader: Option<u32>,
}

impl Group {
    fn of(child: Child) -> Self {
        leaders().extend(child.id());
        Self { leader: child.id(), child }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        leaders().retain(|&leader| Some(leader) != self.leader);
        // There is an id only until the child is reaped, so it cannot be another's.
        self.child.id().into_iter().for_each(kill_group);
    }
}

/// Of the programs that are being asked now.
fn leaders() -> MutexGuard<'static, BTreeSet<u32>> {
    static LEADERS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill_group(leader: u32) {
    let _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
}

/// For a process that is about to exit without dropping its futures.
pub fn kill_all() {
    leaders().iter().copied().for_each(kill_group);
}

/// Runs `command` with `input` on its stdin, which stays open until `is_answered` by the output.
pub async fn ask(
    command: &mut Command,
    input: &[u8],
    is_answered: impl Fn(&[u8]) -> bool,
) -> io::Result<Answer> {
    ask_within(TIME_LIMIT, command, input, is_answered).await
}

pub async fn ask_within(
    limit: Duration,
    command: &mut Command,
    input: &[u8],
    is_answered: impl Fn(&[u8]) -> bool,
) -> io::Result<Answer> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut group = Group::of(command.spawn()?);
    let (mut stdin, mut stdout, mut stderr) =
        (group.child.stdin.take(), group.child.stdout.take(), group.child.stderr.take());
    let mut unsent = input;
    let (mut answer, mut complaints) = (Vec::new(), Vec::new());
    let collect = async {
        while stdout.is_some() || stderr.is_some() {
            if stdin.is_some() && unsent.is_empty() && is_answered(&answer) {
                stdin = None;
            }
            tokio::select! {
                // A program that exits without reading says why by its status.
                Some(written) = async { Some(stdin.as_mut()?.write(unsent).await) }, if !unsent.is_empty() => {
                    unsent = &unsent[written.unwrap_or(unsent.len())..];
                }
                read = read_more(&mut stdout, &mut answer) => read?,
                read = read_more(&mut stderr, &mut complaints) => read?,
            }
        }
        drop(stdin);
        group.child.wait().await
    };
    let status = tokio::time::timeout(limit, collect).await.map_err(|_| {
        io::Error::other(format!("it did not finish within {} seconds", limit.as_secs_f64()))
    })??;
    let stderr = String::from_utf8_lossy(&complaints).into_owned();
    Ok(Answer { succeeded: status.success(), stdout: answer, stderr })
}

/// Never completes on a closed pipe.
async fn read_more(
    pipe: &mut Option<impl AsyncRead + Unpin>,
    into: &mut Vec<u8>,
) -> io::Result<()> {
    let Some(open) = pipe else { return std::future::pending().await };
    into.reserve(8 << 10);
    if open.read_buf(into).await? == 0 {
        *pipe = None;
    }
    if into.len() > OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed over {} MiB", OUTPUT_BYTES >> 20)));
    }
    Ok(())
}
