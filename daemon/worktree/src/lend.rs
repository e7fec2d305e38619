//! Lends a worktree to a confined program, which gets refs and a stash of its own.
//!
//! While it is lent, the worktree's `.git` file leads to a private repository. Taking it back moves
//! the run's own branch, and no other ref of the user's.

use super::Worktree;
use cwctl_git::{
    Git, Repo,
    config::Config,
    private::{self, PrivateRepo, Refs, copy_if_there},
    trees,
};
use cwctl_protocol::{
    Error, ObjectId, Result,
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::{faults::crash_point, files};
use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

/// Between two loans, the worker's other branches and its stash are refs of this worktree alone.
pub(super) const SET_ASIDE: &str = "refs/worktree/cwctl/";
/// The refs as they were lent, by which the worker's own are known. Without this file, the private
/// repository has no result to take.
const LENT_REFS: &str = "lent-refs";
/// The state of a checkout that goes with it, there and back.
const STATE: [&str; 12] = [
    "index",
    "logs/HEAD",
    "info/sparse-checkout",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
/// Where in [`STATE`] the marks of a merge, a rebase and the like begin.
const OPERATIONS_FROM: usize = 3;

/// By their names below [`SET_ASIDE`].
pub(super) type SetAside = BTreeMap<String, ObjectId>;

/// The folders that a borrower must be able to write to, besides the worktree.
pub fn private_folders(worktree: &Worktree) -> Vec<PathBuf> {
    let folders = |repo: Repo| [PrivateRepo::of(&repo).0, repo.git_dir.join("modules")];
    worktree.record.repo().into_iter().flat_map(folders).collect()
}

/// What a loan copies from the user's repository.
pub struct Terms(Refs, Config);

impl Terms {
    pub fn read(worktree: &Worktree) -> Result<Self> {
        let git = worktree.git()?.without_store();
        Ok(Self(Refs::read(&git)?, Config::read(&git)?))
    }

    /// The next loan takes them, unless the worktree's branch moves first.
    pub fn keep_for(self, worktree: &mut Worktree) {
        worktree.last_loan = Some(self);
    }
}

pub fn lend(worktree: &mut Worktree) -> Result<()> {
    lend_with(
        worktree,
        |_| {},
        |private, git, refs, set_aside| {
            private
                .write(LENT_REFS, refs.packed())
                .map_err(|cause| Error::io("write in", &private.0, &cause))?;
            bring_back(git, set_aside, refs)
        },
    )
}

/// For the user's hooks, which see `tree` staged on `base` as if it were being committed. What
/// they do in Git is dropped when the worktree is taken back.
pub fn lend_for_commit(worktree: &mut Worktree, base: &ObjectId, tree: &ObjectId) -> Result<()> {
    let (branch, store) = (worktree.branch_ref(), worktree.store.0.join("objects"));
    let shared = worktree.record.parent.common_dir.join("objects");
    let at_base = |refs: &mut Refs| {
        refs.tips.insert(branch.clone(), base.clone());
        refs.branch = Some(branch);
    };
    lend_with(worktree, at_base, |private, git, _, _| {
        let alternates = format!("{}\n{}\n", shared.display(), store.display());
        let written = private.write("objects/info/alternates", alternates);
        written.map_err(|cause| Error::io("write in", &private.0, &cause))?;
        STATE[OPERATIONS_FROM..]
            .iter()
            .try_for_each(|name| files::remove_all(&private.0.join(name)))?;
        git.call("read-tree --reset").arg(tree).run()?;
        git.call("update-index --refresh").answer().map(drop)
    })
}

fn lend_with(
    worktree: &mut Worktree,
    adjust: impl FnOnce(&mut Refs),
    complete: impl FnOnce(&PrivateRepo, &Git, &Refs, &SetAside) -> Result<()>,
) -> Result<()> {
    take_back(worktree)?;
    let git = worktree.git()?.without_store();
    let (repo, private) = (&git.repo, PrivateRepo::of(&git.repo));
    // A worker that has replaced the link with a repository has one of its own already.
    if repo.top.join(".git").is_dir() {
        return Ok(());
    }
    let Terms(mut refs, config) =
        worktree.last_loan.take().map_or_else(|| Terms::read(worktree), Ok)?;
    Terms(refs.clone(), config.clone()).keep_for(worktree);
    let set_aside = take_set_aside(&mut refs.tips);
    refs.tips.retain(|name, _| name != "refs/stash" && !name.starts_with("refs/cwctl/"));
    adjust(&mut refs);
    private.create(repo, &refs, &config)?;
    let fill = || {
        fs::create_dir_all(repo.git_dir.join("modules"))?;
        // Copies, since installing a project's packages often installs its hooks too.
        if let Ok(hooks) = repo.common_dir.join("hooks").canonicalize() {
            copy_if_there(&hooks, &private.0.join("hooks"))?;
        }
        state_files(&repo.git_dir)
            .try_for_each(|name| copy_if_there(&repo.git_dir.join(&name), &private.0.join(name)))
    };
    fill().map_err(|cause| Error::io("write in", &private.0, &cause))?;
    complete(&private, &private.open(&git), &refs, &set_aside)?;
    crash_point();
    point_at(worktree, &private.0)
}

/// Does nothing unless it is lent. It is safe to repeat after a crash at any point.
pub fn take_back(worktree: &mut Worktree) -> Result<()> {
    let Some(repo) = worktree.record.repo() else { return Ok(()) };
    let (private, loan) = (PrivateRepo::of(&repo), worktree.last_loan.take());
    let is_linked = Repo::link_of(&repo.top).as_ref() == Some(&repo.git_dir);
    let link = fs::read_to_string(repo.top.join(".git")).unwrap_or_default();
    if !private.0.exists() && !link.trim_end().ends_with(private::FOLDER) {
        // A hold may have taken it back, and moved its branch.
        worktree.last_loan = loan
            .filter(|Terms(refs, _)| repo.loose_head().is_some_and(|head| Some(head) == refs.head));
        return Ok(());
    }
    if !is_linked {
        let lent = fs::read_to_string(private.0.join(LENT_REFS));
        if worktree.record.set_aside.is_empty()
            && lent.is_ok_and(|lent| private.has_only(&lent, &worktree.branch_ref()))
        {
            private.hand_over_objects(&repo)?;
            return_state(&private.0, &repo.git_dir)?;
            worktree.last_loan = loan;
        } else if ["HEAD", LENT_REFS].iter().all(|name| private.0.join(name).is_file()) {
            take_result(worktree, &private)?;
        }
        if repo.top.exists() && !repo.top.join(".git").is_dir() {
            point_at(worktree, &repo.git_dir)?;
        }
    }
    let _ = fs::remove_dir(repo.git_dir.join("modules"));
    private.remove()
}

/// For work that the last worker left on a branch of its own, or in its stash.
pub fn set_aside_warning(record: &super::Record) -> Option<Warning> {
    let refs = record.set_aside.iter().map(|name| format!("{SET_ASIDE}{name}"));
    let message = format!(
        "work was left in a stash or on another branch, which no diff, verdict or integration covers; \
             in the worktree it is {}",
        some_of(refs, 5)
    );
    (!record.set_aside.is_empty()).then(|| Warning::new(WarningKind::WorkSetAside, message))
}

fn point_at(worktree: &Worktree, git_dir: &Path) -> Result<()> {
    let link = worktree.record.info.path.join(".git");
    let written = fs::write(&link, format!("gitdir: {}\n", git_dir.display()));
    written.map_err(|cause| Error::io("write", &link, &cause))
}

fn take_result(worktree: &mut Worktree, private: &PrivateRepo) -> Result<()> {
    let git = worktree.git()?.without_store();
    // Neither needs the worktree's folder, which the worker may have removed.
    let git = git.at(Repo { top: git.repo.git_dir.clone(), ..git.repo.clone() });
    let theirs = Refs::read(&private.open(&git))?;
    private.hand_over_objects(&git.repo)?;
    crash_point();
    return_state(&private.0, &git.repo.git_dir)?;
    let lent = fs::read_to_string(private.0.join(LENT_REFS)).unwrap_or_default();
    let lent: HashSet<_> = lent.lines().collect();
    let is_as_lent = |name: &str, tip: &ObjectId| lent.contains(&*format!("{tip} {name}"));

    let own = worktree.branch_ref();
    let is_on_own = theirs.branch.as_ref() == Some(&own);
    match &theirs.head {
        Some(head) if !(is_on_own && is_as_lent(&own, head)) => {
            follow(worktree, &git, &theirs, head)?
        }
        _ => {}
    }
    crash_point();

    let mut set_aside = BTreeMap::new();
    for (name, tip) in theirs.tips.iter().filter(|(name, tip)| !is_as_lent(name, tip)) {
        let is_in_result =
            || theirs.head.as_ref().map_or(Ok(false), |head| git.is_ancestor(tip, head));
        if name.starts_with("refs/heads/") && !is_in_result()? {
            set_aside.insert(name["refs/".len()..].to_owned(), tip.clone());
        }
    }
    if theirs.tips.contains_key("refs/stash") {
        let entries = private.open(&git).call("rev-list --walk-reflogs refs/stash --").text()?;
        let entries = entries.lines().filter_map(ObjectId::parse).enumerate();
        set_aside.extend(entries.map(|(place, id)| (format!("stash/{place:03}"), id)));
    }
    keep_aside(worktree, &git, set_aside)
}

/// Wherever the worker left its HEAD, that commit is the result.
fn follow(worktree: &Worktree, git: &Git, theirs: &Refs, head: &ObjectId) -> Result<()> {
    let update = || git.call("update-ref --no-deref -m").arg("cwctl: the worker's result");
    let ours = Refs::read(git)?;
    if ours.head.as_ref() == Some(head) && ours.branch == theirs.branch {
        return Ok(());
    }
    if theirs.branch.is_none() {
        return update().arg("HEAD").arg(head).run();
    }
    update().arg(worktree.branch_ref()).arg(head).run()?;
    if ours.branch != Some(worktree.branch_ref()) {
        git.call("symbolic-ref HEAD").arg(worktree.branch_ref()).run()?;
    }
    Ok(())
}

pub(super) fn keep_aside(worktree: &mut Worktree, git: &Git, refs: SetAside) -> Result<()> {
    if refs.is_empty() && worktree.record.set_aside.is_empty() {
        return Ok(());
    }
    let gone = worktree.record.set_aside.iter().filter(|name| !refs.contains_key(*name));
    let deletions: String = gone.map(|name| format!("delete {SET_ASIDE}{name}\n")).collect();
    let updates: String =
        refs.iter().map(|(name, id)| format!("update {SET_ASIDE}{name} {id}\n")).collect();
    for lines in [deletions, updates] {
        // `git gc` in another checkout sees these refs only by their logs.
        git.call("update-ref --create-reflog --stdin").input(lines).run()?;
    }
    worktree.record.set_aside = refs.into_keys().collect();
    worktree.save()
}

fn take_set_aside(tips: &mut BTreeMap<String, ObjectId>) -> SetAside {
    let taken = tips.extract_if(.., |name, _| name.starts_with("refs/worktree/"));
    taken.filter_map(|(name, id)| Some((name.strip_prefix(SET_ASIDE)?.to_owned(), id))).collect()
}

/// Gives a later attempt the branches and the stash that the last one left.
fn bring_back(private: &Git, set_aside: &SetAside, lent: &Refs) -> Result<()> {
    let private = trees::with_stand_in_identity(private.clone());
    for (name, id) in set_aside.iter().rev() {
        let name = format!("refs/{name}");
        if name.starts_with("refs/stash/") {
            let subject =
                private.call("rev-list -1 --no-commit-header --format=%s").arg(id).text()?;
            private.call("stash store --quiet --message").arg(subject).arg(id).run()?;
        } else {
            // The name may be one of the user's branches, which the worker must see as it is.
            let suffix = if lent.tips.contains_key(&name) { "-earlier" } else { "" };
            private.call("update-ref").arg(name + suffix).arg(id).run()?;
        }
    }
    Ok(())
}

/// With the second half of a split index.
fn state_files(git_dir: &Path) -> impl Iterator<Item = String> {
    let names = fs::read_dir(git_dir).into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.starts_with("sharedindex.")).chain(STATE.map(str::to_owned))
}

fn return_state(private: &Path, git_dir: &Path) -> Result<()> {
    for name in state_files(private) {
        let (from, to) = (private.join(&name), git_dir.join(&name));
        if !from.is_file() && name != "index" {
            files::remove_all(&to)?;
        }
        if from.exists() {
            let draft = to.with_added_extension("cwctl");
            files::remove_all(&draft)?;
            let copied = copy_if_there(&from, &draft).and_then(|()| fs::rename(&draft, &to));
            copied.map_err(|cause| Error::io("write", &to, &cause))?;
        }
    }
    Ok(())
}
