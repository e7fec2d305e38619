//! Notes the user's uncommitted work before a writer starts in place, and works out afterwards what
//! the writer has discarded.

use super::{
    Git,
    discarded::{Discarded, StashEntry, stash},
    fingerprint::{self, Fingerprints},
    ignored,
    line_endings::with_crlf_normalised,
    lost_files::lost_files,
    snapshot::Snapshot,
    trees::{self, Paths},
};
use cwctl_protocol::{ObjectId, Result};
use std::path::Path;

/// Of the ignored files that no tool makes, such as `.env`, this many of up to this size are saved.
const IGNORED_FILES: usize = 200;
const IGNORED_FILE_BYTES: u64 = 1 << 20;

/// What the checkout had at the start, beyond its snapshot.
pub struct Found {
    /// The user's files: as the first attempt found them, or as the user has edited them since.
    tree: ObjectId,
    /// Those in which `tree` differs from the commit that the first attempt began on.
    dirty: Paths,
    /// The files as the last attempt left them, and those of them that the user has edited since.
    edited_after: Option<(ObjectId, Paths)>,
    /// Only the ignored files that were saved.
    ignored_tree: Option<ObjectId>,
    saved: Fingerprints,
    /// The ignored files that an earlier attempt discarded, and that are not back.
    still_lost: Paths,
    /// What an earlier attempt discarded, and those of its files that the user has edited without
    /// restoring them.
    edited_unrestored: Option<(Discarded, Paths)>,
    unsaved: Vec<String>,
    stash: Vec<StashEntry>,
    with_crlf: Paths,
}

/// The time between the last attempt and this one.
pub struct SinceLastAttempt<'a> {
    pub left: &'a Snapshot,
    pub now: &'a Snapshot,
    pub discarded: Option<Discarded>,
}

impl Found {
    /// `baseline` is of the first attempt's start, so what earlier attempts made is not in it.
    pub fn note(git: &Git, baseline: &Snapshot, since: Option<SinceLastAttempt>) -> Result<Self> {
        let top = &git.repo.top;
        let (mut tree, mut edited_after, mut with_crlf) =
            (baseline.tree.clone(), None, Paths::new());
        let mut earlier = None;
        if let Some(SinceLastAttempt { left, now, discarded }) = since {
            let mut edited = trees::changed_paths(git, &left.tree, &now.tree)?;
            // Once files are restored, they are as the user wants them.
            let restored = discarded.iter().filter(|it| it.is_restored).flat_map(|it| &it.paths);
            edited.extend(restored.map(Into::into));
            tree = trees::graft(git, &tree, &now.tree, |path| edited.contains(path))?;
            with_crlf.extend(discarded.iter().flat_map(|it| &it.with_crlf).map(Into::into));
            earlier = discarded.filter(|discarded| !discarded.is_restored);
            with_crlf = &with_crlf - &edited;
            edited_after = Some((left.tree.clone(), edited));
        }
        let (mut saved, mut unsaved) = (Fingerprints::new(), Vec::new());
        let ignored = baseline.ignored.iter().flat_map(|ignored| &ignored.before);
        for name in ignored.filter(|name| !ignored::is_generated(top, name.as_ref())) {
            let Ok(file) = top.join(name).symlink_metadata() else { continue };
            let fits = file.is_file() && file.len() <= IGNORED_FILE_BYTES;
            match fits && saved.len() < IGNORED_FILES && std::fs::File::open(top.join(name)).is_ok()
            {
                true => {
                    saved.extend(fingerprint::of(&top.join(name)).map(|file| (name.clone(), file)))
                }
                false => unsaved.push(name.clone()),
            }
        }
        let is_there = |name: &&String| top.join(name).symlink_metadata().is_ok();
        unsaved.extend(baseline.opaque.keys().filter(is_there).cloned());
        let ignored_tree = match saved.is_empty() {
            true => None,
            false => Some(trees::with_files_as_now(git, None, saved.keys())?),
        };
        let dirty = trees::changed_paths(git, &git.tree_of(baseline.head.as_ref())?, &tree)?;
        with_crlf.extend(with_crlf_normalised(git, &tree, &dirty)?);
        if let Some(tree) = &ignored_tree {
            with_crlf.extend(with_crlf_normalised(git, tree, saved.keys())?);
        }
        let (stash, still_lost) = (stash(git)?, Paths::new());
        let found = Self {
            tree,
            dirty,
            edited_after,
            ignored_tree,
            saved,
            still_lost,
            edited_unrestored: None,
            unsaved,
            stash,
            with_crlf,
        };
        match earlier {
            Some(earlier) => found.with_losses_of(git, baseline, earlier),
            None => Ok(found),
        }
    }

    /// Adds those losses of an earlier attempt that a comparison with `tree` would not show.
    fn with_losses_of(
        mut self,
        git: &Git,
        baseline: &Snapshot,
        earlier: Discarded,
    ) -> Result<Self> {
        let gone = earlier.stash.iter().filter(|entry| !self.stash.contains(entry));
        self.stash.extend(Vec::from_iter(gone.cloned()));
        self.unsaved.extend(earlier.unsaved.iter().cloned());
        self.unsaved.sort_unstable();
        self.unsaved.dedup();
        let present = trees::with_files_as_now(git, Some(&earlier.left), &earlier.paths)?;
        let edited = trees::changed_paths(git, &earlier.left, &present)?;
        self.still_lost = &Paths::from_iter(earlier.paths.iter().map(Into::into)) - &edited;
        self.still_lost.retain(|path| baseline.had_ignored(path));
        if !self.still_lost.is_empty() {
            let saved = self.ignored_tree.as_ref().unwrap_or(&earlier.found);
            let is_lost = |path: &Path| self.still_lost.contains(path);
            self.ignored_tree = Some(trees::graft(git, saved, &earlier.found, is_lost)?);
        }
        self.edited_unrestored = (!edited.is_empty()).then_some((earlier, edited));
        Ok(self)
    }

    /// What an earlier attempt discarded counts too, as long as it is not back.
    pub fn discarded(
        &self,
        git: &Git,
        [baseline, end]: [&Snapshot; 2],
    ) -> Result<Option<Discarded>> {
        let (top, head) = (&git.repo.top, git.tree_of(baseline.head.as_ref())?);
        let mut suspects = self.dirty.clone();
        if !suspects.is_empty() {
            suspects = &suspects & &trees::changed_paths(git, &self.tree, &end.tree)?;
        }
        let is_touched = |(name, print): &(&String, _)| {
            fingerprint::of(&top.join(name)).as_ref() != Some(*print)
        };
        let mut ignored = self.still_lost.clone();
        ignored.extend(self.saved.iter().filter(is_touched).map(|file| file.0.into()));
        let mut stash_gone = self.stash.clone();
        if !stash_gone.is_empty() {
            let now = stash(git)?;
            stash_gone.retain(|entry| now.iter().all(|other| other.commit != entry.commit));
        }
        let mut unsaved = self.unsaved.clone();
        unsaved.retain(|name| top.join(name).symlink_metadata().is_err());

        let mut found = self.tree.clone();
        let mut left = end.tree.clone();
        if let Some(saved) = self.ignored_tree.as_ref().filter(|_| !ignored.is_empty()) {
            found = trees::graft(git, &found, saved, |path| ignored.contains(path))?;
            left = trees::with_files_as_now(git, Some(&left), &ignored)?;
        }
        let mut lost = lost_files(git, [&head, &found, &left], &suspects, &ignored)?;
        if let Some((before, edited)) = &self.edited_after {
            // The user's lines may be few beside those that the last attempt wrote in the same file.
            lost.extend(lost_files(
                git,
                [before, &found, &left],
                &(edited & &suspects),
                &Paths::new(),
            )?);
        }
        if let Some((earlier, edited)) = &self.edited_unrestored {
            let edited = edited - &lost;
            let present = trees::with_files_as_now(git, Some(&left), &edited)?;
            let ignored =
                edited.iter().filter(|path| baseline.had_ignored(path)).cloned().collect();
            let lacking = lost_files(git, [&head, &earlier.found, &present], &edited, &ignored)?;
            // With the earlier `left`, a restore takes the user's edits for later ones, and keeps them.
            found = trees::graft(git, &found, &earlier.found, |path| lacking.contains(path))?;
            left = trees::graft(git, &left, &earlier.left, |path| lacking.contains(path))?;
            lost.extend(lacking);
        }
        if lost.is_empty() && stash_gone.is_empty() && unsaved.is_empty() {
            return Ok(None);
        }
        let files = Discarded::of_files(git, [&head, &found, &left], &lost, &self.with_crlf)?;
        Ok(Some(Discarded { stash: stash_gone, unsaved, ..files }))
    }
}
