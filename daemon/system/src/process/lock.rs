//! Liveness as a held lock: the kernel frees it when its holder dies, however that happens.

use crate::files;
use cwctl_protocol::{Error, Result};
use std::{
    fs::{File, TryLockError},
    path::Path,
};

/// The lock, unless another holds it. It lasts until every copy of the descriptor is closed.
pub fn try_take(path: &Path) -> Result<Option<File>> {
    let failed = |cause| Error::io("lock", path, &cause);
    let file = files::private().read(true).write(true).create(true).open(path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}

/// Blocks until nobody holds the lock. It is unlocked outright, since a child that is being started
/// may have a copy of the descriptor for a moment.
pub fn await_release(path: &Path) -> Result<()> {
    match File::open(path).and_then(|file| file.lock_shared().and_then(|()| file.unlock())) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io("lock", path, &cause))
        }
        _ => Ok(()),
    }
}
