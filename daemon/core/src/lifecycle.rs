//! The start and the end of a daemon.

use crate::{
    Decided, Effect, Reply, State, checkpoint,
    environment::{EnvironmentRef, Submitter, is_available},
    job::Job,
    run::{self, Run, machine::Input},
    schedule::StoredSchedule,
    transaction::Transaction,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DaemonMode {
    /// The state is as the journal had it. Nothing follows from a change yet.
    #[default]
    Starting,
    /// The next decision also makes up for what was lost with the last daemon.
    CatchingUp,
    Serving,
    /// Every run has been asked to stop, and no more are admitted.
    Closing,
}

#[derive(Clone, Debug)]
pub enum LifecycleCommand {
    /// Takes over from the last daemon. It journals nothing, so it also works on a full disk.
    Start(Box<Inheritance>),
    /// Asks for nothing but what follows from the state.
    CatchUp,
    /// Stops every run, and admits no more.
    Close,
}

/// What a new daemon has found outside the journal.
#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    /// The vault's environments, by token.
    pub environments: BTreeMap<String, Arc<Submitter>>,
    /// For the queued runs of schedules that make their environment from what is stored.
    pub minimal_environments: BTreeMap<RunId, EnvironmentRef>,
    /// The highest number of a run that has files, so that it is not given again.
    pub last_run: u64,
}

pub(crate) fn decide(tx: &mut Transaction, command: &LifecycleCommand) -> Decided<Reply> {
    match command {
        LifecycleCommand::Start(inheritance) => {
            restore_environments(&mut tx.state, inheritance);
            tx.state.last_run = tx.state.last_run.max(inheritance.last_run);
            tx.state.mode = DaemonMode::CatchingUp;
            take_up_effects(tx);
        }
        LifecycleCommand::CatchUp => {}
        LifecycleCommand::Close => {
            let going = tx.state.going_runs(|_| true);
            run::request_stops(tx, &going)?;
            tx.state.mode = DaemonMode::Closing;
            tx.effect(Effect::UpdateVault);
            return Ok(Reply::Stopping(going));
        }
    }
    Ok(Reply::Done)
}

fn restore_environments(state: &mut State, inheritance: &Inheritance) {
    let from_vault = |stored: &EnvironmentRef| {
        let content = inheritance.environments.get(stored.token())?;
        Some(EnvironmentRef::new(stored.token().to_owned(), content.clone()))
    };
    for run in state.runs.clone().values().filter(|run| !run.has_ended() && !run.lacks_environment)
    {
        let environment = run.environment.as_ref().and_then(from_vault);
        let environment =
            environment.or_else(|| inheritance.minimal_environments.get(run.id()).cloned());
        state.put_run(Arc::new(Run { environment, ..Run::clone(run) }));
    }
    for (id, job) in state.jobs.clone() {
        let environment = job.environment.as_ref().and_then(from_vault);
        state.jobs.insert(id, Arc::new(Job { environment, ..Job::clone(&job) }));
    }
    for (id, stored) in state.schedules.clone() {
        let environment = stored.environment.as_ref().and_then(from_vault);
        state
            .schedules
            .insert(id, Arc::new(StoredSchedule { environment, ..StoredSchedule::clone(&stored) }));
    }
    let deposits = state.deposits.iter();
    state.deposits =
        deposits.filter_map(|(name, stored)| Some((name.clone(), from_vault(stored)?))).collect();
}

/// Hands out again the effects that the last daemon had not seen through.
fn take_up_effects(tx: &mut Transaction) {
    let state = tx.state.clone();
    for run in state.runs.values() {
        if !run.has_ended() && !run.is_held() {
            tx.effect(Effect::Reattach(run.clone()));
        }
        if run.end_hook_is_due {
            tx.effect(Effect::EndHook { run: run.clone(), environment: None });
        }
    }
    for pending in state.pending_checkpoints.values() {
        tx.effect(Effect::AwaitTurn(pending.clone()));
    }
}

/// Comes before the queue moves, or a slot could go to a run that has no environment.
pub(crate) fn catch_up(tx: &mut Transaction) -> Decided<()> {
    tx.state.mode = DaemonMode::Serving;
    for run in tx.state.runs.clone().values().filter(|run| !run.has_ended()) {
        if run.is_held() && !is_available(&run.environment) {
            run::apply(tx, run.id(), Input::EnvironmentLost)?;
        }
        // The call that asked for it has died with the last daemon.
        if run.awaits_hold() {
            run::apply(tx, run.id(), Input::HandedBack)?;
        }
        // Each of these is committed with its cause, but the journal may have been damaged since.
        if let Some(awaited) = &run.awaits {
            checkpoint::release_runs(tx, awaited)?;
        }
        if let Some(last) = &run.status.retry_of {
            run::apply(tx, last, Input::Retried(run.id().clone()))?;
        }
    }
    tx.due.groups.extend(tx.state.groups.keys().cloned());
    tx.due.queue = true;
    tx.due.jobs = true;
    Ok(())
}

pub fn require_not_closing(state: &State) -> Result<()> {
    if state.mode != DaemonMode::Closing {
        return Ok(());
    }
    let problem = "the daemon is stopping its runs, and takes no new ones";
    Err(Error::new(ErrorKind::WrongState, problem, "Try again once it has stopped."))
}
