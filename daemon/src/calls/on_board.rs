//! What follows the user's acceptance of a board's task.

use super::{
    integrate::{await_merge_queue, integrate, require_passed},
    job::change_job,
};
use crate::{
    daemon::Daemon,
    views::jobs::{JobView, job_when},
};
use cwctl_core::{
    environment::Submitter,
    job::{
        Job, JobCommand,
        merge_queue::{failed_merged_check, merged_check, why_waiting},
    },
};
use cwctl_protocol::{
    Error, Result, RunId, build,
    review::Integrate,
    status::{State as RunState, Status},
};
use std::sync::Arc;

/// The board makes that move itself, unless it is at rest.
pub async fn integrate_if_on_board(
    daemon: &Arc<Daemon>,
    id: &RunId,
    submitter: Submitter,
) -> Result<Status> {
    let run = daemon.view().run(id)?;
    let (Some(board), Some(part)) = (daemon.view().board_of(&run), &run.part) else {
        return Ok(run.status.clone());
    };
    await_losers(daemon, &board, &part.name).await?;
    let JobView { job, view, .. } = await_merge_queue(daemon, &board, id).await?;
    let status = view.run(id)?.status.clone();
    let is_waiting =
        job.task_with_part(&part.name).is_some_and(|task| why_waiting(&job, task).is_some());
    if status.integration.is_some() || status.retried_by.is_some() || is_waiting {
        return Ok(status);
    }
    let explain = |error: Error| error.at(format_args!("run {id} is accepted, but not integrated"));
    if let Some(trouble) = job.trouble(&part.name) {
        return Err(explain(trouble.error.clone()));
    }
    let check =
        job.attempts.get(&part.name).and_then(|attempt| merged_check(&job, &part.name, attempt));
    if let Some(check) = check.filter(|check| check.state == RunState::Failed) {
        require_passed(id, &view.run(&check.run)?.status).map_err(explain)?;
    }
    let integrated = integrate(daemon, build!(Integrate { run: id.to_string() }), submitter).await;
    // The board knows of a failed check from its run.
    if let Some(error) =
        integrated.as_ref().err().filter(|_| !has_failed_merged_check(daemon, &job.id, &part.name))
    {
        change_job(
            daemon,
            &job,
            JobCommand::IntegrationFailed { run: id.clone(), error: error.clone() },
        )
        .await?;
    }
    integrated.map_err(explain)
}

fn has_failed_merged_check(daemon: &Daemon, job: &str, part: &str) -> bool {
    let job = daemon.view().job(job);
    job.is_ok_and(|job| {
        job.attempts
            .get(part)
            .is_some_and(|attempt| failed_merged_check(&job, part, attempt).is_some())
    })
}

/// Returns once the attempts that compete with the one that has `part` are stopped.
async fn await_losers(daemon: &Daemon, board: &Arc<Job>, part: &str) -> Result<()> {
    let have_ended = |JobView { job, .. }: &JobView| {
        let task = job
            .task_with_part(part)
            .filter(|task| task.is_contested() && task.winner(job).is_some());
        let mut runs = task
            .into_iter()
            .flat_map(|task| task.entries(job).map(|(_, run)| run).chain(task.reviews(job)));
        job.is_closed || runs.all(|run| run.state.has_ended())
    };
    job_when(&daemon.reader, board, have_ended).await.map(drop)
}
