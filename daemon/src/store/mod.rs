//! Files that survive a crash, and files that stay within bounds.

pub mod capped_log;
pub mod digest;
pub mod eager;
pub mod faults;
pub mod files;
pub mod input;
pub mod journal;
pub mod lines;
pub mod names;
pub mod paths;
pub mod root;
pub mod staging;
pub mod usage;
pub mod utf8;

/// The `formatVersion` of everything stored.
pub const FORMAT_VERSION: u32 = 1;
