//! A handoff, as the API gives it.

use super::{
    Reader, View,
    jobs::{JobQuery, JobView, LISTED, await_job},
    warnings::current_warnings,
};
use cwctl_checkpoint::PLAN;
use cwctl_core::{
    job::{
        Job, JobState,
        handoff::{self, SUMMARY, TURN, VERIFIER},
    },
    need::Action,
};
use cwctl_protocol::{
    Result, build,
    handoff::{Execution, Handoff, HandoffState, Handoffs, Step, WaitForHandoff},
    status::{State as RunState, Status},
};
use cwctl_worktree as worktree;

/// In a handoff's folder, beside the checkpoint's names for the history, the plan and the task list.
pub const SUMMARY_FILE: &str = "summary.md";

pub async fn handoff_status(reader: &Reader, query: JobQuery) -> Result<Handoff> {
    let job = query.find(reader).await?;
    Ok(describe_handoff(&JobView::of(&reader.view(), &job)))
}

/// Blocks.
pub fn list_handoffs(view: &View) -> Handoffs {
    let jobs = view.all_jobs().into_iter().filter(|job| job.handoff().is_some()).take(LISTED);
    build!(Handoffs {
        handoffs: jobs.map(|job| describe_handoff(&JobView::of(view, &job))).collect()
    })
}

pub async fn wait_for_handoff(reader: &Reader, call: WaitForHandoff) -> Result<Handoff> {
    let query = JobQuery::handoff(call.handoff, call.caller_dir);
    let (now, has_expired) = await_job(reader, query, call.timeout_seconds, None).await?;
    let mut described = describe_handoff(&now);
    described.waiting = has_expired;
    Ok(described)
}

pub fn describe_handoff(now: &JobView) -> Handoff {
    let JobView { view, job, survey } = now;
    let (stored, folder) = (job.the_handoff(), view.root.job(&job.id));
    let state = match survey.state {
        JobState::Handoff(state) => state,
        JobState::Board(_) => HandoffState::default(),
    };
    let run_of = |part| job.attempts.get(part).map(|attempt| attempt.run.clone());
    let status = run_of(TURN).and_then(|id| view.run(&id).ok()).map(|run| run.status.clone());
    let unjudged = status.as_ref().filter(|status| status.state == RunState::FinishedUnreviewed);
    let (reason, next_action) = match (survey.needs.first(), state) {
        (Some(need), _) => (Some(need.message.clone()), Some(need.action.to_string())),
        (_, HandoffState::Complete) => {
            let review = unjudged.map(|turn| Action::Review(turn.id.clone()).to_string());
            (Some(why_complete(job, unjudged).to_owned()), review)
        }
        (_, HandoffState::Stopped) => (None, None),
        (_, HandoffState::Paused) => (None, Some(job.command("resume"))),
        _ if stored.step == Step::Requested => {
            (None, Some(format!("end that turn if it is yours; then {}", job.command("wait"))))
        }
        _ => (None, Some(job.command("wait"))),
    };
    let worktree =
        stored.worktree.as_ref().and_then(|reserved| reserved.read::<worktree::Record>().ok());
    build!(Handoff {
        id: job.id.clone(),
        state,
        step: if handoff::is_owned(job) { Step::Owned } else { stored.step },
        checkpoint: job.checkpoint.id.clone(),
        location: stored.location,
        context: stored.context,
        execution: if job.is_direct() { Execution::Direct } else { Execution::Goal },
        cwd: job.cwd.clone(),
        owner: job.options.owner.clone(),
        requested: stored.requested.clone(),
        base_revision: stored.base_revision.clone(),
        branch: stored.branch.clone(),
        path: worktree.map(|worktree| worktree.info.path),
        files: stored.files.clone(),
        plan: stored.plan_sha256.as_ref().map(|_| folder.join(PLAN)),
        plan_sha256: stored.plan_sha256.clone(),
        summary: stored.summary_sha256.as_ref().map(|_| folder.join(SUMMARY_FILE)),
        summary_run: stored.summary_run.clone().or(run_of(SUMMARY)),
        run: run_of(TURN),
        status,
        verifier_run: run_of(VERIFIER),
        turns: handoff::turns(job),
        max_turns: (!job.is_direct()).then_some(job.policy.attempts),
        reviewer: job.policy.reviewer.clone(),
        review_usage: job.review_usage(),
        usage: job.usage(),
        budget: now.budget(),
        reason,
        attention: now.attention(),
        next_action,
        warnings: current_warnings(now),
        created_at: job.created_at,
    })
}

/// `unjudged` is the last turn, unless that has had a verdict.
fn why_complete(job: &Job, unjudged: Option<&Status>) -> &'static str {
    match unjudged {
        None => "you accepted its work",
        Some(_) if job.policy.reviewer.is_some() => "its reviewer accepts it",
        Some(_) if job.attempts.contains_key(VERIFIER) => "its verifier agrees",
        Some(turn) if turn.check.as_ref().is_some_and(|check| check.passed == Some(true)) => {
            "its check passed"
        }
        Some(_) => "its worker has finished",
    }
}
