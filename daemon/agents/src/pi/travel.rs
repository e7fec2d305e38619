//! Pi's guards are extensions. Nothing tells a guard from another extension, so all of them travel.

use super::trust;
use crate::{
    Fork,
    cli::Flag,
    find::files_in,
    travel::{Requirement, Restrictions},
};
use cwctl_system::files::files_below;
use std::{
    fs,
    path::{Path, PathBuf},
};

const EXTENSIONS: &str = "extensions";

pub fn restrictions(fork: &Fork) -> Restrictions {
    let folder = trust::users_folder(fork).unwrap_or_default().join(EXTENSIONS);
    let named = |file: PathBuf| Some((file.clone(), file.strip_prefix(&folder).ok()?.to_owned()));
    let settings = trust::users_file(fork, "settings.json");
    let mut required = Vec::new();
    for list in ["packages", EXTENSIONS] {
        for entry in settings[list].as_array().into_iter().flatten() {
            let what = format!("{entry}, under `{list}` in Pi's settings.json");
            required.push(Requirement::new(what, entry.to_string()));
        }
    }
    Restrictions {
        is_trusted: trust::is_given(fork),
        files: files_below(&folder).into_iter().filter_map(named).collect(),
        required,
        ..Restrictions::default()
    }
}

/// Loads each extension that was brought, unless this machine's Pi has the same. Two copies would
/// register the same tools.
pub fn brought_extensions(fork: &Fork) -> Vec<Flag> {
    let Some(brought) = &fork.inherited.brought else { return Vec::new() };
    let own = trust::users_folder(fork).unwrap_or_default().join(EXTENSIONS);
    let is_here_too = |file: &PathBuf| {
        let twin = file.strip_prefix(&brought.folder).map(|name| own.join(name));
        twin.is_ok_and(|twin| fs::read(twin).ok() == fs::read(file).ok())
    };
    let mut extensions = Vec::from_iter(files_in(brought.folder.clone()));
    extensions.retain(|path| is_extension(path) && !files_below(path).iter().all(is_here_too));
    extensions.sort();
    extensions.into_iter().map(|path| ("--extension", Some(path.into()))).collect()
}

/// As Pi finds them in its own folder.
fn is_extension(path: &Path) -> bool {
    match path.is_dir() {
        true => {
            ["index.ts", "index.js", "package.json"].iter().any(|name| path.join(name).exists())
        }
        false => path.extension().is_some_and(|ending| ending == "ts" || ending == "js"),
    }
}
