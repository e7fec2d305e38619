//! What is left of a run whose keeper was lost.

use crate::run::{
    Supervisor,
    state::{
        folder::{RunDir, StateDir},
        ledger::Writer,
        machine::Input,
        outcome::Launcher,
        record::Record,
        request::Request,
    },
};
use cwctl_agents as agent;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    recover::{Recover, Recovery, Survivor},
    status::{FailureKind, Process, State},
};
use cwctl_system::{
    blocking, files,
    process::{self, Entry, marker::Marker, tree},
};
use futures_util::future::try_join_all;
use nix::sys::signal::Signal;
use std::{collections::HashSet, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};

/// How long after KILL a process may take to go, before it is reported as not ending.
const KILL_PATIENCE: Duration = Duration::from_secs(10);
/// A process in the middle of an `exec` shows no environment, so "none" is seen twice.
const SECOND_LOOK: Duration = Duration::from_millis(20);

impl Supervisor {
    pub async fn recover(self: &Arc<Self>, recover: Recover) -> Result<Recovery> {
        let record = self.find(recover.run).await?;
        let (run, state) = (record.id().clone(), record.status.state);
        let is_recovered =
            record.status.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Lost);
        if state != State::Unknown && !is_recovered {
            let hint = match state.has_ended() {
                true => format!("Nothing of it is left. See `cwctl status {run}`."),
                false => format!("Its keeper lives. To end it, use `cwctl stop {run}`."),
            };
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("run {run} is {state}, not unknown"),
                hint,
            ));
        }
        let state = StateDir::of(&self.root, &run);
        let request = files::read_json::<Request>(&state.request()).ok();
        let mut processes = self.look(&record, &HashSet::new()).await;
        if recover.kill {
            let grace =
                Duration::from_secs_f64(request.as_ref().map_or(0.0, |it| it.grace_seconds));
            processes = self.end_survivors(&record, processes, grace).await?;
            let (run, ended) = (run.clone(), processes.len());
            let recovered = move |this: &Arc<Self>, writer: &mut Writer| {
                this.apply(writer, &run, Input::Recovered { ended })?;
                this.reread_worktree(writer, &run)
            };
            self.write(recovered).await?;
        }
        // Its keeper would have done this.
        let lodging = state.lodging();
        if recover.kill {
            let _ = blocking(move || agent::Lodging::fetch(&lodging)).await;
        }
        let status = self.record(&run)?.status.clone();
        let checkout = request.as_ref().map_or(status.cwd.clone(), |it| it.scope.path.clone());
        let saved_session = request.and_then(|request| {
            agent::find::saved(&RunDir(&request.run_dir).sessions(), &request.session_id())
        });
        Ok(build!(Recovery {
            command: files::read_json::<Launcher>(&state.launcher())
                .map(|it| it.command)
                .unwrap_or_default(),
            session_file: status.session_file.clone().or(saved_session),
            checkout,
            processes,
            killed: recover.kill,
            status,
        }))
    }

    /// Blocks.
    pub(in crate::run) fn runs_with_survivors(&self) -> Vec<RunId> {
        let is_lost = |run: &&Arc<Record>| run.status.state == State::Unknown;
        let lost: Vec<_> = self.ledger.view().live.runs.values().filter(is_lost).cloned().collect();
        lost.iter()
            .filter(|run| self.require_no_survivor(run).is_err())
            .map(|run| run.id().clone())
            .collect()
    }

    /// Blocks.
    pub(in crate::run) fn require_no_survivor(&self, record: &Record) -> Result<()> {
        let survivors = self.survivors(record, &HashSet::new());
        if survivors.is_empty() {
            return Ok(());
        }
        let run = record.id();
        Err(Error::new(
            ErrorKind::LeaseHeld,
            format!("processes of run {run} still live: {}", listed(&survivors)),
            format!("`cwctl recover {run} --kill` ends them, and frees its lease."),
        ))
    }

    async fn look(
        self: &Arc<Self>,
        record: &Arc<Record>,
        known: &HashSet<Process>,
    ) -> Vec<Survivor> {
        let (this, record, known) = (self.clone(), record.clone(), known.clone());
        blocking(move || this.survivors(&record, &known)).await
    }

    /// Blocks. `known` are processes proven earlier, whose proof may have died with their parent.
    fn survivors(&self, record: &Record, known: &HashSet<Process>) -> Vec<Survivor> {
        let marker = Marker { root: self.root.path().to_owned(), run: record.id().clone() };
        let proof = |entry: &Entry| match entry.identity() {
            it if record.status.worker.as_ref() == Some(&it) => Some("worker"),
            _ if Marker::of(entry).as_ref() == Some(&marker) => Some("marker"),
            it => known.contains(&it).then_some("descendant"),
        };
        let mut family = tree::family(|entry| proof(entry).is_some());
        if family.is_empty() {
            std::thread::sleep(SECOND_LOOK);
            family = tree::family(|entry| proof(entry).is_some());
        }
        let describe = |entry: Entry| {
            let proof = proof(&entry).unwrap_or("descendant").to_owned();
            build!(Survivor { process: entry.identity(), name: entry.name, proof })
        };
        family.into_iter().map(describe).collect()
    }

    /// TERM, the grace, then KILL, until none is left. Returns all that it met.
    async fn end_survivors(
        self: &Arc<Self>,
        record: &Arc<Record>,
        mut living: Vec<Survivor>,
        grace: Duration,
    ) -> Result<Vec<Survivor>> {
        let kill_at = Instant::now() + grace;
        let (mut known, mut met) = (HashSet::new(), Vec::new());
        while !living.is_empty() {
            if Instant::now() > kill_at + KILL_PATIENCE {
                let problem = format!("these processes do not end: {}", listed(&living));
                let hint = "They may be another user's, or stuck on a disk. End them, then run this again.";
                return Err(Error::new(ErrorKind::WrongState, problem, hint));
            }
            let is_overdue = Instant::now() >= kill_at;
            for survivor in &living {
                if known.insert(survivor.process.clone()) {
                    met.push(survivor.clone());
                    process::terminate(&survivor.process);
                }
                if is_overdue {
                    process::signal(&survivor.process, Signal::SIGKILL);
                }
            }
            let exits =
                try_join_all(living.iter().map(|survivor| process::exited(&survivor.process)));
            let next_look =
                if is_overdue { Instant::now() + Duration::from_secs(1) } else { kill_at };
            if let Ok(Err(_cannot_watch)) = timeout_at(next_look, exits).await {
                sleep(SECOND_LOOK).await;
            }
            living = self.look(record, &known).await;
        }
        Ok(met)
    }
}

fn listed(survivors: &[Survivor]) -> String {
    let named: Vec<_> =
        survivors.iter().take(8).map(|it| format!("{} ({})", it.process.pid, it.name)).collect();
    named.join(", ") + if survivors.len() > named.len() { " and more" } else { "" }
}
