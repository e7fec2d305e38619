//! Writer leases. Each is part of its holder's record, so the two cannot disagree after a crash.

use crate::{State, run::Run};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build, lease::Lease, status::State as RunState,
    text::command_excerpt,
};
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// What one lease covers: a Git checkout with its submodules, or outside Git a folder with all below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub path: PathBuf,
    pub is_git: bool,
}

impl Scope {
    pub fn checkout(top: &Path) -> Self {
        Self { path: top.to_owned(), is_git: true }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.path == other.path || self.covers(&other.path) || other.covers(&self.path)
    }

    /// A worktree or repository kept inside a Git checkout is a checkout of its own.
    pub fn covers(&self, inner: &Path) -> bool {
        !self.is_git && inner.starts_with(&self.path)
    }
}

/// The run that holds a lease of which `is_wanted` is true.
pub fn lease_holder(state: &State, is_wanted: impl Fn(&Scope) -> bool) -> Option<&Arc<Run>> {
    state.active_runs().find(|run| run.lease.as_ref().is_some_and(&is_wanted))
}

/// `except` is a run whose own lease does not count.
pub fn require_unleased(state: &State, scope: &Scope, except: Option<&RunId>) -> Result<()> {
    let is_in_the_way = |run: &&Arc<Run>| {
        Some(run.id()) != except && run.lease.as_ref().is_some_and(|held| held.overlaps(scope))
    };
    match state.active_runs().find(is_in_the_way) {
        Some(holder) => Err(lease_held(holder)),
        None => Ok(()),
    }
}

/// The lease that a run holds, as the API gives it.
pub fn describe_lease(run: &Run) -> Option<Lease> {
    let work = match &run.status.command {
        Some(command) => {
            let words = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
            format!("{}: {}", run.status.kind, command_excerpt(&words, 60))
        }
        None => format!("task {}", run.status.task_id),
    };
    Some(build!(Lease {
        path: run.lease.as_ref()?.path.clone(),
        holder: format!("run {} ({work})", run.id()),
        run: Some(run.id().clone()),
        stale: run.status.state == RunState::Unknown,
        since: run.status.created_at,
    }))
}

/// The refusal of whatever wants the checkout that `holder` has.
pub fn lease_held(holder: &Run) -> Error {
    let run = holder.id();
    let lease = describe_lease(holder).unwrap_or_default();
    let (path, holder) = (lease.path.display(), lease.holder);
    if lease.stale {
        return Error::new(
            ErrorKind::LeaseHeld,
            format!("{path} has a stale lease from {holder}, whose keeper was lost"),
            format!("It may still be writing. `cwctl recover {run}` shows what is left of it."),
        );
    }
    Error::new(
        ErrorKind::LeaseHeld,
        format!("{path} is being written by {holder}"),
        format!(
            "Wait for it (`cwctl wait {run}`, or --queue on a new run) or stop it (`cwctl stop {run}`)."
        ),
    )
}
