//! Folders that appear, or go, whole or not at all.

use super::{files, names::random_letters, root::Root};
use cwctl_protocol::{Error, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

const PREFIX: &str = ".cwctl-staging-";

/// A hidden folder on the destination's file system, removed unless it is published.
pub struct Staging {
    path: PathBuf,
    dest: PathBuf,
    /// A link in the control root, by which the next daemon finds the folder after a crash.
    note: PathBuf,
}

impl Staging {
    pub fn for_dest(root: &Root, dest: &Path) -> Result<Self> {
        let letters = random_letters(12);
        let nearest = dest.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(dest);
        let path = nearest.join(format!("{PREFIX}{letters}"));
        let note = root.staging().join(letters);
        std::os::unix::fs::symlink(&path, &note)
            .map_err(|cause| Error::io("write", &note, &cause))?;
        let staging = Self { path, dest: dest.to_owned(), note };
        files::create_new_dir(&staging.path)?;
        Ok(staging)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// To another place in the same folder.
    pub fn redirect(&mut self, dest: &Path) {
        dest.clone_into(&mut self.dest);
    }

    /// Moves the folder into place, unless something stands there. Its files must be synced.
    pub fn publish(self) -> Result<()> {
        files::create_dirs(self.dest.parent().unwrap_or(&self.dest))?;
        let publish = || {
            fs::File::open(&self.path)?.sync_all()?;
            rename_new(&self.path, &self.dest)?;
            files::sync_parent(&self.dest)
        };
        publish().map_err(|cause| Error::io("create", &self.dest, &cause))
    }
}

fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::io::Errno;
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag. A plain rename can replace only an empty folder.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(from, to),
        renamed => Ok(renamed?),
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        discard(&self.note);
    }
}

/// Removes a folder of the control root, so that a crash never leaves half of it in its place.
pub fn discard_whole(root: &Root, folder: &Path) -> Result<()> {
    let doomed = root.staging().join(random_letters(12));
    fs::rename(folder, &doomed).map_err(|cause| Error::io("remove", folder, &cause))?;
    files::remove_all(&doomed)
}

/// Removes what an earlier daemon left half made or half removed.
pub fn discard_abandoned(root: &Root) {
    for note in fs::read_dir(root.staging()).into_iter().flatten().flatten() {
        discard(&note.path());
    }
}

fn discard(note: &Path) {
    let is_ours = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    };
    if let Some(folder) = fs::read_link(note).ok().filter(is_ours) {
        let _ = fs::remove_dir_all(folder);
    }
    let _ = files::remove_all(note);
}
