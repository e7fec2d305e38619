//! Starts a worker, and starts it again in the same conversation after its provider has turned it
//! away or the user has taken it over. Each start is audited by itself.

use super::{
    Conclusion, Keeper, assignment,
    backoff::{Backoff, Model, NextTry},
    fork::{Guarded, describe},
    inlet,
    output::Logs,
    pauses::{Pauses, Woken},
    steering::{Correspondence, Steering},
    supervise::{Cause, Wiring, supervise},
    worker::{Used, Worker},
};
use crate::{folder::RunDir, spec::WorkerSpec};
use cwctl_agents::{self as agent, AgentStoreFiles, Driver, Fork, ProviderError};
use cwctl_core::run::Ending;
use cwctl_protocol::{
    Error, Result, build,
    pause::Switch,
    status::{Failure, FailureKind, Phase, Warning, WarningKind},
};
use cwctl_system::files::{self, Durability};
use jiff::Timestamp;
use std::{cell::RefCell, path::PathBuf, process::Command};

const KEPT_SWITCHES: usize = 20;

pub struct Starts<'a> {
    keeper: &'a Keeper,
    requested: &'a WorkerSpec,
    agent: &'static dyn Driver,
    guarded: &'a Guarded<'a>,
    logs: Logs,
    correspondence: Correspondence,
    pauses: Pauses<'a>,
    backoff: Backoff,
    model: Model,
    restarts: u32,
    used: Used,
    stray_processes: usize,
    /// The assignment has entered the conversation.
    is_briefed: bool,
    /// The session as the last start left it.
    own_session: Option<PathBuf>,
    /// The last entry that the next start inherits.
    last_entry: Option<String>,
}

/// Why a start ended, if the run may go on after it.
enum Interruption {
    Refused(ProviderError),
    Yielded,
}

impl<'a> Starts<'a> {
    pub fn new(
        keeper: &'a Keeper,
        requested: &'a WorkerSpec,
        agent: &'static dyn Driver,
        guarded: &'a Guarded<'a>,
        logs: Logs,
        last_entry: Option<String>,
    ) -> Self {
        Self {
            keeper,
            requested,
            agent,
            guarded,
            logs,
            correspondence: Correspondence::default(),
            pauses: Pauses::new(&keeper.control),
            backoff: Backoff::new(&requested.at_limits),
            model: Model::Requested,
            restarts: 0,
            used: Used::default(),
            stray_processes: 0,
            is_briefed: false,
            own_session: None,
            last_entry,
        }
    }

    /// An error means that no worker was started.
    pub async fn run(mut self, assignment: String) -> Result<Conclusion> {
        let (mut conclusion, mut interruption) = self.start(assignment.clone()).await?;
        while let Some(cause) = interruption.take() {
            let Some(prompt) = self.wait_out(cause).await else { break };
            self.pauses.end();
            if self.keeper.control.stop.is_cancelled() {
                conclusion.ending = Ending::Stopped;
                break;
            }
            match self.start_again(prompt, &assignment).await {
                Ok(next) => (conclusion, interruption) = next,
                Err(error) => {
                    conclusion.ending =
                        Ending::Failed(Failure::new(FailureKind::Spawn, error.message))
                }
            }
        }
        while conclusion.ending == Ending::Finished
            && let Some((id, _)) = self.correspondence.mailbox.take(self.keeper)
        {
            self.keeper.control.receipt(id, Some("the worker had finished".to_owned()));
        }
        self.keeper.control.observe(|seen| seen.stall = None);
        Ok(Conclusion { stray_processes: self.stray_processes, ..conclusion })
    }

    /// Returns what to tell the worker then, or None if the run is to end as it stands.
    async fn wait_out(&mut self, interruption: Interruption) -> Option<String> {
        let Interruption::Refused(error) = interruption else {
            return Some(self.yield_to_user().await);
        };
        let next = self.backoff.after(self.model, &error, Timestamp::now(), fastrand::f64())?;
        let mut prompt = assignment::after_refusal();
        if next.time > Timestamp::now() {
            self.note(&format!("[waiting until {:.0}]", next.time));
            let (refusal, end_of_patience) = (error.failure(), self.backoff.end_of_patience());
            while self.pauses.for_provider(next.cause, &refusal, next.time, end_of_patience).await
                == Woken::ToYield
            {
                prompt = self.yield_to_user().await;
            }
        }
        if next.model != self.model && !self.keeper.control.stop.is_cancelled() {
            self.switch(&next);
        }
        Some(prompt)
    }

    async fn yield_to_user(&mut self) -> String {
        self.note("[attached]");
        self.pauses.for_user().await;
        assignment::after_takeover()
    }

    fn note(&mut self, line: &str) {
        self.logs.transcribe(&format!("{line}\n"));
        self.logs.flush(&self.keeper.control);
    }

    fn switch(&mut self, next: &NextTry) {
        let from = self.spec().requested.qualified_model();
        self.model = next.model;
        let to = self.spec().requested.qualified_model();
        self.note(&format!("[switched to {to}]"));
        let message = format!("its fallback {to} took over from {from} ({})", next.cause);
        self.keeper.control.warn(Warning::new(WarningKind::ModelSwitched, message));
        self.keeper.control.observe(|seen| {
            seen.switches.push(build!(Switch {
                from,
                to,
                cause: next.cause,
                time: Timestamp::now()
            }));
            seen.switches.drain(..seen.switches.len().saturating_sub(KEPT_SWITCHES));
        });
    }

    /// The worker, on the model that it has now.
    fn spec(&self) -> WorkerSpec {
        let (mut spec, terms) = (self.requested.clone(), &self.requested.at_limits);
        if let Some(fallback) = terms.fallback.clone().filter(|_| self.model == Model::Fallback) {
            // Another provider has a login of its own.
            spec.inherited.login.take_if(|_| fallback.provider != spec.requested.provider);
            spec.inherited.served_as.clone_from(&terms.fallback_served_as);
            spec.requested = fallback;
        }
        spec
    }

    async fn start_again(
        &mut self,
        prompt: String,
        assignment: &str,
    ) -> Result<(Conclusion, Option<Interruption>)> {
        let spec = &self.keeper.spec;
        self.restarts += 1;
        self.own_session =
            agent::find::saved(&RunDir(&spec.run_dir).sessions(), &spec.session_id());
        match &self.own_session {
            Some(saved) => self.last_entry = self.agent.last_entry(saved)?,
            None => self.is_briefed = false,
        }
        self.start(if self.is_briefed { prompt } else { assignment.to_owned() }).await
    }

    async fn start(&mut self, prompt: String) -> Result<(Conclusion, Option<Interruption>)> {
        let (keeper, agent, spec) = (self.keeper, self.agent, self.spec());
        let described = Fork {
            restarts: self.restarts,
            own_session: self.own_session.clone(),
            ..describe(keeper, &spec, self.guarded)
        };
        let mut command = self.prepare(&described)?;
        let dialogue = RefCell::new(agent.dialogue(&described));
        let mut worker =
            Worker::new(keeper, &spec, agent, &dialogue, &mut self.logs, self.used.clone());
        let (inlet, input) = inlet::channel();
        if dialogue.borrow().is_driven() {
            let correspondence = &mut self.correspondence;
            worker.steering = Some(Steering::open(
                keeper,
                &dialogue,
                inlet,
                prompt,
                correspondence,
                described.may_ask,
            ));
        } else {
            inlet.write(prompt, None);
            drop(inlet);
        }
        let wiring = Wiring::Pipes { input, listener: &mut worker };
        let process =
            supervise(keeper, Phase::Worker, &mut command, wiring).await.map_err(|cause| {
                Error::io(
                    &format!("start, in {},", keeper.spec.cwd.display()),
                    &spec.cli.program.path,
                    &cause,
                )
            })?;
        worker.finish();
        self.is_briefed |= worker.is_briefed;
        let (conclusion, refusal) = worker.conclude(&process, self.last_entry.as_deref());

        let usage = keeper.control.observed().usage;
        if usage.total_tokens > self.used.usage.total_tokens {
            self.backoff.note_progress(self.model);
        }
        self.used = Used { usage, time: process.time_used };
        self.stray_processes += process.stray_processes;
        let has_yielded =
            process.cause == Some(Cause::Yield) && conclusion.ending == Ending::Stopped;
        let refusal = refusal.filter(|_| !spec.is_trial).map(Interruption::Refused);
        Ok((conclusion, has_yielded.then_some(Interruption::Yielded).or(refusal)))
    }

    /// Puts the worker's files in place, and returns its command.
    fn prepare(&self, described: &Fork) -> Result<Command> {
        let Self { keeper, agent, guarded, .. } = *self;
        AgentStoreFiles::take(agent, described, &keeper.state().agent_store_files())?;
        let mut words = agent.fork_arguments(described);
        words.insert(0, described.cli.program.path.clone().into());
        let around = guarded.confinement.filter(|_| guarded.limits.is_around);
        let mut command = keeper.command(&words, around)?;
        if let Some(own) = guarded.confinement.filter(|_| guarded.limits.only_writable.is_some()) {
            command.envs(own.variables(described.env, &keeper.spec.cwd));
        }
        command.envs(agent.variables(described));
        for (file, content) in agent.files(described) {
            files::create_dirs(file.parent().unwrap_or(&file))?;
            files::replace(&file, content.as_bytes(), Durability::Atomic)?;
        }
        Ok(command)
    }
}
