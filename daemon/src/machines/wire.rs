//! What the two sides say to each other, over the standard streams of `cwctld far`.
//!
//! The far side opens with a line of greeting. After that, each frame has a length, one JSON message,
//! a line feed, and any bytes that go with the message. The near side asks one thing in a session. The
//! far side only answers, and no answer is a command.

use super::{detached::Handover, parcel::Parcel};
use cwctl_core::run::{Observed, Outcome};
use cwctl_git::store::Span;
use cwctl_keeper::{
    Passed,
    link::Orders,
    spec::{Machine, RunSpec},
};
use cwctl_protocol::{
    Environment, Error, ObjectId, RunId, Sha256, VERSION,
    doctor::Check,
    recover::Survivor,
    run::Stream,
    status::{Failure, Warning},
};
use cwctl_worktree::transfer::Contents;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use std::{io, path::Path, pin::Pin, time::Duration};
use tokio::{
    fs::{File, OpenOptions},
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

pub const GREETING: &str = "cwctld-far";
/// Goes up whenever a message changes. Both sides must have the same, and the same release.
const WIRE_VERSION: u32 = 1;
/// The near side says something this often, so that the far side can tell a dead link from a quiet one.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
pub const CHUNK_BYTES: u64 = 256 << 10;
const FRAME_BYTES: usize = 64 << 20;

pub fn version() -> String {
    format!("{VERSION}+{WIRE_VERSION}")
}

#[derive(Serialize, Deserialize)]
pub enum ToFar {
    /// The first message. `guest` names the folder that has this daemon's things there.
    Open {
        guest: String,
        machine: Box<Machine>,
        request: Box<Request>,
    },
    /// With the next bytes of that file.
    File(Cargo),
    Start(Box<Parcel>),
    HandOver(Box<Handover>),
    /// For a finish: the user's branch and its tip, whose pack has been sent, and a commit that both have.
    Target(Option<(String, ObjectId)>, ObjectId),
    /// With the content of `message-N.json`.
    Message(u64),
    Orders(Orders),
    Stop,
    Heartbeat,
    /// Answers [`FromFar::Holdings`] with those that are to go.
    Clear(Holdings, Extent),
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Starts a run if it has not begun, and follows it to its end.
    Run(RunRequest),
    /// The work of a run that is going. The near side has the commits `known`.
    Peek {
        run: RunId,
        known: Vec<ObjectId>,
    },
    Survivors(RunId),
    /// Whether such a run could start there.
    Try {
        spec: Box<RunSpec>,
        passed: Environment,
    },
    Check {
        passed: Environment,
    },
    Holdings,
    /// Has that machine's own daemon start a board.
    HandOver {
        offer: Offer,
        passed: Environment,
    },
    Board(BoardCall),
}

/// A call to the daemon that has a detached board.
#[derive(Serialize, Deserialize)]
pub struct BoardCall {
    /// The keys of its project and of itself.
    pub project: String,
    pub key: String,
    pub method: String,
    pub params: Map<String, Value>,
    pub passed: Environment,
    /// A finish first gets the tip of the user's branch, and gives back what has landed.
    pub is_finish: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub run: RunId,
    /// What a start would need. It is empty once the run may have begun.
    pub offer: Offer,
    /// The variables of `passEnv`. None if they were lost with an earlier daemon.
    pub passed: Option<Environment>,
    /// How much of each log the near side has.
    pub logs: Vec<(Stream, u64)>,
    /// The commits that the near side has.
    pub known: Vec<ObjectId>,
    /// For a run whose keeper was lost: end its processes, with so many seconds from TERM to KILL.
    pub kill_after: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    /// The key of its project.
    pub project: Option<String>,
    pub files: Vec<Sha256>,
}

/// What of an offer has to travel.
#[derive(Default, Serialize, Deserialize)]
pub struct Wants {
    pub files: Vec<Sha256>,
    /// The commits that the far side has already.
    pub has_commits: Vec<ObjectId>,
}

#[derive(Serialize, Deserialize)]
pub enum FromFar {
    /// It is certain that the run has not begun, and that no earlier session can still begin it.
    /// `identity` tells the far side's folder from any other.
    Unbegun {
        identity: String,
        wants: Wants,
    },
    /// The run has begun, and so many of its messages are there.
    Begun {
        messages: u64,
    },
    /// What it waits for before it has a keeper.
    Pending(Option<String>),
    Observed(Box<Observed>),
    /// With the log's bytes from this offset on.
    Log(Stream, u64),
    /// With the next bytes of that file.
    File(Cargo),
    Ended(Box<Ended>),
    /// The request was not carried out. For a run, nothing was started.
    Refused(Error),
    Peeked(Option<Box<Span>>),
    Survivors(Vec<Survivor>),
    Tried(Vec<Warning>),
    Checks(Vec<Check>),
    Holdings(Holdings),
    /// The result of a call to the daemon there.
    Reply(Value),
    /// With the bytes that were freed.
    Cleared(u64),
}

/// A file that travels.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Cargo {
    Pack,
    /// One of an offer.
    Offered(Sha256),
    Prompt,
    Report,
    Session,
    /// What was said in an attached conversation.
    Exchange,
}

impl Cargo {
    /// Its name in the folder that receives it.
    pub fn name(&self) -> String {
        match self {
            Self::Pack => "pack".to_owned(),
            Self::Offered(digest) => cwctl_system::digest::of(digest.as_str()).to_string(),
            Self::Prompt => "prompt".to_owned(),
            Self::Report => "report".to_owned(),
            Self::Session => "session".to_owned(),
            Self::Exchange => "exchange".to_owned(),
        }
    }

    pub async fn append(&self, folder: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        let mut file =
            options.append(true).create(true).mode(0o600).open(folder.join(self.name())).await?;
        file.write_all(bytes).await?;
        file.flush().await
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub how: Finale,
    /// The name of the file that [`Cargo::Session`] is.
    pub session_name: Option<String>,
    /// The command that the keeper started.
    pub command: Vec<String>,
    /// The processes that are left of a lost run, or that have just been ended.
    pub survivors: Vec<Survivor>,
    /// None if the run never got as far as its worktree's work.
    pub work: Result<Option<Work>, Error>,
}

#[derive(Serialize, Deserialize)]
pub enum Finale {
    Recorded(Box<Outcome>),
    /// No process of it is left, and no keeper has recorded how it ended.
    Unrecorded(Option<Failure>),
    Lost(String),
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    pub contents: Contents,
    /// The run's, as its keeper recorded it.
    pub span: Span,
    pub passed: Passed,
    pub is_untouched: bool,
    /// What cannot travel, in words.
    pub only_there: Option<String>,
}

/// What the far side keeps for the near side.
#[derive(Default, Serialize, Deserialize)]
pub struct Holdings {
    pub runs: Vec<u64>,
    pub worktrees: Vec<RunId>,
    /// The keys of detached boards.
    pub boards: Vec<String>,
    /// The highest number of a run that it had when it made the list.
    pub last_run: u64,
}

/// What goes besides the listed runs and worktrees.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    Listed,
    /// Also the cached files and repositories that nothing there needs.
    Caches,
    /// Also the whole folder, once it holds no run and no worktree.
    Folder,
}

pub struct Sender(Pin<Box<dyn AsyncWrite + Send>>);
pub struct Receiver(FramedRead<Pin<Box<dyn AsyncRead + Send>>, LengthDelimitedCodec>);

impl Sender {
    pub fn new(stream: impl AsyncWrite + Send + 'static) -> Self {
        Self(Box::pin(stream))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, b"").await
    }

    pub async fn send_with(&mut self, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let length = (json.len() + 1 + bytes.len()) as u32;
        self.0.write_all(&[&length.to_be_bytes()[..], &json, b"\n", bytes].concat()).await?;
        self.0.flush().await
    }

    /// Sends `message` with each chunk of the file, and once for an empty file.
    pub async fn send_file(&mut self, message: &impl Serialize, mut file: File) -> io::Result<()> {
        loop {
            let mut chunk = Vec::new();
            (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk).await?;
            self.send_with(message, &chunk).await?;
            if (chunk.len() as u64) < CHUNK_BYTES {
                return Ok(());
            }
        }
    }
}

impl Receiver {
    pub fn new(stream: impl AsyncRead + Send + 'static) -> Self {
        let codec = LengthDelimitedCodec::builder().max_frame_length(FRAME_BYTES).new_codec();
        Self(FramedRead::new(Box::pin(stream), codec))
    }

    /// The next message and its bytes. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<u8>)> {
        let frame = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut parts = frame.splitn(2, |&byte| byte == b'\n');
        // As text, so that the program has one copy of each record's parser.
        let json = str::from_utf8(parts.next().unwrap_or_default()).map_err(io::Error::other)?;
        Ok((serde_json::from_str(json)?, parts.next().unwrap_or_default().to_vec()))
    }
}
