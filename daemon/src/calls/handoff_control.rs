//! The calls that only a goal takes in full: pause, resume and budget.

use super::{
    handoff_start::MOST_TURNS,
    job::{change_job, resume_job},
};
use crate::{
    daemon::Daemon,
    validate,
    views::jobs::{JobQuery, JobView, settled},
};
use cwctl_core::{
    Command,
    environment::Submitter,
    group::GroupCommand,
    job::{Job, JobCommand, Resumption, handoff, require_unfinished},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    handoff::{ResumeHandoff, SetGoalBudget},
};

pub async fn pause_handoff(daemon: &Daemon, query: JobQuery) -> Result<JobView> {
    let job = query.find(&daemon.reader).await?;
    if handoff::is_owned(&job) {
        require_goal(&job, "has only one turn, and nothing to pause")?;
    }
    change_job(daemon, &job, JobCommand::Pause).await
}

pub async fn resume_handoff(
    daemon: &Daemon,
    call: ResumeHandoff,
    submitter: Submitter,
) -> Result<JobView> {
    let job = JobQuery::handoff(call.handoff, call.caller_dir).find(&daemon.reader).await?;
    let note = call.note.map(|note| validate::text("note", &note)).transpose()?;
    if let Some(turns) = call.max_turns {
        validate::within("maxTurns", turns as usize, 1..=MOST_TURNS)?;
    }
    if note.is_some() || call.max_turns.is_some() {
        require_goal(&job, "has no further turns")?;
    }
    resume_job(
        daemon,
        &job,
        Resumption { note, max_turns: call.max_turns, ..<_>::default() },
        submitter,
    )
    .await
}

pub async fn set_goal_budget(daemon: &Daemon, call: SetGoalBudget) -> Result<JobView> {
    let job = JobQuery::handoff(call.handoff, call.caller_dir).find(&daemon.reader).await?;
    let budget = Some(validate::budget(call.budget)?);
    require_goal(&job, "keeps its budget; `cwctl retry` takes another")?;
    require_unfinished(&daemon.view(), &job)?;
    daemon
        .engine
        .send(Command::Group(job.id.clone(), GroupCommand::Set { budget, size: None }))
        .await?;
    settled(&daemon.reader, &job).await
}

/// `consequence` says what a direct handoff lacks.
fn require_goal(job: &Job, consequence: &str) -> Result<()> {
    if !job.is_direct() {
        return Ok(());
    }
    let problem = format!("{} was started without `--execution goal`, so it {consequence}", job.id);
    Err(Error::new(ErrorKind::WrongState, problem, format!("See `{}`.", job.command("status"))))
}
