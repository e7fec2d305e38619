//! A group as it is stored.

use super::record::Record;
use cwctl_protocol::{ErrorKind, Result, RunId, budget::Budget, status::Usage};
use cwctl_system::{
    files::{self, Durability, FORMAT_VERSION},
    root::Root,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::Path};

/// The id of a board or a handoff is also the name of its runs' group.
pub const BOARD_PREFIX: &str = "p-";
pub const HANDOFF_PREFIX: &str = "h-";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub terms: Terms,
    pub roll: Roll,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terms {
    pub budget: Option<Budget>,
    pub size: Option<usize>,
    /// A member has joined since the last `group.completed`.
    pub is_open: bool,
    pub has_warned: bool,
    pub is_spent: bool,
    /// It was stopped, so no more members are waited for.
    pub is_cut_short: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Roll {
    /// Every attempt, oldest first.
    pub runs: Vec<RunId>,
    /// Those that are not retries.
    pub members: usize,
    /// The numbers of those that have not ended.
    pub going: BTreeSet<u64>,
    /// By the rest.
    pub spent: Usage,
    /// The event that ended the latest of them.
    pub last_end: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archived {
    format_version: u32,
    name: String,
    #[serde(flatten)]
    group: Group,
}

impl Group {
    /// Takes in a member's latest record.
    pub fn note(&mut self, run: &Record) {
        let (roll, number) = (&mut self.roll, run.id().number());
        if !run.status.state.has_ended() {
            if roll.going.insert(number) {
                roll.runs.push(run.id().clone());
                roll.members += usize::from(run.status.retry_of.is_none());
                (self.terms.is_open, self.terms.is_cut_short) = (true, false);
            }
        } else if roll.going.remove(&number) {
            roll.spent += &run.status.usage;
            roll.last_end = run.ended_seq.unwrap_or(roll.last_end);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.roll.going.is_empty()
            && (self.terms.is_cut_short || self.roll.members >= self.terms.size.unwrap_or(1))
    }

    pub fn archive(&self, root: &Root, name: &str) -> Result<()> {
        let archived =
            Archived { format_version: FORMAT_VERSION, name: name.to_owned(), group: self.clone() };
        files::replace_json(&root.group(name), &archived, Durability::Synced)
    }

    /// With its name.
    pub fn read(file: &Path) -> Result<Option<(String, Self)>> {
        match files::read_json::<Archived>(file) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => read.map(|it| Some((it.name, it.group))),
        }
    }
}
