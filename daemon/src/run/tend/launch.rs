//! Brings a run's keeper into being.

use crate::run::{
    Supervisor,
    keeper::link::{self, Link, ToKeeper},
    state::{
        folder::{RunDir, StateDir},
        machine::Input,
        record::Record,
    },
};
use cwctl_protocol::{Error, ErrorKind, Result, run::Stream, status::Kind, text::excerpt};
use cwctl_system::{
    blocking, faults, files,
    process::{self, lock, marker::Marker},
    socket,
};
use std::{
    fs,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};
use tokio::{net::UnixListener, process::Command, time::timeout};

/// How long the caller of a hold has to start its keeper.
const HANDOVER: Duration = Duration::from_secs(30);

/// The lock and the listening socket are made here and handed over, so there is no moment at which
/// a keeper lives and cannot be found.
struct Inheritance {
    lock: OwnedFd,
    listener: OwnedFd,
}

impl Supervisor {
    pub(in crate::run) async fn launch(self: Arc<Self>, record: Arc<Record>) {
        let run = record.id();
        let attendance =
            self.attended().get_mut(run).map(|it| (it.submitter.clone(), it.handover.take()));
        let Some((Some(submitter), handover)) = attendance else {
            return self.feed(run, Input::EnvironmentLost).await;
        };
        let mut link = match self.start_keeper(&record, handover).await {
            Ok(link) => link,
            Err(error) => return self.feed(run, Input::LaunchFailed(error.message)).await,
        };
        // A foreground keeper has its caller's limit already.
        let open_files =
            process::open_files::inherited_limit().filter(|_| record.status.kind != Kind::Hold);
        // A keeper that is already dead is found out below.
        let _ =
            link.send(&ToKeeper::Launch { version: link::VERSION, submitter, open_files }).await;
        if !self.follow(run, Some(link)).await {
            let log = fs::read_to_string(RunDir(&record.status.run_dir).log(Stream::Supervisor));
            let last_words = excerpt(
                log.unwrap_or_default().trim_end().rsplit("error: ").next().unwrap_or_default(),
                500,
            );
            let cause = format!("its keeper exited before starting anything. {last_words}");
            self.feed(run, Input::LaunchFailed(cause.trim_end().to_owned())).await;
        }
    }

    async fn start_keeper(
        self: &Arc<Self>,
        record: &Arc<Record>,
        handover: Option<UnixListener>,
    ) -> Result<Link> {
        let state = StateDir::of(&self.root, record.id());
        let Some(handover) = handover else {
            let (this, record) = (self.clone(), record.clone());
            return blocking(move || {
                let (inheritance, link) = prepare(&state)?;
                this.spawn_keeper(&record, &state, inheritance).map(|()| link)
            })
            .await;
        };
        let stop = self.attended().entry(record.id().clone()).or_default().stop.clone();
        let arrival = stop.run_until_cancelled(timeout(HANDOVER, handover.accept())).await;
        let Some(Ok(Ok((keeper, _)))) = arrival else {
            return Err(Error::new(
                ErrorKind::WrongState,
                "its caller never started its keeper",
                "",
            ));
        };
        let (Inheritance { lock, listener }, link) = prepare(&state)?;
        socket::send_descriptors(&keeper, [lock.as_fd(), listener.as_fd()])
            .map_err(|cause| Error::io("reach the keeper on", &state.handover(), &cause))?;
        Ok(link)
    }

    fn spawn_keeper(
        &self,
        record: &Record,
        state: &StateDir,
        inheritance: Inheritance,
    ) -> Result<()> {
        let log_path = RunDir(&record.status.run_dir).log(Stream::Supervisor);
        let log = files::private().append(true).create(true).open(&log_path);
        let log = log.map_err(|cause| Error::io("write", &log_path, &cause))?;
        let marker = Marker { root: self.root.path().to_owned(), run: record.id().clone() };
        let spawned = process::own_executable().and_then(|program| {
            let mut keeper = Command::new(program);
            keeper.arg0("cwctld").arg("keeper").arg(&state.0).current_dir("/");
            keeper.env_clear().envs(marker.variables()).envs(faults::keeper_variables());
            keeper.stdin(inheritance.lock).stdout(inheritance.listener).stderr(log).spawn()
        });
        faults::crash_point();
        let mut keeper =
            spawned.map_err(|cause| Error::io("start a keeper for", &state.0, &cause))?;
        tokio::spawn(async move { keeper.wait().await });
        Ok(())
    }
}

fn prepare(state: &StateDir) -> Result<(Inheritance, Link)> {
    let lock = lock::try_take(&state.lock())?.ok_or_else(|| {
        Error::new(ErrorKind::WrongState, "another keeper holds the run's lock", "")
    })?;
    let listener = socket::listen(&state.socket())?;
    let link = Link::connect(&state.socket())
        .map_err(|cause| Error::io("connect to", &state.socket(), &cause))?;
    Ok((Inheritance { lock: lock.into(), listener: listener.into() }, link))
}
