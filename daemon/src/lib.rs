//! `cwctld`: the engine, and all that stands around it.
//!
//! `rpc` and `share` are the transports. They use `views` to read a snapshot, and `calls` to change
//! something. A call drafts a run with `specs`, and sends a command to the `engine`, which has the core
//! decide. `effects` carry out what was decided. `jobs` and `review` hold the Git work that calls and
//! effects share, `forge` pushes a branch and talks to `gh` or `glab`, and `machines` has both sides of a
//! run on another machine.

mod admission;
mod caller;
mod calls;
mod daemon;
mod deletion;
mod effects;
mod engine;
mod forge;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod jobs;
mod machines;
mod review;
mod role;
mod rpc;
mod service;
mod settings;
mod share;
mod specs;
mod startup;
mod validate;
mod views;

use clap::{Parser, Subcommand};
use cwctl_protocol::{Error, text::printable};
use cwctl_system::process;
use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering},
};

const LAUNCHD_LABEL: &str = "cwctl.cwctld";
const REFUSED: u8 = 3;
/// As a shell says it.
const CANNOT_EXECUTE: u8 = 126;

/// The daemon behind cwctl. It runs in the foreground, once per control root.
///
/// The control root is $CWCTL_ROOT, else `cwctl` in your state directory. $CWCTL_LOG sets the log
/// level. There is no need to start it by hand: cwctl does so when it needs to.
#[derive(Parser)]
#[command(name = "cwctld", version)]
struct Arguments {
    /// Leave the terminal, log to daemon.log, and say on stdout when the socket is ready
    #[arg(long, hide = true)]
    detached: bool,
    /// Log to daemon.log in the control root, not to stderr
    #[arg(long)]
    log_to_file: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Role {
    #[command(hide = true)]
    Keeper {
        state: PathBuf,
        #[arg(long)]
        foreground: bool,
    },
    #[command(hide = true)]
    SharedKeeper,
    #[command(hide = true)]
    Hook { name: String, seconds: f64, script: String },
    #[command(hide = true)]
    Far {
        #[command(subcommand)]
        part: Option<machines::far::Part>,
    },
    /// Becomes a command that the daemon has put together, for a caller that can only start `cwctld`
    #[command(hide = true)]
    Exec {
        #[arg(last = true, required = true)]
        words: Vec<OsString>,
    },
    #[command(hide = true)]
    Vault,
    #[command(hide = true)]
    Confine {
        #[command(flatten)]
        policy: cwctl_keeper::sandbox::Policy,
        #[arg(last = true, required = true)]
        words: Vec<OsString>,
    },
}

impl Arguments {
    /// Every run waits for its keeper to start, so the daemon's own call of one skips the parser.
    fn read() -> Self {
        let role = match &Vec::from_iter(std::env::args_os())[..] {
            [_, role, state] if role == "keeper" && Path::new(state).is_absolute() => {
                Role::Keeper { state: state.into(), foreground: false }
            }
            [_, role] if role == "shared-keeper" => Role::SharedKeeper,
            words => return Self::parse_from(words),
        };
        Self { detached: false, log_to_file: false, role: Some(role) }
    }
}

/// The entry point of `cwctld`.
pub fn main() -> ExitCode {
    let Arguments { detached, log_to_file, role } = Arguments::read();
    let is_daemon = role.is_none();
    if detached {
        process::close_inherited_descriptors();
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    if is_daemon {
        // A pooled thread retires after ten idle seconds, so the last one's end marks an idle daemon.
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        runtime.on_thread_start(|| {
            THREADS.fetch_add(1, Ordering::Relaxed);
        });
        runtime.on_thread_stop(|| {
            if THREADS.fetch_sub(1, Ordering::Relaxed) == 1 {
                process::memory::give_back();
            }
        });
    }
    let runtime = runtime.enable_all().build();
    let runtime = runtime.map_err(|cause| Error::io("start", "cwctld".as_ref(), &cause));
    let result = runtime.and_then(|runtime| {
        let result = match role {
            Some(Role::Keeper { state, foreground }) => {
                runtime.block_on(cwctl_keeper::main(state, foreground))
            }
            Some(Role::SharedKeeper) => cwctl_keeper::share(),
            Some(Role::Hook { name, seconds, script }) => {
                Ok(runtime.block_on(effects::hooks::main(&name, seconds, &script)))
            }
            Some(Role::Far { part }) => runtime.block_on(machines::far::main(part)),
            Some(Role::Exec { words }) => {
                let cause = std::process::Command::new(&words[0]).args(&words[1..]).exec();
                Err(Error::io("start", words[0].as_ref(), &cause))
            }
            Some(Role::Vault) => cwctl_protocol::endpoint::control_root().and_then(|root| {
                let _reactor = runtime.enter();
                effects::vault::server::main(&root)
                    .map(|()| 0)
                    .map_err(|cause| Error::io("serve", &root, &cause))
            }),
            Some(Role::Confine { policy, words }) => {
                let _ = writeln!(io::stderr(), "{}", policy.enter(words));
                Ok(CANNOT_EXECUTE)
            }
            None => runtime
                .block_on(service::main(service::Options { detached, log_to_file }))
                .map(|()| 0),
        };
        // Connections close with the process, so that a client can take their end for its end.
        std::mem::forget(runtime);
        if is_daemon {
            process::capture::kill_all();
        }
        result
    });
    let error = match result {
        Ok(status) => return status.into(),
        Err(error) => error,
    };
    if detached {
        service::announce(Some(&error));
    }
    let Error { kind, message, hint, .. } = error;
    let _ = writeln!(io::stderr(), "{}", printable(&format!("error: {message}\nhint: {hint}")));
    // launchd starts a job again after any failure, and a refusal would only be repeated.
    let is_launchd_job = !detached
        && std::env::var_os("XPC_SERVICE_NAME").is_some_and(|label| label == LAUNCHD_LABEL);
    ExitCode::from(if is_launchd_job && is_daemon && kind.exit_code() == REFUSED {
        0
    } else {
        kind.exit_code()
    })
}
