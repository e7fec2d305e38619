//! What the requests for a board and for a handoff have in common.

use crate::{specs::fork, validate, views::View};
use cwctl_agents as agent;
use cwctl_core::job::{BOARD_PREFIX, HANDOFF_PREFIX, Job, JobKind};
use cwctl_git::{Git, branch, listing::Listing, trees::Paths};
use cwctl_keeper::spec::scope_of;
use cwctl_protocol::{
    Environment, Result,
    checkpoint::Checkpoint,
    run::Start,
    status::{Selection, Warning, WarningKind},
};
use cwctl_system::names::random_letters;
use cwctl_worktree::include;
use jiff::Timestamp;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// A job with no tasks or policy yet.
pub fn new_job(
    checkpoint: &Checkpoint,
    cwd: PathBuf,
    mut options: Start,
    env: &Environment,
    kind: JobKind,
) -> Job {
    let prefix = if matches!(kind, JobKind::Board(_)) { BOARD_PREFIX } else { HANDOFF_PREFIX };
    options.checkpoint = None;
    options.idempotency_key = None;
    options.cwd = Some(cwd.clone());
    options.owner = options.owner.or_else(|| agent::calling_session_id(env));
    Job {
        id: format!("{prefix}{}", random_letters(6)),
        created_at: Timestamp::now(),
        checkpoint: checkpoint.into(),
        top: scope_of(&cwd).path,
        cwd,
        options: Arc::new(options),
        kind,
        ..Job::default()
    }
}

/// Reads the prompt, so that its file may change or go afterwards.
pub fn settle_options(mut options: Start) -> Result<Start> {
    if options.prompt.is_some() || options.prompt_file.is_some() {
        (options.prompt, options.prompt_file) = (Some(fork::prompt(&options)?), None);
    }
    options.budget = options.budget.map(validate::budget).transpose()?.flatten();
    options.check = validate::command("check", options.check.as_deref().unwrap_or_default())?;
    options.base.as_deref().map(|base| validate::name("base", base)).transpose()?;
    Ok(options)
}

/// Where no model was chosen, and the agent is that of the conversation.
pub fn default_to_planner(options: &mut Start, planner: Option<&Selection>) {
    let Some(planner) = planner else { return };
    let is_same_agent = options.agent.as_deref().is_none_or(|name| {
        agent::named(name).is_ok_and(|agent| agent.names().contains(&&*planner.agent))
    });
    let has_choice =
        options.pool.is_some() || options.model.is_some() || options.provider.is_some();
    if is_same_agent && !has_choice {
        options.provider.clone_from(&planner.provider);
        options.model = Some(planner.model.clone());
        options.thinking = options.thinking.take().or(planner.thinking.clone());
    }
}

const STAND_IN: &str = "the/planner";

/// No agent has a login for the provider of the stand-in.
pub fn has_stand_in_provider(selection: &Selection) -> bool {
    selection.provider.is_some() && selection.qualified_model() == STAND_IN
}

/// For trying the other options. Who wrote a plan is not known before it is written.
pub fn stand_in_for_planner(options: &mut Start) {
    if options.pool.is_none() {
        options.model.get_or_insert_with(|| STAND_IN.to_owned());
    }
}

/// The branch that was asked for, or else one of cwctl's with this stem.
pub fn new_branch(git: &Git, wanted: Option<&str>, stem: &str) -> Result<String> {
    let Some(wanted) = wanted else {
        let usual = format!("cwctl/{stem}");
        return Ok(if branch::require_new(git, &usual).is_ok() {
            usual
        } else {
            format!("cwctl-{stem}")
        });
    };
    validate::name("branch", wanted)?;
    branch::require_new(git, wanted).map(|()| wanted.to_owned())
}

/// Blocks. What a worktree will lack. Its worker has the plan and the task list anyway.
pub fn uncommitted(git: &Git, checkpoint: &Checkpoint) -> Result<Paths> {
    let pinned: Vec<_> = checkpoint
        .plan
        .iter()
        .chain(&checkpoint.todo)
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let paths = Listing::read(git)?.entries.into_iter().map(|entry| entry.path);
    // The list of files to copy is read where it is.
    let is_taken =
        |path: &Path| path == Path::new(include::LIST) || pinned.contains(&git.repo.top.join(path));
    Ok(paths.filter(|path| !is_taken(path)).collect())
}

/// Warns of what is uncommitted in a board's checkout.
pub fn unseen_by_tasks(git: &Git, checkpoint: &Checkpoint) -> Result<Option<Warning>> {
    let left = uncommitted(git, checkpoint)?;
    let message = format!(
        "the tasks start from a commit, and will not see what is uncommitted: {}",
        cwctl_git::some_paths(&left)
    );
    Ok((!left.is_empty()).then(|| Warning::new(WarningKind::NotCarried, message)))
}

/// Warns of another job that has begun on the same checkpoint: a board that is not finished, or a
/// handoff that is open. The core keeps two handoffs apart.
pub fn done_twice(view: &View, new: &Job) -> Option<Warning> {
    let is_rival = |other: &Job| match other.board() {
        Some(board) => !board.is_finished && !other.attempts.is_empty(),
        None => !other.is_closed && new.board().is_some(),
    };
    let other = view
        .all_jobs()
        .into_iter()
        .find(|other| other.checkpoint.id == new.checkpoint.id && is_rival(other))?;
    let advice = other.command(if other.is_closed { "resume" } else { "status" });
    let message = format!(
        "{} has begun on this checkpoint, and none of its work counts here; see `{advice}`",
        other.id
    );
    Some(Warning::new(WarningKind::CarriedOutTwice, message))
}
