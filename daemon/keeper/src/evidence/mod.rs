//! What a reviewer should notice in a run's changes. Keeper and daemon both ask.

pub mod check_inputs;
pub mod test_files;

use crate::spec::RunSpec;
use cwctl_git::{
    Git, changes,
    disentangle::{self, entangled_paths},
    snapshot::Snapshot,
    some_paths, trees,
    work::Work,
};
use cwctl_protocol::{
    Error, Result,
    evidence::{Change, Changes},
    status::{Mode, Warning, WarningKind},
};
use cwctl_worktree::Conflicts;
use std::{
    collections::HashSet,
    path::{Component, Path, PathBuf},
};

/// A status is in the journal at each transition. `run.diff` has all files.
pub const LISTED_FILES: usize = 200;

pub fn abridged(mut changes: Changes) -> Changes {
    changes.files.truncate(LISTED_FILES);
    changes.ignored_files.truncate(LISTED_FILES);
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
        .filter(|&path| marked.contains(path) || !touched.contains(Path::new(path)))
        .cloned()
        .collect())
}

/// Blocks.
pub fn warnings(
    git: &Git,
    spec: &RunSpec,
    [start, end]: [&Snapshot; 2],
    changes: &Changes,
    conflicts: &Conflicts,
) -> Result<Vec<Warning>> {
    let opaque = changes.files.iter().filter(|file| file.change == Change::Opaque);
    let mut left = unresolved(git, end, conflicts)?;
    left.extend(changes::with_conflict_markers(
        git,
        &end.tree,
        &[&conflicts.paths[..], &spec.conflicts_in_base].concat(),
    )?);
    let writes = spec.mode == Mode::Write && changes.file_count > 0;
    if writes {
        left.extend(changes::with_new_markers(git, [&start.tree, &end.tree])?);
    }
    left.sort_unstable();
    left.dedup();
    // Git counts a submodule's commit as one line.
    let may_have_links =
        spec.worktree.is_some() && changes.files.iter().any(|file| file.added_lines == Some(1));
    let links =
        may_have_links.then(|| trees::differences(git, &start.tree, &end.tree)).transpose()?;
    let links = links.into_iter().flatten().filter(|file| file.mode == "160000");
    let is_over_dirt = spec.mode == Mode::Write && start.dirty_paths > 0 && start.tree != end.tree;
    let entangled = is_over_dirt.then(|| entangled_paths(git, start, &end.tree).ok()).flatten();
    // In a hold, the user is the one who commits.
    let is_writer_in_place =
        spec.mode == Mode::Write && spec.worktree.is_none() && spec.slot().is_some();
    let committed = match is_writer_in_place && start.dirty_paths > 0 {
        true => Work { start, end }.dirty_files_committed(git)?,
        false => trees::Paths::new(),
    };
    let folder = spec.cwd.strip_prefix(spec.top()).unwrap_or(Path::new(""));
    let check = spec.check.as_ref().filter(|_| writes);
    let check_inputs = check.map(|check| check_inputs::of_check(git, check, folder, changes));
    let mut exposed = end.withheld.clone();
    exposed.retain(|path| start.withheld.binary_search(path).is_err());
    let found = [
        (
            WarningKind::CheckChanged,
            "it changed what its check runs",
            unless_listed(git, spec, changes, check_inputs.unwrap_or_default())?,
        ),
        (
            WarningKind::TestDeleted,
            "it deleted or emptied tests",
            test_files::deleted(git, changes),
        ),
        (
            WarningKind::TestChanged,
            "it changed the failing tests that it was to make pass",
            unless_listed(git, spec, changes, test_files::edited(&spec.failing_tests, changes))?,
        ),
        (
            WarningKind::NewIgnoredFiles,
            "it made files that Git ignores, which will not land, though its check may need them",
            end.new_ignored.clone(),
        ),
        (
            WarningKind::IgnoredLeftOut,
            "it staged or stopped ignoring files that were ignored when it began, and they are left out of its work",
            exposed,
        ),
        (
            WarningKind::OutsideOwnedFiles,
            "files outside `ownedFiles` were changed",
            unowned(git, spec, changes)?,
        ),
        (
            WarningKind::UncommittedCommitted,
            "it committed files that had uncommitted changes of yours when it began",
            committed.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
        ),
        (WarningKind::ConflictUnresolved, "conflicts are left in", left),
        (
            WarningKind::SubmoduleMoved,
            "the commit of a submodule may exist only in the worktree, so push it before you integrate",
            links.map(|link| link.path.to_string_lossy().into_owned()).collect(),
        ),
        (
            WarningKind::NotInDiff,
            "other repositories or huge files were changed, which no diff, verdict or integration covers",
            opaque.map(|file| file.path.clone()).collect(),
        ),
    ];
    let found = found.into_iter().filter_map(|(kind, what, paths)| about(kind, what, paths));
    let entangled = entangled.map(|paths| &paths - &committed);
    Ok(found.chain(entangled.and_then(|paths| disentangle::warning(&paths))).collect())
}

/// None if there is no path to warn of.
pub fn about(kind: WarningKind, what: &str, paths: Vec<String>) -> Option<Warning> {
    (!paths.is_empty()).then(|| Warning::new(kind, format!("{what}: {}", some_paths(paths))))
}

fn unowned(git: &Git, spec: &RunSpec, changes: &Changes) -> Result<Vec<String>> {
    if spec.owned_files.is_empty() {
        return Ok(Vec::new());
    }
    let files = changes.files.iter().filter(|file| file.change != Change::Opaque);
    unmatched(git, spec.owned_files.iter(), changes, files.map(|file| file.path.clone()).collect())
}

/// Those of the changed `paths` that `ownedFiles` does not list. To own all files is to list none.
pub fn unless_listed(
    git: &Git,
    spec: &RunSpec,
    changes: &Changes,
    paths: Vec<String>,
) -> Result<Vec<String>> {
    let names_something =
        |glob: &&String| glob.contains(|character| character != '*' && character != '/');
    unmatched(git, spec.owned_files.iter().filter(names_something), changes, paths)
}

fn unmatched<'a>(
    git: &Git,
    globs: impl Iterator<Item = &'a String>,
    changes: &Changes,
    mut paths: Vec<String>,
) -> Result<Vec<String>> {
    // `app/[id].ts` is as likely a name as a pattern.
    let forms = |glob| [format!(":(top,glob){glob}"), format!(":(top,literal){glob}")];
    let pathspecs: Vec<_> = globs.flat_map(forms).collect();
    if !paths.is_empty() && !pathspecs.is_empty() {
        let matched =
            trees::matching_differences(git, &changes.base_tree, &changes.tree, &pathspecs)?;
        let matched: HashSet<_> = matched.iter().map(|file| file.path.to_string_lossy()).collect();
        paths.retain(|path| !matched.contains(&**path));
    }
    Ok(paths)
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
