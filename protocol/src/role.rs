//! What a worker is for.

use crate::{
    Environment,
    status::{Mode, Warning},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Role {
    pub name: String,
    pub description: String,
    /// None leaves it to the request.
    pub mode: Option<Mode>,
    /// None for the agent's base set.
    pub tools: Option<Vec<String>>,
    /// The user's MCP servers that it gets, besides those that the settings grant.
    pub mcp_servers: Vec<String>,
    /// Taken from the request's pool, unless the request names another.
    pub candidate: Option<String>,
    /// For the worker.
    pub instructions: String,
    /// None if it is built in.
    pub file: Option<PathBuf>,
}

/// Lists the roles that a worker can have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListRoles {
    pub env: Option<Environment>,
}
call!("role.list", ListRoles => Roles, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Roles {
    /// Where role files go.
    pub dir: PathBuf,
    pub roles: Vec<Role>,
    /// One for each file that is malformed, and whose role cannot be used.
    pub warnings: Vec<Warning>,
}
