//! Takes in what comes back from another machine. All of it blocks, and is safe to repeat after a crash.
//!
//! Nothing that the far side says is used as a path or a command here. Its objects are verified, and
//! the changes of a run are worked out from them again.

use super::{live_span_name, trip::Departure};
use crate::machines::wire::{Cargo, Ended, Finale, Work};
use cwctl_checkpoint::{self as checkpoint, verify::verify_originals};
use cwctl_core::run::{Ending, Observed, Outcome, Report, Run, WorktreeChange};
use cwctl_git::{
    Git, changes,
    pack::{self, Trust},
    some_paths,
    store::{BASELINE, Span, Store},
    trees,
};
use cwctl_keeper::{
    evidence,
    folder::{Launcher, RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, VERSION,
    status::{Claim, Failure, FailureKind, Warning, WarningKind},
    worktree::WorktreeState,
};
use cwctl_system::{
    blocking,
    faults::crash_point,
    files::{self, Durability, FORMAT_VERSION},
    root::Root,
};
use cwctl_worktree::{
    Record, Stage, Worktree, create,
    transfer::{Contents, Elsewhere, GitState, require_ids},
};
use jiff::Timestamp;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) struct Arrival {
    pub root: Root,
    pub spec: RunSpec,
    /// For Git.
    pub env: Environment,
    pub machine: String,
    run: Run,
}

/// What has become of the worktree here.
#[derive(Default)]
pub(super) struct Taken {
    changes: Vec<WorktreeChange>,
    warnings: Vec<Warning>,
    /// Why the work is not here.
    error: Option<Error>,
}

impl Arrival {
    pub fn new(root: Root, run: Run, spec: RunSpec, env: Environment) -> Self {
        let machine = run.status.other_machine().unwrap_or_default().to_owned();
        Self { root, spec, env, machine, run }
    }

    fn store(&self) -> Store {
        Store(self.root.snapshots(self.spec.first_attempt()))
    }

    /// A report of the far keeper's, with this machine's paths.
    pub fn seen_from_here(&self, mut observed: Observed) -> Observed {
        let own = self.spec.worktree.as_ref().map(|isolated| isolated.info.clone());
        observed.worktree = observed.worktree.and(own).map(|mut own| {
            (own.state, own.removed, own.kept_because) = (WorktreeState::Active, false, None);
            own
        });
        observed.worktree_changes.clear();
        observed
            .checkout
            .iter_mut()
            .for_each(|checkout| checkout.path.clone_from(&self.spec.scope.path));
        let session = observed.session_file.as_ref().and_then(|file| file.file_name()?.to_str());
        observed.session_file = session.and_then(|name| session_file(&self.spec, name));
        observed
    }

    /// For a run of which nothing was started.
    pub async fn refused(self: Arc<Self>, error: Error) -> Report {
        let kind = match error.kind {
            ErrorKind::LoginUnavailable => FailureKind::LoginUnavailable,
            ErrorKind::SettingNotKept => FailureKind::SettingNotKept,
            ErrorKind::SandboxUnavailable => FailureKind::SandboxUnavailable,
            ErrorKind::CheckpointChanged => FailureKind::CheckpointChanged,
            ErrorKind::PlanChanged => FailureKind::PlanChanged,
            _ => FailureKind::Spawn,
        };
        let message =
            format!("it was not started on {}: {}. {}", self.machine, error.message, error.hint);
        let outcome =
            unrecorded(Ending::Failed(Failure::new(kind, message.trim_end())), self.last_known());
        blocking(move || self.record(outcome)).await
    }

    fn last_known(&self) -> Observed {
        let status = self.run.status.clone();
        Observed {
            keeper: status.keeper,
            worker: status.worker,
            started_at: status.started_at,
            resolved: status.resolved,
            login: status.login,
            usage: status.usage,
            warnings: status.warnings,
            ..Observed::default()
        }
    }

    pub fn conclude(
        &self,
        mut ended: Ended,
        last_seen: Option<Box<Observed>>,
        departure: &Departure,
        files: &Path,
    ) -> Report {
        let taken = self.take_in(&mut ended, departure, files);
        let mut outcome = match ended.how {
            Finale::Lost(cause) => return Report::Lost(format!("on {}, {cause}", self.machine)),
            Finale::Recorded(outcome) => {
                let observed = self.seen_from_here(outcome.observed.clone());
                // The checkout that it could have changed there is only a stand-in.
                Outcome {
                    observed,
                    parent_change: None,
                    integration: None,
                    refusal: None,
                    ..*outcome
                }
            }
            Finale::Unrecorded(failure) => {
                let observed = last_seen.map_or_else(|| self.last_known(), |observed| *observed);
                unrecorded(failure.map_or(Ending::Stopped, Ending::Failed), observed)
            }
        };
        let observed = &mut outcome.observed;
        observed.worktree = self.spec.worktree.as_ref().and_then(|isolated| {
            Some(Record::load(&self.root, &isolated.info.id).ok()?.describe())
        });
        observed.worktree_changes = taken.changes;
        observed.warnings.extend(taken.warnings.into_iter().chain(self.plan_change()));
        observed.changes = None;
        let error =
            taken.error.or_else(|| self.changes().map(|found| observed.changes = found).err());
        if let Some(error) = error {
            let message = format!(
                "its work did not come back whole from {}, and stays there for a retry: {error}",
                self.machine
            );
            match outcome.ending {
                Ending::Finished => {
                    outcome.ending = Ending::Failed(Failure::new(FailureKind::Worktree, message))
                }
                _ => observed.warnings.push(Warning::new(WarningKind::CheckoutUnknown, message)),
            }
        }
        self.record(outcome)
    }

    /// If this is lost, the next daemon asks the far side again.
    fn record(&self, outcome: Outcome) -> Report {
        let file = StateDir::of(&self.root, &self.spec.id).outcome();
        if let Err(error) = files::replace_json(&file, &outcome, Durability::Synced) {
            tracing::warn!(run = %self.spec.id, %error);
        }
        Report::Ended(Box::new(outcome))
    }

    fn plan_change(&self) -> Option<Warning> {
        let fork = self.spec.fork().filter(|fork| fork.handed.is_none())?;
        let error =
            verify_originals(&checkpoint::load(&fork.checkpoint).ok()?, self.spec.originals())
                .err()?;
        Some(Warning::new(WarningKind::PlanChanged, format!("while the worker ran: {error}")))
    }

    fn changes(&self) -> Result<Option<cwctl_protocol::evidence::Changes>> {
        let Some(Span { repo, start, end: Some(end), .. }) =
            self.store().load(self.spec.id.as_str())?
        else {
            return Ok(None);
        };
        let git = self.store().open(&Git::new(repo, &self.env)?)?.without_checkout();
        Ok(Some(evidence::abridged(changes::between(&git, &start, &end)?)))
    }

    /// Puts the run's files and its work in their places. `files` is the folder that has received them.
    pub fn take_in(&self, ended: &mut Ended, departure: &Departure, files: &Path) -> Taken {
        let mut taken = Taken::default();
        if let Err(error) = self.keep_files(ended, files) {
            taken.warnings.push(Warning::new(WarningKind::ReportNotSaved, error.message));
        }
        if self.spec.worktree.is_none() {
            return taken;
        }
        let work = std::mem::replace(&mut ended.work, Ok(None));
        let need = match &ended.how {
            Finale::Recorded(outcome) => self.spec.need_of_user(&outcome.observed),
            Finale::Unrecorded(_) | Finale::Lost(_) => None,
        };
        let result = Worktree::open(&self.root, self.spec.first_attempt(), &self.env).and_then(
            |mut tree| {
                let existed = tree.record.holds_anything();
                tree.record.last_run = self.spec.guest_of().unwrap_or(&self.spec.id).clone();
                let result = work.and_then(|work| match work {
                    Some(work) => {
                        self.take_work(&mut tree, &work, need, departure, files, &mut taken)
                    }
                    None => Ok(()),
                });
                if result.is_err() {
                    self.keep_place_for_work(&mut tree, departure)?;
                }
                match (existed, tree.record.holds_anything()) {
                    (false, true) => taken.changes.push(WorktreeChange::Created),
                    (true, false) => taken.changes.push(WorktreeChange::Removed),
                    _ => {}
                }
                result
            },
        );
        Taken { error: result.err(), ..taken }
    }

    fn keep_files(&self, ended: &Ended, files: &Path) -> Result<()> {
        let (run_dir, id) = (RunDir(&self.spec.run_dir), &self.spec.id);
        let mut places = vec![(Cargo::Report, Some(run_dir.report()))];
        let name = ended.session_name.as_deref().unwrap_or_default();
        match &self.spec.attached_to {
            Some(worker) => {
                let own = crate::admission::load_spec(&self.root, worker)?;
                places.push((Cargo::Session, session_file(&own, name)));
                places.push((Cargo::Exchange, Some(StateDir::of(&self.root, worker).exchange(id))));
            }
            None => places.push((Cargo::Session, session_file(&self.spec, name))),
        }
        for (cargo, place) in places {
            let received = files.join(cargo.name());
            if let Some(place) = place.filter(|_| received.exists()) {
                files::create_dirs(place.parent().unwrap_or(&place))?;
                files::replace_with_copy(&place, &received)?;
            }
        }
        let launcher = Launcher {
            format_version: FORMAT_VERSION,
            run: id.clone(),
            keeper: <_>::default(),
            version: VERSION.to_owned(),
            started_at: self.spec.created_at,
            command: ended.command.clone(),
            cwd: self.spec.cwd.clone(),
        };
        for file in [StateDir::of(&self.root, id).launcher(), run_dir.launcher()] {
            files::replace_json(&file, &launcher, Durability::Atomic)?;
        }
        Ok(())
    }

    fn objects(&self, record: &Record) -> Result<Git> {
        self.store().open(&Git::new(record.parent.shared(), &self.env)?)
    }

    /// `need` is a reason to keep the worktree even if nothing was done there.
    fn take_work(
        &self,
        tree: &mut Worktree,
        work: &Work,
        need: Option<&str>,
        departure: &Departure,
        files: &Path,
        taken: &mut Taken,
    ) -> Result<()> {
        let Work { contents, span, .. } = work;
        contents.require_well_formed()?;
        require_well_formed(span)?;
        pack::read(&self.objects(&tree.record)?, &files.join(Cargo::Pack.name()), Trust::Workers)?;
        let (store, id) = (self.store(), &self.spec.id);
        let mut copy = Elsewhere {
            machine: self.machine.clone(),
            shared: None,
            only_there: work.only_there.clone(),
        };
        // Most runs that only read or check leave nothing, and so need no files here.
        if work.is_untouched
            && need.is_none()
            && !tree.record.is_handed
            && !tree.record.holds_anything()
        {
            store.save(BASELINE, &Span::new(&tree.record.parent, &contents.baseline, None))?;
            (tree.record.stage, tree.record.elsewhere) = (Stage::Removed, Some(copy));
            tree.save()?;
        } else {
            let is_new = make_ready(tree)?;
            let files = self.with_edits_here(
                tree,
                contents,
                departure.sent.as_ref().filter(|_| !is_new),
                taken,
            )?;
            contents.put_into(tree, &files)?;
            crash_point();
            let (here, now) = Contents::of(tree)?;
            if now.tree != files {
                let differing = some_paths(trees::changed_paths(&tree.git()?, &files, &now.tree)?);
                let problem = format!("Git here reads these files differently: {differing}");
                return Err(Error::new(ErrorKind::TreeChanged, problem, ""));
            }
            copy.shared = Some(if files == contents.state.files {
                here.state
            } else {
                contents.state.clone()
            });
            let record = &mut tree.record;
            (record.elsewhere, record.info.status) = (Some(copy), now.status);
            if let Some(onto) = self.spec.retry.as_ref().and_then(|retry| retry.onto.as_ref())
                && record.info.base_revision == onto.tip
            {
                record.info.target_branch = Some(onto.branch.clone());
            }
            tree.settle(None, need)?;
        }
        work.passed.save(&store, id);
        let repo = tree.record.repo().unwrap_or(tree.record.parent.clone());
        store.save(id.as_str(), &Span::new(&repo, &span.start, span.end.as_ref()))
    }

    /// The lease does not keep an editor out. What was changed here since the work left is merged in.
    fn with_edits_here(
        &self,
        tree: &Worktree,
        contents: &Contents,
        sent: Option<&GitState>,
        taken: &mut Taken,
    ) -> Result<ObjectId> {
        let (theirs, Some(sent)) = (&contents.state.files, sent) else {
            return Ok(contents.state.files.clone());
        };
        let (git, (_, now)) = (tree.git()?, Contents::of(tree)?);
        if now.tree == sent.files || now.tree == *theirs {
            return Ok(theirs.clone());
        }
        let merged = trees::merge_trees(&git, [&sent.files, theirs, &now.tree])?;
        let edited = some_paths(trees::changed_paths(&git, theirs, &merged.tree)?);
        let conflicts = if merged.conflicts.is_empty() { "" } else { ", with conflict markers" };
        let message = format!(
            "these were edited here while it ran on {}, and are merged in{conflicts}: {edited}",
            self.machine
        );
        taken.warnings.push(Warning::new(WarningKind::ChangedSinceRun, message));
        Ok(merged.tree)
    }

    /// The work is on the other machine alone. A worktree here keeps that from being cleared there.
    fn keep_place_for_work(&self, tree: &mut Worktree, departure: &Departure) -> Result<()> {
        make_ready(tree)?;
        let here = Contents::of(tree).map(|(contents, _)| contents.state).ok();
        tree.record.elsewhere = Some(Elsewhere {
            machine: self.machine.clone(),
            shared: here.or(departure.sent.clone()),
            only_there: Some("it has work that has not come back".to_owned()),
        });
        tree.settle(None, None)
    }

    pub fn keep_live_span(&self, span: &Span, files: &Path) -> Result<()> {
        require_well_formed(span)?;
        let record = Record::load(&self.root, self.spec.first_attempt())?;
        pack::read(&self.objects(&record)?, &files.join(Cargo::Pack.name()), Trust::Workers)?;
        // Several diffs may be asked for at once.
        let (draft, file) = (files.join("span"), self.store().file(&live_span_name(&self.run)));
        files::replace_json(
            &draft,
            &Span::new(&record.parent, &span.start, span.end.as_ref()),
            Durability::Atomic,
        )?;
        fs::rename(&draft, &file).map_err(|cause| Error::io("write", &file, &cause))
    }
}

/// Returns whether the worktree was made just now.
fn make_ready(tree: &mut Worktree) -> Result<bool> {
    if tree.record.stage == Stage::Ready {
        return Ok(false);
    }
    if tree.record.stage != Stage::Bootstrapping {
        create::create(tree)?;
    }
    tree.record.lacks_setup = true;
    create::finish_bootstrap(tree).map(|_| true)
}

fn require_well_formed(span: &Span) -> Result<()> {
    require_ids(&Vec::from_iter(
        span.end.iter().chain([&span.start]).flat_map(|snapshot| snapshot.objects()),
    ))
}

/// None unless `name` is a plain file name of a session.
fn session_file(spec: &RunSpec, name: &str) -> Option<PathBuf> {
    (name.ends_with(".jsonl") && !name.contains('/'))
        .then(|| RunDir(&spec.run_dir).sessions().join(name))
}

fn unrecorded(ending: Ending, observed: Observed) -> Outcome {
    Outcome {
        format_version: FORMAT_VERSION,
        ending,
        ended_at: Timestamp::now(),
        claim: Claim::None,
        blocked_report: None,
        exit: None,
        stray_processes: 0,
        observed: Observed { pause: None, questions: Vec::new(), ..observed },
        violation: None,
        parent_change: None,
        integration: None,
        refusal: None,
    }
}
