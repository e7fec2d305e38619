//! Finds the conversation that a caller means.

use crate::{
    find::{files_in, is_session_file, newest_in},
    session::find_at_start,
};
use cwctl_protocol::{Environment, input::expand_home};
use cwctl_system::{
    input,
    process::{self, Entry},
};
use std::path::{Path, PathBuf};

/// Pi sets this for the commands that its model runs.
pub const SESSION_VARIABLE: &str = "PI_SESSION_FILE";

/// Each agent's variable prefix, and its folder in a home or a project.
pub const FAMILIES: [(&str, &str); 2] = [("SELESAI", ".selesai"), ("PI", ".pi")];

pub fn sessions_in(env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf> {
    let stores = FAMILIES.iter().filter_map(|&family| session_store(env, family, folder));
    // A store may be shared, and /a/b-c gets the same default store as /a/b/c.
    newest_in(stores.flat_map(files_in), folder, limit, |path| {
        find_at_start(path, |header| Some(header.get("cwd").string()))?
    })
}

pub fn by_id(env: &Environment, folder: &Path, id: &str) -> Option<PathBuf> {
    let stores = FAMILIES.iter().flat_map(|&family| {
        let usual = agent_dir(env, family, folder)
            .into_iter()
            .flat_map(|folder| files_in(folder.join("sessions")));
        session_store(env, family, folder).into_iter().chain(usual)
    });
    stores.flat_map(files_in).find(|path| is_session_file(path, &format!("_{id}")))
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

/// The agent is where the session's variable stops: it sets it for its tools, not for itself.
pub fn is_calling_process(ancestor: &Entry, caller: &Environment) -> bool {
    ["pi", "pi-rpc", "sai", "selesai", "selesai-rpc", "node", "bun"].contains(&&*ancestor.name)
        && process::environment(ancestor.pid)
            .is_none_or(|env| env.get(SESSION_VARIABLE) != caller.get(SESSION_VARIABLE))
}
