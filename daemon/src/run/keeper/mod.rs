//! The keeper: one small process per run, which outlives any daemon.

mod assignment;
mod audit;
mod claim;
mod control;
mod fork;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod hold;
mod output;
mod splitter;
mod supervise;

use super::{
    Submitter,
    folder::{RunDir, StateDir},
    outcome::{Ending, Launcher, Observed, Outcome},
    request::{Request, Work},
};
use crate::{
    logging,
    process::{self, marker::Marker, tree::Tree},
    socket,
    store::{
        FORMAT_VERSION,
        files::{self, Durability},
    },
};
use control::Control;
use cwctl_protocol::{
    Error, RUN_ROOT_VARIABLE, Result, VERSION, endpoint,
    run::Stream,
    status::{Claim, Exit, Phase, Warning},
};
use jiff::Timestamp;
use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::PathBuf,
    time::Duration,
};

/// What the steps of a run work with.
struct Keeper {
    request: Request,
    submitter: Submitter,
    marker: Marker,
    tree: Tree,
    control: Control,
}

/// How the steps of a run ended.
struct Conclusion {
    ending: Ending,
    claim: Claim,
    exit: Option<Exit>,
    stray_processes: usize,
}

impl From<Ending> for Conclusion {
    fn from(ending: Ending) -> Self {
        Self { ending, claim: Claim::None, exit: None, stray_processes: 0 }
    }
}

/// In the foreground, the keeper stays in its caller's session and shares its terminal. It exits as
/// its command did, for a caller that finds no daemon to ask.
pub async fn main(state: PathBuf, foreground: bool) -> Result<u8> {
    let state = StateDir(state);
    let failed = |cause| Error::io("keep the run in", &state.0, &cause);
    let folder = File::open(&state.0).map_err(failed)?;
    let descriptors = if foreground { fetch_descriptors(&state) } else { take_descriptors() };
    let [lock, listener] = descriptors.map_err(failed)?;
    // Only the exit of this process may free it.
    std::mem::forget(lock);
    let request: Request = files::read_json(&state.request())?;
    if foreground {
        logging::to_file(&RunDir(&request.run_dir).log(Stream::Supervisor));
    } else {
        let _ = nix::unistd::setsid();
        logging::to_stderr();
    }
    let root = std::env::var_os(RUN_ROOT_VARIABLE).unwrap_or_default().into();
    let marker = Marker { root, run: request.id.clone() };
    let tree = Tree::adopt(marker.clone()).map_err(failed)?;
    let identity = process::identify(std::process::id());
    let observed = Observed {
        phase: Some(Phase::Launch),
        keeper: identity.clone(),
        warnings: request.warnings.clone(),
        ..Observed::default()
    };
    let (launch, control) =
        Control::await_launch(listener, observed, foreground).await.map_err(failed)?;
    let keeper = Keeper { request, submitter: launch.submitter, marker, tree, control };

    let command = match &keeper.request.work {
        Work::Agent(fork) => fork::command_line(&keeper.request, fork)?,
        Work::Hold { command } => command.iter().map(Into::into).collect(),
    };
    let launcher = Launcher {
        format_version: FORMAT_VERSION,
        run: keeper.request.id.clone(),
        keeper: identity.unwrap_or_default(),
        version: VERSION.to_owned(),
        started_at: Timestamp::now(),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        cwd: keeper.request.cwd.clone(),
    };
    files::replace_json(&state.launcher(), &launcher, Durability::Synced)?;
    let copy = RunDir(&keeper.request.run_dir).launcher();
    if let Err(error) = files::replace_json(&copy, &launcher, Durability::Atomic) {
        tracing::warn!(%error);
    }
    keeper.control.serve(launch.link, launch.listener);

    let conclusion = match &keeper.request.work {
        Work::Agent(fork) => fork::run(&keeper, fork, &command).await,
        Work::Hold { .. } => hold::run(&keeper, &command).await,
    };
    let status = conclusion.exit.and_then(Exit::shell_status);
    keeper.record(&state, &folder, conclusion).await;
    Ok(status.unwrap_or(1))
}

/// A foreground keeper is not the daemon's child, and has to ask for its lock and its socket.
fn fetch_descriptors(state: &StateDir) -> io::Result<[OwnedFd; 2]> {
    let daemon = endpoint::connect(&state.handover())?;
    daemon.set_nonblocking(false)?;
    socket::receive_descriptors(daemon)
}

/// The daemon passes the run's lock as stdin, and its listening socket as stdout. Both are moved
/// out of the standard streams, so that no worker inherits them.
fn take_descriptors() -> io::Result<[OwnedFd; 2]> {
    let lock = io::stdin().as_fd().try_clone_to_owned()?;
    let listener = io::stdout().as_fd().try_clone_to_owned()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok([lock, listener])
}

impl Keeper {
    /// On a full disk the keeper stays for as long as it takes: it alone knows the outcome.
    async fn record(&self, state: &StateDir, folder: &File, conclusion: Conclusion) {
        let Conclusion { ending, claim, exit, stray_processes } = conclusion;
        if stray_processes > 0 {
            let plural = if stray_processes == 1 { "" } else { "es" };
            let message =
                format!("ended {stray_processes} process{plural} that had been left running");
            self.control.warn(Warning::new("stray-processes", message));
        }
        tracing::info!(?ending, "no process of the run is left");
        let outcome = Outcome {
            format_version: FORMAT_VERSION,
            ending,
            ended_at: Timestamp::now(),
            claim,
            exit,
            stray_processes,
            observed: self.control.observed(),
        };
        let mut pause = Duration::from_millis(50);
        // In a control root that was deleted and made again, this number is another run's.
        let inode = |found: io::Result<std::fs::Metadata>| found.map(|it| it.ino()).ok();
        while inode(state.0.metadata()) == inode(folder.metadata())
            && files::replace_json(&state.outcome(), &outcome, Durability::Synced).is_err()
        {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }
}
