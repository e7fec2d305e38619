//! Follow-ups to a run that is under way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Steers a worker, or writes to a command's stdin. A refusal is on record too.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct SendMessage {
    pub run: String,
    /// A command gets exactly this, so end a line with a line feed.
    #[serde(default)]
    pub text: String,
    /// Then close the command's stdin.
    #[serde(default)]
    pub eof: bool,
    /// How long to wait for it to be delivered; 1 by default.
    pub timeout_seconds: Option<f64>,
}
call!("run.send", SendMessage => Message, changes_state: true);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// From 1, for each run.
    pub id: u64,
    pub state: MessageState,
    pub reason: Option<String>,
    pub preview: String,
    /// The file that has all of it.
    pub path: PathBuf,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
}

words! {
    MessageState {
        /// Stored, and on its way.
        Pending = "pending",
        /// It is in the worker's conversation, or in the command's stdin.
        Delivered = "delivered",
        Refused = "refused",
        /// The run's keeper was lost while it was pending.
        Unconfirmed = "unconfirmed",
    }
}
