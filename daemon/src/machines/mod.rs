//! Runs on other machines, over SSH and under Slurm.
//!
//! The `near` side is this daemon, which owns the run. For each run it starts `cwctld far` on the other
//! machine, and the two talk in the messages of `wire`. The `far` side unpacks a `parcel`, starts an
//! ordinary keeper, and relays what that says. It decides nothing, and no daemon runs there.
//!
//! Between runs a worktree's work is on the near side, so diffs, verdicts and integrations need no link.
//! A board that is `detached` is the one exception: the other machine's own daemon has all of it.

pub mod detached;
pub mod far;
pub mod near;
pub mod parcel;
pub mod pool;
mod project;
pub mod ssh;
pub mod wire;

use cwctl_protocol::Result;
use cwctl_system::{
    files::{self, Durability},
    names::random_letters,
    root::Root,
};
use std::{
    fs,
    sync::{Mutex, PoisonError},
};

/// The letters by which other machines know a control root. They are made when first asked for.
fn identity(root: &Root) -> Result<String> {
    static MAKING: Mutex<()> = Mutex::new(());
    let _making = MAKING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Ok(known) = fs::read_to_string(root.identity()) {
        return Ok(known);
    }
    let letters = random_letters(12);
    files::create_dirs(&root.machines())?;
    files::replace(&root.identity(), letters.as_bytes(), Durability::Synced)?;
    Ok(letters)
}

/// The name of the folder in which a machine keeps what it has of this control root.
fn guest_name(root: &Root, machine: &str) -> Result<String> {
    Ok(format!("{}-{machine}", identity(root)?))
}
