//! Private listening sockets.

use cwctl_protocol::{Error, Result, endpoint};
use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::Path,
};

/// Replaces whatever is at `path`, so the caller must hold the lock that goes with it.
pub fn listen(path: &Path) -> Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listen = || {
        let listener = endpoint::with_short_path(path, |short| UnixListener::bind(short))?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    listen().map_err(|cause| Error::io("listen on", path, &cause))
}
