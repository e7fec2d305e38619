//! What a job knows of a part's latest run, even once that is archived or pruned.

use super::doubt::Doubt;
use crate::{
    need::{Action, Need, NeedKind},
    run::Run,
};
use cwctl_protocol::{
    CheckpointId, ObjectId, RunId,
    question::Question,
    status::{Claim, Failure, FailureClass, FailureKind, State as RunState, Usage, WarningKind},
    text::excerpt,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub run: RunId,
    /// From 1.
    pub number: u32,
    /// How many of the attempts up to this one only answered a question.
    #[serde(default)]
    answers: u32,
    /// The oldest that is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    pub checkpoint: Option<CheckpointId>,
    pub state: RunState,
    /// The event of its latest state or verdict.
    pub seq: u64,
    judged_at: Option<Timestamp>,
    pub is_stopping: bool,
    pub claim: Claim,
    pub failure: Option<Failure>,
    pub tree: Option<ObjectId>,
    /// The commit that integrated it.
    pub commit: Option<ObjectId>,
    pub has_worktree: bool,
    /// None until it has finished, and in a record of format 1 that was written before doubts were weighed.
    doubts: Option<Vec<Doubt>>,
    /// It changed nothing.
    is_idle: bool,
    /// How many attempts in a row before it changed nothing.
    idle_before: u32,
    usage: Usage,
    earlier_usage: Usage,
    /// The version of its run.
    #[serde(skip)]
    pub version: u64,
}

impl Attempt {
    pub(super) fn note(&mut self, run: &Run) {
        let status = &run.status;
        if self.number == 0 || run.number() > self.run.number() {
            *self = Self {
                run: status.id.clone(),
                number: self.number + 1,
                answers: self.answers + u32::from(run.is_answer),
                checkpoint: status.checkpoint.clone(),
                idle_before: self.idle_streak(),
                earlier_usage: self.total_usage(),
                ..Self::default()
            };
        } else if status.id != self.run {
            return;
        }
        let judged_at = status.verdict.as_ref().map(|verdict| verdict.time);
        if self.state != status.state || self.judged_at != judged_at {
            self.seq = status.seq;
        }
        self.version = run.version();
        self.state = status.state;
        self.judged_at = judged_at;
        self.is_idle = status.warnings.iter().any(|warning| warning.kind == WarningKind::NoChanges);
        self.doubts = (status.state == RunState::FinishedUnreviewed).then(|| Doubt::all(status));
        self.is_stopping = run.stop_requested;
        self.claim = status.claim;
        self.question = status.open_questions().next().cloned();
        self.failure.clone_from(&status.failure);
        self.tree = status.changes.as_ref().map(|changes| changes.tree.clone());
        self.commit = status.integration.as_ref().map(|integration| integration.commit.clone());
        self.has_worktree = status.worktree.as_ref().is_some_and(|worktree| !worktree.removed);
        self.usage = status.usage.clone();
    }

    /// Why its finished work needs a person's review, in words. A verifier can stand in for a check.
    pub(super) fn doubts(&self, needs_check: bool) -> Option<String> {
        let doubts = self.doubts.as_deref().unwrap_or(&[Doubt::Unexamined]).iter();
        let doubts = doubts.filter(|doubt| needs_check || **doubt != Doubt::NotChecked);
        doubts.map(ToString::to_string).reduce(|all, next| format!("{all}; {next}"))
    }

    /// What a person who reviews its work should know first.
    pub(super) fn known_doubts(&self) -> Option<String> {
        self.doubts.as_ref().and(self.doubts(false))
    }

    /// How many of its job's tries the task has used. An answer uses none.
    pub(super) fn tries(&self) -> u32 {
        self.number - self.answers
    }

    /// Its usage, with that of the attempts before it.
    pub fn total_usage(&self) -> Usage {
        let mut sum = self.earlier_usage.clone();
        sum += &self.usage;
        sum
    }

    /// How many attempts in a row, up to this one, changed nothing.
    pub(super) fn idle_streak(&self) -> u32 {
        if self.is_idle { self.idle_before + 1 } else { 0 }
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        Some(self.failure.as_ref()?.kind)
    }

    pub(super) fn failure_class(&self) -> Option<FailureClass> {
        self.failure.as_ref()?.class
    }

    /// Whether its provider would turn other workers away too.
    pub(super) fn holds_queue(&self) -> bool {
        self.state == RunState::Failed && self.failure.as_ref().is_some_and(Failure::holds_queue)
    }

    /// `action`, after whatever its failure calls for.
    pub(super) fn after_its_failure(&self, action: Action) -> Action {
        match &self.failure {
            Some(failure) => Action::AfterFailure(failure.clone(), Box::new(action)),
            None => action,
        }
    }

    /// As in "run r1-kfz failed (check): …".
    pub fn ending(&self) -> String {
        match &self.failure {
            Some(Failure { kind, message, .. }) if self.state == RunState::Failed => {
                format!("run {} failed ({kind}): {}", self.run, excerpt(message, 200))
            }
            _ => format!("run {} is {}", self.run, self.state),
        }
    }

    pub(super) fn need(&self, kind: NeedKind, message: impl Into<String>, action: Action) -> Need {
        Need { run: Some(self.run.clone()), ..Need::new(kind, message, action, self.seq) }
    }

    pub(super) fn recovery(&self) -> Need {
        let message = format!("the keeper of run {} was lost", self.run);
        self.need(NeedKind::Unknown, message, Action::Recover(self.run.clone()))
    }
}
