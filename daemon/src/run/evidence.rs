//! What a reviewer should notice in a run's changes. Keeper and daemon both ask.

use crate::{
    checkout::{
        Git, changes,
        disentangle::{self, disentangle},
        snapshot::Snapshot,
        some_paths, trees,
    },
    run::state::request::Request,
    worktree::Conflicts,
};
use cwctl_protocol::{
    Error, Result,
    evidence::{Change, Changes},
    status::{Mode, Warning},
};
use std::path::{Component, Path, PathBuf};

/// A status is in the journal at each transition. `run.diff` has all files.
pub const LISTED_FILES: usize = 200;

pub fn abridged(mut changes: Changes) -> Changes {
    changes.files.truncate(LISTED_FILES);
    changes
}

/// Blocks. The files of a merge that are still as it left them, or still have markers, unstaged.
pub fn unresolved(git: &Git, end: &Snapshot, conflicts: &Conflicts) -> Result<Vec<String>> {
    let Some(merged) = conflicts.tree.as_ref().filter(|_| !end.unmerged.is_empty()) else {
        return Ok(Vec::new());
    };
    let (touched, marked) = (
        trees::changed_paths(git, merged, &end.tree)?,
        changes::with_conflict_markers(git, &end.tree, &end.unmerged)?,
    );
    Ok(end
        .unmerged
        .iter()
        .filter(|&it| marked.contains(it) || !touched.contains(Path::new(it)))
        .cloned()
        .collect())
}

/// Blocks.
pub fn warnings(
    git: &Git,
    request: &Request,
    [start, end]: [&Snapshot; 2],
    changes: &Changes,
    conflicts: &Conflicts,
) -> Result<Vec<Warning>> {
    let opaque = changes.files.iter().filter(|file| file.change == Change::Opaque);
    let mut left = unresolved(git, end, conflicts)?;
    left.extend(changes::with_conflict_markers(git, &end.tree, &conflicts.paths)?);
    left.sort_unstable();
    left.dedup();
    // Git counts a submodule's commit as one line.
    let may_have_links =
        request.worktree.is_some() && changes.files.iter().any(|it| it.added_lines == Some(1));
    let links =
        may_have_links.then(|| trees::differences(git, &start.tree, &end.tree)).transpose()?;
    let links = links.into_iter().flatten().filter(|it| it.mode == "160000");
    let is_over_dirt =
        request.mode == Mode::Write && start.dirty_paths > 0 && start.tree != end.tree;
    let entangled = is_over_dirt.then(|| disentangle(git, start, &end.tree).ok()).flatten();
    let found = [
        (
            "outside-owned-files",
            "files outside `ownedFiles` were changed",
            unowned(git, request, changes)?,
        ),
        ("conflict-unresolved", "conflicts are left in", left),
        (
            "submodule-moved",
            "the commit of a submodule may exist only in the worktree, so push it before you integrate",
            links.map(|it| it.path.to_string_lossy().into_owned()).collect(),
        ),
        (
            "not-in-diff",
            "other repositories or huge files were changed, which no diff, verdict or integration covers",
            opaque.map(|file| file.path.clone()).collect(),
        ),
    ];
    let found = found.into_iter().filter(|(_, _, paths)| !paths.is_empty());
    Ok(found
        .map(|(kind, what, paths)| Warning::new(kind, format!("{what}: {}", some_paths(paths))))
        .chain(entangled.and_then(|it| disentangle::warning(&it.entangled)))
        .collect())
}

fn unowned(git: &Git, request: &Request, changes: &Changes) -> Result<Vec<String>> {
    if request.owned_files.is_empty() {
        return Ok(Vec::new());
    }
    // `app/[id].ts` is as likely a name as a pattern.
    let forms = |glob| [format!(":(top,glob){glob}"), format!(":(top,literal){glob}")];
    let pathspecs: Vec<_> = request.owned_files.iter().flat_map(forms).collect();
    let owned = trees::matching_differences(git, &changes.base_tree, &changes.tree, &pathspecs)?;
    let owned: std::collections::HashSet<_> =
        owned.iter().map(|it| it.path.to_string_lossy()).collect();
    let files = changes.files.iter().filter(|file| file.change != Change::Opaque);
    Ok(files.filter(|file| !owned.contains(&*file.path)).map(|file| file.path.clone()).collect())
}

/// A glob of `ownedFiles`, from the top of the checkout in place of `cwd`.
pub fn anchor(glob: &str, cwd: &Path, top: &Path) -> Result<String> {
    let mut whole = PathBuf::new();
    for part in cwd.join(glob.trim()).components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    let problem = match whole.strip_prefix(top).map(Path::to_string_lossy) {
        _ if glob.starts_with('!') || (glob.contains('{') && glob.contains(',')) => {
            "uses `!` or `{a,b}`"
        }
        Ok(inside) if inside.is_empty() => return Ok("**".to_owned()),
        Ok(inside) => return Ok(inside.into_owned()),
        Err(_) => "lies outside the checkout",
    };
    Err(Error::invalid(
        format!("`{glob}` in `ownedFiles` {problem}"),
        "List files, folders or globs with `*`, `**`, `?` and `[…]`, from the worker's folder.",
    ))
}
