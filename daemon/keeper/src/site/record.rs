//! Records what was done at a run's site: by the worker, the user's Git hooks and the check. All of
//! it blocks.

use super::{Site, Watched, unseen};
use crate::{
    commit_hooks::Stage,
    evidence::{self, check_inputs},
    folder::discarded_file,
    report,
};
use cwctl_core::run::ParentChange;
use cwctl_git::{
    Git, changes,
    fingerprint::{self, Fingerprints},
    hooks::Hooks,
    ignored,
    snapshot::{Budget, Snapshot},
    some_paths,
    store::{BASELINE, Span},
    trees,
};
use cwctl_protocol::{
    Error, Result,
    status::{Mode, Warning, WarningKind},
};
use cwctl_system::{
    both,
    files::{self, Durability},
};
use cwctl_worktree::lend;
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

impl Site {
    /// Returns what a read-only run changed. `proposed` is the commit message in the worker's report.
    pub fn after_worker(&mut self, has_finished: bool, proposed: Option<String>) -> Option<String> {
        let judged = self.take_back_worktree().and_then(|()| self.judge_worker(has_finished));
        let settled = self.settle_message(proposed).and_then(|()| self.disregard_hook_edits());
        self.warn_if_unknown(settled);
        let is_check_next =
            self.spec.check.is_some() || self.hooks.as_ref().is_some_and(|hook| !hook.is_empty());
        if let Some(worktree) = self.worktree.as_ref().filter(|_| has_finished && is_check_next) {
            let listing = self.watched.as_mut().and_then(|watched| watched.listing.take());
            self.unseen_before_check = unseen(worktree, listing.as_ref()).ok();
        }
        self.warn_if_unknown(judged).flatten()
    }

    fn judge_worker(&mut self, has_finished: bool) -> Result<Option<String>> {
        let Some(watched) = &mut self.watched else { return Ok(None) };
        let now = watched.snapshot()?;
        let Watched { git, start, after_worker, .. } = watched;
        let end = &*after_worker.insert(now);
        let has_moved = (&start.head, &start.branch) != (&end.head, &end.branch);
        if self.spec.mode == Mode::Write {
            let is_unchanged = (&start.tree, &start.opaque) == (&end.tree, &end.opaque);
            if is_unchanged && !has_moved && has_finished && !self.spec.is_aside() {
                let whose = if self.spec.retry.is_some() {
                    "this attempt"
                } else if self.spec.fork().is_some() {
                    "the worker"
                } else {
                    "the command"
                };
                let message = format!("{whose} changed no file that Git sees, and made no commit");
                self.control.warn(Warning::new(WarningKind::NoChanges, message));
            }
            return Ok(None);
        }
        // A command without `write` takes no lease, and is not forbidden to write.
        if self.spec.fork().is_none() {
            return Ok(None);
        }
        let mut changed = changed_paths(git, start, end)?;
        changed.retain(|path| Some(git.repo.top.join(path)) != self.todo);
        Ok(match changed.is_empty() {
            false => Some(some_paths(changed)),
            true => has_moved.then(|| "its HEAD".to_owned()),
        })
    }

    /// The work so far, if there is any for a commit.
    fn work(&self) -> Option<(&Watched, &Snapshot)> {
        let watched = self.watched.as_ref().filter(|_| self.spec.mode == Mode::Write)?;
        let end = watched.after_worker.as_ref().filter(|end| end.tree != watched.baseline.tree)?;
        Some((watched, end))
    }

    fn settle_message(&self, proposed: Option<String>) -> Result<()> {
        let Some((Watched { git, baseline, .. }, end)) = self.work() else { return Ok(()) };
        let spec = &self.spec;
        let mut message =
            proposed.or(spec.retry.as_ref().and_then(|retry| retry.commit_message.clone()));
        // A later attempt may find a commit there whose message was rejected with it.
        let is_squashed = spec.worktree.is_some() && !spec.keep_commits && spec.retry.is_none();
        if let Some((base, head)) = baseline.head.as_ref().zip(end.head.as_ref())
            && message.is_none()
            && is_squashed
            && base != head
        {
            let call = git
                .call("rev-list --no-commit-header --encoding=UTF-8 --format=%B%x00 -2")
                .arg(head);
            let listed = call.arg(format!("^{base}")).arg("--").text()?;
            if let [only] = listed.split_terminator('\0').collect::<Vec<_>>()[..] {
                message = report::as_message(only);
            }
        }
        let message = message.unwrap_or_else(|| spec.default_commit_message());
        self.control.observe(|seen| seen.commit_message = Some(message));
        Ok(())
    }

    fn disregard_hook_edits(&mut self) -> Result<()> {
        let store = self.store();
        match self.hooks.as_mut().zip(self.hooks_before.take()) {
            Some((hooks, before)) => hooks.disregard_changes(before, &store),
            None => Ok(()),
        }
    }

    /// None if there is no hook or no work. `index` is a file that the hooks may write.
    pub fn work_for_hooks(&self, index: PathBuf) -> Option<(Hooks, Stage, Snapshot)> {
        let hooks = self.hooks.clone().filter(|hooks| !hooks.is_empty())?;
        let judged = match &self.watched {
            Some(watched) if self.spec.tries_hooks => {
                watched.after_worker.as_ref().map(|end| (watched, end))
            }
            _ => self.spec.fork().and(self.work()),
        };
        let (Watched { git, baseline, .. }, end) = judged.filter(|(_, end)| end.head.is_some())?;
        let stage = Stage {
            git: git.clone(),
            start: Some(baseline.clone()).filter(|start| start.head.is_some())?,
            worktree: self.worktree.as_ref().map(|worktree| worktree.record.info.id.clone()),
            root: self.root.clone(),
            env: self.env.clone(),
            index,
        };
        Some((hooks, stage, end.clone()))
    }

    /// A formatter's edits join the work. Returns the checkout as it now counts.
    pub fn after_hooks(&mut self, mut now: Snapshot) -> Result<Snapshot> {
        self.note_made_by_check(&mut now, &Fingerprints::new())?;
        self.watched.iter_mut().for_each(|watched| watched.after_worker = Some(now.clone()));
        Ok(now)
    }

    pub fn before_check(&mut self) {
        if let Some(watched) = &mut self.watched {
            let ignored = watched.after_worker.iter().flat_map(|snapshot| &snapshot.new_ignored);
            let print = |name: &String| {
                Some((name.clone(), fingerprint::of(&watched.git.repo.top.join(name))?))
            };
            watched.ignored_before_check = Some(ignored.filter_map(print).collect());
        }
    }

    /// An ignored file that the check made, or made anew, is nothing that the check could lack.
    fn note_made_by_check(&mut self, now: &mut Snapshot, before: &Fingerprints) -> Result<()> {
        let store = self.store();
        let Some(Watched { git, baseline, after_worker: Some(after_worker), .. }) =
            &mut self.watched
        else {
            return Ok(());
        };
        let workers: HashSet<_> = after_worker.new_ignored.iter().collect();
        let is_rewritten = |name: &String| {
            before
                .get(name)
                .is_some_and(|was| fingerprint::of(&git.repo.top.join(name)).as_ref() != Some(was))
        };
        let made: Vec<_> = now
            .new_ignored
            .extract_if(.., |name| !workers.contains(name) || is_rewritten(name))
            .collect();
        match baseline.ignored.as_mut().filter(|_| !made.is_empty()) {
            Some(ignored) => ignored.by_checks.extend(made),
            None => return Ok(()),
        }
        store.save(BASELINE, &Span::new(&git.repo, baseline, None))
    }

    /// Records the evidence, and removes a worktree that is untouched.
    pub fn conclude(&mut self) -> Option<ParentChange> {
        let taken_back = self.take_back_worktree();
        let recorded = self.record_changes();
        self.warn_if_unknown(taken_back.clone().and(recorded));
        // One that is still lent may hold commits that nothing else has.
        if let Err(error) = taken_back.and_then(|()| self.settle_worktree()) {
            self.control.warn(Warning::new(WarningKind::WorktreeUnsettled, error.message));
        }
        let (git, before) = self.parent.as_ref()?;
        let now = Snapshot::take(git, Budget::NOTHING, Some(before)).ok()?;
        let mut changed = fingerprint::differing(&before.opaque, &now.opaque);
        changed.retain(|&path| Some(git.repo.top.join(path)) != self.todo);
        let has_moved = (&before.head, &before.branch) != (&now.head, &now.branch);
        Some(ParentChange { files: (!changed.is_empty()).then(|| some_paths(changed)), has_moved })
    }

    fn record_changes(&mut self) -> Result<()> {
        let Some(watched) = &mut self.watched else { return Ok(()) };
        let before_check = watched.ignored_before_check.take();
        let mut end = match watched.after_worker.clone() {
            Some(end) if before_check.is_none() => end,
            // A check seldom changes a file, so the diff will be of what the worker left.
            Some(left) => {
                let (objects, from) =
                    (watched.git.without_checkout(), watched.baseline.tree.clone());
                both(|| watched.snapshot(), || changes::look_ahead(&objects, &from, &left.tree)).0?
            }
            None => watched.snapshot()?,
        };
        if let Some(before) = &before_check {
            self.note_made_by_check(&mut end, before)?;
        }
        let Some(Watched { git, baseline, after_worker, .. }) = &self.watched else {
            return Ok(());
        };
        let (store, run, warn) =
            (self.store(), &self.spec.id, |warning| self.control.warn(warning));
        store.save(run.as_str(), &Span::new(&git.repo, baseline, Some(&end)))?;
        if let Some(found) = &self.found
            && let Some(discarded) = found.discarded(git, [baseline, &end])?
        {
            files::replace_json(&discarded_file(&store, run), &discarded, Durability::Synced)?;
            warn(discarded.warning(run));
        }
        let objects = git.without_checkout();
        let changes = changes::between(&objects, baseline, &end)?;
        let by_check =
            after_worker.as_ref().map(|before| changed_paths(git, before, &end)).transpose()?;
        if let Some(paths) = by_check.filter(|paths| !paths.is_empty()) {
            let message = format!(
                "the check changed files, which now count as the run's: {}",
                some_paths(paths)
            );
            warn(Warning::new(WarningKind::CheckChangedFiles, message));
        }
        if self.control.observed().check.is_some_and(|(passed, _)| passed == Some(false)) {
            evidence::test_files::left_failing(&changes).into_iter().for_each(warn);
        }
        let span = [baseline, &end];
        evidence::warnings(&objects, &self.spec, span, &changes, &self.conflicts())?
            .into_iter()
            .for_each(warn);
        if let Some(hooks) = self.hooks.as_ref().filter(|hooks| !hooks.is_empty()) {
            let changed = check_inputs::of_hooks(&objects, &hooks.text(), &changes);
            let changed = evidence::unless_listed(&objects, &self.spec, &changes, changed)?;
            evidence::about(
                WarningKind::HooksChanged,
                "it changed what your Git hooks run",
                changed,
            )
            .into_iter()
            .for_each(warn);
        }
        if let Some(worktree) = &self.worktree {
            let read = |top: &Path, path: &String| std::fs::read(top.join(path)).ok();
            let mut edited = baseline.withheld.clone();
            edited.retain(|path| {
                read(&git.repo.top, path) != read(&worktree.record.parent.top, path)
            });
            let what =
                "its copies of untracked files of yours differ from those, and will not land";
            evidence::about(WarningKind::CopyChanged, what, edited).into_iter().for_each(warn);
        }
        let changes_rules = changes.files.iter().any(|file| file.path.ends_with(".gitignore"));
        if let Some(worktree) = self.worktree.as_ref().filter(|_| changes_rules) {
            let mut exposed = ignored::not_ignored(git, &worktree.record.parent_ignored)?;
            exposed.retain(|path| !end.withheld.contains(path));
            let what = "your checkout ignores these files, and its `.gitignore` does not, so your next `git add` could commit them";
            evidence::about(WarningKind::NoLongerIgnored, what, exposed).into_iter().for_each(warn);
        }
        self.worktree
            .iter()
            .filter_map(|worktree| lend::set_aside_warning(&worktree.record))
            .for_each(warn);
        self.control.observe(|seen| seen.changes = Some(evidence::abridged(changes)));
        self.worktree
            .iter_mut()
            .for_each(|worktree| worktree.record.info.status.clone_from(&end.status));
        Ok(())
    }

    pub(super) fn warn_if_unknown<T>(&self, result: Result<T>) -> Option<T> {
        let warn = |error: &Error| {
            let message = format!("the state of the checkout was not recorded: {error}");
            self.control.warn(Warning::new(WarningKind::CheckoutUnknown, message));
        };
        result.inspect_err(warn).ok()
    }
}

fn changed_paths(git: &Git, start: &Snapshot, end: &Snapshot) -> Result<trees::Paths> {
    let mut paths = trees::changed_paths(git, &start.tree, &end.tree)?;
    paths.extend(
        fingerprint::differing(&start.opaque, &end.opaque)
            .into_iter()
            .map(|path| Path::new(path).into()),
    );
    Ok(paths)
}
