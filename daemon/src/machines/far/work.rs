//! Gives the near side a run's work: while it goes on, and once it has ended.

use super::Host;
use crate::{
    effects::executor::{Executor, LocalExecutor},
    machines::wire::{Cargo, Ended, Finale, FromFar, RunRequest, Sender, Work},
    specs::new_run,
};
use cwctl_agents::{self as agent, AgentStoreFiles};
use cwctl_core::run::Run;
use cwctl_git::{
    pack,
    snapshot::{Budget, Snapshot},
    store::{Span, Store},
};
use cwctl_keeper::{
    Passed,
    folder::{RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, RunId, recover::Survivor};
use cwctl_system::{blocking, faults::crash_point, files};
use cwctl_worktree::{Proof, Stage, Worktree, lend, loss, transfer::Contents};
use std::{io, path::Path, sync::Arc, time::Duration};
use tokio::fs::File;

fn record_of(spec: &RunSpec) -> Run {
    new_run(spec, None).run
}

pub(super) async fn survivors(host: &Host, run: &RunId) -> Result<Vec<Survivor>> {
    let spec = match host.spec(run) {
        Err(error) if error.kind == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read?,
    };
    let executor = LocalExecutor::new(host.root.clone());
    blocking(move || executor.survivors(&record_of(&spec))).await
}

/// The worktree, if it has this run's work.
fn worktree_of(host: &Host, spec: &RunSpec) -> Result<Option<Worktree>> {
    if spec.worktree.is_none() {
        return Ok(None);
    }
    let tree = Worktree::open(&host.root, spec.first_attempt(), &host.env)?;
    let holds_it =
        tree.record.stage == Stage::Ready && tree.record.holds_work_of.as_ref() == Some(&spec.id);
    Ok(holds_it.then_some(tree))
}

pub(super) async fn peek(
    host: &Host,
    run: RunId,
    known: Vec<ObjectId>,
    sender: &mut Sender,
) -> io::Result<()> {
    let scratch = files::scratch_dir(&host.root.staging()).map_err(io::Error::other)?;
    let (host, pack) = (host.clone(), scratch.path().join("pack"));
    let file = pack.clone();
    let look = move || {
        let Some(tree) = worktree_of(&host, &host.spec(&run)?)? else { return Ok(None) };
        let (git, start) = (tree.git()?, tree.baseline()?);
        let end = Snapshot::take(&git, Budget::WORK, Some(&start))?;
        pack::write_if_lacking(
            &git,
            &Vec::from_iter(start.objects().chain(end.objects())),
            &known,
            &file,
        )?;
        Ok(Some(Box::new(Span::new(&git.repo, &start, Some(&end)))))
    };
    let answer = blocking(look).await.map_or_else(FromFar::Refused, FromFar::Peeked);
    send_if_there(sender, Cargo::Pack, &pack).await?;
    sender.send(&answer).await
}

pub(super) async fn send_if_there(
    sender: &mut Sender,
    cargo: Cargo,
    path: &Path,
) -> io::Result<()> {
    match File::open(path).await {
        Ok(file) => sender.send_file(&FromFar::File(cargo), file).await,
        Err(_) => Ok(()),
    }
}

pub(super) async fn send_ending(
    host: &Host,
    spec: &RunSpec,
    how: Finale,
    request: &RunRequest,
    scratch: &Path,
    sender: &mut Sender,
) -> io::Result<()> {
    let (executor, pack) = (LocalExecutor::new(host.root.clone()), scratch.join("outgoing"));
    let (survivors, is_still) = match (&how, request.kill_after) {
        (Finale::Lost(_), Some(grace)) => {
            let run = Arc::new(record_of(spec));
            match executor.end_survivors(&run, Duration::from_secs_f64(grace)).await {
                Ok(ended) => (ended, Ok(())),
                Err(error) => (Vec::new(), Err(error)),
            }
        }
        (Finale::Lost(_), None) => {
            let living = survivors(host, &spec.id).await.unwrap_or_default();
            let still_going = Error::new(ErrorKind::LeaseHeld, "its processes still live", "");
            let is_still = if living.is_empty() { Ok(()) } else { Err(still_going) };
            (living, is_still)
        }
        _ => (Vec::new(), Ok(())),
    };
    let is_recorded = matches!(how, Finale::Recorded(_));
    let (own, run, known, file) = (host.clone(), spec.clone(), request.known.clone(), pack.clone());
    let work =
        blocking(move || is_still.and_then(|()| gather(&own, &run, is_recorded, &known, &file)))
            .await;
    crash_point();

    let worker = spec.attached_to.as_ref().and_then(|worker| host.spec(worker).ok());
    let talker = worker.as_ref().unwrap_or(spec);
    let session = agent::find::saved(&RunDir(&talker.run_dir).sessions(), &talker.session_id());
    let files = [
        (Cargo::Pack, Some(pack)),
        (Cargo::Report, Some(RunDir(&spec.run_dir).report())),
        (Cargo::Session, session.clone()),
        (Cargo::Exchange, Some(StateDir::of(&host.root, &talker.id).exchange(&spec.id))),
    ];
    for (cargo, path) in files {
        send_if_there(sender, cargo, &path.unwrap_or_default()).await?;
    }
    let session_name = session.and_then(|file| Some(file.file_name()?.to_str()?.to_owned()));
    let command = executor.command_line(&spec.id);
    sender
        .send(&FromFar::Ended(Box::new(Ended { how, session_name, command, survivors, work })))
        .await
}

/// Blocks. No process of the run is left. Without `is_recorded`, its keeper has not cleared up.
fn gather(
    host: &Host,
    spec: &RunSpec,
    is_recorded: bool,
    known: &[ObjectId],
    pack: &Path,
) -> Result<Option<Work>> {
    if !is_recorded {
        let _ = AgentStoreFiles::fetch(&StateDir::of(&host.root, &spec.id).agent_store_files());
    }
    let Some(mut tree) = worktree_of(host, spec)? else { return Ok(None) };
    tree.record.require_usable(&spec.id)?;
    lend::take_back(&mut tree)?;
    let (store, (contents, now)) =
        (Store(host.root.snapshots(spec.first_attempt())), Contents::of(&tree)?);
    let span = store.load(spec.id.as_str())?;
    let span =
        span.unwrap_or_else(|| Span::new(&tree.record.parent, &contents.baseline, Some(&now)));
    let snapshots = span.end.iter().chain([&span.start]);
    let objects = Vec::from_iter(snapshots.flat_map(Snapshot::objects).chain(contents.objects()));
    pack::write_if_lacking(&tree.git()?, &objects, known, pack)?;
    let is_untouched = match is_recorded {
        true => tree.record.info.kept_because.is_none(),
        false => loss::loss(&tree, Proof::Untouched).is_none(),
    };
    let only_there =
        if is_untouched { None } else { loss::beyond_git(&tree, &now, &contents.baseline)? };
    let only_there = only_there.map(|what| {
        format!("{what} (in {}, where an archive leaves that)", tree.record.info.path.display())
    });
    Ok(Some(Work {
        passed: Passed::load(&store, &spec.id),
        contents,
        span,
        is_untouched,
        only_there,
    }))
}
