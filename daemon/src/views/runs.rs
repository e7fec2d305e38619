//! Finds and lists runs and leases, and waits for one run.

use super::{Reader, View, groups::find_group};
use crate::validate;
use cwctl_core::run::MachineWait;
use cwctl_core::{job::Job, lease::describe_lease, run::Run};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    lease::Leases,
    run::{List, Page},
    status::{Kind, Sandbox, State as RunState, Status},
};
use cwctl_system::{blocking, digest, input, process::marker::Marker};
use std::{iter, path::Path, sync::Arc};

/// The run with this id or this folder. A folder that was moved stands in for the recorded one.
pub async fn find_run(reader: &Reader, reference: String) -> Result<Arc<Run>> {
    match RunId::parse(&reference) {
        Some(id) => reader.view().run(&id),
        None => {
            reader
                .blocking(move |view| {
                    in_folder(view, Path::new(&reference))
                        .ok_or_else(|| view.no_such_run(&reference))
                })
                .await
        }
    }
}

fn in_folder(view: &View, folder: &Path) -> Option<Arc<Run>> {
    let folder = input::settle("the run folder", folder).ok()?;
    let by_status = || {
        let text = input::read_text("the status", &RunDir(&folder).status()).ok()?;
        let mut run = view.run(&serde_json::from_str::<Status>(&text).ok()?.id).ok()?;
        if !run.status.run_dir.exists() {
            Arc::make_mut(&mut run).status.run_dir.clone_from(&folder);
        }
        Some(run)
    };
    by_status()
        .or_else(|| view.runs.values().rev().find(|run| run.status.run_dir == folder).cloned())
}

pub async fn run_status(reader: &Reader, reference: String) -> Result<Status> {
    Ok(find_run(reader, reference).await?.status.clone())
}

pub async fn list_runs(reader: &Reader, call: List) -> Result<Page> {
    let limit = validate::limit(call.limit, 50)?;
    let view = reader.view();
    let mut end = view.last_run + 1;
    if let Some(before) = &call.before {
        end = end.min(RunId::parse(before).ok_or_else(|| view.no_such_run(before))?.number());
    }
    let mut runs: Vec<Arc<Run>> = if let Some(name) = call.group {
        blocking(move || {
            let group = find_group(&view, &name)?;
            let older = group.members.runs.iter().rev().filter(|id| id.number() < end);
            let runs = older.filter_map(|id| view.numbered_run(id.number()));
            Ok::<_, Error>(
                runs.filter(|run| !(call.active && run.is_settled())).take(limit + 1).collect(),
            )
        })
        .await?
    } else if call.active {
        let newest_first = view.runs.range(..end).rev().map(|(_, run)| run);
        newest_first.filter(|run| !run.is_settled()).take(limit + 1).cloned().collect()
    } else {
        blocking(move || newest_before(&view, end, limit + 1, call.chores)).await
    };
    let next = (runs.len() > limit).then(|| runs[limit - 1].id().clone());
    runs.truncate(limit);
    Ok(build!(Page { runs: runs.iter().map(|run| run.status.clone()).collect(), next }))
}

/// Blocks. Counting down finds a page at once, unless pruning has left a wide gap.
fn newest_before(view: &View, end: u64, wanted: usize, with_chores: bool) -> Vec<Arc<Run>> {
    let nearby = end.saturating_sub(4 * wanted as u64);
    let further =
        iter::once_with(|| view.run_numbers()).flatten().rev().filter(|&number| number < nearby);
    let runs = (nearby..end).rev().chain(further).filter_map(|number| view.numbered_run(number));
    runs.filter(|run| with_chores || run.chore_of.is_none() || !run.is_settled())
        .take(wanted)
        .collect()
}

pub fn list_leases(view: &View) -> Leases {
    build!(Leases { leases: view.active_runs().filter_map(|run| describe_lease(run)).collect() })
}

/// Blocks. The id of the run or the job that this idempotency key started.
pub fn find_submission(view: &View, key: &str) -> Option<String> {
    let key = digest::of(key);
    let has_key = |job: &Arc<Job>| job.idempotency.as_ref().is_some_and(|own| own.key == key);
    match view.submitted_run(&key) {
        Some(run) => Some(run.id().to_string()),
        None => view.all_jobs().into_iter().find(has_key).map(|job| job.id.clone()),
    }
}

/// Whether a process with this run's marker must not command the daemon: an agent's, a
/// confined one, or one of a run that is not known.
pub fn is_worker(view: &View, id: &RunId) -> bool {
    let is_restricted =
        |run: Arc<Run>| run.status.kind == Kind::Agent || run.status.sandbox != Sandbox::None;
    *id != Marker::any_command() && view.run(id).map_or(true, is_restricted)
}

pub fn is_sandboxed(view: &View, id: &RunId) -> bool {
    view.run(id).is_ok_and(|run| run.status.sandbox == Sandbox::Workspace)
}

/// The run's status once `is_reached` is true of it.
pub async fn status_when(
    reader: &Reader,
    id: &RunId,
    is_reached: impl Fn(&Run) -> bool,
) -> Result<Status> {
    reader.when(|view| view.run(id).map(|run| is_reached(&run).then(|| run.status.clone()))).await
}

/// The run's status once its worker has started, or it is clear that it will not start now.
pub async fn status_after_launch(reader: &Reader, id: &RunId) -> Result<Status> {
    status_when(reader, id, |run| run.status.state != RunState::Queued || run.status.held.is_some())
        .await
}

/// The run's status once it has ended. If the daemon stops first, a client repeats its call on the next.
pub async fn ending_of(reader: &Reader, id: &RunId) -> Result<Status> {
    let ended = reader.leaving.run_until_cancelled(status_when(reader, id, Run::has_ended)).await;
    ended.unwrap_or_else(|| {
        Err(Error::new(ErrorKind::NoDaemon, "the daemon is stopping", "Give the command again."))
    })
}

/// For runs that were asked to stop. One that is unreachable is stopped once its link is back.
pub async fn await_ends(reader: &Reader, runs: &[RunId]) -> Result<()> {
    let is_over =
        |run: &Run| run.has_ended() || matches!(run.awaits_machine, Some(MachineWait::StopOwed(_)));
    for id in runs {
        reader
            .when(|view| {
                Ok(view.runs.get(&id.number()).is_none_or(|run| is_over(run)).then_some(()))
            })
            .await?;
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}
