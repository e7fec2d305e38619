//! `run.diff`, and the view of a run's work that verdicts share with it.

use crate::run::{
    Supervisor, evidence,
    state::{folder::StateDir, record::Record, request::Request},
};
use cwctl_git::{
    Git,
    changes::{self, Shown},
    snapshot::{Budget, Snapshot},
    some_paths,
    store::{BASELINE, Span, Store},
    trees,
    work::{Reviewed, Work, squashed},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, build,
    evidence::{Changes, Diff, GetDiff},
    status::{Kind, Mode, State, Warning, WarningKind},
    worktree::WorktreeState,
};
use cwctl_system::{blocking, files};
use cwctl_worktree::{self as worktree, Conflicts, Stage, Worktree};
use std::sync::Arc;

const PAGE_BYTES: usize = 2 << 20;

/// A run's work, as it is to be judged.
pub struct View {
    /// Without a checkout.
    pub git: Git,
    pub span: Span,
    pub end: Snapshot,
    pub warnings: Vec<Warning>,
    pub conflicts: Conflicts,
}

impl View {
    pub fn changes(&self) -> Result<Changes> {
        changes::between(&self.git, &self.span.start, &self.end)
    }

    fn work(&self) -> Work<'_> {
        Work { start: &self.span.start, end: &self.end }
    }

    /// Commits that are to land as they are get a patch each.
    fn shown(&self, kept: Option<Reviewed>) -> Result<Shown> {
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

impl Supervisor {
    pub async fn diff(self: &Arc<Self>, call: GetDiff, env: Environment) -> Result<Diff> {
        let (record, this) = (self.find(call.run.clone()).await?, self.clone());
        blocking(move || {
            let mut diff = build!(Diff { run: record.id().clone() });
            let (git, shown, offset) = match &call.cursor {
                Some(cursor) => {
                    let (shown, offset) = parse_cursor(cursor)?;
                    let span = this.recorded_span(&record)?.ok_or_else(|| no_evidence(&record))?;
                    (this.objects(&record, &span, &env)?, shown, offset)
                }
                None => {
                    let view = this
                        .view(&record, call.current, &env)?
                        .ok_or_else(|| no_evidence(&record))?;
                    diff.changes = view.changes()?;
                    diff.warnings = this.notable(&record, &view, &diff.changes)?;
                    let verdict = record.status.verdict.as_ref();
                    diff.commit_message = verdict
                        .and_then(|it| it.message.clone())
                        .or(record.status.commit_message.clone());
                    let (kept, warning) = this.kept_commits(&record, &view.git, view.work())?;
                    diff.warnings.extend(warning);
                    let shown = view.shown(kept)?;
                    (view.git, shown, 0)
                }
            };
            if !call.stat {
                let (page, has_more) = changes::patch(&git, &shown, offset, PAGE_BYTES)?;
                diff.cursor = has_more.then(|| cursor(&shown, offset + page.len()));
                diff.patch = String::from_utf8_lossy(&page).into_owned();
            }
            Ok(diff)
        })
        .await
    }

    /// Blocks. The work if the worker's own commits are to land, or else why they will not.
    pub(super) fn kept_commits(
        &self,
        record: &Record,
        git: &Git,
        work: Work,
    ) -> Result<(Option<Reviewed>, Option<Warning>)> {
        if work.start.head == work.end.head || !self.request(record)?.keep_commits {
            return Ok((None, None));
        }
        let earlier = |run: &Record| self.record(run.status.retry_of.as_ref()?).ok();
        let mut attempts = std::iter::successors(earlier(record), |run| earlier(run));
        if attempts.any(|run| run.status.state == State::Rejected) {
            return Ok((None, Some(squashed("an earlier attempt was rejected"))));
        }
        Ok(match work.reviewed(git, None)? {
            reviewed if reviewed.own_commits.is_some() => (Some(reviewed), None),
            _ => {
                (None, Some(squashed("they rewrite the base, or hold files that are not its work")))
            }
        })
    }

    pub(in crate::run) fn store(&self, record: &Record) -> Store {
        Store(self.root.snapshots(record.first_attempt()))
    }

    pub(in crate::run) fn request(&self, record: &Record) -> Result<Request> {
        files::read_json(&StateDir::of(&self.root, record.id()).request())
    }

    fn recorded_span(&self, record: &Record) -> Result<Option<Span>> {
        let store = self.store(record);
        store
            .load(record.id().as_str())?
            .map_or_else(|| store.load(BASELINE), |span| Ok(Some(span)))
    }

    fn objects(&self, record: &Record, span: &Span, env: &Environment) -> Result<Git> {
        Ok(self.store(record).open(&Git::new(span.repo.clone(), env)?)?.without_checkout())
    }

    /// Blocks. A worktree is taken as it is now, and a checkout that others use too as the run left
    /// it, unless `current`. None if nothing was recorded, as outside Git.
    pub(in crate::run) fn view(
        &self,
        record: &Record,
        current: bool,
        env: &Environment,
    ) -> Result<Option<View>> {
        let status = &record.status;
        let Some(mut span) = self.recorded_span(record)?.filter(|_| record.chore_of.is_none())
        else {
            return Ok(None);
        };
        let tree = status
            .worktree
            .as_ref()
            .map(|it| worktree::Record::load(&self.root, &it.id))
            .transpose()?;
        let is_latest = status.retried_by.is_none();
        let live_repo = match &tree {
            Some(tree) if tree.stage == Stage::Ready && tree.info.path.exists() => {
                tree.repo().filter(|_| is_latest || current)
            }
            Some(_) => None,
            None => {
                Some(span.repo.clone()).filter(|_| current || (is_latest && span.end.is_none()))
            }
        };
        let store = self.store(record);
        let judged = store.load(&super::verdict::span_name(record.id()))?.and_then(|it| it.end);
        let (git, mut warnings) = (self.objects(record, &span, env)?, Vec::new());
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
        if let Some(tree) = tree.as_ref().filter(|it| it.state() == WorktreeState::Missing) {
            let path = tree.info.path.display();
            warnings.push(Warning::new(
                WarningKind::WorktreeMissing,
                format!("{path} is gone, so this is how the run left it"),
            ));
        }
        warnings.extend(tree.as_ref().filter(|_| is_latest).and_then(Worktree::set_aside_warning));
        let conflicts = tree.filter(|_| is_latest).map(|it| it.conflicts).unwrap_or_default();
        Ok(Some(View { git, span, end, warnings, conflicts }))
    }

    /// Blocks.
    pub(super) fn notable(
        &self,
        record: &Record,
        view: &View,
        changes: &Changes,
    ) -> Result<Vec<Warning>> {
        let found = evidence::warnings(
            &view.git,
            &self.request(record)?,
            [&view.span.start, &view.end],
            changes,
            &view.conflicts,
        )?;
        Ok([view.warnings.clone(), found].concat())
    }
}

fn cursor(Shown { commits, trees }: &Shown, offset: usize) -> String {
    let ids: String =
        trees.iter().chain(commits.iter().flatten()).map(|id| format!("{id}:")).collect();
    format!("{ids}{offset}")
}

fn parse_cursor(cursor: &str) -> Result<(Shown, usize)> {
    let parse = || {
        let (ids, offset) = cursor.rsplit_once(':')?;
        let ids: Vec<_> = ids.split(':').map(ObjectId::parse).collect::<Option<_>>()?;
        let (trees, commits) = ids.split_first_chunk::<2>()?;
        Some((
            Shown { trees: trees.clone(), commits: commits.first_chunk().cloned() },
            offset.parse().ok()?,
        ))
    };
    parse().ok_or_else(|| {
        Error::invalid("`cursor` is not one that a diff gave", "Pass the previous page's, or none.")
    })
}

pub fn no_evidence(record: &Record) -> Error {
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
