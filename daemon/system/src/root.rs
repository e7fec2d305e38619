//! The layout of the control root.

use super::files;
use cwctl_protocol::{CheckpointId, Environment, Error, Result, RunId, Sha256, endpoint};
use std::path::{Path, PathBuf};

/// In the state directory. It has a folder for each other machine's daemon that sends runs here.
pub const GUESTS: &str = "cwctl-guests";

const SETTINGS_FILE: &str = "config.toml";

#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    /// Creates the root if it is missing, and refuses one that is not private.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            files::create_dirs(path)?;
        }
        endpoint::check_private(path, nix::unistd::geteuid().as_raw())?;
        let path = path.canonicalize().map_err(|cause| Error::io("resolve", path, &cause))?;
        let root = Self(super::input::utf8_path(path)?);
        for folder in [
            "journal",
            "state",
            "runs",
            "checkpoints",
            "groups",
            "keys",
            "staging",
            "snapshots",
            "worktrees",
            "worktree-state",
            "workflows",
            "task-lists",
        ] {
            files::create_dirs(&root.0.join(folder))?;
        }
        Ok(root)
    }

    /// For a keeper, whose daemon has opened it.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn lock(&self) -> PathBuf {
        endpoint::lock(&self.0)
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    /// Names the journal's latest commit.
    pub fn journal_head(&self) -> PathBuf {
        self.0.join("journal.head")
    }

    /// Each file in it names events that the journal has lost.
    pub fn damage_notes(&self) -> PathBuf {
        self.0.join("damage")
    }

    /// The needs that the user has been told of.
    pub fn told(&self) -> PathBuf {
        self.0.join("told.json")
    }

    pub fn staging(&self) -> PathBuf {
        self.0.join("staging")
    }

    /// Where run folders go unless the user chooses a place.
    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// A checkpoint's folder, or a link to it where the user chose its place.
    pub fn checkpoint(&self, id: &CheckpointId) -> PathBuf {
        self.checkpoints().join(id.as_str())
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.0.join("checkpoints")
    }

    /// Where worktrees go unless the settings name a place.
    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    /// The record and the archive of the worktree that this run was the first to use.
    pub fn worktree_state(&self, first: &RunId) -> PathBuf {
        self.worktree_states().join(first.as_str())
    }

    pub fn worktree_states(&self) -> PathBuf {
        self.0.join("worktree-state")
    }

    /// The evidence of this run and of its retries.
    pub fn snapshots(&self, first: &RunId) -> PathBuf {
        self.all_snapshots().join(first.as_str())
    }

    pub fn all_snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// A group that is complete, once it has left the journal's snapshot.
    pub fn group(&self, name: &str) -> PathBuf {
        self.groups().join(format!("{}.json", super::digest::of(name)))
    }

    pub fn groups(&self) -> PathBuf {
        self.0.join("groups")
    }

    /// A handoff's files, and the record of a closed board or handoff.
    pub fn job(&self, id: &str) -> PathBuf {
        self.jobs().join(id)
    }

    pub fn jobs(&self) -> PathBuf {
        self.0.join("workflows")
    }

    /// The lists that `go --split` has had written.
    pub fn task_lists(&self) -> PathBuf {
        self.0.join("task-lists")
    }

    /// What this daemon keeps about other machines.
    pub fn machines(&self) -> PathBuf {
        self.0.join("machines")
    }

    /// The letters by which other machines know this root. Its folder there begins with them.
    pub fn identity(&self) -> PathBuf {
        self.machines().join("identity")
    }

    pub fn vault(&self) -> PathBuf {
        self.0.join("vault.sock")
    }

    /// Names the run that was started with an idempotency key.
    pub fn key(&self, key: &Sha256) -> PathBuf {
        self.0.join("keys").join(key.as_str())
    }

    /// What must outlive a run's own folder, which the user may delete.
    pub fn state(&self, run_number: u64) -> PathBuf {
        self.states().join(run_number.to_string())
    }

    pub fn states(&self) -> PathBuf {
        self.0.join("state")
    }
}

/// The daemon is started with no environment, so the caller's says where the settings are.
pub fn settings_file(root: &Root, env: &Environment) -> PathBuf {
    let home = home(env).unwrap_or_default();
    let folder = |variable, usual: &str| match cfg!(target_os = "macos") {
        true => home.join("Library/Application Support/cwctl"),
        false => env
            .path(variable)
            .filter(|path| path.is_absolute())
            .unwrap_or(home.join(usual))
            .join("cwctl"),
    };
    let usual_root = folder("XDG_STATE_HOME", ".local/state").canonicalize();
    match env.get(endpoint::ROOT_VARIABLE).is_none()
        && usual_root.is_ok_and(|usual| usual == root.path())
    {
        true => folder("XDG_CONFIG_HOME", ".config").join(SETTINGS_FILE),
        false => root.path().join(SETTINGS_FILE),
    }
}

pub fn home(env: &Environment) -> Option<PathBuf> {
    env.path("HOME").or_else(std::env::home_dir)
}
