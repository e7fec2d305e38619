//! Codex's own folder. It goes on only with a thread that is in there.

use super::{Codex, history::History};
use crate::{
    AgentStoreFiles, Fork,
    find::{files_in, is_session_file, newest_in},
    session::find_at_start,
    store_files::Store,
};
use cwctl_protocol::{Environment, Error, ErrorKind, Result};
use cwctl_system::{files, process::exchange::exchange};
use jiff::Timestamp;
use serde_json::json;
use std::{
    collections::HashSet,
    fs,
    ops::ControlFlow,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

const LIVE: &str = "sessions";
const ARCHIVED: &str = "archived_sessions";

pub fn home(env: &Environment) -> Option<PathBuf> {
    env.path("CODEX_HOME").or_else(|| Some(env.path("HOME")?.join(".codex")))
}

/// They are filed by year, month and day.
fn live_files(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files_in(home.join(LIVE)).flat_map(files_in).flat_map(files_in).flat_map(files_in)
}

fn all_files(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    live_files(home).chain(files_in(home.join(ARCHIVED)))
}

/// A file is named `rollout-TIME-THREAD.jsonl`. After a revert the thread goes on in another, whose
/// name also has `_` and an id that sorts by time.
fn thread_and_part(path: &Path) -> Option<(&str, &str)> {
    let ids = path
        .file_name()?
        .to_str()?
        .strip_suffix(".jsonl")?
        .get("rollout-2000-01-01T00-00-00-".len()..)?;
    Some(ids.split_once('_').unwrap_or((ids, "")))
}

fn files_of(home: &Path, id: &str) -> impl Iterator<Item = PathBuf> {
    all_files(home).filter(move |path| thread_and_part(path).is_some_and(|found| found.0 == id))
}

pub fn by_id(home: &Path, id: &str) -> Option<PathBuf> {
    files_of(home, id).max_by_key(|path| thread_and_part(path).map(|found| found.1.to_owned()))
}

/// The file that a `history_base` in `later` names.
pub fn beside(later: &Path, id: &str) -> Option<PathBuf> {
    let home = later
        .ancestors()
        .find(|folder| folder.ends_with(LIVE) || folder.ends_with(ARCHIVED))
        .and_then(Path::parent);
    let mut files =
        files_in(later.parent()?.to_owned()).chain(home.into_iter().flat_map(all_files));
    files.find(|path| path != later && is_session_file(path, id))
}

pub fn sessions_in(home: &Path, folder: &Path, limit: usize) -> Vec<PathBuf> {
    let mut files: Vec<_> = live_files(home).collect();
    files.sort_by(|one, other| thread_and_part(other).cmp(&thread_and_part(one)));
    let mut threads = HashSet::new();
    files.retain(|path| {
        thread_and_part(path).is_some_and(|found| threads.insert(found.0.to_owned()))
    });
    // All folders share the store, so one that does not say where it took place is not this one's.
    // Neither is a subagent's, whose source is more than a word.
    let place = |path: &Path| {
        let place = find_at_start(path, |line| {
            let meta = line.get("payload").object();
            Some(meta.get("cwd").string().filter(|_| meta.get("source").text().is_some()))
        });
        Some(place.flatten().unwrap_or_default())
    };
    newest_in(files.into_iter(), folder, limit, place)
}

impl Store for Codex {
    /// `thread/start` would mark the project as trusted in the user's settings, so a new conversation
    /// is planted too. The source `exec` keeps a thread out of the list of `codex resume`.
    fn plant(&self, store_files: &AgentStoreFiles, fork: &Fork) -> Result<()> {
        if fork.own_session.is_some() {
            return self.offer(store_files);
        }
        let now = format!("{:.3}", Timestamp::now());
        let own = json!({"id": store_files.id, "session_id": store_files.id, "timestamp": now, "cwd": fork.cwd, "source": "exec"});
        let mut history = fork.history.as_deref().map(History::open).transpose()?;
        let new = json!({"originator": "cwctl", "cli_version": "0", "history_mode": "paginated"});
        let mut empty =
            json!({"timestamp": now, "ordinal": 0, "type": "session_meta", "payload": new});
        let meta = history.as_mut().map_or(&mut empty, |history| &mut history.meta);
        for (name, value) in own.as_object().into_iter().flatten() {
            meta["payload"][name] = value.clone();
        }
        store_files.write_copy(|out| match history {
            Some(history) => history.write(out),
            None => writeln!(out, "{empty}")
                .map_err(|cause| Error::io("write", &store_files.copy, &cause)),
        })?;
        self.offer(store_files)
    }

    fn fetch(&self, store_files: &AgentStoreFiles) -> Result<()> {
        let inode =
            |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        match by_id(&store_files.home, &store_files.id)
            .filter(|path| inode(path) != inode(&store_files.copy))
        {
            Some(stored) => store_files.write_copy(|out| History::open(&stored)?.write(out)),
            None => Ok(()),
        }
    }

    /// Where it can be a link, the run's copy is never behind.
    fn offer(&self, AgentStoreFiles { home, id, copy, .. }: &AgentStoreFiles) -> Result<()> {
        if by_id(home, id).is_some() {
            return Ok(());
        }
        let now = Timestamp::now();
        let folder = home.join(LIVE).join(now.strftime("%Y/%m/%d").to_string());
        let stored =
            folder.join(format!("rollout-{}-{id}.jsonl", now.strftime("%Y-%m-%dT%H-%M-%S")));
        files::create_dirs(&folder)?;
        fs::hard_link(copy, &stored)
            .or_else(|_| fs::copy(copy, &stored).map(drop))
            .map_err(|cause| Error::io("write", &stored, &cause))
    }

    fn files(&self, store_files: &AgentStoreFiles) -> Vec<PathBuf> {
        files_of(&store_files.home, &store_files.id).collect()
    }

    /// Codex also has the thread in its databases, and knows whether a fork of the user's needs it.
    fn remove(&self, store_files: &AgentStoreFiles) -> Result<()> {
        let AgentStoreFiles { home, id, program, search_path, .. } = store_files;
        if by_id(home, id).is_none() {
            return Ok(());
        }
        let mut delete = Command::new(program);
        delete.args(["delete", "--force", id]).current_dir("/").env_clear();
        delete.env("CODEX_HOME", home).env("HOME", home).env("PATH", search_path);
        let ran = exchange(&mut delete, None, &Default::default(), &mut |_| {
            Ok(ControlFlow::Continue(()))
        });
        match by_id(home, id) {
            None => Ok(()),
            Some(left) => {
                let why = ran.map_or(
                    "Codex could not be run",
                    |_| "Codex would not delete it, perhaps since a fork goes on from it",
                );
                Err(Error::new(
                    ErrorKind::Io,
                    format!("{} stays: {why}; try `codex delete {id}`", left.display()),
                    "",
                ))
            }
        }
    }
}
