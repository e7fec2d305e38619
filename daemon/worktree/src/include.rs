//! Copies the ignored files that `.worktreeinclude` lists, such as `.env`, into a new worktree. The
//! agents' own settings that Git does not track go with them.

use super::create::in_shares;
use cwctl_agents::PROJECT_SETTINGS;
use cwctl_git::{Git, ignored, path_of, records, some_paths};
use cwctl_protocol::{
    Error, Result,
    status::{Warning, WarningKind},
};
use cwctl_system::{files, input};
use std::{
    fs,
    io::{
        self,
        ErrorKind::{AlreadyExists, IsADirectory},
    },
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

pub const LIST: &str = ".worktreeinclude";

/// Refuses a list that cannot be read, before a run is admitted on it.
pub fn read_list(top: &Path) -> Result<Option<String>> {
    let path = top.join(LIST);
    path.exists().then(|| input::read_text("the list", &path)).transpose()
}

/// The checkout's ignored files that the list matches.
pub fn listed(parent: &Git) -> Result<Vec<PathBuf>> {
    let Some(patterns) = read_list(&parent.repo.top)? else { return Ok(Vec::new()) };
    // Git would take the space before a pattern for part of it.
    let patterns: String =
        patterns.lines().map(|line| format!("{}\n", line.trim_start())).collect();
    let scratch = files::scratch_dir(parent.scratch())?;
    let list = scratch.path().join("patterns");
    fs::write(&list, patterns).map_err(|cause| Error::io("write", &list, &cause))?;
    let listed = parent.call("ls-files -z --others --ignored --exclude-from").arg(list).bytes()?;
    ignored::among(parent, records(&listed).map(|path| path_of(path).into()).collect())
}

/// The agents' settings for `folder` that Git does not track, or with `only_ignored` those that it ignores.
pub fn agent_settings(parent: &Git, folder: &Path, only_ignored: bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in folder.ancestors().take_while(|folder| folder.starts_with(&parent.repo.top)) {
        for (agents, names) in PROJECT_SETTINGS {
            paths.extend(names.iter().map(|name| folder.join(agents).join(name)));
        }
    }
    paths.retain(|path| path.exists());
    if paths.is_empty() {
        return Ok(paths);
    }
    let mut call = parent.call("--literal-pathspecs ls-files -z --others");
    if only_ignored {
        call = call.arg("--ignored").arg("--exclude-standard");
    }
    let listed = paths.into_iter().fold(call.arg("--"), |call, path| call.arg(path)).bytes()?;
    Ok(records(&listed).map(|path| path_of(path).into()).collect())
}

/// Copies `paths` from the top of a checkout, over nothing that the worktree has.
pub fn copy(top: &Path, worktree: &Path, paths: &[PathBuf]) -> Result<Vec<Warning>> {
    let shares = in_shares(paths, |share| copy_share(top, worktree, share));
    let left_out = shares.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let message = format!(
        "these were not copied, though {LIST} lists them or an agent reads them: {}",
        some_paths(&left_out)
    );
    Ok((!left_out.is_empty())
        .then(|| Warning::new(WarningKind::NotIncluded, message))
        .into_iter()
        .collect())
}

/// Returns the paths that were left out.
fn copy_share(top: &Path, worktree: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut left_out, mut ready) = (Vec::new(), None);
    for path in paths {
        let failed = |cause| Error::io("copy", &top.join(path), &cause);
        let folder = path.parent().unwrap_or(path);
        if ready != Some(folder) {
            // The base may have a link that leads out where the checkout has a folder.
            if folder.ancestors().any(|above| worktree.join(above).is_symlink()) {
                left_out.push(path.clone());
                continue;
            }
            fs::create_dir_all(worktree.join(folder)).map_err(failed)?;
            ready = Some(folder);
        }
        match copy_file(&top.join(path), &worktree.join(path)) {
            // The base may track the path, and Git lists another repository as a folder.
            Err(cause) if [AlreadyExists, IsADirectory].contains(&cause.kind()) => {
                left_out.push(path.clone())
            }
            copied => copied.map_err(failed)?,
        }
    }
    Ok(left_out)
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    } else if found.is_dir() {
        return Err(IsADirectory.into());
    } else if to.symlink_metadata().is_ok() {
        return Err(AlreadyExists.into());
    }
    fs::copy(from, to).map(drop)
}
