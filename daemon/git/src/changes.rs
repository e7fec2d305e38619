//! The way from one snapshot to another, for a reviewer.

use super::{Git, fingerprint, records, snapshot::Snapshot, trees};
use cwctl_protocol::{
    ObjectId, Result, build,
    evidence::{Change, ChangedFile, Changes, Commit},
    text::excerpt,
};
use cwctl_system::both;
use std::{collections::HashSet, ops::ControlFlow};

const LISTED_COMMITS: usize = 20;

/// Has Git answer now what [`between`] and [`with_new_markers`] will ask about these trees, so
/// that they find it remembered.
pub fn look_ahead(git: &Git, from: &ObjectId, to: &ObjectId) {
    if from != to {
        let _ = both(|| changed_files(git, from, to), || with_new_markers(git, [from, to]));
    }
}

/// With every file. `git` has no checkout.
pub fn between(git: &Git, start: &Snapshot, end: &Snapshot) -> Result<Changes> {
    let mut files = changed_files(git, &start.tree, &end.tree)?;
    let listed: HashSet<_> = files.iter().map(|file| file.path.clone()).collect();
    let opaque = fingerprint::differing(&start.opaque, &end.opaque);
    let unlisted = opaque.into_iter().filter(|&path| !listed.contains(path));
    files.extend(
        unlisted.map(|name| build!(ChangedFile { path: name.clone(), change: Change::Opaque })),
    );
    let (commits, commit_count) = commits(git, start.head.as_ref(), end.head.as_ref())?;
    Ok(build!(Changes {
        base_tree: start.tree.clone(),
        tree: end.tree.clone(),
        head: end.head.clone(),
        commits,
        commit_count,
        added_lines: files.iter().filter_map(|file| file.added_lines).sum(),
        deleted_lines: files.iter().filter_map(|file| file.deleted_lines).sum(),
        file_count: files.len(),
        files,
        ignored_files: end.new_ignored.clone(),
    }))
}

pub(super) fn changed_files(git: &Git, from: &ObjectId, to: &ObjectId) -> Result<Vec<ChangedFile>> {
    let differences = trees::differences(git, from, to)?;
    if differences.is_empty() {
        return Ok(Vec::new());
    }
    let call = git.call("diff-tree -r -z --numstat --no-renames --ignore-submodules=none");
    let counts = call.args([from, to]).lasting_bytes()?;
    let files = differences.into_iter().zip(records(&counts)).map(|(difference, counts)| {
        let counts = String::from_utf8_lossy(counts);
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        build!(ChangedFile {
            path: difference.path.to_string_lossy().into_owned(),
            change: match (difference.is_new, difference.is_gone) {
                (true, _) => Change::Added,
                (_, true) => Change::Deleted,
                _ => Change::Modified,
            },
            added_lines: counts.next().flatten(),
            deleted_lines: counts.next().flatten(),
        })
    });
    Ok(files.collect())
}

fn commits(
    git: &Git,
    from: Option<&ObjectId>,
    to: Option<&ObjectId>,
) -> Result<(Vec<Commit>, usize)> {
    let Some(to) = to.filter(|&to| Some(to) != from) else { return Ok((Vec::new(), 0)) };
    let call = git.call("rev-list --no-commit-header --encoding=UTF-8 --format=%H%x20%s");
    let lines = call.arg(to).args(from.map(|from| format!("^{from}"))).arg("--").lasting_bytes()?;
    let lines = String::from_utf8_lossy(&lines);
    let listed = lines.lines().take(LISTED_COMMITS).filter_map(|line| {
        let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
        Some(build!(Commit { id: ObjectId::parse(id)?, subject: excerpt(subject, 200) }))
    });
    Ok((listed.collect(), lines.lines().count()))
}

/// What a diff shows.
#[derive(Clone)]
pub struct Shown {
    /// The commits from one to another, each with its own patch. They come first.
    pub commits: Option<[ObjectId; 2]>,
    pub trees: [ObjectId; 2],
}

/// Up to `limit` bytes of the patch from `offset` on, and whether there is more.
pub fn patch(git: &Git, shown: &Shown, offset: usize, limit: usize) -> Result<(Vec<u8>, bool)> {
    let (mut page, mut to_skip) = (Vec::new(), offset);
    let mut take = |bytes: &[u8]| {
        let skipped = to_skip.min(bytes.len());
        to_skip -= skipped;
        page.extend_from_slice(&bytes[skipped..]);
        Ok(if page.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    let diff = || {
        git.call(
            "diff-tree -r -p -M --no-color --no-ext-diff --no-textconv --ignore-submodules=none",
        )
    };
    if let Some([base, head]) = &shown.commits {
        let call = git.call("rev-list --reverse --topo-order").arg(head).arg(format!("^{base}"));
        let each = diff().args(["--stdin", "--always", "--pretty", "--diff-merges=first-parent"]);
        each.input(call.arg("--").bytes()?).stream(&mut take)?;
        if shown.trees[0] != shown.trees[1] {
            let _ = take(b"\nuncommitted\n\n");
        }
    }
    diff().args(&shown.trees).stream(&mut take)?;
    let has_more = page.len() > limit;
    if has_more {
        page.truncate(limit);
        let whole_lines = memchr::memrchr(b'\n', &page).map(|end| end + 1);
        page.truncate(whole_lines.unwrap_or(cwctl_system::utf8::whole_characters(&page)));
    }
    Ok((page, has_more))
}

/// Those of `paths` that hold a conflict marker in `tree`.
pub fn with_conflict_markers(git: &Git, tree: &ObjectId, paths: &[String]) -> Result<Vec<String>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let call = git.call("--literal-pathspecs grep --no-color -l -z -E").arg("^(<{7}|>{7}) ");
    let (_, found) = call.arg(tree).arg("--").args(paths).answer()?;
    let names = records(&found).filter_map(|name| name.get(tree.as_str().len() + 1..));
    Ok(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}

/// The files that got a conflict marker on the way from one tree to the other.
pub fn with_new_markers(git: &Git, [from, to]: [&ObjectId; 2]) -> Result<Vec<String>> {
    let call = git.call("diff-tree -r -z -M --name-only --diff-filter=d -G").arg("^(<{7}|>{7}) ");
    let touched = call.args([from, to]).lasting_bytes()?;
    let names = records(&touched).map(|name| String::from_utf8_lossy(name).into_owned());
    with_conflict_markers(git, to, &names.take(1000).collect::<Vec<_>>())
}
