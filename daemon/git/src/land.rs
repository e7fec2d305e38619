//! Moves a branch by compare-and-swap, and its checkout with it. Uncommitted changes there stay.

use super::{
    Git, Repo,
    discarded::Discarded,
    git::failure,
    line_endings::with_crlf_normalised,
    listing::Listing,
    snapshot::{Budget, Snapshot},
    some_paths,
    trees::{self, Difference, Paths},
    update::{Update, differing_files},
    work::{Reviewed, Work},
};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result};
use cwctl_system::{
    faults::crash_point,
    files::{self, Durability},
};
use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

pub struct Landing<'a> {
    pub branch: &'a str,
    pub from: &'a ObjectId,
    pub to: &'a ObjectId,
    pub work: Work<'a>,
    pub reviewed: &'a Reviewed,
    /// For work that was done in a worktree, on copies of the user's uncommitted files: where to record
    /// what its versions of them discard. Without this, such files stay as the user has them.
    pub discarded_file: Option<&'a Path>,
}

/// False, with nothing changed, if the branch is no longer at `from` or in `checkout`.
pub fn land(git: &Git, landing: &Landing, checkout: Option<&Path>) -> Result<bool> {
    let git = checkout.map_or(Ok(git.clone()), |top| Repo::at(top).map(|repo| git.at(repo)))?;
    let swap = match Swap::prepare(&git, landing) {
        Err(_) if git.branch_tip(landing.branch)?.as_ref() != Some(landing.from) => {
            return Ok(false);
        }
        prepared => prepared?,
    };
    if git.checkout_of(landing.branch)?.filter(|top| top.exists()).as_deref() != checkout {
        return Ok(false);
    }
    // The files go first. After a crash here they look staged, and the next try finds them right.
    checkout.map(|_| update_checkout(&git, landing)).transpose()?;
    crash_point();
    let hint = "Fix what Git complains of. The same command then finishes it.";
    swap.commit().map(|()| true).map_err(|error| error.with_hint(hint))
}

/// A ref update that holds Git's lock on the ref. Git aborts it when this process lets go, or dies.
struct Swap {
    git: Option<Child>,
    top: PathBuf,
}

impl Swap {
    fn prepare(git: &Git, Landing { branch, from, to, .. }: &Landing) -> Result<Self> {
        let git = git.without_store();
        let mut command = git.call("update-ref --stdin -m").arg("cwctl: integrate").command;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let top = git.repo.top.clone();
        let child = command.process_group(0).spawn();
        let child = child.map_err(|cause| failure("update-ref", &top, &cause.to_string()))?;
        let mut swap = Self { git: Some(child), top };
        swap.order(
            &format!("start\nupdate refs/heads/{branch} {to} {from}\nprepare"),
            "prepare: ok",
        )?;
        Ok(swap)
    }

    fn commit(mut self) -> Result<()> {
        self.order("commit", "commit: ok")
    }

    fn order(&mut self, lines: &str, confirmation: &str) -> Result<()> {
        let mut converse = || {
            let git = self.git.as_mut()?;
            writeln!(git.stdin.as_mut()?, "{lines}").ok()?;
            let replies = BufReader::new(git.stdout.as_mut()?).lines();
            replies.map_while(io::Result::ok).find(|reply| reply == confirmation)
        };
        if converse().is_some() {
            return Ok(());
        }
        let said = self.git.take().and_then(|git| git.wait_with_output().ok());
        let said = said.map(|output| output.stderr).unwrap_or_default();
        Err(failure("update-ref", &self.top, &String::from_utf8_lossy(&said)))
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.git.take().map(|mut git| git.wait());
    }
}

fn update_checkout(git: &Git, landing: &Landing) -> Result<()> {
    let (listing, top) = (Listing::read(git)?, &git.repo.top);
    let has_unmerged = listing.entries.iter().any(|entry| entry.is_unmerged);
    if let Some(operation) = git.repo.operation().or(has_unmerged.then_some("a merge")) {
        let problem = format!("{} is in the middle of {operation}", top.display());
        return Err(Error::new(ErrorKind::WrongState, problem, "Finish or abort that first."));
    }
    let incoming = trees::differences(git, landing.from, landing.to)?;
    let dirty: Paths = listing.entries.iter().map(|entry| entry.path.clone()).collect();
    require_clear(git, unless_updated(git, obstacles(top, &incoming, &dirty), &incoming)?)?;
    let CheckoutFiles { present, files, discarded } =
        match incoming.iter().any(|change| dirty.contains(&change.path)) {
            true => merge_into_dirty(git, landing, &listing, &incoming)?,
            false => CheckoutFiles {
                present: landing.from.clone(),
                files: landing.to.clone(),
                discarded: None,
            },
        };
    let changes = trees::differences(git, &present, &files)?;
    // `git status` does not show an edit to a file that is marked `assume-unchanged`.
    let replaced = changes.iter().filter(|change| change.was_file());
    let edited = differing_files(git, replaced.flat_map(Difference::old_index_line).collect())?;
    require_clear(git, unless_updated(git, edited, &changes)?)?;

    let real = git.without_store();
    let mut lines: Vec<u8> = incoming.iter().flat_map(Difference::index_line).collect();
    lines.extend(staged_renames(git, landing, &listing, &incoming)?);
    let update_index = || real.call("update-index -z --index-info").input(lines).run();
    let merged = changes.iter().map(|change| &change.path).filter(|&path| dirty.contains(path));
    let with_crlf = with_crlf_normalised(git, &present, merged)?;
    let record = landing.discarded_file.zip(discarded);
    if let Some((file, discarded)) = &record {
        files::replace_json(file, discarded, Durability::Synced)?;
    }
    let updated = Update::stage(git, changes, &files, &with_crlf)
        .and_then(|update| update.apply(update_index));
    updated.map_err(|error| {
        let _ = record.map(|(file, _)| fs::remove_file(file));
        let hint = format!("Nothing was changed. {}", error.hint);
        error.with_hint(hint)
    })?;
    // The checkout is right without these two, and the user's next Git command would do the same.
    let _ = real.call("update-index --refresh").answer();
    if git.repo.git_dir.join("info/sparse-checkout").exists() {
        let _ = real.call("sparse-checkout reapply").run();
    }
    Ok(())
}

/// Lines for the index that keep a rename staged, where the incoming change has followed the file to
/// its new name. Without them, the user's next commit would have both names, and lack that change.
fn staged_renames(
    git: &Git,
    landing: &Landing,
    listing: &Listing,
    incoming: &[Difference],
) -> Result<Vec<u8>> {
    let is_gone =
        HashMap::<_, _>::from_iter(incoming.iter().map(|file| (&file.path, file.is_gone)));
    let halves = Vec::from_iter(listing.entries.iter().filter(|entry| {
        matches!((entry.code[0], is_gone.get(&entry.path)), (b'D', Some(false)) | (b'A', None))
    }));
    if !b"AD".iter().all(|&code| halves.iter().any(|entry| entry.code[0] == code)) {
        return Ok(Vec::new());
    }
    let (from, to) = (git.tree_of(Some(landing.from))?, git.tree_of(Some(landing.to))?);
    let lines = halves.iter().filter_map(|entry| entry.staged_line()).flatten().collect();
    let merged = trees::merge_trees(git, [&from, &trees::edit(git, &from, lines)?, &to])?;
    if !merged.conflicts.is_empty() {
        // A conflict in a deleted file is no rename's, and the merge of the files has weighed it.
        let new_names =
            halves.iter().filter(|entry| entry.code[0] == b'A').map(|it| it.path.clone());
        return require_clear(git, &merged.conflicts & &new_names.collect()).map(|()| Vec::new());
    }
    // The user's index may name only objects of their own repository.
    trees::publish(git, &merged.tree, &to)?;
    Ok(trees::differences(git, &to, &merged.tree)?
        .iter()
        .flat_map(Difference::index_line)
        .collect())
}

/// Leaves out the files that an update which was cut off has put in place already.
fn unless_updated(git: &Git, in_the_way: Paths, changes: &[Difference]) -> Result<Paths> {
    let is_file = |path: &Path| {
        git.repo.top.join(path).symlink_metadata().is_ok_and(|metadata| !metadata.is_dir())
    };
    let written = changes.iter().filter(|change| {
        !change.is_gone && in_the_way.contains(&change.path) && is_file(&change.path)
    });
    let differing =
        differing_files(git, written.clone().flat_map(Difference::index_line).collect())?;
    let updated: Paths = written
        .map(|written| written.path.clone())
        .filter(|path| !differing.contains(path))
        .collect();
    Ok(&in_the_way - &updated)
}

/// What stands where a new file is to go, or its folder. Git would overwrite it if it is ignored.
fn obstacles(top: &Path, incoming: &[Difference], dirty: &Paths) -> Paths {
    let leaving: Paths =
        incoming.iter().filter(|file| file.is_gone).map(|file| file.path.clone()).collect();
    let is_in_the_way = |path: &Path, wanted: &Path| match top.join(path).symlink_metadata() {
        Ok(found) if found.is_dir() => path == wanted && holds_other(top, path, &leaving),
        Ok(_) => !(leaving.contains(path) || (path == wanted && dirty.contains(path))),
        Err(_) => false,
    };
    let new = incoming.iter().filter(|change| change.is_new).map(|change| &change.path);
    let found = new.filter_map(|new| new.ancestors().find(|path| is_in_the_way(path, new)));
    found.map(Into::into).collect()
}

fn holds_other(top: &Path, folder: &Path, known: &Paths) -> bool {
    fs::read_dir(top.join(folder)).into_iter().flatten().flatten().any(|entry| {
        let path = folder.join(entry.file_name());
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => holds_other(top, &path, known),
            false => !known.contains(&path),
        }
    })
}

fn require_clear(git: &Git, in_the_way: Paths) -> Result<()> {
    if in_the_way.is_empty() {
        return Ok(());
    }
    let (top, files) = (git.repo.top.display(), some_paths(&in_the_way));
    Err(Error::new(
        ErrorKind::Conflict,
        format!("uncommitted files in {top} are in the way: {files}"),
        "Nothing was changed. Commit, stash or move them, then try again.",
    ))
}

struct CheckoutFiles {
    /// The tree of the files as they are.
    present: ObjectId,
    /// The tree of the files as they are to be.
    files: ObjectId,
    discarded: Option<Discarded>,
}

/// Some incoming files have uncommitted changes, as they do after `carry` or a run in place.
fn merge_into_dirty(
    git: &Git,
    landing: &Landing,
    listing: &Listing,
    incoming: &[Difference],
) -> Result<CheckoutFiles> {
    let Landing { work, reviewed, .. } = landing;
    let present = Snapshot::of(git, listing, Budget::WORK, Some(work.start))?;
    let (from, to) = (git.tree_of(Some(landing.from))?, git.tree_of(Some(landing.to))?);
    let changed = |one, other| trees::changed_paths(git, one, other);
    let (since_start, since_end) =
        (changed(&work.start.tree, &present.tree)?, changed(&work.end.tree, &present.tree)?);
    let merged_since = changed(&reviewed.tree, &to)?;
    // It is the very file that the work built on.
    let is_superseded = |path: &Path| {
        reviewed.entangled.contains(path)
            && !since_start.contains(path)
            && !merged_since.contains(path)
    };
    // It is the very file that the work left.
    let is_done = |path: &Path| !since_end.contains(path) && !merged_since.contains(path);

    let merged = trees::merge_trees(git, [&from, &present.tree, &to])?;
    let mut in_the_way = merged.conflicts;
    in_the_way.retain(|path| !is_superseded(path) && !is_done(path));
    let incoming: HashMap<_, _> = incoming.iter().map(|file| (&file.path, &*file.object)).collect();
    // What `git mv` has staged under the new name is committed under the old one.
    let uncommitted = trees::differences(git, &from, &present.tree)?;
    let committed = HashSet::<_>::from_iter(uncommitted.iter().map(|file| &*file.old_object));
    for entry in listing.entries.iter().filter(|entry| incoming.contains_key(&entry.path)) {
        let is_kept =
            entry.staged.as_ref().map(ObjectId::as_str).is_some_and(|object| {
                object == incoming[&entry.path] || committed.contains(object)
            });
        let is_only_staged = entry.code != *b"??" && !entry.code.contains(&b'.') && !is_kept;
        let is_opaque = present.opaque.contains_key(&*entry.path.to_string_lossy());
        if is_opaque || (is_only_staged && !is_done(&entry.path)) {
            in_the_way.insert(entry.path.clone());
        }
    }
    require_clear(git, in_the_way)?;
    // After a run in place, a file is as the run found it only because the user has put it back.
    let winner = if landing.discarded_file.is_some() { &work.end.tree } else { &present.tree };
    let files = trees::graft(git, &merged.tree, winner, is_superseded)?;
    let files = trees::graft(git, &files, &present.tree, is_done)?;
    let replaced = reviewed.entangled.iter().filter(|path| is_superseded(path)).cloned().collect();
    let discarded = Discarded::by_update(git, [&from, &present.tree, &files], &replaced)?;
    Ok(CheckoutFiles { present: present.tree, files, discarded })
}

/// A branch under rebase is checked out nowhere, and the rebase's end would undo the merge.
pub fn require_no_rebase(repo: &Repo, branch: &str) -> Result<()> {
    let git_dirs = repo.linked_git_dirs().chain([repo.common_dir.clone()]);
    let notes =
        git_dirs.flat_map(|dir| ["rebase-merge", "rebase-apply"].map(|name| dir.join(name)));
    let mut names = notes.filter_map(|note| fs::read_to_string(note.join("head-name")).ok());
    if names.any(|name| name.trim_end().strip_prefix("refs/heads/") == Some(branch)) {
        let problem = format!("`{branch}` is being rebased");
        return Err(Error::new(ErrorKind::WrongState, problem, "Finish or abort that first."));
    }
    Ok(())
}
