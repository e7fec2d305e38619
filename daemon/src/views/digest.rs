//! `digest.read`. It blocks.

use super::{
    View,
    handoffs::describe_handoff,
    jobs::{JobView, LISTED, describe_need},
    plans::{describe_plan, outcome_of},
};
use crate::machines::detached::detached_plans;
use crate::validate;
use cwctl_core::{
    job::{Job, reviews::is_review_part},
    need::{Action, Need, NeedKind},
    queue::{held_needs, worker_needs},
    run::Run,
};
use cwctl_protocol::{
    Result, build,
    digest::{Digest, GetDigest, JobDigest},
    status::{Kind, State as RunState, Usage},
    text::count,
};
use jiff::Timestamp;
use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

const DAY_SECONDS: f64 = 86_400.0;
const LISTED_RUNS: usize = 20;

pub fn digest(view: &View, call: GetDigest) -> Result<Digest> {
    let span = validate::seconds(
        "sinceSeconds",
        call.since_seconds.unwrap_or(DAY_SECONDS),
        3650.0 * DAY_SECONDS,
    )?;
    let since = Timestamp::now().checked_sub(span).unwrap_or(Timestamp::MIN);
    let mut digest = build!(Digest { since, detached: detached_plans(&view.root) });
    let mut spent: HashMap<String, Usage> = HashMap::new();
    for run in recent_runs(view, since) {
        let usage = &run.status.usage;
        digest.usage += usage;
        if let Some(part) = &run.part {
            *spent.entry(part.job.clone()).or_default() += usage;
            if is_review_part(&part.name) {
                digest.review_usage += usage;
            }
        } else if matches!(run.status.kind, Kind::Agent | Kind::Command) && run.examines.is_none() {
            digest.run_count += 1;
            digest.runs.extend((digest.runs.len() < LISTED_RUNS).then(|| run.status.clone()));
            let has_failed = matches!(run.status.state, RunState::Failed | RunState::TimedOut);
            if has_failed && run.status.retried_by.is_none() {
                digest.failed_count += 1;
                digest.failed.extend((digest.failed.len() < LISTED_RUNS).then(|| run.id().clone()));
            }
            let needs = needs_of(view, &run).into_iter().take(LISTED - digest.attention.len());
            digest.attention.extend(
                needs.map(|need| describe_need(&Need { run: Some(run.id().clone()), ..need })),
            );
        }
    }
    let is_recent =
        |job: &Arc<Job>| !job.is_closed || job.changed_at >= since || spent.contains_key(&job.id);
    let jobs = view.all_jobs().into_iter().filter(is_recent).take(LISTED);
    digest.jobs = jobs.map(|job| of_job(&JobView::of(view, &job), spent.get(&job.id))).collect();
    Ok(digest)
}

/// Those that are going or have ended since then, newest first.
fn recent_runs(view: &View, since: Timestamp) -> impl Iterator<Item = Arc<Run>> {
    // A keeper writes its outcome into this folder, so an older one's record need not be read.
    let since_as_system_time = UNIX_EPOCH + Duration::from_secs(since.as_second().max(0) as u64);
    let may_be_recent = move |number: &u64| {
        let changed = view.root.state(*number).metadata().and_then(|found| found.modified());
        view.runs.contains_key(number) || changed.is_ok_and(|time| time >= since_as_system_time)
    };
    let numbers = view.run_numbers().into_iter().rev().filter(may_be_recent);
    numbers
        .filter_map(|number| view.numbered_run(number))
        .filter(move |run| run.status.ended_at.is_none_or(|time| time >= since))
}

fn needs_of(view: &View, run: &Run) -> Vec<Need> {
    let (id, status) = (run.id().clone(), &run.status);
    let asked = Vec::from_iter(worker_needs(run));
    let has_work = status.changes.as_ref().is_some_and(|changes| changes.file_count > 0);
    let need = |kind, message: &str, action| vec![Need::new(kind, message, action, status.seq)];
    let discarded = run.unsettled_loss();
    match status.state {
        _ if !asked.is_empty() || status.retried_by.is_some() => asked,
        RunState::Queued => held_needs(view, [run].into_iter()),
        RunState::Unknown => need(NeedKind::Unknown, "its keeper was lost", Action::Recover(id)),
        RunState::FinishedUnreviewed if has_work && run.awaits_review() => {
            let remark = discarded.map(|it| format!("; {}", it.message)).unwrap_or_default();
            need(NeedKind::Review, &format!("it awaits your review{remark}"), Action::Review(id))
        }
        _ => discarded.map_or(Vec::new(), |warning| {
            need(
                NeedKind::Review,
                &warning.message,
                Action::Hint(format!("cwctl restore {id}"), None),
            )
        }),
    }
}

fn of_job(now: &JobView, spent: Option<&Usage>) -> JobDigest {
    let job = &now.job;
    let (title, outcome, next_action) = match job.board() {
        Some(board) => (board.title.clone(), outcome_of(job), describe_plan(now).next_action),
        None => {
            let handoff = describe_handoff(now);
            let outcome = handoff.reason.filter(|_| now.survey.needs.is_empty());
            (
                String::new(),
                outcome.unwrap_or(count(handoff.turns, "turn", "turns")),
                handoff.next_action,
            )
        }
    };
    build!(JobDigest {
        id: job.id.clone(),
        title,
        cwd: job.cwd.clone(),
        state: now.survey.state.as_str().to_owned(),
        outcome,
        usage: spent.cloned().unwrap_or_default(),
        attention: now.attention(),
        next_action,
    })
}
