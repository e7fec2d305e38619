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
    let mut hashing = Hashing::new(io::sink());
    let mut pending = vec![(path.to_owned(), path.symlink_metadata())];
    let mut line = Vec::new();
    while let Some((next, found)) = pending.pop() {
        let Ok(found) = found else { continue };
        if let Some(inside) = found.is_dir().then(|| fs::read_dir(&next).ok()).flatten() {
            let inside = inside.flatten().map(|entry| (entry.file_name(), entry.metadata()));
            let mut inside = Vec::from_iter(inside);
            // Even `git status` rewrites a repository's index.
            if inside.iter().any(|(name, _)| name == "HEAD") {
                inside.retain(|(name, _)| name != "index");
            }
            inside.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
            pending.extend(inside.into_iter().map(|(name, found)| (next.join(name), found)));
            continue;
        }
        // Not the change time, which also moves when a package store links the file elsewhere.
        let marks = (found.ino(), found.mode(), found.size(), found.mtime(), found.mtime_nsec());
        next.as_os_str().as_bytes().clone_into(&mut line);
        let _ = write!(line, "\0{marks:?}").and_then(|()| hashing.write_all(&line));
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
