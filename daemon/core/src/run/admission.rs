//! Makes a run of a request, or refuses it.

use super::{
    Ending, Idempotency, Outcome, Run, STATUS_FORMAT, answerable, apply,
    commands::{moment, record},
    machine::{self, Input, Moment, Transition},
    require_current_chore, require_retriable,
};
use crate::{
    Decided, Recalled, Refusal, State,
    checkpoint::{require_pinnable, require_unreserved, unpinned_checkpoints},
    group,
    job::{self},
    lease::require_unleased,
    lifecycle::require_not_closing,
    queue::{Load, Slot},
    transaction::{Transaction, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    checkpoint::Checkpoint,
    event::EventKind,
    limits,
    status::{Claim, Kind, Phase, Status, Warning, WarningKind},
};
use jiff::Timestamp;

/// A run that has its id and its files, and is not on record yet.
#[derive(Clone, Debug)]
pub struct NewRun {
    /// Its record as it would be if nothing stood in its way.
    pub run: Run,
    /// It waits for a lease that is taken, and is not refused.
    pub waits_for_lease: bool,
    /// The text of a wake-up, which is a run that ends at once.
    pub wake_text: Option<String>,
    /// The question of the last attempt that it answers, and the start of the answer.
    pub answer: Option<(u64, String)>,
}

/// Who asks for a run. What they saw must still hold when it is admitted.
#[derive(Clone, Debug)]
pub enum Sponsor {
    Caller,
    /// A chore, which was worked out from the run that it is for.
    Chore {
        seen: u64,
    },
    /// The move that this job has under way.
    Job(String),
}

/// What would become of a new run.
#[derive(Debug, PartialEq)]
pub enum Admission {
    /// Its idempotency key has started this run already.
    Repeats(RunId),
    Waits,
    Launches,
}

/// Finds out what admitting the run would do, before any file is made for it.
pub fn rehearse(
    state: &State,
    recalled: &Recalled,
    new: &NewRun,
    sponsor: &Sponsor,
) -> Decided<Admission> {
    let tx = Transaction::new(state, recalled, Timestamp::UNIX_EPOCH);
    if let Some(first) = repeated(&tx, &new.run)? {
        return Ok(Admission::Repeats(first));
    }
    require_admissible(&tx, new, sponsor)?;
    Ok(if in_queue(state, &new.run).is_held() { Admission::Waits } else { Admission::Launches })
}

/// A refusal leaves the transaction as it was.
pub(crate) fn admit(tx: &mut Transaction, new: &NewRun, sponsor: &Sponsor) -> Decided<RunId> {
    if let Some(first) = repeated(tx, &new.run)? {
        return Ok(first);
    }
    require_admissible(tx, new, sponsor)?;
    if let Some(part) = &new.run.part {
        job::prepare_for_run(tx, &part.job, &new.run.environment)?;
    }
    if let Some(name) = &new.run.status.group {
        group::revive(tx, name)?;
    }
    let transition = first_transition(in_queue(&tx.state, &new.run), new, moment(tx));
    // A wake-up has ended by now, and its hook gets the environment that it came with.
    record(tx, new.wake_text.as_ref().map(|_| &new.run), transition);
    let id = new.run.id().clone();
    if let Some(last) = &new.run.status.retry_of {
        if let Some((question, answer)) = new.answer.clone() {
            apply(tx, last, Input::Answered { question, answer, message: None })?;
        }
        apply(tx, last, Input::Retried(id.clone()))?;
    }
    if let Some(worker) = &new.run.attached_to {
        apply(tx, worker, Input::TakenOver(id.clone()))?;
    }
    Ok(id)
}

fn repeated(tx: &Transaction, new: &Run) -> Decided<Option<RunId>> {
    let Some(sent) = &new.idempotency else { return Ok(None) };
    Ok(repeated_run(sent, tx.find_submission(&sent.key)?.as_deref())?)
}

/// The run that a key has already started. `first` is the run that has that key, if any has.
pub fn repeated_run(sent: &Idempotency, first: Option<&Run>) -> Result<Option<RunId>> {
    match first {
        Some(first) if first.idempotency.as_ref() != Some(sent) => Err(Error::new(
            ErrorKind::Exists,
            format!("this `idempotencyKey` started run {}, from a different request", first.id()),
            "Repeat that request unchanged to get its run, or use a new key.",
        )),
        first => Ok(first.map(|first| first.id().clone())),
    }
}

fn require_admissible(tx: &Transaction, new: &NewRun, sponsor: &Sponsor) -> Decided<()> {
    let (state, run) = (&tx.state, &new.run);
    match sponsor {
        Sponsor::Caller => {}
        Sponsor::Chore { seen } => {
            let attempt = tx.run(run.chore_of.as_ref().unwrap_or(run.id()))?;
            require_current_chore(state, &attempt, run.lease.as_ref(), *seen)?;
        }
        Sponsor::Job(id) => job::require_current_move(state, id)?,
    }
    // Runs are numbered in the order of their admission.
    require_unchanged(state.last_run + 1, run.number())?;
    require_not_closing(state)?;
    if state.going >= limits::LIVE_RUNS {
        let problem = format!("{} runs are queued or running already", limits::LIVE_RUNS);
        return Err(Error::new(ErrorKind::Limit, problem, "Wait for some to end.").into());
    }
    if let Some(checkpoint) = unpinned_checkpoint_of(state, run) {
        require_pinnable(checkpoint)?;
    }
    if let Some(last) = &run.status.retry_of {
        let last = tx.run(last)?;
        if let Some((question, _)) = &new.answer {
            answerable(&last, Some(*question))?;
        }
        require_retriable(state, &last)?;
        // A job repeats a review or a check by itself, and that is no retry of the one before.
        let job = run.part.as_ref().and_then(|part| Some((state.jobs.get(&part.job)?, part)));
        let latest = job.and_then(|(job, part)| job.attempts.get(&part.name));
        if let Some(latest) = latest.filter(|latest| !latest.state.has_ended()) {
            let problem = format!("run {} has taken the place of run {}", latest.run, last.id());
            let hint = format!("See `cwctl status {}`.", latest.run);
            return Err(Error::new(ErrorKind::WrongState, problem, hint).into());
        }
    }
    if let Some(attempt) = run.rechecks() {
        require_retriable(state, &*tx.run(attempt)?)?;
    }
    // A hold with no lease of its own works under that of a worker which has yielded to it.
    if let Some(worker) = run.attached_to.as_ref().filter(|_| run.lease.is_none())
        && !tx.run(worker)?.is_ready_for_takeover()
    {
        return Err(Refusal::Stale);
    }
    require_unreserved(state, &run.status.run_dir)?;
    if let Some(scope) = run.lease.as_ref().filter(|_| !new.waits_for_lease) {
        require_unleased(state, scope, None)?;
    }
    match &run.status.group {
        Some(name) if run.status.kind == Kind::Agent => group::require_budget(tx, name),
        _ => Ok(()),
    }
}

fn unpinned_checkpoint_of<'a>(state: &'a State, run: &Run) -> Option<&'a Checkpoint> {
    unpinned_checkpoints(state)
        .find(|checkpoint| Some(&checkpoint.id) == run.status.checkpoint.as_ref())
}

/// The run, with all that it has to wait for.
fn in_queue(state: &State, new: &Run) -> Run {
    let mut run = new.clone();
    run.awaits = unpinned_checkpoint_of(state, new).map(|checkpoint| checkpoint.id.clone());
    run.wants_lease = run.lease.take_if(|scope| require_unleased(state, scope, None).is_err());
    run.lacks_environment = run.environment.is_none();
    if let Some(slot) = &run.slot {
        // Whoever is ahead and could go has gone, so a free slot is nobody else's. Whatever else
        // a run waits for, it takes its slot last.
        match Load::of(state).place(new) {
            Ok(_) if run.awaits_more_than_a_slot() => run.awaits_slot = Some(slot.usual_limit()),
            Ok(place) => run.status.machine = place.map(|place| place.machine.clone()),
            Err(limit) => run.awaits_slot = Some(limit),
        }
    }
    run
}

fn first_transition(mut run: Run, new: &NewRun, moment: Moment) -> Transition {
    if new.wake_text.is_some() {
        let event = machine::end(&mut run, Ending::Finished, moment);
        return Transition {
            text: new.wake_text.clone(),
            ..machine::conclude(run, Some(event), moment)
        };
    }
    if !run.is_held() {
        run.status.phase = Some(Phase::Launch);
    }
    machine::conclude(run, Some(EventKind::RunQueued), moment)
}

pub(super) fn readmit(tx: &mut Transaction, new: &NewRun, awaits_checkpoint: bool) {
    let mut run = new.run.clone();
    if awaits_checkpoint {
        run.awaits.clone_from(&run.status.checkpoint);
        run.awaits_slot = run.slot.as_ref().map(Slot::usual_limit);
    }
    let cause = "the journal had lost this run, and it was rebuilt from its request";
    run.status.warnings.push(Warning::new(WarningKind::RecordDamaged, cause));
    let transition = first_transition(run, new, moment(tx));
    record(tx, None, transition);
}

/// What can still be said of a settled run whose archived record is damaged.
pub fn rebuild(number: u64, new: Option<NewRun>, outcome: Option<Outcome>, cause: String) -> Run {
    let moment = Moment { time: Timestamp::UNIX_EPOCH, seq: 1 };
    let mut run = new.map(|new| new.run).unwrap_or_else(|| {
        let id = RunId::new(number, "damaged");
        let status = build!(Status { format_version: STATUS_FORMAT, id, claim: Claim::None });
        Run { format_version: STATUS_FORMAT, status, ..Run::default() }
    });
    let event = match outcome {
        Some(outcome) => machine::finish(&mut run, outcome, moment),
        None => machine::lose(&mut run, moment),
    };
    run.status.warnings.push(Warning::new(WarningKind::RecordDamaged, cause));
    let run = Run { lease: None, slot: None, end_hook_is_due: false, ..run };
    machine::conclude(run, Some(event), moment).run
}
