//! Takes out of a piece of work what was already uncommitted when it began.

use super::{
    Git,
    snapshot::Snapshot,
    some_paths,
    trees::{self, Difference, Paths},
};
use cwctl_protocol::{
    Error, ObjectId, Result,
    status::{Warning, WarningKind},
};
use cwctl_system::files;
use std::{collections::HashSet, fs, path::Path};

pub struct Disentangled {
    /// The tree of the start's HEAD, with only the work done to it.
    pub tree: ObjectId,
    /// The files where the work builds on uncommitted lines, which had to stay with it.
    pub entangled: Paths,
}

/// What [`disentangle`] would give as `entangled`, at a fraction of its cost: a merge writes a copy of
/// each file that has a conflict.
pub fn entangled_paths(git: &Git, start: &Snapshot, end: &ObjectId) -> Result<Paths> {
    let Some(base) = Base::of(git, start, end)? else { return Ok(Paths::new()) };
    let sides = [&start.tree, &base.to_merge, end];
    git.keeping_no_objects(|git| Ok(trees::merge_trees(git, sides)?.conflicts))
}

pub fn disentangle(git: &Git, start: &Snapshot, end: &ObjectId) -> Result<Disentangled> {
    let Some(Base { committed, deleted, to_merge }) = Base::of(git, start, end)? else {
        return Ok(Disentangled { tree: end.clone(), entangled: Paths::new() });
    };
    let Disentangled { tree, entangled } = merge_work(git, to_merge, start, end)?;
    Ok(Disentangled {
        tree: trees::graft(git, &tree, &committed, |path| deleted.contains(path))?,
        entangled,
    })
}

/// The tree of the start's HEAD, onto which the work is moved.
struct Base {
    committed: ObjectId,
    deleted: Paths,
    /// `committed` without the `deleted` files.
    to_merge: ObjectId,
}

impl Base {
    /// None if nothing was uncommitted at the start.
    fn of(git: &Git, start: &Snapshot, end: &ObjectId) -> Result<Option<Self>> {
        let committed = git.tree_of(start.head.as_ref())?;
        if committed == start.tree {
            return Ok(None);
        }
        let deleted = deleted_by_user(git, [&committed, &start.tree, end])?;
        let to_merge = trees::graft(git, &committed, &start.tree, |path| deleted.contains(path))?;
        Ok(Some(Self { committed, deleted, to_merge }))
    }
}

/// The committed files that were gone at the start, and whose place the work has not taken. They stay
/// out of the merge, or Git would follow the user's uncommitted rename backwards, and put the work
/// into a file that it never had.
fn deleted_by_user(git: &Git, [base, start, end]: [&ObjectId; 3]) -> Result<Paths> {
    let mut deleted = trees::differences(git, base, start)?;
    let own = trees::changed_paths(git, start, end)?;
    let own_folders = HashSet::<_>::from_iter(own.iter().flat_map(|path| path.ancestors()));
    deleted.retain(|file| {
        let is_taken = own_folders.contains(file.path.as_path())
            || file.path.ancestors().any(|path| own.contains(path));
        file.is_gone && !is_taken
    });
    Ok(deleted.into_iter().map(|file| file.path).collect())
}

fn merge_work(git: &Git, base: ObjectId, start: &Snapshot, end: &ObjectId) -> Result<Disentangled> {
    let merged = trees::merge_trees(git, [&start.tree, &base, end])?;
    let entangled = merged.conflicts;
    let whole = trees::graft(git, &merged.tree, end, |path| entangled.contains(path))?;
    let mut files = trees::differences(git, &base, &whole)?;
    files.retain(|file| {
        !file.is_new && file.mode.starts_with("100") && entangled.contains(&file.path)
    });
    if files.is_empty() {
        return Ok(Disentangled { tree: whole, entangled });
    }
    let sides = [&start.tree, &base, end];
    let tree = match trees::merge_trees_with(git, &["--strategy-option=theirs"], sides) {
        Ok(resolved) => {
            let paths =
                &Paths::from_iter(files.into_iter().map(|file| file.path)) - &resolved.conflicts;
            trees::graft(git, &whole, &resolved.tree, |path| paths.contains(path))?
        }
        // Git before 2.43 lacks that option, and needs five processes for each file.
        Err(_) => {
            let merge = |file: Difference| {
                // A binary file cannot be merged, and goes whole.
                let blob = merge_lines(git, &file.path, [&base, &start.tree, end]).ok()?;
                Some(file.line(&file.mode, blob.as_str()))
            };
            trees::edit(git, &whole, files.into_iter().filter_map(merge).flatten().collect())?
        }
    };
    Ok(Disentangled { tree, entangled })
}

/// Where the two sides touch the same lines, the last tree's win.
fn merge_lines(git: &Git, path: &Path, trees: [&ObjectId; 3]) -> Result<ObjectId> {
    let scratch = files::scratch_dir(git.scratch())?;
    let copies = ["ours", "base", "theirs"].map(|name| scratch.path().join(name));
    for (tree, copy) in trees.into_iter().zip(&copies) {
        let content = trees::file(git, tree, path)?;
        fs::write(copy, content).map_err(|cause| Error::io("write", copy, &cause))?;
    }
    git.call("merge-file --theirs").args(&copies).run()?;
    git.call("hash-object -w --no-filters").arg(&copies[0]).id()
}

pub fn warning(entangled: &Paths) -> Option<Warning> {
    let message = format!(
        "the work changes lines or new files that were uncommitted when it began, \
         and integrating it commits whatever it has kept of them: {}",
        some_paths(entangled)
    );
    (!entangled.is_empty()).then(|| Warning::new(WarningKind::CarriedIncluded, message))
}
