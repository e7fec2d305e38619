//! What boards and handoffs have in common.

use crate::{RunId, run::Start};
use serde::{Deserialize, Serialize};

/// The id of a board or a handoff is also the name of its runs' group.
pub const BOARD_PREFIX: &str = "p-";
pub const HANDOFF_PREFIX: &str = "h-";

/// Whether the name has the form of a board's or a handoff's id.
pub fn is_job_id(name: &str) -> bool {
    [BOARD_PREFIX, HANDOFF_PREFIX].iter().any(|prefix| name.starts_with(prefix))
        && !name.contains(['/', '\0'])
}

/// A request with the fields of a [`Start`] that hold for all the runs of a board or a handoff.
macro_rules! with_run_options {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        with_run_options! { @fields $(#[$doc])* $name {
                /// The model that reviews each piece of work, and can send it back to its writer.
                pub review: Option<String>,
                /// That model's agent; by default the workers'.
                pub review_agent: Option<String>,
                /// How many reviews one task may have; 3 by default.
                pub review_rounds: Option<u32>,
                /// The model that writes the last round.
                pub escalate: Option<String>,
                $($own)*
            }
            checkpoint: Option<String>,
            pool: Option<std::path::PathBuf>,
            candidate: Option<String>,
            agent: Option<String>,
            provider: Option<String>,
            model: Option<String>,
            thinking: Option<String>,
            prompt: Option<String>,
            prompt_file: Option<std::path::PathBuf>,
            steerable: bool,
            fallback: Option<String>,
            resume_at_reset: bool,
            budget: Option<crate::budget::Budget>,
            cwd: Option<std::path::PathBuf>,
            on: Option<Vec<String>>,
            base: Option<String>,
            setup: Option<String>,
            check: Option<String>,
            keep_commits: bool,
            sandbox: Option<crate::status::Sandbox>,
            writable: Option<Vec<std::path::PathBuf>>,
            timeout_seconds: Option<f64>,
            idle_seconds: Option<f64>,
            grace_seconds: Option<f64>,
            idempotency_key: Option<String>,
            owner: Option<String>,
            env: Option<crate::Environment>,
        }
    };
    (@fields $(#[$doc:meta])* $name:ident { $($own:tt)* } $($field:ident: $type:ty,)*) => {
        $(#[$doc])*
        ///
        /// The fields without a comment are those of `run.start`, and a prompt is
        /// added to each worker's assignment.
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $(pub $field: $type,)*
            $($own)*
        }

        impl crate::workflow::RunOptions for $name {
            fn options(&self) -> crate::run::Start {
                crate::run::Start { $($field: Clone::clone(&self.$field),)* ..Default::default() }
            }

            fn with_options(self, options: crate::run::Start) -> Self {
                Self { $($field: options.$field,)* ..self }
            }

            fn reviewing(&self) -> crate::workflow::Reviewing {
                crate::workflow::Reviewing {
                    model: self.review.clone(),
                    agent: self.review_agent.clone(),
                    rounds: self.review_rounds,
                    escalate: self.escalate.clone(),
                }
            }

            fn with_reviewing(self, asked: crate::workflow::Reviewing) -> Self {
                Self {
                    review: asked.model,
                    review_agent: asked.agent,
                    review_rounds: asked.rounds,
                    escalate: asked.escalate,
                    ..self
                }
            }
        }
    };
}

/// A call that shares some of its fields with a start.
pub trait RunOptions {
    fn options(&self) -> Start;
    fn with_options(self, options: Start) -> Self;
    fn reviewing(&self) -> Reviewing;
    fn with_reviewing(self, asked: Reviewing) -> Self;
}

/// The fields of a call that ask for a reviewer.
#[derive(Clone, Debug, Default)]
pub struct Reviewing {
    pub model: Option<String>,
    pub agent: Option<String>,
    pub rounds: Option<u32>,
    pub escalate: Option<String>,
}

/// Something that only the parent can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Need {
    pub kind: String,
    pub message: String,
    /// What to do, with its commands.
    pub remedy: String,
    pub task: Option<String>,
    pub run: Option<RunId>,
    /// The event since which it stands.
    pub seq: u64,
}

/// A call that names a board or a handoff by its id, one of its runs or its checkpoint. Without a
/// name it means the only one that is open for `callerDir`.
macro_rules! naming {
    ($(#[$doc:meta])* $name:ident { $subject:ident, $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            /// Its id, one of its runs or its checkpoint; by default the one for the caller's folder.
            pub $subject: Option<String>,
            pub caller_dir: Option<std::path::PathBuf>,
            $($own)*
        }
    };
}
