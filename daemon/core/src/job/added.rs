//! The tasks that a board adds to its todo's.

use super::{Job, Task, board::FINISH, merge_queue::all_of};
use cwctl_protocol::{
    ObjectId, RunId,
    pull_request::{FeedbackItem, FeedbackKind},
};
use serde::{Deserialize, Serialize};

/// Why a task was added. Its assignment is written from this when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// This review asked for changes to work that is integrated.
    Findings(RunId),
    /// This check of the whole branch failed.
    FailedCheck(RunId),
    /// This commit of the branch `name` conflicts with the board's work, or fails the check `run` with it.
    Target {
        name: String,
        tip: ObjectId,
        run: Option<RunId>,
    },
    Feedback(FeedbackItem),
}

impl Job {
    /// Its title has none of a reviewer's or a commenter's words, since titles go into a pull request.
    pub(super) fn add_task(&mut self, cause: Cause) {
        let (stem, title) = match &cause {
            Cause::Findings(_) => ("fix", "Fix what the review found".to_owned()),
            Cause::FailedCheck(_) => ("fix", "Make the whole branch pass its checks".to_owned()),
            Cause::Target { name, .. } => ("merge", format!("Merge {name}")),
            Cause::Feedback(item) if item.kind == FeedbackKind::Check => {
                ("pr", "Fix a failed check of the pull request".to_owned())
            }
            Cause::Feedback(_) => ("pr", "Answer a comment on the pull request".to_owned()),
        };
        let is_free = |id: &String| {
            !self.attempts.contains_key(&format!("added:{id}"))
                && self.tasks.iter().all(|task| !task.id.eq_ignore_ascii_case(id))
        };
        let id = (1..).map(|number| format!("{stem}-{number}")).find(is_free).unwrap_or_default();
        let task = Task {
            part: format!("added:{id}"),
            id,
            title,
            wave: self.tasks.iter().map(|task| task.wave).max().unwrap_or(1),
            check: self.check_of_all_landed(),
            needs_summary: self.the_board().is_foreign,
            cause: Some(cause),
            ..Task::default()
        };
        self.tasks = self.tasks.iter().cloned().chain([task]).collect();
        self.troubles.remove(FINISH);
    }

    /// Whether a task that merges the target is not integrated yet.
    pub fn has_open_merge(&self) -> bool {
        self.tasks
            .iter()
            .any(|task| matches!(task.cause, Some(Cause::Target { .. })) && !task.is_complete(self))
    }

    /// The board's check, and that of each task of the task list that is integrated.
    pub fn check_of_all_landed(&self) -> Option<String> {
        let is_landed =
            |task: &&Task| task.cause.is_none() && !task.is_ticked && task.is_complete(self);
        let of_tasks = self.tasks.iter().filter(is_landed).filter_map(|task| task.check.as_deref());
        all_of(self.options.check.as_deref().into_iter().chain(of_tasks))
    }
}
