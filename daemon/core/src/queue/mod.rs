//! The queue is not a store of its own. A queued run is a record that lacks a slot, a lease or an environment.

mod needs;
mod refusals;
mod slots;

pub use needs::{held_needs, worker_needs};
pub(crate) use refusals::{ease_off, hold_for_provider};
pub(crate) use slots::Load;
pub use slots::{Limit, Place, Slot, describe_queue};

use crate::{
    Change, Decided, Effect, Reply,
    environment::EnvironmentRef,
    job,
    lifecycle::DaemonMode,
    run::{self, Run},
    schedule,
    transaction::Transaction,
};
use cwctl_protocol::{
    build,
    event::{Event, EventKind},
    queue::{Limits, Resumed, SetLimits},
};

#[derive(Clone, Debug)]
pub enum QueueCommand {
    SetLimits(SetLimits),
    /// The time of a lowered limit has come.
    Relax,
    /// Gives this environment to all work that lacks one, or only to that of a group.
    ResumeAll {
        group: Option<String>,
        environment: EnvironmentRef,
    },
}

pub(crate) fn decide(tx: &mut Transaction, command: &QueueCommand) -> Decided<Reply> {
    match command {
        QueueCommand::SetLimits(call) => {
            let mut limits = Limits::clone(&tx.state.limits);
            limits.agents = call.agents.unwrap_or(limits.agents);
            limits.commands = call.commands.unwrap_or(limits.commands);
            for (provider, limit) in &call.providers {
                match limit {
                    Some(limit) => limits.providers.insert(provider.clone(), *limit),
                    None => limits.providers.remove(provider),
                };
            }
            set_limits(tx, limits);
            Ok(Reply::Done)
        }
        QueueCommand::Relax => {
            refusals::relax(tx);
            Ok(Reply::Done)
        }
        QueueCommand::ResumeAll { group, environment } => {
            let is_wanted = |run: &Run| {
                run.lacks_environment && (group.is_none() || run.status.group == *group)
            };
            let runs = tx.state.going_runs(is_wanted);
            for lacking in &runs {
                run::supply_environment(tx, lacking, environment)?;
            }
            let schedules =
                if group.is_none() { schedule::supply_environment(tx, environment) } else { 0 };
            let plans = job::supply_environment(tx, group.as_deref(), environment)?;
            Ok(Reply::Resumed(build!(Resumed { runs: runs.len(), schedules, plans })))
        }
    }
}

/// Gives out the leases and the slots that are free.
pub(crate) fn advance(tx: &mut Transaction) -> Decided<()> {
    tx.effect(Effect::UpdateVault);
    run::follow_holds(tx)?;
    if tx.state.mode == DaemonMode::Closing {
        return Ok(());
    }
    for (waiting, input) in slots::grants(&tx.state) {
        run::apply(tx, &waiting, input)?;
    }
    Ok(())
}

fn set_limits(tx: &mut Transaction, limits: Limits) {
    tx.commit(EventKind::QueueLimits, "queue", Event::default(), Change::Limits(limits));
    tx.due.queue = true;
}
