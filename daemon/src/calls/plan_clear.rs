//! `plan.clear`: removes the worktrees and the branches of a board that is finished or stopped.

use super::{
    recover::{discard_scratch_worktrees, recover_own_runs},
    worktree::remove_worktree,
};
use crate::{
    daemon::Daemon,
    jobs::branch::clear_branch,
    views::{
        View,
        jobs::{JobQuery, JobView},
        worktrees::worktree_records,
    },
};
use cwctl_core::{environment::Submitter, run::Run};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    plan::{ClearPlan, Cleared},
    status::{Warning, WarningKind},
    worktree::{Remove, WorktreeState},
};
use cwctl_system::blocking;
use std::sync::Arc;

pub async fn clear_plan(
    daemon: &Arc<Daemon>,
    call: ClearPlan,
    submitter: Submitter,
) -> Result<Cleared> {
    let job = JobQuery::plan(call.plan, call.caller_dir).find(&daemon.reader).await?;
    let survey = JobView::of(&daemon.view(), &job).survey;
    if !survey.is_over {
        let problem = format!("the board {} is {}", job.id, survey.state.as_str());
        let hint = format!("Finish it, or end it with `{}`.", job.command("stop"));
        return Err(Error::new(ErrorKind::WrongState, problem, hint));
    }
    recover_own_runs(daemon, &submitter).await?;
    let id = job.id.clone();
    let is_own = move |run: &Run| run.status.part_of.as_ref() == Some(&id);
    discard_scratch_worktrees(daemon, submitter.clone(), is_own.clone()).await;
    let discard = call.discard;
    let find = move |view: &View| {
        let kept = worktree_records(view).filter(|tree| {
            tree.holds_anything() && (discard || tree.state() != WorktreeState::Archived)
        });
        Vec::from_iter(
            kept.map(|tree| tree.last_run)
                .filter(|run| view.run(run).is_ok_and(|run| is_own(&run))),
        )
    };
    let mut cleared = build!(Cleared { id: job.id.clone() });
    for run in daemon.reader.blocking(find).await {
        let remove = |archive| {
            remove_worktree(
                daemon,
                build!(Remove { run: run.to_string(), discard, archive }),
                submitter.clone(),
            )
        };
        let outcome = match remove(false).await {
            Err(error) if error.kind == ErrorKind::WouldLoseWork => {
                remove(true).await.map(|_| &mut cleared.archived)
            }
            removed => removed.map(|_| &mut cleared.removed),
        };
        match outcome {
            Ok(list) => list.push(run),
            Err(error) => {
                let message = format!("the worktree of run {run} stays: {error}. {}", error.hint);
                cleared.warnings.push(Warning::new(WarningKind::WorktreeKept, message));
            }
        }
    }
    let branch = job.the_board().branch.clone();
    match blocking(move || clear_branch(&job, discard, &submitter.env)).await {
        Ok(was_deleted) => cleared.deleted_branch = was_deleted.then_some(branch),
        Err(error) => {
            let message = format!("its branch stays: {error}. {}", error.hint);
            cleared.warnings.push(Warning::new(WarningKind::BranchKept, message));
        }
    }
    Ok(cleared)
}
