//! What a board or a handoff knows of a part's latest run, even once that is archived or pruned.

use super::doubt::Doubt;
use crate::run::state::record::Record;
use cwctl_protocol::{
    CheckpointId, ObjectId, RunId,
    status::{Claim, Failure, FailureClass, FailureKind, State, Usage, WarningKind},
    text::excerpt,
    workflow::Need,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    pub run: RunId,
    /// From 1.
    pub number: u32,
    pub checkpoint: Option<CheckpointId>,
    pub state: State,
    /// The event of its latest state or verdict.
    pub seq: u64,
    judged_at: Option<Timestamp>,
    pub is_stopping: bool,
    pub claim: Claim,
    pub failure: Option<Failure>,
    pub tree: Option<ObjectId>,
    /// Where it was integrated.
    pub commit: Option<ObjectId>,
    pub has_worktree: bool,
    /// Once it has finished. None also in the record of an earlier release.
    doubts: Option<Vec<Doubt>>,
    is_idle: bool,
    /// How many attempts in a row before it changed nothing.
    idle_before: u32,
    usage: Usage,
    earlier_usage: Usage,
}

impl Attempt {
    pub(super) fn note(&mut self, record: &Record) {
        let status = &record.status;
        if self.number == 0 || status.id.number() > self.run.number() {
            *self = Self {
                run: status.id.clone(),
                number: self.number + 1,
                checkpoint: status.checkpoint.clone(),
                idle_before: self.idle_streak(),
                earlier_usage: self.total_usage(),
                ..Self::default()
            };
        } else if status.id != self.run {
            return;
        }
        let judged_at = status.verdict.as_ref().map(|it| it.time);
        if (self.state, self.judged_at) != (status.state, judged_at) {
            (self.state, self.judged_at, self.seq) = (status.state, judged_at, status.seq);
        }
        self.is_idle = status.warnings.iter().any(|it| it.kind == WarningKind::NoChanges);
        self.doubts = (status.state == State::FinishedUnreviewed).then(|| Doubt::all(status));
        (self.is_stopping, self.claim, self.failure) =
            (record.stop_requested, status.claim, status.failure.clone());
        self.tree = status.changes.as_ref().map(|it| it.tree.clone());
        self.commit = status.integration.as_ref().map(|it| it.commit.clone());
        self.has_worktree = status.worktree.as_ref().is_some_and(|it| !it.removed);
        self.usage = status.usage.clone();
    }

    /// Why its finished work needs a person's review, in words. A verifier can stand in for a check.
    pub fn doubts(&self, needs_check: bool) -> Option<String> {
        let doubts = self.doubts.as_deref().unwrap_or(&[Doubt::Unexamined]).iter();
        let doubts = doubts.filter(|doubt| needs_check || **doubt != Doubt::NotChecked);
        doubts.map(ToString::to_string).reduce(|all, next| format!("{all}; {next}"))
    }

    /// What a person who reviews its work should know first.
    pub fn known_doubts(&self) -> Option<String> {
        self.doubts.as_ref().and(self.doubts(false))
    }

    /// With that of the attempts before it.
    pub fn total_usage(&self) -> Usage {
        let mut sum = self.earlier_usage.clone();
        sum += &self.usage;
        sum
    }

    /// How many attempts in a row, up to this one, changed nothing.
    pub fn idle_streak(&self) -> u32 {
        if self.is_idle { self.idle_before + 1 } else { 0 }
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|it| it.kind)
    }

    /// Whether its provider would turn other workers away too.
    pub fn holds_queue(&self) -> bool {
        self.state == State::Failed && self.failure.as_ref().is_some_and(Failure::holds_queue)
    }

    pub fn failure_class(&self) -> Option<FailureClass> {
        self.failure.as_ref()?.class
    }

    /// `command`, after whatever its failure calls for.
    pub fn remedy(&self, command: &str) -> String {
        self.failure.as_ref().map_or(command.to_owned(), |failure| failure.remedy(command))
    }

    /// As in "run r1-kfz failed (check): …".
    pub fn ending(&self) -> String {
        match &self.failure {
            Some(Failure { kind, message, .. }) if self.state == State::Failed => {
                format!("run {} failed ({kind}): {}", self.run, excerpt(message, 200))
            }
            _ => format!("run {} is {}", self.run, self.state),
        }
    }

    pub fn need(&self, kind: &str, message: impl Into<String>, remedy: String) -> Need {
        let mut need = super::need(kind, message, remedy, self.seq);
        need.run = Some(self.run.clone());
        need
    }

    pub fn recovery(&self) -> Need {
        self.need(
            "unknown",
            format!("the keeper of run {} was lost", self.run),
            format!("cwctl recover {}", self.run),
        )
    }
}
