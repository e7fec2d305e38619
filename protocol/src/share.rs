//! Rooms: a plan, a run, a board or a handoff on a web page.

use crate::Environment;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Each may do all that the one before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tier {
    #[default]
    View,
    /// Also gives feedback and follow-ups.
    Full,
    /// Also answers, gives verdicts, retries, finishes a board, and accepts a plan into a worktree.
    Owner,
}

impl std::fmt::Display for Tier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["view", "full", "owner"][*self as usize])
    }
}

/// Opens the subject's room if it has none, and makes new links to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenRoom {
    /// A checkpoint, a run, a board or a handoff.
    pub subject: String,
    /// By default one link of each.
    pub tier: Option<Tier>,
    /// On loopback. By default the one in use, or else any.
    pub port: Option<u16>,
    /// For what guests start.
    pub env: Option<Environment>,
}
call!("share.open", OpenRoom => Room, changes_state: true);

/// Makes an owner's link for the user themselves, to a board's task or to anything that has a room.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct VisitRoom {
    /// Of a task, or of a room's subject. By default the board, or else the handoff, of `callerDir`.
    pub name: Option<String>,
    /// The first page that opens the link swaps it for another, so it may stand in a command line.
    pub once: bool,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("share.visit", VisitRoom => Visit, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Visit {
    pub url: String,
}

/// Revokes one link or those of a tier. With neither, it closes the room.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Revoke {
    pub subject: String,
    pub tier: Option<Tier>,
    /// Its id.
    pub link: Option<String>,
}
call!("share.revoke", Revoke => Room, changes_state: true);

/// Lists the open rooms.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ListRooms {}
call!("share.list", ListRooms => Rooms, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Rooms {
    /// Those that are open.
    pub rooms: Vec<Room>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Room {
    pub subject: String,
    pub port: Option<u16>,
    pub links: Vec<Link>,
    pub feedback: Vec<Feedback>,
    /// What went wrong with sharing it.
    pub problem: Option<String>,
    /// Why, once it has.
    pub ended: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Link {
    pub id: String,
    pub tier: Tier,
    /// Only in the reply that made it. Nothing keeps it.
    pub url: Option<String>,
    /// How many pages are open on it.
    pub guests: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Feedback {
    /// The id and the tier of the link that it came by.
    pub link: String,
    pub tier: Tier,
    pub text: String,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
}
