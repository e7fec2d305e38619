//! Finds programs.

use cwctl_protocol::Environment;
use std::{
    ffi::OsStr,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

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

/// The binary that a shell would run for a bare `name`, if there is no doubt of that. With its path,
/// a process is started without the cost of a fork. Scripts and relative folders are left to `execvp`.
pub fn binary_on_path(env: &Environment, name: &OsStr) -> Option<PathBuf> {
    let name = name.to_str().filter(|name| !name.contains('/'))?;
    let is_plain = env.get("PATH")?.to_str()?.split(':').all(|folder| folder.starts_with('/'));
    let (path, mut magic) = (on_path(env, name).filter(|_| is_plain)?, [0; 4]);
    File::open(&path).ok()?.read_exact(&mut magic).ok()?;
    (magic == *b"\x7fELF").then_some(path)
}
