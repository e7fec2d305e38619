//! An agent's conversations and models.

use crate::{Environment, status::Warning};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Lists the assistant turns of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Inspect {
    /// By default the calling agent's session, else the newest of the caller's folder.
    pub session: Option<PathBuf>,
    /// In place of `session`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// How many of the last turns to list; 50 by default.
    pub limit: Option<usize>,
    /// Only turns whose text holds this, in any case.
    pub grep: Option<String>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("session.inspect", Inspect => Inspection, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Inspection {
    pub session: PathBuf,
    pub agent: String,
    pub chosen_by: ChosenBy,
    /// Oldest first.
    pub turns: Vec<Turn>,
    /// How many turns matched before the limit was applied.
    pub total: usize,
    pub warnings: Vec<Warning>,
}

words! {
    /// How a session was chosen.
    ChosenBy {
        Request = "request",
        CallingAgent = "calling-agent",
        NewestInFolder = "newest-in-folder",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Turn {
    pub id: String,
    #[schemars(with = "Option<crate::Time>")]
    pub timestamp: Option<Timestamp>,
    pub preview: String,
    /// Whether the turn can be pinned.
    pub complete: bool,
    /// It proposes a plan, in the agent's plan mode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub proposal: bool,
}

/// Lists the recent conversations of all agents in a folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ListSessions {
    pub caller_dir: PathBuf,
    /// 20 by default.
    pub limit: Option<usize>,
    pub env: Option<Environment>,
}
call!("session.list", ListSessions => Sessions, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Sessions {
    /// Newest first.
    pub sessions: Vec<Listed>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Listed {
    pub agent: String,
    /// Empty if it cannot be read.
    pub id: String,
    pub path: PathBuf,
    #[schemars(with = "Option<crate::Time>")]
    pub modified_at: Option<Timestamp>,
    /// The last that can be pinned.
    pub last_turn: Option<Turn>,
    /// Why it cannot be read.
    pub problem: Option<String>,
}

/// Lists the models of one agent, or of all that are installed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ListModels {
    pub agent: Option<String>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("catalog.list", ListModels => Catalog, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Catalog {
    /// The first program that was asked.
    pub cli: PathBuf,
    pub models: Vec<Model>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Model {
    pub agent: String,
    pub provider: String,
    pub model: String,
    pub thinking_levels: Vec<String>,
    pub context_window: Option<u64>,
}
