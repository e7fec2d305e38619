//! Asks a short-lived program a question, within bounds of time and size.

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use std::{io, process::Stdio, time::Duration};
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
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be another's.
        if let Some(leader) = self.0.id() {
            let _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
        }
    }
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
    let mut group = Group(command.spawn()?);
    let (mut stdin, mut stdout, mut stderr) =
        (group.0.stdin.take(), group.0.stdout.take(), group.0.stderr.take());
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
        group.0.wait().await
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
