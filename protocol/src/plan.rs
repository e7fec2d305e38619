//! A board: a checklist's tasks, each in a worktree, taken to one branch.

use crate::{
    CheckpointId, Environment, ObjectId, RunId,
    budget::Budget,
    status::{Usage, Warning},
    workflow::Need,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A request with the options of a board, and those of its runs.
macro_rules! with_board_options {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        with_board_options! { @fields $(#[$doc])* $name { $($own)* }
            /// Only say how the todo is read, and what would refuse the start.
            dry_run: bool,
            /// The integration branch, which must not exist yet.
            branch: Option<String>,
            /// Each task comes after the one above it, whatever the list says.
            in_order: bool,
            /// A task that states no prerequisite has none. By default it comes after the one above it.
            side_by_side: bool,
            /// How many tasks go at once; by default the limit on agents.
            parallel: Option<usize>,
            /// Accept work that claims to be ready and passes its check, and retry what fails.
            accept_on_check: bool,
            /// How often `acceptOnCheck` retries a task; 2 by default.
            retries: Option<u32>,
        }
    };
    (@fields $(#[$doc:meta])* $name:ident { $($own:tt)* }
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    ) => {
        with_run_options! {
            $(#[$doc])*
            $name { $($(#[$field_doc])* pub $field: $type,)* $($own)* }
        }

        impl $name {
            /// The start of its board.
            pub fn board(&self) -> crate::plan::StartPlan {
                let mut start = crate::plan::StartPlan::default();
                $(start.$field.clone_from(&self.$field);)*
                crate::workflow::RunOptions::with_options(start, crate::workflow::RunOptions::options(self))
            }

            pub fn with_board(mut self, start: &crate::plan::StartPlan) -> Self {
                $(self.$field.clone_from(&start.$field);)*
                crate::workflow::RunOptions::with_options(self, crate::workflow::RunOptions::options(start))
            }
        }
    };
}

with_board_options! {
    /// `check` is for the tasks that have none, and `budget` is for the whole board.
    StartPlan {}
}
call!("plan.start", StartPlan => Plan, changes_state: true);

naming! { GetPlan { plan, } }
call!("plan.status", GetPlan => Plan, changes_state: false);

naming! {
    /// Replies when the board needs the parent, or has nothing left to do.
    WaitForPlan {
        plan,
        /// 600 by default.
        pub timeout_seconds: Option<f64>,
        /// The `cursor` of an earlier reply, whose needs then end no wait while work goes on.
        pub after: Option<u64>,
    }
}
call!("plan.wait", WaitForPlan => Plan, changes_state: false);

naming! {
    /// Starts no more runs. Those under way go on.
    PausePlan { plan, }
}
call!("plan.pause", PausePlan => Plan, changes_state: true);

naming! {
    /// Ends a pause or a stop, and tries again whatever could not be done.
    ResumePlan {
        plan,
        /// These two are as in [`Start`](crate::run::Start), for each run that starts from now on.
        pub fallback: Option<String>,
        pub resume_at_reset: bool,
        pub env: Option<Environment>,
    }
}
call!("plan.resume", ResumePlan => Plan, changes_state: true);

naming! {
    /// Stops its runs, and replies once they have ended. All work stays.
    StopPlan { plan, }
}
call!("plan.stop", StopPlan => Plan, changes_state: true);

naming! {
    /// Gives the board a changed plan, setup, check or model. Accepted tasks stay.
    AmendPlan {
        plan,
        /// By default the board's own turn, with its plan and todo as those files are now.
        pub checkpoint: String,
        /// These hold for each run that starts from now on. An empty command means none.
        pub setup: Option<String>,
        pub check: Option<String>,
        pub model: Option<String>,
        pub thinking: Option<String>,
        pub dry_run: bool,
        pub env: Option<Environment>,
    }
}
call!("plan.amend", AmendPlan => Plan, changes_state: true);

naming! {
    /// Checks the merged tree, lands it, ticks the boxes and clears the worktrees.
    FinishPlan {
        plan,
        /// By default the branch that the board began from.
        pub into: Option<String>,
        /// In place of the checks of the board and its tasks; empty for none.
        pub check: Option<String>,
        /// Land the tasks that are integrated, and give up the rest.
        pub partial: bool,
        /// The tip of the board's branch, to say that its commits which no task made were reviewed.
        pub reviewed: Option<String>,
        pub env: Option<Environment>,
    }
}
call!("plan.finish", FinishPlan => Plan, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListPlans {}
call!("plan.list", ListPlans => Plans, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Plans {
    /// Newest first.
    pub plans: Vec<Plan>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Plan {
    /// Also the name of its runs' group.
    pub id: String,
    pub title: String,
    pub state: PlanState,
    pub checkpoint: CheckpointId,
    pub cwd: PathBuf,
    pub owner: Option<String>,
    /// The integration branch.
    pub branch: String,
    pub base_revision: ObjectId,
    /// The branch that it began from.
    pub target_branch: Option<String>,
    /// As `--model` takes it. None with a pool, and while the planner's turn is under way.
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub fallback: Option<String>,
    pub resume_at_reset: bool,
    /// The board's own. Without one, each worktree has that of the settings.
    pub setup: Option<String>,
    /// For the tasks that have none of their own.
    pub check: Option<String>,
    /// Only from `plan.go`.
    pub source: Option<crate::go::PlanSource>,
    pub accept_on_check: bool,
    pub retries: u32,
    pub parallel: Option<usize>,
    pub tasks: Vec<Task>,
    pub attention: Vec<Need>,
    pub next_action: Option<String>,
    /// Of all attempts.
    pub usage: Usage,
    pub budget: Option<Budget>,
    pub landed: Option<Landed>,
    pub warnings: Vec<Warning>,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    /// From `plan.wait`: it expired.
    pub waiting: bool,
    pub cursor: u64,
}

words! {
    PlanState {
        /// Nothing was started.
        DryRun = "dry-run",
        /// Its checkpoint's turn is still under way.
        Pending = "pending",
        Active = "active",
        Paused = "paused",
        Stopped = "stopped",
        /// Every task is integrated.
        Ready = "ready",
        Finishing = "finishing",
        Finished = "finished",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Task {
    pub id: String,
    pub title: String,
    /// In the todo; 0 if an amended one no longer has it.
    pub line: usize,
    /// The ids of its prerequisites.
    pub after: Vec<String>,
    /// From 1. The tasks of one wave can run side by side.
    pub wave: usize,
    pub role: Option<String>,
    pub candidate: Option<String>,
    pub owned_files: Vec<String>,
    pub check: Option<String>,
    pub state: TaskState,
    /// Why its worker waits.
    pub pause: Option<crate::pause::Pause>,
    /// Its latest attempt.
    pub run: Option<RunId>,
    pub attempts: u32,
    pub usage: Usage,
    /// On the integration branch.
    pub commit: Option<ObjectId>,
}

words! {
    TaskState {
        /// It was ticked in the todo already.
        Done = "done",
        Waiting = "waiting",
        Queued = "queued",
        Running = "running",
        Review = "review",
        /// Its worker says so.
        Blocked = "blocked",
        Failed = "failed",
        Stopped = "stopped",
        Unknown = "unknown",
        Rejected = "rejected",
        /// And not integrated yet.
        Accepted = "accepted",
        /// It is accepted, and does not merge.
        Conflict = "conflict",
        Integrated = "integrated",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Landed {
    pub branch: String,
    pub before: ObjectId,
    pub commit: ObjectId,
    /// The run that checked that commit.
    pub check_run: Option<RunId>,
    /// The todo whose boxes were ticked.
    pub ticked: Option<PathBuf>,
}
