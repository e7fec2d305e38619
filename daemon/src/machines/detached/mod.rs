//! A board that was handed to another machine's own daemon, so that this machine may sleep.
//!
//! That daemon has the board as any of its own, on a stand-in for the user's checkout. This one keeps
//! only a record of where it is. It passes calls on, and lands the finished work.

mod finish;
mod forward;
mod hand_over;

pub use forward::{Forwarded, forward};
pub use hand_over::{Handover, hand_over, require_detachable};

use cwctl_core::job::Job;
use cwctl_protocol::{Error, ErrorKind, Result, build, plan::DetachedPlan};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detached {
    format_version: u32,
    /// As the other daemon has named it.
    pub id: String,
    pub machine: String,
    /// The keys by which the far side finds its project and its files.
    project: String,
    pub key: String,
    /// As it was drafted here. It was never opened.
    job: Job,
    /// It is finished or cleared.
    is_over: bool,
}

fn folder(root: &Root) -> PathBuf {
    root.machines().join("boards")
}

impl Detached {
    fn file(&self, root: &Root) -> PathBuf {
        folder(root).join(format!("{}.json", self.key))
    }

    fn save(&self, root: &Root) -> Result<()> {
        files::create_dirs(&folder(root))?;
        files::replace_json(&self.file(root), self, Durability::Synced)
    }
}

/// Blocks. The newest first.
fn boards(root: &Root) -> Vec<Detached> {
    let files = files::files_below(&folder(root)).into_iter();
    let records = files.filter(|file| file.extension().is_some_and(|ending| ending == "json"));
    let mut boards: Vec<Detached> =
        records.filter_map(|file| files::read_json(&file).ok()).collect();
    boards.sort_by_key(|board| std::cmp::Reverse(board.job.created_at));
    boards
}

/// Blocks.
pub fn open_boards(root: &Root) -> Vec<Detached> {
    boards(root).into_iter().filter(|board| !board.is_over).collect()
}

/// Blocks.
pub fn detached_plans(root: &Root) -> Vec<DetachedPlan> {
    let describe = |board: Detached| build!(DetachedPlan { id: board.id, machine: board.machine });
    open_boards(root).into_iter().map(describe).collect()
}

/// Blocks.
pub fn forget_boards_on(root: &Root, machine: &str) -> Result<()> {
    let mut there = boards(root).into_iter().filter(|board| board.machine == machine);
    there.try_for_each(|board| files::remove_all(&board.file(root)))
}

/// Blocks. Refuses a second board on a plan that another machine is carrying out.
pub fn require_no_twin(root: &Root, job: &Job) -> Result<()> {
    match open_boards(root).iter().find(|board| board.job.checkpoint.id == job.checkpoint.id) {
        Some(Detached { id, machine, .. }) => Err(Error::new(
            ErrorKind::Exists,
            format!("the board {id} on {machine} is carrying this plan out"),
            format!(
                "See `cwctl plan status {id}`. To start afresh, first `cwctl plan stop {id}` and `cwctl plan clear {id}`."
            ),
        )),
        None => Ok(()),
    }
}
