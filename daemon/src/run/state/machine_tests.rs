use super::*;
use crate::run::state::slots::Slot;
use cwctl_git::Scope;
use cwctl_protocol::{
    CheckpointId, build,
    status::{Claim, Status},
};
use cwctl_system::files::FORMAT_VERSION;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

fn at(seq: u64) -> Moment {
    Moment { time: Timestamp::UNIX_EPOCH, seq }
}

fn queued(awaits_checkpoint: bool) -> Record {
    Record {
        status: build!(Status { state: State::Queued }),
        lease: Some(Scope { path: "/checkout".into(), is_git: true }),
        awaits: awaits_checkpoint.then(|| CheckpointId::new("abc")),
        slot: Some(Slot::Command),
        awaits_slot: awaits_checkpoint.then_some(Full::Commands),
        ..Record::default()
    }
}

fn started() -> Input {
    Input::Observed(Box::new(Observed {
        started_at: Some(Timestamp::UNIX_EPOCH),
        phase: Some(Phase::Worker),
        ..Observed::default()
    }))
}

fn ended(ending: Ending) -> Input {
    Input::Ended(Box::new(Outcome {
        format_version: FORMAT_VERSION,
        ending,
        ended_at: Timestamp::UNIX_EPOCH,
        claim: Claim::None,
        exit: None,
        stray_processes: 0,
        observed: Observed::default(),
        violation: None,
        parent_change: None,
        integration: None,
        refusal: None,
    }))
}

fn after(record: Record, inputs: impl IntoIterator<Item = Input>) -> Record {
    inputs.into_iter().fold(record, |record, input| step(&record, input, at(1)).unwrap().record)
}

#[test]
fn a_stop_that_comes_too_late_does_not_hide_success() {
    let record = after(queued(false), [started(), Input::StopRequested, ended(Ending::Finished)]);
    assert_eq!(record.status.state, State::FinishedUnreviewed);
}

#[test]
fn a_run_stopped_before_its_keeper_started_is_not_held_for_an_environment() {
    let record = after(queued(false), [Input::StopRequested, Input::EnvironmentLost]);
    assert_eq!((record.status.state, record.lease), (State::Stopped, None));
}

#[test]
fn a_held_run_takes_its_slot_only_when_nothing_else_holds_it() {
    let record = after(queued(true), [Input::EnvironmentLost]);
    let pinned = step(&record, Input::CheckpointPinned, at(2)).unwrap();
    assert_eq!(pinned.effect, None);
    let supplied = step(&pinned.record, Input::EnvironmentSupplied("token".into()), at(3)).unwrap();
    assert!(step(&pinned.record, Input::SlotGranted, at(3)).is_none());
    let granted = step(&supplied.record, Input::SlotGranted, at(4)).unwrap();
    assert_eq!(
        (supplied.effect, granted.effect, granted.record.status.held),
        (None, Some(Effect::Launch), None)
    );
}

fn any_input() -> impl Strategy<Value = Input> {
    select(vec![
        Input::CheckpointPinned,
        Input::CheckpointFailed("aborted".into()),
        Input::EnvironmentLost,
        Input::EnvironmentSupplied("token".into()),
        Input::LaunchFailed("no memory".into()),
        Input::StopRequested,
        Input::SlotGranted,
        Input::SlotRefused(Full::Provider),
        Input::TurnedAway(RunId::default(), Default::default()),
        Input::BudgetSpent("all".into()),
        Input::Observed(Box::default()),
        started(),
        ended(Ending::Finished),
        ended(Ending::TimedOut),
        Input::KeeperLost("killed".into()),
        Input::LeaseReleased,
        Input::Recovered { ended: 0 },
    ])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_invariants_hold_for_any_order_of_inputs(
        awaits_checkpoint: bool,
        inputs in prop::collection::vec(any_input(), 0..12),
    ) {
        let mut record = queued(awaits_checkpoint);
        for (seq, input) in (1..).zip(inputs) {
            let Some(next) = step(&record, input.clone(), at(seq)) else { continue };
            let (before, now) = (record.status.state, next.record.status.state);
            prop_assert!(!record.is_settled(), "{input:?} changed a settled run");
            prop_assert!(before == now || next.event.is_some(), "a change of state has an event");
            prop_assert!(before == State::Queued || now != State::Queued, "a run never goes back");
            prop_assert!(next.effect != Some(Effect::Launch) || record.is_held());
            prop_assert!(now != State::FinishedUnreviewed || matches!(input, Input::Ended(_)));
            let is_released = record.lease.is_none() || matches!(input, Input::LeaseReleased);
            prop_assert!(!is_released || before == State::Unknown);
            prop_assert_eq!(next.record.lease.is_none(), next.record.is_settled() || is_released);
            prop_assert_eq!(next.record.ended_seq.is_some(), now.has_ended());
            prop_assert_eq!(next.record.status.failure.is_some(), now == State::Failed);
            prop_assert_eq!(next.record.status.held.is_some(), next.record.is_held());
            prop_assert_eq!(next.record.slot.is_none(), next.record.lease.is_none());
            record = next.record;
        }
    }
}
