//! Packs of objects, which go from one machine's repository to another's.

use super::Git;
use cwctl_protocol::{Error, ObjectId, Result};
use cwctl_system::files;
use std::{fs::File, io::Write, ops::ControlFlow, path::Path};

/// A header and a checksum. Any object makes a pack longer than this, with either kind of hash.
const EMPTY_BYTES: u64 = 12 + 32;

/// Writes what `wanted` need, but for what the receiver has with the commits `known`. It writes no file
/// if those are all that is wanted.
pub fn write_if_lacking(
    git: &Git,
    wanted: &[ObjectId],
    known: &[ObjectId],
    path: &Path,
) -> Result<()> {
    if wanted.iter().all(|id| known.contains(id)) {
        return Ok(());
    }
    let lines = |ids: &[ObjectId]| String::from_iter(ids.iter().map(|id| format!("{id}\n")));
    let listed = git.call("cat-file --batch-check=%(objectname)%(objecttype)").input(lines(known));
    let mut revisions = lines(wanted);
    for commit in listed.text()?.lines().filter_map(|line| line.strip_suffix("commit")) {
        // Git compares a bare tree only with other trees.
        revisions += &format!("^{commit}\n^{commit}^{{tree}}\n");
    }
    let created = files::private().write(true).create(true).truncate(true).open(path);
    let mut pack = created.map_err(|cause| Error::io("write", path, &cause))?;
    let call = git.call("pack-objects --quiet --revs --stdout --delta-base-offset");
    call.input(revisions).stream(&mut |bytes| pack.write_all(bytes).map(ControlFlow::Continue))
}

/// How far the objects of a pack are believed.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// They are the user's own, whose history may have oddities that Git has since come to refuse.
    Users,
    /// Each must be well formed, and all that it refers to must be there.
    Workers,
}

/// Does nothing if there is no such file.
pub fn read(git: &Git, path: &Path, trust: Trust) -> Result<()> {
    if !path.metadata().is_ok_and(|file| file.len() > EMPTY_BYTES) {
        return Ok(());
    }
    let pack = File::open(path).map_err(|cause| Error::io("read", path, &cause))?;
    let strict = (trust == Trust::Workers).then_some("--strict");
    git.call("index-pack --stdin").args(strict).input_from(pack).run()
}
