//! How many runs go at once.

use crate::Environment;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    pub agents: usize,
    pub commands: usize,
    /// Lower limits on the agents of single providers.
    pub providers: BTreeMap<String, usize>,
    /// The providers that have lately turned a worker away.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lowered: BTreeMap<String, Lowered>,
}

/// A passing limit on a provider's agents. It doubles at `until`, and so on, up to the usual one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Lowered {
    pub limit: usize,
    #[schemars(with = "crate::Time")]
    pub until: Timestamp,
}

impl Default for Limits {
    fn default() -> Self {
        Self { agents: 4, commands: 64, providers: BTreeMap::new(), lowered: BTreeMap::new() }
    }
}

/// Tells how many runs are going and waiting, and their limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetQueue {}
call!("queue.status", GetQueue => Queue, changes_state: false);

/// Changes the limits that it names, at once and for good. A lower one stops no run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SetLimits {
    pub agents: Option<usize>,
    pub commands: Option<usize>,
    /// None takes a provider's limit away.
    pub providers: BTreeMap<String, Option<usize>>,
}
call!("queue.set", SetLimits => Queue, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Queue {
    pub limits: Limits,
    pub agents: Occupancy,
    pub commands: Occupancy,
    pub providers: BTreeMap<String, Occupancy>,
    /// Queued runs that wait for a resume.
    pub awaiting_resume: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Occupancy {
    /// With the `unknown` runs, which keep their slots.
    pub running: usize,
    pub queued: usize,
    /// They have started, and take no slot while they wait.
    pub paused: usize,
}

/// Gives the caller's environment to every run and schedule that waits for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ResumeAll {
    /// Only to the runs of this group.
    pub group: Option<String>,
    pub env: Option<Environment>,
}
call!("queue.resume", ResumeAll => Resumed, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Resumed {
    pub runs: usize,
    pub schedules: usize,
    /// Boards and handoffs.
    pub plans: usize,
}
