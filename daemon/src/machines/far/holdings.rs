//! What this machine keeps for another machine's daemon, and the removal of it. All of it blocks.

use super::{Host, board, serve::session_lock, slurm};
use crate::{
    machines::{
        parcel::INPUTS,
        wire::{Extent, Holdings},
    },
    views::worktrees::ids_in,
};
use cwctl_agents::AgentStoreFiles;
use cwctl_keeper::{
    folder::{Launcher, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{Error, ErrorKind, Result};
use cwctl_system::{
    files,
    process::{self, lock},
    usage::bytes_under,
};
use cwctl_worktree::{Record, Worktree, remove::remove};
use nix::sys::signal::Signal;
use std::{
    fs,
    path::{Path, PathBuf},
};

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn list(host: &Host) -> Holdings {
    let (root, boards) = (&host.root, board::folders(&host.projects()));
    let boards =
        boards.iter().filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect();
    let runs = Vec::from_iter(
        entries(&root.states()).filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()),
    );
    let last_run = runs.iter().copied().max().unwrap_or(0);
    Holdings { runs, worktrees: ids_in(&root.worktree_states()), boards, last_run }
}

/// Whether a session, a keeper or a Slurm job may have the run.
fn is_busy(folder: &StateDir) -> bool {
    let is_held =
        |path: PathBuf| path.exists() && !lock::try_take(&path).is_ok_and(|lock| lock.is_some());
    is_held(session_lock(folder)) || is_held(folder.lock()) || slurm::may_be_queued(folder)
}

/// Ends a run that the near side has given up, as when it abandoned this machine.
fn stop(folder: &StateDir) -> Result<()> {
    if slurm::may_be_queued(folder) {
        let problem = format!("a Slurm job may still have {}", folder.0.display());
        let hint = "Cancel it there with `scancel` if `squeue` lists it, and delete that folder.";
        return Err(Error::new(ErrorKind::WrongState, problem, hint));
    }
    match files::read_json::<Launcher>(&folder.launcher()) {
        Ok(launcher) if is_busy(folder) => {
            process::signal(&launcher.keeper, Signal::SIGTERM);
            lock::await_release(&folder.lock()).map(drop)
        }
        _ => Ok(()),
    }
}

/// Returns how many bytes were freed. It counts only for a prune, since that takes a look at every file.
pub(super) fn clear(host: &Host, going: &Holdings, extent: Extent) -> Result<u64> {
    let (_turn, root) = (host.lock()?, &host.root);
    let size = || if extent == Extent::Listed { 0 } else { bytes_under(root.path()) };
    let spec_of =
        |number: u64| files::read_json::<RunSpec>(&StateDir(root.state(number)).request()).ok();
    if extent == Extent::Folder {
        going.runs.iter().try_for_each(|&number| stop(&StateDir(root.state(number))))?;
    }
    let size_before = size();
    // The near side knew nothing of these when it chose what is to go.
    let newer = Vec::from_iter(
        list(host).runs.into_iter().filter(|&number| number > going.last_run).filter_map(spec_of),
    );
    for id in
        going.worktrees.iter().filter(|id| newer.iter().all(|spec| spec.first_attempt() != *id))
    {
        if let Ok(mut tree) = Worktree::open(root, id, &host.env) {
            remove(&mut tree)?;
        }
        files::remove_all(&root.snapshots(id))?;
        files::remove_all(&root.worktree_state(id))?;
    }
    for &number in going.runs.iter().filter(|&&number| !is_busy(&StateDir(root.state(number)))) {
        let folder = StateDir(root.state(number));
        AgentStoreFiles::remove(&folder.agent_store_files())?;
        spec_of(number).map_or(Ok(()), |spec| files::remove_all(&spec.run_dir))?;
        files::remove_all(&folder.0)?;
    }
    for folder in board::folders(&host.projects()) {
        if going.boards.iter().any(|key| folder.ends_with(key)) && board::is_over(&folder) {
            files::remove_all(&folder)?;
        }
    }
    let left = list(host);
    if extent == Extent::Listed
        || left.runs.iter().any(|&number| is_busy(&StateDir(root.state(number))))
    {
        return Ok(size_before.saturating_sub(size()));
    }
    if extent == Extent::Folder
        && left.runs.is_empty()
        && left.worktrees.is_empty()
        && left.boards.is_empty()
    {
        return files::remove_all(root.path()).map(|()| size_before);
    }
    let records =
        Vec::from_iter(left.worktrees.iter().filter_map(|id| Record::load(root, id).ok()));
    let boards = board::folders(&host.projects());
    let is_needed = |path: &PathBuf| {
        records.iter().any(|record| record.parent.top.starts_with(path.with_extension("")))
            || boards.iter().any(|board| {
                board.parent().is_some_and(|own| own.with_extension("") == path.with_extension(""))
            })
    };
    let mut unneeded = Vec::from_iter(entries(&host.projects()).filter(|path| !is_needed(path)));
    // A project's record goes before the objects that it lists.
    unneeded.sort_by_key(|path| path.is_dir());
    unneeded.extend([host.cache(), root.path().join(INPUTS)]);
    unneeded.extend(entries(&root.staging()));
    unneeded.iter().try_for_each(|path| files::remove_all(path))?;
    Ok(size_before.saturating_sub(size()))
}
