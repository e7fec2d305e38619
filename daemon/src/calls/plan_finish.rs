//! `plan.finish`: settles the commit that is to land, and waits for the board to land it.

use super::{job::rejoin_job, recover::recover_own_runs};
use crate::{
    daemon::Daemon,
    jobs::branch::{self, board_git},
    review::work::{existing_branch, place_of},
    validate,
    views::{
        View,
        jobs::{JobQuery, JobView, job_when},
        plans::describe_plan,
    },
};
use cwctl_core::{
    Command, Opaque,
    environment::Submitter,
    job::{
        Finish, Job, JobCommand, Task,
        board::{FINISH, tasks_to_land},
    },
    lease::require_unleased,
};
use cwctl_git::{integrate::Commits, snapshot::Snapshot, store::Span};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, build,
    plan::{FinishPlan, Landed, Plan},
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::{blocking, digest};
use std::sync::Arc;

pub async fn finish_plan(
    daemon: &Arc<Daemon>,
    call: FinishPlan,
    submitter: Submitter,
) -> Result<Plan> {
    if let Some(into) = &call.into {
        validate::name("into", into)?;
    }
    recover_own_runs(daemon, &submitter).await?;
    let job =
        JobQuery::plan(call.plan.clone(), call.caller_dir.clone()).find(&daemon.reader).await?;
    while !begin_finish(daemon, &job.id, &call, &submitter).await? {}
    let has_ended = |JobView { job, survey, .. }: &JobView| {
        let board = job.the_board();
        survey.next.is_none()
            && (board.is_finished || board.finish.is_none() || !survey.needs.is_empty())
    };
    let now = job_when(&daemon.reader, &job, has_ended).await?;
    match now.job.trouble(FINISH) {
        Some(trouble) => Err(trouble.error.clone()),
        None if now.job.the_board().is_finished => Ok(describe_plan(&now)),
        None => Err(Error::new(
            ErrorKind::WrongState,
            "the finish was stopped or held up",
            format!("See `{}`.", job.command("status")),
        )),
    }
}

/// Joins a finish that is under way. Returns false if the board changed while it was looked at.
async fn begin_finish(
    daemon: &Daemon,
    id: &str,
    call: &FinishPlan,
    submitter: &Submitter,
) -> Result<bool> {
    let view = daemon.view();
    let (job, seen) = (view.job(id)?, view.seq);
    if let Some(Finish { landing, .. }) = &job.the_board().finish {
        if call.into.as_ref().is_some_and(|into| *into != landing.branch) {
            let problem =
                format!("the board {id} has gone, or is going, into `{}`", landing.branch);
            return Err(Error::new(ErrorKind::WrongState, problem, "Merge that branch with Git."));
        }
        return rejoin_job(daemon, &job, submitter.clone()).await.map(|_| true);
    }
    let (asked, env) = (call.clone(), submitter.env.clone());
    let (finish, warnings) = blocking(move || draft_finish(&view, &job, &asked, &env)).await?;
    let stored = daemon.vault.store(submitter.clone()).await;
    let check = call.check.clone().filter(|check| !check.trim().is_empty());
    let command = JobCommand::Finish {
        finish: Box::new(finish),
        check,
        warnings,
        environment: stored.reference(),
        seen,
    };
    Ok(daemon.engine.send_if_current(Command::Job(id.to_owned(), command)).await?.is_some())
}

fn draft_finish(
    view: &View,
    job: &Job,
    call: &FinishPlan,
    env: &Environment,
) -> Result<(Finish, Vec<Warning>)> {
    let board = job.the_board();
    let tasks = tasks_to_land(job, call.partial)?;
    let git = board_git(job, env)?;
    let source = branch::tip_with(&git, job, tasks.iter().copied())?;
    let into = call.into.as_ref().or(board.target_branch.as_ref()).ok_or_else(|| {
        Error::invalid(
            "the board began on a detached HEAD, and has no branch to go into",
            "Name one with --into.",
        )
    })?;
    let (into, before) = existing_branch(&git, into, None)?;
    if into == board.branch && !board.is_branch_named {
        return Err(Error::invalid(
            format!("`{into}` is the board's own branch"),
            "Name the branch to land it on.",
        ));
    }
    branch::require_reviewed(view, &git, job, &source, &into, call.reviewed.as_deref())?;
    require_unleased(view, &place_of(&git, &into)?.1, None)?;

    let message = format!("Plan {}: {}", job.id, some_of(tasks.iter().map(|task| &task.id), 8));
    let began_on_target = board.began_on_target && board.target_branch.as_ref() == Some(&into);
    let commits = Commits { base: &board.base_revision, head: &source, began_on_target };
    let on_conflict = format!(
        "Nothing was changed. Check out `{}`, merge `{into}` into it, and finish again.",
        board.branch
    );
    let merged = commits.merged(&git, &message, &into, &before);
    let (commit, mut warnings) = merged.map_err(|error| {
        if error.kind == ErrorKind::Conflict { error.with_hint(on_conflict) } else { error }
    })?;
    let check = match call.check.as_ref().or(board.final_check.as_ref()) {
        Some(check) => validate::command("check", check)?,
        None => all_checks(job, &tasks)?,
    };
    if check.is_none() {
        warnings.push(Warning::new(
            WarningKind::NotChecked,
            "the merged tree was not checked, for lack of a check",
        ));
    }
    let snapshot_of = |commit: &ObjectId| {
        git.tree_of(Some(commit)).map(|tree| Snapshot {
            head: Some(commit.clone()),
            tree,
            ..Snapshot::default()
        })
    };
    let finish = Finish {
        span: Opaque::of(&Span::new(
            &git.repo,
            &snapshot_of(&board.base_revision)?,
            Some(&snapshot_of(&source)?),
        )),
        check_part: format!(
            "check:{}",
            digest::of(format!("{} {check:?}", git.tree_of(Some(&commit))?))
        ),
        check,
        landing: build!(Landed { branch: into, before, commit }),
        parts: tasks.iter().map(|task| task.part.clone()).collect(),
        ..Finish::default()
    };
    Ok((finish, warnings))
}

/// Each distinct one, in a shell of its own, and named in the log.
fn all_checks(job: &Job, tasks: &[&Task]) -> Result<Option<String>> {
    let mut checks: Vec<&String> = Vec::new();
    for check in tasks.iter().filter_map(|task| task.check.as_ref()).chain(&job.options.check) {
        checks.extend(Some(check).filter(|check| !checks.contains(check)));
    }
    let quoted = checks
        .iter()
        .map(|check| shlex::try_quote(check).unwrap_or_default())
        .collect::<Vec<_>>()
        .join(" ");
    let script = match checks[..] {
        [] => String::new(),
        [only] => only.clone(),
        _ => format!(
            r#"for check in {quoted}; do printf '$ %s\n' "$check"; /bin/sh -c "$check" || exit; done"#
        ),
    };
    validate::command("check", &script).map_err(|error| {
        error.with_hint("The tasks' checks are too many. Give one for all with --check.")
    })
}
