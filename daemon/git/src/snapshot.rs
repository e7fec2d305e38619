//! A checkout's files at one moment, as a Git tree. Neither the repository nor its index is written.

use super::{
    Git,
    fingerprint::{self, Fingerprints},
    ignored::{self, Ignored},
    listing::Listing,
    newly_ignored, path_list, trees,
};
use cwctl_protocol::{ObjectId, Result, Sha256, build, status::Checkout};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Up to so much uncommitted content is read, to see whether it was stored before.
const COMPARED_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    pub head: Option<ObjectId>,
    /// The other side of a merge that is under way.
    pub merge_head: Option<ObjectId>,
    pub branch: Option<String>,
    /// All files that are not ignored, but for the opaque ones.
    pub tree: ObjectId,
    /// Changed or untracked, and not in `tree`: other repositories, and what was over budget.
    pub opaque: Fingerprints,
    /// Those that a merge left to resolve, and nobody has staged since.
    pub unmerged: Vec<String>,
    pub dirty_paths: usize,
    pub status: String,
    pub status_digest: Sha256,
    /// Only the start of some work has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored: Option<Ignored>,
    /// Ignored files that are new since the start, and that no tool makes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_ignored: Vec<String>,
    /// Ignored at the start, and since staged or no longer ignored. They are not in `tree`. At a start,
    /// these are the bootstrap's copies that no rule ignores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
}

/// How much uncommitted content a snapshot copies.
#[derive(Clone, Copy)]
pub struct Budget {
    file_bytes: u64,
    bytes: u64,
    files: usize,
}

impl Budget {
    /// For telling whether anything changes.
    pub const NOTHING: Self = Self { file_bytes: 0, bytes: 0, files: 0 };
    /// For what lay in a checkout before a run, which every run would copy again.
    pub const BACKGROUND: Self = Self { file_bytes: 8 << 20, bytes: 32 << 20, files: 5000 };
    /// For work.
    pub const WORK: Self = Self { file_bytes: 100 << 20, bytes: 1 << 30, files: 100_000 };

    pub(super) fn take(&mut self, bytes: u64) -> bool {
        let fits = bytes <= self.file_bytes.min(self.bytes) && self.files > 0;
        if fits {
            (self.bytes, self.files) = (self.bytes - bytes, self.files - 1);
        }
        fits
    }
}

impl Snapshot {
    /// As a clean checkout of this commit would give it.
    pub fn of_commit(git: &Git, commit: &ObjectId) -> Result<Self> {
        Ok(Self { head: Some(commit.clone()), tree: git.tree_of(Some(commit))?, ..Self::default() })
    }

    /// The start of some work. `listing` has the ignored files, and `also_ignored` count as such.
    pub fn begin(
        git: &Git,
        listing: &Listing,
        budget: Budget,
        also_ignored: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let files = listing.ignored.iter().flat_map(|path| ignored::files_in(&git.repo.top, path));
        let before = files.map(ignored::name).chain(also_ignored).collect();
        let ignored = Some(Ignored { before, ..Ignored::default() });
        let rules = Self { head: listing.head.clone(), ignored, ..Self::default() };
        let start = Self::of(git, listing, budget, Some(&rules))?;
        Ok(Self { ignored: rules.ignored, ..start })
    }

    /// What was opaque in `baseline` stays so, or it would look new. What was ignored stays out.
    pub fn take(git: &Git, budget: Budget, baseline: Option<&Self>) -> Result<Self> {
        Self::of(git, &Self::listing(git, baseline)?, budget, baseline)
    }

    /// What [`Self::of`] needs with this baseline.
    pub fn listing(git: &Git, baseline: Option<&Self>) -> Result<Listing> {
        match baseline.is_some_and(|baseline| baseline.ignored.is_some()) {
            true => Listing::with_ignored(git),
            false => Listing::read(git),
        }
    }

    /// The commits and the tree that it names.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        [&self.tree].into_iter().chain(&self.head).chain(&self.merge_head).cloned()
    }

    /// For the start of some work.
    pub fn had_ignored(&self, path: &Path) -> bool {
        self.ignored.as_ref().is_some_and(|ignored| ignored.was_there(path))
    }

    /// The files in which it differs from its HEAD.
    pub fn uncommitted(&self, git: &Git) -> Result<trees::Paths> {
        trees::changed_paths(git, &git.tree_of(self.head.as_ref())?, &self.tree)
    }

    pub fn withholds(&self, path: &Path) -> bool {
        self.withheld.binary_search(&ignored::name(path)).is_ok()
    }

    pub fn of(
        git: &Git,
        listing: &Listing,
        mut budget: Budget,
        baseline: Option<&Self>,
    ) -> Result<Self> {
        let (mut gone, mut present, mut opaque) = (Vec::new(), Vec::new(), Fingerprints::new());
        let copies = budget.files > 0;
        let mut withheld = Vec::new();
        for entry in &listing.entries {
            let is_new = entry.code == *b"??" || entry.code.contains(&b'A');
            if is_new && baseline.is_some_and(|baseline| baseline.had_ignored(&entry.path)) {
                withheld.push(ignored::name(&entry.path));
                continue;
            }
            let (path, name) = (git.repo.top.join(&entry.path), entry.path.to_string_lossy());
            let was_opaque = baseline.is_some_and(|baseline| baseline.opaque.contains_key(&*name));
            let is_gone = !entry.is_unmerged && entry.code.contains(&b'D');
            let is_whole = match path.symlink_metadata().ok().filter(|_| !is_gone) {
                None => {
                    gone.push(&entry.path);
                    copies
                }
                Some(found) if found.is_dir() => {
                    present.extend(entry.is_submodule.then_some(&entry.path));
                    copies && entry.is_submodule && !entry.is_dirty_inside
                }
                Some(found) => {
                    let is_copied =
                        !was_opaque && is_readable(&path, &found) && budget.take(found.len());
                    present.extend(is_copied.then_some(&entry.path));
                    is_copied
                }
            };
            if !is_whole {
                opaque.insert(name.into_owned(), fingerprint::of(&path).unwrap_or_default());
            }
        }
        let mut tree = match (copies, gone.is_empty() && present.is_empty()) {
            (false, _) => ObjectId::default(),
            (_, true) => git.tree_of(listing.head.as_ref())?,
            _ => tree_with(git, listing.head.as_ref(), &gone, &present)?,
        };
        let known = baseline.and_then(|baseline| baseline.ignored.as_ref());
        if let Some(baseline) =
            baseline.filter(|baseline| copies && known.is_some() && baseline.head != listing.head)
        {
            let mut committed = trees::differences(git, &baseline.tree, &tree)?;
            committed.retain(|change| change.is_new && baseline.had_ignored(&change.path));
            withheld.extend(committed.iter().map(|change| ignored::name(&change.path)));
            tree = trees::edit(
                git,
                &tree,
                committed.iter().flat_map(|file| file.old_index_line()).collect(),
            )?;
        }
        withheld.sort_unstable();
        let new_ignored = known.map(|known| known.new_among(&git.repo.top, &listing.ignored));
        let merge_head = fs::read_to_string(git.repo.git_dir.join("MERGE_HEAD"));
        let mut now = Self {
            head: listing.head.clone(),
            merge_head: merge_head.ok().and_then(|ids| ObjectId::parse(ids.lines().next()?)),
            branch: listing.branch.clone(),
            tree,
            opaque,
            unmerged: listing
                .entries
                .iter()
                .filter(|entry| entry.is_unmerged)
                .map(|entry| entry.path.to_string_lossy().into_owned())
                .collect(),
            dirty_paths: listing.entries.len(),
            status: listing.text(),
            status_digest: listing.digest.clone(),
            ignored: None,
            new_ignored: new_ignored.unwrap_or_default(),
            withheld,
        };
        if let Some(baseline) = baseline.filter(|baseline| baseline.dirty_paths > 0) {
            newly_ignored::put_back(git, baseline, &mut now, copies.then_some(budget))?;
        }
        Ok(now)
    }

    /// This start of some work, with what others did between a pause in it and its going on. In the
    /// work's own files, that counts as fixing it. A file that the work only put back as it is committed
    /// holds no work to fix.
    pub fn absorbing(mut self, git: &Git, paused: &Self, resumed: &Self) -> Result<Self> {
        let mut own = trees::changed_paths(git, &self.tree, &paused.tree)?;
        let edited = &own & &trees::changed_paths(git, &paused.tree, &resumed.tree)?;
        if !edited.is_empty() {
            let committed = git.tree_of(self.head.as_ref())?;
            own = &own - &(&edited - &trees::changed_paths(git, &committed, &paused.tree)?);
        }
        let tree = trees::graft(git, &self.tree, &resumed.tree, |path| !own.contains(path))?;
        if let Some(ignored) = &mut self.ignored {
            let own: HashSet<_> = paused.new_ignored.iter().collect();
            ignored
                .before
                .extend(resumed.new_ignored.iter().filter(|path| !own.contains(path)).cloned());
        }
        let head = if self.head == paused.head { resumed.head.clone() } else { self.head };
        let opaque =
            if self.opaque == paused.opaque { resumed.opaque.clone() } else { self.opaque };
        Ok(Self {
            head,
            tree,
            opaque,
            dirty_paths: self.dirty_paths.max(resumed.dirty_paths),
            ..self
        })
    }

    pub fn summary(&self, top: &Path) -> Checkout {
        build!(Checkout {
            path: top.to_owned(),
            branch: self.branch.clone(),
            revision: self.head.as_ref().map(ToString::to_string),
            dirty_paths: self.dirty_paths,
            status: self.status.clone(),
        })
    }
}

/// The tree of `head` without the files `gone`, and with the files `present` as they are. Work is
/// looked at several times on its way to a branch, and is stored only the first time.
fn tree_with(
    git: &Git,
    head: Option<&ObjectId>,
    gone: &[&PathBuf],
    present: &[&PathBuf],
) -> Result<ObjectId> {
    let describe = || {
        let mut content = format!("tree of {head:?} without {gone:?}").into_bytes();
        for path in present {
            let file = git.repo.top.join(path);
            let found = file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            (content.len() as u64 + found.len() <= COMPARED_BYTES).then_some(())?;
            content.extend(format!("\0{path:?} {} {}\0", found.mode(), found.len()).bytes());
            content.extend(fs::read(file).ok()?);
        }
        Some(content)
    };
    let content = git.store().and_then(|_| describe());
    let known = content.as_ref().and_then(|content| git.recall(content));
    if let Some(tree) = known.and_then(|id| ObjectId::parse(str::from_utf8(&id).ok()?)) {
        return Ok(tree);
    }
    let tree = git.in_own_index(head, |git| {
        if !gone.is_empty() {
            git.call("update-index --force-remove -z --stdin").input(path_list(gone)).run()?;
        }
        trees::add_files_and_write(git, present)
    })?;
    // A file may have changed while Git read it.
    if let Some(content) = content.filter(|before| describe().as_ref() == Some(before)) {
        git.remember(&content, tree.as_str().as_bytes());
    }
    Ok(tree)
}

pub(super) fn is_readable(path: &Path, found: &fs::Metadata) -> bool {
    found.is_symlink() || (found.is_file() && access(path, AccessFlags::R_OK).is_ok())
}
