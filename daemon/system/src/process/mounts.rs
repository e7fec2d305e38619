//! The one call on mounts that no crate wraps.
#![allow(unsafe_code)]

use nix::{NixPath, errno::Errno, libc};
use std::{io, path::Path};

/// Read-only holds for the mounts below `path` too. Writable holds for that one mount.
pub fn set_mount_read_only(path: &Path, is_read_only: bool) -> io::Result<()> {
    let (attr_set, attr_clr, flags) = match is_read_only {
        true => (libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE),
        false => (0, libc::MOUNT_ATTR_RDONLY, 0),
    };
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let status = path.with_nix_path(|path| {
        let (path, size) = (path.as_ptr(), size_of_val(&change));
        // SAFETY: both pointers outlive the call, which only reads them, and `size` is the struct's.
        unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                libc::AT_FDCWD,
                path,
                flags,
                &raw const change,
                size,
            )
        }
    })?;
    Ok(Errno::result(status).map(drop)?)
}
