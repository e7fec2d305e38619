//! Finds the conversation that a caller means, and whose it is.

use super::{is_worker_id, session::find_at_start};
use crate::{History, histories};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build,
    session::{ChosenBy, Listed},
    text::excerpt,
};
use cwctl_system::input;
use jiff::Timestamp;
use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub struct Session {
    pub agent: &'static dyn History,
    pub path: PathBuf,
    pub chosen_by: ChosenBy,
}

/// The named session, else the calling agent's, else the newest of the first of `folders` with one.
pub fn choose(
    path: Option<PathBuf>,
    id: Option<&str>,
    env: &Environment,
    folders: &[&Path],
) -> Result<Session> {
    let named = match (path, id) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid(
                "a session was named both by its file and by its id",
                "Give one.",
            ));
        }
        (_, Some(id)) => Some(by_id(id, env, folders.first().unwrap_or(&Path::new("/")))?),
        (path, None) => path,
    };
    // An agent that runs in another's shell has the variables of both, and has written last.
    let calling = || {
        histories().filter_map(|agent| agent.calling_session(env)).max_by_key(|path| modified(path))
    };
    let newest = || folders.iter().find_map(|folder| recent(env, folder, 1).pop());
    let chosen = (named.map(|path| (path, ChosenBy::Request)))
        .or_else(|| Some((calling()?, ChosenBy::CallingAgent)))
        .or_else(|| Some((newest()?, ChosenBy::NewestInFolder)));
    let (path, chosen_by) = chosen.ok_or_else(|| {
        let place = folders.first().map(|folder| format!(" for {}", folder.display()));
        Error::new(
            ErrorKind::NotFound,
            format!("no session was named, and none was found{}", place.unwrap_or_default()),
            "Run this in the folder where the conversation took place, or name its session file.",
        )
    })?;
    let path = input::settle("the session", &path)?;
    Ok(Session { agent: author_of(&path), path, chosen_by })
}

fn by_id(id: &str, env: &Environment, folder: &Path) -> Result<PathBuf> {
    let is_plain = !id.is_empty() && !id.contains('/');
    histories()
        .filter(|_| is_plain)
        .find_map(|agent| agent.session_by_id(env, folder, id))
        .ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("`{}` is neither a file nor the id of a session", excerpt(id, 80)),
                "`cwctl sessions` lists this folder's, with their whole ids.",
            )
        })
}

/// By its content. For a file that is nobody's, Pi says what is wrong with it.
pub fn author_of(session: &Path) -> &'static dyn History {
    find_at_start(session, |line| histories().find(|agent| agent.recognises(line)))
        .unwrap_or(&crate::pi::Pi)
}

/// Those of all agents, newest first.
pub fn recent(env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let mut all: Vec<_> =
        histories().flat_map(|agent| agent.sessions_in(env, &folder, limit)).collect();
    all.sort_by_cached_key(|path| Reverse(modified(path)));
    all.truncate(limit);
    all
}

pub fn list(env: &Environment, folder: &Path, limit: usize) -> Vec<Listed> {
    let describe = |path: PathBuf| {
        let agent = author_of(&path);
        let modified_at = modified(&path).and_then(|time| Timestamp::try_from(time).ok());
        let mut listed = build!(Listed { agent: agent.names()[0].to_owned(), modified_at });
        match agent.turns(&path, 200, &|_| true) {
            Ok(turns) => {
                (listed.id, listed.last_turn) =
                    (turns.header.id, turns.last.into_iter().rfind(|turn| turn.complete))
            }
            Err(error) => listed.problem = Some(error.message),
        }
        listed.path = path;
        listed
    };
    recent(env, folder, limit)
        .into_iter()
        .filter(|path| path.to_str().is_some())
        .map(describe)
        .collect()
}

/// A worker's, in its run's folder.
pub fn saved(sessions: &Path, session_id: &str) -> Option<PathBuf> {
    files_in(sessions.to_owned()).find(|path| is_session_file(path, session_id))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub(super) fn files_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn is_session_file(path: &Path, name_end: &str) -> bool {
    path.to_str()
        .and_then(|text| text.strip_suffix(".jsonl"))
        .is_some_and(|file| file.ends_with(name_end))
}

/// Of `files`, the newest sessions that took place in `folder`. One that does not say where counts,
/// so that its error is shown and an older conversation never stands in for it.
pub(super) fn newest_in(
    files: impl Iterator<Item = PathBuf>,
    folder: &Path,
    limit: usize,
    mut place_of: impl FnMut(&Path) -> Option<String>,
) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        files.filter(|file| is_session_file(file, "") && !is_worker_id(file)).collect();
    files.sort_by_cached_key(|path| Reverse((modified(path), path.clone())));
    files.dedup();
    let is_here = |place: String| Path::new(&place).canonicalize().is_ok_and(|path| path == folder);
    files.into_iter().filter(|path| place_of(path).is_none_or(is_here)).take(limit).collect()
}
