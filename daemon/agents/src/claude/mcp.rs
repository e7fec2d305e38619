//! The user's MCP servers that a worker is granted.

use super::{store, trust};
use crate::{Fork, inherit::read_json};
use serde_json::{Map, Value, json};
use std::path::PathBuf;

/// Their definitions. As in Claude Code, a local one wins over the project's, and that over the user's.
pub fn granted(fork: &Fork) -> Map<String, Value> {
    if fork.inherited.mcp_servers.is_empty() {
        return Map::new();
    }
    let (mut state, cwd) = (store::state(fork.env), fork.users_cwd());
    let local = state
        .get("projects")
        .and_then(|projects| projects.get(&*trust::project_of(&cwd).to_string_lossy()));
    let mut scopes = Vec::from_iter(local.cloned());
    if trust::is_given(fork) {
        scopes.extend(cwd.ancestors().map(|folder| read_json(&folder.join(".mcp.json"))));
    }
    scopes.push(state.take());
    let define = |name: &String| {
        let definition = scopes.iter().find_map(|scope| scope["mcpServers"].get(name))?;
        Some((name.clone(), definition.clone()))
    };
    fork.inherited.mcp_servers.iter().filter_map(define).collect()
}

/// For `--mcp-config`. A definition may hold a key, so it stays off the command line.
pub fn config_file(fork: &Fork) -> Option<(PathBuf, String)> {
    let servers = Some(granted(fork)).filter(|servers| !servers.is_empty())?;
    Some((fork.scratch.join("mcp.json"), json!({"mcpServers": servers}).to_string()))
}

/// The rule that allows all tools of a server.
pub fn rule(server: &str) -> String {
    format!(
        "mcp__{}",
        server
            .replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
    )
}
