//! Opens the paths that callers name. `what` is such as "the plan".

use cwctl_protocol::{Error, Result, input};
use nix::libc::O_NONBLOCK;
use serde::de::DeserializeOwned;
use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

/// The daemon's own folder means nothing to a caller, so paths on the socket are absolute.
pub fn require_absolute(what: &str, path: &Path) -> Result<()> {
    if path.is_absolute() {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{what} `{}` is not an absolute path", path.display()),
        "Give the whole path, starting with /.",
    ))
}

/// Paths are stored and sent as JSON strings.
pub fn utf8_path(path: PathBuf) -> Result<PathBuf> {
    match path.to_str() {
        Some(_) => Ok(path),
        None => Err(Error::invalid(
            format!("the path {} is not UTF-8", path.display()),
            "Rename it, or use another.",
        )),
    }
}

/// Opens a regular file. A pipe would block a thread for ever, and is refused.
pub fn open(what: &str, path: &Path) -> Result<File> {
    require_absolute(what, path)?;
    let failed = |cause| Error::io(&format!("read {what}"), path, &cause);
    let file = File::options().read(true).custom_flags(O_NONBLOCK).open(path).map_err(failed)?;
    if !file.metadata().map_err(failed)?.is_file() {
        return Err(Error::invalid(
            format!("{what} {} is not a regular file", path.display()),
            "Name a file, not a folder or a pipe.",
        ));
    }
    Ok(file)
}

pub fn read(what: &str, path: &Path) -> Result<Vec<u8>> {
    input::read_bounded(open(what, path)?, what, path)
}

pub fn read_text(what: &str, path: &Path) -> Result<String> {
    input::decode(&read(what, path)?).map_err(|error| error.at(path.display()))
}

pub fn read_json<T: DeserializeOwned>(what: &str, path: &Path) -> Result<T> {
    input::parse_object(&read_text(what, path)?).map_err(|error| error.at(path.display()))
}

/// The canonical path of an existing folder.
pub fn folder(what: &str, path: &Path) -> Result<PathBuf> {
    require_absolute(what, path)?;
    let found =
        path.canonicalize().map_err(|cause| Error::io(&format!("use {what}"), path, &cause))?;
    if !found.is_dir() {
        return Err(Error::invalid(
            format!("{what} {} is not a folder", path.display()),
            "Name an existing folder.",
        ));
    }
    utf8_path(found)
}

/// The one name of a path that need not exist yet: canonical as far as it does.
pub fn settle(what: &str, path: &Path) -> Result<PathBuf> {
    require_absolute(what, path)?;
    let settled = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    utf8_path(settled.unwrap_or_else(|| path.to_owned()))
}
