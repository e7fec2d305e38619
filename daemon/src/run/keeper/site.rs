//! Where a run works: makes it ready, and afterwards records what was done there. All of it blocks.

use super::control::Control;
use crate::{
    checkout::{
        Git, Repo, changes,
        fingerprint::{self, Fingerprints},
        snapshot::{Budget, Snapshot},
        some_paths,
        store::{BASELINE, Span, Store},
        trees,
    },
    run::{
        evidence,
        state::{
            outcome::{News, ParentChange},
            request::Request,
        },
    },
    store::root::Root,
    worktree::{BeforeSetup, Conflicts, Proof, Stage, Worktree},
};
use cwctl_protocol::{
    Environment, Error, Result,
    status::{Mode, Warning},
    worktree::WorktreeState,
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio_util::sync::CancellationToken;

pub struct Site {
    request: Arc<Request>,
    root: Root,
    env: Environment,
    control: Control,
    cancel: CancellationToken,
    /// The parent ticks its boxes while runs go on.
    pub todo: Option<PathBuf>,
    worktree: Option<Worktree>,
    watched: Option<Watched>,
    /// The checkout that the worktree was made from, as the worker's start found it.
    parent: Option<(Git, Snapshot)>,
    unseen_before_check: Option<Fingerprints>,
    before_setup: Option<BeforeSetup>,
}

struct Watched {
    git: Git,
    /// At the first attempt's start.
    baseline: Snapshot,
    start: Snapshot,
    after_worker: Option<Snapshot>,
}

impl Site {
    pub fn new(request: Arc<Request>, root: Root, env: Environment, control: Control) -> Self {
        let cancel = CancellationToken::new();
        let (todo, worktree, watched, parent, unseen_before_check) = Default::default();
        Self {
            request,
            root,
            env,
            control,
            cancel,
            todo,
            worktree,
            watched,
            parent,
            unseen_before_check,
            before_setup: None,
        }
    }

    pub fn stop_git_on(&mut self, cancel: CancellationToken) {
        self.worktree.iter_mut().for_each(|it| it.stop_git_on(cancel.clone()));
        let gits = self
            .watched
            .iter_mut()
            .map(|it| &mut it.git)
            .chain(self.parent.iter_mut().map(|it| &mut it.0));
        gits.for_each(|git| *git = git.clone().until(cancel.clone()));
        self.cancel = cancel;
    }

    fn store(&self) -> Store {
        Store(self.root.snapshots(self.request.first_attempt()))
    }

    pub fn repo(&self) -> Option<Repo> {
        let found = || Repo::at(self.request.top()).ok();
        self.watched.as_ref().map(|it| it.git.repo.clone()).or_else(found)
    }

    pub fn conflicts(&self) -> Conflicts {
        self.worktree.as_ref().map(|it| it.record.conflicts.clone()).unwrap_or_default()
    }

    /// Returns whether it is still to be set up.
    pub fn enter_worktree(&mut self) -> Result<bool> {
        let mut worktree = Worktree::open(&self.root, self.request.first_attempt(), &self.env)?;
        worktree.stop_git_on(self.cancel.clone());
        worktree.record.require_usable(&self.request.id)?;
        worktree.record.last_run =
            self.request.attached_to.as_ref().unwrap_or(&self.request.id).clone();
        let worktree = self.worktree.insert(worktree);
        if !matches!(worktree.record.stage, Stage::Ready | Stage::Bootstrapping) {
            worktree.create()?.into_iter().for_each(|warning| self.control.warn(warning));
            self.control.observe(|seen| seen.news.push(News::Created));
        } else if self.request.retry.is_some() {
            worktree.include_again()?.into_iter().for_each(|warning| self.control.warn(warning));
        }
        let sets_up_again = self.request.retry.as_ref().is_some_and(|retry| retry.sets_up_again);
        if sets_up_again && worktree.record.stage == Stage::Ready {
            self.before_setup = Some(worktree.before_setup()?);
        }
        let mut info = worktree.record.describe();
        (info.state, info.kept_because) = (WorktreeState::Active, None);
        self.control.observe(|seen| seen.worktree = Some(info));
        // It may be one that Git does not track.
        let cwd = &self.request.cwd;
        std::fs::create_dir_all(cwd).map_err(|cause| Error::io("create", cwd, &cause))?;
        Ok(worktree.record.stage == Stage::Bootstrapping || sets_up_again)
    }

    /// However the setup ended, what it did in a worktree that was kept is nobody's work.
    pub fn after_setup(&mut self) -> Result<()> {
        match self.worktree.as_mut().zip(self.before_setup.take()) {
            Some((worktree, before)) => worktree.absorb_setup(before),
            None => Ok(()),
        }
    }

    /// A worktree must be known before it is worked in. In place, the work goes on regardless.
    pub fn begin(&mut self) -> Result<()> {
        match self.worktree.is_some() {
            true => self.begin_in_worktree()?,
            false if self.request.is_watched() => {
                let begun = self.begin_in_place();
                self.warn_if_unknown(begun);
            }
            false if self.request.owned_files.is_empty() => {}
            false => {
                let message = "`ownedFiles` cannot be checked outside Git";
                self.control.warn(Warning::new("checkout-unknown", message));
            }
        }
        let checkout = self.watched.as_ref().map(|it| it.start.summary(&it.git.repo.top));
        self.control.observe(|seen| seen.checkout = checkout);
        Ok(())
    }

    fn begin_in_place(&mut self) -> Result<()> {
        let store = self.store();
        let git = Git::discover(self.request.top(), &self.env)?.until(self.cancel.clone());
        let git = store.open(&git)?;
        // What changed between a reader's attempts is not its doing.
        let earlier =
            store.load(BASELINE)?.filter(|_| self.request.mode == Mode::Write).map(|it| it.start);
        let budget = if earlier.is_some() { Budget::WORK } else { Budget::BACKGROUND };
        let start = Snapshot::take(&git, budget, earlier.as_ref())?;
        let last =
            self.request.retry.as_ref().map(|retry| store.load(retry.of.as_str())).transpose()?;
        let baseline = match (earlier, last.flatten().and_then(|span| span.end)) {
            (Some(earlier), Some(left)) => earlier.absorbing(&git, &left, &start)?,
            (earlier, _) => earlier.unwrap_or(start.clone()),
        };
        store.save(BASELINE, &Span::new(&git.repo, &baseline, None))?;
        self.watched = Some(Watched { git, baseline, start, after_worker: None });
        Ok(())
    }

    fn begin_in_worktree(&mut self) -> Result<()> {
        let Some(worktree) = &mut self.worktree else { return Ok(()) };
        // A confined worker cannot write there, and a parent that cannot be read is no reason to fail.
        let parent = Git::discover(&worktree.record.parent.top, &self.env).ok();
        let parent = parent.filter(|_| self.request.sandbox.is_none());
        let look =
            |git: Git| Some((git.clone(), Snapshot::take(&git, Budget::NOTHING, None).ok()?));
        let (watched, parent) = std::thread::scope(|scope| {
            let parent =
                scope.spawn(|| parent.map(|git| git.until(self.cancel.clone())).and_then(look));
            (watch(worktree, &self.request, &self.control), parent.join().ok().flatten())
        });
        (self.watched, self.parent) = (Some(watched?), parent);
        Ok(())
    }

    /// No worker has been there, so all that is there is the bootstrap's.
    pub fn abandon_bootstrap(&mut self) {
        if let Some(worktree) =
            self.worktree.as_mut().filter(|_| self.control.observed().news == [News::Created])
        {
            worktree.record.stage = Stage::Removing;
        }
    }

    /// Returns what a read-only run changed.
    pub fn after_worker(&mut self, has_finished: bool) -> Option<String> {
        let judged = self.judge_worker(has_finished);
        let is_check_next = has_finished && self.request.check.is_some();
        if let Some(worktree) = self.worktree.as_ref().filter(|_| is_check_next) {
            self.unseen_before_check = worktree.unseen().ok();
        }
        self.warn_if_unknown(judged).flatten()
    }

    fn judge_worker(&mut self, has_finished: bool) -> Result<Option<String>> {
        let Some(Watched { git, baseline, start, after_worker }) = &mut self.watched else {
            return Ok(None);
        };
        let end = &*after_worker.insert(Snapshot::take(git, Budget::WORK, Some(baseline))?);
        let mut changed = changed_paths(git, start, end)?;
        let has_moved = (&start.head, &start.branch) != (&end.head, &end.branch);
        if self.request.mode == Mode::Write {
            let is_aside = self.request.part.as_ref().is_some_and(|it| it.is_aside);
            if changed.is_empty() && !has_moved && has_finished && !is_aside {
                let whose = if self.request.retry.is_some() {
                    "this attempt"
                } else if self.request.fork().is_some() {
                    "the worker"
                } else {
                    "the command"
                };
                let message = format!("{whose} changed no file that Git sees, and made no commit");
                self.control.warn(Warning::new("no-changes", message));
            }
            return Ok(None);
        }
        changed.retain(|path| Some(git.repo.top.join(path)) != self.todo);
        Ok(match changed.is_empty() {
            false => Some(some_paths(changed)),
            true => has_moved.then(|| "its HEAD".to_owned()),
        })
    }

    /// Records the evidence, and removes a worktree that is untouched.
    pub fn conclude(&mut self, has_checked: bool) -> Option<ParentChange> {
        let recorded = self.record_changes(has_checked);
        self.warn_if_unknown(recorded);
        if let Err(error) = self.settle_worktree() {
            self.control.warn(Warning::new("worktree-unsettled", error.message));
        }
        let (git, before) = self.parent.as_ref()?;
        let now = Snapshot::take(git, Budget::NOTHING, None).ok()?;
        let mut changed = fingerprint::differing(&before.opaque, &now.opaque);
        changed.retain(|&path| Some(git.repo.top.join(path)) != self.todo);
        let has_moved = (&before.head, &before.branch) != (&now.head, &now.branch);
        Some(ParentChange { files: (!changed.is_empty()).then(|| some_paths(changed)), has_moved })
    }

    fn record_changes(&mut self, has_checked: bool) -> Result<()> {
        let Some(Watched { git, baseline, after_worker, .. }) = &self.watched else {
            return Ok(());
        };
        let end = match after_worker {
            Some(end) if !has_checked => end.clone(),
            _ => Snapshot::take(git, Budget::WORK, Some(baseline))?,
        };
        self.store().save(self.request.id.as_str(), &Span::new(&git.repo, baseline, Some(&end)))?;
        let objects = git.without_checkout();
        let changes = changes::between(&objects, baseline, &end)?;
        let by_check =
            after_worker.as_ref().map(|before| changed_paths(git, before, &end)).transpose()?;
        if let Some(paths) = by_check.filter(|paths| !paths.is_empty()) {
            let message = format!(
                "the check changed files, which now count as the run's: {}",
                some_paths(paths)
            );
            self.control.warn(Warning::new("check-changed-files", message));
        }
        let warnings = evidence::warnings(
            &objects,
            &self.request,
            [baseline, &end],
            &changes,
            &self.conflicts(),
        )?;
        warnings.into_iter().for_each(|warning| self.control.warn(warning));
        self.control.observe(|seen| seen.changes = Some(evidence::abridged(changes)));
        self.worktree.iter_mut().for_each(|it| it.record.info.status.clone_from(&end.status));
        Ok(())
    }

    fn settle_worktree(&mut self) -> Result<()> {
        let Some(worktree) = &mut self.worktree else { return Ok(()) };
        if let Some(before) = &self.unseen_before_check {
            // What this misses only makes the worktree stay.
            let _ = worktree.spare_since(before);
        }
        let existed =
            worktree.record.stage != Stage::Removed && self.control.observed().worktree.is_some();
        let is_needed = worktree.record.is_handed && worktree.record.stage == Stage::Ready;
        worktree.record.info.kept_because = worktree
            .loss(Proof::Untouched)
            .or(is_needed.then(|| "its handoff works there".to_owned()));
        let settled = match worktree.record.info.kept_because {
            Some(_) => worktree.save(),
            None => worktree.remove(),
        };
        let info = worktree.record.describe();
        self.control.observe(|seen| {
            seen.news.extend((existed && info.removed).then_some(News::Removed));
            seen.worktree = Some(info);
        });
        settled
    }

    fn warn_if_unknown<T>(&self, result: Result<T>) -> Option<T> {
        let warn = |error: &Error| {
            let message = format!("the state of the checkout was not recorded: {error}");
            self.control.warn(Warning::new("checkout-unknown", message));
        };
        result.inspect_err(warn).ok()
    }
}

fn watch(worktree: &mut Worktree, request: &Request, control: &Control) -> Result<Watched> {
    let git = worktree.git()?;
    let mut fresh = (worktree.record.stage == Stage::Bootstrapping)
        .then(|| worktree.finish_bootstrap())
        .transpose()?;
    if let Some(onto) = request.retry.as_ref().and_then(|retry| retry.onto.as_ref()) {
        let message = format!("{}: work before merging {}", request.task_id, onto.branch);
        worktree
            .move_onto(&onto.branch, &onto.tip, &message)?
            .into_iter()
            .for_each(|it| control.warn(it));
        let mut info = worktree.record.describe();
        (info.state, info.kept_because, fresh) = (WorktreeState::Active, None, None);
        control.observe(|seen| seen.worktree = Some(info));
    }
    let (baseline, start) = match fresh {
        Some(fresh) => (fresh.clone(), fresh),
        None => {
            let baseline = worktree.baseline()?;
            worktree.save()?;
            (baseline.clone(), Snapshot::take(&git, Budget::WORK, Some(&baseline))?)
        }
    };
    Ok(Watched { git, baseline, start, after_worker: None })
}

fn changed_paths(git: &Git, start: &Snapshot, end: &Snapshot) -> Result<trees::Paths> {
    let mut paths = trees::changed_paths(git, &start.tree, &end.tree)?;
    paths.extend(
        fingerprint::differing(&start.opaque, &end.opaque)
            .into_iter()
            .map(|it| Path::new(it).into()),
    );
    Ok(paths)
}
