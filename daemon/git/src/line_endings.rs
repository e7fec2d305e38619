//! Under `text=auto` a snapshot has a file with LF, though the user has saved it with CRLF. Such a file
//! must get its own line endings back when it is written from a snapshot.

use super::{
    Git, path_of, records,
    trees::{self, Paths},
};
use cwctl_protocol::{ObjectId, Result};
use std::{fs::File, io::Read, path::Path};

/// A first line that ends later than this is taken to end with LF.
const FIRST_LINE_BYTES: u64 = 4 << 10;

/// Those of `paths` that have CRLF in the checkout, and LF in `tree`.
pub fn with_crlf_normalised(
    git: &Git,
    tree: &ObjectId,
    paths: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<Paths> {
    let paths = paths.into_iter().map(|path| path.as_ref().to_owned());
    let suspects =
        Paths::from_iter(paths.filter(|path| begins_with_crlf(&git.repo.top.join(path))));
    if suspects.is_empty() {
        return Ok(suspects);
    }
    let only_suspects =
        trees::graft(git, &git.tree_of(None)?, tree, |path| suspects.contains(path))?;
    let listed =
        git.in_own_index(Some(&only_suspects), |own| own.call("ls-files -z --eol").bytes())?;
    let normalised = records(&listed).filter(|record| record.starts_with(b"i/lf    w/crlf "));
    let names = normalised.filter_map(|record| record.splitn(2, |&byte| byte == b'\t').nth(1));
    Ok(names.map(|name| path_of(name).to_owned()).collect())
}

fn begins_with_crlf(file: &Path) -> bool {
    let mut start = Vec::new();
    file.symlink_metadata().is_ok_and(|found| found.is_file())
        && File::open(file)
            .and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start))
            .is_ok()
        && memchr::memmem::find(&start, b"\r\n").is_some()
}
