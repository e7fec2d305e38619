//! A little disk space that is set aside, so that a user can still stop runs and remove worktrees when
//! the disk is full.

use crate::{files, root::Root, usage::bytes_free};
use rustix::fs::{FallocateFlags, fallocate};
use std::{fs, path::PathBuf};

/// A runaway writer may take a piece as soon as it is given up, so there are several.
const PIECES: u64 = 3;
const PIECE_BYTES: u64 = 128 << 10;

fn pieces(root: &Root) -> impl Iterator<Item = PathBuf> {
    (0..PIECES).map(|number| root.path().join(format!("reserve-{number}")))
}

/// Sets aside what is missing, if there is room to spare.
pub fn refill(root: &Root) {
    for piece in pieces(root).filter(|piece| !piece.exists()) {
        if bytes_free(root.path()).is_some_and(|free| free > 2 * PIECES * PIECE_BYTES)
            && let Ok(file) = files::private().write(true).create_new(true).open(&piece)
        {
            let _ = fallocate(&file, FallocateFlags::empty(), 0, PIECE_BYTES);
        }
    }
}

/// The use of the reserve by one call. What it has used is set aside again afterwards.
pub struct Relief<'a> {
    root: &'a Root,
    is_needed: bool,
}

impl<'a> Relief<'a> {
    /// Gives up one piece if the disk is full.
    pub fn begin(root: &'a Root) -> Self {
        let mut relief = Self { root, is_needed: false };
        relief.release_if_full();
        relief
    }

    pub fn release_if_full(&mut self) {
        if bytes_free(self.root.path()).is_some_and(|free| free < PIECE_BYTES) {
            self.is_needed = true;
            let _ = pieces(self.root).find(|piece| fs::remove_file(piece).is_ok());
        }
    }

    /// Whether the disk was found full, and a piece is left to give up.
    pub fn has_more(&self) -> bool {
        self.is_needed && pieces(self.root).any(|piece| piece.exists())
    }
}

impl Drop for Relief<'_> {
    fn drop(&mut self) {
        refill(self.root);
    }
}
