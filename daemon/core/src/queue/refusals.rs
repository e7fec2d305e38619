//! What the queue does when a provider turns a worker away.

use super::{Load, Slot, set_limits};
use crate::{
    Decided, Effect,
    run::{self, Run, machine::Input},
    transaction::Transaction,
};
use cwctl_protocol::{
    build,
    pause::{Pause, PauseKind},
    queue::{Limits, Lowered},
    status::{Failure, FailureClass, FailureKind},
};
use jiff::SignedDuration;

/// A lowered limit doubles after so long with no refusal.
const RECOVERY: SignedDuration = SignedDuration::from_secs(30);

/// Holds the runs that wait for the provider of `failed`. They would fail as it did, one after the other.
pub(crate) fn hold_for_provider(
    tx: &mut Transaction,
    failed: &Run,
    failure: &Failure,
) -> Decided<()> {
    if !matches!(failed.slot, Some(Slot::Agent { .. })) {
        return Ok(());
    }
    let would_go_on = |run: &Run| {
        failure.class == Some(FailureClass::UsageLimit)
            && (run.status.resume_at_reset || run.status.fallback.is_some())
    };
    // Each machine has a login of its own.
    let may_have_its_login = |run: &Run| match failed.status.other_machine() {
        Some(machine) => run.pool.iter().any(|place| place.machine == machine),
        None => run.pool.is_empty() || run.pool.iter().any(|place| place.slots.is_none()),
    };
    let would_fail = |run: &Run| {
        run.is_held() && run.slot == failed.slot && may_have_its_login(run) && !would_go_on(run)
    };
    for waiting in tx.state.going_runs(would_fail) {
        run::apply(tx, &waiting, Input::TurnedAway(failed.id().clone(), failure.clone()))?;
    }
    Ok(())
}

/// Call it just before `refused` is paused.
pub(crate) fn ease_off(tx: &mut Transaction, refused: &Run, pause: &Pause) -> Decided<()> {
    let Some(Slot::Agent { provider }) = &refused.slot else { return Ok(()) };
    match pause.kind {
        PauseKind::RateLimit | PauseKind::Overload => {
            let mut limits = Limits::clone(&tx.state.limits);
            let before = limits.lowered.get(provider).map_or(usize::MAX, |lowered| lowered.limit);
            let running = Load::of(&tx.state).agents_of(provider);
            let limit = (running.min(before) / 2).max(1);
            let until = pause
                .until
                .unwrap_or(tx.now)
                .max(tx.now)
                .saturating_add(RECOVERY)
                .unwrap_or(tx.now);
            limits.lowered.insert(provider.clone(), build!(Lowered { limit, until }));
            set_limits(tx, limits);
            tx.effect(Effect::ResetClock);
            Ok(())
        }
        // Only the runs that were told to may spend the next window's quota.
        PauseKind::UsageLimit => {
            let mut failure = Failure::new(FailureKind::ProviderError, &pause.message);
            failure.class = Some(FailureClass::UsageLimit);
            failure.resets_at = pause.resets_at;
            hold_for_provider(tx, refused, &failure)
        }
        _ => Ok(()),
    }
}

/// Doubles each lowered limit whose time has come, and drops those that no longer limit anything.
pub(super) fn relax(tx: &mut Transaction) {
    let mut limits = Limits::clone(&tx.state.limits);
    limits.lowered.retain(|provider, lowered| {
        if lowered.until > tx.now {
            return true;
        }
        lowered.limit = lowered.limit.saturating_mul(2);
        lowered.until = tx.now + RECOVERY;
        lowered.limit
            < limits.providers.get(provider).map_or(limits.agents, |&own| own.min(limits.agents))
    });
    if limits != *tx.state.limits {
        set_limits(tx, limits);
    }
}
