//! Ignored files: those that were there before some work, and those that it made.

use super::{Git, listing::is_cwctls, path_list, path_of, records};
use cwctl_protocol::Result;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashSet},
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

/// An ignored folder with more entries than this is known only as a whole.
const LISTED_ENTRIES: usize = 2000;
/// Tools fill these, wherever they are.
const GENERATED: &str = "node_modules __pycache__ .venv venv .tox .nox .hypothesis htmlcov .nyc_output .next .nuxt \
    .svelte-kit .astro .angular .turbo .vite .yarn .pnpm-store .expo .docusaurus .gradle .kotlin .dart_tool .terraform \
    .bundle .direnv .stack-work _build .build zig-out DerivedData Pods test-results playwright-report .DS_Store .coverage";
/// Sources have these names too, so they count only at the top of a project.
const GENERATED_IN_PROJECT: &str = "build dist out target obj coverage vendor deps tmp log logs";
const GENERATED_ENDINGS: &str = ".egg-info .pyc .o .a .so .dylib .class .tsbuildinfo .log .profraw";
const PROJECT_FILES: &str = "package.json Cargo.toml pyproject.toml setup.py go.mod pom.xml build.gradle \
    build.gradle.kts CMakeLists.txt Makefile Gemfile composer.json mix.exs pubspec.yaml";

/// By path from the top of the checkout. A folder stands for all below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ignored {
    /// Never part of the work, whatever becomes of the rules.
    pub before: BTreeSet<String>,
    /// Made by a check or a hook, and so no cause for a warning.
    pub by_checks: BTreeSet<String>,
}

impl Ignored {
    pub fn was_there(&self, path: &Path) -> bool {
        holds(&self.before, path)
    }

    /// Those of the ignored paths that Git lists which are neither known nor generated.
    pub fn new_among(&self, top: &Path, listed: &[PathBuf]) -> Vec<String> {
        let is_known = |path: &Path| self.was_there(path) || holds(&self.by_checks, path);
        let unknown = listed.iter().filter(|path| !is_known(path));
        let files = unknown.flat_map(|path| files_in(top, path));
        files.filter(|path| !is_known(path) && !is_generated(top, path)).map(name).collect()
    }
}

/// Those of `paths` that the checkout's rules do not ignore, whether they are there or not.
pub fn not_ignored(git: &Git, paths: &[String]) -> Result<Vec<String>> {
    let ignored = check(git, &["--no-index"], paths.iter().map(Path::new))?;
    Ok(paths.iter().filter(|path| !ignored.contains(OsStr::new(path))).cloned().collect())
}

/// Those of these untracked files that Git ignores.
pub fn among(git: &Git, mut files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    // All that is in an ignored folder is ignored, and there are far fewer folders to ask about.
    let folder_of = |file: &Path| file.parent().unwrap_or(file).as_os_str().to_owned();
    let folders = HashSet::<OsString>::from_iter(files.iter().map(|file| folder_of(file)));
    let folders =
        check(git, &[], folders.iter().filter(|folder| !folder.is_empty()).map(Path::new))?;
    let others = files.iter().filter(|file| !folders.contains(&folder_of(file)));
    let others = check(git, &[], others.map(PathBuf::as_path))?;
    files.retain(|file| others.contains(file.as_os_str()) || folders.contains(&folder_of(file)));
    Ok(files)
}

fn check<'a>(
    git: &Git,
    options: &[&str],
    paths: impl Iterator<Item = &'a Path>,
) -> Result<HashSet<OsString>> {
    // `check-ignore` would take a leading colon for magic.
    let asked = path_list(paths.map(|path| Path::new(".").join(path)));
    if asked.is_empty() {
        return Ok(HashSet::new());
    }
    let (_, answer) = git.call("check-ignore -z --stdin").args(options).input(asked).answer()?;
    Ok(records(&answer)
        .filter_map(|path| Some(path_of(path.strip_prefix(b"./")?).into()))
        .collect())
}

fn holds(paths: &BTreeSet<String>, path: &Path) -> bool {
    !paths.is_empty() && path.ancestors().any(|path| paths.contains(&*path.to_string_lossy()))
}

pub fn name(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

/// The files at or below an ignored path. A generated or huge folder stays one entry.
pub fn files_in(top: &Path, ignored: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![ignored.to_owned()]);
    while let Some(path) = pending.pop() {
        let whole = top.join(&path);
        if !whole.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
            || is_generated(top, &path)
        {
            found.push(path);
            continue;
        }
        let entries = fs::read_dir(whole).into_iter().flatten().flatten().take(LISTED_ENTRIES + 1);
        pending.extend(entries.map(|entry| path.join(entry.file_name())));
        if found.len() + pending.len() > LISTED_ENTRIES {
            return vec![ignored.to_owned()];
        }
    }
    found.sort_unstable();
    found
}

/// Whether an ignored path is, or lies in, something that a tool makes again.
pub fn is_generated(top: &Path, ignored: &Path) -> bool {
    let is_in = |list: &str, name: &str| list.split_whitespace().any(|word| word == name);
    ignored.ancestors().any(|path| {
        let (Some(name), Some(parent)) = (path.file_name(), path.parent()) else { return false };
        let (name, whole) = (name.to_string_lossy(), top.join(path));
        let is_project = || parent == "" || is_project_top(&top.join(parent));
        is_in(GENERATED, &name)
            || name.starts_with('.') && name.ends_with("cache")
            || GENERATED_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
            || is_in(GENERATED_IN_PROJECT, &name) && is_project()
            || name == "bin"
                && ["go.mod", "obj"].iter().any(|name| top.join(parent).join(name).exists())
            || ["CACHEDIR.TAG", "pyvenv.cfg", ".git"].iter().any(|mark| whole.join(mark).exists())
            || is_cwctls(&whole)
    })
}

fn is_project_top(folder: &Path) -> bool {
    let mut names =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| name(entry.file_name()));
    names.any(|name| {
        name.ends_with("proj") || PROJECT_FILES.split_whitespace().any(|word| word == name)
    })
}
