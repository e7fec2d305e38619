//! Moves a branch by compare-and-swap, and its checkout with it. Uncommitted changes there stay.

use super::{
    Git, Repo,
    git::failure,
    integrate::{Committed, Work},
    listing::Listing,
    snapshot::{Budget, Snapshot},
    some_paths,
    trees::{self, Difference, Paths},
};
use crate::store::faults::crash_point;
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result};
use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

pub struct Landing<'a> {
    pub branch: &'a str,
    pub from: &'a ObjectId,
    pub to: &'a ObjectId,
    pub work: &'a Work<'a>,
    pub committed: &'a Committed,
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
    swap.commit().map(|()| true)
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
    require_clear(git, obstacles(top, &incoming, &dirty))?;
    if incoming.iter().any(|change| dirty.contains(&change.path)) {
        return merge_into_dirty(git, landing, &listing, &incoming);
    }
    let git = git.without_store();
    git.call("update-index --refresh").answer()?;
    git.call("read-tree -m -u").args([landing.from, landing.to]).run()
}

/// What stands where a new file is to go, or its folder. Git would overwrite it if it is ignored.
fn obstacles(top: &Path, incoming: &[Difference], dirty: &Paths) -> Paths {
    let leaving: Paths =
        incoming.iter().filter(|it| it.is_gone).map(|it| it.path.clone()).collect();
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
    std::fs::read_dir(top.join(folder)).into_iter().flatten().flatten().any(|entry| {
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

/// Some incoming files have uncommitted changes, as they do after `carry` or a run in place.
fn merge_into_dirty(
    git: &Git,
    landing: &Landing,
    listing: &Listing,
    incoming: &[Difference],
) -> Result<()> {
    let Landing { work, committed, .. } = landing;
    let present = Snapshot::of(git, listing, Budget::WORK, Some(work.start))?;
    let (from, to) = (git.tree_of(Some(landing.from))?, git.tree_of(Some(landing.to))?);
    let changed = |one, other| trees::changed_paths(git, one, other);
    let (since_start, since_end) =
        (changed(&work.start.tree, &present.tree)?, changed(&work.end.tree, &present.tree)?);
    let merged_since = changed(&committed.tree, &to)?;
    // It is the very file that the work built on.
    let is_superseded = |it: &Path| {
        committed.entangled.contains(it) && !since_start.contains(it) && !merged_since.contains(it)
    };
    // It is the very file that the work left.
    let is_done = |it: &Path| !since_end.contains(it) && !merged_since.contains(it);

    let merged = trees::merge_trees(git, [&from, &present.tree, &to])?;
    let mut in_the_way = merged.conflicts;
    in_the_way.retain(|path| !is_superseded(path) && !is_done(path));
    let incoming_paths: Paths = incoming.iter().map(|change| change.path.clone()).collect();
    for entry in listing.entries.iter().filter(|entry| incoming_paths.contains(&entry.path)) {
        let is_only_staged = entry.code != *b"??" && !entry.code.contains(&b'.');
        let is_opaque = present.opaque.contains_key(&*entry.path.to_string_lossy());
        if is_opaque || (is_only_staged && !is_done(&entry.path)) {
            in_the_way.insert(entry.path.clone());
        }
    }
    require_clear(git, in_the_way)?;
    let files = trees::graft(git, &merged.tree, &work.end.tree, is_superseded)?;
    let files = trees::graft(git, &files, &present.tree, is_done)?;

    git.in_own_index(Some(&present.tree), |own| {
        own.call("update-index --refresh").answer()?;
        own.call("read-tree -m -u --dry-run").args([&present.tree, &files]).run()?;
        let lines: Vec<u8> = incoming.iter().flat_map(Difference::index_line).collect();
        git.without_store().call("update-index -z --index-info").input(lines).run()?;
        own.call("read-tree -m -u").args([&present.tree, &files]).run()
    })?;
    git.without_store().call("update-index --refresh").answer().map(drop)
}
