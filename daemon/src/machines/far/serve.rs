//! Serves one run: starts it if it has not begun, and relays between its keeper and the near side.
//!
//! One session at a time has a run. A new one ends the one before, whose link may be dead without its
//! knowing. So once a session has found that the run has not begun, no other can still begin it.

use super::{Host, slurm, unpack, work};
use crate::{
    effects::executor::{Channel, Executor, LocalExecutor},
    machines::{
        parcel::Parcel,
        wire::{
            CHUNK_BYTES, Cargo, Finale, FromFar, HEARTBEAT, Receiver, RunRequest, Sender, ToFar,
        },
    },
    specs::new_run,
};
use cwctl_core::{
    environment::Submitter,
    run::{MachineWait, Report},
};
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Failure, FailureKind, Kind, Process},
};
use cwctl_system::{
    blocking, capped_log,
    faults::crash_point,
    files::{self, Durability},
    process::{self, lock},
};
use nix::sys::signal::Signal;
use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};

/// Held by the session that has the run. It names that session's process.
pub(super) fn session_lock(folder: &StateDir) -> std::path::PathBuf {
    folder.0.join("session.lock")
}

pub(super) async fn serve(
    host: &Host,
    request: RunRequest,
    mut receiver: Receiver,
    mut sender: Sender,
) -> io::Result<()> {
    // A session is ended only where it waits, and never in the middle of its work in Git.
    let mut superseded = signal(SignalKind::terminate())?;
    let folder = StateDir::of(&host.root, &request.run);
    let look = async {
        let turn = take_turn(&folder).await?;
        Ok((turn, has_begun(host, &folder).await?))
    };
    let (_turn, has_begun) = match look.await {
        Ok(found) => found,
        Err(error) => return sender.send(&FromFar::Refused(error)).await,
    };
    let host = &host.passing(&request.passed.clone().unwrap_or_default());
    let scratch = files::scratch_dir(&host.root.staging()).map_err(io::Error::other)?;
    let mut start = None;
    if !has_begun {
        let sent = tokio::select! {
            sent = unpack::receive(host, request.offer.clone(), scratch.path(), &mut receiver, &mut sender) => sent?,
            _ = superseded.recv() => return Ok(()),
        };
        let ToFar::Start(parcel) = sent else { return Err(io::Error::other("no run was sent")) };
        let umask = parcel.umask;
        match begin(host, *parcel, scratch.path()).await {
            Ok(()) => start = Some(Arc::new(Submitter { env: host.env.clone(), umask })),
            Err(error) => return sender.send(&FromFar::Refused(error)).await,
        }
    }
    let spec = host.spec(&request.run).map_err(io::Error::other)?;
    let messages = (1..).take_while(|&id| folder.message(id).exists()).count() as u64;
    sender.send(&FromFar::Begun { messages }).await?;

    let channel = Channel::default();
    let mut news = News {
        sender,
        run_dir: RunDir(&spec.run_dir),
        logs: request.logs.clone(),
        has_sent_prompt: false,
    };
    let conclude = async {
        let how =
            news.relay_until(follow(host, &spec, start, &request, &channel), &channel).await?;
        work::send_ending(host, &spec, how, &request, scratch.path(), &mut news.sender).await
    };
    tokio::select! {
        concluded = conclude => concluded,
        cause = take_orders(&mut receiver, &folder, &channel) => Err(cause),
        _ = superseded.recv() => Ok(()),
    }
}

async fn take_turn(folder: &StateDir) -> Result<File> {
    files::create_dirs(&folder.0)?;
    let path = session_lock(folder);
    loop {
        if let Some(turn) = lock::try_take(&path)? {
            let holder = serde_json::json!(process::identify(std::process::id())).to_string();
            let _ = turn.write_all_at(format!("{holder:<200}\n").as_bytes(), 0);
            return Ok(turn);
        }
        // One on another login node ends by itself, once it has missed its heartbeats.
        if let Ok(holder) = files::read_json::<Process>(&path) {
            process::signal(&holder, Signal::SIGTERM);
        }
        let path = path.clone();
        blocking(move || lock::await_release(&path)).await?;
    }
}

async fn has_begun(host: &Host, folder: &StateDir) -> Result<bool> {
    if folder.launcher().exists() || slurm::was_submitted(host, folder).await? {
        return Ok(true);
    }
    // A keeper whose session has died either writes its launcher, or exits, within a moment.
    while lock::try_take(&folder.lock())?.is_none() && !folder.launcher().exists() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    Ok(folder.launcher().exists())
}

async fn begin(host: &Host, parcel: Parcel, received: &Path) -> Result<()> {
    let umask = parcel.umask;
    let spec = unpack::unpack(host, parcel, received).await?;
    crash_point();
    match is_job(host, &spec) {
        true => slurm::submit(host, &spec, umask).await,
        false => Ok(()),
    }
}

/// A conversation is attached on the login node, which has the same files.
fn is_job(host: &Host, spec: &RunSpec) -> bool {
    host.machine.settings.slurm.is_some() && spec.kind() != Kind::Hold
}

/// `start` is there if this session is to launch the keeper.
async fn follow(
    host: &Host,
    spec: &RunSpec,
    start: Option<Arc<Submitter>>,
    request: &RunRequest,
    channel: &Channel,
) -> Finale {
    if slurm::has_job(&StateDir::of(&host.root, &spec.id)) {
        return slurm::follow(host, spec, request.passed.as_ref(), channel).await;
    }
    let (executor, run) = (LocalExecutor::new(host.root.clone()), new_run(spec, None).run);
    let report = match start {
        Some(submitter) => match executor.prepare(spec) {
            Ok(()) => {
                let for_terminal = MachineWait::Pending("waiting for its terminal".to_owned());
                channel.awaits.send_replace((spec.kind() == Kind::Hold).then_some(for_terminal));
                executor.launch(&run, submitter, channel).await
            }
            Err(Error { message, .. }) => Report::LaunchFailed(message),
        },
        None => executor.reattach(&run, channel).await,
    };
    executor.await_exits().await;
    match report {
        Report::Ended(outcome) => Finale::Recorded(outcome),
        Report::LaunchFailed(_) if channel.stop.is_cancelled() => Finale::Unrecorded(None),
        Report::LaunchFailed(cause) => {
            Finale::Unrecorded(Some(Failure::new(FailureKind::Spawn, cause)))
        }
        Report::Lost(cause) => Finale::Lost(cause),
        _ => Finale::Lost("its files are gone".to_owned()),
    }
}

/// Returns only once the link is broken, or has been silent for too long.
async fn take_orders(receiver: &mut Receiver, folder: &StateDir, channel: &Channel) -> io::Error {
    loop {
        match timeout(HEARTBEAT * 4, receiver.receive()).await {
            Ok(Ok((ToFar::Stop, _))) => channel.stop.cancel(),
            Ok(Ok((ToFar::Orders(orders), _))) => drop(channel.orders.send_replace(orders)),
            Ok(Ok((ToFar::Message(id), bytes))) => {
                let file = folder.message(id);
                // The keeper refuses one that it cannot read.
                let _ = blocking(move || files::replace(&file, &bytes, Durability::Synced)).await;
            }
            Ok(Ok(_)) => {}
            Ok(Err(cause)) => return cause,
            Err(silence) => return silence.into(),
        }
    }
}

/// What the near side is told while a run goes on.
struct News<'a> {
    sender: Sender,
    run_dir: RunDir<'a>,
    /// How much of each log the near side has.
    logs: Vec<(Stream, u64)>,
    has_sent_prompt: bool,
}

impl News<'_> {
    async fn relay_until(
        &mut self,
        ending: impl Future<Output = Finale>,
        channel: &Channel,
    ) -> io::Result<Finale> {
        let (mut observed, mut awaits) = (channel.observed.subscribe(), channel.awaits.subscribe());
        let (mut output, is_over) =
            (channel.output.subscribe(), tokio_util::sync::CancellationToken::new());
        let relay = async {
            while !is_over.is_cancelled() {
                channel.output_wanted.send_replace(());
                self.send_files().await?;
                let message = tokio::select! {
                    biased;
                    Ok(()) = awaits.changed() => {
                        FromFar::Pending(awaits.borrow_and_update().as_ref().map(|wait| wait.message().to_owned()))
                    }
                    Ok(()) = observed.changed() => match observed.borrow_and_update().clone() {
                        Some(latest) => FromFar::Observed(latest),
                        None => continue,
                    },
                    _ = output.changed() => continue,
                    () = is_over.cancelled() => break,
                };
                self.sender.send(&message).await?;
            }
            // What a keeper said last before it was lost may be all that is known of its worker.
            let said_last = observed.borrow().clone();
            if let Some(latest) = said_last {
                self.sender.send(&FromFar::Observed(latest)).await?;
            }
            self.send_files().await
        };
        let end = async {
            let how = ending.await;
            is_over.cancel();
            Ok(how)
        };
        tokio::try_join!(end, relay).map(|(how, ())| how)
    }

    async fn send_files(&mut self) -> io::Result<()> {
        if !self.has_sent_prompt
            && let Ok(prompt) = tokio::fs::read(self.run_dir.prompt()).await
        {
            self.has_sent_prompt = true;
            self.sender.send_with(&FromFar::File(Cargo::Prompt), &prompt).await?;
        }
        for (stream, cursor) in &mut self.logs {
            let log = self.run_dir.log(*stream);
            // A log that grows faster than the link carries it must not keep the other news waiting.
            let end = capped_log::length(&log).unwrap_or(0);
            while *cursor < end {
                let page = capped_log::read(&log, *cursor, CHUNK_BYTES).unwrap_or_default();
                if page.bytes.is_empty() {
                    break;
                }
                self.sender.send_with(&FromFar::Log(*stream, page.start), &page.bytes).await?;
                *cursor = page.start + page.bytes.len() as u64;
            }
        }
        Ok(())
    }
}
