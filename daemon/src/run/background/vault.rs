//! Keeps the environments of work that has not started yet through the death of the daemon.
//!
//! They must stay off the disk, so a small process of its own holds them in memory. It exists only
//! while there are any. Records name them by tokens that say nothing of their content.

use crate::run::{Submitter, state::record::Token};
use cwctl_protocol::{Sha256, endpoint};
use cwctl_system::{
    digest,
    names::random_letters,
    process::{self, marker},
    root::Root,
    socket,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// A vault that is slower than this is given up on.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a vault with no daemon looks whether its control root still exists.
const LONELY_GLANCE: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

type Contents = HashMap<Token, Arc<Submitter>>;
/// One line to the vault. None removes an entry.
type Update = HashMap<Token, Option<Arc<Submitter>>>;

/// The daemon's side. All of it blocks, briefly.
pub struct Vault {
    root: Root,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    contents: Contents,
    /// Thousands of runs come from one shell.
    by_content: HashMap<Sha256, Token>,
    link: Option<BufReader<UnixStream>>,
}

impl Vault {
    pub fn open(root: Root) -> Self {
        let state = match connect(&root) {
            Ok((link, contents)) => State { contents, link: Some(link), ..State::default() },
            Err(_) => State::default(),
        };
        Self { root, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, token: Option<&Token>) -> Option<Arc<Submitter>> {
        self.state().contents.get(token?).cloned()
    }

    /// For one that [`Self::get`] gave.
    pub fn token_of(&self, submitter: &Arc<Submitter>) -> Option<Token> {
        self.state()
            .contents
            .iter()
            .find(|(_, it)| Arc::ptr_eq(it, submitter))
            .map(|it| it.0.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.state().contents.is_empty()
    }

    /// If no vault can be had, it lasts as long as this daemon does.
    pub fn put(&self, submitter: Arc<Submitter>) -> (Token, Arc<Submitter>) {
        let mut state = self.state();
        let content = digest::of(serde_json::json!(submitter).to_string());
        let token = state.by_content.entry(content).or_insert_with(|| random_letters(16)).clone();
        let is_new = !state.contents.contains_key(&token);
        let kept = state.contents.entry(token.clone()).or_insert(submitter).clone();
        // Even an empty update shows that the vault still lives.
        let update = is_new.then(|| (token.clone(), Some(kept.clone()))).into_iter().collect();
        if let Err(error) = state.send(&update).or_else(|_| state.start(&self.root)) {
            tracing::warn!(%error, "queued work will need a resume if this daemon goes");
        }
        (token, kept)
    }

    pub fn retain(&self, wanted: &HashSet<&Token>) {
        let mut state = self.state();
        let gone: Update = state
            .contents
            .extract_if(|it, _| !wanted.contains(it))
            .map(|(it, _)| (it, None))
            .collect();
        if !gone.is_empty() {
            state.by_content.retain(|_, token| wanted.contains(token));
            // An empty vault answers by exiting.
            let _ = state.send(&gone);
        }
    }
}

impl State {
    fn send(&mut self, update: &Update) -> io::Result<()> {
        let mut link = self.link.take().ok_or(io::ErrorKind::NotConnected)?;
        link.get_mut().write_all(format!("{}\n", serde_json::json!(update)).as_bytes())?;
        if link.read_line(&mut String::new())? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.link = Some(link);
        Ok(())
    }

    fn start(&mut self, root: &Root) -> io::Result<()> {
        let listener = socket::listen(&root.vault()).map_err(io::Error::other)?;
        let mut vault = Command::new(process::own_executable()?);
        std::os::unix::process::CommandExt::arg0(&mut vault, "cwctld");
        vault.arg("vault").env_clear().env(endpoint::ROOT_VARIABLE, root.path()).current_dir("/");
        vault.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
        let mut vault = tokio::process::Command::from(vault).spawn()?;
        tokio::spawn(async move { vault.wait().await });
        self.link = Some(connect(root)?.0);
        let all =
            self.contents.iter().map(|(token, it)| (token.clone(), Some(it.clone()))).collect();
        self.send(&all)
    }
}

/// A vault greets with all that it has.
fn connect(root: &Root) -> io::Result<(BufReader<UnixStream>, Contents)> {
    let stream = endpoint::connect(&root.vault())?;
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE)).and(stream.set_write_timeout(Some(PATIENCE)))?;
    let (mut link, mut greeting) = (BufReader::new(stream), String::new());
    link.read_line(&mut greeting)?;
    Ok((link, serde_json::from_str(&greeting)?))
}

/// `cwctld vault`, with its listening socket as stdin.
pub fn main(root: &Path) -> io::Result<()> {
    let _ = nix::unistd::setsid();
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (socket, mut contents) = (Root::at(root.to_owned()).vault(), Contents::new());
    while socket.exists() {
        let watched = &mut [PollFd::new(&listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(watched, Some(&LONELY_GLANCE)))?;
        match listener.accept() {
            Ok((daemon, _)) if !is_from_a_run(&daemon, root) => drop(serve(daemon, &mut contents)),
            _ if !contents.is_empty() => continue,
            _ => {}
        }
        if contents.is_empty() {
            break;
        }
    }
    Ok(())
}

fn is_from_a_run(peer: &UnixStream, root: &Path) -> bool {
    let pid = || {
        let peer = peer.try_clone().ok().filter(|it| it.set_nonblocking(true).is_ok())?;
        tokio::net::UnixStream::from_std(peer).ok()?.peer_cred().ok()?.pid()
    };
    pid().is_some_and(|pid| marker::enclosing_runs(pid, root).next().is_some())
}

fn serve(mut daemon: UnixStream, contents: &mut Contents) -> io::Result<()> {
    daemon.set_nonblocking(false)?;
    daemon.write_all(format!("{}\n", serde_json::json!(contents)).as_bytes())?;
    for line in BufReader::new(&daemon).lines() {
        for (token, entry) in serde_json::from_str::<Update>(&line?)? {
            match entry {
                Some(submitter) => contents.insert(token, submitter),
                None => contents.remove(&token),
            };
        }
        if contents.is_empty() {
            break;
        }
        (&daemon).write_all(b"\n")?;
    }
    Ok(())
}
