//! The worktrees that the daemon makes. All of this blocks.
//!
//! The daemon writes a worktree's record once, before Git is touched. From then on only the keeper
//! that holds the worktree's lease does, always before the step that it announces.

pub mod archive;
pub mod bootstrap;
pub mod create;
pub mod include;
pub mod lend;
pub mod loss;
pub mod onto;
pub mod own_branch;
pub mod remove;
pub mod reserve;
pub mod transfer;

pub use bootstrap::BeforeSetup;
pub use loss::{Proof, Safe};

use cwctl_git::{
    Git, Repo,
    fingerprint::Fingerprints,
    listing::Listing,
    snapshot::Snapshot,
    store::{BASELINE, Span, Store},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, RunId,
    worktree::{Worktree as Info, WorktreeState},
};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Reserved,
    /// The branch and the folder are ours if they exist, and hold nothing that is not a copy.
    Creating,
    /// Its files are there, and its setup has not ended.
    Bootstrapping,
    Ready,
    /// It was proven safe to remove, or is saved.
    Removing,
    Removed,
    /// The archive is whole, and the folder is not.
    Restoring,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub format_version: u32,
    pub stage: Stage,
    pub info: Info,
    pub parent: Repo,
    /// The folder in the parent from which it was asked for, whose settings apply.
    pub origin: PathBuf,
    /// The worktree's own Git folder.
    pub git_dir: Option<PathBuf>,
    /// What it starts with, where that is not the base's tree.
    pub carried_tree: Option<ObjectId>,
    /// What lies beyond Git's sight and is nobody's work: the bootstrap or a check made it.
    pub spare: Fingerprints,
    /// What the last merge into it left to resolve.
    pub conflicts: Conflicts,
    /// The base was the tip of `info.target_branch`.
    pub began_on_target: bool,
    pub archive: Option<archive::Saved>,
    /// The last attempt that worked in it.
    pub last_run: RunId,
    /// A handoff named its branch and its folder, and needs it even if it is untouched.
    pub is_handed: bool,
    /// The parent's ignored files at submission. A copy of one is never work.
    pub parent_ignored: Vec<String>,
    /// The branches and stash entries that a worker left, and that its result does not include.
    pub set_aside: Vec<String>,
    /// The commit that an integration made on its own branch, which is the user's from then on.
    pub landed: Option<ObjectId>,
    /// Its copy on the other machine that worked in it last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<transfer::Elsewhere>,
    /// It was made to receive another machine's work, and no setup has run in it here.
    pub lacks_setup: bool,
    /// It is such a copy, and only the machine that owns the worktree decides when it goes.
    pub is_guest: bool,
    /// For such a copy: the latest run that began in it with all the work so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_work_of: Option<RunId>,
}

impl Record {
    pub fn load(root: &Root, id: &RunId) -> Result<Self> {
        files::read_json(&root.worktree_state(id).join("worktree.json"))
    }

    pub fn save(&self, root: &Root) -> Result<()> {
        let folder = root.worktree_state(&self.info.id);
        files::replace_json(&folder.join("worktree.json"), self, Durability::Synced)
    }

    pub fn state(&self) -> WorktreeState {
        match self.stage {
            Stage::Reserved => WorktreeState::Reserved,
            Stage::Removed | Stage::Restoring if self.archive.is_some() => WorktreeState::Archived,
            Stage::Removed => WorktreeState::Removed,
            Stage::Ready | Stage::Bootstrapping if !self.info.path.exists() => {
                WorktreeState::Missing
            }
            _ => WorktreeState::Kept,
        }
    }

    /// A folder, a branch or an archive.
    pub fn holds_anything(&self) -> bool {
        !matches!(self.state(), WorktreeState::Reserved | WorktreeState::Removed)
    }

    /// As it stands while no run is in it.
    pub fn describe(&self) -> Info {
        let mut info = self.info.clone();
        info.state = self.state();
        info.removed = matches!(info.state, WorktreeState::Removed | WorktreeState::Archived);
        info.kept_because.take_if(|_| info.state != WorktreeState::Kept);
        info
    }

    pub fn repo(&self) -> Option<Repo> {
        let (top, common_dir) = (self.info.path.clone(), self.parent.common_dir.clone());
        Some(Repo { top, git_dir: self.git_dir.clone()?, common_dir })
    }

    /// For a call that needs its files.
    pub fn require_usable(&self, run: &RunId) -> Result<()> {
        let path = self.info.path.display();
        let (problem, hint) = match self.state() {
            _ if self.archive.is_some() => {
                ("is archived", format!("Bring it back with `cwctl worktree restore {run}`."))
            }
            WorktreeState::Missing => (
                "was removed or moved by something else",
                format!("Put it back, or clear its record with `cwctl worktree remove {run}`."),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::WrongState, format!("the worktree {path} {problem}"), hint))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conflicts {
    pub paths: Vec<String>,
    /// The files as that merge left them.
    pub tree: Option<ObjectId>,
}

pub struct Worktree {
    pub record: Record,
    root: Root,
    store: Store,
    shared: Git,
    /// What the last loan began with, for as long as no borrower has changed a ref.
    last_loan: Option<lend::Terms>,
}

impl Worktree {
    pub fn open(root: &Root, id: &RunId, env: &Environment) -> Result<Self> {
        let (record, store) = (Record::load(root, id)?, Store(root.snapshots(id)));
        let shared = Git::new(record.parent.shared(), env)?;
        Ok(Self { record, root: root.clone(), store, shared, last_loan: None })
    }

    pub fn stop_git_on(&mut self, cancel: tokio_util::sync::CancellationToken) {
        self.shared = self.shared.clone().until(cancel);
    }

    pub fn save(&self) -> Result<()> {
        self.record.save(&self.root)
    }

    /// After a run: removes it if nothing was done there, and else records why it stays.
    /// `listing` is one with the ignored files, if that was read just now.
    /// `need` is a reason to keep it even so.
    pub fn settle(&mut self, listing: Option<&Listing>, need: Option<&str>) -> Result<()> {
        let is_ready = self.record.stage == Stage::Ready;
        let need = self.record.is_handed.then_some("its handoff works there").or(need);
        self.record.info.kept_because = loss::loss_as_listed(self, Proof::Untouched, listing)
            .or(need.filter(|_| is_ready).map(str::to_owned));
        match self.record.info.kept_because.is_some() || (self.record.is_guest && is_ready) {
            true => self.save(),
            false => remove::remove(self),
        }
    }

    fn enter(&mut self, stage: Stage) -> Result<()> {
        self.record.stage = stage;
        self.save()
    }

    /// In the worktree, with the store.
    pub fn git(&self) -> Result<Git> {
        let repo = self.record.repo().ok_or_else(|| {
            Error::new(ErrorKind::WrongState, "the worktree was never made", "Retry the run.")
        })?;
        self.store.open(&self.shared.at(repo))
    }

    /// What its changes are measured against.
    pub fn baseline(&self) -> Result<Snapshot> {
        self.store.load(BASELINE)?.map(|span| span.start).ok_or_else(|| {
            let problem = "the record of how the worktree began is gone";
            Error::new(ErrorKind::Io, problem, "Look at it with Git.")
        })
    }

    pub fn set_baseline(&self, git: &Git, baseline: &Snapshot) -> Result<()> {
        self.store.save(BASELINE, &Span::new(&git.repo, baseline, None))
    }

    fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.record.info.branch)
    }
}
