//! `run.accept` and `run.reject`.

use super::{
    check::{await_check, check_again},
    on_board::integrate_if_on_board,
    recover::recover_own_runs,
};
use crate::{
    admission::load_spec,
    daemon::Daemon,
    review::work::{judged_span_name, notable, snapshots_of, work_of, work_to_accept},
    validate,
    views::{View, jobs::settled, runs::find_run},
};
use cwctl_core::{
    Command,
    environment::Submitter,
    run::{Examination, Run, RunCommand, require_judgeable},
};
use cwctl_git::{changes::with_conflict_markers, some_paths, store::Span};
use cwctl_keeper::evidence;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, build,
    evidence::{Change, Changes},
    review::{Accept, Judge, Reject, Verdict},
    status::{Mode, State as RunState, Status},
};
use cwctl_store::Rejection;
use cwctl_system::blocking;
use jiff::Timestamp;
use std::sync::Arc;

/// A shorter prefix would match other trees too easily.
const LEAST_TREE_DIGITS: usize = 7;

/// On a board, this also integrates the work.
pub async fn accept(daemon: &Arc<Daemon>, call: Accept, submitter: Submitter) -> Result<Status> {
    if call.tree.as_ref().is_some_and(|tree| tree.len() < LEAST_TREE_DIGITS) {
        let hint = format!(
            "Give at least {LEAST_TREE_DIGITS} digits of the tree that `cwctl diff` names."
        );
        return Err(Error::invalid("`tree` is too short", hint));
    }
    recover_own_runs(daemon, &submitter).await?;
    let id = find_run(&daemon.reader, call.run.clone()).await?.id().clone();
    if !is_repeat(daemon, &id, &call, &submitter.env).await? {
        check_if_in_doubt(daemon, &id, &call, &submitter).await?;
        judge(daemon, &id, RunState::Accepted, call, &submitter.env).await?;
    }
    integrate_if_on_board(daemon, &id, submitter).await
}

/// Whether it is a board's task whose failure all later tasks would inherit.
fn would_break_board(view: &View, run: &Run) -> bool {
    let (Some(job), Some(part)) = (view.board_of(run), &run.part) else { return false };
    let found = job.task_with_part(&part.name).zip(job.attempts.get(&part.name));
    found.is_some_and(|(task, attempt)| task.would_land_failing(&job, attempt))
}

/// Work that is not as its check saw it has to pass that check again, and so has a board's failed work.
async fn check_if_in_doubt(
    daemon: &Arc<Daemon>,
    id: &RunId,
    call: &Accept,
    submitter: &Submitter,
) -> Result<()> {
    await_check(daemon, id).await?;
    let (view, call, env) = (daemon.view(), call.clone(), submitter.env.clone());
    let run = view.run(id)?;
    require_judgeable(&view, &run, RunState::Accepted)?;
    let is_in_doubt = move || -> Result<bool> {
        let status = &run.status;
        let Some(check) =
            status.check.as_ref().filter(|_| !call.no_verify && status.mode == Mode::Write)
        else {
            return Ok(false);
        };
        let mut verdict =
            build!(Verdict { decision: RunState::Accepted, ended_as: ended_as(status) });
        bind_to_work(&view, &run, &call, &mut verdict, &env)?;
        let differs =
            status.changes.as_ref().is_some_and(|left| Some(&left.tree) != verdict.tree.as_ref());
        let has_passed_again = check.passed == Some(true) && check.tree == verdict.tree;
        // A repeated check makes a worktree's edits part of `changes`.
        let was_repeated = check.run.is_some() && status.worktree.is_some();
        let is_in_doubt = differs || check.stale || was_repeated || would_break_board(&view, &run);
        Ok(is_in_doubt && !has_passed_again)
    };
    if !blocking(is_in_doubt).await? {
        return Ok(());
    }
    let check = check_again(daemon, Examination::CheckForVerdict(id.clone()), submitter.clone())
        .await?
        .check
        .unwrap_or_default();
    if check.passed == Some(true) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::CheckFailed,
        format!("run {id} fails its check as its files are now, and was not accepted"),
        format!(
            "`cwctl logs {id} --stream check` has the output. Fix it, or take it as it is with --no-verify."
        ),
    ).with_output(check.output))
}

fn ended_as(status: &Status) -> RunState {
    status.verdict.as_ref().map_or(status.state, |earlier| earlier.ended_as)
}

/// Whether a board has integrated this very verdict, as it does when its caller's daemon dies under it.
async fn is_repeat(daemon: &Daemon, id: &RunId, call: &Accept, env: &Environment) -> Result<bool> {
    let run = daemon.view().run(id)?;
    let Some(board) =
        daemon.view().board_of(&run).filter(|_| run.status.state == RunState::Accepted)
    else {
        return Ok(false);
    };
    let view = settled(&daemon.reader, &board).await?.view;
    let (run, env) = (view.run(id)?, env.clone());
    let status = &run.status;
    let is_same = |verdict: &Verdict| {
        let has_tree = |wanted: &String| {
            verdict
                .tree
                .as_ref()
                .is_some_and(|tree| tree.as_str().starts_with(&wanted.to_lowercase()))
        };
        (&verdict.note, &verdict.message, verdict.no_verify)
            == (&call.note, &call.message, call.no_verify)
            && call.tree.as_ref().is_none_or(has_tree)
    };
    let verdict = status.verdict.clone().filter(|it| status.integration.is_some() && is_same(it));
    let Some(verdict) = verdict else { return Ok(false) };
    // Edits since then would pass for accepted.
    let now = blocking(move || work_of(&view, &run, false, &env)).await?;
    Ok(now.is_none_or(|now| Some(now.end.tree) == verdict.tree))
}

pub async fn reject(daemon: &Arc<Daemon>, call: Reject, env: Environment) -> Result<Status> {
    let id = find_run(&daemon.reader, call.run).await?.id().clone();
    judge(daemon, &id, RunState::Rejected, build!(Accept { note: call.note }), &env).await?;
    Ok(daemon.view().run(&id)?.status.clone())
}

/// A person's verdict is examined again if the run changes meanwhile.
async fn judge(
    daemon: &Arc<Daemon>,
    id: &RunId,
    decision: RunState,
    call: Accept,
    env: &Environment,
) -> Result<()> {
    while !try_to_judge(daemon, id, decision, call.clone(), env.clone(), None).await? {}
    Ok(())
}

/// Accepts a run as a move of its job. Returns false if anything has changed meanwhile, so that a
/// person's verdict stands.
pub async fn judge_for_job(
    daemon: &Arc<Daemon>,
    job: &str,
    call: Accept,
    env: Environment,
) -> Result<bool> {
    let id = find_run(&daemon.reader, call.run.clone()).await?.id().clone();
    try_to_judge(daemon, &id, RunState::Accepted, call, env, Some(job.to_owned())).await
}

/// Returns false if the command was stale.
async fn try_to_judge(
    daemon: &Arc<Daemon>,
    id: &RunId,
    decision: RunState,
    call: Accept,
    env: Environment,
    by_job: Option<String>,
) -> Result<bool> {
    let view = daemon.view();
    let (run, seen) = (view.run(id)?, view.seq);
    let snapshots = snapshots_of(&view, &run);
    let mut verdict = build!(Verdict {
        decision,
        ended_as: ended_as(&run.status),
        by: Some(match &run.status.review {
            _ if by_job.is_none() => Judge::User,
            Some(review) if review.run != *id => Judge::Reviewer,
            _ => Judge::Check,
        }),
        note: call.note.as_deref().map(|note| validate::text("note", note)).transpose()?,
        message: call
            .message
            .as_deref()
            .map(|message| validate::text("message", message))
            .transpose()?,
        no_verify: call.no_verify,
        time: Timestamp::now(),
    });
    require_judgeable(&view, &run, decision)?;
    let (examined, verdict) =
        blocking(move || (bind_to_work(&view, &run, &call, &mut verdict, &env), verdict)).await;
    let (span, changes) = match examined {
        // Work that cannot even be read can still be turned down.
        Err(_) if decision == RunState::Rejected => (None, None),
        examined => examined?.unzip(),
    };
    let (verdict, changes) = (Box::new(verdict), changes.map(Box::new));
    let command =
        Command::Run(RunCommand::Judge { run: id.clone(), verdict, changes, seen, by_job });

    let _submissions = daemon.submissions.lock().await;
    // The snapshot of a verdict that is refused must not replace that of the verdict which stands.
    let view = daemon.view();
    match daemon
        .reader
        .archive
        .consult(&view, |recalled| cwctl_core::decide(&view, recalled, &command, Timestamp::now()))
    {
        Err(Rejection::Stale) => return Ok(false),
        rehearsed => drop(rehearsed?),
    }
    if let Some(span) = span {
        // If the commit never comes, an integration finds that the two disagree.
        let name = judged_span_name(id);
        blocking(move || snapshots.save(&name, &span)).await?;
    }
    Ok(daemon.engine.send_if_current(command).await?.is_some())
}

/// Binds `verdict` to the work's tree.
fn bind_to_work(
    view: &View,
    record: &Run,
    call: &Accept,
    verdict: &mut Verdict,
    env: &Environment,
) -> Result<Option<(Span, Changes)>> {
    let run = record.id();
    let is_accepted = verdict.decision == RunState::Accepted;
    let work = match is_accepted && !call.current {
        true => work_to_accept(view, record, env)?,
        false => work_of(view, record, call.current, env)?,
    };
    let tree = work.as_ref().map(|work| work.end.tree.as_str());
    if let Some(wanted) = call
        .tree
        .as_ref()
        .filter(|wanted| !tree.is_some_and(|tree| tree.starts_with(&wanted.to_lowercase())))
    {
        return Err(Error::new(
            ErrorKind::TreeChanged,
            format!("the tree of run {run} is {}, not {wanted}", tree.unwrap_or("unrecorded")),
            format!(
                "Review it again with `cwctl diff {run}`. If you read it with --current, accept it with that too."
            ),
        ));
    }
    let Some(work) = work else { return Ok(None) };
    let mut unresolved = evidence::unresolved(&work.git, &work.end, &work.conflicts)?;
    let of_merge = load_spec(&view.root, run)?.conflicts_in_base;
    unresolved.extend(with_conflict_markers(&work.git, &work.end.tree, &of_merge)?);
    if is_accepted && !unresolved.is_empty() {
        return Err(Error::new(
            ErrorKind::Conflict,
            format!("run {run} has conflicts that nobody has resolved: {}", some_paths(unresolved)),
            format!(
                "`cwctl retry {run}`, or resolve them in its worktree and stage them with `git add`."
            ),
        ));
    }
    let changes = work.changes()?;
    let new_files = changes.files.iter().filter(|file| file.change == Change::Added);
    verdict.new_file_count = new_files.clone().count();
    verdict.new_files =
        new_files.take(evidence::LISTED_FILES).map(|file| file.path.clone()).collect();
    (verdict.tree, verdict.head) = (Some(changes.tree.clone()), changes.head.clone());
    verdict.warnings = notable(view, record, &work, &changes)?;
    let span = Span::new(&work.span.repo, &work.span.start, Some(&work.end));
    Ok(Some((span, evidence::abridged(changes))))
}
