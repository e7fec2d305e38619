//! A run's work, as diffs, verdicts, retries and integrations see it. All of it blocks.

use crate::{admission::load_spec, machines::near::live_span_name, views::View};
use cwctl_core::{lease::Scope, run::Run};
use cwctl_git::{
    Git,
    changes::{self, Shown},
    snapshot::{Budget, Snapshot},
    some_paths,
    store::{BASELINE, Span, Store},
    trees,
    work::{Reviewed, Work, squashed},
};
use cwctl_keeper::{evidence, spec::scope_of};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, RunId,
    evidence::Changes,
    input::suggest,
    status::{Kind, Mode, State as RunState, Warning, WarningKind},
    worktree::WorktreeState,
};
use cwctl_worktree::{self as worktree, Conflicts, Stage, lend};
use std::path::PathBuf;

/// A run's work, as it is to be judged.
pub struct WorkView {
    /// Without a checkout.
    pub git: Git,
    pub span: Span,
    pub end: Snapshot,
    pub warnings: Vec<Warning>,
    pub conflicts: Conflicts,
}

impl WorkView {
    pub fn changes(&self) -> Result<Changes> {
        changes::between(&self.git, &self.span.start, &self.end)
    }

    pub fn work(&self) -> Work<'_> {
        Work { start: &self.span.start, end: &self.end }
    }

    /// Commits that are to land as they are get a patch each.
    pub fn shown(&self, kept: Option<Reviewed>) -> Result<Shown> {
        Ok(match kept {
            Some(Reviewed { base, own_commits: Some(head), tree, .. }) => {
                Shown { trees: [self.git.tree_of(Some(&head))?, tree], commits: Some([base, head]) }
            }
            _ => Shown {
                commits: None,
                trees: [self.span.start.tree.clone(), self.end.tree.clone()],
            },
        })
    }
}

/// The name under which the snapshots have the work as it was last judged.
pub fn judged_span_name(run: &RunId) -> String {
    format!("{run}.judged")
}

pub fn snapshots_of(view: &View, run: &Run) -> Store {
    Store(view.root.snapshots(run.first_attempt()))
}

/// The work if the worker's own commits are to land, or else why they will not.
pub fn kept_commits(
    view: &View,
    record: &Run,
    git: &Git,
    work: Work,
) -> Result<(Option<Reviewed>, Option<Warning>)> {
    if work.start.head == work.end.head || !load_spec(&view.root, record.id())?.keep_commits {
        return Ok((None, None));
    }
    if view.earlier_attempts(record).any(|run| run.status.state == RunState::Rejected) {
        return Ok((None, Some(squashed("an earlier attempt was rejected"))));
    }
    Ok(match work.reviewed(git, None)? {
        reviewed if reviewed.own_commits.is_some() => (Some(reviewed), None),
        _ => (None, Some(squashed("they rewrite the base, or hold files that are not its work"))),
    })
}

/// Whether its work is on another machine just now.
fn is_away(run: &Run) -> bool {
    run.status.other_machine().is_some() && !run.has_ended()
}

pub fn recorded_span(view: &View, record: &Run) -> Result<Option<Span>> {
    let store = snapshots_of(view, record);
    let name = if is_away(record) { live_span_name(record) } else { record.id().to_string() };
    store.load(&name)?.map_or_else(|| store.load(BASELINE), |span| Ok(Some(span)))
}

pub fn objects(view: &View, record: &Run, span: &Span, env: &Environment) -> Result<Git> {
    Ok(snapshots_of(view, record).open(&Git::new(span.repo.clone(), env)?)?.without_checkout())
}

/// A worktree is taken as it is now, and a checkout that others use too as the run left
/// it, unless `current`. None if nothing was recorded, as outside Git.
pub fn work_of(
    view: &View,
    record: &Run,
    current: bool,
    env: &Environment,
) -> Result<Option<WorkView>> {
    let status = &record.status;
    let Some(mut span) = recorded_span(view, record)?.filter(|_| record.chore_of.is_none()) else {
        return Ok(None);
    };
    let tree = status
        .worktree
        .as_ref()
        .map(|info| worktree::Record::load(&view.root, &info.id))
        .transpose()?;
    let is_latest = status.retried_by.is_none();
    let live_repo = match &tree {
        _ if is_away(record) && span.end.is_some() => None,
        Some(tree) if tree.stage == Stage::Ready && tree.info.path.exists() => {
            tree.repo().filter(|_| is_latest || current)
        }
        Some(_) => None,
        None => Some(span.repo.clone()).filter(|_| current || (is_latest && span.end.is_none())),
    };
    let store = snapshots_of(view, record);
    let judged = store.load(&judged_span_name(record.id()))?.and_then(|span| span.end);
    let (git, mut warnings) = (objects(view, record, &span, env)?, Vec::new());
    let end = match live_repo {
        Some(repo) => {
            span.repo = repo;
            let now = Snapshot::take(
                &store.open(&Git::new(span.repo.clone(), env)?)?,
                Budget::WORK,
                Some(&span.start),
            )?;
            if let Some(left) = span.end.as_ref().filter(|left| left.tree != now.tree) {
                let changed = some_paths(trees::changed_paths(&git, &left.tree, &now.tree)?);
                warnings.push(Warning::new(
                    WarningKind::ChangedSinceRun,
                    format!("this includes what was changed after the run: {changed}"),
                ));
            }
            now
        }
        None => match judged.or(span.end.clone()) {
            Some(end) => end,
            None => return Ok(None),
        },
    };
    if let Some(tree) = tree.as_ref().filter(|tree| tree.state() == WorktreeState::Missing) {
        let path = tree.info.path.display();
        warnings.push(Warning::new(
            WarningKind::WorktreeMissing,
            format!("{path} is gone, so this is how the run left it"),
        ));
    }
    warnings.extend(tree.as_ref().filter(|_| is_latest).and_then(lend::set_aside_warning));
    let conflicts = tree.filter(|_| is_latest).map(|tree| tree.conflicts).unwrap_or_default();
    Ok(Some(WorkView { git, span, end, warnings, conflicts }))
}

/// The work that an acceptance would take now. To accept a run that failed or was rejected is to
/// accept it as it was fixed.
pub fn work_to_accept(view: &View, record: &Run, env: &Environment) -> Result<Option<WorkView>> {
    let status = &record.status;
    let ended_as = status.verdict.as_ref().map_or(status.state, |earlier| earlier.ended_as);
    let is_fixed = ended_as.ended_badly() || status.state == RunState::Rejected;
    let mut work = work_of(view, record, false, env)?;
    if let Some(work) = work.as_mut().filter(|_| status.worktree.is_none()) {
        weigh_later_edits(view, record, work, is_fixed, env)?;
    }
    Ok(work)
}

/// In place, others work too. Their edits count only as fixing, and only in the run's own files.
fn weigh_later_edits(
    view: &View,
    record: &Run,
    work: &mut WorkView,
    is_fixed: bool,
    env: &Environment,
) -> Result<()> {
    let Some(now) = work_of(view, record, true, env)? else { return Ok(()) };
    let own = trees::changed_paths(&work.git, &work.span.start.tree, &work.end.tree)?;
    let later = trees::changed_paths(&work.git, &work.end.tree, &now.end.tree)?;
    let (mut taken, mut left) = (trees::Paths::new(), &later & &own);
    if is_fixed {
        (taken, left) = (left, &later - &own);
        work.end.tree =
            trees::graft(&work.git, &work.end.tree, &now.end.tree, |path| own.contains(path))?;
    }
    for (kind, what, paths) in [
        (WarningKind::ChangedSinceRun, "this includes the later edits to", taken),
        (
            WarningKind::EditsNotCovered,
            "only `accept --current` would take in the later edits to",
            left,
        ),
    ] {
        work.warnings.extend(
            (!paths.is_empty())
                .then(|| Warning::new(kind, format!("{what} {}", some_paths(paths)))),
        );
    }
    Ok(())
}

pub fn notable(
    view: &View,
    record: &Run,
    work: &WorkView,
    changes: &Changes,
) -> Result<Vec<Warning>> {
    let found = evidence::warnings(
        &work.git,
        &load_spec(&view.root, record.id())?,
        [&work.span.start, &work.end],
        changes,
        &work.conflicts,
    )?;
    let mut discarded = record.status.warnings.clone();
    discarded.retain(|warning| warning.kind == WarningKind::WorkDiscarded);
    Ok([work.warnings.clone(), discarded, found].concat())
}

pub fn no_evidence(record: &Run) -> Error {
    let (run, status) = (record.id(), &record.status);
    let (kind, why) = match status.state.has_ended() {
        false if status.started_at.is_none() => (ErrorKind::WrongState, "it has not started yet"),
        _ if status.kind == Kind::Command && status.mode == Mode::ReadOnly => {
            (ErrorKind::NotFound, "it is a command without --write")
        }
        _ if status.worktree.is_none()
            && status.started_at.is_some()
            && status.checkout.is_none()
            && status.warnings.is_empty() =>
        {
            (ErrorKind::NotFound, "it ran outside Git")
        }
        _ => (ErrorKind::NotFound, "none were recorded"),
    };
    Error::new(
        kind,
        format!("run {run} has no changes to show: {why}"),
        format!("See `cwctl status {run}`."),
    )
}

/// Where a branch is checked out, and the lease that moving it takes.
pub fn place_of(git: &Git, branch: &str) -> Result<(Option<PathBuf>, Scope)> {
    let checkout = git.checkout_of(branch)?.filter(|top| top.exists());
    let of_ref =
        || Scope { path: git.repo.common_dir.join("refs/heads").join(branch), is_git: true };
    let scope = checkout.as_deref().map_or_else(of_ref, scope_of);
    Ok((checkout, scope))
}

/// A local branch's short name, and its tip.
pub fn existing_branch(
    git: &Git,
    branch: &str,
    worktree: Option<&cwctl_protocol::worktree::Worktree>,
) -> Result<(String, ObjectId)> {
    let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
    if worktree.is_some_and(|worktree| worktree.branch == branch) {
        return Err(Error::invalid(format!("`{branch}` is the run's own branch"), "Name another."));
    }
    if let Some(tip) = git.branch_tip(branch)? {
        return Ok((branch.to_owned(), tip));
    }
    let known = cwctl_git::branch::all(git)?;
    let hint = suggest(branch, known.lines())
        .unwrap_or_else(|| "Name a local branch, or make it with `git branch`.".to_owned());
    Err(Error::new(ErrorKind::NotFound, format!("there is no branch `{branch}`"), hint))
}
