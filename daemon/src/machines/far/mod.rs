//! `cwctld far`: serves one session for the daemon of another machine.
//!
//! It keeps that daemon's things in a folder of their own, which has the layout of a control root.

mod board;
mod checkout;
mod examine;
mod holdings;
mod job;
mod serve;
mod slurm;
mod unpack;
mod work;

pub use board::brought_to;

use super::{
    identity,
    wire::{self, FromFar, GREETING, Receiver, Request, Sender, ToFar},
};
use cwctl_keeper::{
    folder::StateDir,
    spec::{Machine, RunSpec},
};
use cwctl_protocol::{Environment, Error, Result, RunId, machine::is_machine_name};
use cwctl_system::{
    blocking, files,
    process::{self, marker::Marker},
    root::{GUESTS, Root, home},
};
use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    path::{Path, PathBuf},
};

#[derive(clap::Subcommand)]
pub enum Part {
    /// The batch script of a Slurm job
    Job { state: PathBuf },
    /// Joins the standard streams to a socket, on the node that a job runs on
    Pipe { socket: PathBuf },
    /// The keeper of a hold, on the terminal of an `ssh`
    Hold { guest: String, run: String },
}

/// The far side's view of one session.
#[derive(Clone)]
struct Host {
    root: Root,
    /// As the near side's settings have it.
    machine: Machine,
    /// That of a bare shell here.
    env: Environment,
}

pub async fn main(part: Option<Part>) -> Result<u8> {
    let failed = |cause| Error::io("serve", "the other machine's daemon".as_ref(), &cause);
    match part {
        None => match session().await {
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Err(failed(cause)),
            _ => Ok(0),
        },
        Some(Part::Job { state }) => job::keep(StateDir(state)).await.map(|()| 0),
        Some(Part::Pipe { socket }) => job::pipe(&socket).await.map(|()| 0).map_err(failed),
        Some(Part::Hold { guest, run }) => Err(failed(become_keeper(&guest, &run)?)),
    }
}

async fn session() -> io::Result<()> {
    // The first line feed ends whatever a shell's start-up files have printed.
    writeln!(io::stdout(), "\n{GREETING} {}", wire::version())?;
    let (mut receiver, mut sender) =
        standard_streams().map(|(input, output)| (Receiver::new(input), Sender::new(output)))?;
    let ToFar::Open { guest, machine, request } = receiver.receive().await?.0 else {
        return Err(io::Error::other("the session was not opened"));
    };
    let env = own_environment();
    let host = match open_root(&guest, &env) {
        Ok(root) => Host { root, machine: *machine, env },
        Err(error) => return sender.send(&FromFar::Refused(error)).await,
    };
    let answer = match *request {
        Request::Run(request) => return serve::serve(&host, request, receiver, sender).await,
        Request::Peek { run, known } => return work::peek(&host, run, known, &mut sender).await,
        Request::Survivors(run) => work::survivors(&host, &run).await.map(FromFar::Survivors),
        Request::Try { spec, passed } => {
            examine::try_run(&host.passing(&passed), *spec).await.map(FromFar::Tried)
        }
        Request::Check { passed } => {
            Ok(FromFar::Checks(examine::check(&host.passing(&passed)).await))
        }
        Request::HandOver { offer, passed } => {
            board::take_over(&host.passing(&passed), offer, &mut receiver, &mut sender)
                .await?
                .map(FromFar::Reply)
        }
        Request::Board(call) => {
            board::call(&host.passing(&call.passed), call, &mut receiver, &mut sender)
                .await?
                .map(FromFar::Reply)
        }
        Request::Holdings => {
            sender.send(&FromFar::Holdings(holdings::list(&host))).await?;
            let ToFar::Clear(going, extent) = receiver.receive().await?.0 else { return Ok(()) };
            blocking(move || holdings::clear(&host, &going, extent)).await.map(FromFar::Cleared)
        }
    };
    sender.send(&answer.unwrap_or_else(FromFar::Refused)).await
}

/// They may be pipes or sockets, as `sshd` and `srun` see fit.
fn standard_streams() -> io::Result<(tokio::fs::File, tokio::fs::File)> {
    let copy =
        |stream: &dyn AsFd| io::Result::Ok(File::from(stream.as_fd().try_clone_to_owned()?).into());
    Ok((copy(&io::stdin())?, copy(&io::stdout())?))
}

/// No run gets the means of this session, or of a user who is logged in here.
fn own_environment() -> Environment {
    std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SSH_")).collect()
}

fn open_root(guest: &str, env: &Environment) -> Result<Root> {
    if !guest
        .split_once('-')
        .is_some_and(|(identity, name)| is_machine_name(identity) && is_machine_name(name))
    {
        return Err(Error::invalid("the other daemon gave no usable name", ""));
    }
    let state = env.path("XDG_STATE_HOME").filter(|path| path.is_absolute());
    let state = state.unwrap_or(home(env).unwrap_or_default().join(".local/state"));
    Root::open(&state.join(GUESTS).join(guest))
}

/// Returns only if that fails.
fn become_keeper(guest: &str, run: &str) -> Result<io::Error> {
    let root = open_root(guest, &own_environment())?;
    let run = RunId::parse(run).ok_or_else(|| Error::invalid("that is no run's id", ""))?;
    let (state, marker) = (StateDir::of(&root, &run), Marker { root: root.path().to_owned(), run });
    Ok(match process::own_executable() {
        Ok(program) => {
            let mut keeper = std::process::Command::new(program);
            keeper.arg0("cwctld").args(["keeper", "--foreground"]).arg(state.0);
            keeper.env_clear().envs(marker.variables()).exec()
        }
        Err(cause) => cause,
    })
}

impl Host {
    /// With the variables of `passEnv`.
    fn passing(&self, passed: &Environment) -> Self {
        Self { env: joined(&self.env, passed), ..self.clone() }
    }

    fn identity(&self) -> Result<String> {
        let _turn = self.lock()?;
        identity(&self.root)
    }

    /// Blocks. Held while the caches and the stand-in checkouts are looked at or changed.
    fn lock(&self) -> Result<File> {
        let path = self.root.path().join("guest.lock");
        let file = files::private().write(true).create(true).open(&path);
        file.and_then(|file| file.lock().map(|()| file))
            .map_err(|cause| Error::io("lock", &path, &cause))
    }

    fn spec(&self, run: &RunId) -> Result<RunSpec> {
        files::read_json(&StateDir::of(&self.root, run).request())
    }

    /// Each file that has ever been sent, by its digest.
    fn cache(&self) -> PathBuf {
        self.root.path().join("files")
    }

    fn projects(&self) -> PathBuf {
        self.root.path().join("projects")
    }

    fn home(&self) -> PathBuf {
        home(&self.env).filter(|home| home.is_dir()).unwrap_or(Path::new("/").to_owned())
    }
}

/// A later variable wins.
fn joined(env: &Environment, more: &Environment) -> Environment {
    env.iter().chain(more.iter()).map(|(name, value)| (name.into(), value.into())).collect()
}
