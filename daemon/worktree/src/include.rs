//! Copies the ignored files that `.worktreeinclude` lists, such as `.env`, into a new worktree. The
//! agents' own settings that Git does not track go with them.

use cwctl_agents::PROJECT_SETTINGS;
use cwctl_git::{Git, path_list, path_of, records, some_paths};
use cwctl_protocol::{
    Error, Result,
    status::{Warning, WarningKind},
};
use cwctl_system::{files, input};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

const LIST: &str = ".worktreeinclude";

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
    let (_, ignored) =
        parent.call("check-ignore -z --stdin").input(as_literal(&listed)).answer()?;
    Ok(records(&ignored)
        .filter_map(|path| Some(path_of(path).strip_prefix(".").ok()?.into()))
        .collect())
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
    let mut left_out = Vec::new();
    for path in paths {
        let (from, to) = (top.join(path), worktree.join(path));
        // The base may track the path, or have a link that leads out where it has a folder.
        let is_link = |path: &Path| worktree.join(path).is_symlink();
        if to.exists() || path.ancestors().any(is_link) || (from.is_dir() && !from.is_symlink()) {
            left_out.push(path);
            continue;
        }
        copy_file(&from, &to).map_err(|cause| Error::io("copy", &from, &cause))?;
    }
    let message = format!(
        "these were not copied, though {LIST} lists them or an agent reads them: {}",
        some_paths(&left_out)
    );
    Ok((!left_out.is_empty())
        .then(|| Warning::new(WarningKind::NotIncluded, message))
        .into_iter()
        .collect())
}

/// `check-ignore` would take a leading colon for magic.
fn as_literal(listed: &[u8]) -> Vec<u8> {
    path_list(records(listed).map(|path| Path::new(".").join(path_of(path))))
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}
