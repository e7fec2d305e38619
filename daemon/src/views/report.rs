//! `plan.report`: a board's whole story, as Markdown. It blocks.

use super::{
    View,
    jobs::JobView,
    plans::{describe_plan, outcome_of},
};
use cwctl_core::{
    job::{Attempt, Job, Task, merge_queue, reviews::LAST_REVIEW},
    run::Run,
};
use cwctl_protocol::{
    RunId, build,
    evidence::CheckResult,
    plan::{Plan, PlanReport},
    review::Judge,
    reviewer::{Review, Severity},
    status::{State as RunState, Status, Usage, WarningKind},
    text::{count, dollars, duration, excerpt, markdown},
};
use jiff::Timestamp;
use std::sync::Arc;

pub fn report(now: &JobView) -> PlanReport {
    let (view, job, plan) = (&now.view, &now.job, describe_plan(now));
    let mut text = format!("# {}\n\n{}", markdown(&plan.title), facts(now, &plan));
    if !plan.attention.is_empty() {
        text += "\n## What needs you\n\n";
    }
    for need in &plan.attention {
        let task = need.task.as_ref().map(|task| format!("{task}: ")).unwrap_or_default();
        text +=
            &item(&format!("{task}{}. Next: {}", need.message.trim_end_matches('.'), need.remedy));
    }
    text += "\n## Tasks\n\n| Task | Title | State | Check | Verdict | Runs | Models | Time | Cost | Reviews' cost |\n|---|---|---|---|---|---|---|---|---|---|\n";
    let mut details = String::new();
    for (task, described) in job.tasks.iter().zip(&plan.tasks).filter(|(task, _)| !task.is_ticked) {
        let mut runs =
            Vec::from_iter(task.entries(job).flat_map(|(_, attempt)| chain(view, &attempt.run)));
        runs.sort_by_key(|run| run.number());
        let latest = task.attempt(job).and_then(|attempt| view.run(&attempt.run).ok());
        let mut models = Vec::from_iter(runs.iter().filter_map(|run| model_of(&run.status)));
        models.dedup();
        let began = runs.iter().filter_map(|run| run.status.started_at).min();
        let ended = runs.iter().map(|run| run.status.ended_at.unwrap_or_else(Timestamp::now)).max();
        text += &row(&[
            task.id.clone(),
            task.title.clone(),
            described.state.to_string(),
            latest.as_ref().map(|run| check_of(job, task, &run.status)).unwrap_or_default(),
            latest.as_ref().map(|run| verdict_of(&run.status)).unwrap_or_default(),
            described.attempts.to_string(),
            models.join(", "),
            began.zip(ended).map(|(began, ended)| duration(began, ended)).unwrap_or_default(),
            cost(&described.usage),
            cost(&described.review_usage),
        ]);
        if !runs.is_empty() {
            details += &format!("\n### {}\n\n", markdown(&format!("{} {}", task.id, task.title)));
            details.extend(runs.iter().map(|run| story_of(&run.status)));
        }
    }
    let reviews = job_runs(view, job)
        .filter(|run| run.part.as_ref().is_some_and(|part| part.name == LAST_REVIEW));
    let reviews = String::from_iter(
        reviews.filter_map(|run| Some(review_of(run.status.review.as_ref()?, ""))),
    );
    for (heading, body) in [
        ("The review of the whole branch\n", reviews),
        ("Each task's runs", details),
        ("Warnings\n", plan.warnings.iter().map(|warning| item(&warning.message)).collect()),
    ] {
        text.extend((!body.is_empty()).then(|| format!("\n## {heading}\n{body}")));
    }
    build!(PlanReport { id: plan.id, text })
}

fn facts(JobView { view, job, .. }: &JobView, plan: &Plan) -> String {
    let last = if job.is_closed { job.changed_at } else { Timestamp::now() };
    let budget = plan.budget.map(|budget| format!(" The budget is {budget}.")).unwrap_or_default();
    let check = plan.landed.as_ref().and_then(|landed| view.run(landed.check_run.as_ref()?).ok());
    let lines = [
        Some(format!("The board {} is {}: {}.", plan.id, plan.state, outcome_of(job))),
        Some(format!("Its branch is {}, from {}.", plan.branch, plan.base_revision.short())),
        Some(format!("It has taken {}.", duration(plan.created_at, last))),
        (plan.usage.total_tokens > 0).then(|| match cost(&plan.review_usage) {
            none if none.is_empty() => format!("It has used {}.{budget}", cost(&plan.usage)),
            reviews => format!(
                "It has used {}, of which {reviews} went on reviews.{budget}",
                cost(&plan.usage)
            ),
        }),
        plan.check.as_ref().map(|check| format!("Its check is: {check}")),
        check.map(|check| format!("The whole branch passed its checks in run {}.", check.id())),
    ];
    lines.into_iter().flatten().map(|line| item(&line)).collect()
}

fn job_runs<'a>(view: &'a View, job: &Job) -> impl Iterator<Item = Arc<Run>> + 'a {
    let runs = view.find_group(&job.id).ok().flatten().map(|group| group.members.runs.clone());
    runs.into_iter().flatten().filter_map(|run| view.run(&run).ok())
}

/// The run and those that it retries, as far as they are not pruned.
fn chain<'a>(view: &'a View, run: &RunId) -> impl Iterator<Item = Arc<Run>> + use<'a> {
    view.run(run).into_iter().flat_map(|run| view.earlier_attempts(&run).chain([run]))
}

fn item(text: &str) -> String {
    format!("- {}\n", markdown(text))
}

pub fn row(cells: &[String]) -> String {
    format!("|{}\n", String::from_iter(cells.iter().map(|cell| format!(" {} |", markdown(cell)))))
}

fn cost(usage: &Usage) -> String {
    match (usage.total_tokens, usage.cost_usd > 0.0) {
        (0, _) => String::new(),
        (tokens, true) => format!("{} ({tokens} tokens)", dollars(usage.cost_usd)),
        (tokens, false) => count(tokens, "token", "tokens"),
    }
}

pub fn model_of(status: &Status) -> Option<String> {
    Some(status.resolved.as_ref().or(status.requested.as_ref())?.qualified_model())
}

/// Of a task's latest run, in a few words that hold nothing of any log.
pub fn check_of(job: &Job, task: &Task, status: &Status) -> String {
    let Some(check) = &status.check else { return "none".to_owned() };
    let merged =
        task.winner(job).and_then(|(part, _)| job.attempts.get(&merge_queue::part_for(&part)));
    let merged = merged.filter(|merged| merged.examines.as_ref() == Some(&status.id));
    let commit = status.integration.as_ref().map(|integration| &integration.commit);
    let carried_it = |other: &&Task| {
        other.attempt(job).is_some_and(|it: &Attempt| {
            it.is_stacked
                && it.check_passed == Some(true)
                && commit.is_some()
                && it.commit.as_ref() == commit
                && it.files > 0
        })
    };
    match (check.passed, merged.and_then(|merged| merged.check_passed)) {
        (_, Some(true)) => "passed on the merged tree".to_owned(),
        (_, Some(false)) => "failed on the merged tree".to_owned(),
        (Some(_), _) if check.stale => "not run on its last edits".to_owned(),
        (Some(true), _) => "passed".to_owned(),
        (Some(false), _) => match job.tasks.iter().find(carried_it) {
            Some(other) => format!("passed with task {}", other.id),
            None => "failed".to_owned(),
        },
        (None, _) => "not run".to_owned(),
    }
}

/// Who gave the run its verdict, and what its reviewer said if that was someone else.
pub fn verdict_of(status: &Status) -> String {
    let review = status.review.as_ref();
    let said = review.map(|review| format!("{} said {}", review.model, review.decision));
    let Some(verdict) = &status.verdict else { return said.unwrap_or_default() };
    let by = match (verdict.by, review) {
        (Some(Judge::Reviewer), Some(review)) => {
            return format!("{} by the reviewer {}", verdict.decision, review.model);
        }
        (Some(Judge::Check), _) => " by the board",
        (Some(Judge::User), _) => " by the user",
        _ => "",
    };
    format!("{}{by}{}", verdict.decision, said.map(|said| format!("; {said}")).unwrap_or_default())
}

fn story_of(status: &Status) -> String {
    let ended_as = status.verdict.as_ref().map_or(status.state, |verdict| verdict.ended_as);
    let failure =
        status.failure.as_ref().map(|failure| format!(": {}", excerpt(&failure.message, 300)));
    let ending = match ended_as {
        RunState::FinishedUnreviewed => "finished".to_owned(),
        RunState::Failed => "failed".to_owned(),
        RunState::TimedOut => "timed out".to_owned(),
        state => format!("is {state}"),
    };
    let size = status.changes.as_ref().filter(|changes| changes.file_count > 0).map(|changes| {
        format!(
            " {} changes {}, +{} -{}.",
            if status.retry_of.is_some() { "With the earlier attempts, it" } else { "It" },
            count(changes.file_count, "file", "files"),
            changes.added_lines,
            changes.deleted_lines
        )
    });
    let mut text = item(&format!(
        "Run {} on {} {ending}{}.{}",
        status.id,
        model_of(status).unwrap_or_default(),
        failure.unwrap_or_default().trim_end_matches('.'),
        size.unwrap_or_default()
    ));
    let mut below = |line: String| text += &format!("  {}", item(&line));
    for switch in &status.switches {
        below(format!("It went from {} to {} ({}).", switch.from, switch.to, switch.cause));
    }
    for question in &status.questions {
        let answer = question.outcome.as_deref().unwrap_or_default();
        below(format!(
            "Question ({}): {} — {answer}",
            question.state,
            excerpt(&question.text, 500)
        ));
    }
    for warning in &status.warnings {
        below(format!("Warning: {}", warning.message));
    }
    text.extend(status.review.as_ref().map(|review| review_of(review, "  ")));
    if let Some(verdict) = &status.verdict {
        let note = verdict.note.as_ref().filter(|_| verdict.by == Some(Judge::User));
        let note = note.map(|note| format!(": {}", excerpt(note, 500))).unwrap_or(".".to_owned());
        for edit in verdict.warnings.iter().filter(|it| it.kind == WarningKind::ChangedSinceRun) {
            text += &format!("  {}", item(&format!("Warning on its verdict: {}", edit.message)));
        }
        if verdict.ended_as.ended_badly()
            && status.check.as_ref().and_then(CheckResult::passed_since) == Some(true)
        {
            text += &format!("  {}", item("Its check has passed since."));
        }
        text += &format!("  {}", item(&format!("It was {}{note}", verdict_of(status))));
    }
    text
}

fn review_of(review: &Review, indent: &str) -> String {
    let heading =
        format!("Run {} on {} gave the verdict: {}.", review.run, review.model, review.decision);
    let mut text = format!("{indent}{}", item(&heading));
    for finding in &review.findings {
        let severity = if finding.severity == Severity::Blocking { "Blocking" } else { "Minor" };
        text += &format!("{indent}  {}", item(&format!("{severity}: {finding}")));
    }
    text
}
