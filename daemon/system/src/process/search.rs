//! Finds programs.

use cwctl_protocol::Environment;
use std::path::{Path, PathBuf};

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}

/// Relative folders are passed over: they would run whatever a checkout ships under that name.
pub fn on_path(env: &Environment, name: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(env.get("PATH")?).filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.to_str().is_some() && is_executable(path))
}
