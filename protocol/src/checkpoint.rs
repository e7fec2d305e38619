//! One turn of a conversation, pinned.

use crate::{CheckpointId, Environment, Sha256, session::ChosenBy, status::Warning};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The `entry` that pins the turn under way once it completes.
pub const THIS_TURN: &str = "this-turn";

/// Pins a turn. This is also the form of a checkpoint config file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Create {
    /// By default the calling agent's session, else the newest of `cwd` or the caller's folder.
    pub source: Option<PathBuf>,
    /// In place of `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// A full entry id, or `this-turn`.
    pub entry: Option<String>,
    /// Where workers run unless told otherwise; by default the session's own folder.
    pub cwd: Option<PathBuf>,
    /// The file with the plan, which is copied as it is now.
    pub plan: Option<PathBuf>,
    /// The file with the task list, which is copied as it is now.
    pub todo: Option<PathBuf>,
    /// A folder that does not exist yet; by default one in the control root.
    pub dest: Option<PathBuf>,
    /// How long `this-turn` may take to complete; an hour by default.
    pub timeout_seconds: Option<f64>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("checkpoint.create", Create => Checkpoint, changes_state: true);

/// Reads a checkpoint, pending or pinned.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Show {
    /// Its id, its folder or its `checkpoint.json`.
    pub checkpoint: String,
}
call!("checkpoint.show", Show => Checkpoint, changes_state: false);

words! {
    CheckpointState {
        /// Its turn is still under way, and its folder does not exist yet.
        Pending = "pending",
        Pinned = "pinned",
        /// Its turn never completed.
        Failed = "failed",
    }
}

/// The content of `checkpoint.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Checkpoint {
    pub format_version: u32,
    pub id: CheckpointId,
    pub state: CheckpointState,
    pub dir: PathBuf,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    pub agent: String,
    pub source: PathBuf,
    pub chosen_by: ChosenBy,
    pub session_id: String,
    /// How the parent was logged in, where its session records that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<crate::status::Login>,
    /// The length and digest of the source as it was read.
    pub source_bytes: Option<u64>,
    pub source_sha256: Option<Sha256>,
    pub entry: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub entry_timestamp: Option<Timestamp>,
    pub preview: Option<String>,
    /// How many entries the ancestry has.
    pub entries: Option<usize>,
    pub cwd: PathBuf,
    /// The digest of `checkpoint.jsonl`.
    pub checkpoint_sha256: Option<Sha256>,
    /// The authoritative plan, of which `plan.md` is a copy.
    pub plan: Option<PathBuf>,
    /// With no `plan`, `plan.md` is text from the conversation.
    pub plan_sha256: Option<Sha256>,
    /// The entry of the plan-mode proposal that `plan.md` is.
    pub proposal: Option<String>,
    /// What the user said after the plan, where `plan.go` chose the turn. A board's workers get it.
    pub said_after: Vec<String>,
    /// The authoritative todo, of which `todo.md` is a copy.
    pub todo: Option<PathBuf>,
    pub todo_sha256: Option<Sha256>,
    /// What was checked out where those two files are.
    pub branch: Option<String>,
    pub warnings: Vec<Warning>,
    /// Why the turn was never pinned.
    pub failure: Option<String>,
    /// The digest of all the other fields.
    pub digest: Option<Sha256>,
}

impl Checkpoint {
    /// Else it holds only a task list, and its workers start fresh.
    pub fn has_conversation(&self) -> bool {
        self.state != CheckpointState::Pinned || self.checkpoint_sha256.is_some()
    }
}
