//! Why a run's work may not be taken without a person's review.
//!
//! This lists what is safe, and all else is a doubt. So a warning that a later change adds holds work
//! up until someone puts it on the list.

use cwctl_protocol::{
    evidence::Change,
    status::{Mode, Status, Warning, WarningKind},
    text::excerpt,
};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// Its changes were not recorded, or an earlier release did not weigh them.
    Unexamined,
    NoChange,
    NotChecked,
    CheckFailed,
    Warned(Warning),
}

impl Doubt {
    /// Of a run that has finished. A reader needs neither a change nor a check.
    pub fn all(status: &Status) -> Vec<Self> {
        let mut doubts = Vec::new();
        if status.mode == Mode::Write {
            match &status.changes {
                // Outside Git there is never a record.
                None if status.worktree.is_none() && status.checkout.is_none() => {}
                None => doubts.push(Self::Unexamined),
                Some(changes) if changes.files.iter().any(|file| file.change != Change::Opaque) => {
                }
                Some(_) => doubts.push(Self::NoChange),
            }
            match status.check.as_ref().filter(|check| !check.stale).and_then(|check| check.passed)
            {
                Some(true) => {}
                Some(false) => doubts.push(Self::CheckFailed),
                None => doubts.push(Self::NotChecked),
            }
        }
        // To add a failing test to a file of failing tests weakens none of them.
        let only_adds_tests = status
            .changes
            .as_ref()
            .is_some_and(|changes| changes.deleted_lines == 0)
            && status.warnings.iter().any(|warning| warning.kind == WarningKind::TestLeftFailing);
        let warnings = status.warnings.iter().filter(|warning| match warning.kind {
            WarningKind::TestChanged => !only_adds_tests,
            _ => !HARMLESS.contains(&warning.kind),
        });
        let shortened = |warning: &Warning| {
            Self::Warned(Warning::new(warning.kind.clone(), excerpt(&warning.message, 300)))
        };
        doubts.extend(warnings.map(shortened));
        doubts
    }

    /// Whether a reviewer who was told of it, and accepts the work, has settled it.
    pub fn is_for_reviewer(&self) -> bool {
        use WarningKind::*;
        match self {
            Self::NoChange => true,
            Self::Warned(warning) => {
                [TestDeleted, TestChanged, CheckChanged].contains(&warning.kind)
            }
            Self::Unexamined | Self::NotChecked | Self::CheckFailed => false,
        }
    }
}

/// The warnings that say nothing against the work.
const HARMLESS: &[WarningKind] = &[
    // Of what the agent can prove.
    WarningKind::ResponseModel,
    WarningKind::ModelUnverified,
    WarningKind::ThinkingUnverified,
    WarningKind::ToolsUnverified,
    WarningKind::AgentWarning,
    WarningKind::Compacted,
    // The user named the fallback.
    WarningKind::FallbackUnknown,
    WarningKind::ModelSwitched,
    // Of time, spending and processes.
    WarningKind::SlowTool,
    WarningKind::BudgetWarning,
    WarningKind::BudgetExceeded,
    WarningKind::BudgetUnpriced,
    WarningKind::StrayProcesses,
    WarningKind::WorkerLingered,
    // Of how the run was set up, which the user was told at the start.
    WarningKind::NotCarried,
    WarningKind::NotIncluded,
    WarningKind::ProjectUntrusted,
    WarningKind::McpServerUnknown,
    WarningKind::AllHooksRun,
    WarningKind::OtherCli,
    WarningKind::UnknownRole,
    WarningKind::PlanModifiedAfterTurn,
    WarningKind::TodoNotesChanged,
    WarningKind::ProposalEdited,
    WarningKind::TornLine,
    WarningKind::HistoryBroken,
    WarningKind::SessionFolderMissing,
    // Of one attempt. Whether all of them changed nothing is asked apart.
    WarningKind::NoChanges,
    // The failed check is weighed by itself.
    WarningKind::TestLeftFailing,
    // It makes less land, never more.
    WarningKind::CommitsSquashed,
];

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unexamined => "its changes were not examined",
            Self::NoChange => "it changed nothing that a diff shows",
            Self::NotChecked => "no check ran on its work",
            Self::CheckFailed => "its check fails",
            Self::Warned(warning) => &warning.message,
        })
    }
}
