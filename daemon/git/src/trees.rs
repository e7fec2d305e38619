//! Compares, edits and merges Git trees. No checkout is touched.

use super::{Git, git::failure, path_list, path_of, records};
use cwctl_protocol::{Error, ObjectId, Result};
use cwctl_system::both;
use std::{
    collections::BTreeSet,
    io::{self, Write},
    ops::ControlFlow,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub type Paths = BTreeSet<PathBuf>;

pub struct Difference {
    pub path: PathBuf,
    pub is_new: bool,
    pub is_gone: bool,
    /// Afterwards.
    pub mode: String,
    pub object: String,
    old_mode: String,
    pub old_object: String,
}

impl Difference {
    /// A line for `update-index -z --index-info`.
    pub fn index_line(&self) -> Vec<u8> {
        self.line(&self.mode, &self.object)
    }

    /// The line that takes the change back.
    pub fn old_index_line(&self) -> Vec<u8> {
        self.line(&self.old_mode, &self.old_object)
    }

    pub fn was_file(&self) -> bool {
        !self.is_new && self.old_mode != "160000"
    }

    /// The line that gives the path this mode and this object.
    pub fn line(&self, mode: &str, object: &str) -> Vec<u8> {
        index_line(mode, object, &self.path)
    }
}

/// A line for `update-index -z --index-info`.
pub fn index_line(mode: &str, object: &str, path: &Path) -> Vec<u8> {
    [format!("{mode} {object}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
}

pub fn differences(git: &Git, from: &ObjectId, to: &ObjectId) -> Result<Vec<Difference>> {
    matching_differences(git, from, to, &[])
}

/// Only those that `pathspecs` match, if there are any.
pub fn matching_differences(
    git: &Git,
    from: &ObjectId,
    to: &ObjectId,
    pathspecs: &[String],
) -> Result<Vec<Difference>> {
    if from == to {
        return Ok(Vec::new());
    }
    let call = git.call("diff-tree -r -z --raw --no-renames --no-abbrev --ignore-submodules=none");
    let output = call.args([from, to]).arg("--").args(pathspecs).lasting_bytes()?;
    let (mut fields, mut found) = (records(&output), Vec::new());
    while let Some((header, path)) = fields.next().zip(fields.next()) {
        let header = String::from_utf8_lossy(header);
        if let [old_mode, mode, old_object, object, change] =
            header.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
        {
            let (path, mode, object) =
                (path_of(path).to_owned(), mode.to_owned(), object.to_owned());
            found.push(Difference {
                path,
                is_new: change == "A",
                is_gone: change == "D",
                mode,
                object,
                old_mode: old_mode.to_owned(),
                old_object: old_object.to_owned(),
            });
        }
    }
    Ok(found)
}

pub fn changed_paths(git: &Git, from: &ObjectId, to: &ObjectId) -> Result<Paths> {
    Ok(differences(git, from, to)?.into_iter().map(|difference| difference.path).collect())
}

/// The content of a file in a tree.
pub fn file(git: &Git, tree: &ObjectId, path: &Path) -> Result<Vec<u8>> {
    let mut name = std::ffi::OsString::from(format!("{tree}:"));
    name.push(path);
    git.call("cat-file blob").arg(name).bytes()
}

/// The contents of many blobs, from one process. One that is missing is empty.
pub fn blobs(git: &Git, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
    let asked = String::from_iter(ids.iter().map(|id| format!("{id}\n")));
    let mut output = Vec::new();
    git.call("cat-file --batch=%(objectsize)").input(asked).stream(&mut |bytes| {
        output.extend_from_slice(bytes);
        Ok(ControlFlow::Continue(()))
    })?;
    let mut rest = &output[..];
    let mut next = || {
        let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest = after;
        let (content, after) =
            rest.split_at_checked(str::from_utf8(header).ok()?.trim().parse().ok()?)?;
        rest = after.get(1..)?;
        Some(content.to_vec())
    };
    Ok(ids.iter().map(|_| next().unwrap_or_default()).collect())
}

/// `tree`, with each `wanted` path as `source` has it or lacks it.
pub fn graft(
    git: &Git,
    tree: &ObjectId,
    source: &ObjectId,
    wanted: impl Fn(&Path) -> bool,
) -> Result<ObjectId> {
    let taken =
        differences(git, tree, source)?.into_iter().filter(|difference| wanted(&difference.path));
    edit(git, tree, taken.flat_map(|taken| taken.index_line()).collect())
}

/// `tree`, with each of `paths` as the checkout has it or lacks it.
pub(super) fn with_files_as_now(
    git: &Git,
    tree: Option<&ObjectId>,
    paths: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<ObjectId> {
    git.in_own_index(tree, |own| add_files_and_write(own, paths))
}

/// `own` has an index of its own. Returns its tree, once it has each of `paths` as the checkout does.
pub(super) fn add_files_and_write(
    own: &Git,
    paths: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<ObjectId> {
    own.call("update-index --add --remove --replace -z --stdin").input(path_list(paths)).run()?;
    own.call("write-tree --missing-ok").id()
}

/// `lines` are for `update-index -z --index-info`.
pub fn edit(git: &Git, tree: &ObjectId, lines: Vec<u8>) -> Result<ObjectId> {
    if lines.is_empty() {
        return Ok(tree.clone());
    }
    git.in_own_index(Some(tree), |git| {
        git.call("update-index -z --index-info").input(lines).run()?;
        git.call("write-tree --missing-ok").id()
    })
}

pub struct Merged {
    /// With conflict markers, if there are conflicts.
    pub tree: ObjectId,
    pub conflicts: Paths,
    /// The conflicts' stages, as lines for `update-index -z --index-info`.
    pub stages: Vec<u8>,
}

impl Merged {
    pub fn clean(tree: &ObjectId) -> Self {
        Self { tree: tree.clone(), conflicts: Paths::new(), stages: Vec::new() }
    }
}

pub fn merge_commits(git: &Git, ours: &ObjectId, theirs: &ObjectId) -> Result<Merged> {
    merge_commits_with(git, &[], ours, theirs)
}

fn merge_commits_with(
    git: &Git,
    options: &[&str],
    ours: &ObjectId,
    theirs: &ObjectId,
) -> Result<Merged> {
    // A guessed move of a whole folder is a conflict that names no file.
    let call = git.call("-c merge.directoryRenames=false merge-tree --write-tree -z --no-messages");
    let (finished, output) = call.args(options).args([ours, theirs]).collect(1)?;
    let mut fields = records(&output);
    let tree = fields.next().and_then(|id| ObjectId::parse(str::from_utf8(id).ok()?));
    let (mut conflicts, mut stages) = (Paths::new(), Vec::new());
    for stage in fields {
        conflicts
            .extend(stage.splitn(2, |&byte| byte == b'\t').nth(1).map(|path| path_of(path).into()));
        stages.extend([stage, b"\0"].concat());
    }
    match tree.filter(|_| (finished.code == Some(0)) == conflicts.is_empty()) {
        Some(tree) => Ok(Merged { tree, conflicts, stages }),
        None => Err(failure("merge-tree", &git.repo.top, &finished.stderr)),
    }
}

pub fn merge_trees(git: &Git, trees: [&ObjectId; 3]) -> Result<Merged> {
    merge_trees_with(git, &[], trees)
}

/// Git before 2.45 merges only commits, so the trees get throwaway ones in the store.
pub fn merge_trees_with(
    git: &Git,
    options: &[&str],
    [base, ours, theirs]: [&ObjectId; 3],
) -> Result<Merged> {
    let git = with_stand_in_identity(git.clone());
    let base = commit(&git, base, &[], "base")?;
    let (ours, theirs) =
        (commit(&git, ours, &[&base], "ours")?, commit(&git, theirs, &[&base], "theirs")?);
    merge_commits_with(&git, options, &ours, &theirs)
}

pub fn with_stand_in_identity(git: Git) -> Git {
    git.with_variable("GIT_AUTHOR_NAME", "cwctl")
        .with_variable("GIT_COMMITTER_NAME", "cwctl")
        .with_variable("GIT_AUTHOR_EMAIL", "cwctl@localhost")
        .with_variable("GIT_COMMITTER_EMAIL", "cwctl@localhost")
}

pub fn commit(
    git: &Git,
    tree: &ObjectId,
    parents: &[&ObjectId],
    message: &str,
) -> Result<ObjectId> {
    let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
    let call = git.call("commit-tree --no-gpg-sign").args(parents).arg(tree);
    call.input(format!("{}\n", message.trim_end())).id()
}

/// A commit that no branch gets. It has the same id each time that it is made.
pub fn trial_commit(
    git: &Git,
    tree: &ObjectId,
    parents: &[&ObjectId],
    message: &str,
) -> Result<ObjectId> {
    const DATE: &str = "2000-01-01T00:00:00Z";
    let git = with_stand_in_identity(git.clone()).with_variable("GIT_AUTHOR_DATE", DATE);
    commit(&git.with_variable("GIT_COMMITTER_DATE", DATE), tree, parents, message)
}

/// Copies from the store into the repository what `object` needs and no ref has yet.
pub fn publish(git: &Git, object: &ObjectId, known: &ObjectId) -> Result<()> {
    let failed = |cause| Error::io("write in", git.scratch(), &cause);
    let (reader, mut writer) = io::pipe().map_err(failed)?;
    let pack = move || {
        let call = git.call("pack-objects --quiet --revs --local --stdout --window=0");
        call.input(format!("{object}\n^{known}\n")).stream(&mut |bytes| match writer
            .write_all(bytes)
        {
            Ok(()) => Ok(ControlFlow::Continue(())),
            // The other Git has failed, and says why.
            Err(_) => Ok(ControlFlow::Break(())),
        })
    };
    let unpack = || git.without_store().call("unpack-objects -q").input_from(reader).run();
    let (packed, unpacked) = both(pack, unpack);
    packed.and(unpacked)
}
