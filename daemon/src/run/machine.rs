//! The run state machine. Nothing else assigns a run's state, and nothing here touches the world.

use super::{
    advice,
    outcome::{Ending, News, Observed, Outcome},
    record::Record,
    request::{Request, Work},
    trespass,
};
use crate::{checkout::Scope, store::FORMAT_VERSION};
use cwctl_protocol::{
    RunId, build,
    evidence::{Changes, CheckResult},
    review::{Integration, Verdict},
    status::{Claim, Failure, FailureKind, HeldFor, Kind, Phase, Sandbox, State, Status, Warning},
    worktree::Worktree,
};
use jiff::Timestamp;

const DAMAGED: &str = "record-damaged";

#[derive(Clone, Debug)]
pub enum Input {
    CheckpointPinned,
    CheckpointFailed(String),
    /// Nothing was ever started, and the daemon that knew the environment is gone.
    EnvironmentLost,
    EnvironmentSupplied,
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
    Integrated(Box<Integration>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Launch,
    StopKeeper,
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

pub fn admit(request: &Request, awaits_checkpoint: bool, moment: Moment) -> Step {
    let lease = request.takes_lease().then(|| request.scope.clone());
    let watches = match &request.worktree {
        Some(isolated) => {
            request.fork().map(|_| Scope { path: isolated.parent_scope.clone(), is_git: true })
        }
        None => lease.is_none().then(|| request.scope.clone()),
    };
    let mut status = build!(Status {
        format_version: FORMAT_VERSION,
        id: request.id.clone(),
        state: State::Queued,
        claim: Claim::None,
        warnings: request.warnings.clone(),
        task_id: request.task_id.clone(),
        role: request.role.clone(),
        mode: request.mode,
        run_dir: request.run_dir.clone(),
        cwd: request.cwd.clone(),
        owner: request.owner.clone(),
        kind: request.kind(),
        worktree: request.worktree.as_ref().map(|it| it.info.clone()),
        check: request.check.clone().map(|command| build!(CheckResult { command })),
        sandbox: if request.sandbox.is_some() { Sandbox::Workspace } else { Sandbox::None },
        attempt: request.retry.as_ref().map_or(1, |retry| retry.attempt),
        retry_of: request.retry.as_ref().map(|retry| retry.of.clone()),
        timeout_seconds: request.timeout_seconds,
        created_at: request.created_at,
    });
    match &request.work {
        Work::Agent(fork) => {
            status.checkpoint = Some(fork.checkpoint_id.clone());
            status.candidate.clone_from(&fork.candidate);
            status.requested = Some(fork.requested.clone());
            status.session_id = Some(request.session_id());
        }
        Work::Hold { command } => status.command = Some(command.clone()),
        Work::Chore(chore) => status.command = Some(chore.words()),
    }
    let mut record = Record {
        format_version: FORMAT_VERSION,
        awaits: status.checkpoint.clone().filter(|_| awaits_checkpoint),
        status,
        lease,
        watches,
        idempotency: request.idempotency.clone(),
        first_attempt: request.first_attempt.clone(),
        chore_of: request.chore().map(|chore| chore.of.clone()),
        ..Record::default()
    };
    let effect = launch_unless_held(&mut record);
    conclude(record, Some("run.queued"), effect, moment)
}

/// For a run whose every line in the journal was damaged. Its keeper's files will tell the rest.
pub fn readmit(request: &Request, awaits_checkpoint: bool, moment: Moment) -> Step {
    let mut step = admit(request, awaits_checkpoint, moment);
    let cause = "the journal had lost this run, and it was rebuilt from its request";
    step.record.status.warnings.push(Warning::new(DAMAGED, cause));
    Step { effect: None, ..step }
}

/// What can still be said of a settled run whose archived record is damaged.
pub fn reconstruct(
    number: u64,
    request: Option<&Request>,
    outcome: Option<Outcome>,
    cause: String,
) -> Record {
    let moment = Moment { time: Timestamp::UNIX_EPOCH, seq: 1 };
    let nameless = || {
        let status = build!(Status {
            format_version: FORMAT_VERSION,
            id: RunId::new(number, "damaged"),
            claim: Claim::None
        });
        Record { format_version: FORMAT_VERSION, status, ..Record::default() }
    };
    let mut run = request.map_or_else(nameless, |request| admit(request, false, moment).record);
    run.lease = None;
    match outcome {
        Some(outcome) => drop(finish(&mut run, outcome, moment)),
        None => drop(lose(&mut run, moment)),
    }
    run.status.warnings.push(Warning::new(DAMAGED, cause));
    conclude(run, None, None, moment).record
}

/// None if the input means nothing in the run's present state.
pub fn step(before: &Record, input: Input, moment: Moment) -> Option<Step> {
    use {Input::*, Stage::*};
    let mut record = before.clone();
    let run = &mut record;
    let failed = |kind, message| Ending::Failed(Failure::new(kind, message));
    let (event, effect) = match (stage(before), input) {
        (Held, CheckpointPinned) if before.awaits.is_some() => {
            run.awaits = None;
            (Some("run.released"), launch_unless_held(run))
        }
        (Held, EnvironmentSupplied) if before.lacks_environment => {
            run.lacks_environment = false;
            (Some("run.resumed"), launch_unless_held(run))
        }
        (Held, CheckpointFailed(cause)) if before.awaits.is_some() => {
            (end(run, failed(FailureKind::CheckpointFailed, cause), moment), None)
        }
        (Held, StopRequested) => (end(run, Ending::Stopped, moment), None),
        (Launching, EnvironmentLost | LaunchFailed(_)) if before.stop_requested => {
            (end(run, Ending::Stopped, moment), None)
        }
        (Launching, EnvironmentLost) if before.status.kind != Kind::Agent => {
            let cause = "the daemon went away before its command was started".to_owned();
            (end(run, failed(FailureKind::Spawn, cause), moment), None)
        }
        (Held | Launching, EnvironmentLost) if !before.lacks_environment => {
            run.lacks_environment = true;
            run.status.phase = None;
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
            run.status.state = State::Running;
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
            run.status.warnings.push(Warning::new("keeper-lost", cause));
            (lose(run, moment), None)
        }
        (Lost, LeaseReleased) if before.lease.is_some() => {
            run.lease = None;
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
        (Over, input) => (Some(review(run, input)?), None),
        _ => return None,
    };
    Some(conclude(record, event, effect, moment))
}

/// What can still happen to a run that has ended.
fn review(run: &mut Record, input: Input) -> Option<&'static str> {
    let status = &mut run.status;
    match input {
        Input::Judged(judged) if status.integration.is_none() => {
            let (verdict, changes) = *judged;
            let is_accepted = verdict.decision == State::Accepted;
            status.state = if is_accepted { State::Accepted } else { State::Rejected };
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

fn launch_unless_held(run: &mut Record) -> Option<Effect> {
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
    status.usage = seen.usage;
    status.changes = seen.changes;
    status.worktree = seen.worktree.or(status.worktree.take());
    if let Some((check, result)) = status.check.as_mut().zip(seen.check) {
        (check.passed, check.exit) = result;
    }
    // The keeper's list has all but the daemon's own.
    status.warnings.retain(|warning| warning.kind == DAMAGED);
    status.warnings.extend(seen.warnings);
}

fn finish(run: &mut Record, mut outcome: Outcome, moment: Moment) -> Option<&'static str> {
    observe(run, std::mem::take(&mut outcome.observed));
    run.status.warnings.extend(trespass::judge(run, &mut outcome));
    run.status.claim = outcome.claim;
    run.status.exit = outcome.exit;
    run.status.stray_processes = outcome.stray_processes;
    end(run, outcome.ending, Moment { time: outcome.ended_at, ..moment })
}

/// The lease stays: processes of the run may still be writing.
fn lose(run: &mut Record, moment: Moment) -> Option<&'static str> {
    run.status.state = State::Unknown;
    run.status.phase = None;
    run.ended_seq = Some(moment.seq);
    Some("run.unknown")
}

/// Only for a run of which no process is left, since this frees its lease.
fn end(run: &mut Record, ending: Ending, moment: Moment) -> Option<&'static str> {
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
    Some("run.ended")
}

/// Brings the status's derived fields in line with the record.
fn conclude(
    mut record: Record,
    event: Option<&'static str>,
    effect: Option<Effect>,
    moment: Moment,
) -> Step {
    record.status.lease = record.lease.as_ref().map(|scope| scope.path.clone());
    (record.status.held_for, record.status.held) = match &record.awaits {
        _ if record.lacks_environment => {
            let run = record.id();
            let why = format!(
                "its environment was lost with the daemon; `cwctl resume {run}` supplies yours"
            );
            (Some(HeldFor::Environment), Some(why))
        }
        Some(checkpoint) => {
            let why = format!("waiting for the turn of checkpoint {checkpoint} to complete");
            (Some(HeldFor::Checkpoint), Some(why))
        }
        None => (None, None),
    };
    advice::give(&mut record.status);
    if event.is_some() {
        record.status.seq = moment.seq;
    }
    Step { record, event, effect }
}

#[cfg(test)]
#[path = "machine_tests.rs"]
mod tests;
