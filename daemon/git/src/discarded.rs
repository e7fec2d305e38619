//! Notices that a writer in place, or the integration of carried work, has discarded uncommitted work
//! of the user's, and brings it back.

use super::{
    Git, Repo,
    changes::with_new_markers,
    fingerprint::{self, Fingerprints},
    ignored,
    line_endings::with_crlf_normalised,
    lost_files::lost_files,
    snapshot::Snapshot,
    some_paths,
    trees::{self, Paths},
    update::Update,
};
use cwctl_protocol::{
    ObjectId, Result, RunId,
    status::{Warning, WarningKind},
    text::count,
};
use serde::{Deserialize, Serialize};
use std::{collections::HashSet, path::Path};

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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StashEntry {
    commit: ObjectId,
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Discarded {
    pub repo: Repo,
    paths: Vec<String>,
    /// Three trees that differ only in `paths`: as committed, as the run found them and as it left them.
    committed: ObjectId,
    found: ObjectId,
    left: ObjectId,
    /// The newest first.
    stash: Vec<StashEntry>,
    /// Gone, and too large or too many to have been saved.
    unsaved: Vec<String>,
    /// Those of `paths` that the user had with CRLF, though `found` has them with LF.
    #[serde(default)]
    with_crlf: Vec<String>,
    /// Whether it has been brought back once.
    #[serde(default)]
    pub is_restored: bool,
}

/// The files that could not simply be brought back, because the user has edited the same lines since.
pub enum EditedSince {
    /// They have conflict markers now.
    Marked(Paths),
    /// They had been brought back before those edits, and are left as they are.
    Left(Paths),
}

impl Found {
    /// `baseline` is of the first attempt's start, so what earlier attempts made is not in it.
    pub fn note(git: &Git, baseline: &Snapshot, since: Option<SinceLastAttempt>) -> Result<Self> {
        let top = &git.repo.top;
        let (mut tree, mut edited_after, mut with_crlf) =
            (baseline.tree.clone(), None, Paths::new());
        let mut earlier = None;
        if let Some(SinceLastAttempt { left, now, discarded }) = since {
            let edited = trees::changed_paths(git, &left.tree, &now.tree)?;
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
            unsaved,
            stash,
            with_crlf,
        };
        match earlier {
            Some(earlier) => found.with_losses_of(git, baseline, earlier),
            None => Ok(found),
        }
    }

    /// Adds what an earlier attempt discarded, and what `baseline` cannot show: ignored files and the stash.
    fn with_losses_of(
        mut self,
        git: &Git,
        baseline: &Snapshot,
        earlier: Discarded,
    ) -> Result<Self> {
        let gone = Vec::from_iter(earlier.stash.into_iter().filter(|it| !self.stash.contains(it)));
        self.stash.extend(gone);
        self.unsaved.extend(earlier.unsaved);
        self.unsaved.sort_unstable();
        self.unsaved.dedup();
        let mut ignored = Paths::from_iter(earlier.paths.into_iter().map(Into::into));
        ignored.retain(|path| baseline.had_ignored(path));
        if !ignored.is_empty() {
            let present = trees::with_files_as_now(git, Some(&earlier.left), &ignored)?;
            self.still_lost = &ignored - &trees::changed_paths(git, &earlier.left, &present)?;
            let saved = self.ignored_tree.as_ref().unwrap_or(&earlier.found);
            let is_lost = |path: &Path| self.still_lost.contains(path);
            self.ignored_tree = Some(trees::graft(git, saved, &earlier.found, is_lost)?);
        }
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
        if lost.is_empty() && stash_gone.is_empty() && unsaved.is_empty() {
            return Ok(None);
        }
        let files = Discarded::of_files(git, [&head, &found, &left], &lost, &self.with_crlf)?;
        Ok(Some(Discarded { stash: stash_gone, unsaved, ..files }))
    }
}

impl Discarded {
    fn of_files(
        git: &Git,
        [head, found, left]: [&ObjectId; 3],
        lost: &Paths,
        with_crlf: &Paths,
    ) -> Result<Self> {
        let only_lost = |source| trees::graft(git, found, source, |path| lost.contains(path));
        Ok(Self {
            repo: git.repo.clone(),
            paths: lost.iter().map(ignored::name).collect(),
            committed: only_lost(head)?,
            found: found.clone(),
            left: only_lost(left)?,
            stash: Vec::new(),
            unsaved: Vec::new(),
            is_restored: false,
            with_crlf: lost.intersection(with_crlf).map(ignored::name).collect(),
        })
    }

    /// What an update of the checkout would discard among the `replaced` files. The trees are of its
    /// HEAD, of its files now and of its files afterwards.
    pub(super) fn by_update(
        git: &Git,
        trees: [&ObjectId; 3],
        replaced: &Paths,
    ) -> Result<Option<Self>> {
        let lost = lost_files(git, trees, replaced, &Paths::new())?;
        if lost.is_empty() {
            return Ok(None);
        }
        Self::of_files(git, trees, &lost, &with_crlf_normalised(git, trees[1], &lost)?).map(Some)
    }

    /// What takes the place of [`Self::warning`] once the work is back.
    pub fn restored_warning(&self) -> Warning {
        let mut message =
            "the uncommitted work that the run discarded has been restored".to_owned();
        if !self.unsaved.is_empty() {
            message += &format!(", except for {}", some_paths(&self.unsaved));
        }
        Warning::new(WarningKind::WorkRestored, message)
    }

    pub fn warning(&self, run: &RunId) -> Warning {
        let entries = count(self.stash.len(), "entry", "entries") + " of your stash";
        let saved = [
            (!self.paths.is_empty()).then(|| some_paths(&self.paths)),
            (!self.stash.is_empty()).then_some(entries),
        ];
        let saved = saved.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let sentences = [
            (!saved.is_empty()).then(|| format!("{saved}. `cwctl restore {run}` brings that back")),
            (!self.unsaved.is_empty()).then(|| {
                format!("no copy was small enough to keep of {}", some_paths(&self.unsaved))
            }),
        ];
        let sentences = sentences.into_iter().flatten().collect::<Vec<_>>().join("; ");
        Warning::new(
            WarningKind::WorkDiscarded,
            format!("uncommitted work that the run found was discarded: {sentences}"),
        )
    }

    /// What has been done to the files since stays, unless it is the run's and in the way.
    pub fn bring_back(&self, git: &Git) -> Result<Option<EditedSince>> {
        let present = trees::with_files_as_now(git, Some(&self.found), &self.paths)?;
        let merged = trees::merge_trees(git, [&self.committed, &present, &self.found])?;
        let edited_since = trees::changed_paths(git, &self.left, &present)?;
        let is_the_runs =
            |path: &Path| merged.conflicts.contains(path) && !edited_since.contains(path);
        let files = trees::graft(git, &merged.tree, &self.found, is_the_runs)?;
        let mut changes = trees::differences(git, &present, &files)?;
        let lost = HashSet::<_>::from_iter(self.paths.iter().map(Path::new));
        changes.retain(|change| lost.contains(change.path.as_path()));
        let conflicts = &merged.conflicts & &edited_since;
        let (skipped, remaining) = if self.is_restored {
            // The user has had these files back, and has gone on from there.
            let changed = Paths::from_iter(changes.iter().map(|change| change.path.clone()));
            let mut left = &(&changed | &conflicts) & &edited_since;
            left.retain(|path| git.repo.top.join(path).symlink_metadata().is_ok());
            (left.clone(), (!left.is_empty()).then_some(EditedSince::Left(left)))
        } else if conflicts.is_empty() {
            (Paths::new(), None)
        } else {
            // A try that was cut off may have marked these, and a second set of markers would hide the first.
            let marked = with_new_markers(&git.without_checkout(), [&self.found, &present])?;
            let marked = Paths::from_iter(marked.into_iter().map(Into::into));
            (&marked & &conflicts, Some(EditedSince::Marked(conflicts)))
        };
        changes.retain(|change| !skipped.contains(&change.path));
        let with_crlf = self.with_crlf.iter().map(Into::into).collect();
        Update::stage(git, changes, &files, &with_crlf)?.apply(|| Ok(()))?;
        let (git, now) = (trees::with_stand_in_identity(git.without_store()), stash(git)?);
        let missing =
            self.stash.iter().filter(|entry| now.iter().all(|other| other.commit != entry.commit));
        for StashEntry { commit, message } in missing.rev() {
            git.call("stash store --quiet --message").arg(message).arg(commit).run()?;
        }
        Ok(remaining)
    }
}

fn stash(git: &Git) -> Result<Vec<StashEntry>> {
    let listed = git.call("stash list --no-show-signature --format=%H%x20%gs").text()?;
    let entry = |line: &str| {
        let (commit, message) = line.split_once(' ')?;
        Some(StashEntry { commit: ObjectId::parse(commit)?, message: message.to_owned() })
    };
    Ok(listed.lines().filter_map(entry).collect())
}
