//! Claude Code's own folder, with a folder of sessions for each project.

use super::Claude;
use crate::{
    AgentStoreFiles, Fork,
    find::{files_in, newest_in},
    inherit::read_json,
    session::{find_at_start, read_objects},
    store_files::Store,
};
use cwctl_protocol::{Environment, Error, Result};
use cwctl_system::{files, input};
use serde_json::Value;
use std::{
    io,
    path::{Path, PathBuf},
};

/// A longer name of a project's folder is cut here, and given a hash.
const NAME_LENGTH: usize = 200;

pub fn home(env: &Environment) -> Option<PathBuf> {
    env.path("CLAUDE_CONFIG_DIR").or_else(|| Some(env.path("HOME")?.join(".claude")))
}

/// What Claude Code remembers: the trusted projects, the MCP servers, and the answers about keys.
pub fn state(env: &Environment) -> Value {
    let folder = env.path("CLAUDE_CONFIG_DIR").or_else(|| env.path("HOME"));
    folder.map(|folder| read_json(&folder.join(".claude.json"))).unwrap_or_default()
}

/// The conversation that a running Claude Code has open.
pub fn session_of_process(home: &Path, pid: i32) -> Option<String> {
    Some(read_json(&home.join(format!("sessions/{pid}.json")))["sessionId"].as_str()?.to_owned())
}

pub fn by_id(home: &Path, id: &str) -> Option<PathBuf> {
    let files = files_in(home.join("projects")).map(|project| project.join(format!("{id}.jsonl")));
    files
        .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
        .max()
        .map(|newest| newest.1)
}

pub fn sessions_in(home: &Path, folder: &Path, limit: usize) -> Vec<PathBuf> {
    let flatten =
        |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let wanted: String =
        folder.to_string_lossy().encode_utf16().map(flatten).take(NAME_LENGTH).collect();
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.get(..NAME_LENGTH).unwrap_or(&name) == wanted
    };
    let files = files_in(home.join("projects")).filter(is_wanted).flat_map(files_in);
    newest_in(files, folder, limit, |path| find_at_start(path, |line| line.get("cwd").string()))
}

impl Store for Claude {
    /// A session that is resumed by its path goes on beside it, in the file of the id that its
    /// entries have. The lines that are no entries stay out: they would add the parent's cost.
    fn plant(&self, store_files: &AgentStoreFiles, fork: &Fork) -> Result<()> {
        let Some(history) = fork.own_session.as_ref().or(fork.history.as_ref()) else {
            return Ok(());
        };
        let id = format!("\"{}\"", store_files.id);
        store_files.write_copy(|out| {
            let file = input::open("the history", history)?;
            read_objects(file, history, &[], |_, line, entry| match entry.has("uuid") {
                true => entry
                    .get("sessionId")
                    .replace_in(line, &id, out)
                    .map_err(|cause| Error::io("write", &store_files.copy, &cause)),
                false => Ok(()),
            })
            .map(drop)
        })
    }

    /// A new conversation can only begin in the store. It is moved out, so that `claude --continue`
    /// does not come upon it.
    fn fetch(&self, store_files: &AgentStoreFiles) -> Result<()> {
        let Some(stored) =
            by_id(&store_files.home, &store_files.id).filter(|_| !store_files.copy.exists())
        else {
            return Ok(());
        };
        let mut file = input::open("the session", &stored)?;
        store_files.write_copy(|out| {
            io::copy(&mut file, out).map(drop).map_err(|cause| Error::io("copy", &stored, &cause))
        })?;
        files::remove_all(&stored)?;
        // It goes only if it was made for this worker, and so is empty.
        let _ = stored.parent().map(std::fs::remove_dir);
        Ok(())
    }

    fn files(&self, AgentStoreFiles { home, id, .. }: &AgentStoreFiles) -> Vec<PathBuf> {
        let folders = files_in(home.join("projects"))
            .chain(["session-env", "file-history"].map(|name| home.join(name)));
        folders
            .flat_map(|folder| [folder.join(format!("{id}.jsonl")), folder.join(id)])
            .filter(|path| path.exists())
            .collect()
    }
}
