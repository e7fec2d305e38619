//! The run state machine. Nothing else assigns a run's state, and nothing here touches the world.

use super::{
    outcome::{Ending, Observed, Outcome},
    record::Record,
    request::Request,
};
use crate::store::FORMAT_VERSION;
use cwctl_protocol::{
    build,
    status::{Claim, Failure, FailureKind, Mode, Phase, State, Status, Warning},
};
use jiff::Timestamp;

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
    Over,
}

fn stage(record: &Record) -> Stage {
    match record.status.state {
        State::Queued if record.is_held() => Stage::Held,
        State::Queued => Stage::Launching,
        State::Running => Stage::Running,
        _ => Stage::Over,
    }
}

pub fn admit(request: &Request, awaits_checkpoint: bool, moment: Moment) -> Step {
    let lease = (request.mode == Mode::Write).then(|| request.scope.clone());
    let status = build!(Status {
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
        checkpoint: Some(request.fork.checkpoint_id.clone()),
        candidate: request.fork.candidate.clone(),
        requested: Some(request.fork.requested.clone()),
        session_id: Some(request.session_id()),
        timeout_seconds: request.timeout_seconds,
        created_at: request.created_at,
    });
    let mut record = Record {
        format_version: FORMAT_VERSION,
        status,
        lease,
        awaits: awaits_checkpoint.then(|| request.fork.checkpoint_id.clone()),
        idempotency: request.idempotency.clone(),
        ..Record::default()
    };
    let effect = launch_unless_held(&mut record);
    conclude(record, Some("run.queued"), effect, moment)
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
        (Launching | Running, Ended(outcome)) => {
            observe(run, outcome.observed);
            run.status.claim = outcome.claim;
            run.status.exit = outcome.exit;
            run.status.stray_processes = outcome.stray_processes;
            (end(run, outcome.ending, Moment { time: outcome.ended_at, ..moment }), None)
        }
        (Launching | Running, KeeperLost(cause)) => {
            // The lease stays: processes of the run may still be writing.
            run.status.warnings.push(Warning::new("keeper-lost", cause));
            run.status.state = State::Unknown;
            run.status.phase = None;
            run.ended_seq = Some(moment.seq);
            (Some("run.unknown"), None)
        }
        _ => return None,
    };
    Some(conclude(record, event, effect, moment))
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
    status.warnings = seen.warnings;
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
    (run.lease, run.awaits, run.lacks_environment) = (None, None, false);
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
    record.status.held = match &record.awaits {
        _ if record.lacks_environment => Some(format!(
            "its environment was lost with the daemon; `cwctl resume {}` supplies yours",
            record.id()
        )),
        Some(checkpoint) => {
            Some(format!("waiting for the turn of checkpoint {checkpoint} to complete"))
        }
        None => None,
    };
    if event.is_some() {
        record.status.seq = moment.seq;
    }
    Step { record, event, effect }
}

#[cfg(test)]
#[path = "machine_tests.rs"]
mod tests;
