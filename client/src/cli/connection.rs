//! A command's way to the daemon.

use super::output::Output;
use crate::{
    Client,
    client::{no_daemon, parse_reply},
};
use cwctl_protocol::{Call, ErrorKind, Result, VERSION, endpoint};
use serde_json::value::RawValue;
use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::time::{Instant, sleep};

pub struct Reply<T> {
    pub value: T,
    /// For `--json`.
    pub raw: Box<RawValue>,
}

#[derive(Clone)]
pub struct Connection {
    /// Only a command that needs the root fails for the lack of one.
    root: Result<PathBuf>,
    client: Option<Client>,
    out: Output,
}

impl Connection {
    pub fn new(root: Result<PathBuf>, out: Output) -> Self {
        Self { root, client: None, out }
    }

    pub fn root(&self) -> Result<&Path> {
        self.root.as_deref().map_err(Clone::clone)
    }

    /// Starts the daemon if none runs.
    pub async fn client(&mut self) -> Result<Client> {
        match &self.client {
            Some(client) => Ok(client.clone()),
            None => Ok(self.adopt(Client::connect_or_start(self.root()?).await?)),
        }
    }

    /// Never starts the daemon, which under socket activation even connecting would.
    pub async fn running_client(&mut self) -> Result<Client> {
        if endpoint::stopped_marker(self.root()?).exists() {
            return Err(no_daemon(self.root()?));
        }
        let root = self.root()?;
        // An attempt to start one has a living daemon make its deleted socket again.
        let is_locked =
            || File::open(endpoint::lock(root)).is_ok_and(|it| it.try_lock_shared().is_err());
        if !endpoint::socket(root).exists() && is_locked() {
            return self.client().await;
        }
        Ok(self.adopt(Client::connect(root).await?))
    }

    fn adopt(&mut self, client: Client) -> Client {
        let version = &client.daemon().version;
        if version != VERSION {
            self.out.warn(&format!(
                "this is cwctl {VERSION}, and the daemon is {version}; \
                 `cwctl daemon restart` replaces it, and its runs go on"
            ));
        }
        self.client.insert(client).clone()
    }

    pub fn forget(&mut self) {
        self.client = None;
    }

    pub async fn call<C: Call>(&mut self, call: &C) -> Result<Reply<C::Reply>> {
        let mut reply = None;
        if self.client.is_none() && !C::CHANGES_STATE {
            match Client::connect_and_call(self.root()?, call).await {
                Ok((client, first)) => {
                    self.adopt(client);
                    reply = Some(first?);
                }
                Err(error) if error.kind == ErrorKind::DaemonSilent => return Err(error),
                Err(_) => {}
            }
        }
        let raw = match reply {
            Some(raw) => raw,
            None => self.client().await?.call_raw(call).await?,
        };
        Ok(Reply { value: parse_reply(&raw)?, raw })
    }

    /// For a call that is safe to repeat: it is made again, as `call` then gives it, on each new
    /// daemon until one replies.
    pub async fn persist<C: Call>(
        &mut self,
        deadline: Option<Instant>,
        mut call: impl FnMut() -> C,
    ) -> Result<Reply<C::Reply>> {
        self.client().await?;
        loop {
            match self.call(&call()).await {
                Err(error) if error.kind == ErrorKind::NoDaemon => self.reconnect(deadline).await?,
                replied => return replied,
            }
        }
    }

    /// A daemon that crashed is started again. One that was stopped on purpose is only waited for.
    pub async fn reconnect(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.forget();
        let stopped = endpoint::stopped_marker(self.root()?);
        let (mut pause, mut has_explained) = (Duration::from_millis(10), false);
        loop {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
            // With its root gone there is nothing to come back to, and a start would make a new one.
            if !endpoint::lock(self.root()?).exists() {
                return self.running_client().await.map(drop);
            }
            if !stopped.exists() {
                return self.client().await.map(drop);
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return self.running_client().await.map(drop);
            }
            if !std::mem::replace(&mut has_explained, true) {
                self.out.note("the daemon was stopped; this waits until it is started again, as by `cwctl list`");
            }
        }
    }
}
