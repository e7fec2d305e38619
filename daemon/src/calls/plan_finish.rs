//! `plan.finish`: begins a board's finish, and waits for the board to carry it out.

use super::{
    job::{change_job, rejoin_job},
    recover::recover_own_runs,
};
use crate::{
    daemon::Daemon,
    forge::Forge,
    jobs::finish::{Drafted, draft_finish, ending_of},
    validate,
    views::{
        jobs::{JobQuery, JobView, job_when},
        plans::describe_plan,
    },
};
use cwctl_core::{
    Command,
    environment::Submitter,
    job::{Job, JobCommand, Landing, board::FINISH, reviews::LAST_REVIEW},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    plan::{EndsIn, FinishPlan, Plan},
};
use cwctl_system::blocking;
use std::sync::Arc;

pub async fn finish_plan(
    daemon: &Arc<Daemon>,
    call: FinishPlan,
    submitter: Submitter,
) -> Result<Plan> {
    if let Some(into) = &call.into {
        validate::name("into", into)?;
    }
    recover_own_runs(daemon, &submitter).await?;
    let job =
        JobQuery::plan(call.plan.clone(), call.caller_dir.clone()).find(&daemon.reader).await?;
    loop {
        job_when(&daemon.reader, &job, is_at_rest).await?;
        if begin_finish(daemon, &job.id, &call, &submitter).await? {
            break;
        }
    }
    let has_ended = |JobView { job, survey, .. }: &JobView| {
        let board = job.the_board();
        survey.next.is_none()
            && (board.is_finished || board.finish.is_none() || !survey.needs.is_empty())
    };
    let now = job_when(&daemon.reader, &job, has_ended).await?;
    match now.job.trouble(FINISH) {
        Some(trouble) => Err(trouble.error.clone()),
        None if now.job.the_board().is_finished => Ok(describe_plan(&now)),
        None => Err(Error::new(
            ErrorKind::WrongState,
            "the finish was stopped or held up",
            format!("See `{}`.", job.command("status")),
        )),
    }
}

/// Whether the board is done with what it does by itself as a whole: a catch-up, its last review or its own finish.
fn is_at_rest(JobView { job, survey, .. }: &JobView) -> bool {
    let landing = job
        .the_board()
        .landing()
        .filter(|landing| landing.ends_in.is_some() || job.the_board().finish.is_none());
    let mut runs = landing
        .and_then(|landing| landing.check_attempt(job))
        .into_iter()
        .chain(job.attempts.get(LAST_REVIEW));
    survey.next.is_none() && (runs.all(|run| run.state.has_ended()) || !survey.needs.is_empty())
}

/// Whether the finish on record is the one that the call asks for. A pull request is looked at again
/// each time, since it may have been closed.
fn is_answered_by(job: &Job, finish: &Landing, call: &FinishPlan) -> Result<bool> {
    let (board, branch) = (job.the_board(), &finish.landing.branch);
    let is_same = match ending_of(job, call) {
        Some(wanted) => finish.ends_in == Some(wanted) && !(call.pr && board.is_finished),
        None => call.into.as_ref().is_none_or(|into| into == branch),
    };
    if is_same || board.can_reopen() {
        return Ok(is_same);
    }
    let problem = format!("the board {} has gone, or is going, into `{branch}`", job.id);
    Err(Error::new(ErrorKind::WrongState, problem, "Merge or push that branch with Git."))
}

/// Joins a finish that is under way. Returns false if the board changed while it was looked at.
async fn begin_finish(
    daemon: &Daemon,
    id: &str,
    call: &FinishPlan,
    submitter: &Submitter,
) -> Result<bool> {
    let view = daemon.view();
    let (job, seen) = (view.job(id)?, view.seq);
    if let Some(finish) = &job.the_board().finish
        && is_answered_by(&job, finish, call)?
    {
        return rejoin_job(daemon, &job, submitter.clone()).await.map(|_| true);
    }
    let (board, asked, env) = (job.clone(), call.clone(), submitter.env.clone());
    let draft = move || {
        if ending_of(&board, &asked) == Some(EndsIn::PullRequest) {
            Forge::of(&board, &env)?;
        }
        draft_finish(&view, &board, &asked, &env)
    };
    let drafted = blocking(draft).await?;
    let stored = daemon.vault.store(submitter.clone()).await;
    let (finish, warnings) = match drafted {
        Drafted::Finish(finish, warnings) => (finish, warnings),
        Drafted::Conflict(merge, error) => {
            change_job(daemon, &job, JobCommand::Conflicts(merge, stored.reference())).await?;
            return Err(error.with_hint(format!(
                "Nothing was landed. The board has a task in which a worker resolves that. Follow it with `{}`, and finish again.",
                job.command("wait")
            )));
        }
    };
    let check = call.check.clone().filter(|check| !check.trim().is_empty());
    let command =
        JobCommand::Finish { finish, check, warnings, environment: stored.reference(), seen };
    Ok(daemon.engine.send_if_current(Command::Job(id.to_owned(), command)).await?.is_some())
}
