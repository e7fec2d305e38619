//! Runs that are awaited, stopped and paid for together.

use crate::{budget::Budget, status::Usage};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Group {
    pub name: String,
    /// All its members have ended, and it has as many as `size` asks for or was stopped.
    pub complete: bool,
    /// A retry counts in place of the attempt before it.
    pub members: usize,
    pub size: Option<usize>,
    /// How many members are in each state.
    pub states: BTreeMap<String, usize>,
    pub ended_badly: usize,
    /// Of all attempts.
    pub usage: Usage,
    pub budget: Option<Budget>,
}

/// Describes a group.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetGroup {
    pub group: String,
}
call!("group.status", GetGroup => Group, changes_state: false);

/// Lists the groups, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListGroups {}
call!("group.list", ListGroups => Groups, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Groups {
    pub groups: Vec<Group>,
}

/// Makes the group if need be, and changes what is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetGroup {
    pub group: String,
    /// An empty one takes the budget away.
    pub budget: Option<Budget>,
    /// It is not complete with fewer members than this. 0 takes that away.
    pub size: Option<usize>,
}
call!("group.set", SetGroup => Group, changes_state: true);

/// Stops every member, and replies once all have ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StopGroup {
    pub group: String,
}
call!("group.stop", StopGroup => Group, changes_state: true);
