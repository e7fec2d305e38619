//! What removing a worktree would lose. Whatever cannot be shown to be safe counts as work.

use super::{Stage, Worktree};
use cwctl_git::{
    Git, Repo,
    fingerprint::{self, Fingerprints},
    listing::Listing,
    path_list, path_of, records,
    snapshot::{Budget, Snapshot},
    some_paths, trees,
};
use cwctl_protocol::{ObjectId, Result, text::count};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// Stands for the repositories of submodules, which go with the worktree's Git folder.
const MODULES: &str = ".git/modules";
/// Ignored folders that a tool fills again. Any folder with a `CACHEDIR.TAG` is one too.
const CACHES: [&str; 2] = ["node_modules", "__pycache__"];

#[derive(Clone, Copy)]
pub enum Proof<'a> {
    /// Nothing was done there since its bootstrap.
    Untouched,
    /// All that was done there is somewhere else too.
    Saved(Option<&'a Safe>),
}

/// Work that was integrated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Safe {
    pub tree: ObjectId,
    pub head: Option<ObjectId>,
    /// The commit that has it.
    pub commit: ObjectId,
}

/// The files that no snapshot shows: ignored ones, submodules' own, and those that Git was told
/// not to look at.
pub fn unseen_in(git: &Git, listing: &Listing) -> Result<Fingerprints> {
    unseen_with(git, listing, || list_hidden(git))
}

/// The submodules, and the files that Git was told not to look at.
pub(super) fn list_hidden(git: &Git) -> Result<Vec<u8>> {
    let index = git.call("ls-files -z --stage -v").bytes()?;
    let hidden = records(&index)
        .filter(|entry| !b"HM".contains(&entry[0]) || entry[1..].starts_with(b" 160000"))
        .filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1).map(path_of));
    Ok(path_list(hidden))
}

pub(super) fn unseen_with(
    git: &Git,
    listing: &Listing,
    list_hidden: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Fingerprints> {
    let hidden = match fs::read(git.repo.git_dir.join("index")) {
        Ok(index) => git.remembering(&index, list_hidden)?,
        Err(_) => list_hidden()?,
    };
    let paths = listing.others.iter().map(PathBuf::as_path).chain(records(&hidden).map(path_of));
    let places = paths.map(|path| (path.to_string_lossy().into_owned(), git.repo.top.join(path)));
    let places = places.chain([(MODULES.to_owned(), git.repo.git_dir.join("modules"))]);
    Ok(places.filter_map(|(name, place)| Some((name, fingerprint::of(&place)?))).collect())
}

pub fn unseen(worktree: &Worktree) -> Result<Fingerprints> {
    let git = worktree.git()?;
    unseen_in(&git, &Listing::with_ignored(&git)?)
}

/// Notes that what has appeared or changed since `before` is nobody's work, unless it held some.
pub fn spare_since(worktree: &mut Worktree, before: &Fingerprints, now: Fingerprints) {
    for (path, print) in now {
        if before.get(&path).is_none_or(|was| worktree.record.spare.get(&path) == Some(was)) {
            worktree.record.spare.insert(path, print);
        }
    }
}

/// None if the proof holds.
pub fn loss(worktree: &Worktree, proof: Proof) -> Option<String> {
    loss_as_listed(worktree, proof, None)
}

pub(super) fn loss_as_listed(
    worktree: &Worktree,
    proof: Proof,
    listing: Option<&Listing>,
) -> Option<String> {
    let found = match worktree.record.stage {
        Stage::Reserved | Stage::Creating | Stage::Removing | Stage::Removed | Stage::Restoring => {
            Ok(None)
        }
        _ if !worktree.record.info.path.exists() => loss_without_files(worktree, proof),
        Stage::Bootstrapping => {
            Ok(Some("its setup was cut off, so nothing shows what is its doing".to_owned()))
        }
        Stage::Ready
            if worktree.record.git_dir.as_ref().is_some_and(|dir| dir.join("locked").exists()) =>
        {
            Ok(Some("it is locked; see `git worktree unlock`".to_owned()))
        }
        Stage::Ready => match listing {
            Some(listing) => find_loss(worktree, proof, listing),
            None => (worktree.git().and_then(|git| Listing::with_ignored(&git)))
                .and_then(|listing| find_loss(worktree, proof, &listing)),
        },
    };
    found.unwrap_or_else(|error| Some(format!("Git cannot say what is in it: {error}")))
}

fn loss_without_files(worktree: &Worktree, proof: Proof) -> Result<Option<String>> {
    if matches!(proof, Proof::Untouched) {
        return Ok(Some("its folder is gone".to_owned()));
    }
    let integrated = still_safe(worktree, proof)?;
    let linked_to =
        worktree.record.git_dir.as_ref().and_then(|dir| fs::read(dir.join("gitdir")).ok());
    let is_elsewhere = linked_to.is_some_and(|target| path_of(target.trim_ascii_end()).exists());
    if integrated.is_none() && !is_elsewhere && !worktree.record.info.status.is_empty() {
        let cause = "its folder is gone, and had uncommitted work; if you moved it, run `git worktree repair` there";
        return Ok(Some(cause.to_owned()));
    }
    only_here(
        worktree,
        tips(worktree)?,
        integrated.and_then(|safe| safe.head.clone()).into_iter().collect(),
    )
}

fn find_loss(worktree: &Worktree, proof: Proof, listing: &Listing) -> Result<Option<String>> {
    let (git, baseline) = (worktree.git()?, worktree.baseline()?);
    if listing.has_gap {
        return Ok(Some("Git cannot read one of its folders".to_owned()));
    }
    let now = Snapshot::of(&git, listing, Budget::WORK, Some(&baseline))?;
    let integrated = still_safe(worktree, proof)?;
    let is_integrated = integrated
        .is_some_and(|safe| safe.tree == now.tree && is_at(worktree, safe, now.head.as_ref()));
    let causes = [
        lost_commits(worktree, &now, &baseline, proof, integrated)?,
        match is_integrated {
            true => None,
            false => uncommitted(&git, listing, &now, &baseline, integrated)?,
        },
        orphaned_carry(worktree, &git, &baseline, &now)?,
        only_elsewhere(worktree),
        lost_files(worktree, &now, &baseline, unseen_in(&git, listing)?, proof),
        git.repo
            .operation()
            .filter(|_| !is_integrated)
            .map(|operation| format!("{operation} is under way")),
    ];
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    let has_moved = (&now.head, &now.branch) != (&baseline.head, &baseline.branch);
    Ok(match causes.is_empty() {
        false => Some(causes.join("; ")),
        true if has_moved && matches!(proof, Proof::Untouched) => Some("its HEAD has moved".into()),
        true => None,
    })
}

fn only_elsewhere(worktree: &Worktree) -> Option<String> {
    let copy = worktree.record.elsewhere.as_ref()?;
    Some(format!("on {} {}", copy.machine, copy.only_there.as_ref()?))
}

/// What it holds that no Git object can carry to another machine, in words.
pub fn beyond_git(
    worktree: &Worktree,
    now: &Snapshot,
    baseline: &Snapshot,
) -> Result<Option<String>> {
    Ok(lost_files(worktree, now, baseline, unseen(worktree)?, Proof::Saved(None)))
}

/// The user may have thrown the originals away, trusting in the copies.
fn orphaned_carry(
    worktree: &Worktree,
    git: &Git,
    baseline: &Snapshot,
    now: &Snapshot,
) -> Result<Option<String>> {
    let carried = worktree.record.carried_tree.as_ref().filter(|_| !worktree.record.is_guest);
    let Some(carried) = carried else { return Ok(None) };
    let base = git.tree_of(Some(&worktree.record.info.base_revision))?;
    let mut orphans = trees::differences(git, &base, carried)?;
    let mut elsewhere = trees::changed_paths(git, &baseline.tree, &now.tree)?;
    if worktree.record.parent.top.exists() {
        let parent = Listing::read(&git.at(worktree.record.parent.clone()))?;
        elsewhere.extend(trees::changed_paths(git, &base, &git.tree_of(parent.head.as_ref())?)?);
        elsewhere.extend(parent.entries.into_iter().map(|entry| entry.path));
    }
    orphans.retain(|change| !change.is_gone && !elsewhere.contains(&change.path));
    let paths = some_paths(orphans.iter().map(|change| &change.path));
    Ok((!orphans.is_empty())
        .then(|| format!("it has carried changes that your checkout no longer has: {paths}")))
}

fn is_at(worktree: &Worktree, integrated: &Safe, head: Option<&ObjectId>) -> bool {
    head == integrated.head.as_ref() || head.is_some() && head == worktree.record.landed.as_ref()
}

/// The refs that stay when the worktree goes, for `rev-list`.
fn lasting_refs(worktree: &Worktree, but_for: &str) -> Vec<String> {
    let own = worktree.record.landed.is_none().then_some(&*worktree.record.info.branch);
    let excluded = own.into_iter().chain(Some(but_for).filter(|branch| !branch.is_empty()));
    let words =
        ["--not".to_owned()].into_iter().chain(excluded.map(|glob| format!("--exclude={glob}")));
    words.chain(["--branches", "--tags", "--remotes"].map(str::to_owned)).collect()
}

/// The integration counts only while some other ref still has its commit.
fn still_safe<'a>(worktree: &Worktree, proof: Proof<'a>) -> Result<Option<&'a Safe>> {
    let Proof::Saved(Some(safe)) = proof else { return Ok(None) };
    let target = worktree
        .record
        .info
        .target_branch
        .as_ref()
        .filter(|name| **name != worktree.record.info.branch);
    if let Some(tip) = target.map(|name| worktree.shared.branch_tip(name)).transpose()?.flatten()
        && worktree.shared.is_ancestor(&safe.commit, &tip).unwrap_or(false)
    {
        return Ok(Some(safe));
    }
    let refs = lasting_refs(worktree, "");
    let exists = worktree.shared.commit_named(safe.commit.as_str())?.is_some();
    Ok((exists && count_commits(worktree, std::slice::from_ref(&safe.commit), &[], &refs)? == 0)
        .then_some(safe))
}

fn lost_commits(
    worktree: &Worktree,
    now: &Snapshot,
    baseline: &Snapshot,
    proof: Proof,
    integrated: Option<&Safe>,
) -> Result<Option<String>> {
    let tips = tips(worktree)?;
    if tips.iter().all(|tip| Some(tip) == baseline.head.as_ref()) {
        return Ok(None);
    }
    let mut safe: Vec<_> = baseline.head.iter().cloned().collect();
    if matches!(proof, Proof::Untouched) {
        let lost = count_commits(worktree, &tips, &safe, &[])?;
        return Ok(
            (lost > 0).then(|| format!("it has {}", count(lost, "new commit", "new commits")))
        );
    }
    safe.extend(integrated.and_then(|safe| safe.head.clone()));
    // What was amended, rebased or merged on the way to the accepted work is only a draft of it.
    if integrated.is_some_and(|safe| is_at(worktree, safe, now.head.as_ref())) {
        return only_here(worktree, current_tips(worktree)?, safe);
    }
    // Once the branch's tip is safe, so are the drafts that it was amended or rebased from.
    let tip = worktree
        .shared
        .branch_tip(&worktree.record.info.branch)?
        .filter(|tip| Some(tip) != baseline.head.as_ref());
    if tip.is_some()
        && tip == now.head
        && only_here(worktree, tip.into_iter().collect(), safe.clone())?.is_none()
    {
        let drafts =
            worktree.shared.call("rev-list --walk-reflogs").arg(worktree.branch_ref()).arg("--");
        safe.extend(drafts.text()?.lines().filter_map(ObjectId::parse));
    }
    only_here(worktree, tips, safe)
}

/// Needs no folder of the worktree.
fn own_git_dir(worktree: &Worktree) -> Option<Git> {
    let repo = worktree.record.repo().filter(|repo| repo.git_dir.exists())?;
    Some(worktree.shared.at(Repo { top: repo.git_dir.clone(), ..repo }))
}

/// Every commit that the worktree or its branch points to.
fn current_tips(worktree: &Worktree) -> Result<Vec<ObjectId>> {
    let mut tips = Vec::from_iter(worktree.shared.branch_tip(&worktree.record.info.branch)?);
    if let Some(git) = own_git_dir(worktree) {
        if !git.repo.has_no_own_refs() {
            let own_refs =
                "for-each-ref --format=%(objectname) refs/worktree refs/bisect refs/rewritten";
            tips.extend(git.call(own_refs).text()?.lines().filter_map(ObjectId::parse));
        }
        match git.repo.loose_head() {
            Some(head) => tips.push(head),
            None => tips.extend(git.commit_named("HEAD")?),
        }
        if git.repo.git_dir.join("MERGE_HEAD").exists() {
            tips.extend(git.commit_named("MERGE_HEAD")?);
        }
    }
    Ok(tips)
}

/// Every commit that the worktree or its branch points to, or once did.
pub(super) fn tips(worktree: &Worktree) -> Result<Vec<ObjectId>> {
    let mut tips = current_tips(worktree)?;
    if let Some(git) = own_git_dir(worktree).filter(|git| !git.repo.has_only_been_at(&tips)) {
        let logged = git.call("rev-list --walk-reflogs --ignore-missing HEAD --").text()?;
        tips.extend(logged.lines().filter_map(ObjectId::parse));
    }
    tips.sort_unstable();
    tips.dedup();
    Ok(tips)
}

fn only_here(
    worktree: &Worktree,
    tips: Vec<ObjectId>,
    mut safe: Vec<ObjectId>,
) -> Result<Option<String>> {
    safe.push(worktree.record.info.base_revision.clone());
    // Other runs' branches come and go, and keep nothing safe.
    let refs = lasting_refs(worktree, "cwctl/*");
    safe.extend(worktree.record.landed.clone());
    let lost = count_commits(worktree, &tips, &safe, &refs)?;
    Ok((lost > 0)
        .then(|| format!("it has {} that no other branch has", count(lost, "commit", "commits"))))
}

fn count_commits(
    worktree: &Worktree,
    tips: &[ObjectId],
    safe: &[ObjectId],
    refs: &[String],
) -> Result<u64> {
    let lines = tips
        .iter()
        .map(|tip| format!("{tip}\n"))
        .chain(safe.iter().map(|commit| format!("^{commit}\n")));
    let call = worktree.shared.call("rev-list --count --ignore-missing --stdin").args(refs);
    Ok(call.input(lines.collect::<String>()).text()?.parse().unwrap_or(u64::MAX))
}

fn lost_files(
    worktree: &Worktree,
    now: &Snapshot,
    baseline: &Snapshot,
    mut unseen: Fingerprints,
    proof: Proof,
) -> Option<String> {
    let is_cache = |path: &Path| {
        CACHES.iter().any(|name| path.ends_with(name))
            || worktree.record.info.path.join(path).join("CACHEDIR.TAG").is_file()
    };
    unseen.retain(|path, print| worktree.record.spare.get(path) != Some(print));
    unseen.retain(|path, _| matches!(proof, Proof::Untouched) || !is_cache(Path::new(path)));
    let opaque =
        now.opaque.iter().filter(|&(path, print)| baseline.opaque.get(path) != Some(print));
    unseen.extend(opaque.map(|(path, print)| (path.clone(), print.clone())));
    let has_modules = unseen.remove(MODULES).is_some();
    let causes = [
        has_modules.then(|| "a submodule's repository in it is new or has changed".to_owned()),
        (!unseen.is_empty()).then(|| {
            format!(
                "it has ignored or other files that Git does not hold: {}",
                some_paths(unseen.keys())
            )
        }),
    ];
    causes.into_iter().flatten().reduce(|one, other| format!("{one}; {other}"))
}

fn uncommitted(
    git: &Git,
    listing: &Listing,
    now: &Snapshot,
    baseline: &Snapshot,
    integrated: Option<&Safe>,
) -> Result<Option<String>> {
    if let Some(safe) = integrated {
        let changed = trees::changed_paths(git, &safe.tree, &now.tree)?;
        let is_uncommitted = listing.entries.iter().any(|entry| changed.contains(&entry.path));
        return Ok(is_uncommitted
            .then(|| format!("it has changed since it was integrated: {}", some_paths(changed))));
    }
    let changed = trees::changed_paths(git, &baseline.tree, &now.tree)?;
    let is_restaged = now.status_digest != baseline.status_digest;
    let work: Vec<_> = (listing.entries.iter())
        .filter(|entry| {
            changed.contains(&entry.path) || (is_restaged && !b".?".contains(&entry.code[0]))
        })
        .map(|entry| &entry.path)
        .collect();
    // To take back a carried change is work too, and leaves nothing for `git status` to list.
    let paths =
        if work.is_empty() && now.head == baseline.head { changed.iter().collect() } else { work };
    Ok((!paths.is_empty()).then(|| format!("it has uncommitted changes: {}", some_paths(paths))))
}
