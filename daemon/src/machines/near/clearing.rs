//! Removes from another machine what this daemon has removed here.

use super::unexpected;
use crate::{
    daemon::Daemon,
    machines::{
        detached::open_boards,
        ssh::Address,
        wire::{Extent, FromFar, Holdings, Request, ToFar},
    },
    views::View,
};
use cwctl_protocol::{ErrorKind, Result, RunId};
use cwctl_worktree::{Record, Stage};
use std::sync::Arc;

/// Returns how many bytes were freed there.
pub async fn clear(daemon: &Arc<Daemon>, address: &Address, extent: Extent) -> Result<u64> {
    let (FromFar::Holdings(held), mut session) =
        daemon.machines.ask(address, Request::Holdings, None).await?
    else {
        return Err(unexpected(address));
    };
    let going = daemon.reader.blocking(move |view| unneeded(view, held, extent)).await;
    let answer = async {
        session.sender.send(&ToFar::Clear(going, extent)).await?;
        session.answer(None).await
    };
    match answer.await.map_err(|cause| address.unreachable(cause))? {
        FromFar::Cleared(bytes) => Ok(bytes),
        FromFar::Refused(error) => Err(error.at(&address.machine.name)),
        _ => Err(unexpected(address)),
    }
}

fn unneeded(view: &View, mut held: Holdings, extent: Extent) -> Holdings {
    held.runs.retain(|&number| match extent {
        Extent::Listed => false,
        // Its conversation can be attached for as long as the run is kept here.
        Extent::Caches => !view.root.state(number).exists(),
        Extent::Folder => view.runs.get(&number).is_none_or(|run| run.is_settled()),
    });
    let open = open_boards(&view.root);
    held.boards
        .retain(|key| extent != Extent::Listed && open.iter().all(|board| board.key != *key));
    held.worktrees.retain(|id| {
        let is_in_use =
            view.runs.values().any(|run| !run.is_settled() && run.first_attempt() == id);
        let is_needed = || match Record::load(&view.root, id) {
            Ok(record) if extent == Extent::Folder => has_something_only_there(&record),
            Ok(record) => !is_gone(&record),
            Err(error) => error.kind != ErrorKind::NotFound,
        };
        RunId::parse(id.as_str()).is_some() && !is_in_use && !is_needed()
    });
    held
}

fn is_gone(record: &Record) -> bool {
    record.stage == Stage::Removed && record.archive.is_none()
}

pub fn has_something_only_there(record: &Record) -> bool {
    !is_gone(record) && record.elsewhere.as_ref().is_some_and(|copy| copy.only_there.is_some())
}

/// After a run or a chore that may have removed a worktree. What this misses, the next one or `prune` clears.
pub fn clear_after(daemon: &Arc<Daemon>, run: &RunId) {
    let worktree =
        daemon.view().runs.get(&run.number()).and_then(|run| run.status.worktree.clone());
    let Some(id) = worktree.filter(|worktree| worktree.removed).map(|worktree| worktree.id) else {
        return;
    };
    let own = daemon.clone();
    daemon.machines.clearings.spawn(async move {
        let find = move |daemon: &Daemon| {
            let record = Record::load(&daemon.root, &id).ok().filter(is_gone)?;
            daemon.machines.address(&record.elsewhere?.machine)
        };
        if let Some(address) = own.blocking(find).await
            && let Err(error) = clear(&own, &address, Extent::Listed).await
        {
            tracing::info!(%error, "a worktree's copy stays on its machine for now");
        }
    });
}
