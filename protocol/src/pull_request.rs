//! What comes back from a board's pull request.

use serde::{Deserialize, Serialize};

/// All that is open on a pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Feedback {
    /// Those that the board has no task for.
    pub items: Vec<FeedbackItem>,
    /// Give this as `seen` once the user has read the items, and each becomes a task.
    pub digest: String,
}

/// A failed check, or a thread of comments that is not resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct FeedbackItem {
    /// It changes when a check runs again or a thread gets another comment.
    pub key: String,
    pub kind: FeedbackKind,
    /// The check's name, or the thread's file and line.
    pub subject: String,
    /// Exactly what a worker would be given: other people's words.
    pub text: String,
}

words! {
    FeedbackKind {
        Check = "check",
        Comment = "comment",
    }
}
