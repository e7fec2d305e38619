//! `plan.compare`.

use super::{
    Reader, View,
    jobs::JobQuery,
    plans::usage_of,
    task_names::{run_called, task_called},
};
use cwctl_core::job::{Job, reviews::part_for};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    plan::{CompareAttempts, Comparison},
};
use std::sync::Arc;

pub async fn compare(reader: &Reader, call: CompareAttempts) -> Result<Comparison> {
    let board = match call.plan {
        Some(plan) => Some(JobQuery::plan(Some(plan), None).find(reader).await?),
        None => None,
    };
    reader
        .blocking(move |view| {
            let named = match &board {
                Some(job) => task_called(job, &call.task)
                    .and_then(|task| task.attempt(job))
                    .map(|attempt| attempt.run.clone()),
                None => run_called(view, &call.task, call.caller_dir.as_deref(), true)?,
            };
            let found = RunId::parse(&call.task).or(named).and_then(|run| comparison(view, &run));
            found.ok_or_else(|| {
                let problem =
                    format!("`{}` is no task that has begun, and no run of one", call.task);
                Error::new(
                    ErrorKind::NotFound,
                    problem,
                    "`cwctl plan status` shows this checkout's board.",
                )
            })
        })
        .await
}

/// Of the task that `run` is an attempt at.
fn comparison(view: &View, run: &RunId) -> Option<Comparison> {
    let part = view.run(run).ok()?.part.clone()?;
    let job: Arc<Job> = view.job(&part.job).ok()?;
    let task = job.task_with_part(&part.name)?;
    let mut found =
        build!(Comparison { task: task.id.clone(), choice: task.choice(&job).cloned() });
    let chooser = task.choice_part().and_then(|part| job.attempts.get(&part));
    found.chooser = chooser.filter(|it| it.state.has_ended()).map(|it| it.run.clone());
    for (part, attempt) in task.entries(&job) {
        let Ok(run) = view.run(&attempt.run) else { continue };
        found.runs.push(run.status.clone());
        found.usage.push(attempt.total_usage());
        found.review_usage.push(usage_of(job.attempts.get(&part_for(&part)).into_iter()));
    }
    Some(found)
}
