//! Turns a folder with holes in it into a list of whole paths, for sandboxes that know no holes.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The entries that together cover `folder`, but for the `holes` in it and the folders that lead to
/// them. A link is left out, since it stands for whatever it points to.
pub fn all_but(folder: &Path, holes: &[&Path]) -> Vec<PathBuf> {
    if holes.contains(&folder) {
        return Vec::new();
    }
    if !holes.iter().any(|hole| hole.starts_with(folder)) {
        return vec![folder.to_owned()];
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| all_but(&entry.path(), holes)).collect()
}
