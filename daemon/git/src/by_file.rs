//! The difference between two trees, one file at a time. `git` has no checkout.

use super::{Git, path_of, records};
use cwctl_protocol::{ObjectId, Result};
use std::{ffi::OsString, ops::ControlFlow, path::PathBuf};

const SUBMODULE: &str = "160000";

/// Each pair is before and after.
pub struct FileChange {
    /// They differ if the file was renamed.
    pub paths: [PathBuf; 2],
    /// `000000` where there is no file.
    pub modes: [String; 2],
    pub objects: [String; 2],
    /// Added and deleted. None for a binary file.
    pub lines: Option<[u64; 2]>,
}

impl FileChange {
    pub fn is_submodule(&self) -> bool {
        self.modes.iter().any(|mode| mode == SUBMODULE)
    }
}

pub fn list(git: &Git, trees: [&ObjectId; 2]) -> Result<Vec<FileChange>> {
    let call = git.call("diff-tree -r -z -M --raw --numstat --no-abbrev --ignore-submodules=none");
    let output = call.args(trees).bytes()?;
    let (mut fields, mut found) = (records(&output).peekable(), Vec::new());
    while let Some(header) = fields.next_if(|field| field.starts_with(b":")) {
        let header = String::from_utf8_lossy(&header[1..]);
        let mut words = header.split(' ').map(str::to_owned);
        let mut pair = || [(); 2].map(|()| words.next().unwrap_or_default());
        let (modes, objects, [status, _]) = (pair(), pair(), pair());
        let mut path = || path_of(fields.next().unwrap_or_default()).to_owned();
        let old = path();
        let new = if status.starts_with('R') { path() } else { old.clone() };
        found.push(FileChange { paths: [old, new], modes, objects, lines: None });
    }
    for file in &mut found {
        let counts = String::from_utf8_lossy(fields.next().unwrap_or_default());
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        file.lines = counts.next().flatten().zip(counts.next().flatten()).map(Into::into);
        if file.paths[0] != file.paths[1] {
            fields.nth(1);
        }
    }
    Ok(found)
}

/// With `context` lines around each change. None if it is longer than `limit` bytes.
pub fn patch(
    git: &Git,
    trees: [&ObjectId; 2],
    paths: &[PathBuf; 2],
    context: usize,
    limit: usize,
) -> Result<Option<Vec<u8>>> {
    let mut pathspecs = Vec::new();
    for path in paths {
        let spec = |parts: [&str; 2]| {
            OsString::from_iter([parts[0].as_ref(), path.as_os_str(), parts[1].as_ref()])
        };
        pathspecs.push(spec([":(literal)", ""]));
        // A folder may have taken the file's place.
        if !paths.iter().any(|other| other != path && other.starts_with(path)) {
            pathspecs.push(spec([":(literal,exclude)", "/"]));
        }
    }
    let mut patch = Vec::new();
    let call = git.call("diff-tree -r -p -M --no-color --no-ext-diff --no-textconv");
    call.arg(format!("-U{context}")).args(trees).arg("--").args(pathspecs).stream(
        &mut |bytes: &[u8]| {
            patch.extend_from_slice(bytes);
            Ok(if patch.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        },
    )?;
    Ok(Some(patch).filter(|patch| patch.len() <= limit))
}
