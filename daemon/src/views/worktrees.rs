//! Lists the worktrees that cwctl has made. All of it blocks.

use super::View;
use crate::validate;
use cwctl_core::run::advise;
use cwctl_protocol::{
    Error, Result, RunId, build, limits,
    status::Status,
    worktree::{ListWorktrees, Listed, WorktreeState, Worktrees},
};
use cwctl_system::usage::bytes_under;
use cwctl_worktree::{self as worktree, Stage};
use std::{cmp::Reverse, fs, path::Path};

pub fn list_worktrees(view: &View, call: ListWorktrees) -> Result<Worktrees> {
    let limit = validate::limit(call.limit, limits::PAGE_ITEMS)?;
    let before = match call.before.as_deref().map(RunId::parse) {
        Some(None) => {
            return Err(Error::invalid(
                "`before` is not a worktree's id",
                "Pass the last page's `next`.",
            ));
        }
        Some(Some(id)) => id.number(),
        None => u64::MAX,
    };
    let is_wanted = |tree: &worktree::Record| match tree.state() {
        _ if tree.info.id.number() >= before => false,
        WorktreeState::Reserved | WorktreeState::Removed if !call.all => {
            !last_status(view, tree).state.has_ended()
        }
        _ => true,
    };
    let mut wanted = worktree_records(view).filter(is_wanted);
    let worktrees = Vec::from_iter(wanted.by_ref().take(limit).map(|tree| listed(view, &tree)));
    let next = wanted.next().and(worktrees.last()).map(|last| last.worktree.id.clone());
    Ok(build!(Worktrees { worktrees, next }))
}

/// Newest first.
pub fn worktree_records(view: &View) -> impl Iterator<Item = worktree::Record> {
    let mut ids = ids_in(&view.root.worktree_states());
    ids.sort_by_key(|id| Reverse(id.number()));
    // A worktree whose record is damaged is still known from its run's status.
    let from_status = |id: &RunId| {
        let info = view.run(id).ok()?.status.worktree.clone()?;
        let stage = if info.removed { Stage::Removed } else { Stage::Ready };
        Some(worktree::Record { stage, info, last_run: id.clone(), ..Default::default() })
    };
    ids.into_iter().filter_map(move |id| {
        worktree::Record::load(&view.root, &id).ok().or_else(|| from_status(&id))
    })
}

fn last_status(view: &View, tree: &worktree::Record) -> Status {
    view.run(&tree.last_run).map(|run| view.latest_attempt(run).status.clone()).unwrap_or_default()
}

fn listed(view: &View, tree: &worktree::Record) -> Listed {
    let mut status = last_status(view, tree);
    let mut described = tree.describe();
    if !status.state.has_ended() && tree.stage != Stage::Reserved {
        described.state = WorktreeState::Active;
        described.removed = false;
        described.kept_because = None;
    }
    let bytes = bytes_under(&worktree::archive::file(&view.root, &described.id))
        + if described.removed { 0 } else { bytes_under(&described.path) };
    status.worktree = Some(described);
    advise(&mut status);
    build!(Listed {
        worktree: status.worktree.unwrap_or_default(),
        run: status.id,
        run_state: status.state,
        task_id: status.task_id,
        integrated: status.integration.is_some(),
        bytes,
    })
}

/// The entries of a folder that are named for runs.
pub fn ids_in(folder: &Path) -> Vec<RunId> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| RunId::parse(entry.file_name().to_str()?)).collect()
}
