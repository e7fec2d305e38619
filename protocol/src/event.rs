//! The journal's events.

pub use crate::event_kind::EventKind;

use crate::{
    RunId,
    status::{Claim, Failure, Progress, State, Usage, Warning},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const SUBSCRIBE: &str = "events.subscribe";
pub const UNSUBSCRIBE: &str = "events.unsubscribe";
/// The method of the notifications that a subscription sends.
pub const NOTIFICATION: &str = "events.event";

/// The type of the events that are not in the journal. Each repeats the `seq` of the one before it.
pub const PROGRESS: &str = "run.progress";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Event {
    /// Counts up from 1, across restarts.
    pub seq: u64,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
    /// Such as `run.started`. Ignore those you do not know.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// The id of the run, checkpoint, worktree or schedule, or the name of the group.
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// The run's new state, if this event changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Those of a run that has ended, such as `tools-denied`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The conversation that submitted the run, the board or the handoff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A line that matched, a wake-up's text, a message or a reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// Lists events, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListEvents {
    /// By default, from the oldest event kept.
    pub after: Option<u64>,
    /// 1,000 by default.
    pub limit: Option<usize>,
}
call!("events.list", ListEvents => EventPage, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct EventPage {
    pub events: Vec<Event>,
    /// The `after` of the next page.
    pub cursor: u64,
    pub more: bool,
}

/// Sends each event after a cursor as the notification `events.event`, and replies with the
/// subscription's id.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Subscribe {
    /// By default, only events from now on.
    pub after: Option<u64>,
    /// Also send the events `run.progress`.
    #[serde(default)]
    pub progress: bool,
}
