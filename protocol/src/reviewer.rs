//! What a reviewing model says of work.

use crate::{ObjectId, RunId, text::some_of};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Review {
    /// The reviewer's run. Its report has all that the reviewer wrote.
    pub run: RunId,
    pub model: String,
    pub decision: Decision,
    pub findings: Vec<Finding>,
    /// The tree that was reviewed, if that was one run's work.
    pub tree: Option<ObjectId>,
    /// The one that it prefers, if it compared competing attempts.
    pub choice: Option<RunId>,
    /// If it is of a board's whole branch: the tasks that were integrated after it.
    pub later_tasks: Vec<String>,
}

impl Review {
    /// To follow what it said: nothing, or as in ", before the tasks pr-1, pr-2 landed".
    pub fn age(&self) -> String {
        match &self.later_tasks[..] {
            [] => String::new(),
            [task] => format!(", before the task {task} landed"),
            tasks => format!(", before the tasks {} landed", some_of(tasks, 5)),
        }
    }

    pub fn findings_of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }
}

words! {
    Decision {
        Accept = "accept",
        Changes = "changes",
        /// The reply has no verdict that can be read. That is no acceptance.
        None = "none",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.text),
            (Some(file), None) => write!(f, "{file}: {}", self.text),
            (None, _) => f.write_str(&self.text),
        }
    }
}

words! {
    Severity {
        /// It goes back to the writer.
        Blocking = "blocking",
        /// It is kept for the report.
        Minor = "minor",
    }
}

/// Who reviews the work of a board or a handoff, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Reviewer {
    /// None for the planner's, while the planner's turn is under way.
    pub model: Option<String>,
    pub agent: Option<String>,
    /// How many reviews one task may have.
    pub rounds: u32,
    /// The model that writes the last round.
    pub escalate: Option<String>,
}

impl Reviewer {
    pub const USUAL_ROUNDS: u32 = 3;
}
