//! Reads what a run has written: its logs and its report.

use super::{
    Reader,
    runs::{find_run, status_when},
};
use crate::{effects::keepers::Keepers, validate};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    run::{LogPage, Logs, Report, Stream},
    status::Status,
};
use cwctl_system::{blocking, capped_log, input, utf8::whole_characters};
use std::io::Read;
use tokio::time::Instant;

const PAGE_BYTES: u64 = 256 << 10;
const REPORT_BYTES: u64 = 4 << 20;

/// `keepers` says when a log has grown.
pub async fn read_logs(reader: &Reader, keepers: &Keepers, call: Logs) -> Result<LogPage> {
    let patience = validate::wait_seconds(call.timeout_seconds.unwrap_or(0.0))?;
    let deadline = Instant::now() + patience;
    let found = find_run(reader, call.run).await?;
    let repeat = found.status.check.as_ref().and_then(|check| check.run.as_ref());
    let repeat = repeat
        .filter(|_| call.stream == Some(Stream::Check))
        .and_then(|run| reader.view().run(run).ok());
    let run_dir = &require_folder(&repeat.as_ref().unwrap_or(&found).status)?.run_dir;
    let (stream, cursor) = (call.stream.unwrap_or_default(), call.cursor.unwrap_or(0));
    loop {
        let output = keepers.watch_output(found.id());
        // The state is read first: all that an ended run wrote is there by now.
        let run = reader.view().run(found.id())?;
        let log = RunDir(run_dir).log(stream);
        let page = blocking(move || capped_log::read(&log, cursor, PAGE_BYTES)).await;
        let mut page = page.map_err(|cause| Error::io("read the run folder", run_dir, &cause))?;
        let is_last = run.has_ended() && !page.more;
        if page.bytes.len() as u64 == PAGE_BYTES || !(run.has_ended() || page.more) {
            page.bytes.truncate(whole_characters(&page.bytes));
        }
        let page = build!(LogPage {
            text: String::from_utf8_lossy(&page.bytes).into_owned(),
            cursor: page.start + page.bytes.len() as u64,
            dropped_bytes: page.start - cursor,
            more: page.more,
            ended: is_last,
            status: is_last.then(|| run.status.clone()),
        });
        if page.cursor != cursor || page.ended {
            return Ok(page);
        }
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => return Ok(page),
            Some(()) = async { output?.grown().await } => {}
            _ = status_when(reader, found.id(), |now| now.version() != run.version()) => {}
        }
    }
}

pub async fn run_report(reader: &Reader, reference: String) -> Result<Report> {
    let run = find_run(reader, reference).await?;
    blocking(move || read_report(&run.status)).await
}

fn require_folder(status: &Status) -> Result<&Status> {
    if status.run_dir.exists() {
        return Ok(status);
    }
    Err(Error::new(
        ErrorKind::NotFound,
        format!("the folder of run {}, {}, is gone", status.id, status.run_dir.display()),
        format!(
            "If it was moved, name it in place of the id. `cwctl status {}` still works.",
            status.id
        ),
    ))
}

fn read_report(status: &Status) -> Result<Report> {
    let Status { id, state, .. } = status;
    if !state.has_ended() {
        let hint =
            format!("Wait for it with `cwctl wait {id}`, or follow it with `cwctl logs -f {id}`.");
        let problem = format!("run {id} is {state}, and has no report yet");
        return Err(Error::new(ErrorKind::WrongState, problem, hint));
    }
    let path = RunDir(&require_folder(status)?.run_dir).report();
    let mut bytes = Vec::new();
    if path.exists() {
        let file = input::open("the report", &path)?;
        let read = file.take(REPORT_BYTES).read_to_end(&mut bytes);
        read.map_err(|cause| Error::io("read the report", &path, &cause))?;
    }
    if bytes.is_empty() {
        let cause = status
            .failure
            .as_ref()
            .map(|failure| format!(" ({}: {})", failure.kind, failure.message));
        let problem =
            format!("run {id} left no report: it is {state}{}", cause.unwrap_or_default());
        return Err(Error::new(ErrorKind::NotFound, problem, format!("See `cwctl logs {id}`.")));
    }
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if bytes.len() as u64 == REPORT_BYTES {
        text += &format!("\n[cut here; the whole report is {}]\n", path.display());
    }
    Ok(build!(Report { run: id.clone(), state: *state, claim: status.claim, path, text }))
}
