//! The run state machine. Nothing else assigns a run's state, and nothing here touches the world.

use super::{
    advice,
    outcome::{Ending, News, Notice, NoticeKind, Observed, Outcome, Receipt},
    record::{Record, Token},
    slots::Full,
    trespass,
};
use cwctl_protocol::{
    RunId,
    evidence::Changes,
    message::{Message, MessageState},
    review::{Integration, Verdict},
    status::{Failure, FailureKind, Kind, Phase, State, Warning, WarningKind},
    worktree::Worktree,
};
use jiff::Timestamp;

/// A status lists this many, and so no more may be pending.
pub const LISTED_MESSAGES: usize = 50;
pub const DAMAGED: WarningKind = WarningKind::RecordDamaged;

#[derive(Clone, Debug)]
pub enum Input {
    CheckpointPinned,
    CheckpointFailed(String),
    /// Nothing was ever started, and the daemon that knew the environment is gone.
    EnvironmentLost,
    EnvironmentSupplied(Token),
    /// Another run of its provider has failed to log in.
    TurnedAway(RunId, Failure),
    LeaseGranted,
    SlotGranted,
    SlotRefused(Full),
    /// Its group's.
    BudgetSpent(String),
    /// It is certain that nothing was started.
    LaunchFailed(String),
    StopRequested,
    Observed(Box<Observed>),
    Ended(Box<Outcome>),
    /// The keeper may have started something, and is gone without an outcome.
    KeeperLost(String),
    /// The user has freed an unknown run's lease, and no process of it is known to live.
    LeaseReleased,
    /// The user has had the processes of an unknown run ended, and none is left.
    Recovered {
        ended: usize,
    },
    /// The keeper's news with this index.
    WorktreeNews {
        index: usize,
        news: News,
        worktree: Box<Worktree>,
    },
    /// A later attempt or a chore has changed the worktree.
    WorktreeIs(Box<Worktree>),
    Judged(Box<(Verdict, Option<Changes>)>),
    Retried(RunId),
    Noticed(Notice),
    MessageSent(Box<Message>),
    MessageSettled(Receipt),
    EndHookStarted,
    Integrated(Box<Integration>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Launch,
    StopKeeper,
    /// Tell the keeper of the messages.
    Post,
}

/// When a step happens, and the number that its event would get.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Timestamp,
    pub seq: u64,
}

#[derive(Debug)]
pub struct Step {
    pub record: Record,
    /// None for progress, which is not journalled.
    pub event: Option<&'static str>,
    pub effect: Option<Effect>,
    /// For the event.
    pub text: Option<String>,
}

#[derive(Clone, Copy)]
enum Stage {
    Held,
    Launching,
    Running,
    Lost,
    Over,
}

fn stage(record: &Record) -> Stage {
    match record.status.state {
        State::Queued if record.is_held() => Stage::Held,
        State::Queued => Stage::Launching,
        State::Running => Stage::Running,
        State::Unknown => Stage::Lost,
        _ => Stage::Over,
    }
}

/// None if the input means nothing in the run's present state.
pub fn step(before: &Record, input: Input, moment: Moment) -> Option<Step> {
    use {Input::*, Stage::*};
    let mut record = before.clone();
    let run = &mut record;
    let failed = |kind, message| Ending::Failed(Failure::new(kind, message));
    let mut text = None;
    let (event, effect) = match (stage(before), input) {
        (Held, CheckpointPinned) if before.awaits.is_some() => {
            run.awaits = None;
            (Some("run.released"), launch_unless_held(run))
        }
        (Held, EnvironmentSupplied(token)) if before.lacks_environment => {
            (run.lacks_environment, run.login_failure, run.environment) =
                (false, None, Some(token));
            (Some("run.resumed"), launch_unless_held(run))
        }
        (Held, LeaseGranted) if before.wants_lease.is_some() => {
            run.lease = run.wants_lease.take();
            (Some("run.leased"), launch_unless_held(run))
        }
        (Held, SlotGranted) if before.awaits_only_slot() => {
            run.awaits_slot = None;
            (Some("run.dequeued"), launch_unless_held(run))
        }
        (Held, SlotRefused(full)) if before.awaits_slot.is_some() => {
            run.awaits_slot = Some(full);
            (None, None)
        }
        (Held, TurnedAway(other, failure)) if !before.lacks_environment => {
            (run.lacks_environment, run.login_failure, run.environment) = (true, Some(other), None);
            run.provider_failure = Some(failure);
            (Some("run.held"), None)
        }
        (Held, BudgetSpent(cause)) => (end(run, failed(FailureKind::Budget, cause), moment), None),
        (Held, CheckpointFailed(cause)) if before.awaits.is_some() => {
            (end(run, failed(FailureKind::CheckpointFailed, cause), moment), None)
        }
        (Held, StopRequested) => (end(run, Ending::Stopped, moment), None),
        (Launching, EnvironmentLost | LaunchFailed(_)) if before.stop_requested => {
            (end(run, Ending::Stopped, moment), None)
        }
        (Launching, EnvironmentLost) if before.slot.is_none() => {
            let cause = "the daemon went away before its command was started".to_owned();
            (end(run, failed(FailureKind::Spawn, cause), moment), None)
        }
        (Held | Launching, EnvironmentLost) if !before.lacks_environment => {
            (run.lacks_environment, run.environment, run.status.phase) = (true, None, None);
            run.awaits_slot = run.awaits_slot.or(run.slot.as_ref().map(|it| it.usual_limit()));
            (Some("run.held"), None)
        }
        (Launching, LaunchFailed(cause)) => {
            (end(run, failed(FailureKind::Spawn, cause), moment), None)
        }
        (Launching | Running, StopRequested) if !before.stop_requested => {
            run.stop_requested = true;
            run.status.phase = Some(Phase::Stopping);
            (Some("run.stopping"), Some(Effect::StopKeeper))
        }
        (Launching, Observed(seen)) if seen.started_at.is_some() => {
            observe(run, *seen);
            (run.status.state, run.environment) = (State::Running, None);
            (Some("run.started"), None)
        }
        (Launching | Running, Observed(seen)) => {
            observe(run, *seen);
            if run == before {
                return None;
            }
            (None, None)
        }
        (Launching | Running, Ended(outcome)) => (finish(run, *outcome, moment), None),
        (Launching | Running, KeeperLost(cause)) => {
            run.status.warnings.push(Warning::new(WarningKind::KeeperLost, cause));
            (lose(run, moment), None)
        }
        (Lost, LeaseReleased) if before.lease.is_some() => {
            (run.lease, run.slot) = (None, None);
            (Some("lease.released"), None)
        }
        (Lost, Recovered { ended }) => {
            run.status.stray_processes = ended;
            let cause =
                "its keeper was lost, so its work was never audited; no process of it is left";
            (end(run, failed(FailureKind::Lost, cause.to_owned()), moment), None)
        }
        (Launching | Running, WorktreeNews { index, news, worktree })
            if index >= before.news_heard =>
        {
            (run.news_heard, run.status.worktree) = (index + 1, Some(*worktree));
            (
                Some(if news == News::Created { "worktree.created" } else { "worktree.removed" }),
                None,
            )
        }
        (Launching | Running, Noticed(notice)) if notice.index >= before.notices_heard => {
            run.notices_heard = notice.index + 1;
            if notice.kind == NoticeKind::Matched {
                (run.matched_seq, run.status.last_match) = (moment.seq, Some(notice.text.clone()));
            }
            text = Some(notice.text);
            (Some(notice.kind.event()), None)
        }
        (_, MessageSent(message)) => {
            text = Some(format!("{}: {}", message.id, message.preview));
            post(run, *message)
        }
        (Launching | Running, MessageSettled(Receipt { id, refusal })) => {
            let message = run
                .status
                .messages
                .iter_mut()
                .find(|it| it.id == id && it.state == MessageState::Pending)?;
            text = Some(format!("{id}: {}", refusal.as_ref().unwrap_or(&message.preview)));
            message.state =
                if refusal.is_some() { MessageState::Refused } else { MessageState::Delivered };
            message.reason = refusal;
            (
                Some(if message.reason.is_some() {
                    "message.refused"
                } else {
                    "message.delivered"
                }),
                None,
            )
        }
        (Lost | Over, EndHookStarted) if before.end_hook_is_due => {
            run.end_hook_is_due = false;
            (Some("hook.started"), None)
        }
        (Over, input) => (Some(review(run, input)?), None),
        _ => return None,
    };
    Some(Step { text, ..conclude(record, event, effect, moment) })
}

fn post(run: &mut Record, mut message: Message) -> (Option<&'static str>, Option<Effect>) {
    let status = &mut run.status;
    message.reason = match status.state {
        state if state.has_ended() => Some(format!("the run is {state}")),
        _ => (!status.steerable).then(|| "the run takes no messages".to_owned()),
    };
    let is_refused = message.reason.is_some();
    message.state = if is_refused { MessageState::Refused } else { MessageState::Pending };
    status.messages.push(message);
    status.messages.drain(..status.messages.len().saturating_sub(LISTED_MESSAGES));
    if is_refused {
        (Some("message.refused"), None)
    } else {
        (Some("message.pending"), Some(Effect::Post))
    }
}

fn settle_messages(run: &mut Record, state: MessageState, reason: &str) {
    for message in run.status.messages.iter_mut().filter(|it| it.state == MessageState::Pending) {
        (message.state, message.reason) = (state, Some(reason.to_owned()));
    }
}

/// What can still happen to a run that has ended.
fn review(run: &mut Record, input: Input) -> Option<&'static str> {
    let status = &mut run.status;
    match input {
        Input::Judged(judged) if status.integration.is_none() => {
            let (verdict, changes) = *judged;
            let is_accepted = verdict.decision == State::Accepted;
            status.state = if is_accepted { State::Accepted } else { State::Rejected };
            let is_other_tree = status
                .changes
                .as_ref()
                .zip(changes.as_ref())
                .is_some_and(|(was, is)| was.tree != is.tree);
            status.check.iter_mut().for_each(|it| it.stale |= is_other_tree && it.passed.is_some());
            (status.verdict, status.changes) = (Some(verdict), changes.or(status.changes.take()));
            Some(if is_accepted { "run.accepted" } else { "run.rejected" })
        }
        Input::Retried(next) if status.retried_by.is_none() => {
            status.retried_by = Some(next);
            Some("run.retried")
        }
        Input::Integrated(done)
            if status.state == State::Accepted && status.integration.as_ref() != Some(&done) =>
        {
            status.integration = Some(*done);
            Some("run.integrated")
        }
        Input::WorktreeIs(mut now) => {
            let known = status.worktree.as_mut()?;
            now.next_action.clone_from(&known.next_action);
            (std::mem::replace(known, *now) != *known).then_some("run.updated")
        }
        _ => None,
    }
}

pub fn launch_unless_held(run: &mut Record) -> Option<Effect> {
    (!run.is_held()).then(|| {
        run.status.phase = Some(Phase::Launch);
        Effect::Launch
    })
}

fn observe(run: &mut Record, seen: Observed) {
    let status = &mut run.status;
    if !run.stop_requested {
        status.phase = seen.phase;
    }
    status.keeper = seen.keeper;
    status.worker = seen.worker;
    status.started_at = seen.started_at;
    status.checkout = seen.checkout;
    status.session_file = seen.session_file;
    status.resolved = seen.resolved;
    status.response_model = seen.response_model;
    status.login = seen.login;
    (status.usage, status.progress) = (seen.usage, seen.progress);
    status.changes = seen.changes;
    status.commit_message = seen.commit_message;
    status.worktree = seen.worktree.or(status.worktree.take());
    if let Some((check, result)) = status.check.as_mut().zip(seen.check) {
        (check.passed, check.exit) = result;
    }
    // The keeper's list has all but the daemon's own.
    status.warnings.retain(|warning| warning.kind == DAMAGED);
    status.warnings.extend(seen.warnings);
}

pub fn finish(run: &mut Record, mut outcome: Outcome, moment: Moment) -> Option<&'static str> {
    observe(run, std::mem::take(&mut outcome.observed));
    run.status.warnings.extend(trespass::judge(run, &mut outcome));
    run.status.claim = outcome.claim;
    run.status.exit = outcome.exit;
    run.status.stray_processes = outcome.stray_processes;
    end(run, outcome.ending, Moment { time: outcome.ended_at, ..moment })
}

/// The lease stays: processes of the run may still be writing.
pub fn lose(run: &mut Record, moment: Moment) -> Option<&'static str> {
    run.status.state = State::Unknown;
    run.status.phase = None;
    (run.ended_seq, run.end_hook_is_due, run.environment) =
        (Some(moment.seq), run.has_end_hook, None);
    settle_messages(run, MessageState::Unconfirmed, "the run's keeper was lost");
    Some("run.unknown")
}

/// Only for a run of which no process is left, since this frees its lease.
pub fn end(run: &mut Record, ending: Ending, moment: Moment) -> Option<&'static str> {
    (run.status.state, run.status.failure) = match ending {
        Ending::Finished => (State::FinishedUnreviewed, None),
        Ending::Failed(failure) => (State::Failed, Some(failure)),
        Ending::Stopped => (State::Stopped, None),
        Ending::TimedOut => (State::TimedOut, None),
    };
    run.status.phase = None;
    run.status.ended_at = Some(moment.time);
    run.ended_seq = Some(moment.seq);
    (run.lease, run.watches, run.awaits, run.lacks_environment) = (None, None, None, false);
    (run.slot, run.awaits_slot, run.wants_lease, run.environment) = Default::default();
    (run.end_hook_is_due, run.login_failure, run.status.progress.tool) =
        (run.has_end_hook, None, None);
    // A command's output may be secret, and the journal outlasts its logs.
    run.status.progress.text.take_if(|_| run.status.kind == Kind::Command);
    settle_messages(run, MessageState::Refused, "the run ended before it read this");
    Some("run.ended")
}

/// Brings the status's derived fields in line with the record.
pub fn conclude(
    mut record: Record,
    event: Option<&'static str>,
    effect: Option<Effect>,
    moment: Moment,
) -> Step {
    record.status.lease = record.lease.as_ref().map(|scope| scope.path.clone());
    (record.status.held_for, record.status.held) = advice::why_held(&record).unzip();
    advice::give(&mut record.status);
    if event.is_some() {
        record.status.seq = moment.seq;
    }
    Step { record, event, effect, text: None }
}

#[cfg(test)]
#[path = "machine_tests.rs"]
mod tests;
