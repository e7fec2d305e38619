//! The daemon's side of a keeper: starts it, listens to it, and learns what became of it.

use super::{
    Supervisor,
    folder::{RunDir, StateDir},
    link::{self, FromKeeper, Link, ToKeeper},
    machine::Input,
    outcome::{Launcher, Outcome},
    record::Record,
};
use crate::{
    blocking,
    process::{self, lock, marker::Marker},
    socket,
    store::files,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, run::Stream, text::excerpt};
use nix::sys::signal::Signal;
use std::{
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
    sync::Arc,
};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

impl Supervisor {
    pub(super) async fn launch(self: Arc<Self>, record: Arc<Record>) {
        let run = record.id();
        let submitter = self.attended().get_mut(run).and_then(|it| it.submitter.take());
        let Some(submitter) = submitter else {
            return self.feed(run, Input::EnvironmentLost).await;
        };
        let (this, to_start) = (self.clone(), record.clone());
        let mut link = match blocking(move || this.spawn_keeper(&to_start)).await {
            Ok(link) => link,
            Err(error) => return self.feed(run, Input::LaunchFailed(error.message)).await,
        };
        let open_files = process::open_files::inherited_limit();
        // A keeper that is already dead is found out below.
        let _ =
            link.send(&ToKeeper::Launch { version: link::VERSION, submitter, open_files }).await;
        if !self.follow(run, Some(link)).await {
            let log =
                std::fs::read_to_string(RunDir(&record.status.run_dir).log(Stream::Supervisor));
            let last_words =
                excerpt(log.unwrap_or_default().lines().last().unwrap_or_default(), 500);
            let cause = format!("its keeper exited before starting anything. {last_words}");
            self.feed(run, Input::LaunchFailed(cause.trim_end().to_owned())).await;
        }
    }

    /// Takes over the keeper of an earlier daemon, alive or not.
    pub(super) async fn reattach(self: Arc<Self>, run: RunId) {
        let link = connect(&StateDir::of(&self.root, &run)).ok();
        if !self.follow(&run, link).await {
            self.feed(&run, Input::EnvironmentLost).await;
        }
    }

    /// The lock and the listening socket are made here and handed over, so there is no moment at
    /// which a keeper lives and cannot be found.
    fn spawn_keeper(&self, record: &Record) -> Result<Link> {
        let state = StateDir::of(&self.root, record.id());
        let lock = lock::try_take(&state.lock())?.ok_or_else(|| {
            Error::new(ErrorKind::WrongState, "another keeper holds the run's lock", "")
        })?;
        let listener = socket::listen(&state.socket())?;
        let link =
            connect(&state).map_err(|cause| Error::io("connect to", &state.socket(), &cause))?;
        let log_path = RunDir(&record.status.run_dir).log(Stream::Supervisor);
        let log = files::private().append(true).create(true).open(&log_path);
        let log = log.map_err(|cause| Error::io("write", &log_path, &cause))?;
        let marker = Marker { root: self.root.path().to_owned(), run: record.id().clone() };
        let spawned = process::own_executable().and_then(|program| {
            Command::new(program)
                .arg0("cwctld")
                .arg("keeper")
                .arg(&state.0)
                .env_clear()
                .envs(marker.variables())
                .current_dir("/")
                .stdin(lock)
                .stdout(Stdio::from(OwnedFd::from(listener)))
                .stderr(log)
                .spawn()
        });
        let mut keeper =
            spawned.map_err(|cause| Error::io("start a keeper for", &state.0, &cause))?;
        tokio::spawn(async move { keeper.wait().await });
        Ok(link)
    }

    /// Returns when the keeper is gone: false if it certainly started nothing.
    async fn follow(self: &Arc<Self>, run: &RunId, link: Option<Link>) -> bool {
        let state = StateDir::of(&self.root, run);
        let stop = self.attended().entry(run.clone()).or_default().stop.clone();
        if let Some(link) = link {
            self.listen(run, link, &stop).await;
        }
        if !state.outcome().exists() {
            await_keeper(&state, &stop).await;
        }
        let input = match files::read_json::<Outcome>(&state.outcome()) {
            Ok(outcome) => {
                // The run may have started and ended with no daemon there to see it start.
                if self.record(run).is_ok_and(|record| record.status.started_at.is_none()) {
                    self.feed(run, Input::Observed(Box::new(outcome.observed.clone()))).await;
                }
                Input::Ended(Box::new(outcome))
            }
            Err(error) if error.kind != ErrorKind::NotFound => Input::KeeperLost(error.message),
            Err(_) if self.never_started(run, &state) => return false,
            Err(_) => Input::KeeperLost("its keeper is gone, and recorded no outcome".to_owned()),
        };
        self.feed(run, input).await;
        true
    }

    fn never_started(&self, run: &RunId, state: &StateDir) -> bool {
        state.request().exists()
            && state.launcher().try_exists().is_ok_and(|exists| !exists)
            && self.record(run).is_ok_and(|record| record.status.keeper.is_none())
    }

    async fn listen(self: &Arc<Self>, run: &RunId, mut link: Link, stop: &CancellationToken) {
        let output = self.attended().entry(run.clone()).or_default().output.clone();
        let mut has_told_to_stop = false;
        loop {
            let message = tokio::select! {
                message = link.receive() => message,
                () = stop.cancelled(), if !has_told_to_stop => {
                    has_told_to_stop = true;
                    let _ = link.send(&ToKeeper::Stop).await;
                    continue;
                }
            };
            match message {
                Some(FromKeeper::Hello { version }) if version > link::VERSION => {
                    return tracing::warn!(%run, version, "a newer keeper; awaiting only its outcome");
                }
                Some(FromKeeper::Hello { .. }) => {}
                Some(FromKeeper::Observed(seen)) => self.feed(run, Input::Observed(seen)).await,
                Some(FromKeeper::Output) => output.send_replace(()),
                None => return,
            }
        }
    }
}

fn connect(state: &StateDir) -> std::io::Result<Link> {
    let stream =
        cwctl_protocol::endpoint::with_short_path(&state.socket(), |it| UnixStream::connect(it))?;
    stream.set_nonblocking(true)?;
    Ok(Link::new(tokio::net::UnixStream::from_std(stream)?))
}

/// Only a free lock proves that a keeper is gone. One that lives but cannot be talked to still
/// stops its run on TERM.
async fn await_keeper(state: &StateDir, stop: &CancellationToken) {
    let (released, on_release) = tokio::sync::oneshot::channel();
    let lock = state.lock();
    // This can take as long as the run does, so it must not use up a pooled thread.
    std::thread::spawn(move || released.send(lock::await_release(&lock)));
    let relay_stop = async {
        stop.cancelled().await;
        if let Ok(launcher) = files::read_json::<Launcher>(&state.launcher()) {
            process::signal(&launcher.keeper, Signal::SIGTERM);
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = on_release => {}
        () = relay_stop => {}
    }
}
