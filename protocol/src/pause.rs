//! Why a worker that has started is not working.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The run stays `running`. It takes no slot, and neither its timeout nor its idle limit counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Pause {
    pub kind: PauseKind,
    pub message: String,
    #[schemars(with = "crate::Time")]
    pub since: Timestamp,
    /// When it tries its provider again.
    #[schemars(with = "Option<crate::Time>")]
    pub until: Option<Timestamp>,
    /// When a usage limit ends, if the provider said so.
    #[serde(rename = "resetsAt", default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::Time>")]
    pub resets_at: Option<Timestamp>,
}

words! {
    PauseKind {
        Question = "question",
        /// The user has its conversation open.
        Attached = "attached",
        RateLimit = "rate-limit",
        Overload = "overload",
        UsageLimit = "usage-limit",
    }
}

impl PauseKind {
    /// Whether it waits for its provider, and not for the user.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::RateLimit | Self::Overload | Self::UsageLimit)
    }
}

/// A change between a run's model and its fallback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Switch {
    pub from: String,
    pub to: String,
    /// What turned `from` away.
    pub cause: PauseKind,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
}
