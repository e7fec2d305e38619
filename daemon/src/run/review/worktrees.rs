//! `worktree.list`, `worktree.remove` and `worktree.restore`.

use super::chores;
use crate::run::{
    Submitter, Supervisor,
    state::{advice, record::Record, request::Task},
    validate,
};
use cwctl_git::Scope;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build, limits,
    status::Status,
    worktree::{ListWorktrees, Listed, Remove, Restore, WorktreeState, Worktrees},
};
use cwctl_system::{blocking, input, usage::bytes_under};
use cwctl_worktree::{self as worktree, Safe, Stage, archive};
use std::{fs, path::Path, sync::Arc};

impl Supervisor {
    pub async fn list_worktrees(self: &Arc<Self>, list: ListWorktrees) -> Result<Worktrees> {
        let (limit, this) = (validate::limit(list.limit, limits::PAGE_ITEMS)?, self.clone());
        let before = match list.before.as_deref().map(RunId::parse) {
            Some(None) => {
                return Err(Error::invalid(
                    "`before` is not a worktree's id",
                    "Pass the last page's `next`.",
                ));
            }
            before => before.flatten().map_or(u64::MAX, |id| id.number()),
        };
        blocking(move || {
            let is_wanted = |it: &worktree::Record| match it.state() {
                _ if it.info.id.number() >= before => false,
                WorktreeState::Reserved | WorktreeState::Removed if !list.all => {
                    !this.last_status(it).state.has_ended()
                }
                _ => true,
            };
            let mut wanted = this.worktree_records().filter(is_wanted);
            let worktrees: Vec<_> =
                wanted.by_ref().take(limit).map(|tree| this.listed(&tree)).collect();
            let next = wanted.next().and(worktrees.last()).map(|last| last.worktree.id.clone());
            Ok(build!(Worktrees { worktrees, next }))
        })
        .await
    }

    /// Blocks. Newest first.
    pub(in crate::run) fn worktree_records(&self) -> impl Iterator<Item = worktree::Record> {
        let mut ids = ids_in(&self.root.worktree_states());
        ids.sort_by_key(|id| std::cmp::Reverse(id.number()));
        // One that is damaged is still known from its run's status.
        let from_status = |id: &RunId| {
            let info = self.record(id).ok()?.status.worktree.clone()?;
            let stage = if info.removed { Stage::Removed } else { Stage::Ready };
            Some(worktree::Record { stage, info, last_run: id.clone(), ..Default::default() })
        };
        ids.into_iter().filter_map(move |id| {
            worktree::Record::load(&self.root, &id).ok().or_else(|| from_status(&id))
        })
    }

    fn last_status(&self, tree: &worktree::Record) -> Status {
        let last = self.record(&tree.last_run).map(|run| self.latest_attempt(run));
        last.map(|run| run.status.clone()).unwrap_or_default()
    }

    fn listed(&self, tree: &worktree::Record) -> Listed {
        let mut status = self.last_status(tree);
        let mut worktree = tree.describe();
        if !status.state.has_ended() && tree.stage != Stage::Reserved {
            (worktree.state, worktree.removed, worktree.kept_because) =
                (WorktreeState::Active, false, None);
        }
        let bytes = bytes_under(&archive::file(&self.root, &worktree.id))
            + if worktree.removed { 0 } else { bytes_under(&worktree.path) };
        status.worktree = Some(worktree);
        advice::give(&mut status);
        build!(Listed {
            worktree: status.worktree.unwrap_or_default(),
            run: status.id,
            run_state: status.state,
            task_id: status.task_id,
            integrated: status.integration.is_some(),
            bytes,
        })
    }

    pub async fn remove_worktree(
        self: &Arc<Self>,
        call: Remove,
        submitter: Submitter,
    ) -> Result<Status> {
        if call.archive && call.discard {
            return Err(Error::invalid(
                "`archive` and `discard` exclude each other",
                "Choose one.",
            ));
        }
        let choose = move |status: &Status, tree: &worktree::Record| {
            let integrated = status.integration.as_ref().zip(status.verdict.as_ref()).and_then(
                |(done, verdict)| {
                    Some(Safe {
                        tree: verdict.tree.clone()?,
                        head: verdict.head.clone(),
                        commit: done.commit.clone(),
                    })
                },
            );
            match tree.stage {
                Stage::Removed if !call.discard || tree.archive.is_none() => None,
                _ if call.discard => Some(Task::Discard),
                _ if call.archive => Some(Task::Archive),
                _ => Some(Task::Remove { integrated }),
            }
        };
        self.worktree_chore(call.run, submitter, choose).await
    }

    pub async fn restore_worktree(
        self: &Arc<Self>,
        call: Restore,
        submitter: Submitter,
    ) -> Result<Status> {
        let is_there =
            |tree: &worktree::Record| tree.archive.is_none() && tree.state() == WorktreeState::Kept;
        self.worktree_chore(call.run, submitter, move |_, tree| {
            (!is_there(tree)).then_some(Task::Restore)
        })
        .await
    }

    async fn worktree_chore(
        self: &Arc<Self>,
        reference: String,
        submitter: Submitter,
        choose: impl Fn(&Status, &worktree::Record) -> Option<Task> + Copy + Send + 'static,
    ) -> Result<Status> {
        let record = match self.find(reference.clone()).await {
            Err(error) => {
                let this = self.clone();
                blocking(move || this.run_in_worktree(Path::new(&reference))).await.ok_or(error)?
            }
            found => found?,
        };
        let examine = move |this: &Self, record: &Arc<Record>, submitter: &Submitter| {
            let Some(info) = &record.status.worktree else {
                let problem = format!("run {} has no worktree", record.id());
                return Err(Error::new(
                    ErrorKind::NotFound,
                    problem,
                    "`cwctl worktree list` shows them.",
                ));
            };
            let scope = Scope { path: info.path.clone(), is_git: true };
            this.require_unleased(&scope, &RunId::default())?;
            this.require_at_rest(record)?;
            let tree = worktree::Record::load(&this.root, &info.id)?;
            let Some(task) = choose(&record.status, &tree) else { return Ok(None) };
            this.require_no_reader(&scope)?;
            let mut request = chores::request(record, scope, task);
            request.rejoin(&tree, &this.root, &submitter.env)?;
            Ok(Some(request))
        };
        self.do_chore(self.latest_attempt(record), submitter, examine).await
    }

    fn run_in_worktree(&self, folder: &Path) -> Option<Arc<Record>> {
        let folder = input::settle("the worktree", folder).ok()?;
        self.record(&self.worktree_records().find(|tree| tree.info.path == folder)?.last_run).ok()
    }

    fn require_no_reader(&self, scope: &Scope) -> Result<()> {
        let view = self.ledger.view();
        let Some(reader) = view.live.runs.values().find(|it| {
            !it.is_settled()
                && (it.watches.as_ref() == Some(scope) || it.status.cwd.starts_with(&scope.path))
        }) else {
            return Ok(());
        };
        let run = reader.id();
        let problem = format!("run {run} is using {}", scope.path.display());
        Err(Error::new(
            ErrorKind::WrongState,
            problem,
            format!("Wait for it (`cwctl wait {run}`) or stop it."),
        ))
    }
}

/// The entries of a folder that are named for runs.
pub fn ids_in(folder: &Path) -> Vec<RunId> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| RunId::parse(entry.file_name().to_str()?)).collect()
}
