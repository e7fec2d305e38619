//! The control socket between daemon and keeper: one JSON message a line.
//!
//! An old keeper will meet a new daemon. Each side skips messages that it does not know, and the
//! outcome travels by file, so the link is never needed to learn how a run ended.

use cwctl_core::{environment::Submitter, run::Observed};
use cwctl_protocol::{budget::Budget, endpoint};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{io, path::Path, sync::Arc};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

/// Goes up only when the meaning of a message changes.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToKeeper {
    /// The first message of the first connection. Without it the keeper starts nothing.
    Launch {
        version: u32,
        submitter: Arc<Submitter>,
        open_files: Option<u64>,
    },
    Stop,
    Orders(Orders),
    /// Asks for one `Output`, once a log has grown since the last.
    Follow,
}

/// All that the daemon wants of a run, sent whole at each change and on each connection.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// How many are stored.
    pub messages: u64,
    /// What is left for this run of its group's budget.
    pub allowance: Option<Budget>,
    /// The number of the latest pause after which the run has a slot.
    pub released_pause: u64,
    /// The takeover that wants the worker's conversation.
    pub takeover: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum FromKeeper {
    /// The first message of every connection.
    Hello {
        version: u32,
    },
    Observed(Box<Observed>),
    /// A log has grown.
    Output,
}

pub struct Link {
    lines: Lines<BufReader<OwnedReadHalf>>,
    out: OwnedWriteHalf,
}

impl Link {
    pub fn connect(socket: &Path) -> io::Result<Self> {
        Ok(Self::new(UnixStream::from_std(endpoint::connect(socket)?)?))
    }

    pub fn new(stream: UnixStream) -> Self {
        let (reader, out) = stream.into_split();
        Self { lines: BufReader::with_capacity(1024, reader).lines(), out }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.out.write_all(&line).await
    }

    /// None once the other side is gone. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Ok(message) = serde_json::from_str(&self.lines.next_line().await.ok()??) {
                return Some(message);
            }
        }
    }
}
