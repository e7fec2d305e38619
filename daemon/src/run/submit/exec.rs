//! `run.exec`: any program, as a run.

use super::start::{self, Examined};
use crate::run::{
    Submitter, Supervisor,
    state::{
        folder::RunDir,
        request::{CommandRequest, Work},
    },
    validate,
};
use cwctl_protocol::{
    Error, Result, build,
    exec::{Exec, Executed},
    limits,
    run::Stream,
    status::{Isolation, Mode},
    text::excerpt,
};
use cwctl_system::{blocking, capped_log, input};
use std::{path::Path, sync::Arc};
use tokio::time::{Instant, timeout_at};

const INLINE_BYTES: u64 = 256 << 10;

impl Supervisor {
    pub async fn exec(self: &Arc<Self>, mut exec: Exec, caller: Option<i32>) -> Result<Executed> {
        let (sent, began) = (exec.env.take(), Instant::now());
        let patience = exec.detach_after_seconds.take();
        let patience = patience
            .map(|it| validate::seconds("detachAfterSeconds", it, limits::WAIT_SECONDS))
            .transpose()?;
        let idempotency = start::idempotency(exec.idempotency_key.as_deref(), &exec)?;
        let run = self
            .submit(idempotency, sent, caller, move |this, submitter| {
                this.examine_exec(&exec, submitter)
            })
            .await?;
        let Some(patience) = patience else {
            return Ok(build!(Executed { status: self.status_after_launch(&run).await? }));
        };
        let end = self.status_when(&run, |it| it.status.state.has_ended());
        self.leaving.run_until_cancelled(timeout_at(began + patience, end)).await;
        let status = self.record(&run)?.status.clone();
        let log = status.state.has_ended().then(|| RunDir(&status.run_dir).log(Stream::Transcript));
        let output = blocking(move || {
            log.map(|log| capped_log::tail(&log, INLINE_BYTES).unwrap_or_default())
        })
        .await;
        Ok(build!(Executed { status, output }))
    }

    /// Blocks.
    pub(in crate::run) fn examine_exec(
        &self,
        exec: &Exec,
        submitter: &Submitter,
    ) -> Result<Examined> {
        validate::command_line(&exec.command, "-- cargo test")?;
        exec.notify_on.as_deref().map(validate::pattern).transpose()?;
        let cwd = exec
            .cwd
            .as_ref()
            .ok_or_else(|| Error::invalid("no `cwd` was given", "Name the folder to run it in."))?;
        let writes = exec.write || exec.isolation == Some(Isolation::Worktree);
        for (field, is_given) in [("queue", exec.queue), ("ownedFiles", exec.owned_files.is_some())]
        {
            if is_given && !writes {
                return Err(Error::invalid(
                    format!("`{field}` means nothing without `write`"),
                    "Add --write, or leave it out.",
                ));
            }
        }
        let command = match exec.shell {
            true => vec!["/bin/sh".to_owned(), "-c".to_owned(), exec.command.join(" ")],
            false => exec.command.clone(),
        };
        let mut options = exec.options();
        options.task_id.get_or_insert_with(|| {
            let program =
                exec.command[0].split_whitespace().next().and_then(|it| Path::new(it).file_name());
            excerpt(&program.map_or("command".into(), |name| name.to_string_lossy()), 40)
        });
        let work = Work::Command(CommandRequest {
            command,
            notify_on: exec.notify_on.clone(),
            close_stdin: exec.close_stdin,
        });
        let mode = if writes { Mode::Write } else { Mode::ReadOnly };
        self.examine_options(
            &options,
            input::folder("the cwd", cwd)?,
            ("command", mode),
            work,
            submitter,
        )
    }
}
