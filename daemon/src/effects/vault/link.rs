//! The daemon's connection to the vault's process. All of it blocks.

use cwctl_core::environment::Submitter;
use cwctl_protocol::endpoint;
use cwctl_system::{process, root::Root, socket};
use serde_json::json;
use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

/// A vault that is slower than this is given up on.
const PATIENCE: Duration = Duration::from_secs(5);

/// Environments, by token.
pub type Contents = BTreeMap<String, Arc<Submitter>>;
/// One line to the vault. None removes an entry.
pub(super) type Update = BTreeMap<String, Option<Arc<Submitter>>>;

pub(super) struct VaultLink {
    root: Root,
    stream: Option<BufReader<UnixStream>>,
    /// What the vault has, or would have if it lived.
    pub contents: Contents,
}

impl VaultLink {
    pub fn open(root: Root) -> Self {
        let (stream, contents) = connect(&root).ok().unzip();
        Self { root, stream, contents: contents.unwrap_or_default() }
    }

    pub fn update(&mut self, added: Contents, removed: Vec<String>) {
        let mut update = Update::from_iter(
            added.iter().map(|(token, content)| (token.clone(), Some(content.clone()))),
        );
        self.contents.extend(added);
        for token in removed {
            self.contents.remove(&token);
            update.insert(token, None);
        }
        // A vault that has become empty answers by exiting.
        if self.send(&update).is_err()
            && !self.contents.is_empty()
            && let Err(error) = self.start()
        {
            tracing::warn!(%error, "queued work will need a resume if this daemon goes");
        }
    }

    fn send(&mut self, update: &Update) -> io::Result<()> {
        let mut stream = self.stream.take().ok_or(io::ErrorKind::NotConnected)?;
        stream.get_mut().write_all(format!("{}\n", json!(update)).as_bytes())?;
        if stream.read_line(&mut String::new())? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.stream = Some(stream);
        Ok(())
    }

    /// Starts a new vault, and gives it all the contents.
    fn start(&mut self) -> io::Result<()> {
        let listener = socket::listen(&self.root.vault()).map_err(io::Error::other)?;
        let mut vault = tokio::process::Command::new(process::own_executable()?);
        vault
            .arg0("cwctld")
            .arg("vault")
            .env_clear()
            .env(endpoint::ROOT_VARIABLE, self.root.path())
            .current_dir("/");
        let mut vault = vault
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        tokio::spawn(async move { vault.wait().await });
        self.stream = Some(connect(&self.root)?.0);
        self.send(
            &self
                .contents
                .iter()
                .map(|(token, content)| (token.clone(), Some(content.clone())))
                .collect(),
        )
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
