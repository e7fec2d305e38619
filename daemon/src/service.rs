//! The daemon's life: one per control root, from taking the lock to the last reply.

use crate::{deletion, rpc::Server, share::Rooms, startup::start_daemon};
use cwctl_protocol::{Error, ErrorKind, Result, VERSION, endpoint, status::Process};
use cwctl_system::{
    files::{self, Durability},
    logging,
    process::{self, lock, marker},
    root::Root,
    socket,
};
use nix::sys::signal::Signal;
use sd_notify::NotifyState;
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    time::Duration,
};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

/// How long another daemon may take to begin listening, or to finish exiting.
const HANDOVER: Duration = Duration::from_secs(15);
/// After this long, a daemon that holds the lock and does not answer has likely lost its socket.
const SILENCE: Duration = Duration::from_millis(250);

pub struct Options {
    pub detached: bool,
    pub log_to_file: bool,
}

pub async fn main(Options { detached, log_to_file }: Options) -> Result<()> {
    // This edits the environment, so it comes before any other thread.
    let activated = listenfd::ListenFd::from_env().take_unix_listener(0);
    let root = Root::open(&endpoint::control_root()?)?;
    let failed = |cause| Error::io("serve", root.path(), &cause);
    let activated = activated.map_err(failed)?;
    let pid = std::process::id() as i32;
    if let Some(run) = marker::enclosing_run(pid, root.path(), |_| true) {
        let place = match run == marker::Marker::any_command() {
            true => "a command that cwctl runs".to_owned(),
            false => format!("the run {run}"),
        };
        return Err(Error::new(
            ErrorKind::NestedLaunch,
            format!("the daemon cannot be started from inside {place}"),
            "Start it from outside, with any cwctl command.",
        ));
    }
    if detached {
        let _ = nix::unistd::setsid();
    }
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
    let mut listen_again = signal(SignalKind::user_defined1()).map_err(failed)?;
    let Some(lock) = take_lock(&root, activated.is_some()).await? else {
        return detached.then(|| announce(None)).ok_or_else(|| already_running(&root));
    };
    // Only the exit of this process may free it.
    let lock: &File = Box::leak(Box::new(lock));
    let (socket_path, stopped) =
        (endpoint::socket(root.path()), endpoint::stopped_marker(root.path()));
    let _ = fs::remove_file(&stopped);
    if detached || log_to_file {
        logging::to_rotated_file(root.log());
    } else {
        logging::to_stderr();
    }
    process::open_files::raise_limit();
    // A folder that the daemon stood in could not be unmounted.
    std::env::set_current_dir("/").map_err(failed)?;

    let daemon = start_daemon(root.clone()).await?;
    let _watcher = deletion::watch(lock, daemon.reader.clone());
    let server = Server::new(daemon.clone(), Rooms::reopen(daemon.clone()).await);
    let listen = || UnixListener::from_std(socket::listen(&socket_path)?).map_err(failed);
    // The service manager's socket stays when the daemon goes, to start the next one.
    let mut owns_socket = activated.is_none();
    let mut listener = match activated {
        Some(given) => given
            .set_nonblocking(true)
            .and_then(|()| UnixListener::from_std(given))
            .map_err(failed)?,
        None => listen()?,
    };
    tracing::info!(version = VERSION, pid = std::process::id(), root = %root.path().display(), "listening");
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    if detached {
        announce(None);
    }
    loop {
        tokio::select! {
            _ = server.accept(&listener) => {}
            _ = listen_again.recv() => {}
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = server.shutdown.cancelled() => break,
        }
        if !socket_path.exists() {
            tracing::warn!("the socket was deleted; making it again");
            (listener, owns_socket) = (listen()?, true);
        }
    }

    tracing::info!("stopping; runs go on");
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    if let Err(error) = files::replace(&stopped, b"", Durability::Atomic) {
        tracing::warn!(%error, "a waiter may start the daemon again");
    }
    if owns_socket {
        let _ = fs::remove_file(socket_path);
    }
    drop(listener);
    server.shutdown.cancel();
    server.drain().await;
    daemon.executor.await_exits().await;
    Ok(())
}

/// None if another daemon holds it and answers. One that is starting or stopping is waited for.
/// Under socket activation, what answers is this daemon's own socket.
async fn take_lock(root: &Root, is_activated: bool) -> Result<Option<File>> {
    let (began, socket) = (Instant::now(), endpoint::socket(root.path()));
    loop {
        if let Some(lock) = lock::try_take(&root.lock())? {
            // The lock says that a daemon lives, and this says which.
            let holder = serde_json::json!(process::identify(std::process::id())).to_string();
            let _ = lock.write_all_at(format!("{holder:<200}\n").as_bytes(), 0);
            return Ok(Some(lock));
        }
        if !is_activated && endpoint::connect(&socket).is_ok() {
            return Ok(None);
        }
        if began.elapsed() > HANDOVER {
            let problem =
                format!("{}, but does not answer on {}", already_running(root), socket.display());
            return Err(Error::new(
                ErrorKind::NoDaemon,
                problem,
                "End that process; its runs will go on.",
            ));
        }
        if let Some(holder) = holder(root).filter(|_| began.elapsed() > SILENCE) {
            process::signal(&holder, Signal::SIGUSR1);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

fn holder(root: &Root) -> Option<Process> {
    files::read_json(&root.lock()).ok()
}

fn already_running(root: &Root) -> Error {
    let holder = holder(root).map(|holder| format!(" as process {}", holder.pid));
    Error::new(
        ErrorKind::WrongState,
        format!("a daemon already runs on {}{}", root.path().display(), holder.unwrap_or_default()),
        "Use that one, or stop it with `cwctl daemon stop`.",
    )
}

/// Tells the client that started this daemon to connect, or why it cannot, and lets go of its pipe.
pub fn announce(error: Option<&Error>) {
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(error));
    if let Ok(null) = File::options().write(true).open("/dev/null") {
        let _ = nix::unistd::dup2_stdout(null);
    }
}
