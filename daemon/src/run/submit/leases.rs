//! Writer leases: each is part of its holder's record.

use crate::run::{
    Submitter, Supervisor,
    state::{
        folder::StateDir,
        machine::Input,
        record::Record,
        request::{Request, Work},
    },
};
use cwctl_agents as agent;
use cwctl_git::Scope;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    lease::{Hold, Holding, Leases, Released},
    status::State,
};
use cwctl_system::{blocking, input, process::marker::Marker};
use std::{path::PathBuf, sync::Arc};

impl Supervisor {
    pub fn leases(&self) -> Leases {
        let view = self.ledger.view();
        build!(Leases {
            leases: view.live.runs.values().filter_map(|run| run.held_lease()).collect()
        })
    }

    fn holder(&self, is_it: impl Fn(&Record, &Scope) -> bool) -> Option<Arc<Record>> {
        let view = self.ledger.view();
        view.live
            .runs
            .values()
            .find(|run| run.lease.as_ref().is_some_and(|held| is_it(run, held)))
            .cloned()
    }

    pub(in crate::run) fn require_unleased(&self, scope: &Scope, wanted_by: &RunId) -> Result<()> {
        let holder = self.holder(|run, held| run.id() != wanted_by && held.overlaps(scope));
        holder.map_or(Ok(()), |holder| Err(lease_held(&holder)))
    }

    /// Frees a stale lease. Its run stays `unknown`.
    pub async fn release_lease(self: &Arc<Self>, path: PathBuf) -> Result<Released> {
        let this = self.clone();
        let (holder, scope) = blocking(move || {
            // The checkout may have been deleted since.
            let path = input::settle("the checkout", &path)?;
            let scope = Scope::of(&path);
            let covers =
                |held: &Scope| held.path == scope.path || held.path == path || held.covers(&path);
            let holder = this.holder(|_, held| covers(held));
            match &holder {
                None => drop(input::folder("the checkout", &path)?),
                Some(holder) if holder.status.state != State::Unknown => {
                    return Err(lease_held(holder));
                }
                Some(holder) => this.require_no_survivor(holder)?,
            }
            Ok((holder, scope))
        })
        .await?;
        let Some(holder) = holder else { return Ok(build!(Released { path: scope.path })) };
        let run = holder.id().clone();
        self.write(move |this, writer| this.apply(writer, &run, Input::LeaseReleased)).await?;
        let path = holder.status.lease.clone().unwrap_or(scope.path);
        Ok(build!(Released { path, released: true, run: Some(holder.id().clone()) }))
    }

    /// Admits a run whose keeper the caller starts, so that its command has the caller's terminal.
    pub async fn hold(self: &Arc<Self>, hold: Hold, caller: Option<i32>) -> Result<Holding> {
        let (request, submitter) = blocking(move || examine(hold, caller)).await?;
        self.admit_hold(request, submitter).await
    }

    pub(super) async fn admit_hold(
        self: &Arc<Self>,
        request: Request,
        submitter: Submitter,
    ) -> Result<Holding> {
        let run = self
            .write(|this, writer| this.admit(writer, request.into(), Some(submitter.into())))
            .await?;
        let marker = Marker { root: self.root.path().to_owned(), run: run.clone() };
        let variables = marker.variables().map(|(name, value)| (name.into(), value.into()));
        let state = StateDir::of(&self.root, &run).0.to_string_lossy().into_owned();
        Ok(build!(Holding {
            run,
            keeper_arguments: vec!["keeper".into(), "--foreground".into(), state],
            keeper_env: variables.into_iter().collect(),
        }))
    }
}

fn examine(hold: Hold, caller: Option<i32>) -> Result<(Request, Submitter)> {
    crate::run::validate::command_line(&hold.command, "-- $SHELL")?;
    let submitter = Submitter::identify(hold.env, caller)?;
    let folder = input::folder("the checkout", &hold.path)?;
    let request = Request {
        cwd: hold.cwd.map_or(Ok(folder.clone()), |cwd| input::folder("the cwd", &cwd))?,
        owner: agent::calling_session_id(&submitter.env),
        ..Request::plain("hold", Scope::of(&folder), Work::Hold { command: hold.command })
    };
    Ok((request, submitter))
}

fn lease_held(holder: &Record) -> Error {
    let (run, lease) = (holder.id(), holder.held_lease().unwrap_or_default());
    let (path, holder) = (lease.path.display(), lease.holder);
    let (problem, hint) = match lease.stale {
        true => (
            format!("{path} has a stale lease from {holder}, whose keeper was lost"),
            format!("It may still be writing. `cwctl recover {run}` shows what is left of it."),
        ),
        false => (
            format!("{path} is being written by {holder}"),
            format!(
                "Wait for it (`cwctl wait {run}`, or --queue on a new run) or stop it (`cwctl stop {run}`)."
            ),
        ),
    };
    Error::new(ErrorKind::LeaseHeld, problem, hint)
}
