use super::*;
use crate::{
    environment::EnvironmentRef,
    lease::Scope,
    run::{MachineWait, ParentChange},
};
use cwctl_protocol::{
    CheckpointId, RunId, build,
    evidence::CheckResult,
    pause::{Pause, PauseKind},
    question::Question,
    status::Claim,
    worktree::Worktree,
};
use std::{collections::BTreeSet, sync::Arc};

fn at(seq: u64) -> Moment {
    Moment { time: Timestamp::UNIX_EPOCH, seq }
}

fn queued(is_held: bool) -> Run {
    let scope = Some(Scope::checkout("/checkout".as_ref()));
    Run {
        status: build!(Status {
            state: RunState::Queued,
            steerable: true,
            worktree: Some(Worktree::default())
        }),
        lease: scope.clone().filter(|_| !is_held),
        wants_lease: scope.filter(|_| is_held),
        awaits: is_held.then(|| CheckpointId::new("abc")),
        slot: Some(Slot::Command),
        awaits_slot: is_held.then_some(Limit::Commands),
        has_end_hook: true,
        ..Run::default()
    }
}

fn started() -> Input {
    let observed = Observed {
        started_at: Some(Timestamp::UNIX_EPOCH),
        phase: Some(Phase::Worker),
        ..Observed::default()
    };
    Input::Observed(Box::new(observed))
}

fn ended(ending: Ending) -> Input {
    Input::Ended(Box::new(Outcome {
        format_version: 1,
        ending,
        ended_at: Timestamp::UNIX_EPOCH,
        claim: Claim::None,
        blocked_report: None,
        exit: None,
        stray_processes: 0,
        observed: Observed::default(),
        violation: None,
        parent_change: Some(ParentChange { files: None, has_moved: true }),
        integration: None,
        refusal: None,
    }))
}

fn supplied() -> Input {
    Input::EnvironmentSupplied(EnvironmentRef::new("token".to_owned(), Arc::default()))
}

fn after(run: Run, inputs: impl IntoIterator<Item = Input>) -> Run {
    inputs.into_iter().fold(run, |run, input| step(&run, input, at(1)).unwrap().run)
}

#[test]
fn a_stop_that_comes_too_late_does_not_hide_success() {
    let run = after(queued(false), [started(), Input::StopRequested, ended(Ending::Finished)]);
    assert_eq!(run.status.state, RunState::FinishedUnreviewed);
}

#[test]
fn a_run_stopped_before_its_keeper_started_is_not_held_for_an_environment() {
    let run = after(queued(false), [Input::StopRequested, Input::EnvironmentLost]);
    assert_eq!((run.status.state, run.lease), (RunState::Stopped, None));
}

#[test]
fn a_held_run_takes_its_slot_only_when_nothing_else_holds_it() {
    let run =
        after(queued(true), [Input::EnvironmentLost, Input::CheckpointPinned, Input::LeaseGranted]);
    assert!(step(&run, Input::SlotGranted(None), at(2)).is_none());
    let run = after(run, [supplied(), Input::SlotGranted(None)]);
    assert_eq!((Stage::of(&run), run.status.held), (Stage::Launching, None));
}

/// Each input names the one after it, so the compiler sees to it that a new input is drawn too.
fn next_input(input: &Input) -> Option<Input> {
    let verdict = |decision| Input::Judged(Box::new(build!(Verdict { decision })), None);
    let worktree = || Box::new(build!(Worktree { branch: "other".to_owned() }));
    Some(match input {
        Input::CheckpointPinned => Input::CheckpointFailed("aborted".into()),
        Input::CheckpointFailed(_) => Input::EnvironmentLost,
        Input::EnvironmentLost => supplied(),
        Input::EnvironmentSupplied(_) => Input::TurnedAway(RunId::default(), Failure::default()),
        Input::TurnedAway(..) => Input::LeaseGranted,
        Input::LeaseGranted => Input::SlotGranted(None),
        Input::SlotGranted(None) => Input::SlotGranted(Some("big".to_owned())),
        Input::SlotGranted(Some(_)) => Input::SlotRefused(Limit::Provider),
        Input::SlotRefused(_) => Input::BudgetSpent("all".into()),
        Input::BudgetSpent(_) => Input::LaunchFailed("no memory".into()),
        Input::LaunchFailed(_) => {
            Input::MachineWaitChanged(Some(MachineWait::Unreachable("no route".into())))
        }
        Input::MachineWaitChanged(Some(_)) => Input::MachineWaitChanged(None),
        Input::MachineWaitChanged(None) => Input::Displaced,
        Input::Displaced => Input::StopRequested,
        Input::StopRequested => Input::Observed(Box::default()),
        Input::Observed(observed) if observed.started_at.is_none() => started(),
        Input::Observed(_) => Input::WorktreeChanged(WorktreeChange::Created, Box::default()),
        Input::WorktreeChanged(..) => {
            Input::Noticed(Notice { index: 0, kind: NoticeKind::Matched, text: "ready".into() })
        }
        Input::Noticed(_) => Input::MessageSent(Box::default()),
        Input::MessageSent(_) => Input::MessageSettled(Receipt { id: 0, refusal: None }),
        Input::MessageSettled(_) => Input::Asked(Box::new(build!(Question { id: 1 }))),
        Input::Asked(_) => Input::Withdrawn(1),
        Input::Withdrawn(_) => Input::Answered { question: 1, answer: "yes".into(), message: None },
        Input::Answered { .. } => {
            let pause = KeeperPause {
                number: 1,
                is_due: true,
                takeover: Some(1),
                pause: build!(Pause { kind: PauseKind::Overload }),
            };
            Input::PauseChanged(Some(Box::new(pause)))
        }
        Input::PauseChanged(Some(_)) => Input::PauseChanged(None),
        Input::PauseChanged(None) => Input::PauseCutShort,
        Input::PauseCutShort => Input::PauseReleased,
        Input::PauseReleased => Input::StallChanged(Some("for an hour".into())),
        Input::StallChanged(_) => Input::Switched(Box::default()),
        Input::Switched(_) => Input::TakeoverAsked,
        Input::TakeoverAsked => Input::TakenOver(RunId::default()),
        Input::TakenOver(_) => Input::HandedBack,
        Input::HandedBack => ended(Ending::Finished),
        Input::Ended(outcome) if outcome.ending == Ending::Finished => ended(Ending::TimedOut),
        Input::Ended(_) => Input::KeeperLost("killed".into()),
        Input::KeeperLost(_) => Input::LeaseReleased,
        Input::LeaseReleased => Input::Recovered { ended: 0 },
        Input::Recovered { .. } => Input::EndHookStarted,
        Input::EndHookStarted => Input::WorktreeUpdated(worktree()),
        Input::WorktreeUpdated(_) => verdict(RunState::Accepted),
        Input::Judged(given, _) if given.decision == RunState::Accepted => {
            verdict(RunState::Rejected)
        }
        Input::Judged(..) => Input::Reviewed(Box::default()),
        Input::Reviewed(_) => {
            let check = Some(build!(CheckResult { passed: Some(true) }));
            Input::Rechecked { repeat: Box::new(build!(Status { check })), is_for_verdict: false }
        }
        Input::Rechecked { .. } => Input::Retried(RunId::default()),
        Input::Retried(_) => Input::Integrated(Box::default()),
        Input::Integrated(_) => Input::WorkRestored(Warning::default()),
        Input::WorkRestored(_) => Input::EventLost(EventKind::RunRejected),
        Input::EventLost(_) => return None,
    })
}

fn require_invariants(before: &Run, input: &Input, Transition { run, event, .. }: &Transition) {
    let (was, is) = (before.status.state, run.status.state);
    assert!(was == is || event.is_some(), "a change of state has an event");
    assert!(before.is_unstarted() || is != RunState::Queued, "a run never goes back");
    assert!(
        before.is_unstarted() || before.status.machine == run.status.machine,
        "a run that has begun stays on its machine"
    );
    assert!(
        !before.is_settled() || was == is || matches!(input, Input::Judged(..)),
        "only a verdict changes an ending"
    );
    assert!(is != RunState::FinishedUnreviewed || was == is || matches!(input, Input::Ended(_)));
    assert!(run.status.integration.is_none() || is == RunState::Accepted);
    let has_let_go = before.lease.is_some() && run.lease.is_none();
    assert!(
        !has_let_go
            || run.is_settled()
            || (was == RunState::Unknown && matches!(input, Input::LeaseReleased))
    );
    assert!(!run.is_settled() || (run.lease.is_none() && run.slot.is_none() && !run.is_held()));
    assert!(is != RunState::Running || run.lease.is_some(), "a writer runs only with its lease");
    assert_eq!(run.ended_seq.is_some(), is.has_ended());
    assert!(is != RunState::Failed || run.status.failure.is_some());
    assert_eq!(run.status.held.is_some(), run.is_held() || run.awaits_machine.is_some());
    assert!(matches!(is, RunState::Running | RunState::Unreachable) || run.status.pause.is_none());
    let has_question = run.status.open_questions().next().is_some();
    assert!(!has_question || !run.stop_requested, "a stopped run takes no answer");
    assert!(
        !is.has_ended()
            || run.status.messages.iter().all(|message| message.state != MessageState::Pending)
    );
}

#[test]
fn the_invariants_hold_for_any_order_of_inputs() {
    let inputs = Vec::from_iter(std::iter::successors(Some(Input::CheckpointPinned), next_input));
    let (mut rng, mut effective) = (fastrand::Rng::with_seed(7), BTreeSet::new());
    for _ in 0..20_000 {
        let mut run = queued(rng.bool());
        for _ in 1..40 {
            let place = rng.usize(..inputs.len());
            let Some(transition) = step(&run, inputs[place].clone(), at(1)) else { continue };
            require_invariants(&run, &inputs[place], &transition);
            effective.insert(place);
            run = transition.run;
        }
    }
    assert_eq!(effective.len(), inputs.len(), "every input has counted in some run");
}
