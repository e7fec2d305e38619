//! The one owner of the state. For each command it has the core decide, commits the changes, shows
//! the new state to readers and hands out the effects. It has a thread of its own, since it syncs.

use crate::{deletion, views::Publisher};
use cwctl_core::{Command, Decision, Effect, Records, Reply};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{Error, Result, event::Event, status::Status};
use cwctl_store::{Ledger, Rejection};
use cwctl_system::{
    faults::crash_after,
    files::{self, Durability},
    root::Root,
};
use jiff::Timestamp;
use std::{io, sync::mpsc, thread, time::Duration};
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

type Answer<T> = oneshot::Sender<T>;
type Executed = std::result::Result<Reply, Rejection>;

enum Request {
    Execute(Box<Command>, Answer<Executed>),
    Rotate(Records, Answer<Result<()>>),
    RepairStatuses(Vec<u64>, Answer<()>),
}

/// The way to the engine. A command that has been sent is carried out, even if nobody waits for it.
pub struct Engine {
    requests: mpsc::Sender<Request>,
    /// Whether it is time to archive what is over.
    pub journal_full: watch::Receiver<bool>,
}

/// The engine's own side.
pub struct EngineThread {
    root: Root,
    ledger: Ledger,
    publisher: Publisher,
    requests: mpsc::Receiver<Request>,
    journal_full: watch::Sender<bool>,
}

impl Engine {
    pub fn new(root: Root, ledger: Ledger, publisher: Publisher) -> (Self, EngineThread) {
        let (sender, requests) = mpsc::channel();
        let journal_full = watch::Sender::new(ledger.is_full());
        let engine = Self { requests: sender, journal_full: journal_full.subscribe() };
        (engine, EngineThread { root, ledger, publisher, requests, journal_full })
    }

    async fn ask<T>(&self, request: impl FnOnce(Answer<T>) -> Request) -> T {
        let (answer, answered) = oneshot::channel();
        let _ = self.requests.send(request(answer));
        answered.await.expect("the engine lives as long as the daemon")
    }

    pub async fn execute(&self, command: Command) -> Executed {
        self.ask(|answer| Request::Execute(Box::new(command), answer)).await
    }

    pub async fn send(&self, command: Command) -> Result<Reply> {
        Ok(self.execute(command).await?)
    }

    /// For a command that carries the version that it saw. None if its record has changed since.
    pub async fn send_if_current(&self, command: Command) -> Result<Option<Reply>> {
        match self.execute(command).await {
            Err(Rejection::Stale) => Ok(None),
            executed => Ok(Some(executed?)),
        }
    }

    /// For a fact that must not be lost to a disk that is full for now.
    pub async fn insist(&self, command: Command) {
        let mut pause = Duration::from_millis(50);
        while let Err(rejection) = self.execute(command.clone()).await {
            tracing::error!(error = %Error::from(rejection), "cannot commit; trying again");
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    /// Begins a new segment of the journal, without the records that are now in the archive.
    pub async fn rotate(&self, archived: Records) -> Result<()> {
        self.ask(|answer| Request::Rotate(archived, answer)).await
    }

    /// Rewrites each `status.json` of these runs that a crash or a full disk left behind the journal.
    pub async fn repair_statuses(&self, runs: Vec<u64>) {
        self.ask(|answer| Request::RepairStatuses(runs, answer)).await;
    }
}

impl EngineThread {
    /// `carry_out` must not block. It is called inside the runtime, so it may spawn tasks.
    pub fn spawn(mut self, carry_out: impl Fn(Effect) + Send + 'static) -> io::Result<()> {
        let runtime = tokio::runtime::Handle::current();
        let serve = move || {
            let _runtime = runtime.enter();
            while let Ok(request) = self.requests.recv() {
                match request {
                    Request::Execute(command, answer) => {
                        drop(answer.send(self.execute(&command, &carry_out)))
                    }
                    Request::Rotate(archived, answer) => drop(answer.send(self.rotate(&archived))),
                    Request::RepairStatuses(runs, answer) => {
                        self.repair_statuses(&runs);
                        let _ = answer.send(());
                    }
                }
            }
        };
        thread::Builder::new().name("engine".to_owned()).spawn(serve).map(drop)
    }

    fn execute(&mut self, command: &Command, carry_out: &impl Fn(Effect)) -> Executed {
        if self.ledger.is_deleted() {
            // The control root may by now be another daemon's.
            deletion::leave(&self.root, self.ledger.state());
        }
        let Decision { state, entries, changed_runs, effects, reply } =
            self.ledger.execute(command, Timestamp::now())?;
        let events = Vec::from_iter(entries.into_iter().map(|entry| entry.event));
        for Event { seq, subject, state, kind, .. } in &events {
            crash_after(kind);
            tracing::info!(seq, subject, state = state.map(|state| state.as_str()), "{kind}");
        }
        for run in &changed_runs {
            write_status(&run.status);
        }
        self.publisher.publish(state, events);
        effects.into_iter().for_each(carry_out);
        if self.ledger.is_full() {
            self.journal_full.send_replace(true);
        }
        Ok(reply)
    }

    fn rotate(&mut self, archived: &Records) -> Result<()> {
        self.ledger.rotate(archived)?;
        self.journal_full.send_replace(false);
        self.publisher.publish(self.ledger.state().clone(), Vec::new());
        Ok(())
    }

    fn repair_statuses(&self, numbers: &[u64]) {
        let runs = numbers.iter().filter_map(|number| self.ledger.state().runs.get(number));
        for run in runs.filter(|run| !is_status_written(&run.status)) {
            write_status(&run.status);
        }
    }
}

pub fn is_status_written(status: &Status) -> bool {
    files::holds_json(&RunDir(&status.run_dir).status(), status)
}

/// The journal has the truth, and the user may have deleted the folder, so a failure is no error.
fn write_status(status: &Status) {
    let written =
        files::replace_json(&RunDir(&status.run_dir).status(), status, Durability::Atomic);
    if let Err(error) = written
        && status.run_dir.exists()
    {
        tracing::warn!(run = %status.id, %error, "status.json is out of date");
    }
}
