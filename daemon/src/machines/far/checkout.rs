//! The stand-in for a user's checkout. It keeps the objects that have been sent, and has the settings
//! and the hooks that a run reads from the user's own. All of it blocks, under the host's lock.

use super::{Host, unpack::put_copy};
use crate::machines::{project::Project, wire::Cargo};
use cwctl_agents::travel::Folders;
use cwctl_git::{
    Git, Repo,
    config::file_entry,
    pack::{self, Trust},
};
use cwctl_protocol::{Error, ObjectId, Result};
use cwctl_system::files::{self, Durability};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// So many commits are named to the near side, which then sends only what they lack.
const KNOWN_COMMITS: usize = 32;
const SHA256_DIGITS: usize = 64;
/// No ref keeps the commits that were sent, so Git must never throw any away.
const OWN_SETTINGS: &str =
    "[gc]\n\tauto = 0\n\tpruneExpire = never\n[include]\n\tpath = brought.config\n";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Laid {
    /// The latest last.
    commits: Vec<ObjectId>,
    /// None while it is being checked out.
    head: Option<ObjectId>,
    /// The files beyond that commit, for each folder that work was asked for in.
    files: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

fn record_file(host: &Host, key: &str) -> PathBuf {
    host.projects().join(key).with_extension("json")
}

pub(super) fn commits(host: &Host, key: &str) -> Vec<ObjectId> {
    let is_there = host.projects().join(key).exists();
    files::read_json::<Laid>(&record_file(host, key))
        .ok()
        .filter(|_| is_there)
        .unwrap_or_default()
        .commits
}

/// `received` has the pack with `commits`, if one was needed.
pub(super) fn update(
    host: &Host,
    project: &Project,
    commits: &[ObjectId],
    received: &Path,
) -> Result<Repo> {
    let (top, file) =
        (host.projects().join(&project.key).join(&project.name), record_file(host, &project.key));
    let before = files::read_json::<Laid>(&file).ok().filter(|_| top.exists());
    let git = match &before {
        Some(_) => Git::discover(&top, &host.env)?,
        None => create(host, &top, &project.head)?,
    };
    let before = before.unwrap_or_default();
    let (mut laid, git_dir) = (before.clone(), &git.repo.git_dir);
    let save = |laid: &Laid| files::replace_json(&file, laid, Durability::Synced);
    if !project.shallow.is_empty() {
        let known = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
        let all = BTreeSet::from_iter(known.lines().chain(project.shallow.lines()));
        put(
            &git_dir.join("shallow"),
            String::from_iter(all.iter().map(|id| format!("{id}\n"))).as_bytes(),
        )?;
    }
    pack::read(&git, &received.join(Cargo::Pack.name()), Trust::Users)?;
    for commit in commits {
        if !laid.commits.contains(commit) {
            laid.commits.push(commit.clone());
        }
    }
    laid.commits.drain(..laid.commits.len().saturating_sub(KNOWN_COMMITS));

    let hooks = project.hooks.iter().map(|folder| {
        // A relative path would lead each worktree to a folder of its own.
        let folder = if folder.starts_with(".git") { top.join(folder) } else { folder.clone() };
        file_entry("core.hooksPath", folder.to_str())
    });
    put(
        &git_dir.join("brought.config"),
        (project.git_settings.clone() + &String::from_iter(hooks)).as_bytes(),
    )?;
    let places = project
        .files
        .iter()
        .map(|file| &file.place)
        .chain(project.settings.iter().map(|(place, _)| place));
    let places = BTreeSet::from_iter(places.cloned());
    let earlier = laid.files.insert(project.folder.clone(), places.clone()).unwrap_or_default();
    let stale = Vec::from_iter(earlier.difference(&places));
    if laid.head.as_ref() != Some(&project.head) || !stale.is_empty() {
        stale.iter().try_for_each(|place| files::remove_all(&top.join(place)))?;
        // Only a session that was killed can have left it.
        files::remove_all(&git_dir.join("index.lock"))?;
        save(&Laid { head: None, files: before.files.clone(), ..laid.clone() })?;
        git.call("-c checkout.workers=0 checkout --quiet --force --detach")
            .arg(&project.head)
            .run()?;
        laid.head = Some(project.head.clone());
    } else if laid == before {
        return lay_files(host, project, &top).map(|()| git.repo);
    }
    save(&laid)?;
    lay_files(host, project, &top).map(|()| git.repo)
}

fn lay_files(host: &Host, project: &Project, top: &Path) -> Result<()> {
    files::create_dirs(&top.join(&project.folder))?;
    for file in &project.files {
        put_copy(host, file, &top.join(&file.place))?;
    }
    for (place, settings) in &project.settings {
        let mut settings = settings.clone();
        Folders { checkout: top, home: Some(&host.home()) }.fill_in(&mut settings, "".as_ref());
        put(&top.join(place), settings.to_string().as_bytes())?;
    }
    Ok(())
}

/// Does nothing if the same is there, since other runs may be reading it.
fn put(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(());
    }
    files::create_dirs(path.parent().unwrap_or(path))?;
    files::replace(path, content, Durability::Atomic)
}

fn create(host: &Host, top: &Path, head: &ObjectId) -> Result<Git> {
    files::create_dirs(top)?;
    let outside = Repo { top: top.to_owned(), git_dir: top.to_owned(), common_dir: top.to_owned() };
    let format = if head.as_str().len() == SHA256_DIGITS { "sha256" } else { "sha1" };
    Git::new(outside, &host.env)?
        .unpinned("init --quiet --template= --object-format")
        .arg(format)
        .run()?;
    let config = top.join(".git/config");
    let own = fs::read_to_string(&config).map_err(|cause| Error::io("read", &config, &cause))?;
    files::replace(&config, (own + OWN_SETTINGS).as_bytes(), Durability::Synced)?;
    Git::discover(top, &host.env)
}
