//! Runs that start by the clock. A `schedule` is a schedule's id or its name.

use crate::{Environment, RunId, exec::Exec, run::Start, status::State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

macro_rules! with_terms {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $($own)*
            pub name: Option<String>,
            /// When: five fields, or six with the seconds first.
            pub cron: Option<String>,
            /// When: a date and time, or a time of day.
            pub at: Option<String>,
            /// When: a duration such as `10m`.
            #[serde(rename = "in")]
            pub after: Option<String>,
            /// An IANA name; by default the caller's.
            pub time_zone: Option<String>,
            /// What: a command.
            pub exec: Option<Exec>,
            /// What: a worker.
            pub start: Option<Start>,
            /// What: only an event with this text.
            pub wake: Option<String>,
            /// Fire even while the last fire's run is going.
            pub overlap: Option<bool>,
            pub env_from: Option<EnvFrom>,
            /// Its `NAME=value` lines are added to the minimal environment at each fire.
            pub env_file: Option<PathBuf>,
            pub env: Option<Environment>,
        }
    };
}

with_terms! {
    /// Adds a schedule. It takes one of `cron`, `at` and `in`, and one of `exec`, `start` and
    /// `wake`.
    AddSchedule {}
}
call!("schedule.add", AddSchedule => Schedule, changes_state: true);

with_terms! {
    /// Changes what is given. `exec` and `start` are replaced whole.
    EditSchedule { pub schedule: String, }
}
call!("schedule.edit", EditSchedule => Schedule, changes_state: true);

impl AddSchedule {
    /// The same terms, for a schedule that exists.
    pub fn applied_to(self, schedule: String) -> EditSchedule {
        let Self {
            name,
            cron,
            at,
            after,
            time_zone,
            exec,
            start,
            wake,
            overlap,
            env_from,
            env_file,
            env,
        } = self;
        EditSchedule {
            schedule,
            name,
            cron,
            at,
            after,
            time_zone,
            exec,
            start,
            wake,
            overlap,
            env_from,
            env_file,
            env,
        }
    }
}

/// Where the runs' environment comes from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EnvFrom {
    /// The caller's, kept in memory. After a reboot, fires are held until a resume.
    #[default]
    Submitter,
    /// Only a few of the caller's variables, such as `PATH` and `HOME`, kept on disk.
    Minimal,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Schedule {
    pub id: String,
    pub name: Option<String>,
    /// The conversation that added it, which owns its runs.
    pub owner: Option<String>,
    pub state: ScheduleState,
    pub cron: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub at: Option<Timestamp>,
    pub time_zone: String,
    pub exec: Option<Exec>,
    pub start: Option<Start>,
    pub wake: Option<String>,
    pub overlap: bool,
    pub env_from: EnvFrom,
    pub env_file: Option<PathBuf>,
    /// The submitter's environment was lost, and a resume must supply one.
    pub lacks_environment: bool,
    #[schemars(with = "Option<crate::Time>")]
    pub next_fire: Option<Timestamp>,
    pub last_fire: Option<Fire>,
    /// The latest run that it started.
    pub last_run: Option<RunId>,
    pub last_run_state: Option<State>,
    pub fired: u64,
    pub skipped: u64,
    pub missed: u64,
    pub refused: u64,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
}

words! {
    ScheduleState {
        Active = "active",
        Paused = "paused",
        /// It has no time left to fire at.
        Done = "done",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Fire {
    #[schemars(with = "crate::Time")]
    pub due: Timestamp,
    pub outcome: FireOutcome,
    /// Why it started no run.
    pub reason: Option<String>,
}

words! {
    FireOutcome {
        Fired = "fired",
        /// The last fire's run was still going.
        Skipped = "skipped",
        /// No daemon was awake at the time.
        Missed = "missed",
        /// Its run could not be admitted.
        Refused = "refused",
    }
}

/// Lists the schedules.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListSchedules {}
call!("schedule.list", ListSchedules => Schedules, changes_state: false);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Schedules {
    pub schedules: Vec<Schedule>,
}

/// Describes a schedule.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetSchedule {
    pub schedule: String,
}
call!("schedule.status", GetSchedule => Schedule, changes_state: false);

/// Keeps a schedule from firing until it is resumed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PauseSchedule {
    pub schedule: String,
}
call!("schedule.pause", PauseSchedule => Schedule, changes_state: true);

/// Ends a pause, and supplies an environment that was lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ResumeSchedule {
    pub schedule: String,
    pub env: Option<Environment>,
}
call!("schedule.resume", ResumeSchedule => Schedule, changes_state: true);

/// Removes a schedule.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RemoveSchedule {
    pub schedule: String,
}
call!("schedule.remove", RemoveSchedule => Schedule, changes_state: true);
