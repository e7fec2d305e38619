//! One call that finds a plan, pins it and starts its board.

use crate::plan::Plan;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

with_board_options! {
    /// Starts a board on the latest plan of the caller's folder, as `cwctl go --yes` does. To ask a
    /// person first, call it with `dryRun`, and then again with the reply's `checkpoint` in place
    /// of `file` and `entry`. If you close the connection during the preflight or the split, the
    /// board does not start.
    Go {
        /// A task list, in place of the conversation's plan.
        pub file: Option<PathBuf>,
        /// A full entry id, or `this-turn`. An agent must give it.
        pub entry: Option<String>,
        /// A session's file; by default the calling agent's, else the folder's newest.
        pub source: Option<PathBuf>,
        /// In place of `source`.
        pub session_id: Option<String>,
        /// With `file`: the workers get no conversation.
        pub fresh: bool,
        /// A read-only fork of the planner first writes the plan as a task list, even in a dry run.
        pub split: bool,
        /// With `split` in a dry run: show the list only if it is written already.
        pub spend_nothing: bool,
        /// Also take a plan that the user may not mean, such as a proposal that they left without a
        /// word. For a caller that then asks them.
        pub take_doubtful: bool,
        /// Start even if the setup or the check fails in a fresh worktree.
        pub no_preflight: bool,
        /// In a dry run: run the preflight too.
        pub preflight: bool,
        pub caller_dir: Option<PathBuf>,
    }
}
call!("plan.go", Go => Plan, changes_state: true);

/// Where `plan.go` took a plan from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PlanSource {
    pub agent: String,
    /// None if the workers start with no conversation.
    pub session: Option<PathBuf>,
    /// None also while the turn is under way.
    pub entry: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub time: Option<Timestamp>,
    /// The plan was proposed in the agent's plan mode.
    pub is_proposal: bool,
    /// The first lines of the plan or the reply.
    pub opening: Vec<String>,
    /// What the user said after the plan. Every worker gets it.
    pub said_after: Vec<String>,
    /// The task list, if it is a file.
    pub file: Option<PathBuf>,
    /// A fork of the planner wrote that file.
    pub is_split: bool,
    /// The run that tried the setup and the check.
    pub preflight_run: Option<crate::RunId>,
}
