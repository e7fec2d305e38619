//! Lets the runtime wait on a descriptor that it has no type for.
#![allow(unsafe_code)]

use std::{io, os::fd::OwnedFd};
use tokio::io::{Interest, unix::AsyncFd};

pub fn watch(descriptor: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}
