//! The commands about one job.

use super::{
    Amendment, BOARD_PREFIX, Cause, Control, Job, JobKind, JobState, Landing, Look, MoveResult,
    Repeats, Trouble, board::TargetMerge, earlier_handoff, handoff, moves, repeated_job,
    require_alone,
};
use crate::{
    Change, Decided, Effect, Reply, State,
    environment::EnvironmentRef,
    group,
    lifecycle::require_not_closing,
    run::{self, Run},
    transaction::{Transaction, not_found, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    event::{Event, EventKind},
    handoff::HandoffState,
    status::Warning,
};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum JobCommand {
    /// Opens a new job, unless it repeats one that is live.
    Open {
        job: Box<Job>,
        environment: EnvironmentRef,
        repeats: Repeats,
    },
    /// The call that opened it has come again, and brings an environment in case that was lost.
    Rejoin(EnvironmentRef),
    Pause,
    Resume(Resumption, EnvironmentRef),
    Stop,
    Amend(Box<Amendment>, EnvironmentRef),
    /// `check` is the one that the call gave, which holds for a later finish too.
    Finish {
        finish: Box<Landing>,
        check: Option<String>,
        warnings: Vec<Warning>,
        environment: EnvironmentRef,
        seen: u64,
    },
    /// Adds a task for each piece of its pull request's feedback that has none.
    AddTasks(Vec<Cause>, EnvironmentRef),
    /// The finish has met a conflict with the branch that it was to go into.
    Conflicts(TargetMerge, EnvironmentRef),
    /// The integration of a task has failed in the call that accepted it.
    IntegrationFailed {
        run: RunId,
        error: Error,
    },
    MoveEnded(MoveResult),
    /// Forgets a closed job whose runs have all been pruned.
    Prune {
        seen: u64,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Resumption {
    /// For a goal's next turn.
    pub note: Option<String>,
    pub max_turns: Option<u32>,
    /// These two hold for each run that starts from now on.
    pub fallback: Option<String>,
    pub resumes_at_reset: bool,
}

pub(crate) fn decide(tx: &mut Transaction, id: &str, command: &JobCommand) -> Decided<Reply> {
    let existing = |tx: &Transaction| -> Decided<Job> {
        Ok(Job::clone(
            &*tx.find_job(id)?.ok_or_else(|| not_found("board or handoff", id, "plan list"))?,
        ))
    };
    match command {
        JobCommand::Open { job, environment, repeats } => {
            return open(tx, job, environment, repeats).map(Reply::Job);
        }
        JobCommand::Rejoin(environment) => {
            supply_environment(tx, Some(id), environment)?;
            let is_own = |run: &Run| {
                run.status.part_of.as_deref() == Some(id) && run.login_failure.is_none()
            };
            for own in tx.state.going_runs(is_own) {
                run::supply_environment(tx, &own, environment)?;
            }
        }
        JobCommand::Pause => {
            let mut job = existing(tx)?;
            require_unfinished(&tx.state, &job)?;
            if job.control == Control::Going {
                job.control = Control::Paused;
            }
            save(tx, job, JobEvent::Changed, None)?;
        }
        JobCommand::Resume(resumption, environment) => {
            resume(tx, existing(tx)?, resumption, environment)?
        }
        JobCommand::Stop => return stop(tx, existing(tx)?).map(Reply::Stopping),
        JobCommand::Amend(amendment, environment) => {
            let mut job = existing(tx)?;
            require_amendable(&tx.state, &job)?;
            job.the_board_mut().reopen();
            job.amend(Amendment::clone(amendment), tx.state.last_run);
            job.set_environment(environment);
            require_alone(&tx.state, &job)?;
            save(tx, job, JobEvent::Amended, None)?;
        }
        JobCommand::Finish { finish, check, warnings, environment, seen } => {
            let mut job = existing(tx)?;
            require_unchanged(
                job.attempts.values().map(|attempt| attempt.version).fold(job.version, u64::max),
                *seen,
            )?;
            job.set_environment(environment);
            job.begin_finish(finish, warnings, tx.next_seq());
            let board = job.the_board_mut();
            board.final_check = check.clone().or(board.final_check.take());
            save(tx, job, JobEvent::Changed, None)?;
        }
        JobCommand::AddTasks(causes, environment) => {
            let mut job = existing(tx)?;
            require_amendable(&tx.state, &job)?;
            job.the_board_mut().reopen();
            job.set_environment(environment);
            for cause in causes {
                if job.tasks.iter().all(|task| task.cause.as_ref() != Some(cause)) {
                    job.add_task(cause.clone());
                }
            }
            require_alone(&tx.state, &job)?;
            save(tx, job, JobEvent::Amended, None)?;
        }
        JobCommand::Conflicts(merge, environment) => {
            let mut job = existing(tx)?;
            require_amendable(&tx.state, &job)?;
            job.the_board_mut().reopen();
            job.set_environment(environment);
            if !job.has_open_merge() {
                job.take_look(Look::Conflicts(merge.clone()), tx.next_seq());
            }
            save(tx, job, JobEvent::Amended, None)?;
        }
        JobCommand::IntegrationFailed { run, error } => {
            let mut job = existing(tx)?;
            let part = job
                .attempts
                .iter()
                .find(|(_, attempt)| attempt.run == *run)
                .map(|(part, _)| part.clone());
            if let Some(part) = part {
                job.troubles.insert(part, Trouble { error: error.clone(), seq: tx.next_seq() });
                save(tx, job, JobEvent::Attention, None)?;
            }
        }
        JobCommand::MoveEnded(result) => moves::end_move(tx, id, result)?,
        JobCommand::Prune { seen } => {
            require_unchanged(tx.state.jobs.get(id).map_or(0, |job| job.version), *seen)?;
            let kind = if id.starts_with(BOARD_PREFIX) {
                EventKind::PlanPruned
            } else {
                EventKind::HandoffPruned
            };
            tx.commit(kind, id, Event::default(), Change::JobPruned(id.to_owned()));
        }
    }
    Ok(Reply::Done)
}

fn open(
    tx: &mut Transaction,
    new: &Job,
    environment: &EnvironmentRef,
    repeats: &Repeats,
) -> Decided<String> {
    require_not_closing(&tx.state)?;
    let live = Vec::from_iter(tx.state.jobs.values().cloned());
    if let Some(first) = repeated_job(&live, new.idempotency.as_ref())? {
        return Ok(first.id.clone());
    }
    if new.board().is_some() {
        require_alone(&tx.state, new)?;
    } else if let Some(earlier) = earlier_handoff(&live, new, repeats)? {
        return Ok(earlier.id.clone());
    }
    let mut job = new.clone();
    job.set_environment(environment);
    job.announced = job.survey(&tx.state).state.as_str().to_owned();
    save(tx, job, JobEvent::Started, None)?;
    Ok(new.id.clone())
}

fn resume(
    tx: &mut Transaction,
    mut job: Job,
    resumption: &Resumption,
    environment: &EnvironmentRef,
) -> Decided<()> {
    let turns = handoff::turns(&job);
    let is_out_of_turns =
        job.survey(&tx.state).state == JobState::Handoff(HandoffState::OutOfTurns);
    if is_out_of_turns && resumption.max_turns.is_none_or(|allowed| allowed <= turns) {
        let hint = format!("Allow more with --max-turns {}.", turns + 5);
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("{} has had all its turns", job.id),
            hint,
        )
        .into());
    }
    if job.board().is_some() {
        require_alone(&tx.state, &job)?;
    }
    require_unfinished(&tx.state, &job)?;
    let options = Arc::make_mut(&mut job.options);
    let terms = (
        resumption.fallback.clone().or(options.fallback.clone()),
        options.resume_at_reset || resumption.resumes_at_reset,
    );
    let has_new_terms = terms != (options.fallback.clone(), options.resume_at_reset);
    (options.fallback, options.resume_at_reset) = terms;
    if let (JobKind::Board(board), true) = (&mut job.kind, has_new_terms) {
        board.amended.at_limits = tx.state.last_run;
    }
    for going in Vec::from_iter(job.going().map(|attempt| attempt.run.clone())) {
        // A queued run has the old terms, so it gives way to an attempt with the new ones.
        if has_new_terms && tx.run(&going)?.is_held() {
            run::request_stops(tx, std::slice::from_ref(&going))?;
        }
        run::resume(tx, &going, environment)?;
        job.note(&*tx.run(&going)?);
    }
    job.set_environment(environment);
    job.control = Control::Going;
    job.resumed_seq = tx.next_seq();
    job.troubles.clear();
    job.policy.attempts = resumption.max_turns.unwrap_or(job.policy.attempts);
    if let (JobKind::Handoff(handoff), Some(note)) = (&mut job.kind, &resumption.note) {
        let unread = handoff.note.take().filter(|(turn, _)| *turn > turns);
        let earlier = unread.map(|(_, earlier)| earlier + "\n\n").unwrap_or_default();
        handoff.note = Some((turns + 1, earlier + note));
    }
    save(tx, job, JobEvent::Resumed, None)
}

/// Returns the runs that it asks to stop.
fn stop(tx: &mut Transaction, mut job: Job) -> Decided<Vec<RunId>> {
    if job.is_closed {
        return Ok(Vec::new());
    }
    let going = Vec::from_iter(job.going().map(|attempt| attempt.run.clone()));
    job.control = Control::Stopped;
    job.halt.clone_from(&going);
    if let JobKind::Board(board) = &mut job.kind {
        board.finish.take_if(|finish| !finish.has_landed);
        board.catch_up = None;
    }
    save(tx, job, JobEvent::Changed, None)?;
    Ok(going)
}

/// Gives the environment to each job that lacks one, or only to the job `only`. Returns how many lacked one.
pub(crate) fn supply_environment(
    tx: &mut Transaction,
    only: Option<&str>,
    environment: &EnvironmentRef,
) -> Decided<usize> {
    let is_wanted = |job: &&Arc<Job>| job.lacks_environment() && only.is_none_or(|id| id == job.id);
    let lacking = Vec::from_iter(tx.state.jobs.values().filter(is_wanted).cloned());
    for job in &lacking {
        let mut job = Job::clone(job);
        job.set_environment(environment);
        save(tx, job, JobEvent::Changed, None)?;
    }
    Ok(lacking.len())
}

/// Comes before one of the job's runs is admitted. A retry opens a closed job again.
pub(crate) fn prepare_for_run(
    tx: &mut Transaction,
    id: &str,
    environment: &Option<EnvironmentRef>,
) -> Decided<()> {
    // A preflight or a split runs before its board is opened.
    let Some(job) = tx.find_job(id)? else { return Ok(()) };
    if job.is_closed && job.board().is_none_or(|board| !board.is_finished) {
        let reopened =
            Job { environment: environment.clone(), stranded_seq: None, ..Job::clone(&job) };
        save(tx, reopened, JobEvent::Reopened, None)?;
    }
    if let Some(budget) = job.shared_budget()
        && tx.find_group(id)?.is_none()
    {
        group::set_terms(tx, id, Some(Some(budget)), None)?;
    }
    Ok(())
}

/// A stopped board is not over for good, since a resume takes it up again.
pub fn require_unfinished(state: &State, job: &Job) -> Result<()> {
    let survey = job.survey(state);
    if !survey.is_over || job.board().is_some_and(|board| !board.is_finished) {
        return Ok(());
    }
    let problem = format!("{} is over, as {}", job.id, survey.state.as_str());
    Err(Error::new(ErrorKind::WrongState, problem, format!("See `{}`.", job.command("status"))))
}

pub fn require_amendable(state: &State, job: &Job) -> Result<()> {
    if job.the_board().can_reopen() {
        return Ok(());
    }
    require_unfinished(state, job)?;
    if job.the_board().finish.is_none() {
        return Ok(());
    }
    let hint = format!("Wait for that, or `{}`.", job.command("stop"));
    Err(Error::new(ErrorKind::WrongState, "the board is being finished", hint))
}

/// What has happened to a job, whether it is a board or a handoff.
#[derive(PartialEq)]
pub(super) enum JobEvent {
    Started,
    Changed,
    Resumed,
    Amended,
    Attention,
    Reopened,
    Closed,
    Other(EventKind),
}

/// Commits a job's record. Every event but [`JobEvent::Closed`] opens a job that was closed.
pub(super) fn save(
    tx: &mut Transaction,
    mut job: Job,
    event: JobEvent,
    text: Option<String>,
) -> Decided<()> {
    use EventKind::*;
    job.is_closed = event == JobEvent::Closed;
    if job.is_closed {
        job.environment = None;
    } else {
        group::revive(tx, &job.id)?;
    }
    let (of_board, of_handoff) = match event {
        JobEvent::Started => (PlanStarted, HandoffStarted),
        JobEvent::Changed => (PlanChanged, HandoffChanged),
        JobEvent::Resumed => (PlanResumed, HandoffResumed),
        JobEvent::Amended => (PlanAmended, HandoffChanged),
        JobEvent::Attention => (PlanAttention, HandoffAttention),
        JobEvent::Reopened => (PlanReopened, HandoffReopened),
        JobEvent::Closed => (PlanClosed, HandoffClosed),
        JobEvent::Other(kind) => (kind.clone(), kind),
    };
    let kind = if job.board().is_some() { of_board } else { of_handoff };
    let usage = Some(job.usage()).filter(|usage| usage.turns > 0);
    let event = build!(Event {
        group: Some(job.id.clone()),
        owner: job.options.owner.clone(),
        text,
        usage
    });
    let job = Arc::new(Job { changed_at: tx.now, version: tx.next_seq(), ..job });
    tx.commit(kind, &job.id, event, Change::Job(job.clone()));
    tx.effect(Effect::UpdateVault);
    Ok(())
}
