//! The daemon's life: one per control root, from taking the lock to the last reply.

use crate::{
    logging,
    process::{self, lock, marker},
    rpc::Server,
    run::Supervisor,
    socket,
    store::{
        files::{self, Durability},
        root::Root,
    },
};
use cwctl_protocol::{Error, ErrorKind, Result, VERSION, endpoint, status::Process};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::{fs::FileExt, net::UnixStream},
    time::Duration,
};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

/// How long another daemon may take to begin listening, or to finish exiting.
const HANDOVER: Duration = Duration::from_secs(15);

pub async fn main(detached: bool) -> Result<()> {
    let root = Root::open(&endpoint::control_root()?)?;
    let failed = |cause| Error::io("serve", root.path(), &cause);
    if let Some(run) = marker::enclosing_run(std::process::id() as i32, root.path()) {
        return Err(Error::new(
            ErrorKind::NestedLaunch,
            format!("the daemon cannot be started from inside its own run {run}"),
            "Start it from outside, with any cwctl command.",
        ));
    }
    if detached {
        let _ = nix::unistd::setsid();
    }
    let Some(lock) = take_lock(&root).await? else {
        return detached.then(|| announce(None)).ok_or_else(|| already_running(&root));
    };
    // Only the exit of this process may free it.
    std::mem::forget(lock);
    if detached {
        logging::to_file(root.log())
    } else {
        logging::to_stderr()
    }
    process::open_files::raise_limit();
    // A folder that the daemon stood in could not be unmounted.
    std::env::set_current_dir("/").map_err(failed)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;

    let server = Server::new(Supervisor::open(root.clone()).await?);
    let (socket_path, stopped) =
        (endpoint::socket(root.path()), endpoint::stopped_marker(root.path()));
    let listener = UnixListener::from_std(socket::listen(&socket_path)?).map_err(failed)?;
    let _ = fs::remove_file(&stopped);
    tracing::info!(version = VERSION, pid = std::process::id(), root = %root.path().display(), "listening");
    if detached {
        announce(None);
    }
    tokio::select! {
        _ = server.accept(&listener) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = server.shutdown.cancelled() => {}
    }
    tracing::info!("stopping; runs go on");
    if let Err(error) = files::replace(&stopped, b"", Durability::Atomic) {
        tracing::warn!(%error, "a waiter may start the daemon again");
    }
    let _ = fs::remove_file(socket_path);
    drop(listener);
    server.shutdown.cancel();
    server.drain().await;
    Ok(())
}

/// None if another daemon holds it and answers. One that is starting or stopping is waited for.
async fn take_lock(root: &Root) -> Result<Option<File>> {
    let deadline = Instant::now() + HANDOVER;
    loop {
        if let Some(lock) = lock::try_take(&root.lock())? {
            // For messages only: the lock says that a daemon lives, and this says which.
            let holder = serde_json::json!(process::identify(std::process::id())).to_string();
            let _ = lock.write_all_at(format!("{holder:<200}\n").as_bytes(), 0);
            return Ok(Some(lock));
        }
        let socket = endpoint::socket(root.path());
        if endpoint::with_short_path(&socket, |short| UnixStream::connect(short)).is_ok() {
            return Ok(None);
        }
        if Instant::now() > deadline {
            let error = already_running(root);
            let problem = format!("{error}, but does not answer on {}", socket.display());
            return Err(Error::new(
                ErrorKind::NoDaemon,
                problem,
                "End that process; its runs will go on.",
            ));
        }
        sleep(Duration::from_millis(10)).await;
    }
}

fn already_running(root: &Root) -> Error {
    let holder =
        files::read_json::<Process>(&root.lock()).map(|it| format!(" as process {}", it.pid));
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
