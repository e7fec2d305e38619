//! What a worker asks of the user, and the call that answers it.

use crate::{Environment, status::Status};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Question {
    /// From 1, for each run.
    pub id: u64,
    pub kind: QuestionKind,
    pub state: QuestionState,
    /// With its choices, if it has any.
    pub text: String,
    pub choices: Vec<String>,
    /// The answer has to be one of the choices.
    pub needs_choice: bool,
    /// The worker goes on without waiting for the answer.
    pub is_async: bool,
    /// The message that took its answer to a live worker.
    pub message: Option<u64>,
    /// The start of the answer, or why the question was withdrawn.
    pub outcome: Option<String>,
    #[schemars(with = "crate::Time")]
    pub time: Timestamp,
    /// The event that told of it.
    pub seq: u64,
}

words! {
    QuestionKind {
        /// From the agent's own tool for asking the user.
        Question = "question",
        /// The user's settings say to ask before this tool call.
        Permission = "permission",
        /// The worker has ended with a report that says it is blocked.
        Blocked = "blocked",
    }
}

words! {
    QuestionState {
        Open = "open",
        Answered = "answered",
        Withdrawn = "withdrawn",
    }
}

impl Question {
    pub fn is_open(&self) -> bool {
        self.state == QuestionState::Open
    }

    /// All that a person needs in order to answer.
    pub fn describe(&self) -> String {
        let opening = match self.kind {
            QuestionKind::Permission => "its worker asks for permission",
            QuestionKind::Blocked => "its worker says that it is blocked",
            _ => "its worker asks",
        };
        format!("{opening}: {}", self.text)
    }

    /// The command that answers this question and no later one.
    pub fn remedy(&self, run: &crate::RunId) -> String {
        let command = format!("cwctl answer {run} --question {}", self.id);
        match self.kind {
            QuestionKind::Permission if !self.needs_choice => {
                format!("{command} --allow, or {command} --deny")
            }
            _ if self.needs_choice => format!("{command} CHOICE"),
            _ => format!("{command} TEXT"),
        }
    }
}

/// Answers a worker in its own conversation: at once if it waits, and else in a new attempt that goes
/// on from where it ended. The reply is the status of the run that has the answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    pub run: String,
    /// The answer, or the number of a choice. With `allow` or `deny`, a message to go with that.
    pub text: Option<String>,
    /// Grant a permission, for this one call.
    #[serde(default)]
    pub allow: bool,
    /// Refuse a permission, or decline to answer.
    #[serde(default)]
    pub deny: bool,
    /// Its id; by default the one that is open.
    pub question: Option<u64>,
    pub env: Option<Environment>,
}
call!("run.answer", Answer => Status, changes_state: true);
