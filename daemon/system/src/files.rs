//! Private files that are replaced whole or not at all.

use super::faults::crash_point;
use cwctl_protocol::{Error, ErrorKind, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

/// The `formatVersion` of every stored record but the journal's.
pub const FORMAT_VERSION: u32 = 1;

/// Options for a file that only its owner can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Makes folders that only their owner can enter, with any parents that are missing.
pub fn private_folders() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700).recursive(true);
    builder
}

pub fn create_dirs(path: &Path) -> Result<()> {
    private_folders().create(path).map_err(|cause| Error::io("create the folder", path, &cause))
}

/// Creates the folder and any missing parents, and fails if it exists.
pub fn create_new_dir(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_dirs(parent)?;
    }
    let created = DirBuilder::new().mode(0o700).create(path);
    created.map_err(|cause| Error::io("create the folder", path, &cause))
}

/// Refuses a path where anything stands, even a dangling link. `what` is such as "the run folder".
pub fn require_absent(what: &str, path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::new(
            ErrorKind::Exists,
            format!("{what} {} already exists", path.display()),
            "Name a folder that does not exist yet, or name none and one is made for you.",
        )),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(Error::io(&format!("use {what}"), path, &cause)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Readers see the old file or the new one; a power cut may leave it empty.
    Atomic,
    /// On the disk, with its name, before the call returns.
    Synced,
}

/// Each path must have one writer at a time, since the temporary name is fixed. That way a crash
/// leaves at most one temporary file, which the next write takes over.
fn put(
    path: &Path,
    content: &[u8],
    move_in: impl FnOnce(&File, &Path) -> io::Result<()>,
) -> Result<File> {
    let temporary = path.with_added_extension("tmp");
    let write = || {
        let mut file = private().write(true).create(true).truncate(true).open(&temporary)?;
        crash_point();
        file.write_all(content)?;
        move_in(&file, &temporary)?;
        crash_point();
        Ok(file)
    };
    write().map_err(|cause| {
        let _ = fs::remove_file(&temporary);
        Error::io("write", path, &cause)
    })
}

pub fn replace(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let move_in = |file: &File, from: &Path| match durability {
        Durability::Atomic => swap_in(from, path),
        Durability::Synced => {
            sync_file(file)?;
            fs::rename(from, path)?;
            crash_point();
            sync_parent(path)
        }
    };
    put(path, content, move_in).map(drop)
}

/// Like a synced [`replace`], for content that may be too large to hold. The copy has the original's mode.
pub fn replace_with_copy(path: &Path, original: &Path) -> Result<()> {
    let temporary = path.with_added_extension("tmp");
    let copy = || {
        fs::copy(original, &temporary)?;
        sync_file(&File::open(&temporary)?)?;
        fs::rename(&temporary, path)
    };
    copy().map_err(|cause| Error::io("write", path, &cause))
}

/// A rename over a file has ext4 and btrfs write the new one out at once, and an exchange does not.
fn swap_in(from: &Path, to: &Path) -> io::Result<()> {
    let is_file = to.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    if is_file && renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE).is_ok() {
        return fs::remove_file(from);
    }
    fs::rename(from, to)
}

pub fn replace_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    replace(path, &pretty_json(value, path)?, durability)
}

/// Whether the file is just as [`replace_json`] would leave it.
pub fn holds_json(path: &Path, value: &impl Serialize) -> bool {
    fs::read(path).is_ok_and(|found| pretty_json(value, path).is_ok_and(|json| json == found))
}

/// A record that has no earlier version, and so can get its name before it is synced. That spares a
/// journalling file system one of two commits. A power cut before [`Self::sync`] may leave it empty.
pub struct Unsynced<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Unsynced<'a> {
    pub fn write(path: &'a Path, value: &impl Serialize) -> Result<Self> {
        let file = put(path, &pretty_json(value, path)?, |_, from| fs::rename(from, path))?;
        Ok(Self { path, file })
    }

    pub fn sync(self) -> Result<()> {
        let synced = sync_file(&self.file).and_then(|()| sync_parent(self.path));
        synced.map_err(|cause| Error::io("write", self.path, &cause))
    }
}

pub fn pretty_json(value: &impl Serialize, path: &Path) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(value)
        .map_err(|cause| Error::io("write", path, &cause.into()))?;
    json.push(b'\n');
    Ok(json)
}

pub fn sync_file(file: &File) -> io::Result<()> {
    crash_point();
    file.sync_data().inspect(|()| crash_point())
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all().inspect(|()| crash_point())
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove_all(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let remove_folder = || {
        fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        })
    };
    match if is_folder { remove_folder() } else { fs::remove_file(path) } {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", path, &cause))
        }
        _ => Ok(()),
    }
}

/// Some tools, such as Go, leave read-only folders.
fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for inner in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        make_writable(&inner.path());
    }
}

/// The files at or below `path`, sorted. Links are followed, and what cannot be read is left out.
pub fn files_below(path: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// A private folder in `parent` that goes when it is dropped.
pub fn scratch_dir(parent: &Path) -> Result<tempfile::TempDir> {
    let made =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent);
    made.map_err(|cause| Error::io("write in", parent, &cause))
}

/// Reads a stored record.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    parse_json(FORMAT_VERSION, &json, path)
}

/// `newest` is the latest format of such a record that this release knows.
pub fn parse_json<T: DeserializeOwned>(newest: u32, json: &[u8], path: &Path) -> Result<T> {
    require_format_up_to(newest, json, path)?;
    // As text, so that the program has one copy of each record's parser.
    let text = str::from_utf8(json).map_err(serde::de::Error::custom);
    text.and_then(serde_json::from_str).map_err(|cause| damaged(path, &cause))
}

pub fn damaged(path: &Path, cause: &serde_json::Error) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("{} is damaged: {cause}", path.display()),
        "Restore it from a backup.",
    )
}

/// A record from a later release must never be mistaken for a damaged one.
pub fn require_format_up_to(newest: u32, json: &[u8], path: &Path) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        format_version: u32,
    }
    let version = |json: &[u8]| serde_json::from_slice::<Versioned>(json).ok();
    // Most records open with it, and need not be parsed twice.
    let opening = json.split(|&byte| byte == b',').next().unwrap_or_default();
    match version(&[opening, b"}"].concat()).or_else(|| version(json)) {
        Some(Versioned { format_version }) if format_version > newest => Err(Error::invalid(
            format!(
                "{} has format version {format_version}, and this cwctld reads up to {newest}",
                path.display()
            ),
            "Upgrade cwctl.",
        )),
        _ => Ok(()),
    }
}
