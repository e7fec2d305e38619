//! Finds the conversation that a caller means.

use super::index::read_header;
use crate::{
    process::{self, Entry},
    store::{input, lines::LineReader},
};
use cwctl_protocol::{Environment, input::expand_home};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// Pi sets this for the commands that its model runs.
pub const SESSION_VARIABLE: &str = "PI_SESSION_FILE";

/// Each agent's variable prefix, and its folder in a home or a project.
pub const FAMILIES: [(&str, &str); 2] = [("SELESAI", ".selesai"), ("PI", ".pi")];

pub fn newest_session(env: &Environment, folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let stores = FAMILIES.iter().filter_map(|&family| session_store(env, family, &folder));
    let mut sessions: Vec<_> = stores
        .flat_map(|store| fs::read_dir(store).into_iter().flatten().flatten())
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
        .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
        .collect();
    sessions.sort_unstable();
    // A store may be shared, and /a/b-c gets the same default store as /a/b/c.
    sessions.into_iter().rev().map(|(_, path)| path).find(|path| !belongs_elsewhere(path, &folder))
}

/// Where the agent keeps its settings and credentials, when it runs in `folder`.
pub fn agent_dir(env: &Environment, (prefix, dot): (&str, &str), folder: &Path) -> Option<PathBuf> {
    let home = env.path("HOME");
    let named = env.path(&format!("{prefix}_CODING_AGENT_DIR"));
    (named.map(|path| folder.join(expand_home(&path, home.as_deref()))))
        .or_else(|| Some(home?.join(dot).join("agent")))
}

fn session_store(env: &Environment, (prefix, dot): (&str, &str), folder: &Path) -> Option<PathBuf> {
    let resolve = |path: PathBuf| folder.join(expand_home(&path, env.path("HOME").as_deref()));
    let agent_dir = agent_dir(env, (prefix, dot), folder);
    let setting = |settings_dir: &Path| {
        let text = input::read_text("the settings", &settings_dir.join("settings.json")).ok()?;
        let settings: serde_json::Value = serde_json::from_str(&text).ok()?;
        settings["sessionDir"].as_str().map(PathBuf::from)
    };
    let chosen = (env.path(&format!("{prefix}_CODING_AGENT_SESSION_DIR")))
        .or_else(|| setting(&folder.join(dot)))
        .or_else(|| setting(agent_dir.as_ref()?));
    chosen.map(resolve).or_else(|| {
        let flattened = folder.to_str()?.trim_start_matches('/').replace(['/', '\\', ':'], "-");
        Some(agent_dir?.join("sessions").join(format!("--{flattened}--")))
    })
}

/// A session that cannot be read is still chosen, so that its error is shown and an older
/// conversation never stands in for it.
fn belongs_elsewhere(session: &Path, folder: &Path) -> bool {
    let recorded_folder = || {
        let mut lines = LineReader::new(input::open("the session", session).ok()?, 1 << 20);
        read_header(lines.next().ok()??.text, true).ok()?.cwd
    };
    recorded_folder()
        .is_some_and(|recorded| recorded.canonicalize().ok().as_deref() != Some(folder))
}

/// The agent is where the session's variable stops: it sets it for its tools, not for itself.
pub fn is_calling_process(ancestor: &Entry, session: &Path) -> bool {
    let has_variable = || {
        let named = process::environment(ancestor.pid)?.path(SESSION_VARIABLE)?;
        Some(named.canonicalize().ok()? == session)
    };
    ["pi", "pi-rpc", "sai", "selesai", "selesai-rpc", "node", "bun"].contains(&&*ancestor.name)
        && has_variable() != Some(true)
}
