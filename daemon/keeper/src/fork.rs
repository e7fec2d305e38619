//! The steps of an agent run: validate again, fork the worker, audit it.

use super::{
    Conclusion, Keeper, assignment,
    audit::{self, Account, Evidence},
    confinement::Confinement,
    inlet, instructions,
    output::Logs,
    report,
    source::Source,
    steering::Steering,
    supervise::{Cause, Supervised, Wiring, supervise},
    worker::Worker,
};
use crate::{
    folder::{Launcher, RunDir},
    sandbox::Means,
    spec::{WorkerSpec, originals_for},
};
use cwctl_agents::{self as agent, AgentStoreFiles, Fork, ReplyEnd};
use cwctl_checkpoint::verify::verify_originals;
use cwctl_core::run::Ending;
use cwctl_protocol::{
    Error, ErrorKind, Result,
    status::{Claim, Failure, FailureKind, Phase, Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::files::{self, Durability};
use std::{cell::RefCell, ffi::OsString, fs, os::unix::fs::PermissionsExt, path::Path};

/// How a run's confinement reaches its agent.
#[derive(Default)]
pub struct Guarded<'a> {
    pub confinement: Option<&'a Confinement>,
    limits: agent::Confinement,
    /// Beside the guard, the agent confines its own shell.
    pub has_own_sandbox: bool,
}

pub fn guarded<'a>(
    keeper: &Keeper,
    fork: &WorkerSpec,
    confinement: Option<&'a Confinement>,
) -> Result<Guarded<'a>> {
    let Some(own) = confinement else { return Ok(Guarded::default()) };
    let mut limits = agent::Confinement {
        is_around: true,
        protected: own.policy.protected.clone(),
        only_writable: None,
    };
    if own.policy.means == Means::AllowList {
        let listed = keeper.spec.sandbox.iter().flat_map(|sandbox| sandbox.writable.clone());
        limits.only_writable = Some(listed.chain([own.temp.clone()]).collect());
        limits.protected.clone_from(&own.outside_workspace);
    }
    let mut guarded = Guarded { confinement, limits, has_own_sandbox: false };
    let (agent, worker) = (agent::named(&fork.requested.agent)?, describe(keeper, fork, &guarded));
    guarded.has_own_sandbox = agent.has_own_sandbox(&worker);
    // Only under mounts can an agent start a sandbox of its own.
    if guarded.has_own_sandbox && own.policy.means != Means::Mounts {
        agent.require_tight_sandbox(&worker)?;
        guarded.limits.is_around = false;
    }
    Ok(guarded)
}

fn describe<'a>(keeper: &'a Keeper, fork: &'a WorkerSpec, guarded: &Guarded) -> Fork<'a> {
    let scratch = keeper.state().agent_files();
    let worker = keeper.spec.describe_worker(fork, &keeper.submitter.env, scratch);
    Fork { confinement: guarded.limits.clone(), ..worker }
}

/// The program, then its arguments.
pub fn command_line(
    keeper: &Keeper,
    fork: &WorkerSpec,
    guarded: &Guarded,
) -> Result<Vec<OsString>> {
    let mut words =
        agent::named(&fork.requested.agent)?.fork_arguments(&describe(keeper, fork, guarded));
    words.insert(0, fork.cli.program.path.clone().into());
    Ok(words)
}

pub async fn run(
    keeper: &Keeper,
    fork: &WorkerSpec,
    guarded: &Guarded<'_>,
    conflicts: &[String],
) -> Conclusion {
    try_run(keeper, fork, guarded, conflicts).await.unwrap_or_else(|error| {
        let kind = match error.kind {
            ErrorKind::CheckpointChanged => FailureKind::CheckpointChanged,
            ErrorKind::PlanChanged => FailureKind::PlanChanged,
            ErrorKind::SettingNotKept => {
                let message = format!("{}. {}", error.message, error.hint);
                return Ending::Failed(Failure::new(FailureKind::SettingNotKept, message)).into();
            }
            _ => FailureKind::Spawn,
        };
        Ending::Failed(Failure::new(kind, error.message)).into()
    })
}

/// An error means that no worker was started.
async fn try_run(
    keeper: &Keeper,
    fork: &WorkerSpec,
    guarded: &Guarded<'_>,
    conflicts: &[String],
) -> Result<Conclusion> {
    let Keeper { spec, control, .. } = keeper;
    let run_dir = RunDir(&spec.run_dir);
    let (agent, described) =
        (agent::named(&fork.requested.agent)?, describe(keeper, fork, guarded));
    agent.require_settings_kept(&described)?;
    control.progress(|seen| seen.login = agent.assumed_login(&described));
    let dialogue = RefCell::new(agent.dialogue(&described));
    let mut worker = Worker::new(keeper, fork, agent, &dialogue, Logs::create(run_dir)?);
    files::create_dirs(&run_dir.sessions())?;
    agent.caveats(&described).into_iter().for_each(|warning| control.warn(warning));
    // This comes last, to leave a change the least time to slip through.
    let source = Source::verified(keeper, fork, agent)?;
    AgentStoreFiles::take(agent, &described, &keeper.state().agent_store_files())?;
    let worktree = control.observed().worktree;
    let lacking = instructions::lacking(agent, &described)?;
    let prompt =
        assignment::frame(spec, fork, guarded, &source, worktree.as_ref(), conflicts, &lacking);
    files::replace(&run_dir.prompt(), prompt.as_bytes(), Durability::Atomic)?;

    worker.logs.transcribe(&format!("[assignment]\n{}", agent::transcript::indented(&fork.prompt)));
    worker.logs.flush(control);

    let command_line = command_line(keeper, fork, guarded)?;
    note_command_line(run_dir, &command_line);
    let program = Path::new(&command_line[0]);
    let around = guarded.confinement.filter(|_| guarded.limits.is_around);
    let mut command = keeper.command(&command_line, around)?;
    if let Some(own) = guarded.confinement.filter(|_| guarded.limits.only_writable.is_some()) {
        command.envs(own.variables(described.env, &spec.cwd));
    }
    command.envs(agent.variables(&described));
    for (file, content) in agent.files(&described) {
        files::create_dirs(file.parent().unwrap_or(&file))?;
        files::replace(&file, content.as_bytes(), Durability::Atomic)?;
    }
    let (inlet, input) = inlet::channel();
    if dialogue.borrow().is_driven() {
        worker.steering = Some(Steering::open(keeper, &dialogue, inlet, prompt));
    } else {
        inlet.write(prompt, None);
        drop(inlet);
    }
    let process = supervise(
        keeper,
        Phase::Worker,
        &mut command,
        Wiring::Pipes { input, listener: &mut worker },
    )
    .await;
    let action = format!("start, in {},", spec.cwd.display());
    let process = process.map_err(|cause| Error::io(&action, program, &cause))?;
    worker.finish();
    Ok(worker.conclude(&process, &source))
}

/// The launcher was written before the guard could add to the command.
fn note_command_line(run_dir: RunDir, words: &[OsString]) {
    let command: Vec<_> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let launcher = files::read_json::<Launcher>(&run_dir.launcher()).ok();
    if let Some(launcher) = launcher.filter(|launcher| launcher.command != command) {
        let _ = files::replace_json(
            &run_dir.launcher(),
            &Launcher { command, ..launcher },
            Durability::Atomic,
        );
    }
}

impl Worker<'_> {
    /// The saved session's account, and why it is not whole.
    fn read_saved(&self, inherited: Option<&str>) -> (Account, Option<String>) {
        let (spec, fork) = (&self.keeper.spec, self.fork);
        let (mut saved, sessions) = (Account::default(), RunDir(&spec.run_dir).sessions());
        if let Err(error) = AgentStoreFiles::fetch(&self.keeper.state().agent_store_files()) {
            return (saved, Some(error.message));
        }
        // Not every agent's session names the provider.
        saved.resolved = self.account.resolved.clone().filter(|_| self.account.mismatch.is_none());
        let Some(file) = agent::find::saved(&sessions, &spec.session_id()) else {
            return (saved, Some(format!("the worker saved no session in {}", sessions.display())));
        };
        let _ = fs::set_permissions(&file, fs::Permissions::from_mode(0o600));
        let read = self.agent.read_saved(&file, inherited, &mut |observation| {
            saved.add(observation, fork.into());
        });
        (saved, read.err().map(|error| error.message))
    }

    fn conclude(mut self, process: &Supervised, source: &Source) -> Conclusion {
        let control = &self.keeper.control;
        let (mut saved, saved_problem) = self.read_saved(source.last_entry.as_deref());
        let (overspending, idle) =
            (self.overspending(), self.keeper.spec.idle_seconds.unwrap_or_default());
        let limit = match process.cause {
            Some(Cause::Idle) => {
                format!("the model was silent for {idle}s, with no tool call under way")
            }
            _ => overspending.clone().unwrap_or("its budget was spent".to_owned()),
        };
        let rejection = self.steering.take().and_then(|steering| steering.rejection);
        let output = std::mem::take(&mut self.account);
        // One that was killed may not have saved what it had cost.
        saved.usage.cost_usd = saved.usage.cost_usd.max(output.usage.cost_usd);
        [&output, &saved]
            .into_iter()
            .flat_map(Account::final_warnings)
            .for_each(|warning| control.warn(warning));
        let ending = audit::judge(&Evidence {
            process,
            output: &output,
            saved: &saved,
            saved_problem,
            output_has_gap: self.has_gap,
            folder_is_gone: !RunDir(&self.keeper.spec.run_dir).sessions().exists(),
            last_words: rejection.unwrap_or_else(|| self.logs.last_words()),
            limit,
        });
        if let Some(overspending) = overspending.filter(|_| ending == Ending::Finished) {
            control.warn(Warning::new(
                WarningKind::BudgetExceeded,
                format!("it finished, and {overspending}"),
            ));
        }
        // The session also knows of spending outside replies, but a killed worker's may lag.
        let is_saved_whole = saved.usage.turns >= output.usage.turns.max(1)
            && saved.usage.total_tokens >= output.usage.total_tokens;
        let fuller = if is_saved_whole { &saved } else { &output };
        self.publish(fuller);
        if let Some(account) =
            [&output, &saved].into_iter().find(|account| account.mismatch.is_some())
        {
            control.observe(|seen| seen.resolved.clone_from(&account.resolved));
        }
        if let Some(said) = self.agent.warning_in(&self.logs.stderr_tail()) {
            control.warn(Warning::new(WarningKind::AgentWarning, excerpt(said, 300)));
        }
        let originals = originals_for(self.keeper.spec.group.as_deref());
        if let Some(Err(error)) =
            source.checkpoint.as_ref().map(|checkpoint| verify_originals(checkpoint, originals))
        {
            control.warn(Warning::new(
                WarningKind::PlanChanged,
                format!("while the worker ran: {error}"),
            ));
        }
        if process.cause == Some(Cause::Lingered) {
            let message = "the worker had finished but did not exit, and was ended";
            control.warn(Warning::new(WarningKind::WorkerLingered, message));
        }
        let replies = if self.has_gap || output.report.is_empty() { fuller } else { &output };
        let claim = match replies.last_end {
            Some(ReplyEnd::Complete) if replies.last_has_text => {
                report::claim(&replies.report, &self.keeper.spec.task_id)
            }
            _ => Claim::None,
        };
        self.save_report(replies.report.clone());
        self.logs.flush(control);
        let commit_message = report::commit_message(&replies.report);
        Conclusion { claim, commit_message, ..process.conclude(ending) }
    }
}
