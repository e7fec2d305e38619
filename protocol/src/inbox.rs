//! What a parent has to hear of, kept until it says that it has.

use crate::{Environment, RunId, status::Warning};
use serde::{Deserialize, Serialize};

/// Reads what has ended, or has come to need its parent, since the consumer's last acknowledgement.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ReadInbox {
    /// Any name. By default the calling agent's session id, which is then also the `owner`.
    pub consumer: Option<String>,
    /// Only what this conversation submitted.
    pub owner: Option<String>,
    /// Begin here, if that is past the acknowledgement.
    pub after: Option<u64>,
    /// How long to wait while it is empty; 0 by default.
    pub timeout_seconds: Option<f64>,
    /// 100 by default.
    pub limit: Option<usize>,
    pub env: Option<Environment>,
}
call!("inbox.read", ReadInbox => Inbox, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Inbox {
    pub consumer: String,
    pub owner: Option<String>,
    /// Oldest first.
    pub items: Vec<Item>,
    /// To acknowledge all of them with.
    pub cursor: u64,
    pub more: bool,
    /// A run is still going or a board or a handoff is open, so more may come.
    pub expecting: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Item {
    /// The event that it comes from.
    pub seq: u64,
    pub kind: ItemKind,
    /// The id of the run, the board or the handoff.
    pub subject: String,
    pub run: Option<RunId>,
    /// One line, for a person or a model.
    pub text: String,
    /// What to do about it.
    pub next: Option<String>,
    /// Someone has done that since.
    pub handled: bool,
    /// A wait or a stop in its owner's conversation has returned this ending. A restart forgets that.
    pub seen: bool,
}

words! {
    ItemKind {
        /// A run, or a handoff.
        Ended = "ended",
        /// It cannot go on until someone acts, as on a task that awaits review.
        Needs = "needs",
        /// Every task of a board is integrated.
        Ready = "ready",
        /// A line of a command's output matched its `notifyOn`.
        Matched = "matched",
        /// From a guest in a room.
        Feedback = "feedback",
    }
}

/// Takes everything up to `cursor` out of the consumer's inbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Acknowledge {
    pub consumer: String,
    /// As it was read. Other conversations' items then stay.
    pub owner: Option<String>,
    pub cursor: u64,
}
call!("inbox.acknowledge", Acknowledge => Acknowledged, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Acknowledged {
    pub consumer: String,
    /// It never goes back.
    pub cursor: u64,
}
