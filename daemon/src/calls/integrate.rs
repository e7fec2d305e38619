//! `run.integrate`. A board's work is first checked as the board's branch would have it.

use super::recover::recover_own_runs;
use crate::{
    admission::{admit, content_of},
    daemon::Daemon,
    jobs::{
        branch::board_git,
        staging::{Staging, stage},
    },
    review::{
        chores::do_chore,
        integration::{branch_of_board, draft_integration},
    },
    specs::{RunDraft, check::draft_check},
    validate,
    views::{
        View,
        jobs::{JobView, job_when},
        runs::{ending_of, find_run},
    },
};
use cwctl_core::{
    environment::{EnvironmentRef, Submitter},
    job::{
        Job,
        merge_queue::{self, merged_check, why_waiting},
    },
    run::{Examination, Run, Sponsor},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    review::Integrate,
    status::{Kind, State as RunState, Status},
};
use std::sync::Arc;

pub async fn integrate(
    daemon: &Arc<Daemon>,
    call: Integrate,
    submitter: Submitter,
) -> Result<Status> {
    if let Some(branch) = &call.into {
        validate::name("into", branch)?;
    }
    if let Some(message) = &call.message {
        validate::text("message", message)?;
    }
    recover_own_runs(daemon, &submitter).await?;
    let run = find_run(&daemon.reader, call.run.clone()).await?;
    let environment = daemon.vault.reference(submitter);
    loop {
        if let Some(board) = daemon.view().board_of(&run) {
            await_merge_queue(daemon, &board, run.id()).await?;
        }
        match take_step(daemon, run.id(), &call, &environment, Sponsor::Caller).await? {
            Step::Integrated => return Ok(daemon.view().run(run.id())?.status.clone()),
            Step::Checking(check) => {
                require_passed(run.id(), &ending_of(&daemon.reader, &check).await?)?
            }
            Step::Overtaken => {}
        }
    }
}

pub enum Step {
    Integrated,
    /// This run checks the work on the merged tree first.
    Checking(RunId),
    /// The branch or the board has changed meanwhile.
    Overtaken,
}

/// Integrates the run's work, unless it is a board's and has yet to pass on the merged tree.
pub async fn take_step(
    daemon: &Arc<Daemon>,
    id: &RunId,
    call: &Integrate,
    environment: &EnvironmentRef,
    sponsor: Sponsor,
) -> Result<Step> {
    let (run, submitter, into) = (id.clone(), content_of(environment), call.into.clone());
    let look =
        move |view: &View| stage_on_board(view, &*view.run(&run)?, into.as_deref(), &submitter);
    let (staging, check) = daemon.reader.blocking(look).await?;
    if let Some(check) = check {
        let admitted = admit(daemon, check, environment.clone(), sponsor).await?;
        return Ok(admitted.map_or(Step::Overtaken, Step::Checking));
    }
    let (call, submitter) = (call.clone(), Submitter::clone(&content_of(environment)));
    let staged = staging.map(|staging| (staging.staged, staging.beneath));
    let expected = staged.as_ref().map(|(staged, _)| staged.tip.clone());
    let draft_chore = move |view: &View, run: &Run, submitter: &Submitter| {
        draft_integration(view, run, &call, staged.clone(), submitter)
    };
    let Err(error) = do_chore(daemon, id, submitter.clone(), draft_chore).await else {
        return Ok(Step::Integrated);
    };
    let id = id.clone();
    let has_moved = move |view: &View| {
        let job = view.board_of(&*view.run(&id).ok()?)?;
        let tip =
            board_git(&job, &submitter.env).ok()?.branch_tip(&job.the_board().branch).ok()??;
        Some(tip != expected?)
    };
    match error.kind == ErrorKind::TreeChanged
        && daemon.reader.blocking(has_moved).await == Some(true)
    {
        true => Ok(Step::Overtaken),
        false => Err(error),
    }
}

/// Blocks. Also returns the check that is to run first, if one is.
fn stage_on_board(
    view: &View,
    run: &Run,
    into: Option<&str>,
    submitter: &Submitter,
) -> Result<(Option<Staging>, Option<RunDraft>)> {
    let job = view.board_of(run).filter(|_| run.status.state == RunState::Accepted);
    let Some((job, part)) = job.as_ref().zip(run.part.as_ref()) else { return Ok((None, None)) };
    let Some((task, attempt)) = job.task_with_part(&part.name).zip(job.attempts.get(&part.name))
    else {
        return Ok((None, None));
    };
    branch_of_board(view, run, into)?;
    if let Some(reason) = why_waiting(job, task).filter(|_| run.status.integration.is_none()) {
        let hint = format!("The board integrates it then. See `{}`.", job.command("status"));
        return Err(Error::new(ErrorKind::WrongState, format!("run {} {reason}", run.id()), hint));
    }
    let staging = stage(view, job, task, run, &submitter.env)?;
    let passed = merged_check(job, &part.name, attempt)
        .filter(|check| check.state == RunState::FinishedUnreviewed);
    let trial = staging.as_ref().and_then(|staging| staging.trial.clone());
    let Some((commit, check)) = trial
        .filter(|(commit, _)| passed.is_none_or(|passed| passed.base.as_ref() != Some(commit)))
    else {
        return Ok((staging, None));
    };
    let mut draft = draft_check(view, job, &task.id, &commit, Some(check), submitter)?;
    draft.spec.part = Some(job.part(&merge_queue::part_for(&part.name), true));
    draft.spec.examines = Some(Examination::MergedCheck(run.id().clone()));
    Ok((staging, Some(draft)))
}

/// Returns once the board has no check going that the run's integration would wait for.
pub async fn await_merge_queue(daemon: &Daemon, board: &Arc<Job>, run: &RunId) -> Result<JobView> {
    let is_checking = |view: &View, job: &Job| {
        let mut going = job.going().filter_map(|attempt| view.runs.get(&attempt.run.number()));
        job.the_board().finish.is_none() && going.any(|run| run.status.kind == Kind::Command)
    };
    job_when(&daemon.reader, board, |JobView { view, job, survey }| {
        let is_waiting =
            |run: Arc<Run>| run.status.integration.is_none() && run.status.retried_by.is_none();
        survey.next.is_none() && !(is_checking(view, job) && view.run(run).is_ok_and(is_waiting))
    })
    .await
}

/// `check` is the run that has checked the work of `run` on the merged tree.
pub fn require_passed(run: &RunId, check: &Status) -> Result<()> {
    let cause = check
        .failure
        .as_ref()
        .map_or(format!("it is {}", check.state), |failure| failure.message.clone());
    match check.check.as_ref().and_then(|check| check.passed) {
        Some(true) => Ok(()),
        Some(false) => Err(Error::new(
            ErrorKind::CheckFailed,
            format!("the work fails the check once it is merged: {cause}"),
            format!(
                "Nothing was landed. `cwctl logs {} --stream check` has the output, and `cwctl retry {run}` has a worker fix it.",
                check.id
            ),
        )),
        None => Err(Error::new(
            ErrorKind::WrongState,
            format!("the merged tree was not checked: {cause}"),
            format!(
                "Nothing was landed. See `cwctl status {}`, and then `cwctl integrate {run}`.",
                check.id
            ),
        )),
    }
}
