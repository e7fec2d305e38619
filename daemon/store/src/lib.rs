//! Makes the core's decisions durable.
//!
//! The journal is the one commit point. Records that are over move to the archive, so that start-up
//! reads only what is live. All of it goes through a [`Disk`], which the simulation replaces.

mod archive;
mod damage;
mod disk;
mod events;
mod journal;
mod ledger;
mod line;
mod migrate;
mod replay;

pub use archive::Archive;
pub use damage::{Damage, damage_notes};
pub use disk::{Disk, DiskFile, RealDisk};
pub use events::{oldest_cursor, read_events};
pub use ledger::{Ledger, Rejection};

/// The `formatVersion` of the journal's lines and of archived jobs.
pub const JOURNAL_FORMAT: u32 = 2;
