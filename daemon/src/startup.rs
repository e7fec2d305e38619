//! Starts the engine and the effects, and takes over whatever an earlier daemon left.

use crate::{
    daemon::Daemon,
    effects::{
        self, alerts, clock,
        executor::{AnyMachine, LocalExecutor},
        hooks::RunningHooks,
        housekeeping,
        keepers::Keepers,
        vault::{self, Vault},
    },
    engine::Engine,
    machines::near::OtherMachines,
    specs::new_run,
    views::Reader,
};
use cwctl_agents::cli::Probes;
use cwctl_core::{
    Command,
    lifecycle::{Inheritance, LifecycleCommand},
    run::{Run, RunCommand},
};
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{Error, Result};
use cwctl_store::{Archive, Damage, Ledger, RealDisk};
use cwctl_system::{files, reserve_space, root::Root, staging};
use cwctl_worktree::reserve;
use std::{fs, sync::Arc, time::Duration};
use tokio::{sync::Notify, time::timeout};

/// Nobody is served before the keepers have been heard, or a run that ended long ago would be
/// called running. A keeper that is stuck delays the start by no more than this.
const CATCHING_UP: Duration = Duration::from_secs(3);

/// The caller holds the daemon's lock.
pub async fn start_daemon(root: Root) -> Result<Arc<Daemon>> {
    let (daemon, environments) = assemble(root)?;
    staging::discard_abandoned(&daemon.root);
    reserve_space::refill(&daemon.root);
    let mut last_run = 0;
    for number in unjournalled_runs(&daemon) {
        if readmit_or_discard(&daemon, number).await? {
            last_run = number;
        }
    }
    for (run, kind) in daemon.damage.iter().flat_map(Damage::lost_by_runs) {
        // On a full disk this fails, and the next daemon finds the damage again.
        let _ = daemon.engine.send(Command::Run(RunCommand::EventLost(run, kind))).await;
    }
    let view = daemon.view();
    daemon.engine.repair_statuses(view.runs.keys().copied().collect()).await;
    let mut inheritance = Inheritance { environments, last_run, ..Inheritance::default() };
    for run in view.runs.values().filter(|run| !run.has_ended()) {
        let copy = RunDir(&run.status.run_dir).request();
        if !copy.exists() {
            let _ = fs::copy(StateDir::of(&daemon.root, run.id()).request(), copy);
        }
        if let Some(minimal) = clock::minimal_environment_of(&view, run) {
            inheritance
                .minimal_environments
                .insert(run.id().clone(), daemon.vault.reference(minimal));
        }
    }
    daemon.engine.send(Command::Lifecycle(LifecycleCommand::Start(Box::new(inheritance)))).await?;

    let catch_up = Command::Lifecycle(LifecycleCommand::CatchUp);
    if daemon.engine.send(catch_up.clone()).await.is_err() {
        let daemon = daemon.clone();
        tokio::spawn(async move { daemon.engine.insist(catch_up).await });
    }
    tokio::spawn(vault::keep_up_to_date(daemon.clone()));
    tokio::spawn(alerts::keep_telling(daemon.clone(), view));
    tokio::spawn(clock::keep_time(daemon.clone()));
    tokio::spawn(housekeeping::archive_when_full(daemon.clone()));
    let _ = timeout(CATCHING_UP, daemon.keepers.all_heard()).await;
    Ok(daemon)
}

/// Also returns the environments that the vault has kept.
fn assemble(root: Root) -> Result<(Arc<Daemon>, vault::Contents)> {
    let machines = Arc::new(OtherMachines::new(root.clone()));
    let executor = AnyMachine { here: LocalExecutor::new(root.clone()), others: machines.clone() };
    let for_rebuilding = root.clone();
    let rebuild = Arc::new(move |number, cause| rebuild_run(&for_rebuilding, number, cause));
    let archive = Archive::new(Arc::new(RealDisk), root.clone(), rebuild);
    let (ledger, damage) = Ledger::open(Arc::new(RealDisk), &root, archive.clone())?;
    let (reader, publisher) = Reader::new(ledger.state().clone(), archive, root.clone());
    let (engine, thread) = Engine::new(root.clone(), ledger, publisher);
    let (vault, environments) = Vault::open(root.clone())?;
    let daemon = Arc::new(Daemon {
        root,
        engine,
        reader,
        executor: Box::new(executor),
        machines,
        keepers: Keepers::default(),
        hooks: RunningHooks::default(),
        vault,
        alarm: Notify::new(),
        probes: Probes::default(),
        damage,
        housekeeping: Default::default(),
        submissions: Default::default(),
    });
    let for_effects = daemon.clone();
    let spawned = thread.spawn(move |effect| effects::carry_out(&for_effects, effect));
    spawned.map_err(|cause| Error::io("serve", daemon.root.path(), &cause))?;
    Ok((daemon, environments))
}

/// For a settled run whose archived record is damaged.
fn rebuild_run(root: &Root, number: u64, cause: String) -> Run {
    let folder = StateDir(root.state(number));
    let spec = files::read_json::<RunSpec>(&folder.request()).ok();
    let outcome = files::read_json(&folder.outcome()).ok();
    cwctl_core::run::rebuild(number, spec.map(|spec| new_run(&spec, None)), outcome, cause)
}

/// The runs that have a state folder, and of which the journal knows nothing. Only those since its
/// snapshot are looked for, unless it is new or damaged.
fn unjournalled_runs(daemon: &Daemon) -> Vec<u64> {
    let view = daemon.view();
    let has_folder = |number: &u64| daemon.root.state(*number).exists();
    let mut numbers = if view.seq == 0 || daemon.damage.is_some() {
        view.run_numbers()
    } else {
        let since_snapshot = (view.last_run_at_snapshot + 1..=view.last_run)
            .filter(|number| !view.runs.contains_key(number));
        since_snapshot
            .filter(has_folder)
            .chain((view.last_run + 1..).take_while(has_folder))
            .collect()
    };
    numbers.retain(|number| !view.runs.contains_key(number));
    numbers
}

/// Either the run's commit never happened, and nobody has heard of it, or its lines were damaged.
/// Returns whether the number stays taken.
async fn readmit_or_discard(daemon: &Daemon, number: u64) -> Result<bool> {
    if daemon.reader.archive.has_run(number) {
        return Ok(true);
    }
    let folder = StateDir(daemon.root.state(number));
    let spec = files::read_json::<RunSpec>(&folder.request());
    // The lock and the copy are made only after the commit.
    let is_copied = |spec: &RunSpec| {
        files::read_json::<RunSpec>(&RunDir(&spec.run_dir).request())
            .is_ok_and(|copy| copy.id == spec.id)
    };
    let was_launched = folder.lock().exists();
    let was_admitted = was_launched || spec.as_ref().is_ok_and(is_copied);
    match spec {
        Ok(spec) if was_admitted => {
            tracing::warn!(run = %spec.id, "rebuilding a record that the journal has lost");
            let awaits_checkpoint =
                !was_launched && spec.fork().is_some_and(|fork| fork.checkpoint_digest.is_none());
            let new = Box::new(new_run(&spec, None));
            daemon
                .engine
                .send(Command::Run(RunCommand::Readmit { new, awaits_checkpoint }))
                .await?;
        }
        Err(error) if was_admitted => {
            tracing::error!(%error, "a run has lost both its record and its request")
        }
        Ok(spec) => {
            // The run's folder is still empty if it is ours.
            let _ = fs::remove_dir(&spec.run_dir);
            reserve::cancel(&daemon.root, &spec.id);
            let _ = fs::remove_dir_all(folder.0);
        }
        Err(_) => drop(fs::remove_dir_all(folder.0)),
    }
    Ok(was_admitted)
}
