//! Where a run works: makes it ready, and afterwards clears it. All of it blocks.

mod record;

use super::{
    confinement::{Confinement, Surroundings},
    control::Control,
};
use crate::{
    folder::discarded_file,
    spec::{Guest, RunSpec},
};
use cwctl_core::run::WorktreeChange;
use cwctl_git::{
    Git,
    fingerprint::Fingerprints,
    found::{Found, SinceLastAttempt},
    hooks::{Hooks, HooksBefore},
    listing::Listing,
    snapshot::{Budget, Snapshot},
    store::{BASELINE, Span, Store},
};
use cwctl_protocol::{
    Environment, Error, Result,
    status::{Mode, Warning, WarningKind},
    worktree::WorktreeState,
};
use cwctl_system::{both, files, root::Root};
use cwctl_worktree::{
    BeforeSetup, Conflicts, Stage, Worktree, bootstrap, create, lend, loss, onto,
};
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

pub struct Site {
    spec: Arc<RunSpec>,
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
    /// What a writer in place could discard.
    found: Option<Found>,
    /// The user's Git hooks.
    hooks: Option<Hooks>,
    hooks_before: Option<HooksBefore>,
    unseen_before_check: Option<Fingerprints>,
    before_setup: Option<BeforeSetup>,
}

struct Watched {
    git: Git,
    /// At the first attempt's start.
    baseline: Snapshot,
    start: Snapshot,
    /// With what the user's Git hooks then changed.
    after_worker: Option<Snapshot>,
    /// The worker's new ignored files. None unless the check has begun.
    ignored_before_check: Option<Fingerprints>,
    /// What the latest snapshot was made from, with the ignored files. None once a step has run since.
    listing: Option<Listing>,
}

impl Watched {
    fn new(git: Git, baseline: Snapshot, start: Snapshot) -> Self {
        Self { git, baseline, start, after_worker: None, ignored_before_check: None, listing: None }
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let listing = Snapshot::listing(&self.git, Some(&self.baseline))?;
        let now = Snapshot::of(&self.git, &listing, Budget::WORK, Some(&self.baseline))?;
        self.listing = self.baseline.ignored.is_some().then_some(listing);
        Ok(now)
    }
}

impl Site {
    pub fn new(spec: Arc<RunSpec>, root: Root, env: Environment, control: Control) -> Self {
        Self {
            spec,
            root,
            env,
            control,
            cancel: CancellationToken::new(),
            todo: None,
            worktree: None,
            watched: None,
            parent: None,
            found: None,
            hooks: None,
            hooks_before: None,
            unseen_before_check: None,
            before_setup: None,
        }
    }

    pub fn stop_git_on(&mut self, cancel: CancellationToken) {
        self.worktree.iter_mut().for_each(|worktree| worktree.stop_git_on(cancel.clone()));
        let gits = self
            .watched
            .iter_mut()
            .map(|watched| &mut watched.git)
            .chain(self.parent.iter_mut().map(|parent| &mut parent.0));
        gits.for_each(|git| *git = git.clone().until(cancel.clone()));
        self.cancel = cancel;
    }

    pub fn store(&self) -> Store {
        Store(self.root.snapshots(self.spec.first_attempt()))
    }

    /// `agent_folders` are where the agent writes on its own account.
    pub fn confinement(
        &mut self,
        temp: PathBuf,
        agent_folders: Vec<PathBuf>,
    ) -> Result<Option<Confinement>> {
        let Self { spec, root, env, .. } = self;
        let (worktree, hooks) =
            (self.worktree.as_ref(), self.hooks.as_ref().map(|hook| &*hook.folder));
        let surroundings = Surroundings { spec, root, env, worktree, hooks, temp, agent_folders };
        let read_terms = || lend::Terms::read(worktree?).ok();
        let (confinement, terms) = both(|| surroundings.confinement(), read_terms);
        if let Some((terms, worktree)) = terms.zip(self.worktree.as_mut()) {
            terms.keep_for(worktree);
        }
        confinement
    }

    pub fn lend_worktree(&mut self) -> Result<()> {
        self.worktree.as_mut().map_or(Ok(()), lend::lend)
    }

    fn take_back_worktree(&mut self) -> Result<()> {
        self.worktree.as_mut().map_or(Ok(()), lend::take_back)
    }

    pub fn conflicts(&self) -> Conflicts {
        self.worktree.as_ref().map(|worktree| worktree.record.conflicts.clone()).unwrap_or_default()
    }

    /// Returns whether it is still to be set up.
    pub fn enter_worktree(&mut self) -> Result<bool> {
        let mut worktree = Worktree::open(&self.root, self.spec.first_attempt(), &self.env)?;
        worktree.stop_git_on(self.cancel.clone());
        worktree.record.require_usable(&self.spec.id)?;
        worktree.record.last_run = self.spec.guest_of().unwrap_or(&self.spec.id).clone();
        // The last keeper may have been lost while it was lent.
        lend::take_back(&mut worktree)?;
        let worktree = self.worktree.insert(worktree);
        if !matches!(worktree.record.stage, Stage::Ready | Stage::Bootstrapping) {
            create::create(worktree)?.into_iter().for_each(|warning| self.control.warn(warning));
            self.control.observe(|seen| seen.worktree_changes.push(WorktreeChange::Created));
        } else {
            let guest = self.spec.guest.as_ref().filter(|guest| !guest.has_contents_already);
            take_contents(worktree, guest)?;
            if self.spec.retry.is_some() {
                bootstrap::include_again(worktree)?
                    .into_iter()
                    .for_each(|warning| self.control.warn(warning));
            }
        }
        let sets_up_again = worktree.record.lacks_setup
            || self.spec.retry.as_ref().is_some_and(|retry| retry.sets_up_again);
        if sets_up_again && worktree.record.stage == Stage::Ready {
            self.before_setup = Some(bootstrap::before_setup(worktree)?);
        }
        let mut info = worktree.record.describe();
        (info.state, info.kept_because) = (WorktreeState::Active, None);
        self.control.observe(|seen| seen.worktree = Some(info));
        // It may be one that Git does not track.
        let cwd = &self.spec.cwd;
        std::fs::create_dir_all(cwd).map_err(|cause| Error::io("create", cwd, &cause))?;
        Ok(worktree.record.stage == Stage::Bootstrapping || sets_up_again)
    }

    /// However the setup ended, what it did in a worktree that was kept is nobody's work.
    pub fn after_setup(&mut self) -> Result<()> {
        match self.worktree.as_mut().zip(self.before_setup.take()) {
            Some((worktree, before)) => bootstrap::absorb_setup(worktree, before),
            None => Ok(()),
        }
    }

    /// A worktree must be known before it is worked in. In place, the work goes on regardless.
    pub fn begin(&mut self) -> Result<()> {
        match self.worktree.is_some() {
            true => self.begin_in_worktree()?,
            false if self.spec.is_watched() => {
                let begun = self.begin_in_place();
                self.warn_if_unknown(begun);
            }
            false if self.spec.owned_files.is_empty() => {}
            false => {
                let message = "`ownedFiles` cannot be checked outside Git";
                self.control.warn(Warning::new(WarningKind::CheckoutUnknown, message));
            }
        }
        let checkout =
            self.watched.as_ref().map(|watched| watched.start.summary(&watched.git.repo.top));
        self.control.observe(|seen| seen.checkout = checkout);
        Ok(())
    }

    fn begin_in_place(&mut self) -> Result<()> {
        let store = self.store();
        let git = Git::discover(self.spec.top(), &self.env)?.until(self.cancel.clone());
        let git = store.open(&git)?;
        // What changed between a reader's attempts is not its doing.
        let earlier =
            store.load(BASELINE)?.filter(|_| self.spec.mode == Mode::Write).map(|span| span.start);
        let start = match (&earlier, self.spec.mode) {
            (Some(earlier), _) => Snapshot::take(&git, Budget::WORK, Some(earlier))?,
            (None, Mode::Write) => {
                Snapshot::begin(&git, &Listing::with_ignored(&git)?, Budget::BACKGROUND, [])?
            }
            (None, _) => Snapshot::take(&git, Budget::BACKGROUND, None)?,
        };
        let last =
            self.spec.retry.as_ref().map(|retry| store.load(retry.of.as_str())).transpose()?;
        let left = last.flatten().and_then(|span| span.end);
        let baseline = match (earlier, &left) {
            (Some(earlier), Some(left)) => earlier.absorbing(&git, left, &start)?,
            (earlier, _) => earlier.unwrap_or(start.clone()),
        };
        store.save(BASELINE, &Span::new(&git.repo, &baseline, None))?;
        self.watched = Some(Watched::new(git.clone(), baseline.clone(), start.clone()));
        // In a hold, the user is the one who writes.
        if self.spec.mode == Mode::Write && self.spec.slot().is_some() {
            let since = self.spec.retry.as_ref().zip(left.as_ref()).map(|(retry, left)| {
                let discarded = files::read_json(&discarded_file(&store, &retry.of)).ok();
                SinceLastAttempt { left, now: &start, discarded }
            });
            self.found = Some(Found::note(&git, &baseline, since)?);
            self.keep_hooks(find_hooks(&self.spec, &git, &self.env, &store)?)?;
        }
        Ok(())
    }

    fn keep_hooks(&mut self, hooks: Option<Hooks>) -> Result<()> {
        let Some(hooks) = hooks else { return Ok(()) };
        if self.spec.sandbox.is_none() || self.worktree.is_none() {
            self.hooks_before = hooks.copy_before_worker(&self.store())?;
        }
        self.hooks = Some(hooks);
        Ok(())
    }

    fn begin_in_worktree(&mut self) -> Result<()> {
        let store = self.store();
        let Self { worktree: Some(worktree), spec, env, cancel, control, .. } = self else {
            return Ok(());
        };
        worktree.record.lacks_setup = false;
        // A parent that cannot be read is no reason to fail.
        let parent = Git::discover(&worktree.record.parent.top, env).ok();
        let look_at_parent = || {
            let Some(git) = parent else { return (None, Ok(None)) };
            let (hooks, git) = (find_hooks(spec, &git, env, &store), git.until(cancel.clone()));
            // A confined worker cannot write there.
            let files = spec.sandbox.is_none().then(|| Snapshot::take(&git, Budget::NOTHING, None));
            (files.and_then(Result::ok).map(|files| (git, files)), hooks)
        };
        let (watched, (parent, hooks)) = both(|| watch(worktree, spec, control), look_at_parent);
        (self.watched, self.parent) = (Some(watched?), parent);
        self.keep_hooks(hooks?)
    }

    /// No worker has been there, so all that is there is the bootstrap's.
    pub fn abandon_bootstrap(&mut self) {
        if let Some(worktree) = self
            .worktree
            .as_mut()
            .filter(|_| self.control.observed().worktree_changes == [WorktreeChange::Created])
        {
            worktree.record.stage = Stage::Removing;
        }
    }

    fn settle_worktree(&mut self) -> Result<()> {
        let need = self.spec.need_of_user(&self.control.observed());
        let Some(worktree) = &mut self.worktree else { return Ok(()) };
        let listing = self.watched.as_mut().and_then(|watched| watched.listing.take());
        // What this misses only makes the worktree stay.
        if let Some(before) = &self.unseen_before_check
            && let Ok(now) = unseen(worktree, listing.as_ref())
        {
            loss::spare_since(worktree, before, now);
        }
        let existed =
            worktree.record.stage != Stage::Removed && self.control.observed().worktree.is_some();
        let settled = worktree.settle(listing.as_ref(), need);
        let info = worktree.record.describe();
        self.control.observe(|seen| {
            seen.worktree_changes
                .extend((existed && info.removed).then_some(WorktreeChange::Removed));
            seen.worktree = Some(info);
        });
        settled
    }
}

/// `git` is in the user's own checkout. An unconfined command has no hook run for it.
fn find_hooks(
    spec: &RunSpec,
    git: &Git,
    env: &Environment,
    store: &Store,
) -> Result<Option<Hooks>> {
    (spec.fork().is_some() || spec.sandbox.is_some())
        .then(|| Hooks::of(git, env, store))
        .transpose()
}

fn unseen(worktree: &Worktree, listing: Option<&Listing>) -> Result<Fingerprints> {
    match listing {
        Some(listing) => loss::unseen_in(&worktree.git()?, listing),
        None => loss::unseen(worktree),
    }
}

/// Puts the work that came with a run of another machine into its worktree. Returns whether there was any.
fn take_contents(worktree: &mut Worktree, guest: Option<&Guest>) -> Result<bool> {
    match guest.and_then(|guest| guest.contents.as_ref()) {
        Some(contents) if worktree.record.stage == Stage::Ready => {
            contents.put_into(worktree, &contents.state.files).map(|()| true)
        }
        _ => Ok(false),
    }
}

fn watch(worktree: &mut Worktree, spec: &RunSpec, control: &Control) -> Result<Watched> {
    let git = worktree.git()?;
    let mut fresh = (worktree.record.stage == Stage::Bootstrapping)
        .then(|| create::finish_bootstrap(worktree))
        .transpose()?;
    if fresh.is_some() && take_contents(worktree, spec.guest.as_ref())? {
        fresh = None;
    }
    if let Some(onto) = spec.retry.as_ref().and_then(|retry| retry.onto.as_ref()) {
        onto::move_onto(worktree, &onto.branch, &onto.tip)?
            .into_iter()
            .for_each(|warning| control.warn(warning));
        let mut info = worktree.record.describe();
        (info.state, info.kept_because, fresh) = (WorktreeState::Active, None, None);
        control.observe(|seen| seen.worktree = Some(info));
    }
    if spec.guest.is_some() {
        worktree.record.holds_work_of = Some(spec.id.clone());
        worktree.save()?;
    }
    let (baseline, start) = match fresh {
        Some(fresh) => (fresh.clone(), fresh),
        None => {
            let baseline = worktree.baseline()?;
            worktree.save()?;
            (baseline.clone(), Snapshot::take(&git, Budget::WORK, Some(&baseline))?)
        }
    };
    Ok(Watched::new(git, baseline, start))
}
