//! Runs that only check: a commit in a worktree of its own, or an attempt's files where they are.

use super::{
    RunDraft, command::draft_command, rejoin_worktree, retry::follow_amendments,
    workplace::place_again,
};
use crate::{admission::load_spec, views::View};
use cwctl_core::{
    environment::Submitter,
    job::Job,
    run::{Examination, require_retriable},
};
use cwctl_keeper::spec::{CommandSpec, RunSpec, Work};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, build,
    exec::Exec,
    status::{CHECK_ROLE, Isolation, Sandbox},
};
use cwctl_worktree as worktree;

/// A run that does nothing in a new worktree of `commit`, but for the board's setup and `check`. What
/// a run's check leaves in ignored files does not keep its worktree.
pub fn draft_check(
    view: &View,
    job: &Job,
    name: &str,
    commit: &ObjectId,
    check: Option<String>,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let mut start = job.options_for(name);
    start.isolation = Some(Isolation::Worktree);
    start.base = Some(commit.to_string());
    // The check runs what workers wrote.
    start.sandbox.get_or_insert(Sandbox::Guard);
    start.check = check;
    start.group = None;
    start.idle_seconds = None;
    let exec = build!(Exec { command: vec![":".to_owned()], shell: true, close_stdin: true });
    let mut draft = draft_command(view, &exec.with_options(start), submitter)?;
    draft.spec.role = CHECK_ROLE.to_owned();
    draft.spec.warnings.clear();
    Ok(draft)
}

/// A run that repeats an attempt's check, confined as the attempt was.
pub fn draft_recheck(
    view: &View,
    examination: Examination,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let attempt = &*view.run(examination.attempt())?;
    let (id, mut last) = (attempt.id(), load_spec(&view.root, attempt.id())?);
    require_retriable(view, attempt)?;
    follow_amendments(view, attempt, &mut last);
    if last.check.is_none() || !attempt.awaits_review() {
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("run {id} has no check to repeat"),
            "Name a run that was started with --check. `cwctl exec --cwd FOLDER` runs any command.",
        ));
    }
    let nothing = CommandSpec {
        command: ["/bin/sh", "-c", ":"].map(str::to_owned).into(),
        notify_on: None,
        close_stdin: true,
    };
    let earlier = last.clone();
    let mut spec = RunSpec {
        task_id: last.task_id.clone(),
        mode: last.mode,
        cwd: last.cwd.clone(),
        owner: last.owner.clone(),
        timeout_seconds: last.timeout_seconds,
        // In place, its snapshots are its own, so that the attempt's stay as they are.
        first_attempt: last.worktree.as_ref().map(|_| last.first_attempt().clone()),
        sandbox: last.sandbox,
        check: last.check,
        worktree: last.worktree,
        examines: Some(examination),
        ..RunSpec::plain(CHECK_ROLE, last.scope, Work::Command(nothing))
    };
    place_again(
        &view.root,
        &mut spec,
        (&earlier, attempt.status.machine.as_ref()),
        &None,
        &submitter.env,
    )?;
    if let Some(isolated) = &spec.worktree {
        let tree = worktree::Record::load(&view.root, &isolated.info.id)?;
        tree.require_usable(id)?;
        rejoin_worktree(&mut spec, &tree, &view.root, &submitter.env)?;
    }
    Ok(spec.into())
}
