//! What a job knows of a part's latest run, even once that is archived or pruned.

use super::{doubt::Doubt, reviews::Opinion};
use crate::{
    need::{Action, Need, NeedKind},
    run::Run,
};
use cwctl_protocol::{
    CheckpointId, ObjectId, RunId,
    question::Question,
    status::{
        Claim, Failure, FailureClass, FailureKind, Mode, State as RunState, Usage, WarningKind,
    },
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
    /// The event of its latest state, verdict, review or repeated check.
    pub seq: u64,
    judged_at: Option<Timestamp>,
    pub is_stopping: bool,
    pub claim: Claim,
    pub failure: Option<Failure>,
    pub tree: Option<ObjectId>,
    /// The commit that integrated it.
    pub commit: Option<ObjectId>,
    /// Where the branch was before that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_before: Option<ObjectId>,
    /// The event of that integration.
    #[serde(default)]
    pub integrated_seq: u64,
    /// An attempt before it was accepted, and could not land as it was.
    #[serde(default)]
    pub(super) was_accepted: bool,
    pub has_worktree: bool,
    /// None until it has finished, and in a record of format 1 that was written before doubts were weighed.
    doubts: Option<Vec<Doubt>>,
    /// It changed nothing.
    pub(super) is_idle: bool,
    /// How many attempts in a row before it changed nothing.
    idle_before: u32,
    /// None if it has no check, or that did not run.
    #[serde(default)]
    pub check_passed: Option<bool>,
    /// Its check fails, and it changed nothing but tests.
    #[serde(default)]
    pub(super) left_test_failing: bool,
    /// It began on work that waits with a failing test.
    #[serde(default)]
    pub is_stacked: bool,
    #[serde(default)]
    pub is_reader: bool,
    /// How many files it changes, and how many lines.
    #[serde(default)]
    pub files: usize,
    #[serde(default)]
    pub(super) lines: u64,
    /// The commit that its worktree began from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<ObjectId>,
    /// What its reviewer said of its present tree. For a reviewer, what it said itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// How many of the attempts before it were answered with `Verdict: changes`.
    #[serde(default)]
    pub refusals: u32,
    /// The tree of the last of those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) refused_tree: Option<ObjectId>,
    /// The attempt that it reviews or checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub examines: Option<RunId>,
    /// How many runs in a row before it were asked the same, and gave no verdict.
    #[serde(default)]
    pub(super) repeats: u32,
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
            let examines = run.examines.as_ref().map(|examination| examination.attempt().clone());
            let is_repeat = self.number > 0 && self.examines == examines && !self.has_verdict();
            *self = Self {
                run: status.id.clone(),
                number: self.number + 1,
                answers: self.answers + u32::from(run.is_answer),
                checkpoint: status.checkpoint.clone(),
                idle_before: self.idle_streak(),
                earlier_usage: self.total_usage(),
                was_accepted: self.was_accepted || self.state == RunState::Accepted,
                is_stacked: !run.builds_on.is_empty(),
                is_reader: status.mode == Mode::ReadOnly,
                refusals: self.refusals + u32::from(self.is_refused()),
                refused_tree: if self.is_refused() {
                    self.tree.take()
                } else {
                    self.refused_tree.take()
                },
                examines,
                repeats: if is_repeat { self.repeats + 1 } else { 0 },
                ..Self::default()
            };
        } else if status.id != self.run {
            return;
        }
        let judged_at = status.verdict.as_ref().map(|verdict| verdict.time);
        let tree = status.changes.as_ref().map(|changes| changes.tree.clone());
        let opinion = Opinion::of(status);
        let check_passed = status.check.as_ref().and_then(|check| check.passed);
        let is_reexamined = status.state.has_ended()
            && (&self.opinion, self.check_passed, &self.tree) != (&opinion, check_passed, &tree);
        if self.state != status.state || self.judged_at != judged_at || is_reexamined {
            self.seq = status.seq;
        }
        let is_warned = |kind| status.warnings.iter().any(|warning| warning.kind == kind);
        self.opinion = opinion;
        self.check_passed = check_passed;
        self.left_test_failing = is_warned(WarningKind::TestLeftFailing);
        self.files = status.changes.as_ref().map_or(0, |work| work.file_count);
        self.lines = status.changes.iter().map(|work| work.added_lines + work.deleted_lines).sum();
        self.base = status.worktree.as_ref().map(|worktree| worktree.base_revision.clone());
        self.version = run.version();
        self.state = status.state;
        self.judged_at = judged_at;
        self.is_idle = is_warned(WarningKind::NoChanges);
        let has_work = status.state == RunState::FinishedUnreviewed
            || (status.state == RunState::Failed && check_passed == Some(false));
        self.doubts = has_work.then(|| Doubt::all(status));
        self.is_stopping = run.stop_requested;
        self.claim = status.claim;
        self.question = status.open_questions().next().cloned();
        self.failure.clone_from(&status.failure);
        self.tree = tree;
        if self.commit.is_none() && status.integration.is_some() {
            self.integrated_seq = status.seq;
        }
        self.commit = status.integration.as_ref().map(|integration| integration.commit.clone());
        self.commit_before =
            status.integration.as_ref().map(|integration| integration.before.clone());
        self.has_worktree = status.worktree.as_ref().is_some_and(|worktree| !worktree.removed);
        self.usage = status.usage.clone();
    }

    /// Why its finished work needs a person's review, in words. A verifier can stand in for a check.
    pub(super) fn doubts(&self, needs_check: bool) -> Option<String> {
        let doubts = self.doubts.as_deref().unwrap_or(&[Doubt::Unexamined]).iter();
        let stands = |doubt: &&Doubt| match doubt {
            Doubt::NotChecked => needs_check,
            // Such a run comes to the gates only if it is meant to leave a test failing.
            Doubt::CheckFailed => self.state != RunState::Failed,
            _ => !(doubt.is_for_reviewer() && self.is_approved() && !self.is_reader),
        };
        let doubts = doubts.filter(stands);
        doubts.map(ToString::to_string).reduce(|all, next| format!("{all}; {next}"))
    }

    /// What a person who reviews its work should know first.
    pub(super) fn known_doubts(&self) -> Option<String> {
        self.doubts.as_ref().and(self.doubts(false))
    }

    /// Why its work would wait for a person, for a reviewer who is to weigh that.
    pub fn doubts_for_reviewer(&self) -> impl Iterator<Item = String> {
        self.doubts
            .iter()
            .flatten()
            .filter(|doubt| **doubt != Doubt::CheckFailed)
            .map(Doubt::to_string)
    }

    /// How many of its job's tries the task has used. An answer uses none, nor does a round of review.
    pub(super) fn tries(&self) -> u32 {
        self.number.saturating_sub(self.answers + self.refusals).max(1)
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
            _ if self.state == RunState::TimedOut => {
                format!("run {} reached its timeout", self.run)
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
