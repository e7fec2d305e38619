//! Another attempt, which is told how the last one went.

use super::{
    RunDraft, correction,
    fork::Origin,
    remarks, restack,
    reviewer::{FINDINGS_HEADING, what_to_fix},
    task::draft_task,
    workplace,
};
use crate::{
    admission::load_spec,
    jobs::branch::board_git,
    review::work::{existing_branch, work_of},
    specs::{fork::draft_fork, options::draft_options, rejoin_worktree},
    validate,
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_agents as agent;
use cwctl_core::{
    environment::Submitter,
    job::merge_queue::last_failed_check,
    job::{Cause, Job, Pin},
    run::{Run, require_retriable},
};
use cwctl_git::{Git, work::squashed};
use cwctl_keeper::{
    sandbox::Policy,
    spec::{Onto, Purpose, Retried, RunSpec, Work, WorkerSpec},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    checkpoint::Checkpoint,
    review::Retry,
    reviewer::{Decision, Review},
    run::Start,
    status::{Sandbox, Selection, State as RunState},
};
use cwctl_system::input;
use cwctl_worktree as worktree;
use std::{path::PathBuf, sync::Arc};

pub fn draft_retry(
    view: &View,
    record: &Run,
    mut retry: Retry,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let (run, mut last) = (record.id(), load_spec(&view.root, record.id())?);
    if let Some(part) = last.part.as_ref().filter(|part| part.is_aside) {
        let problem =
            format!("run {run} only serves {}, which runs it again when it is needed", part.job);
        return Err(Error::new(ErrorKind::WrongState, problem, "Resume that, or finish it again."));
    }
    if let Some(attempt) = record.rechecks() {
        let problem = format!("run {run} only repeated the check of run {attempt}");
        return Err(Error::new(
            ErrorKind::WrongState,
            problem,
            format!("`cwctl check {attempt}` does that again."),
        ));
    }
    if last.slot().is_none() {
        let problem = format!("run {run} is a {}, not a worker or a command", record.status.kind);
        return Err(Error::new(ErrorKind::WrongState, problem, "Give its command again."));
    }
    require_retriable(view, record)?;
    let board = view.board_of(record);
    let task = board
        .as_deref()
        .zip(last.part.as_ref())
        .and_then(|(job, part)| Some((job, job.task_with_part(&part.name)?)));
    if let Some((job, task)) = task {
        if last_failed_check(job, record).is_some() {
            retry.onto.get_or_insert_with(|| job.the_board().branch.clone());
        }
        // A merge cannot be moved to another commit, so it is made again there.
        if retry.onto.is_some() && matches!(task.cause, Some(Cause::Target { .. })) {
            return draft_task(view, job, &task.part, submitter);
        }
    }
    let refusal = refusal_of(record);
    let setup_of =
        |spec: &RunSpec| spec.worktree.as_ref().and_then(|worktree| worktree.setup.clone());
    let last_setup = setup_of(&last);
    follow_amendments(view, record, &mut last);
    escalate(view, record, &mut last);
    let note = retry.note.as_deref().map(|note| validate::text("note", note)).transpose()?;
    let tree = last
        .worktree
        .as_ref()
        .map(|isolated| worktree::Record::load(&view.root, &isolated.info.id))
        .transpose()?;
    tree.as_ref().map(|tree| tree.require_usable(run)).transpose()?;
    let onto =
        retry.onto.as_deref().map(|branch| onto(tree.as_ref(), branch, submitter)).transpose()?;
    // A worktree that was removed is not there to be looked at yet.
    let cwd = if tree.is_some() { "/".into() } else { last.cwd.clone() };
    let mut placed = last.clone();
    workplace::place_again(
        &view.root,
        &mut placed,
        (&last, record.status.machine.as_ref()),
        &retry.on,
        &submitter.env,
    )?;
    let mut spec = draft_again(view, record, &placed, &retry, cwd, submitter)?;
    spec.placement = placed.placement;
    spec.part.clone_from(&last.part);
    if retry.continues {
        continue_conversation(&mut spec, record)?;
    }
    let mut remarks = remarks::up_to(&view.root, record, &last)?;
    remarks.extend(refusal.map(|review| remarks::now(FINDINGS_HEADING, what_to_fix(view, review))));
    remarks.extend(note.clone().map(|note| remarks::now("What to do differently", note)));

    // Evidence that cannot be read is no reason to refuse another try.
    let work = work_of(view, record, false, &submitter.env).ok().flatten();
    let changes = work.and_then(|work| work.changes().ok());
    let (status, is_corrected) =
        (&record.status, note.is_some() || onto.is_some() || refusal.is_some());
    spec.keep_commits = last.keep_commits && !is_corrected && status.state != RunState::Rejected;
    if last.keep_commits && !spec.keep_commits {
        spec.warnings.push(squashed("an earlier attempt's must not land as they were"));
    }
    let accepted = status.verdict.as_ref().filter(|_| status.state == RunState::Accepted);
    spec.retry = Some(Retried {
        commit_message: accepted
            .and_then(|verdict| verdict.message.clone().or(status.commit_message.clone())),
        of: run.clone(),
        attempt: record.status.attempt.max(1) + 1,
        first_prompt: last
            .retry
            .as_ref()
            .map_or(last.assignment(), |retry| retry.first_prompt.clone()),
        correction: correction::write(view, &record.status, changes.as_ref()),
        remarks,
        is_briefed: retry.continues
            && refusal.is_none()
            && status.usage.total_tokens > 0
            && spec.assignment() == last.assignment(),
        answer: None,
        onto,
        // One that the last attempt was given, and did not get through, is still owed.
        sets_up_again: retry.setup.is_some()
            || record.status.checkout.is_none()
                && last.retry.iter().any(|retry| retry.sets_up_again),
    });
    spec.check = match retry.check {
        Some(check) => validate::command("check", &check)?,
        None => last.check.clone(),
    };
    spec.first_attempt = Some(last.first_attempt().clone());
    spec.conflicts_in_base = last.conflicts_in_base;
    (spec.is_test_first, spec.builds_on, spec.failing_tests) =
        (last.is_test_first, last.builds_on, last.failing_tests);
    let onto = spec.retry.as_ref().and_then(|retry| retry.onto.as_ref());
    if let Some((job, task)) =
        task.filter(|(job, _)| onto.is_some_and(|onto| onto.branch == job.the_board().branch))
    {
        restack::move_onto_board(
            view,
            &board_git(job, &submitter.env)?,
            job,
            task,
            record,
            &mut spec,
        )?;
    }
    spec.owner = spec.owner.or(last.owner);
    (spec.owned_files, spec.sandbox, spec.worktree) =
        (last.owned_files, last.sandbox, last.worktree);
    if let Some((isolated, setup)) = spec.worktree.as_mut().zip(retry.setup) {
        (isolated.setup, isolated.is_own_setup) = (validate::command("setup", &setup)?, true);
    }
    if let Some(tree) = tree {
        rejoin_worktree(&mut spec, &tree, &view.root, &submitter.env)?;
        (spec.cwd, spec.scope) = (last.cwd, last.scope);
    }
    if setup_of(&spec) != last_setup {
        spec.retry.iter_mut().for_each(|retry| retry.sets_up_again = true);
    }
    match spec.sandbox_kind() {
        _ if !spec.may_stay() => {}
        Sandbox::Guard => workplace::require_guard()?,
        Sandbox::Workspace => Policy::default().probe()?,
        _ => {}
    }
    Ok(spec.into())
}

/// The session that a run's worker saved, if that is still there.
pub fn saved_session(run: &Run) -> Option<PathBuf> {
    run.status.session_file.clone().filter(|file| file.exists())
}

fn continue_conversation(spec: &mut RunSpec, last: &Run) -> Result<()> {
    let refusal = |why: &str| {
        let problem = format!("run {} has no conversation to continue: {why}", last.id());
        Error::new(ErrorKind::WrongState, problem, "Retry it without --continue.")
    };
    let (Work::Agent(fork), Some(before)) = (&mut spec.work, &last.status.requested) else {
        return Err(refusal("it is not a worker"));
    };
    if !agent::named(&fork.requested.agent)?.names().contains(&&*before.agent) {
        return Err(refusal(&format!("only `{}` can read it", before.agent)));
    }
    fork.continued =
        Some(saved_session(last).ok_or_else(|| refusal("its worker saved none, or that is gone"))?);
    Ok(())
}

/// The last request's work and options, with what the retry changes.
fn draft_again(
    view: &View,
    record: &Run,
    last: &RunSpec,
    retry: &Retry,
    cwd: PathBuf,
    submitter: &Submitter,
) -> Result<RunSpec> {
    let mut start = choice(last, retry)?;
    (start.task_id, start.group, start.run_dir) =
        (Some(last.task_id.clone()), last.group.clone(), retry.run_dir.clone());
    start.timeout_seconds = retry.timeout_seconds.or(last.timeout_seconds);
    start.idle_seconds = retry.idle_seconds.or(last.idle_seconds);
    (start.grace_seconds, start.budget) = (Some(last.grace_seconds), retry.budget.or(last.budget));
    start.queue = retry.queue || last.queue;
    // It gets the last attempt's.
    start.sandbox = Some(Sandbox::None);
    let has_prompt = retry.prompt.is_some() || retry.prompt_file.is_some();
    let is_same_choice = [&retry.candidate, &retry.model, &retry.provider, &retry.thinking]
        .iter()
        .all(|field| field.is_none());
    let Some(fork) = last.fork() else {
        if has_prompt
            || !is_same_choice
            || retry.budget.is_some()
            || retry.steerable
            || retry.fallback.is_some()
            || retry.resume_at_reset
        {
            return Err(Error::invalid(
                "a command has no prompt, model or budget",
                "Leave those out, or give a new command with `cwctl exec`.",
            ));
        }
        let cwd = input::folder("the cwd", &cwd)?;
        return Ok(draft_options(
            view,
            &start,
            cwd,
            (&last.role, last.mode),
            last.work.clone(),
            submitter,
        )?
        .spec);
    };
    start.prompt = if has_prompt { retry.prompt.clone() } else { Some(fork.prompt.clone()) };
    (start.prompt_file, start.cwd) = (retry.prompt_file.clone(), Some(cwd));
    (start.role, start.mode, start.steerable) =
        (Some(last.role.clone()), Some(last.mode), fork.steerable || retry.steerable);
    start.resume_at_reset = fork.at_limits.resumes_at_reset || retry.resume_at_reset;
    let is_on_boards_agent = |board: &Arc<Job>| {
        let part = record.part.as_ref().map_or("", |part| &part.name);
        board
            .task_with_part(part)
            .and_then(|task| task.worker_of(part))
            .is_none_or(|own| own.agent.is_none())
    };
    let of_board = view
        .board_of(record)
        .filter(is_on_boards_agent)
        .and_then(|board| board.options.fallback.clone());
    let own = fork.at_limits.fallback.as_ref().map(Selection::qualified_model);
    start.fallback = retry.fallback.clone().or(of_board).or(own);
    let mut spec =
        draft_fork(view, start, origin_again(view, record, fork)?, Some(last), submitter)?.spec;
    let Work::Agent(new) = &mut spec.work else { return Ok(spec) };

    new.pool.clone_from(&fork.pool);
    if is_same_choice {
        (new.candidate, new.routing) = (fork.candidate.clone(), fork.routing.clone());
    }
    Ok(spec)
}

/// The same checkpoint, unless its board has moved to another or its goal goes on.
fn origin_again(view: &View, last: &Run, fork: &WorkerSpec) -> Result<Origin> {
    let own = Pin { id: fork.checkpoint_id.clone(), dir: fork.checkpoint.clone() };
    let Some(mut handed) = fork.handed.clone() else {
        let pin = view.board_of(last).map_or(own, |board| board.checkpoint.clone());
        return pinned_checkpoint(view, &pin).map(Origin::from);
    };
    handed.history =
        saved_session(last).filter(|_| handed.purpose == Purpose::Goal).or(handed.history);
    let agent = agent::named(&fork.requested.agent)?.names()[0].to_owned();
    Ok(Origin {
        checkpoint: build!(Checkpoint { id: own.id, dir: own.dir, agent }),
        handed: Some(handed),
    })
}

/// Gives the spec of a task's last attempt what its board has been given since, so that a retry has it.
pub(super) fn follow_amendments(view: &View, run: &Run, last: &mut RunSpec) {
    let Some(job) = view.board_of(run) else { return };
    let amended = job.the_board().amended;
    let part = run.part.as_ref().map_or("", |part| &part.name);
    let task = job.task_with_part(part);
    let has_own_model =
        task.and_then(|task| task.worker_of(part)).is_some_and(|own| own.model.is_some());
    if let Some(task) = task.filter(|_| run.number() <= amended.check) {
        last.check.clone_from(&task.check);
    }
    if let Some(isolated) = last.worktree.as_mut().filter(|_| run.number() <= amended.setup) {
        isolated.setup = job.own_setup();
        isolated.is_own_setup = true;
    }
    if let Work::Agent(fork) = &mut last.work {
        fork.at_limits.resumes_at_reset |= job.options.resume_at_reset;
    }
    if let (Work::Agent(fork), Some(model)) = (&mut last.work, &job.options.model)
        && run.number() <= amended.model
        && !has_own_model
    {
        fork.requested.provider.clone_from(&job.options.provider);
        fork.requested.model.clone_from(model);
        fork.requested.thinking.clone_from(&job.options.thinking);
    }
}

/// The review that has sent this run's work back.
pub fn refusal_of(run: &Run) -> Option<&Review> {
    run.status
        .review
        .as_ref()
        .filter(|review| review.decision == Decision::Changes && review.run != *run.id())
}

/// Gives the spec of a refused attempt the model that is to write the last round, if that is next.
fn escalate(view: &View, run: &Run, last: &mut RunSpec) -> Option<()> {
    let part = run.part.as_ref().filter(|_| refusal_of(run).is_some())?;
    let job = view.job(&part.job).ok()?;
    let model = job.policy.reviewer.as_ref()?.escalate.as_ref()?;
    let next_round = job.attempts.get(&part.name)?.refusals + 2;
    let Work::Agent(fork) = &mut last.work else { return None };
    // The model is one of the board's agent, which a task's own agent would not know.
    let has_own_agent = job
        .task_with_part(&part.name)?
        .worker_of(&part.name)
        .is_some_and(|own| own.agent.is_some());
    if next_round >= job.policy.rounds() && !has_own_agent {
        fork.requested.provider.take_if(|_| model.contains('/'));
        fork.requested.model.clone_from(model);
        (fork.requested.thinking, fork.candidate, fork.routing) = (None, None, None);
    }
    Some(())
}

/// Who does the work: the same as before, unless the retry says otherwise.
fn choice(last: &RunSpec, retry: &Retry) -> Result<Start> {
    let (pool, before) =
        last.fork().map(|fork| (fork.pool.clone(), fork.requested.clone())).unwrap_or_default();
    let Retry { provider, model, thinking, .. } = retry.clone();
    if retry.candidate.is_some() {
        let problem =
            format!("run {} did not come from a pool, so it has no other candidate", last.id);
        let pool = pool.ok_or_else(|| Error::invalid(problem, "Pass --model provider/id."))?;
        return Ok(build!(Start {
            pool: Some(pool),
            candidate: retry.candidate.clone(),
            provider,
            model,
            thinking
        }));
    }
    let names_provider = model.as_ref().is_some_and(|model| model.contains('/'));
    Ok(build!(Start {
        agent: Some(before.agent),
        provider: provider.or(before.provider.filter(|_| !names_provider)),
        model: model.or(Some(before.model)),
        thinking: thinking.or(before.thinking),
    }))
}

fn onto(tree: Option<&worktree::Record>, branch: &str, submitter: &Submitter) -> Result<Onto> {
    validate::name("onto", branch)?;
    let tree = tree.ok_or_else(|| {
        Error::invalid(
            "`onto` needs a run in a worktree",
            "In your own checkout, merge the branch yourself.",
        )
    })?;
    let git = Git::new(tree.parent.shared(), &submitter.env)?;
    let (branch, tip) = existing_branch(&git, branch, Some(&tree.info))?;
    Ok(Onto { branch, tip })
}
