//! Where the daemon is found. Both ends must agree on this, which makes it the one module of this
//! crate that touches the system.

use crate::{Error, ErrorKind, Result};
use std::{
    env, fs, io,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{self, Path, PathBuf},
};

/// Names the control root, in place of the user's state directory.
pub const ROOT_VARIABLE: &str = "CWCTL_ROOT";

/// The shortest `sun_path` among the supported systems, less its NUL.
pub const SOCKET_PATH_BYTES: usize = 103;

/// `$CWCTL_ROOT`, else `cwctl` in the user's state directory.
pub fn control_root() -> Result<PathBuf> {
    if let Some(root) = env::var_os(ROOT_VARIABLE).filter(|root| !root.is_empty()) {
        // The daemon has no HOME, and the user database may be across a network.
        let home = Path::new(&root).starts_with("~").then(env::home_dir).flatten();
        let root = crate::input::expand_home(Path::new(&root), home.as_deref());
        return path::absolute(&root).map_err(|cause| Error::io("resolve", &root, &cause));
    }
    let user = directories::BaseDirs::new()
        .ok_or_else(|| Error::invalid("this user has no home folder", "Set HOME or CWCTL_ROOT."))?;
    Ok(user.state_dir().unwrap_or(user.data_local_dir()).join("cwctl"))
}

pub fn socket(root: &Path) -> PathBuf {
    root.join("cwctld.sock")
}

/// The daemon holds this for as long as it lives.
pub fn lock(root: &Path) -> PathBuf {
    root.join("daemon.lock")
}

/// This file exists from a deliberate stop until the next start.
pub fn stopped_marker(root: &Path) -> PathBuf {
    root.join("stopped")
}

/// Refuses a control root that anyone but the user `uid` could enter.
pub fn check_private(root: &Path, uid: u32) -> Result<()> {
    let found =
        fs::metadata(root).map_err(|cause| Error::io("use the control root", root, &cause))?;
    let shown = root.display();
    let quoted = format!("'{}'", shown.to_string().replace('\'', r"'\''"));
    let (problem, fix) = if !found.is_dir() {
        ("is not a folder".to_owned(), "Move it away".to_owned())
    } else if found.uid() != uid {
        (
            format!("belongs to user {}, not to you (user {uid})", found.uid()),
            format!("Run `chown -R {uid} {quoted}`"),
        )
    } else if found.mode() & 0o077 != 0 {
        (
            format!("has mode {:04o}, which is wider than 0700", found.mode() & 0o777),
            format!("Run `chmod 700 {quoted}`"),
        )
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::UnsafeRoot,
        format!("the control root {shown} {problem}"),
        format!("{fix}, or set CWCTL_ROOT to another folder."),
    ))
}

/// A connection that does not block, to a socket whose path may be of any length.
pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    let stream = with_short_path(socket, |short| UnixStream::connect(short))?;
    stream.set_nonblocking(true)?;
    Ok(stream)
}

/// Calls `bind_or_connect` with a name for `socket` that fits the system's limit on socket paths.
pub fn with_short_path<T>(
    socket: &Path,
    bind_or_connect: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(folder), Some(name)) if socket.as_os_str().len() > SOCKET_PATH_BYTES => {
            let (alias, _keep_alive) = short_alias(folder)?;
            bind_or_connect(&alias.join(name))
        }
        _ => bind_or_connect(socket),
    }
}

#[cfg(target_os = "linux")]
fn short_alias(folder: &Path) -> io::Result<(PathBuf, fs::File)> {
    use std::os::fd::AsRawFd;
    let folder = fs::File::open(folder)?;
    Ok((format!("/proc/self/fd/{}", folder.as_raw_fd()).into(), folder))
}

#[cfg(not(target_os = "linux"))]
fn short_alias(folder: &Path) -> io::Result<(PathBuf, tempfile::TempDir)> {
    let scratch = tempfile::tempdir_in("/tmp")?;
    let alias = scratch.path().join("root");
    std::os::unix::fs::symlink(folder, &alias)?;
    Ok((alias, scratch))
}
