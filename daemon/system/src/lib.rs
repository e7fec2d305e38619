//! What the daemon's crates need of the operating system: processes, sockets, files that survive a
//! crash, and files that stay within bounds. Linux and macOS differ only in the leaves of `process`.

pub mod capped_log;
pub mod digest;
pub mod eager;
pub mod faults;
pub mod files;
pub mod input;
pub mod lines;
pub mod logging;
pub mod names;
pub mod paths;
pub mod process;
pub mod reserve_space;
pub mod root;
pub mod socket;
pub mod staging;
pub mod threads;
pub mod usage;
pub mod utf8;

pub use threads::{blocking, both};
