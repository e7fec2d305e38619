//! What the calls on boards and on handoffs do alike.

use super::stop::stop_runs;
use crate::{
    daemon::Daemon,
    views::jobs::{JobQuery, JobView, settled},
};
use cwctl_core::{
    Command, Reply,
    environment::Submitter,
    job::{Job, JobCommand, Repeats, Resumption},
    run::Run,
};
use cwctl_protocol::Result;
use std::sync::Arc;

/// Returns once the job has made the moves that follow at once.
pub async fn change_job(daemon: &Daemon, job: &Arc<Job>, command: JobCommand) -> Result<JobView> {
    daemon.engine.send(Command::Job(job.id.clone(), command)).await?;
    settled(&daemon.reader, job).await
}

/// Returns the new job, or the live one that it turns out to repeat.
pub async fn open_job(
    daemon: &Daemon,
    job: Job,
    repeats: Repeats,
    submitter: Submitter,
) -> Result<Arc<Job>> {
    let stored = daemon.vault.store(submitter).await;
    let id = job.id.clone();
    let command = JobCommand::Open { job: Box::new(job), environment: stored.reference(), repeats };
    match daemon.engine.send(Command::Job(id.clone(), command)).await? {
        Reply::Job(opened) => daemon.view().job(&opened),
        _ => daemon.view().job(&id),
    }
}

/// Answers a call that was made before. Its first try may have died with the daemon, and this one
/// brings the environment that was lost.
pub async fn rejoin_job(
    daemon: &Daemon,
    first: &Arc<Job>,
    submitter: Submitter,
) -> Result<JobView> {
    let stored = daemon.vault.store(submitter).await;
    change_job(daemon, first, JobCommand::Rejoin(stored.reference())).await
}

pub async fn resume_job(
    daemon: &Daemon,
    job: &Arc<Job>,
    resumption: Resumption,
    submitter: Submitter,
) -> Result<JobView> {
    let stored = daemon.vault.store(submitter).await;
    change_job(daemon, job, JobCommand::Resume(resumption, stored.reference())).await
}

pub async fn stop_job(daemon: &Daemon, query: JobQuery) -> Result<JobView> {
    let job = query.find(&daemon.reader).await?;
    let is_own = |run: &Run| run.status.part_of.as_ref() == Some(&job.id);
    stop_runs(daemon, Command::Job(job.id.clone(), JobCommand::Stop), is_own).await?;
    settled(&daemon.reader, &job).await
}
