//! How much disk is used, and how much is left.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

/// Links are not followed.
pub fn bytes_under(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    let inside =
        found.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    found.blocks() * 512 + inside.map(|entry| bytes_under(&entry.path())).sum::<u64>()
}

pub fn bytes_free(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
