//! The folder that a worker works in, and what Git says of it. All of this blocks.

pub mod branch;
pub mod by_file;
pub mod changes;
pub mod config;
pub mod discarded;
pub mod disentangle;
pub mod fingerprint;
pub mod found;
pub mod hooks;
pub mod ignored;
pub mod integrate;
pub mod land;
pub mod listing;
pub mod pack;
pub mod private;
pub mod snapshot;
pub mod store;
pub mod trees;
pub mod work;

pub mod committer;
mod git;
mod line_endings;
mod lost_files;
mod memo;
mod newly_ignored;
mod ref_files;
mod repo;
mod top;
mod update;

pub use git::{Git, redirects_git};
pub use repo::Repo;
pub use top::{checkout_around, is_top};

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// A path as Git printed it, which need not be UTF-8.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The records of output that was asked for with `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Paths as `-z --stdin` takes them.
pub fn path_list(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend_from_slice(path.as_ref().as_os_str().as_bytes());
        list.push(0);
    }
    list
}

/// A few of the paths, for a message.
pub fn some_paths(paths: impl IntoIterator<Item: AsRef<Path>>) -> String {
    let shown = paths.into_iter().map(|path| path.as_ref().to_string_lossy().into_owned());
    cwctl_protocol::text::some_of(shown, 20)
}
