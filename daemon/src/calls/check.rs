//! `run.check`, and the same check for work that is accepted after it was edited by hand.

use super::recover::recover_own_runs;
use crate::{
    admission::submit,
    daemon::Daemon,
    specs::check::draft_recheck,
    views::{
        View,
        runs::{ending_of, find_run},
    },
};
use cwctl_core::{environment::Submitter, run::Examination};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, evidence::CheckAgain, status::Status};
use std::sync::Arc;

/// Returns the status of the attempt, whose `check` has the result.
pub async fn check_run(
    daemon: &Arc<Daemon>,
    call: CheckAgain,
    submitter: Submitter,
) -> Result<Status> {
    recover_own_runs(daemon, &submitter).await?;
    let id = find_run(&daemon.reader, call.run).await?.id().clone();
    check_again(daemon, Examination::Check(id), submitter).await
}

/// A call that a dying daemon cut off may have left a check going.
pub async fn await_check(daemon: &Daemon, id: &RunId) -> Result<()> {
    let going = daemon
        .view()
        .active_runs()
        .find(|run| run.rechecks() == Some(id))
        .map(|run| run.id().clone());
    match going {
        Some(check) => ending_of(&daemon.reader, &check).await.map(drop),
        None => Ok(()),
    }
}

pub async fn check_again(
    daemon: &Arc<Daemon>,
    examination: Examination,
    submitter: Submitter,
) -> Result<Status> {
    let id = &examination.attempt().clone();
    await_check(daemon, id).await?;
    let draft_run =
        move |view: &View, submitter: &Submitter| draft_recheck(view, examination, submitter);
    let check =
        ending_of(&daemon.reader, &submit(daemon, None, submitter, draft_run).await?).await?;
    if check.check.as_ref().is_some_and(|check| check.passed.is_some()) {
        return Ok(daemon.view().run(id)?.status.clone());
    }
    let cause = check.failure.map_or(format!("it is {}", check.state), |failure| failure.message);
    let hint = format!("See `cwctl status {}`, and give the command again.", check.id);
    Err(Error::new(
        ErrorKind::WrongState,
        format!("the check of run {id} did not run: {cause}"),
        hint,
    ))
}
