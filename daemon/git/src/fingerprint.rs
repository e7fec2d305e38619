//! Tells whether files have changed, without reading them.

use cwctl_protocol::Sha256;
use cwctl_system::digest::Hashing;
use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

/// By path from the top of a checkout.
pub type Fingerprints = BTreeMap<String, Sha256>;

/// Of a file, or of all files below a folder. None if there is no file at all.
pub fn of(path: &Path) -> Option<Sha256> {
    let (mut hashing, mut pending) = (Hashing::new(io::sink()), vec![path.to_owned()]);
    while let Some(next) = pending.pop() {
        let Ok(found) = next.symlink_metadata() else { continue };
        if let Some(inside) = found.is_dir().then(|| fs::read_dir(&next).ok()).flatten() {
            let mut inside: Vec<_> = inside.flatten().map(|entry| entry.path()).collect();
            // Even `git status` rewrites a repository's index.
            if inside.contains(&next.join("HEAD")) {
                inside.retain(|path| !path.ends_with("index"));
            }
            inside.sort_unstable();
            pending.extend(inside);
            continue;
        }
        // Not the change time, which also moves when a package store links the file elsewhere.
        let marks = (found.ino(), found.mode(), found.size(), found.mtime(), found.mtime_nsec());
        let _ = hashing.write_all(next.as_os_str().as_bytes()).and(write!(hashing, "\0{marks:?}"));
    }
    (hashing.mark.bytes > 0).then(|| hashing.digest())
}

/// The paths that only one has, or that differ.
pub fn differing<'a>(one: &'a Fingerprints, other: &'a Fingerprints) -> Vec<&'a String> {
    let changed = one.iter().filter(|&(path, print)| other.get(path) != Some(print));
    changed
        .map(|(path, _)| path)
        .chain(other.keys().filter(|&path| !one.contains_key(path)))
        .collect()
}
