//! `lease.release`, and the holds: `lease.hold` and `run.attach`.

use crate::{
    admission::admit_for_caller,
    daemon::Daemon,
    effects::executor::require_no_survivor,
    machines::{
        pool::{only, ssh_environment},
        ssh::Address,
    },
    specs::hold::{draft_attachment, draft_hold},
    views::runs::{find_run, status_after_launch, status_when},
};
use cwctl_agents as agent;
use cwctl_core::{
    Command,
    environment::Submitter,
    lease::{Scope, lease_held, lease_holder},
    run::{Run, RunCommand},
};
use cwctl_git::redirects_git;
use cwctl_keeper::{
    folder::StateDir,
    spec::{RunSpec, scope_of},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, build,
    lease::{Hold, Holding, Released},
    status::{Kind, State as RunState},
};
use cwctl_system::{blocking, input, process::marker::Marker};
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

/// Frees a stale lease. Its run stays `unknown`.
pub async fn release_lease(daemon: &Arc<Daemon>, path: PathBuf) -> Result<Released> {
    let find_holder = move |daemon: &Daemon| {
        // The checkout may have been deleted since.
        let path = input::settle("the checkout", &path)?;
        let scope = scope_of(&path);
        let covers =
            |held: &Scope| held.path == scope.path || held.path == path || held.covers(&path);
        let holder = lease_holder(&daemon.view(), covers).cloned();
        match &holder {
            None => drop(input::folder("the checkout", &path)?),
            Some(holder) if holder.status.state != RunState::Unknown => {
                return Err(lease_held(holder));
            }
            Some(holder) => require_no_survivor(&*daemon.executor, holder)?,
        }
        Ok((holder, scope))
    };
    let (holder, scope) = daemon.blocking(find_holder).await?;
    let Some(holder) = holder else { return Ok(build!(Released { path: scope.path })) };
    daemon.engine.send(Command::Run(RunCommand::ReleaseLease(holder.id().clone()))).await?;
    let path = holder.status.lease.clone().unwrap_or(scope.path);
    Ok(build!(Released { path, released: true, run: Some(holder.id().clone()) }))
}

pub async fn hold_checkout(
    daemon: &Arc<Daemon>,
    call: Hold,
    submitter: Submitter,
) -> Result<Holding> {
    let asking = submitter.clone();
    admit_hold(daemon, blocking(move || draft_hold(call, &asking)).await?, submitter).await
}

/// Opens a run's conversation in its agent's own interface. A live worker is taken over at its next
/// pause, unless the caller is `gone` by then.
pub async fn attach(
    daemon: &Arc<Daemon>,
    reference: String,
    submitter: Submitter,
    gone: &CancellationToken,
) -> Result<Holding> {
    let run = find_run(&daemon.reader, reference).await?;
    if run.status.state != RunState::Running || run.status.kind != Kind::Agent {
        return open_conversation(daemon, run, submitter).await;
    }
    let id = run.id();
    daemon.engine.send(Command::Run(RunCommand::AskForTakeover(id.clone()))).await?;
    let is_decided =
        |run: &Run| run.is_ready_for_takeover() || run.has_ended() || run.takeover.is_none();
    let opened = async {
        tokio::select! {
            _ = status_when(&daemon.reader, id, is_decided) => {}
            () = gone.cancelled() => {}
            () = daemon.reader.leaving.cancelled() => {}
        }
        open_conversation(daemon, daemon.view().run(id)?, submitter).await
    };
    let holding = opened.await;
    if holding.is_err() {
        daemon.engine.send(Command::Run(RunCommand::CancelTakeover(id.clone()))).await?;
    }
    holding
}

async fn open_conversation(
    daemon: &Arc<Daemon>,
    run: Arc<Run>,
    mut submitter: Submitter,
) -> Result<Holding> {
    let asking = submitter.clone();
    let spec = daemon.reader.blocking(move |view| draft_attachment(view, &run, &asking)).await?;
    let is_withheld = |name: &str| {
        agent::is_identity(name)
            || name == "PWD"
            || (spec.worktree.is_some() && redirects_git(name))
    };
    let passed = submitter.env.iter().filter(|(name, _)| !is_withheld(name));
    submitter.env = passed.map(|(name, value)| (name.into(), value.into())).collect();
    admit_hold(daemon, spec, submitter).await
}

/// The caller starts the keeper of a hold, so that its command has the caller's terminal.
async fn admit_hold(daemon: &Arc<Daemon>, spec: RunSpec, submitter: Submitter) -> Result<Holding> {
    let (placement, env) =
        (spec.placement.clone().filter(|_| spec.may_leave()), submitter.env.clone());
    if let Some(placement) = &placement {
        daemon.machines.require_an_answer(placement).await?;
    }
    let run = admit_for_caller(daemon, spec.into(), daemon.vault.reference(submitter)).await?;
    if let Some(machine) = placement.and_then(|placement| placement.pool.into_iter().next()) {
        return hold_elsewhere(daemon, run, Address { machine, env: ssh_environment(&env) }, &env)
            .await;
    }
    let marker = Marker { root: daemon.root.path().to_owned(), run: run.clone() };
    let variables = marker.variables().map(|(name, value)| (name.into(), value.into()));
    let folder = StateDir::of(&daemon.root, &run).0.to_string_lossy().into_owned();
    Ok(build!(Holding {
        run,
        keeper_arguments: vec!["keeper".into(), "--foreground".into(), folder],
        keeper_env: variables.into_iter().collect(),
    }))
}

/// The caller starts an `ssh`, which gives the keeper on that machine its terminal.
async fn hold_elsewhere(
    daemon: &Daemon,
    run: RunId,
    address: Address,
    env: &Environment,
) -> Result<Holding> {
    let status = status_after_launch(&daemon.reader, &run).await?;
    if status.state != RunState::Queued {
        daemon.engine.send(Command::Run(RunCommand::Stop(run.clone()))).await?;
        let cause = status.failure.map(|failure| failure.message).or(status.held);
        return Err(Error::new(
            ErrorKind::WrongState,
            cause.unwrap_or_default(),
            format!("See `cwctl status {run}`."),
        ));
    }
    let command = address.hold(&daemon.root, &run)?;
    let words = [command.as_std().get_program()].into_iter().chain(command.as_std().get_args());
    let words = words.map(|word| word.to_string_lossy().into_owned());
    Ok(build!(Holding {
        run,
        keeper_arguments: ["exec", "--"].map(str::to_owned).into_iter().chain(words).collect(),
        keeper_env: only(env, |name| name == "TERM" || address.env.get(name).is_some()),
    }))
}
