//! A whole plan, given to one fork of the conversation.

use crate::{
    CheckpointId, Environment, ObjectId, RunId, Sha256,
    budget::Budget,
    status::{Mode, Selection, Status, Usage, Warning},
    workflow::Need,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

with_run_options! {
    /// Gives a whole plan to one worker, and replies once its first run has started or is held. The
    /// model is by default the one that wrote the plan.
    Implement {
        pub location: Option<Location>,
        /// For a worktree. It must not exist yet.
        pub branch: Option<String>,
        pub context: Option<Context>,
        pub execution: Option<Execution>,
        pub mode: Option<Mode>,
        /// Of a goal; 10 by default.
        pub max_turns: Option<u32>,
        /// `provider/id`; by default the model that wrote the plan.
        pub summary_model: Option<String>,
        /// `provider/id`; by default the goal's own.
        pub verifier_model: Option<String>,
        /// Make another fork, even if the same request has made one.
        pub again: bool,
    }
}
call!("handoff.start", Implement => Handoff, changes_state: true);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Location {
    #[default]
    Here,
    Worktree,
}

/// What the fork knows besides the plan.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Context {
    /// The conversation.
    #[default]
    Current,
    Fresh,
    Summary,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Execution {
    /// One turn.
    #[default]
    Direct,
    /// Turns until its check passes, or a verifier agrees.
    Goal,
}

naming! {
    /// Describes a handoff.
    GetHandoff { handoff, }
}
call!("handoff.status", GetHandoff => Handoff, changes_state: false);

naming! {
    /// Replies when it will do nothing more by itself.
    WaitForHandoff {
        handoff,
        /// 600 by default.
        pub timeout_seconds: Option<f64>,
    }
}
call!("handoff.wait", WaitForHandoff => Handoff, changes_state: false);

naming! {
    /// Starts no more turns. The one under way goes on.
    PauseHandoff { handoff, }
}
call!("handoff.pause", PauseHandoff => Handoff, changes_state: true);

naming! {
    /// Goes on from whatever held it up.
    ResumeHandoff {
        handoff,
        /// For the next turn.
        pub note: Option<String>,
        /// A new limit on all its turns.
        pub max_turns: Option<u32>,
        pub env: Option<Environment>,
    }
}
call!("handoff.resume", ResumeHandoff => Handoff, changes_state: true);

naming! {
    /// Ends it for good, and replies once its runs have. All work stays.
    StopHandoff { handoff, }
}
call!("handoff.stop", StopHandoff => Handoff, changes_state: true);

naming! {
    /// Replaces a goal's budget. An empty one takes it away.
    SetGoalBudget { handoff, pub budget: Budget, }
}
call!("handoff.budget", SetGoalBudget => Handoff, changes_state: true);

/// Lists the newest 100 handoffs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListHandoffs {}
call!("handoff.list", ListHandoffs => Handoffs, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Handoffs {
    /// Newest first.
    pub handoffs: Vec<Handoff>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Handoff {
    pub id: String,
    pub state: HandoffState,
    /// The last one that is on record.
    pub step: Step,
    pub checkpoint: CheckpointId,
    pub location: Location,
    pub context: Context,
    pub execution: Execution,
    /// Where the plan was made.
    pub cwd: PathBuf,
    /// The submitting conversation.
    pub owner: Option<String>,
    pub requested: Option<Selection>,
    pub base_revision: Option<ObjectId>,
    pub branch: Option<String>,
    /// The worktree's folder.
    pub path: Option<PathBuf>,
    /// The files that the conversation edited, for a worktree.
    pub files: Vec<EditedFile>,
    /// The fork's own copy.
    pub plan: Option<PathBuf>,
    pub plan_sha256: Option<Sha256>,
    pub summary: Option<PathBuf>,
    pub summary_run: Option<RunId>,
    /// The fork's latest turn, and its status.
    pub run: Option<RunId>,
    pub status: Option<Status>,
    pub verifier_run: Option<RunId>,
    pub turns: u32,
    pub max_turns: Option<u32>,
    /// Of all its runs.
    pub reviewer: Option<crate::reviewer::Reviewer>,
    /// The part of `usage` which went on reviews.
    pub review_usage: Usage,
    pub usage: Usage,
    pub budget: Option<Budget>,
    /// Why it is in its state.
    pub reason: Option<String>,
    pub attention: Vec<Need>,
    pub next_action: Option<String>,
    pub warnings: Vec<Warning>,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    /// From `handoff.wait`: it expired.
    pub waiting: bool,
}

words! {
    HandoffState {
        /// The planning conversation still owns the plan.
        Preparing = "preparing",
        /// A turn, a verifier or a review is under way.
        Active = "active",
        /// It starts no more turns until it is resumed.
        Paused = "paused",
        /// Its worker asks something, its work needs your review, or a turn or a verifier failed
        /// for another reason than the check.
        Blocked = "blocked",
        /// Its turns and verifiers together have spent its budget.
        OutOfBudget = "out-of-budget",
        /// It has had `maxTurns` turns.
        OutOfTurns = "out-of-turns",
        /// Two turns in a row changed nothing that Git sees.
        NoProgress = "no-progress",
        /// Its work awaits your review.
        Complete = "complete",
        /// The run of a direct handoff failed or was rejected.
        Failed = "failed",
        /// It was stopped for good.
        Stopped = "stopped",
    }
}

words! {
    Step {
        /// Its checkpoint's turn is still under way.
        Requested = "requested",
        /// The turn, the commit and the model are settled.
        ForkPoint = "fork-point",
        /// So are the branch, the folder and the files. Git has not been changed.
        Reserved = "reserved",
        /// The history or the summary that the fork starts from is saved.
        ForkSaved = "fork-saved",
        PlanInstalled = "plan-installed",
        /// The fork's run exists, and owns the plan.
        Owned = "owned",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct EditedFile {
    /// From the top of the checkout, if it is inside.
    pub path: PathBuf,
    pub restored: bool,
    /// Why not, or how it differs from the one in the checkout.
    pub note: Option<String>,
}
