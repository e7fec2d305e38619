//! Reads what a run has written: its logs and its report.

use crate::run::{Supervisor, state::folder::RunDir, validate};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, limits,
    run::{LogPage, Logs, Report},
    status::Status,
};
use cwctl_system::{blocking, capped_log, input, utf8::whole_characters};
use std::{io::Read, sync::Arc};
use tokio::time::{Instant, sleep_until};

const PAGE_BYTES: u64 = 256 << 10;
const REPORT_BYTES: u64 = 4 << 20;

impl Supervisor {
    pub async fn logs(self: &Arc<Self>, logs: Logs) -> Result<LogPage> {
        let patience = validate::seconds(
            "timeoutSeconds",
            logs.timeout_seconds.unwrap_or(0.0),
            limits::WAIT_SECONDS,
        )?;
        let deadline = Instant::now() + patience;
        let found = self.find(logs.run).await?;
        let run = require_folder(&found.status)?.id.clone();
        let (stream, cursor) = (logs.stream.unwrap_or_default(), logs.cursor.unwrap_or(0));
        // It closes when the run ends.
        let mut output = self.attended().get(&run).map(|it| it.output.subscribe());
        loop {
            // The state is read first: what an ended run wrote is all there by now.
            let record = self.record(&run)?;
            let has_ended = record.status.state.has_ended();
            let run_dir = found.status.run_dir.clone();
            let page = blocking(move || {
                capped_log::read(&RunDir(&run_dir).log(stream), cursor, PAGE_BYTES)
            });
            let mut page = page
                .await
                .map_err(|cause| Error::io("read the run folder", &found.status.run_dir, &cause))?;
            if page.bytes.len() as u64 == PAGE_BYTES || !(has_ended || page.more) {
                page.bytes.truncate(whole_characters(&page.bytes));
            }
            let page = build!(LogPage {
                text: String::from_utf8_lossy(&page.bytes).into_owned(),
                cursor: page.start + page.bytes.len() as u64,
                dropped_bytes: page.start - cursor,
                more: page.more,
                ended: has_ended && !page.more,
                status: (has_ended && !page.more).then(|| record.status.clone()),
            });
            let Some(output) = output.as_mut().filter(|_| page.cursor == cursor && !page.ended)
            else {
                return Ok(page);
            };
            self.attended().get(&run).inspect(|it| it.followed.send_replace(()));
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return Ok(page),
                _ = output.changed() => {}
            }
        }
    }

    pub async fn report(self: &Arc<Self>, reference: String) -> Result<Report> {
        let record = self.find(reference).await?;
        blocking(move || read_report(&record.status)).await
    }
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
        let cause = status.failure.as_ref().map(|it| format!(" ({}: {})", it.kind, it.message));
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
