//! The steps of an agent run: validate again, fork the worker, audit it.

use super::{
    Conclusion, Keeper, assignment,
    audit::{self, Account, Evidence},
    claim,
    output::Logs,
    splitter::{Line, Splitter},
    supervise::{Cause, Channel, Listener, Standing, Supervised, Wiring, supervise},
};
use crate::{
    agent::{self, Agent, Fork, ReplyEnd},
    checkpoint::{
        self, HISTORY,
        verify::{verify, verify_originals},
    },
    run::{
        folder::RunDir,
        outcome::Ending,
        request::{ForkRequest, Request},
    },
    sandbox::Policy,
    store::files::{self, Durability},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::Checkpoint,
    status::{Claim, Failure, FailureKind, Phase, Warning},
    text::excerpt,
};
use std::{ffi::OsString, fs, os::unix::fs::PermissionsExt, path::Path};

/// A longer line of output is left to the audit of the saved session.
const LINE_BYTES: usize = 8 << 20;

/// The program, then its arguments.
pub fn command_line(request: &Request, fork: &ForkRequest) -> Result<Vec<OsString>> {
    let invocation = Fork {
        history: &fork.checkpoint.join(HISTORY),
        sessions: &RunDir(&request.run_dir).sessions(),
        session_id: &request.session_id(),
        task_id: &request.task_id,
        selection: &fork.requested,
        mode: request.mode,
    };
    let mut words = agent::named(&fork.requested.agent)?.fork_arguments(&fork.cli, &invocation);
    words.insert(0, fork.cli.program.path.clone().into());
    Ok(words)
}

pub async fn run(
    keeper: &Keeper,
    fork: &ForkRequest,
    command_line: &[OsString],
    policy: Option<&Policy>,
    conflicts: &[String],
) -> Conclusion {
    try_run(keeper, fork, command_line, policy, conflicts).await.unwrap_or_else(|error| {
        let kind = match error.kind {
            ErrorKind::CheckpointChanged => FailureKind::CheckpointChanged,
            ErrorKind::PlanChanged => FailureKind::PlanChanged,
            _ => FailureKind::Spawn,
        };
        Ending::Failed(Failure::new(kind, error.message)).into()
    })
}

/// An error means that no worker was started.
async fn try_run(
    keeper: &Keeper,
    fork: &ForkRequest,
    command_line: &[OsString],
    policy: Option<&Policy>,
    conflicts: &[String],
) -> Result<Conclusion> {
    let Keeper { request, submitter, control, .. } = keeper;
    let run_dir = RunDir(&request.run_dir);
    let mut worker = Worker {
        keeper,
        fork,
        agent: agent::named(&fork.requested.agent)?,
        logs: Logs::create(run_dir)?,
        account: Account::default(),
        has_gap: false,
        saved_report: None,
    };
    files::create_dirs(&run_dir.sessions())?;
    let untrusted = request.worktree.as_ref().and_then(|isolated| {
        worker.agent.trust_warning(&submitter.env, &fork.cli, &request.cwd, &isolated.info.path)
    });
    untrusted.into_iter().for_each(|warning| control.warn(warning));
    // This comes last, to leave a change the least time to slip through.
    let checkpoint = verify_again(keeper, fork)?;
    let worktree = control.observed().worktree;
    let prompt =
        assignment::frame(request, &fork.prompt, &checkpoint, worktree.as_ref(), conflicts);
    files::replace(&run_dir.prompt(), prompt.as_bytes(), Durability::Atomic)?;

    worker.logs.transcribe(&format!("[assignment]\n{}", agent::indented(&fork.prompt)));
    worker.logs.flush(control);

    let program = Path::new(&command_line[0]);
    let mut command = keeper.command(command_line, policy)?;
    let mut stream = Stream { splitter: Splitter::new(LINE_BYTES), worker: &mut worker };
    let process = supervise(
        keeper,
        Phase::Worker,
        &mut command,
        Wiring::Pipes { input: prompt.into(), listener: &mut stream },
    )
    .await;
    let action = format!("start, in {},", request.cwd.display());
    let process = process.map_err(|cause| Error::io(&action, program, &cause))?;
    stream.splitter.finish(|line| stream.worker.read(line));
    Ok(worker.conclude(&process, &checkpoint))
}

fn verify_again(Keeper { control, .. }: &Keeper, wanted: &ForkRequest) -> Result<Checkpoint> {
    let changed = |problem| Error::new(ErrorKind::CheckpointChanged, problem, "");

    let checkpoint =
        checkpoint::load(&wanted.checkpoint).map_err(|error| changed(error.message))?;
    let is_resealed =
        wanted.checkpoint_digest.is_some() && checkpoint.digest != wanted.checkpoint_digest;
    if checkpoint.id != wanted.checkpoint_id || is_resealed {
        let dir = wanted.checkpoint.display();
        return Err(changed(format!(
            "{dir} no longer holds the checkpoint {}",
            wanted.checkpoint_id
        )));
    }
    for warning in verify(&checkpoint)? {
        control.warn(warning);
    }
    Ok(checkpoint)
}

struct Stream<'a, 'k> {
    splitter: Splitter,
    worker: &'a mut Worker<'k>,
}

impl Listener for Stream<'_, '_> {
    fn hear(&mut self, channel: Channel, bytes: &[u8]) -> Standing {
        let (agent, worker) = (self.worker.agent, &mut *self.worker);
        match channel {
            Channel::Stderr => worker.logs.stderr(bytes),
            Channel::Stdout => {
                self.splitter.feed(
                    bytes,
                    |start| agent.is_chatter(start),
                    |line| worker.read(line),
                );
            }
        }
        worker.logs.flush(&worker.keeper.control);
        match (&worker.account.mismatch, worker.account.settled) {
            (Some(_), _) => Standing::Disqualified,
            (None, Some(_)) => Standing::Settled,
            (None, None) => Standing::Working,
        }
    }
}

struct Worker<'a> {
    keeper: &'a Keeper,
    fork: &'a ForkRequest,
    agent: &'static dyn Agent,
    logs: Logs,
    account: Account,
    has_gap: bool,
    saved_report: Option<String>,
}

impl Worker<'_> {
    fn read(&mut self, line: Line) {
        let Line::Whole(bytes) = line else {
            self.has_gap = true;
            return self.logs.other(line);
        };
        let text = String::from_utf8_lossy(bytes);
        let Some(reading) = self.agent.read_event(&text) else {
            self.logs.transcribe(&format!("[output] {}\n", excerpt(&text, 300)));
            return self.logs.other(line);
        };
        self.logs.event(&text);
        self.logs.transcribe(&reading.transcript);
        if let Some(observation) = reading.observation {
            let fork = self.fork;
            self.account.add(observation, &fork.requested, &fork.cli.program.agent);
            self.publish(&self.account);
            // Synced now, while the worker shuts down, it does not delay the run's end.
            if self.account.settled.is_some() {
                self.save_report(self.account.report.clone());
            }
        }
    }

    fn publish(&self, account: &Account) {
        let Keeper { request, control, .. } = self.keeper;
        control.observe(|seen| {
            seen.resolved.clone_from(&account.resolved);
            seen.response_model.clone_from(&account.response_model);
            seen.usage.clone_from(&account.usage);
            if seen.session_file.is_none() {
                let sessions = RunDir(&request.run_dir).sessions();
                seen.session_file = self.agent.saved_session(&sessions, &request.session_id());
            }
        });
        account.warnings().for_each(|warning| control.warn(warning));
    }

    fn save_report(&mut self, report: String) {
        if self.saved_report.as_ref() == Some(&report) {
            return;
        }
        let path = RunDir(&self.keeper.request.run_dir).report();
        let ending = if report.is_empty() || report.ends_with('\n') { "" } else { "\n" };
        match files::replace(&path, [&report, ending].concat().as_bytes(), Durability::Synced) {
            Ok(()) => self.saved_report = Some(report),
            Err(error) => self.keeper.control.warn(Warning::new("report-not-saved", error.message)),
        }
    }

    /// The saved session's account, and why it is not whole.
    fn read_saved(&self, checkpoint_entry: &str) -> (Account, Option<String>) {
        let (request, fork) = (&self.keeper.request, self.fork);
        let (mut saved, sessions) = (Account::default(), RunDir(&request.run_dir).sessions());
        let Some(file) = self.agent.saved_session(&sessions, &request.session_id()) else {
            return (saved, Some(format!("the worker saved no session in {}", sessions.display())));
        };
        let _ = fs::set_permissions(&file, fs::Permissions::from_mode(0o600));
        let read = self.agent.read_saved(&file, checkpoint_entry, &mut |observation| {
            saved.add(observation, &fork.requested, &fork.cli.program.agent);
        });
        (saved, read.err().map(|error| error.message))
    }

    fn conclude(mut self, process: &Supervised, checkpoint: &Checkpoint) -> Conclusion {
        let control = &self.keeper.control;
        let (saved, saved_problem) =
            self.read_saved(checkpoint.entry.as_deref().unwrap_or_default());
        let output = std::mem::take(&mut self.account);
        let ending = audit::judge(&Evidence {
            process,
            output: &output,
            saved: &saved,
            saved_problem,
            output_has_gap: self.has_gap,
            folder_is_gone: !RunDir(&self.keeper.request.run_dir).sessions().exists(),
            last_words: self.logs.last_words(),
        });
        // The session also knows of spending outside replies, but a killed worker's may lag.
        let fuller = if saved.usage.turns >= output.usage.turns.max(1) { &saved } else { &output };
        self.publish(fuller);
        if let Some(account) = [&output, &saved].into_iter().find(|it| it.mismatch.is_some()) {
            control.observe(|seen| seen.resolved.clone_from(&account.resolved));
        }
        if let Some(said) = self.agent.warning_in(&self.logs.stderr_tail()) {
            control.warn(Warning::new("agent-warning", excerpt(said, 300)));
        }
        if let Err(error) = verify_originals(checkpoint) {
            control.warn(Warning::new("plan-changed", format!("while the worker ran: {error}")));
        }
        if process.cause == Some(Cause::Lingered) {
            let message = "the worker had finished but did not exit, and was ended";
            control.warn(Warning::new("worker-lingered", message));
        }
        let replies = if self.has_gap || output.report.is_empty() { fuller } else { &output };
        let claim = match replies.last_end {
            Some(ReplyEnd::Complete) if replies.last_has_text => {
                claim::of(&replies.report, &self.keeper.request.task_id)
            }
            _ => Claim::None,
        };
        self.save_report(replies.report.clone());
        self.logs.flush(control);
        Conclusion { claim, ..process.conclude(ending) }
    }
}
