//! The warnings of a board or a handoff that still hold.

use super::jobs::JobView;
use cwctl_core::job::{Attempt, reviews::is_review_part};
use cwctl_protocol::{
    status::{Warning, WarningKind},
    worktree::WorktreeState,
};

pub(super) fn current_warnings(now: &JobView) -> Vec<Warning> {
    now.job.warnings.iter().filter(|warning| still_holds(now, warning)).cloned().collect()
}

/// Most warnings tell of something that happened, and hold for good. These tell of how things stood.
fn still_holds(now: &JobView, warning: &Warning) -> bool {
    let JobView { view, job, .. } = now;
    let is_about = |name: &str| warning.message.contains(name);
    match warning.kind {
        WarningKind::OtherBoard => {
            !job.is_closed
                && view.jobs.values().any(|other| !other.is_closed && is_about(&other.id))
        }
        // From then on, each run tells of its own machine and model.
        WarningKind::MachineUnreachable | WarningKind::ModelUnknown => {
            !job.attempts.values().any(|attempt| attempt.state.has_ended())
        }
        WarningKind::BudgetUnpriced => now.budget().is_some_and(|budget| budget.tokens.is_none()),
        WarningKind::FallbackUnknown => {
            let model = job.options.fallback.as_deref().and_then(|name| name.rsplit('/').next());
            !job.is_closed && model.is_some_and(is_about)
        }
        // From then on, each review tells whether its model answered.
        WarningKind::ReviewerUnknown => {
            let is_ended_review = |(part, attempt): (&String, &Attempt)| {
                is_review_part(part) && attempt.state.has_ended()
            };
            !job.is_closed && !job.attempts.iter().any(is_ended_review)
        }
        WarningKind::WorktreeKept => {
            let attempt = job.attempts.values().find(|attempt| is_about(attempt.run.as_str()));
            let run = attempt.and_then(|attempt| view.run(&attempt.run).ok());
            let state = run.and_then(|run| Some(run.status.worktree.as_ref()?.state));
            !matches!(state, Some(WorktreeState::Removed | WorktreeState::Archived))
        }
        _ => true,
    }
}
