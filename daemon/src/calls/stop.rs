//! Stops runs: one, those of a group or a job, or all of them.

use crate::{
    daemon::Daemon,
    views::runs::{await_ends, find_run},
};
use cwctl_core::{
    Command, Order, Reply,
    lifecycle::LifecycleCommand,
    run::{Run, RunCommand},
};
use cwctl_protocol::{
    Result, RunId,
    status::{State as RunState, Status},
};
use cwctl_store::Rejection;
use cwctl_system::reserve_space::Relief;
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

/// On a full disk, another piece of the reserve is given up this often until the runs have ended.
const RELIEF_PAUSE: Duration = Duration::from_millis(500);

pub async fn stop_run(daemon: &Arc<Daemon>, reference: String) -> Result<Status> {
    let id = find_run(&daemon.reader, reference).await?.id().clone();
    stop_runs(daemon, Command::Run(RunCommand::Stop(id.clone())), |run| *run.id() == id).await?;
    Ok(daemon.view().run(&id)?.status.clone())
}

/// Stops every run, and admits no more. Returns the runs that may still have processes.
pub async fn close_daemon(daemon: &Arc<Daemon>) -> Result<Vec<RunId>> {
    stop_runs(daemon, Command::Lifecycle(LifecycleCommand::Close), |_| true).await?;
    // The engine answers this only after it has handed out the hooks of the last ending.
    daemon.engine.send(Command::Lifecycle(LifecycleCommand::CatchUp)).await?;
    daemon.hooks.end_all().await;
    daemon.vault.update(&daemon.reader).await;
    let with_survivors = |daemon: &Daemon| {
        let view = daemon.view();
        let lost = view.active_runs().filter(|run| run.status.state == RunState::Unknown);
        let unreachable =
            view.active_runs().filter(|run| run.status.state == RunState::Unreachable);
        lost.filter(|run| !daemon.executor.survivors(run).is_ok_and(|found| found.is_empty()))
            .chain(unreachable)
            .map(|run| run.id().clone())
            .collect()
    };
    Ok(daemon.blocking(with_survivors).await)
}

/// Sends a command that asks runs to stop, and returns once each has ended or is unreachable. `is_meant` picks the same runs.
pub async fn stop_runs(
    daemon: &Daemon,
    command: Command,
    is_meant: impl Fn(&Run) -> bool,
) -> Result<()> {
    let mut relief = Relief::begin(&daemon.root);
    let mut executed = daemon.engine.execute(command.clone()).await;
    while let Err(Rejection::NotCommitted(_)) = &executed
        && relief.has_more()
    {
        // One of these runs may be what fills the disk as fast as room is made.
        for run in daemon.view().going_runs(&is_meant) {
            daemon.keepers.order(&run, Order::Stop);
        }
        sleep(RELIEF_PAUSE).await;
        relief.release_if_full();
        executed = daemon.engine.execute(command.clone()).await;
    }
    let Reply::Stopping(runs) = executed? else { return Ok(()) };
    while relief.has_more()
        && timeout(RELIEF_PAUSE, await_ends(&daemon.reader, &runs)).await.is_err()
    {
        relief.release_if_full();
    }
    await_ends(&daemon.reader, &runs).await
}
