//! The commands about one run, and how a transition of the state machine is committed.

use super::{
    NewRun, Report, Run, Sponsor, admission, admit, following,
    machine::{self, Input, Moment, Stage, Transition},
    pause::{self, require_not_attached},
    questions::answerable,
    require_judgeable,
};
use crate::{
    Change, Decided, Effect, Refusal, Reply,
    effect::Order,
    environment::EnvironmentRef,
    job,
    lease::require_unleased,
    lifecycle::DaemonMode,
    transaction::{Transaction, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, RunId, build,
    event::{Event, EventKind},
    evidence::Changes,
    message::Message,
    review::Verdict,
    status::State as RunState,
    worktree::Worktree,
};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum RunCommand {
    Admit(Box<NewRun>, Sponsor),
    /// Puts back a run whose every line in the journal was damaged. Its keeper will tell the rest.
    Readmit {
        new: Box<NewRun>,
        awaits_checkpoint: bool,
    },
    Report(RunId, Report),
    Stop(RunId),
    Resume(RunId, EnvironmentRef),
    Send(RunId, Box<Message>),
    /// To a live worker, as this message. One that has ended is answered by [`NewRun::answer`].
    Answer {
        run: RunId,
        question: u64,
        message: Box<Message>,
    },
    /// Has a live worker end between two steps, so that a hold can open its conversation.
    AskForTakeover(RunId),
    /// No such hold will come.
    CancelTakeover(RunId),
    Judge {
        run: RunId,
        verdict: Box<Verdict>,
        changes: Option<Box<Changes>>,
        seen: u64,
        by_job: Option<String>,
    },
    ReleaseLease(RunId),
    /// No process of a lost run is left. `worktree` is as its own record has it.
    Recovered {
        run: RunId,
        ended: usize,
        worktree: Option<Box<Worktree>>,
    },
    EndHookStarted(RunId),
    /// The journal has lost an event of the run, and no later one makes up for it.
    EventLost(RunId, EventKind),
    /// Forgets a run that has ended.
    Prune(RunId),
}

pub(crate) fn decide(tx: &mut Transaction, command: &RunCommand) -> Decided<Reply> {
    match command {
        RunCommand::Admit(new, sponsor) => return admit(tx, new, sponsor).map(Reply::Run),
        RunCommand::Readmit { new, awaits_checkpoint } => {
            admission::readmit(tx, new, *awaits_checkpoint)
        }
        RunCommand::Report(run, report) => following::hear(tx, run, report)?,
        RunCommand::Stop(run) => {
            apply(tx, run, Input::StopRequested)?;
            return Ok(Reply::Stopping(vec![run.clone()]));
        }
        RunCommand::Resume(run, environment) => {
            let found = tx.run(run)?;
            if !found.lacks_environment && !found.awaits_provider() {
                let problem = format!(
                    "run {run} is {}, and is not waiting for an environment or for its provider",
                    found.status.state
                );
                return Err(Error::new(
                    ErrorKind::WrongState,
                    problem,
                    format!("See `cwctl status {run}`."),
                )
                .into());
            }
            resume(tx, run, environment)?;
        }
        RunCommand::Send(run, message) => apply(tx, run, Input::MessageSent(message.clone()))?,
        RunCommand::Answer { run, question, message } => {
            let found = tx.run(run)?;
            answerable(&found, Some(*question))?;
            if found.has_ended() {
                return Err(Refusal::Stale);
            }
            apply(
                tx,
                run,
                Input::Answered {
                    question: *question,
                    answer: message.preview.clone(),
                    message: Some(message.id),
                },
            )?;
            apply(tx, run, Input::MessageSent(message.clone()))?;
        }
        RunCommand::AskForTakeover(run) => pause::ask_for_takeover(tx, run)?,
        RunCommand::CancelTakeover(run) => {
            if tx.run(run)?.awaits_hold() {
                apply(tx, run, Input::HandedBack)?;
            }
        }
        RunCommand::Judge { run, verdict, changes, seen, by_job } => {
            if let Some(id) = by_job {
                job::require_current_move(&tx.state, id)?;
            }
            let found = tx.run(run)?;
            require_unchanged(found.version(), *seen)?;
            require_judgeable(&tx.state, &found, verdict.decision)?;
            if let Some(part) =
                found.part.as_ref().filter(|_| verdict.decision == RunState::Accepted)
                && let Some(job) = tx.find_job(&part.job)?
            {
                job::contest::require_no_winner(&job, &part.name)?;
            }
            apply(tx, run, Input::Judged(verdict.clone(), changes.clone()))?;
        }
        RunCommand::ReleaseLease(run) => {
            tx.find_run(run)?.map_or(Ok(()), |found| require_not_attached(&tx.state, &found))?;
            apply(tx, run, Input::LeaseReleased)?;
        }
        RunCommand::Recovered { run, ended, worktree } => {
            tx.find_run(run)?.map_or(Ok(()), |found| require_not_attached(&tx.state, &found))?;
            apply(tx, run, Input::Recovered { ended: *ended })?;
            if let Some(worktree) = worktree {
                let latest = tx.run(run)?.serves().unwrap_or(run).clone();
                following::update_attempts(tx, &latest, worktree)?;
            }
        }
        RunCommand::EventLost(run, kind) => apply(tx, run, Input::EventLost(kind.clone()))?,
        RunCommand::EndHookStarted(run) => apply(tx, run, Input::EndHookStarted)?,
        RunCommand::Prune(run) => {
            if tx.state.runs.get(&run.number()).is_some_and(|run| !run.has_ended()) {
                return Err(Refusal::Stale);
            }
            let event = build!(Event { run: Some(run.clone()) });
            tx.commit(EventKind::RunPruned, run.as_str(), event, Change::RunPruned(run.number()));
            // An unknown run kept its slot.
            tx.due.queue = true;
        }
    }
    Ok(Reply::Done)
}

/// Gives an input to a run. Nothing happens if the run has been pruned.
pub(crate) fn apply(tx: &mut Transaction, id: &RunId, input: Input) -> Decided<()> {
    let Some(before) = tx.find_run(id)? else { return Ok(()) };
    if let Some(transition) = machine::step(&before, input, moment(tx)) {
        record(tx, Some(&before), transition);
    }
    Ok(())
}

pub(crate) fn request_stops(tx: &mut Transaction, runs: &[RunId]) -> Decided<()> {
    runs.iter().try_for_each(|run| apply(tx, run, Input::StopRequested))
}

/// Has the run go on, if it lacks an environment or waits for its provider.
pub(crate) fn resume(
    tx: &mut Transaction,
    id: &RunId,
    environment: &EnvironmentRef,
) -> Decided<()> {
    supply_environment(tx, id, environment)?;
    apply(tx, id, Input::PauseCutShort)
}

/// Nothing happens unless the run lacks an environment.
pub(crate) fn supply_environment(
    tx: &mut Transaction,
    id: &RunId,
    environment: &EnvironmentRef,
) -> Decided<()> {
    let run = tx.run(id)?;
    if let Some(scope) = run.lease.as_ref().filter(|_| run.lacks_environment) {
        // A record that was rebuilt after damage may claim a lease that has since gone to another run.
        require_unleased(&tx.state, scope, Some(id))?;
    }
    apply(tx, id, Input::EnvironmentSupplied(environment.clone()))
}

pub(super) fn moment(tx: &Transaction) -> Moment {
    Moment { time: tx.now, seq: tx.next_seq() }
}

/// Commits a transition, with its effects and with what it leaves to be followed up.
pub(super) fn record(tx: &mut Transaction, before: Option<&Run>, transition: Transition) {
    let Transition { mut run, event, text } = transition;
    let has_spent = before.is_none_or(|before| before.status.usage != run.status.usage);
    if before.is_some_and(|before| has_spent || before.status.progress != run.status.progress) {
        tx.state.progress_count += 1;
        run.progressed_at = tx.state.progress_count;
    }
    if has_spent || event.is_some() {
        tx.due.groups.extend(run.status.group.clone());
    }
    tx.due.queue |= before.is_some_and(|before| claims_on_queue(before) != claims_on_queue(&run));
    let run = Arc::new(run);
    match event {
        Some(kind) => commit(tx, kind, text, before, &run),
        None => tx.note_progress(run.clone()),
    }
    if tx.state.mode != DaemonMode::Starting {
        hand_out_effects(tx, before, run);
    }
}

/// When these change, another run may be able to go, or the vault may forget an environment.
fn claims_on_queue(run: &Run) -> [bool; 10] {
    [
        run.slot.is_some(),
        run.taken_slot().is_some(),
        run.lease.is_some(),
        run.awaits_more_than_a_slot(),
        run.is_unstarted(),
        run.is_held(),
        run.pause.is_some(),
        run.is_due_after_pause(),
        run.takeover.is_some() && run.stop_requested,
        run.attached_to.is_some() && run.is_settled(),
    ]
}

fn commit(
    tx: &mut Transaction,
    kind: EventKind,
    text: Option<String>,
    before: Option<&Run>,
    run: &Arc<Run>,
) {
    let status = &run.status;
    let has_new_state = before.is_none_or(|before| before.status.state != status.state);
    let mut event = build!(Event {
        run: Some(status.id.clone()),
        state: has_new_state.then_some(status.state),
        owner: status.owner.clone(),
        group: status.group.clone(),
        text,
        usage: (status.usage.turns > 0).then(|| status.usage.clone()),
    });
    if has_new_state && run.has_ended() {
        event.claim = Some(status.claim);
        event.failure.clone_from(&status.failure);
        event.warnings.clone_from(&status.warnings);
    }
    let change = Change::Run(run.clone());
    if matches!(kind, EventKind::WorktreeCreated | EventKind::WorktreeRemoved) {
        event.run = run.chore_of.clone().or(event.run);
        tx.commit(kind, run.first_attempt().as_str(), event, change);
    } else {
        // Those who wait for `run.ended` mean work of their own.
        let kind = if run.chore_of.is_some() { for_chore(kind) } else { kind };
        tx.commit(kind, status.id.as_str(), event, change);
    }
}

fn for_chore(kind: EventKind) -> EventKind {
    match kind {
        EventKind::RunQueued => EventKind::ChoreQueued,
        EventKind::RunStarted => EventKind::ChoreStarted,
        EventKind::RunStopping => EventKind::ChoreStopping,
        EventKind::RunEnded => EventKind::ChoreEnded,
        EventKind::RunUnknown => EventKind::ChoreUnknown,
        EventKind::RunUpdated => EventKind::ChoreUpdated,
        other => other,
    }
}

fn hand_out_effects(tx: &mut Transaction, before: Option<&Run>, run: Arc<Run>) {
    let id = run.id().clone();
    match (before.map_or(Stage::Held, Stage::of), Stage::of(&run)) {
        (Stage::Held, Stage::Launching) => tx.effect(Effect::Launch(run)),
        (_, Stage::Held) => {}
        (_, Stage::Launching | Stage::Running) => {
            if run.stop_requested && before.is_some_and(|before| !before.stop_requested) {
                tx.effect(Effect::Order(id.clone(), Order::Stop));
            }
            if before.is_some_and(|before| before.posted_messages() < run.posted_messages()) {
                tx.effect(Effect::Order(id.clone(), Order::ReadMessages(run.posted_messages())));
            }
            if before.is_some_and(|before| before.released_pause < run.released_pause) {
                tx.effect(Effect::Order(id.clone(), Order::EndPause(run.released_pause)));
            }
            if before.is_some_and(|before| before.takeover_seq() != run.takeover_seq()) {
                tx.effect(Effect::Order(id, Order::Yield(run.takeover_seq())));
            }
        }
        (_, Stage::Lost | Stage::Settled) => {
            if run.end_hook_is_due && before.is_none_or(|before| before.ended_seq != run.ended_seq)
            {
                let environment = before.and_then(|before| before.environment.clone());
                tx.effect(Effect::EndHook { run, environment });
            }
        }
    }
}
