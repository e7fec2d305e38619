//! An agent's conversations and models.

use crate::{Environment, status::Warning};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Lists the assistant turns of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Inspect {
    /// By default the calling agent's session, else the newest of `caller_dir`.
    pub session: Option<PathBuf>,
    /// How many of the last turns to list; 50 by default.
    pub limit: Option<usize>,
    /// Only turns whose text holds this, in any case.
    pub grep: Option<String>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("session.inspect", Inspect => Inspection, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Inspection {
    pub session: PathBuf,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Turn {
    pub id: String,
    pub timestamp: Option<Timestamp>,
    pub preview: String,
    /// Whether the turn can be pinned.
    pub complete: bool,
}

/// Lists the models of the installed agent CLI.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ListModels {
    pub agent: Option<String>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("catalog.list", ListModels => Catalog, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Catalog {
    /// The program that was asked.
    pub cli: PathBuf,
    pub models: Vec<Model>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Model {
    pub agent: String,
    pub provider: String,
    pub model: String,
    pub thinking_levels: Vec<String>,
    pub context_window: Option<u64>,
}
