//! Reaches `cwctld far` on another machine, through the user's own `ssh` and one shared connection.

use super::{
    guest_name,
    pool::in_home,
    wire::{self, FromFar, GREETING, Receiver, Request, Sender, ToFar},
};
use cwctl_keeper::spec::Machine;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, VERSION,
    input::expand_home,
    text::{excerpt, printable_line},
};
use cwctl_system::{
    files,
    process::{self, capture},
    root::Root,
};
use std::{
    collections::HashMap,
    io,
    path::Path,
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, Command},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

/// An `sshd` allows ten sessions on a connection by default, and one holds the connection open.
const SESSIONS: usize = 9;
const GREETING_PATIENCE: Duration = Duration::from_secs(45);
/// A connection with no session is closed within this time.
const IDLE: Duration = Duration::from_secs(600);
const NOISE_BYTES: u64 = 1 << 20;
/// As a shell says it.
const NOT_FOUND: i32 = 127;

/// These come before the user's options, and so win. Nothing is forwarded, and nobody is there to be asked.
const FIXED: [&str; 5] = [
    "ForwardAgent=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ControlPersist=no",
];
/// These come after them. A link that has died is noticed within 40 seconds.
const USUAL: [&str; 3] = ["ConnectTimeout=15", "ServerAliveInterval=10", "ServerAliveCountMax=3"];

/// Where `machine check --install` puts the programs, from the home folder.
pub fn installed_folder() -> String {
    format!(".local/share/cwctl/{VERSION}")
}

/// A machine, with the variables that `ssh` is run with.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Address {
    pub machine: Machine,
    pub env: Environment,
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

impl Address {
    /// The script that starts `cwctld` there with these words.
    pub fn cwctld(&self, words: &str) -> String {
        let folder = |folder: &str| match in_home(folder) {
            Some(below) => format!("\"$HOME\"/{}:", quoted(below)),
            None => format!("{}:", quoted(folder)),
        };
        let folders =
            String::from_iter(self.machine.settings.path.folders().into_iter().map(folder));
        let (installed, usual) =
            (installed_folder(), r#""$PATH:$HOME/.local/bin:$HOME/.cargo/bin""#);
        let own = std::env::current_exe().ok().filter(|_| self.machine.settings.ssh.is_none());
        let own = own.map(|program| quoted(&program.with_file_name("cwctld").to_string_lossy()));
        let program = own.as_deref().unwrap_or("cwctld");
        format!("PATH=\"$HOME\"/{installed}:{folders}{usual}; export PATH; exec {program} {words}")
    }

    /// Runs a script there. `options` are for `ssh`, and win over the user's.
    pub fn shell(&self, script: &str, options: &[&str]) -> Result<Command> {
        let mut command = match &self.machine.settings.ssh {
            Some(_) => {
                let mut ssh = self.ssh(options)?;
                // The user's login shell may be of another kind.
                ssh.arg(format!("/bin/sh -c {}", quoted(script)));
                ssh
            }
            None => {
                let mut shell = Command::new("/bin/sh");
                shell.env_clear().envs(self.env.iter()).args(["-c", script]);
                shell
            }
        };
        command.current_dir("/").kill_on_drop(true);
        Ok(command)
    }

    /// Starts the keeper of a hold there, on the terminal of whoever runs this.
    pub fn hold(&self, root: &Root, run: &RunId) -> Result<Command> {
        let words = format!("far hold {} {run}", guest_name(root, &self.machine.name)?);
        self.shell(&self.cwctld(&words), &["RequestTTY=yes", "LogLevel=ERROR"])
    }

    fn ssh(&self, options: &[&str]) -> Result<Command> {
        let program = process::on_path(&self.env, "ssh").ok_or_else(|| {
            Error::new(
                ErrorKind::Unreachable,
                "`ssh` is not on your PATH",
                "Install OpenSSH's client.",
            )
        })?;
        let (settings, home) = (&self.machine.settings, self.env.path("HOME"));
        let mut ssh = Command::new(program);
        ssh.env_clear().envs(self.env.iter());
        ssh.args(options.iter().chain(&FIXED).flat_map(|option| ["-o", option]));
        ssh.args(
            settings.ssh_options.iter().map(|word| expand_home(word.as_ref(), home.as_deref())),
        );
        ssh.args(USUAL.iter().flat_map(|option| ["-o", option]));
        ssh.args(["-a", "-x", "-e", "none", "--"]).args(&settings.ssh);
        Ok(ssh)
    }

    /// Where a login takes a second factor, the user's own shared connection is the only way in.
    async fn has_users_connection(&self) -> bool {
        let Ok(ssh) = self.ssh(&[]) else { return false };
        let mut check = Command::new(ssh.as_std().get_program());
        check.env_clear().envs(self.env.iter()).args(["-O", "check"]).args(ssh.as_std().get_args());
        capture::ask(&mut check, b"", |_| true).await.is_ok_and(|answer| answer.succeeded)
    }

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        let name = &self.machine.name;
        let problem = format!("{name} is unreachable: {}", printable_line(&cause.to_string()));
        Error::new(ErrorKind::Unreachable, problem, format!("See `cwctl machine check {name}`."))
    }

    fn lacks_cwctld(&self, what: String) -> Error {
        let name = &self.machine.name;
        let hint = format!(
            "`cwctl machine check {name} --install` copies this one there. Or install cwctl {VERSION} there, and name its folder in `machines.{name}.path`."
        );
        Error::new(ErrorKind::NotFound, format!("{name} {what}"), hint)
    }
}

/// The options for a command that has no terminal.
pub const UNATTENDED: [&str; 2] = ["BatchMode=yes", "RequestTTY=no"];

/// One `cwctld far`. It ends when this is dropped, and what it has started goes on.
pub struct Session {
    pub sender: Sender,
    pub receiver: Receiver,
    process: Child,
    _connection: Option<Arc<Connection>>,
}

impl Session {
    async fn start(address: &Address, options: &[&str], folder: Option<&Path>) -> Result<Self> {
        let mut command =
            address.shell(&address.cwctld("far"), &[&UNATTENDED, options].concat())?;
        command.current_dir(folder.unwrap_or("/".as_ref())).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().map_err(|cause| address.unreachable(cause))?;
        let streams = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(stdin), Some(stdout), Some(mut stderr)) = streams else {
            return Err(address.unreachable("its streams could not be opened"));
        };
        let complaints = tokio::spawn(async move {
            let mut said = Vec::new();
            let _ = (&mut stderr).take(NOISE_BYTES).read_to_end(&mut said).await;
            let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&said).into_owned()
        });
        let mut stdout = BufReader::new(stdout);
        let version = match timeout(GREETING_PATIENCE, read_greeting(&mut stdout)).await {
            Ok(Ok(version)) => version,
            Ok(Err(_)) => return Err(why_no_greeting(address, process, complaints).await),
            Err(_) => return Err(address.unreachable("it did not answer in time")),
        };
        if version != wire::version() {
            let (theirs, ours) = (excerpt(&version, 40), wire::version());
            return Err(address.lacks_cwctld(format!("has cwctld {theirs}, and this is {ours}")));
        }
        let (sender, receiver) = (Sender::new(stdin), Receiver::new(stdout));
        Ok(Self { sender, receiver, process, _connection: None })
    }

    pub async fn open(
        &mut self,
        root: &Root,
        machine: &Machine,
        request: Request,
    ) -> io::Result<()> {
        let guest = guest_name(root, &machine.name).map_err(io::Error::other)?;
        let (machine, request) = (Box::new(machine.clone()), Box::new(request));
        self.sender.send(&ToFar::Open { guest, machine, request }).await
    }

    /// The next message that is not part of a file. Files go into `folder`.
    pub async fn answer(&mut self, folder: Option<&Path>) -> io::Result<FromFar> {
        loop {
            match (self.receiver.receive().await?, folder) {
                ((FromFar::File(cargo), bytes), Some(folder)) => {
                    cargo.append(folder, &bytes).await?
                }
                ((answer, _), _) => return Ok(answer),
            }
        }
    }
}

/// A shell's start-up files may print anything before it.
async fn read_greeting(stdout: &mut (impl AsyncBufReadExt + Unpin)) -> io::Result<String> {
    let mut noise = stdout.take(NOISE_BYTES);
    loop {
        let mut line = Vec::new();
        if noise.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(version) = String::from_utf8_lossy(&line).strip_prefix(GREETING) {
            return Ok(version.trim().to_owned());
        }
    }
}

async fn why_no_greeting(
    address: &Address,
    mut process: Child,
    complaints: JoinHandle<String>,
) -> Error {
    // A proxy that `ssh` has started may keep its stderr open.
    let patience = Duration::from_secs(2);
    let code = timeout(patience, process.wait()).await.ok().and_then(|status| status.ok()?.code());
    let said = timeout(patience, complaints).await.ok().and_then(Result::ok).unwrap_or_default();
    let lines = Vec::from_iter(said.lines().map(str::trim).filter(|line| !line.is_empty()));
    let last_words = excerpt(&lines[lines.len().saturating_sub(3)..].join(" "), 300);
    match code {
        Some(NOT_FOUND) => {
            address.lacks_cwctld("has no cwctld on the PATH of a bare shell".to_owned())
        }
        Some(255) | None if last_words.is_empty() => {
            address.unreachable("the connection was closed")
        }
        Some(255) | None => address.unreachable(last_words),
        Some(_) => address.lacks_cwctld(format!(
            "has a cwctld that does not serve this one: {}",
            excerpt(&said, 200)
        )),
    }
}

/// A shared connection. The session that made it asks nothing, and ends with this daemon.
struct Connection {
    master: Mutex<Session>,
    /// Has its socket, whose whole path might be too long for one.
    folder: TempDir,
}

impl Connection {
    fn is_up(&self) -> bool {
        let mut master = self.master.lock().unwrap_or_else(PoisonError::into_inner);
        master.process.try_wait().is_ok_and(|status| status.is_none())
    }
}

#[derive(Default)]
struct Route {
    connections: Vec<Arc<Connection>>,
    /// The latest attempt to connect, if that failed.
    failure: Option<(Instant, Error)>,
}

/// The connections to all machines.
pub struct Connections {
    root: Root,
    /// By the machine's name, its destination and its options.
    routes: Mutex<HashMap<Vec<String>, Arc<tokio::sync::Mutex<Route>>>>,
}

impl Connections {
    pub fn new(root: Root) -> Self {
        Self { root, routes: Mutex::default() }
    }

    pub async fn session(&self, address: &Address) -> Result<Session> {
        let Some(connection) = self.connection(address).await? else {
            return Session::start(address, &["ControlMaster=no"], None).await;
        };
        let shared = ["ControlMaster=no", "ControlPath=socket"];
        let session = Session::start(address, &shared, Some(connection.folder.path())).await?;
        Ok(Session { _connection: Some(connection), ..session })
    }

    /// Makes sure that the machine answers. That costs nothing while it has a connection.
    pub async fn connect(&self, address: &Address) -> Result<()> {
        match self.connection(address).await? {
            Some(_) => Ok(()),
            None => self.session(address).await.map(drop),
        }
    }

    /// None if the machine needs none of ours.
    async fn connection(&self, address: &Address) -> Result<Option<Arc<Connection>>> {
        let (settings, asked_at) = (&address.machine.settings, Instant::now());
        let Some(destination) = &settings.ssh else { return Ok(None) };
        let key = [&[address.machine.name.clone(), destination.clone()][..], &settings.ssh_options]
            .concat();
        let shared = self
            .routes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key)
            .or_default()
            .clone();
        let mut route = shared.lock().await;
        route.connections.retain(|connection| connection.is_up());
        if let Some(free) = route.connections.iter().find(|own| Arc::strong_count(own) <= SESSIONS)
        {
            return Ok(Some(free.clone()));
        }
        // All who have waited for one attempt share its result.
        if let Some((_, error)) = route.failure.as_ref().filter(|(time, _)| *time > asked_at) {
            return Err(error.clone());
        }
        if address.has_users_connection().await {
            return Ok(None);
        }
        let folder = files::scratch_dir(&self.root.staging())?;
        let options = ["ControlMaster=yes", "ControlPath=socket"];
        let master = Session::start(address, &options, Some(folder.path())).await;
        route.failure = master.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let connection = Arc::new(Connection { master: Mutex::new(master?), folder });
        route.connections.push(connection.clone());
        let (shared, made) = (shared.clone(), Arc::downgrade(&connection));
        tokio::spawn(async move {
            while made.strong_count() > 0 {
                sleep(IDLE).await;
                shared.lock().await.connections.retain(|own| Arc::strong_count(own) > 1);
            }
        });
        Ok(Some(connection))
    }

    /// Returns once the connections that have no session are closed.
    pub async fn close(&self) {
        let routes =
            std::mem::take(&mut *self.routes.lock().unwrap_or_else(PoisonError::into_inner));
        for route in routes.into_values() {
            let Ok(connections) =
                route.try_lock().map(|mut route| std::mem::take(&mut route.connections))
            else {
                continue;
            };
            for Connection { master, folder: _folder } in
                connections.into_iter().filter_map(Arc::into_inner)
            {
                let Session { sender, mut process, .. } =
                    master.into_inner().unwrap_or_else(PoisonError::into_inner);
                drop(sender);
                let _ = timeout(Duration::from_secs(2), process.wait()).await;
            }
        }
    }
}
