//! `plan.amend` with `fromPr`: makes tasks of a pull request's failed checks and open comments, once
//! the user has read them.

use super::job::change_job;
use crate::{
    daemon::Daemon,
    forge::Forge,
    views::{jobs::JobView, plans::describe_plan},
};
use cwctl_core::{
    environment::Submitter,
    job::{Cause, Job, JobCommand},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    plan::{AmendPlan, Plan, PlanState},
    pull_request::{Feedback, FeedbackItem},
};
use cwctl_system::{blocking, digest};
use serde_json::json;
use std::sync::Arc;

/// The rest are offered once these have become tasks.
const MOST_ITEMS: usize = 30;

pub async fn take_feedback(
    daemon: &Arc<Daemon>,
    job: Arc<Job>,
    call: AmendPlan,
    submitter: Submitter,
) -> Result<Plan> {
    let others = [&call.setup, &call.check, &call.model, &call.thinking, &call.review];
    if !call.checkpoint.is_empty() || others.iter().any(|other| other.is_some()) {
        return Err(Error::invalid("`fromPr` takes no other change", "Amend the board twice."));
    }
    let Some(address) = job.the_board().pull_request.clone() else {
        let hint = format!("`{} --pr` opens one.", job.command("finish"));
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("the board {} has no pull request", job.id),
            hint,
        ));
    };
    let (board, env) = (job.clone(), submitter.env.clone());
    let mut items = blocking(move || Forge::of(&board, &env)).await?.feedback(&address).await?;
    let has_task = |item: &FeedbackItem| {
        job.tasks.iter().any(
            |task| matches!(&task.cause, Some(Cause::Feedback(known)) if known.key == item.key),
        )
    };
    items.retain(|item| !has_task(item));
    items.truncate(MOST_ITEMS);
    let digest = digest::of(json!(items).to_string()).as_str()[..12].to_owned();
    let is_seen = call.seen.as_ref() == Some(&digest) && !call.dry_run;
    let mut plan = if is_seen && !items.is_empty() {
        let stored = daemon.vault.store(submitter).await;
        let causes = items.iter().cloned().map(Cause::Feedback).collect();
        describe_plan(
            &change_job(daemon, &job, JobCommand::AddTasks(causes, stored.reference())).await?,
        )
    } else {
        describe_plan(&JobView::of(&daemon.view(), &job))
    };
    if !is_seen && !items.is_empty() {
        plan.state = PlanState::DryRun;
    }
    plan.feedback = Some(build!(Feedback { items, digest }));
    Ok(plan)
}
