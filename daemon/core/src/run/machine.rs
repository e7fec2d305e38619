//! The state machine of one run. Nothing else assigns a run's state.

pub use super::input::Input;

use super::{
    Ending, KeeperPause, Notice, NoticeKind, Observed, Outcome, Receipt, Run, Stall, Takeover,
    WorktreeChange, advice, messages, pause, questions, trespass,
};
use crate::queue::{Limit, Slot};
use cwctl_protocol::{
    event::EventKind,
    evidence::Changes,
    message::{Message, MessageState},
    question::QuestionState,
    review::Verdict,
    status::{Failure, FailureKind, Kind, Phase, State as RunState, Status, Warning, WarningKind},
    text::excerpt,
};
use jiff::Timestamp;
use std::mem;

/// An event has so much of a question.
const EVENT_CHARACTERS: usize = 300;
const LISTED_SWITCHES: usize = 20;

/// When a transition happens, and the number that its event would get.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Timestamp,
    pub seq: u64,
}

#[derive(Debug)]
pub struct Transition {
    pub run: Run,
    /// None for progress, which is not journalled.
    pub event: Option<EventKind>,
    /// For the event.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// It waits in the queue, and has no keeper.
    Held,
    /// It has left the queue, and its keeper has not started anything yet.
    Launching,
    Running,
    /// Its keeper was lost, and its processes may live on.
    Lost,
    Settled,
}

impl Stage {
    pub fn of(run: &Run) -> Self {
        match run.status.state {
            RunState::Queued if run.is_held() => Self::Held,
            RunState::Queued => Self::Launching,
            RunState::Unreachable if run.is_unstarted() => Self::Launching,
            RunState::Running | RunState::Unreachable => Self::Running,
            RunState::Unknown => Self::Lost,
            _ => Self::Settled,
        }
    }
}

/// None if the input means nothing to the run as it stands.
pub fn step(before: &Run, input: Input, moment: Moment) -> Option<Transition> {
    use Stage::*;
    let stage = Stage::of(before);
    let has_keeper = matches!(stage, Launching | Running);
    let failed = |kind, cause: &str| Ending::Failed(Failure::new(kind, cause));
    let mut run = before.clone();
    let mut text = None;
    // Each input has one arm, which first says in which stages it counts.
    let event = match input {
        Input::CheckpointPinned => {
            only_if(stage == Held && run.awaits.take().is_some())?;
            EventKind::RunReleased
        }
        Input::CheckpointFailed(cause) => {
            only_if(stage == Held && run.awaits.is_some())?;
            end(&mut run, failed(FailureKind::CheckpointFailed, &cause), moment)
        }
        Input::EnvironmentLost => {
            only_if(matches!(stage, Held | Launching) && !run.lacks_environment)?;
            if run.stop_requested {
                end(&mut run, Ending::Stopped, moment)
            } else if stage == Launching && run.slot.is_none() {
                let cause = "the daemon went away before its command was started";
                end(&mut run, failed(FailureKind::Spawn, cause), moment)
            } else {
                await_resume(&mut run)
            }
        }
        Input::EnvironmentSupplied(environment) => {
            only_if(stage == Held && run.lacks_environment)?;
            run.environment = Some(environment);
            run.lacks_environment = false;
            run.login_failure = None;
            EventKind::RunResumed
        }
        Input::TurnedAway(other, failure) => {
            only_if(stage == Held && !run.lacks_environment)?;
            run.login_failure = Some(other);
            run.provider_failure = Some(failure);
            await_resume(&mut run)
        }
        Input::LeaseGranted => {
            only_if(stage == Held)?;
            run.lease = Some(run.wants_lease.take()?);
            EventKind::RunLeased
        }
        Input::SlotGranted(machine) => {
            only_if(stage == Held && !run.awaits_more_than_a_slot())?;
            run.awaits_slot = None;
            run.status.machine = machine;
            EventKind::RunDequeued
        }
        Input::SlotRefused(limit) => {
            only_if(stage == Held && run.awaits_slot.replace(limit).is_some())?;
            return Some(conclude(run, None, moment));
        }
        Input::BudgetSpent(cause) => {
            only_if(stage == Held)?;
            end(&mut run, failed(FailureKind::Budget, &cause), moment)
        }
        Input::LaunchFailed(cause) => {
            only_if(stage == Launching)?;
            let ending = if run.stop_requested {
                Ending::Stopped
            } else {
                failed(FailureKind::Spawn, &cause)
            };
            end(&mut run, ending, moment)
        }
        Input::MachineWaitChanged(wait) => {
            only_if(has_keeper && run.awaits_machine != wait)?;
            text = wait.as_ref().map(|wait| wait.message().to_owned());
            run.awaits_machine = wait;
            run.status.state = live_state(&run);
            let kind = |wait: &Option<_>| wait.as_ref().map(mem::discriminant);
            match (before.status.state, run.status.state) {
                (was, is)
                    if was == is && kind(&before.awaits_machine) != kind(&run.awaits_machine) =>
                {
                    EventKind::RunUpdated
                }
                (was, is) if was == is => return Some(conclude(run, None, moment)),
                (_, RunState::Unreachable) => EventKind::RunUnreachable,
                _ => EventKind::RunReached,
            }
        }
        Input::Displaced if stage == Launching && run.stop_requested => {
            end(&mut run, Ending::Stopped, moment)
        }
        Input::Displaced => {
            only_if(stage == Launching)?;
            let left = run.status.machine.take()?;
            text = Some(format!("{left} does not answer, so it waits for another machine"));
            if run.open_places().all(|place| place.machine == left) {
                run.avoids.clear();
            }
            run.avoids.push(left);
            return_to_queue(&mut run, Some(Limit::Machines));
            EventKind::RunUpdated
        }
        Input::StopRequested if stage == Held => end(&mut run, Ending::Stopped, moment),
        Input::StopRequested => {
            only_if(has_keeper && !run.stop_requested)?;
            run.stop_requested = true;
            run.status.phase = Some(Phase::Stopping);
            questions::withdraw_all(&mut run.status, "its run was stopped");
            EventKind::RunStopping
        }
        Input::Observed(observed) => {
            only_if(has_keeper)?;
            observe(&mut run, *observed);
            if stage == Running || run.status.started_at.is_none() {
                only_if(run != *before)?;
                return Some(conclude(run, None, moment));
            }
            run.status.state = live_state(&run);
            // It stays where it has begun.
            run.pool.retain(|place| Some(&place.machine) == before.status.machine.as_ref());
            EventKind::RunStarted
        }
        Input::WorktreeChanged(change, worktree) => {
            only_if(has_keeper)?;
            run.worktree_changes_heard += 1;
            run.status.worktree = Some(*worktree);
            match change {
                WorktreeChange::Created => EventKind::WorktreeCreated,
                WorktreeChange::Removed => EventKind::WorktreeRemoved,
            }
        }
        Input::Noticed(notice) => {
            only_if(has_keeper && notice.index >= run.notices_heard)?;
            text = Some(notice.text.clone());
            take_notice(&mut run, notice, moment)
        }
        Input::MessageSent(message) => {
            text = Some(format!("{}: {}", message.id, message.preview));
            messages::post(&mut run.status, *message)
        }
        Input::MessageSettled(Receipt { id, refusal }) => {
            only_if(has_keeper)?;
            let is_it =
                |message: &&mut Message| message.id == id && message.state == MessageState::Pending;
            let message = run.status.messages.iter_mut().find(is_it)?;
            text = Some(format!("{id}: {}", refusal.as_ref().unwrap_or(&message.preview)));
            messages::settle(message, refusal)
        }
        Input::Asked(question) => {
            let is_new = question.id > questions::latest_id(&run.status);
            only_if(stage == Running && is_new && !run.stop_requested)?;
            text = Some(format!("{}: {}", question.id, excerpt(&question.text, EVENT_CHARACTERS)));
            questions::open(&mut run.status, *question, moment.seq);
            EventKind::QuestionAsked
        }
        Input::Withdrawn(id) => {
            only_if(has_keeper)?;
            let cause = match run.takeover {
                Some(_) => "its conversation was attached",
                None => "the worker went on without an answer",
            };
            questions::settle(&mut run.status, id, QuestionState::Withdrawn, cause)?;
            text = Some(format!("{id}: {cause}"));
            EventKind::QuestionWithdrawn
        }
        Input::Answered { question, answer, message } => {
            questions::settle(&mut run.status, question, QuestionState::Answered, &answer)?
                .message = message;
            text = Some(format!("{question}: {answer}"));
            EventKind::QuestionAnswered
        }
        Input::PauseChanged(new) => {
            let new = new.map(|new| *new);
            only_if(stage == Running && run.pause != new)?;
            let number = |pause: &Option<KeeperPause>| pause.as_ref().map(|pause| pause.number);
            run.pause = new;
            text = run.pause.as_ref().map(|own| own.pause.message.clone());
            match number(&run.pause) {
                same if same == number(&before.pause) => return Some(conclude(run, None, moment)),
                Some(_) => EventKind::RunPaused,
                None => EventKind::RunUnpaused,
            }
        }
        Input::PauseCutShort => {
            only_if(run.awaits_provider())?;
            run.shortened_pause = run.pause.as_ref()?.number;
            only_if(run.shortened_pause != before.shortened_pause)?;
            EventKind::RunResumed
        }
        Input::PauseReleased => {
            only_if(run.is_due_after_pause())?;
            run.released_pause = run.pause.as_ref()?.number;
            EventKind::RunDequeued
        }
        Input::StallChanged(message) => {
            only_if(has_keeper && run.stall.is_some() != message.is_some())?;
            text.clone_from(&message);
            run.stall = message.map(|message| Stall { message, seq: moment.seq });
            if run.stall.is_some() { EventKind::RunStalled } else { EventKind::RunUpdated }
        }
        Input::Switched(switch) => {
            let switches = &mut run.status.switches;
            only_if(has_keeper && switches.last().is_none_or(|last| last.time < switch.time))?;
            text = Some(format!("from {} to {} ({})", switch.from, switch.to, switch.cause));
            switches.push(*switch);
            switches.drain(..switches.len().saturating_sub(LISTED_SWITCHES));
            EventKind::RunSwitched
        }
        Input::TakeoverAsked => {
            only_if(stage == Running && run.takeover.is_none())?;
            run.takeover = Some(Takeover { seq: moment.seq, hold: None });
            EventKind::RunUpdated
        }
        Input::TakenOver(hold) => {
            only_if(stage == Running && run.is_ready_for_takeover())?;
            run.takeover.as_mut()?.hold = Some(hold);
            EventKind::RunUpdated
        }
        Input::HandedBack => {
            run.takeover.take()?;
            EventKind::RunUpdated
        }
        Input::Ended(outcome) => {
            only_if(has_keeper)?;
            finish(&mut run, *outcome, moment)
        }
        Input::KeeperLost(cause) => {
            only_if(has_keeper)?;
            run.status.warnings.push(Warning::new(WarningKind::KeeperLost, cause));
            lose(&mut run, moment)
        }
        Input::LeaseReleased => {
            only_if(stage == Lost && run.lease.take().is_some())?;
            run.slot = None;
            EventKind::LeaseReleased
        }
        Input::Recovered { ended } => {
            only_if(stage == Lost)?;
            run.status.stray_processes = ended;
            let cause =
                "its keeper was lost, so its work was never audited; no process of it is left";
            end(&mut run, failed(FailureKind::Lost, cause), moment)
        }
        Input::EndHookStarted => {
            only_if(matches!(stage, Lost | Settled) && mem::take(&mut run.end_hook_is_due))?;
            EventKind::HookStarted
        }
        Input::WorktreeUpdated(mut worktree) => {
            only_if(stage == Settled)?;
            let known = run.status.worktree.as_mut()?;
            worktree.next_action.clone_from(&known.next_action);
            only_if(*known != *worktree)?;
            *known = *worktree;
            EventKind::RunUpdated
        }
        Input::Judged(verdict, changes) => {
            only_if(stage == Settled && run.status.integration.is_none())?;
            run.earlier_verdicts
                .extend(run.status.verdict.take().filter(|last| last.note.is_some()));
            questions::withdraw_all(&mut run.status, &format!("its run was {}", verdict.decision));
            judge(&mut run.status, *verdict, changes.map(|changes| *changes))
        }
        Input::Reviewed(review) => {
            only_if(stage == Settled)?;
            text = Some(format!("{}: {}", review.run, review.decision));
            run.status.review = Some(*review);
            EventKind::RunReviewed
        }
        Input::Rechecked { repeat, is_for_verdict } => {
            only_if(stage == Settled && run.status.retried_by.is_none())?;
            take_repeated_check(&mut run.status, *repeat, is_for_verdict)?;
            EventKind::RunChecked
        }
        Input::Retried(next) => {
            only_if(stage == Settled && run.status.retried_by.is_none())?;
            questions::withdraw_all(&mut run.status, &format!("its run was retried as {next}"));
            run.status.retried_by = Some(next);
            EventKind::RunRetried
        }
        Input::EventLost(kind) => {
            let message = format!(
                "the journal was damaged, and has lost this run's event `{kind}`; see `cwctl doctor`"
            );
            let warning = Warning::new(WarningKind::RecordDamaged, message);
            only_if(run.status.warnings.iter().all(|known| known.kind != warning.kind))?;
            run.status.warnings.push(warning);
            EventKind::RunUpdated
        }
        Input::WorkRestored(warning) => {
            only_if(stage == Settled && !run.status.warnings.contains(&warning))?;
            let Status { warnings, verdict, integration, .. } = &mut run.status;
            warnings.push(warning);
            let of_verdict = verdict.iter_mut().map(|verdict| &mut verdict.warnings);
            let of_integration = integration.iter_mut().map(|done| &mut done.warnings);
            for warnings in of_verdict.chain(of_integration).chain([warnings]) {
                warnings.retain(|known| known.kind != WarningKind::WorkDiscarded);
            }
            EventKind::RunUpdated
        }
        Input::Integrated(integration) => {
            only_if(run.status.state == RunState::Accepted)?;
            only_if(run.status.integration.as_ref() != Some(&integration))?;
            run.status.integration = Some(*integration);
            EventKind::RunIntegrated
        }
    };
    if stage == Held && Stage::of(&run) == Launching {
        run.status.phase = Some(Phase::Launch);
    }
    Some(Transition { text, ..conclude(run, Some(event), moment) })
}

fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// The run gives up its slot, and takes one again after the resume.
fn await_resume(run: &mut Run) -> EventKind {
    run.environment = None;
    run.lacks_environment = true;
    return_to_queue(run, run.awaits_slot.or(run.slot.as_ref().map(Slot::usual_limit)));
    EventKind::RunHeld
}

fn return_to_queue(run: &mut Run, limit: Option<Limit>) {
    run.awaits_slot = limit;
    run.awaits_machine = None;
    run.stall = None;
    run.status.state = RunState::Queued;
    run.status.phase = None;
}

/// For a run that has left the queue, and has not ended.
fn live_state(run: &Run) -> RunState {
    match &run.awaits_machine {
        Some(wait) if wait.is_unreachable() => RunState::Unreachable,
        _ if run.status.started_at.is_some() => RunState::Running,
        _ => RunState::Queued,
    }
}

fn observe(run: &mut Run, observed: Observed) {
    run.reports_heard = observed.number;
    let status = &mut run.status;
    if !run.stop_requested {
        status.phase = observed.phase;
    }
    status.keeper = observed.keeper;
    status.worker = observed.worker;
    status.started_at = observed.started_at;
    status.checkout = observed.checkout;
    status.session_file = observed.session_file;
    status.resolved = observed.resolved;
    status.response_model = observed.response_model;
    status.login = observed.login;
    status.usage = observed.usage;
    status.progress = observed.progress;
    status.changes = observed.changes;
    status.commit_message = observed.commit_message;
    status.review = observed.review;
    status.worktree = observed.worktree.or(status.worktree.take());
    if let (Some(check), Some((passed, exit))) = (&mut status.check, observed.check) {
        check.passed = passed;
        check.exit = exit;
    }
    // The keeper's list has all warnings but the daemon's own.
    status.warnings.retain(|warning| warning.kind == WarningKind::RecordDamaged);
    status.warnings.extend(observed.warnings);
}

fn take_notice(run: &mut Run, notice: Notice, moment: Moment) -> EventKind {
    run.notices_heard = notice.index + 1;
    match notice.kind {
        NoticeKind::Matched => {
            run.matched_seq = moment.seq;
            run.status.last_match = Some(notice.text);
            EventKind::RunMatched
        }
        NoticeKind::BudgetWarning => EventKind::RunBudgetWarning,
        NoticeKind::SlowTool => EventKind::RunSlowTool,
        NoticeKind::Other => EventKind::RunNotice,
    }
}

/// A pass fixes a run that had failed only its check. A failure changes no state, since a board would
/// answer that by starting a worker in files that the user is editing.
fn take_repeated_check(status: &mut Status, repeat: Status, is_for_verdict: bool) -> Option<()> {
    let mut check = repeat.check.filter(|check| check.passed.is_some())?;
    check.run = Some(repeat.id);
    check.output = repeat.failure.and_then(|failure| failure.output);
    check.tree = repeat.changes.as_ref().map(|changes| changes.tree.clone());
    // A refusal by a Git hook is a failure of the same kind, after which no check has run.
    let had_failed = status.check.as_ref().is_some_and(|last| last.passed == Some(false))
        && status.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Check);
    // In place, the checkout also holds what is not the run's work, and only a verdict sorts that out.
    let takes_edits = !is_for_verdict && status.worktree.is_some();
    if takes_edits && had_failed && check.passed == Some(true) && status.state == RunState::Failed {
        status.state = RunState::FinishedUnreviewed;
        status.failure = None;
        status.warnings.retain(|warning| warning.kind != WarningKind::TestLeftFailing);
    }
    match &status.verdict {
        Some(verdict) => check.stale = verdict.tree != check.tree,
        None if takes_edits => status.changes = repeat.changes,
        None => {}
    }
    status.check = Some(check);
    Some(())
}

fn judge(status: &mut Status, verdict: Verdict, changes: Option<Changes>) -> EventKind {
    if let (Some(check), Some(checked), Some(judged)) =
        (&mut status.check, &status.changes, &changes)
    {
        check.stale = match &check.tree {
            Some(repeated_on) => *repeated_on != judged.tree,
            None => check.stale || (check.passed.is_some() && checked.tree != judged.tree),
        };
    }
    let (state, event) = match verdict.decision {
        RunState::Accepted => (RunState::Accepted, EventKind::RunAccepted),
        _ => (RunState::Rejected, EventKind::RunRejected),
    };
    status.state = state;
    status.verdict = Some(verdict);
    status.changes = changes.or(status.changes.take());
    event
}

pub(super) fn finish(run: &mut Run, mut outcome: Outcome, moment: Moment) -> EventKind {
    observe(run, mem::take(&mut outcome.observed));
    run.status.warnings.extend(trespass::judge(run, &mut outcome));
    run.status.claim = outcome.claim;
    run.status.exit = outcome.exit;
    run.status.stray_processes = outcome.stray_processes;
    run.status.warnings.extend(questions::unread_answer(&run.status));
    if let Some(report) = outcome.blocked_report.filter(|_| run.awaits_review()) {
        questions::open_blocked(
            &mut run.status,
            report,
            Moment { time: outcome.ended_at, ..moment },
        );
    }
    end(run, outcome.ending, Moment { time: outcome.ended_at, ..moment })
}

/// The lease and the slot stay, since processes of the run may still be writing.
pub(super) fn lose(run: &mut Run, moment: Moment) -> EventKind {
    run.status.state = RunState::Unknown;
    run.status.phase = None;
    run.ended_seq = Some(moment.seq);
    run.end_hook_is_due = run.has_end_hook;
    run.environment = None;
    (run.pause, run.stall) = (None, None);
    run.awaits_machine = None;
    messages::give_up(&mut run.status, MessageState::Unconfirmed, "the run's keeper was lost");
    EventKind::RunUnknown
}

/// Only for a run of which no process is left, since this frees its lease.
pub(super) fn end(run: &mut Run, ending: Ending, moment: Moment) -> EventKind {
    let mut status = mem::take(&mut run.status);
    (status.state, status.failure) = match ending {
        Ending::Finished => (RunState::FinishedUnreviewed, None),
        Ending::Failed(failure) => (RunState::Failed, Some(failure)),
        Ending::Stopped => (RunState::Stopped, None),
        Ending::TimedOut => (RunState::TimedOut, None),
    };
    if status.state == RunState::Stopped {
        questions::withdraw_all(&mut status, "its run was stopped");
    }
    status.phase = None;
    status.ended_at = Some(moment.time);
    status.progress.tool = None;
    if status.kind == Kind::Command {
        // Its record is stored without this, and must read the same after a restart.
        status.progress.text = None;
    }
    messages::give_up(&mut status, MessageState::Refused, "the run ended before it read this");
    *run = Run {
        status,
        ended_seq: Some(moment.seq),
        end_hook_is_due: run.has_end_hook,
        lease: None,
        wants_lease: None,
        slot: None,
        awaits_slot: None,
        pool: Vec::new(),
        avoids: Vec::new(),
        awaits_machine: None,
        awaits: None,
        watches: None,
        environment: None,
        lacks_environment: false,
        login_failure: None,
        pause: None,
        stall: None,
        takeover: None,
        ..mem::take(run)
    };
    EventKind::RunEnded
}

/// Brings the status's derived fields in line with the record.
pub(super) fn conclude(mut run: Run, event: Option<EventKind>, moment: Moment) -> Transition {
    run.status.lease = run.lease.as_ref().map(|scope| scope.path.clone());
    (run.status.held_for, run.status.held) = advice::why_held(&run).unzip();
    run.status.pause = pause::shown(&run);
    advice::advise(&mut run.status);
    if event.is_some() {
        run.status.seq = moment.seq;
    }
    Transition { run, event, text: None }
}

#[cfg(test)]
#[path = "machine_tests.rs"]
mod tests;
