//! A board: a checklist's tasks, each in a worktree, taken to one branch.

use crate::{
    CheckpointId, Environment, ObjectId, RunId,
    budget::Budget,
    evidence::Diff,
    pull_request::Feedback,
    reviewer::{Review, Reviewer},
    status::{Status, Usage, Warning},
    workflow::Need,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A request with the options of a board, and those of its runs.
macro_rules! with_board_options {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        with_board_options! { @fields $(#[$doc])* $name { $($own)* }
            /// Only say how the task list is read, and what would refuse the start.
            dry_run: bool,
            /// The integration branch, which must not exist yet.
            branch: Option<String>,
            /// Each task comes after the one above it, whatever the list says.
            in_order: bool,
            /// A task that states no prerequisite has none. By default it comes after the one above it.
            side_by_side: bool,
            /// How many tasks go at once; by default the limit on agents, or the slots of `on`.
            parallel: Option<usize>,
            /// Accept work that claims to be ready and passes its check, and retry what fails.
            accept_on_check: bool,
            /// How often `acceptOnCheck` retries a task; 2 by default.
            retries: Option<u32>,
            /// How many attempts compete at each task that writes.
            attempts: Option<usize>,
            /// The models that take those attempts in turn, each as `MODEL` or `AGENT:MODEL`.
            attempt_models: Option<Vec<String>>,
            /// `acceptOnCheck` with a reviewer, and a finish on the board's own branch. It needs a budget.
            unattended: bool,
            /// Once every task is integrated, push the board's branch and open a draft pull request.
            pr: bool,
            /// Hand the whole board to the daemon of the one machine in `on`, so that this one may sleep.
            detach: bool,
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
                use crate::workflow::RunOptions;
                start.with_options(self.options()).with_reviewing(self.reviewing())
            }

            pub fn with_board(mut self, start: &crate::plan::StartPlan) -> Self {
                $(self.$field.clone_from(&start.$field);)*
                use crate::workflow::RunOptions;
                self.with_options(start.options()).with_reviewing(start.reviewing())
            }
        }
    };
}

with_board_options! {
    /// Starts a board from a checkpoint, and replies once its first tasks are admitted. `check` is
    /// for the tasks that have none, and `budget` is for the whole board.
    StartPlan {}
}
call!("plan.start", StartPlan => Plan, changes_state: true);

naming! {
    /// Describes a board.
    GetPlan { plan, }
}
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
        /// By default the board's own turn, with its plan and task list as those files are now.
        pub checkpoint: String,
        /// These hold for each run that starts from now on. An empty command means none.
        pub setup: Option<String>,
        pub check: Option<String>,
        pub model: Option<String>,
        pub thinking: Option<String>,
        /// Another reviewer, for each review from now on.
        pub review: Option<String>,
        pub review_agent: Option<String>,
        /// Only make tasks of the failed checks and open comments of its pull request.
        pub from_pr: bool,
        /// The `digest` of the `feedback` that the user has read. Without it, `fromPr` is a dry run.
        pub seen: Option<String>,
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
        /// The tip of the board's branch, to say that the user has reviewed it. That covers commits
        /// which no task made, and a last review that did not accept it.
        pub reviewed: Option<String>,
        /// Push the board's branch and open a draft pull request against `into`, which does not move.
        pub pr: bool,
        pub env: Option<Environment>,
    }
}
call!("plan.finish", FinishPlan => Plan, changes_state: true);

naming! {
    /// Removes the worktrees and the branches of a board that is finished or stopped.
    ClearPlan {
        plan,
        /// Throw away work that is nowhere else. By default it is archived, or its branch stays.
        pub discard: bool,
        pub env: Option<Environment>,
    }
}
call!("plan.clear", ClearPlan => Cleared, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Cleared {
    pub id: String,
    /// The runs whose worktrees were removed.
    pub removed: Vec<RunId>,
    /// The runs whose worktrees were archived, since their work is nowhere else.
    pub archived: Vec<RunId>,
    pub deleted_branch: Option<String>,
    /// What stays, and why.
    pub warnings: Vec<Warning>,
}

naming! {
    /// Reads one page of all that the board's branch changes. The reply names no run.
    GetPlanDiff {
        plan,
        /// Leave the patch out.
        pub stat: bool,
        /// The `cursor` of the previous page.
        pub cursor: Option<String>,
        pub env: Option<Environment>,
    }
}
call!("plan.diff", GetPlanDiff => Diff, changes_state: false);

naming! {
    /// Tells of each task's checks, findings, questions, models, time and cost.
    GetPlanReport { plan, }
}
call!("plan.report", GetPlanReport => PlanReport, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PlanReport {
    pub id: String,
    /// Markdown.
    pub text: String,
}

naming! {
    /// Gives the competing attempts at a task.
    CompareAttempts {
        plan,
        /// The task's id, or one of its runs.
        pub task: String,
    }
}
call!("plan.compare", CompareAttempts => Comparison, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Comparison {
    pub task: String,
    /// The latest run of each attempt.
    pub runs: Vec<Status>,
    /// For each of those: what it has used, with its earlier rounds.
    pub usage: Vec<Usage>,
    /// For each of those: what its reviews have used.
    pub review_usage: Vec<Usage>,
    /// The reviewer's run that was to choose among them.
    pub chooser: Option<RunId>,
    /// The one that the reviewer prefers.
    pub choice: Option<RunId>,
}

/// Lists the newest 100 boards.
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
    /// The open boards that other machines' daemons have. `plan.status` asks there.
    pub detached: Vec<DetachedPlan>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DetachedPlan {
    pub id: String,
    pub machine: String,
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
    /// The machines that its tasks run on, each with its own agent login. Empty for this one alone.
    pub on: Vec<String>,
    /// The machine whose own daemon has the board.
    pub detached_to: Option<String>,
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
    pub reviewer: Option<Reviewer>,
    /// The latest review of the whole branch.
    pub review: Option<Review>,
    /// What the board does by itself once every task is integrated.
    pub ends_in: Option<EndsIn>,
    /// What the board itself is waiting for, beside its tasks' workers.
    pub activity: Vec<String>,
    /// The address of its pull request.
    pub pull_request: Option<String>,
    /// Only from `plan.amend` with `fromPr`.
    pub feedback: Option<Feedback>,
    pub tasks: Vec<Task>,
    pub attention: Vec<Need>,
    pub next_action: Option<String>,
    /// Of all attempts and reviews.
    pub usage: Usage,
    /// The part of that which went on reviews.
    pub review_usage: Usage,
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
    EndsIn {
        /// It is finished on its own branch.
        Branch = "branch",
        PullRequest = "pull-request",
    }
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
    /// The machine that its latest attempt is going on.
    pub machine: Option<String>,
    pub id: String,
    pub title: String,
    /// In the task list; 0 if an amended one no longer has it, or the board added it.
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
    /// Who takes each competing attempt, or who takes the task in place of the board's model.
    pub models: Vec<String>,
    /// Its words say that it leaves a test failing.
    pub test_first: bool,
    pub usage: Usage,
    /// Of its reviews, which `usage` does not count.
    pub review_usage: Usage,
    /// On the integration branch.
    pub commit: Option<ObjectId>,
}

words! {
    TaskState {
        /// It was ticked in the task list already.
        Done = "done",
        /// It waits for the tasks before it.
        Waiting = "waiting",
        /// Its run waits for a slot.
        Queued = "queued",
        /// Its worker or its check is under way.
        Running = "running",
        /// A reviewing model has its work, or is to have it next.
        Reviewing = "reviewing",
        /// Its work is finished, and waits for your verdict.
        Review = "review",
        /// Its worker says so.
        Blocked = "blocked",
        /// Its run failed or timed out.
        Failed = "failed",
        /// Its run was stopped.
        Stopped = "stopped",
        /// The link to its machine is lost. Its run goes on there.
        Unreachable = "unreachable",
        /// Its run's keeper was lost, and the run has to be recovered.
        Unknown = "unknown",
        /// Its work was rejected, and waits for a retry.
        Rejected = "rejected",
        /// And not integrated yet.
        Accepted = "accepted",
        /// It is accepted, and does not merge or fails the check once merged.
        Conflict = "conflict",
        /// Its work is on the board's branch.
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
    /// The task list whose boxes were ticked.
    pub ticked: Option<PathBuf>,
}
