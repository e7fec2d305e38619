//! The keeper: a small process that supervises one run, and outlives any daemon.
//!
//! It carries out one [`spec::RunSpec`], and reports what it sees over a [`link`].

pub mod assignment;
mod attachment;
mod audit;
mod backoff;
pub mod check_log;
mod chore;
mod command;
mod commit_hooks;
mod confinement;
mod control;
mod entry;
pub mod evidence;
pub mod folder;
mod fork;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod handover;
mod hold;
pub mod hooks;
mod inlet;
mod instructions;
mod integration;
mod judgement;
pub mod link;
pub mod mailbox;
mod output;
mod pauses;
mod pnpm;
mod questions;
mod report;
pub mod review;
pub mod sandbox;
mod script;
mod site;
mod source;
pub mod spec;
mod splitter;
mod starts;
mod steering;
mod steps;
mod supervise;
mod watch;
mod worker;

pub use command::notify_pattern;
pub use commit_hooks::Passed;
pub use entry::{main, share};
pub use output::CAPS as LOG_CAPS;

use crate::{
    folder::{Launcher, RunDir, StateDir},
    spec::{CommandSpec, RunSpec, Work},
};
use confinement::Confinement;
use control::Control;
use cwctl_agents::cli;
use cwctl_core::{
    environment::Submitter,
    run::{Ending, Observed, Outcome, ParentChange},
};
use cwctl_git::redirects_git;
use cwctl_protocol::{
    Environment, Error, RUN_ROOT_VARIABLE, Result, VERSION,
    review::Integration,
    status::{Claim, Exit, Phase, Warning, WarningKind},
};
use cwctl_system::{
    files::{self, Durability, FORMAT_VERSION, Unsynced},
    process::{self, marker::Marker, tree::Tree},
    root::Root,
};
use jiff::Timestamp;
use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{fs::MetadataExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

/// What the steps of a run work with.
struct Keeper {
    spec: Arc<RunSpec>,
    submitter: Arc<Submitter>,
    marker: Marker,
    tree: Tree,
    control: Control,
}

/// How the steps of a run ended.
struct Conclusion {
    ending: Ending,
    claim: Claim,
    blocked_report: Option<String>,
    /// As the report proposes it.
    commit_message: Option<String>,
    exit: Option<Exit>,
    stray_processes: usize,
    violation: Option<String>,
    parent_change: Option<ParentChange>,
    integration: Option<Integration>,
    refusal: Option<Error>,
}

impl From<Ending> for Conclusion {
    fn from(ending: Ending) -> Self {
        let (exit, violation, parent_change, integration, refusal) = Default::default();
        Self {
            ending,
            claim: Claim::None,
            blocked_report: None,
            commit_message: None,
            exit,
            stray_processes: 0,
            violation,
            parent_change,
            integration,
            refusal,
        }
    }
}

fn own_root() -> PathBuf {
    std::env::var_os(RUN_ROOT_VARIABLE).unwrap_or_default().into()
}

/// Carries out the run, and records its outcome. Returns its command's status.
async fn keep(state: &StateDir, listener: OwnedFd) -> Result<u8> {
    let failed = |cause| Error::io("keep the run in", &state.0, &cause);
    let folder = File::open(&state.0).map_err(failed)?;
    let spec: RunSpec = files::read_json(&state.request())?;
    let marker = Marker { root: own_root(), run: spec.id.clone() };
    let tree = Tree::adopt(marker.clone()).map_err(failed)?;
    let identity = process::identify(std::process::id());
    let observed = Observed {
        phase: Some(Phase::Launch),
        keeper: identity.clone(),
        warnings: spec.warnings.clone(),
        ..Observed::default()
    };
    let (launch, control) =
        Control::await_launch(listener, observed, spec.kind()).await.map_err(failed)?;
    let keeper =
        Keeper { spec: Arc::new(spec), submitter: launch.submitter, marker, tree, control };

    let command = match &keeper.spec.work {
        Work::Agent(fork) => fork::command_line(&keeper, fork, &<_>::default())?,
        Work::Wake { .. } => Vec::new(),
        Work::Hold { command } | Work::Command(CommandSpec { command, .. }) => {
            command.iter().map(Into::into).collect()
        }
        Work::Chore(chore) => chore.words().into_iter().map(Into::into).collect(),
    };
    let launcher = Launcher {
        format_version: FORMAT_VERSION,
        run: keeper.spec.id.clone(),
        keeper: identity.unwrap_or_default(),
        version: VERSION.to_owned(),
        started_at: Timestamp::now(),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        cwd: keeper.spec.cwd.clone(),
    };
    let path = state.launcher();
    // Without it, the daemon knows that nothing was started.
    let written = Unsynced::write(&path, &launcher)?;
    if keeper.spec.unsynced_in_boot.is_none() {
        written.sync().inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    }
    let copy = RunDir(&keeper.spec.run_dir).launcher();
    if let Err(error) = files::replace_json(&copy, &launcher, Durability::Atomic) {
        tracing::warn!(%error);
    }
    keeper.control.serve(launch.link, launch.listener, keeper.spec.is_plain_command());

    let conclusion = match keeper.spec.chore() {
        Some(chore) => chore::run(&keeper, chore).await,
        None => steps::run(&keeper, &command).await,
    };
    keeper.end_leftovers().await;
    for folder in [state.temp(), state.agent_files()] {
        let _ = files::remove_all(&folder);
    }
    let status = conclusion.exit.and_then(Exit::shell_status);
    keeper.record(state, &folder, conclusion).await;
    Ok(status.unwrap_or(1))
}

impl Keeper {
    fn state(&self) -> StateDir {
        StateDir::of(&Root::at(self.marker.root.clone()), &self.spec.id)
    }

    /// For the programs that the keeper runs on its own account.
    fn own_env(&self) -> Environment {
        let variables = self.submitter.env.iter().chain(self.marker.variables());
        variables.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// A step's process, in the run's folder and environment.
    fn command(&self, words: &[OsString], confinement: Option<&Confinement>) -> Result<Command> {
        let words = confinement
            .map_or(Ok(words.to_vec()), |confinement| confinement.policy.around(words))?;
        let env = &self.submitter.env;
        let program = process::binary_on_path(env, &words[0]).unwrap_or(words[0].clone().into());
        let mut command = cli::command(&program, env, &self.spec.cwd).into_std();
        command.arg0(&words[0]).args(&words[1..]);
        if let Some(isolated) = &self.spec.worktree {
            for (name, _) in env.iter().filter(|(name, _)| redirects_git(name)) {
                command.env_remove(name);
            }
            command.envs(hooks::worktree_variables(
                &self.control.observed().worktree.unwrap_or(isolated.info.clone()),
            ));
        }
        command.envs(
            confinement
                .into_iter()
                .flat_map(|confinement| confinement.variables(env, &self.spec.cwd)),
        );
        Ok(command)
    }

    /// Git may have started a filter or a helper that stays.
    async fn end_leftovers(&self) {
        while !self.tree.reap(0).is_empty {
            for member in self.tree.members() {
                process::signal(&member.identity(), nix::sys::signal::Signal::SIGKILL);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// On a full disk the keeper stays for as long as it takes: it alone knows the outcome.
    async fn record(&self, state: &StateDir, folder: &File, conclusion: Conclusion) {
        let Conclusion {
            ending,
            claim,
            blocked_report,
            exit,
            stray_processes,
            violation,
            parent_change,
            integration,
            refusal,
            ..
        } = conclusion;
        if stray_processes > 0 {
            let plural = if stray_processes == 1 { "" } else { "es" };
            let message =
                format!("ended {stray_processes} process{plural} that had been left running");
            self.control.warn(Warning::new(WarningKind::StrayProcesses, message));
        }
        tracing::info!(?ending, "no process of the run is left");
        let outcome = Outcome {
            format_version: FORMAT_VERSION,
            ending,
            ended_at: Timestamp::now(),
            claim,
            blocked_report,
            exit,
            stray_processes,
            observed: self.control.observed(),
            violation,
            parent_change,
            integration,
            refusal,
        };
        let mut pause = Duration::from_millis(50);
        // In a control root that was deleted and made again, this number is another run's.
        let inode = |found: io::Result<std::fs::Metadata>| found.map(|found| found.ino()).ok();
        while inode(state.0.metadata()) == inode(folder.metadata())
            && self.publish(&state.outcome(), &outcome).await.is_err()
        {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    /// The daemon's commit is durable by itself, so it need not wait for this sync.
    async fn publish(&self, path: &Path, outcome: &Outcome) -> Result<()> {
        let written = Unsynced::write(path, outcome)?;
        // A power cut before that commit leaves a plain command `unknown`, which is the price of its speed.
        let needs_sync = self.spec.unsynced_in_boot.is_none() || !self.control.has_daemon();
        self.control.hang_up().await;
        if needs_sync { written.sync() } else { Ok(()) }
    }
}
