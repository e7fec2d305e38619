//! Decides in which files a change has discarded the user's uncommitted work, and not built on it.

use super::{
    Git,
    changes::changed_files,
    trees::{self, Difference, Paths},
};
use cwctl_protocol::{ObjectId, Result};
use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

/// So many edited files are held in memory at a time.
const COMPARED_AT_ONCE: usize = 64;

/// To edit a few of the user's lines is to build on them. To drop most of them is to discard them.
/// No diff shows an ignored file, so there any line counts.
pub fn lost_files(
    git: &Git,
    [head, found, left]: [&ObjectId; 3],
    dirty: &Paths,
    ignored: &Paths,
) -> Result<Paths> {
    if dirty.is_empty() && ignored.is_empty() {
        return Ok(Paths::new());
    }
    let (changes, uncommitted) =
        (trees::differences(git, found, left)?, trees::differences(git, head, left)?);
    let committed: HashMap<_, _> =
        uncommitted.iter().map(|change| (&change.path, &*change.old_object)).collect();
    // To put a file back where it is committed is to undo the user's own move.
    let is_new_place = |change: &&Difference| change.is_new && committed.contains_key(&change.path);
    let moved: HashSet<_> =
        changes.iter().filter(is_new_place).map(|change| &change.object).collect();
    let (mut lost, mut edited) = (Paths::new(), Vec::new());
    for change in changes
        .iter()
        .filter(|change| dirty.contains(&change.path) || ignored.contains(&change.path))
    {
        match committed.get(&change.path) {
            _ if change.is_gone => {
                lost.extend((!moved.contains(&change.old_object)).then(|| change.path.clone()))
            }
            None => drop(lost.insert(change.path.clone())),
            Some(_) if change.is_new => {}
            Some(&committed) => {
                edited.push((&change.path, [committed, &*change.old_object, &*change.object]))
            }
        }
    }
    if !edited.is_empty() {
        // Git counts these lines for the run's changes anyway, and the count spares reading the files.
        let counted = changed_files(&git.without_checkout(), found, left)?;
        let only_added = counted.iter().filter(|file| file.deleted_lines == Some(0));
        let only_added = HashSet::<_>::from_iter(only_added.map(|file| Path::new(&file.path)));
        edited.retain(|(path, _)| !only_added.contains(path.as_path()));
    }
    for files in edited.chunks(COMPARED_AT_ONCE) {
        let contents = trees::blobs(git, &Vec::from_iter(files.iter().flat_map(|(_, ids)| *ids)))?;
        for ((path, _), [head, found, left]) in files.iter().zip(contents.as_chunks().0) {
            let (users, kept) = (&lines(found) - &lines(head), lines(left));
            let dropped = users.difference(&kept).count();
            let is_lost = match ignored.contains(*path) {
                true => dropped > 0 && !found.contains(&0),
                false => dropped * 2 > users.len(),
            };
            lost.extend(is_lost.then(|| path.to_path_buf()));
        }
    }
    Ok(lost)
}

fn lines(text: &[u8]) -> HashSet<&[u8]> {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).collect()
}
