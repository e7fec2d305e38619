//! `run.recover`, and the clearing of what cwctl's own runs leave when their keeper is lost.

use super::worktree::remove_worktree;
use crate::{
    admission::load_spec,
    daemon::Daemon,
    views::{View, runs::find_run, worktrees::worktree_records},
};
use cwctl_agents::{self as agent, AgentStoreFiles};
use cwctl_core::{
    Command,
    environment::Submitter,
    lease::{Scope, require_unleased},
    run::{Run, RunCommand},
};
use cwctl_keeper::folder::{RunDir, StateDir};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    recover::{Recover, Recovery, Survivor},
    status::{FailureKind, Kind, State as RunState, Status},
    worktree::Remove,
};
use cwctl_worktree::{self as worktree, Worktree, lend};
use std::{sync::Arc, time::Duration};

/// `submitter` is for Git. Without one, the next run in the worktree puts it in order.
pub async fn recover(
    daemon: &Arc<Daemon>,
    call: Recover,
    submitter: Option<Submitter>,
) -> Result<Recovery> {
    let run = find_run(&daemon.reader, call.run).await?;
    require_lost(&run)?;
    let spec = load_spec(&daemon.root, run.id()).ok();
    let processes = if call.kill {
        let grace = Duration::from_secs_f64(spec.as_ref().map_or(0.0, |spec| spec.grace_seconds));
        end_lost_run(daemon, &run, grace, submitter).await?
    } else {
        let lost = run.clone();
        daemon.blocking(move |daemon| daemon.executor.survivors(&lost)).await?
    };
    let status = daemon.view().run(run.id())?.status.clone();
    let saved_session = spec
        .as_ref()
        .and_then(|spec| agent::find::saved(&RunDir(&spec.run_dir).sessions(), &spec.session_id()));
    Ok(build!(Recovery {
        command: daemon.executor.command_line(run.id()),
        session_file: status.session_file.clone().or(saved_session),
        checkout: spec.map_or(status.cwd.clone(), |spec| spec.scope.path),
        processes,
        killed: call.kill,
        unreachable: status
            .other_machine()
            .is_some_and(|name| daemon.machines.address(name).is_none()),
        status,
    }))
}

fn require_lost(run: &Run) -> Result<()> {
    let Status { id, state, failure, .. } = &run.status;
    if *state == RunState::Unknown
        || failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Lost)
    {
        return Ok(());
    }
    let hint = match state.has_ended() {
        true => format!("Nothing of it is left. See `cwctl status {id}`."),
        false => format!("Its keeper lives. To end it, use `cwctl stop {id}`."),
    };
    Err(Error::new(ErrorKind::WrongState, format!("run {id} is {state}, not unknown"), hint))
}

/// Ends its processes, and does what its keeper would have done. Returns those processes.
async fn end_lost_run(
    daemon: &Arc<Daemon>,
    run: &Arc<Run>,
    grace: Duration,
    submitter: Option<Submitter>,
) -> Result<Vec<Survivor>> {
    let processes = daemon.executor.end_survivors(run, grace).await?;
    // The worktree's record knows what the lost keeper never said.
    let worktree = worktree::Record::load(&daemon.root, run.first_attempt())
        .ok()
        .map(|tree| Box::new(tree.describe()));
    daemon
        .engine
        .send(Command::Run(RunCommand::Recovered {
            run: run.id().clone(),
            ended: processes.len(),
            worktree,
        }))
        .await?;
    let (lost, env) = (run.clone(), submitter.as_ref().map(|submitter| submitter.env.clone()));
    let put_in_order = move |view: &View| {
        let _ = AgentStoreFiles::fetch(&StateDir::of(&view.root, lost.id()).agent_store_files());
        if let Some(Ok(mut worktree)) =
            env.map(|env| Worktree::open(&view.root, lost.first_attempt(), &env))
            && require_unleased(view, &Scope::checkout(&worktree.record.info.path), Some(lost.id()))
                .is_ok()
        {
            // If this fails, the commits stay in the private repository for the next try.
            let _ = lend::take_back(&mut worktree);
        }
    };
    daemon.reader.blocking(put_in_order).await;
    if let Some(submitter) = submitter {
        let id = run.id().clone();
        discard_scratch_worktrees(daemon, submitter, move |other| *other.id() == id).await;
    }
    Ok(processes)
}

/// Whether the run only checks or reviews for its job, so that a worktree of its own holds nobody's work.
fn is_scratch(run: &Run) -> bool {
    run.part.as_ref().is_some_and(|part| part.is_aside)
}

/// Chores and checks are safe to repeat. So the command that repeats one ends what is left of
/// it, and needs no `recover` first.
pub async fn recover_own_runs(daemon: &Arc<Daemon>, submitter: &Submitter) -> Result<()> {
    let is_own = |run: &&Arc<Run>| {
        let is_check =
            run.status.kind == Kind::Command && (is_scratch(run) || run.rechecks().is_some());
        run.status.state == RunState::Unknown && (run.status.kind == Kind::Chore || is_check)
    };
    let lost =
        Vec::from_iter(daemon.view().active_runs().filter(is_own).map(|run| run.id().to_string()));
    for run in lost {
        Box::pin(recover(daemon, build!(Recover { run, kill: true }), Some(submitter.clone())))
            .await?;
    }
    Ok(())
}

/// A worktree that cannot go stays in `worktree list`.
pub async fn discard_scratch_worktrees(
    daemon: &Arc<Daemon>,
    submitter: Submitter,
    is_wanted: impl Fn(&Run) -> bool + Send + 'static,
) {
    let find = move |view: &View| {
        let kept = worktree_records(view).filter(worktree::Record::holds_anything);
        let runs = kept.filter_map(|tree| view.run(&tree.last_run).ok());
        Vec::from_iter(runs.filter(|run| is_scratch(run) && run.is_settled() && is_wanted(run)))
    };
    for run in daemon.reader.blocking(find).await {
        let call = build!(Remove { run: run.id().to_string(), discard: true });
        let _ = remove_worktree(daemon, call, submitter.clone()).await;
    }
}
