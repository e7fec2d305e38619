//! The record of the user's uncommitted work that a writer in place, or the integration of carried
//! work, has discarded. It brings that work back.

use super::{
    Git, Repo,
    changes::with_new_markers,
    ignored,
    line_endings::with_crlf_normalised,
    lost_files::lost_files,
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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StashEntry {
    pub(super) commit: ObjectId,
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Discarded {
    pub repo: Repo,
    pub(super) paths: Vec<String>,
    /// Three trees that differ only in `paths`: as committed, as the run found them and as it left them.
    pub(super) committed: ObjectId,
    pub(super) found: ObjectId,
    pub(super) left: ObjectId,
    /// The newest first.
    pub(super) stash: Vec<StashEntry>,
    /// Gone, and too large or too many to have been saved.
    pub(super) unsaved: Vec<String>,
    /// Those of `paths` that the user had with CRLF, though `found` has them with LF.
    #[serde(default)]
    pub(super) with_crlf: Vec<String>,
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

impl Discarded {
    pub(super) fn of_files(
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

pub(super) fn stash(git: &Git) -> Result<Vec<StashEntry>> {
    let listed = git.call("stash list --no-show-signature --format=%H%x20%gs").text()?;
    let entry = |line: &str| {
        let (commit, message) = line.split_once(' ')?;
        Some(StashEntry { commit: ObjectId::parse(commit)?, message: message.to_owned() })
    };
    Ok(listed.lines().filter_map(entry).collect())
}
