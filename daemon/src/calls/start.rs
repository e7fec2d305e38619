//! `run.start`, `run.exec` and `run.retry`.

use crate::{
    admission::submit,
    daemon::Daemon,
    specs::{command::draft_command, fork::draft_worker, idempotency, retry::draft_retry},
    validate,
    views::runs::{ending_of, find_run, status_after_launch},
};
use cwctl_core::environment::Submitter;
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{
    Result, build,
    exec::{Exec, Executed},
    limits,
    review::Retry,
    run::{Start, Stream},
    status::Status,
};
use cwctl_system::{blocking, capped_log};
use std::sync::Arc;
use tokio::time::{Instant, timeout_at};

const INLINE_BYTES: u64 = 256 << 10;

pub async fn start_worker(
    daemon: &Arc<Daemon>,
    call: Start,
    submitter: Submitter,
) -> Result<Status> {
    let idempotency = idempotency(call.idempotency_key.as_deref(), &call)?;
    let run = submit(daemon, idempotency, submitter, |view, submitter| {
        draft_worker(view, call, submitter)
    })
    .await?;
    status_after_launch(&daemon.reader, &run).await
}

pub async fn retry_run(daemon: &Arc<Daemon>, call: Retry, submitter: Submitter) -> Result<Status> {
    let idempotency = idempotency(call.idempotency_key.as_deref(), &call)?;
    let last = find_run(&daemon.reader, call.run.clone()).await?;
    let run = submit(daemon, idempotency, submitter, move |view, submitter| {
        draft_retry(view, &last, call, submitter)
    })
    .await?;
    status_after_launch(&daemon.reader, &run).await
}

pub async fn exec_command(
    daemon: &Arc<Daemon>,
    mut call: Exec,
    submitter: Submitter,
) -> Result<Executed> {
    let deadline = match call.detach_after_seconds.take() {
        Some(seconds) => Some(
            Instant::now()
                + validate::seconds("detachAfterSeconds", seconds, limits::WAIT_SECONDS)?,
        ),
        None => None,
    };
    let idempotency = idempotency(call.idempotency_key.as_deref(), &call)?;
    let run = submit(daemon, idempotency, submitter, move |view, submitter| {
        draft_command(view, &call, submitter)
    })
    .await?;
    let Some(deadline) = deadline else {
        return Ok(build!(Executed { status: status_after_launch(&daemon.reader, &run).await? }));
    };
    let _ = timeout_at(deadline, ending_of(&daemon.reader, &run)).await;
    let status = daemon.view().run(&run)?.status.clone();
    let log = status.state.has_ended().then(|| RunDir(&status.run_dir).log(Stream::Transcript));
    let output =
        blocking(move || log.map(|log| capped_log::tail(&log, INLINE_BYTES).unwrap_or_default()))
            .await;
    Ok(build!(Executed { status, output }))
}
