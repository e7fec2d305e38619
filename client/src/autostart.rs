//! Starts the daemon on demand.

use crate::service::{self, Manager};
use cwctl_protocol::{Error, ErrorKind, RUN_ID_VARIABLE, RUN_ROOT_VARIABLE, Result, endpoint};
use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

const INSTALL: &str = "Install it beside cwctl, or on your PATH. `cargo build` builds them all.";
/// launchd returns before its job listens, and has no word for when it does.
const SERVICE_LOOKS: [u64; 8] = [0, 10, 20, 50, 100, 300, 1000, 3000];

/// Returns once a daemon listens, whether this one or one that another client started meanwhile.
/// The inner error is a daemon that died on the way, which is worth another try.
pub async fn start(root: &Path) -> Result<Result<()>> {
    refuse_inside_run(root)?;
    if Manager::NATIVE.serves(root) && start_service(root).await {
        return Ok(Ok(()));
    }
    start_detached(root).await
}

/// It fails where the manager is out of reach, as in a cron job or a container.
async fn start_service(root: &Path) -> bool {
    let Ok(commands) = Manager::NATIVE.commands() else { return false };
    if service::run(&commands.start).await.is_ok() {
        for pause in SERVICE_LOOKS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            if endpoint::connect(&endpoint::socket(root)).is_ok() {
                return true;
            }
        }
    }
    false
}

async fn start_detached(root: &Path) -> Result<Result<()>> {
    let program = program()?;
    let mut command = Command::new(&program);
    // The daemon outlives this shell and serves others, so it gets none of its variables.
    command.arg("--detached").env_clear().env(endpoint::ROOT_VARIABLE, root);
    command.envs(env::vars_os().filter(|(name, _)| name == "CWCTL_LOG"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut daemon = command.spawn().map_err(|cause| {
        Error::new(ErrorKind::NoDaemon, Error::io("start", &program, &cause).message, INSTALL)
    })?;
    let mut announcement = String::new();
    if let Some(stdout) = daemon.stdout.take() {
        let _ = BufReader::new(stdout).read_line(&mut announcement).await;
    }
    tokio::spawn(async move { daemon.wait().await });
    match serde_json::from_str::<Option<Error>>(&announcement) {
        Ok(None) => Ok(Ok(())),
        Ok(Some(refusal)) => Err(refusal),
        Err(_) => Ok(Err(Error::new(
            ErrorKind::NoDaemon,
            format!("{} exited while it was starting", program.display()),
            format!("See {}, or run it in a terminal.", root.join("daemon.log").display()),
        ))),
    }
}

pub fn program() -> Result<PathBuf> {
    sibling("cwctld")
}

/// Another of cwctl's programs.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let beside = env::current_exe().ok().map(|own| own.with_file_name(name));
    let on_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&on_path).filter(|it| it.is_absolute()).map(|it| it.join(name));
    beside.into_iter().chain(on_path).find(|path| path.is_file()).ok_or_else(|| {
        Error::new(ErrorKind::NoDaemon, format!("the program {name} was not found"), INSTALL)
    })
}

/// Such a daemon would be part of the run, and be ended with it.
pub fn refuse_inside_run(root: &Path) -> Result<()> {
    let enclosing = env::var_os(RUN_ROOT_VARIABLE).map(PathBuf::from);
    if enclosing.is_none() || enclosing != root.canonicalize().ok() {
        return Ok(());
    }
    let run = env::var(RUN_ID_VARIABLE).unwrap_or_default();
    Err(Error::new(
        ErrorKind::NoDaemon,
        format!("the daemon is never started from inside its own run {run}"),
        "Start it from another terminal, as with `cwctl daemon restart`.",
    ))
}
