//! The two folders of a run, and the files in them.

use cwctl_git::store::Store;
use cwctl_protocol::{RunId, run::Stream, status::Process};
use cwctl_system::root::Root;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The user's folder of artifacts. Nothing in it is needed to know the truth about a run.
#[derive(Clone, Copy)]
pub struct RunDir<'a>(pub &'a Path);

pub const STREAMS: [Stream; 7] = [
    Stream::Transcript,
    Stream::Events,
    Stream::Stderr,
    Stream::Supervisor,
    Stream::Setup,
    Stream::Check,
    Stream::Stdout,
];

impl RunDir<'_> {
    pub fn request(self) -> PathBuf {
        self.0.join("request.json")
    }

    pub fn launcher(self) -> PathBuf {
        self.0.join("launcher.json")
    }

    pub fn status(self) -> PathBuf {
        self.0.join("status.json")
    }

    pub fn prompt(self) -> PathBuf {
        self.0.join("prompt.md")
    }

    pub fn report(self) -> PathBuf {
        self.0.join("report.md")
    }

    pub fn sessions(self) -> PathBuf {
        self.0.join("sessions")
    }

    /// Whether a run makes an entry of this name, counting a log's tail and a temporary file.
    pub fn is_artifact(self, path: &Path, run: &RunId) -> bool {
        let files = [self.request(), self.launcher(), self.status(), self.prompt(), self.report()];
        let suffix = path.extension().and_then(|extension| extension.to_str());
        let is_variant =
            suffix.is_some_and(|suffix| suffix == "tmp" || suffix.parse::<u64>().is_ok());
        let own = if is_variant { path.with_extension("") } else { path.to_owned() };
        let is_named_for_run =
            path.file_name().is_some_and(|name| name.to_string_lossy().contains(run.as_str()));
        (path.starts_with(self.sessions())
            && (is_named_for_run || cwctl_agents::is_worker_id(path)))
            || files.contains(&own)
            || STREAMS.iter().any(|&stream| self.log(stream) == own)
    }

    pub fn log(self, stream: Stream) -> PathBuf {
        self.0.join(match stream {
            Stream::Events => "events.jsonl",
            Stream::Stderr => "stderr.log",
            Stream::Supervisor => "supervisor.log",
            Stream::Stdout => "stdout.log",
            Stream::Setup => "setup.log",
            Stream::Check => "check.log",
            _ => "transcript.log",
        })
    }
}

/// The run's folder in the control root, through which daemon and keeper meet.
#[derive(Clone)]
pub struct StateDir(pub PathBuf);

impl StateDir {
    pub fn of(root: &Root, run: &RunId) -> Self {
        Self(root.state(run.number()))
    }

    /// What the run has in its agent's own store.
    pub fn agent_store_files(&self) -> PathBuf {
        self.0.join("lodging.json")
    }

    /// Synced before the run is admitted.
    pub fn request(&self) -> PathBuf {
        self.0.join("request.json")
    }

    /// Held for as long as the keeper lives.
    pub fn lock(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("keeper.sock")
    }

    /// Where a foreground keeper fetches its lock and its socket.
    pub fn handover(&self) -> PathBuf {
        self.0.join("handover.sock")
    }

    /// Synced before a run is sent to another machine.
    pub fn departure(&self) -> PathBuf {
        self.0.join("departure.json")
    }

    pub fn message(&self, id: u64) -> PathBuf {
        self.0.join(format!("message-{id}.json"))
    }

    /// What was said while this hold had the run's conversation open.
    pub fn exchange(&self, hold: &RunId) -> PathBuf {
        self.exchanges().join(format!("{hold}.json"))
    }

    pub fn exchanges(&self) -> PathBuf {
        self.0.join("exchanges")
    }

    /// For the files that an agent's command line names. The worker cannot change them.
    pub fn agent_files(&self) -> PathBuf {
        self.0.join("agent")
    }

    /// For the temporary files of a run that is confined, or whose Git hooks run.
    pub fn temp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Synced before the keeper starts anything.
    pub fn launcher(&self) -> PathBuf {
        self.0.join("launcher.json")
    }

    /// Synced once no process of the run is left.
    pub fn outcome(&self) -> PathBuf {
        self.0.join("outcome.json")
    }

    /// The record of an ended run, once it has left the journal's snapshot.
    pub fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }
}

/// The record of what a writer in place, or the integration of a run, discarded.
pub fn discarded_file(store: &Store, run: &RunId) -> PathBuf {
    store.file(&format!("{run}.discarded"))
}

/// The content of `launcher.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launcher {
    pub format_version: u32,
    pub run: RunId,
    #[serde(flatten)]
    pub keeper: Process,
    pub version: String,
    pub started_at: Timestamp,
    pub command: Vec<String>,
    pub cwd: PathBuf,
}
