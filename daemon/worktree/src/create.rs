//! Makes the worktree that was reserved, or makes a removed one again.

use super::{Stage, Worktree, include, loss, reserve::numbered};
use cwctl_git::{
    Repo, branch, ignored, is_top,
    listing::Listing,
    snapshot::{Budget, Snapshot},
};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, status::Warning};
use cwctl_system::{both, faults::crash_point, files, root::Root, threads::result_of};
use jiff::Timestamp;
use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{UtimensatFlags, utimensat},
        time::TimeSpec,
    },
};
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    thread,
};
use walkdir::WalkDir;

/// Fewer files than this are not worth a thread of their own.
const FILES_FOR_A_THREAD: usize = 1000;

/// Leaves it to be set up, and then given `finish_bootstrap`.
pub fn create(worktree: &mut Worktree) -> Result<Vec<Warning>> {
    if matches!(worktree.record.stage, Stage::Creating | Stage::Removing) {
        crate::remove::remove(worktree)?;
    }
    let info = worktree.record.info.clone();
    require_free_path(worktree)?;
    add(worktree, &info.base_revision)?;
    let git = worktree.git()?;
    crate::bootstrap::copy_filter_keys(worktree)?;
    let check_out = || {
        let words = "-c checkout.workers=0 -c checkout.thresholdForParallelism=1000 \
                     read-tree -u --reset HEAD";
        git.without_store().call(words).run()?;
        backdate_files(&info.path);
        Ok::<_, Error>(())
    };
    let look_ahead = || {
        // The baseline needs it, and finds it remembered.
        let _ = git.tree_of(Some(&info.base_revision));
        crate::bootstrap::included(worktree)
    };
    let (checked_out, included) = both(check_out, look_ahead);
    checked_out?;
    crate::bootstrap::write_carried_files(worktree, &git)?;
    let warnings = include::copy(&worktree.record.parent.top, &info.path, &included?)?;
    (worktree.record.conflicts, worktree.record.info.kept_because) = Default::default();
    worktree.record.elsewhere = None;
    worktree.record.holds_work_of = None;
    worktree.enter(Stage::Bootstrapping).map(|()| warnings)
}

/// From here on, whatever differs is somebody's work.
pub fn finish_bootstrap(worktree: &mut Worktree) -> Result<Snapshot> {
    let git = worktree.git()?;
    // This one `git status` may write the index, so that later ones need not read every file.
    let refreshing = git.clone().with_variable("GIT_OPTIONAL_LOCKS", "1");
    let (listing, hidden) = both(|| Listing::with_ignored(&refreshing), || loss::list_hidden(&git));
    let listing = listing?;
    // The parent may ignore a copied file by a rule that is not committed.
    let mut copies = worktree.record.parent_ignored.clone();
    if !listing.entries.is_empty() && worktree.record.parent.top.exists() {
        let untracked: HashSet<_> = listing.entries.iter().map(|entry| &entry.path).collect();
        copies.extend(
            crate::bootstrap::included(worktree)?
                .iter()
                .filter(|path| untracked.contains(path))
                .map(ignored::name),
        );
    }
    let baseline = Snapshot::begin(&git, &listing, Budget::WORK, copies)?;
    worktree.record.spare = loss::unseen_with(&git, &listing, || hidden)?;
    worktree.set_baseline(&git, &baseline)?;
    worktree.enter(Stage::Ready).map(|()| baseline)
}

pub(super) fn require_free_path(worktree: &Worktree) -> Result<()> {
    let hint = "Move it away, then try again.";
    files::require_absent("the worktree's folder", &worktree.record.info.path)
        .map_err(|error| error.with_hint(hint))
}

/// Makes the branch at `tip`, and an empty worktree on it.
pub(super) fn add(worktree: &mut Worktree, tip: &ObjectId) -> Result<()> {
    let path = worktree.record.info.path.clone();
    make_place(&worktree.root, path.parent().unwrap_or(&path))?;
    worktree.record.info.branch = free_branch_name(worktree)?;
    worktree.record.git_dir = None;
    worktree.enter(if worktree.record.archive.is_some() {
        Stage::Restoring
    } else {
        Stage::Creating
    })?;
    branch::create(&worktree.shared, &worktree.record.info.branch, tip)?;
    crash_point();

    let lock = worktree.record.parent.lock_worktrees()?;
    // Run in the parent, it passes on a sparse checkout's patterns.
    let parent = Some(&worktree.record.parent).filter(|parent| is_top(&parent.top));
    let git = parent.map_or(worktree.shared.clone(), |parent| worktree.shared.at(parent.clone()));
    let add = git.unpinned("worktree add --quiet --no-checkout --");
    add.arg(&path).arg(&worktree.record.info.branch).run()?;
    drop(lock);
    crash_point();
    worktree.record.git_dir = Some(Repo::at(&path)?.git_dir);
    Ok(())
}

fn free_branch_name(worktree: &Worktree) -> Result<String> {
    let wanted = &worktree.record.info.branch;
    if worktree.record.is_handed && worktree.record.archive.is_none() {
        return branch::require_new(&worktree.shared, wanted).map(|()| wanted.clone());
    }
    if worktree.shared.repo.is_free_for_branch(wanted) {
        return Ok(wanted.clone());
    }
    let taken = branch::all(&worktree.shared)?;
    let is_free = |name: &String| !taken.lines().any(|line| branch::clash(line, name));
    let flat = wanted.replace('/', "-");
    let free = numbered(wanted).chain(numbered(&flat)).find(is_free);
    free.ok_or_else(|| {
        let problem = format!("the branch `{wanted}` exists, as do all that would stand in for it");
        Error::new(ErrorKind::Exists, problem, "Delete some of them.")
    })
}

/// The folder that it is in, if cwctl has that folder to itself.
pub fn folder_of_worktrees(worktree: &Worktree) -> Option<PathBuf> {
    let place = worktree.record.info.path.parent()?;
    fs::read(place.join(".gitignore"))
        .is_ok_and(|content| content == b"*\n")
        .then(|| place.to_owned())
}

/// Git doubts a file that is no older, in seconds, than the index. Every `git status` would read all
/// such files, and a guarded `git add` would store them all again. A file that is missed only costs that.
fn backdate_files(top: &Path) {
    let earlier = TimeSpec::new(Timestamp::now().as_second() - 2, 0);
    let entries =
        WalkDir::new(top).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let files = Vec::from_iter(entries.map(walkdir::DirEntry::into_path));
    in_shares(&files, |share| {
        for file in share {
            let _ = utimensat(AT_FDCWD, file, &earlier, &earlier, UtimensatFlags::NoFollowSymlink);
        }
    });
}

/// Has a thread for each processor do its share of the work on many files.
pub(super) fn in_shares<T: Send>(
    files: &[PathBuf],
    work: impl Fn(&[PathBuf]) -> T + Sync,
) -> Vec<T> {
    if files.len() <= FILES_FOR_A_THREAD {
        return vec![work(files)];
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let shares = files.chunks(files.len().div_ceil(threads).max(FILES_FOR_A_THREAD));
        let started = Vec::from_iter(shares.map(|share| scope.spawn(|| work(share))));
        started.into_iter().map(result_of).collect()
    })
}

/// The settings may put it inside a checkout, which it must not make dirty.
fn make_place(root: &Root, place: &Path) -> Result<()> {
    files::create_dirs(place)?;
    let mut entries = fs::read_dir(place).into_iter().flatten().flatten();
    if place == root.worktrees() || !entries.all(|entry| entry.path().join(".git").is_file()) {
        return Ok(());
    }
    let ignore = place.join(".gitignore");
    fs::write(&ignore, "*\n").map_err(|cause| Error::io("write", &ignore, &cause))
}
