//! The handoff: a whole plan, given to one fork of the conversation that made it.

mod calls;
mod implement;
mod restore;
mod steps;
mod survey;
mod turns;

pub use survey::Move;

use super::{Kind, Workflow};
use cwctl_protocol::{
    ObjectId, RunId, Sha256,
    handoff::{Context, EditedFile, Execution, Location, Step},
    status::Selection,
};
use cwctl_worktree as worktree;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf};

/// Its parts.
const TURN: &str = "plan";
const SUMMARY: &str = "summary";
const VERIFIER: &str = "verifier";
/// In its folder, beside the checkpoint's names for the history, the plan and the todo.
const SUMMARY_FILE: &str = "summary.md";
const RESTORED: &str = "restored";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Handoff {
    location: Location,
    context: Context,
    execution: Execution,
    max_turns: u32,
    summary_model: Option<String>,
    verifier_model: Option<String>,
    wanted_branch: Option<String>,
    /// A digest of each field of the request, to know a repeat by.
    asked: BTreeMap<String, Sha256>,
    /// The authoritative plan.
    original: Option<PathBuf>,
    agent: String,
    /// The last but for `owned`, which follows from the fork's run.
    step: Step,
    requested: Option<Selection>,
    planner: Option<Selection>,
    base_revision: Option<ObjectId>,
    /// All but its id, which is its first run's.
    worktree: Option<worktree::Record>,
    files: Vec<EditedFile>,
    /// The content of each is in a file named for its place here.
    restored: Vec<PathBuf>,
    history_sha256: Option<Sha256>,
    summary_run: Option<RunId>,
    summary_sha256: Option<Sha256>,
    plan_sha256: Option<Sha256>,
    todo_sha256: Option<Sha256>,
    /// From the latest resume, with the number of the turn that it is for.
    note: Option<(u32, String)>,
}

impl Handoff {
    pub fn is_goal(&self) -> bool {
        self.execution == Execution::Goal
    }

    pub fn branch(&self) -> Option<&str> {
        self.worktree
            .as_ref()
            .map(|it| &it.info.branch)
            .or(self.wanted_branch.as_ref())
            .map(String::as_str)
    }
}

impl Workflow {
    pub fn handoff(&self) -> Option<&Handoff> {
        if let Kind::Handoff(handoff) = &self.kind { Some(handoff) } else { None }
    }

    /// For the code that is only ever given a handoff.
    fn the_handoff(&self) -> &Handoff {
        self.handoff().expect(ONLY_HANDOFFS)
    }

    fn the_handoff_mut(&mut self) -> &mut Handoff {
        let Kind::Handoff(handoff) = &mut self.kind else { unreachable!("{ONLY_HANDOFFS}") };
        handoff
    }

    fn is_owned(&self) -> bool {
        self.attempts.contains_key(TURN)
    }

    pub fn latest_turn(&self) -> Option<&RunId> {
        self.attempts.get(TURN).map(|turn| &turn.run)
    }

    fn turns(&self) -> u32 {
        self.attempts.get(TURN).map_or(0, |turn| turn.number)
    }
}

const ONLY_HANDOFFS: &str = "a handoff's subject finds only handoffs";
