//! `worktree.remove`, `worktree.restore` and `run.restore`.

use crate::{
    daemon::Daemon,
    review::{
        chores::{chore_spec, do_chore},
        work::snapshots_of,
    },
    specs::rejoin_worktree,
    views::{View, runs::find_run, worktrees::worktree_records},
};
use cwctl_core::{
    environment::Submitter,
    lease::{Scope, require_unleased},
    run::{Run, require_at_rest},
};
use cwctl_git::discarded::Discarded;
use cwctl_keeper::{
    folder::discarded_file,
    spec::{ChoreTask, scope_of},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    review::RestoreDiscarded,
    status::Status,
    worktree::{Remove, Restore, WorktreeState},
};
use cwctl_system::{files, input, reserve_space::Relief};
use cwctl_worktree::{self as worktree, Safe, Stage};
use std::{path::Path, sync::Arc};

pub async fn remove_worktree(
    daemon: &Arc<Daemon>,
    call: Remove,
    submitter: Submitter,
) -> Result<Status> {
    if call.archive && call.discard {
        return Err(Error::invalid("`archive` and `discard` exclude each other", "Choose one."));
    }
    let choose = move |status: &Status, tree: &worktree::Record| match tree.stage {
        Stage::Removed if !call.discard || tree.archive.is_none() => None,
        _ if call.discard => Some(ChoreTask::Discard),
        _ if call.archive => Some(ChoreTask::Archive),
        _ => Some(ChoreTask::Remove { integrated: integrated_work(status) }),
    };
    // A removal is how a user makes room, and its chore needs a little room first.
    let _relief = Relief::begin(&daemon.root);
    worktree_chore(daemon, call.run, submitter, choose).await
}

fn integrated_work(status: &Status) -> Option<Safe> {
    let (verdict, integration) = (status.verdict.as_ref()?, status.integration.as_ref()?);
    Some(Safe {
        tree: verdict.tree.clone()?,
        head: verdict.head.clone(),
        commit: integration.commit.clone(),
    })
}

pub async fn restore_worktree(
    daemon: &Arc<Daemon>,
    call: Restore,
    submitter: Submitter,
) -> Result<Status> {
    let choose = |_: &Status, tree: &worktree::Record| {
        let is_there = tree.archive.is_none() && tree.state() == WorktreeState::Kept;
        (!is_there).then_some(ChoreTask::Restore)
    };
    worktree_chore(daemon, call.run, submitter, choose).await
}

/// `reference` names a run, or the folder of its worktree.
async fn worktree_chore(
    daemon: &Arc<Daemon>,
    reference: String,
    submitter: Submitter,
    choose: impl Fn(&Status, &worktree::Record) -> Option<ChoreTask> + Copy + Send + 'static,
) -> Result<Status> {
    let run = match find_run(&daemon.reader, reference.clone()).await {
        Ok(run) => run,
        Err(error) => daemon
            .reader
            .blocking(move |view| run_in_worktree(view, Path::new(&reference)))
            .await
            .ok_or(error)?,
    };
    let draft_chore = move |view: &View, run: &Run, submitter: &Submitter| {
        let Some(info) = &run.status.worktree else {
            let problem = format!("run {} has no worktree", run.id());
            return Err(Error::new(
                ErrorKind::NotFound,
                problem,
                "`cwctl worktree list` shows them.",
            ));
        };
        let scope = Scope::checkout(&info.path);
        require_unleased(view, &scope, None)?;
        require_at_rest(view, run)?;
        let tree = worktree::Record::load(&view.root, &info.id)?;
        let Some(task) = choose(&run.status, &tree) else { return Ok(None) };
        require_no_reader(view, &scope)?;
        let mut spec = chore_spec(run, scope, task);
        rejoin_worktree(&mut spec, &tree, &view.root, &submitter.env)?;
        Ok(Some(spec))
    };
    let latest = daemon.view().latest_attempt(run);
    do_chore(daemon, latest.id(), submitter, draft_chore).await
}

fn run_in_worktree(view: &View, folder: &Path) -> Option<Arc<Run>> {
    let folder = input::settle("the worktree", folder).ok()?;
    view.run(&worktree_records(view).find(|tree| tree.info.path == folder)?.last_run).ok()
}

fn require_no_reader(view: &View, scope: &Scope) -> Result<()> {
    let uses_it = |run: &&Arc<Run>| {
        run.watches.as_ref() == Some(scope) || run.status.cwd.starts_with(&scope.path)
    };
    let Some(reader) = view.runs.values().filter(|run| !run.is_settled()).find(uses_it) else {
        return Ok(());
    };
    let id = reader.id();
    let problem = format!("run {id} is using {}", scope.path.display());
    Err(Error::new(
        ErrorKind::WrongState,
        problem,
        format!("Wait for it (`cwctl wait {id}`) or stop it."),
    ))
}

/// Brings back the uncommitted work that a run discarded.
pub async fn restore_discarded(
    daemon: &Arc<Daemon>,
    call: RestoreDiscarded,
    submitter: Submitter,
) -> Result<Status> {
    let draft_chore = |view: &View, run: &Run, _: &Submitter| {
        let id = run.id();
        let file_of = |attempt: &Run| discarded_file(&snapshots_of(view, run), attempt.id());
        let file = file_of(run);
        if !file.exists() {
            let earlier = view.earlier_attempts(run).find(|earlier| file_of(earlier).exists());
            let hint = match (earlier, run.status.worktree.as_ref().map(|worktree| worktree.state))
            {
                (Some(earlier), _) => {
                    format!("An earlier attempt did: use `cwctl restore {}`.", earlier.id())
                }
                (_, Some(WorktreeState::Archived)) => {
                    format!("An archived worktree comes back with `cwctl worktree restore {id}`.")
                }
                _ => format!(
                    "A run that did has the warning `work-discarded`. See `cwctl status {id}`."
                ),
            };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("run {id} is not known to have discarded any work"),
                hint,
            ));
        }
        let discarded: Discarded = files::read_json(&file)?;
        Ok(Some(chore_spec(run, scope_of(&discarded.repo.top), ChoreTask::BringBack)))
    };
    do_chore(daemon, find_run(&daemon.reader, call.run).await?.id(), submitter, draft_chore).await
}
