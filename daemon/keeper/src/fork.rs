//! The steps of an agent run: validate again, fork the worker, audit it.

use super::{
    Conclusion, Keeper, assignment, confinement::Confinement, instructions, output::Logs,
    source::Source, starts::Starts,
};
use crate::{
    folder::{Launcher, RunDir},
    sandbox::Means,
    spec::{Remark, WorkerSpec},
};
use cwctl_agents::{self as agent, Fork};
use cwctl_checkpoint::verify::verify_originals;
use cwctl_core::run::Ending;
use cwctl_protocol::{
    ErrorKind, Result,
    status::{Failure, FailureKind, Warning, WarningKind},
};
use cwctl_system::files::{self, Durability};
use std::ffi::OsString;

/// How a run's confinement reaches its agent.
#[derive(Default)]
pub struct Guarded<'a> {
    pub confinement: Option<&'a Confinement>,
    pub limits: agent::Confinement,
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

pub fn describe<'a>(keeper: &'a Keeper, fork: &'a WorkerSpec, guarded: &Guarded) -> Fork<'a> {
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
    let mut logs = Logs::create(run_dir)?;
    files::create_dirs(&run_dir.sessions())?;
    agent.caveats(&described).into_iter().for_each(|warning| control.warn(warning));
    // This comes last, to leave a change the least time to slip through.
    let source = Source::verified(keeper, fork, agent)?;
    let worktree = control.observed().worktree;
    let lacking = instructions::lacking(agent, &described)?;
    let prompt =
        assignment::frame(spec, fork, guarded, &source, worktree.as_ref(), conflicts, &lacking);
    files::replace(&run_dir.prompt(), prompt.as_bytes(), Durability::Atomic)?;
    logs.transcribe(&format!("[assignment]\n{}", agent::transcript::indented(&fork.prompt)));
    for Remark { heading, text, .. } in spec.retry.iter().flat_map(|retry| &retry.remarks) {
        logs.transcribe(&agent::transcript::indented(&format!("{heading}:\n{text}")));
    }
    logs.flush(control);
    note_command_line(run_dir, &command_line(keeper, fork, guarded)?);

    let starts = Starts::new(keeper, fork, agent, guarded, logs, source.last_entry);
    let conclusion = starts.run(prompt).await?;
    if let Some(Err(error)) =
        source.checkpoint.map(|checkpoint| verify_originals(&checkpoint, spec.originals()))
    {
        control
            .warn(Warning::new(WarningKind::PlanChanged, format!("while the worker ran: {error}")));
    }
    Ok(conclusion)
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
