//! The options that workers and commands share.

use super::{RunDraft, workplace};
use crate::{settings::Settings, validate, views::View};
use cwctl_agents as agent;
use cwctl_core::{environment::Submitter, run::Idempotency};
use cwctl_keeper::{
    hooks::ConfiguredHooks,
    spec::{GRACE_SECONDS, RunSpec, UNNAMED, Work, scope_of},
};
use cwctl_protocol::{
    Environment, Result, limits,
    run::Start,
    status::{Mode, Warning, WarningKind},
};
use cwctl_system::{digest, input, root::Root};
use cwctl_worktree as worktree;
use serde::Serialize;
use std::path::{Path, PathBuf};

const MOST_GRACE_SECONDS: f64 = 600.0;

/// Blocks. The fields that workers and commands share.
pub fn draft_options(
    view: &View,
    start: &Start,
    cwd: PathBuf,
    (role, mode): (&str, Mode),
    work: Work,
    submitter: &Submitter,
) -> Result<RunDraft> {
    for (field, value) in
        [("taskId", &start.task_id), ("owner", &start.owner), ("group", &start.group)]
    {
        value.as_deref().map(|value| validate::name(field, value)).transpose()?;
    }
    for (field, value) in
        [("timeoutSeconds", start.timeout_seconds), ("idleSeconds", start.idle_seconds)]
    {
        value
            .map(|value| validate::positive_seconds(field, value, limits::TIMEOUT_SECONDS))
            .transpose()?;
    }
    let grace_seconds = start.grace_seconds.unwrap_or(GRACE_SECONDS);
    validate::seconds("graceSeconds", grace_seconds, MOST_GRACE_SECONDS)?;
    let run_dir = start.run_dir.as_deref().map(|dir| input::settle("the run folder", dir));
    let mut spec = RunSpec {
        run_dir: run_dir.transpose()?.unwrap_or_default(),
        task_id: start.task_id.clone().unwrap_or_else(|| UNNAMED.to_owned()),
        mode,
        cwd: cwd.clone(),
        owner: start.owner.clone().or_else(|| agent::calling_session_id(&submitter.env)),
        timeout_seconds: start.timeout_seconds,
        idle_seconds: start.idle_seconds,
        grace_seconds,
        budget: start.budget.map(validate::budget).transpose()?.flatten(),
        group: start.group.clone(),
        queue: start.queue,
        keep_commits: start.keep_commits,
        ..RunSpec::plain(role, scope_of(&cwd), work)
    };
    if spec.scope.is_git && spec.run_dir.starts_with(&spec.scope.path) {
        let message =
            "the run's folder is inside the checkout, where it can be committed or cleaned away";
        spec.warnings.push(Warning::new(WarningKind::FolderInCheckout, message));
    }
    let reservation = workplace::arrange(&view.root, start, &mut spec, &submitter.env)?;
    Ok(RunDraft { spec, reservation })
}

pub fn idempotency(key: Option<&str>, call: &impl Serialize) -> Result<Option<Idempotency>> {
    let Some(key) = key else { return Ok(None) };
    validate::name("idempotencyKey", key)?;
    let mut fields = serde_json::json!(call);
    if let Some(fields) = fields.as_object_mut() {
        // Absent fields are left out, so that a release with more of them gets the same digest.
        fields.retain(|name, value| name != "runDir" && !value.is_null() && value != false);
    }
    fields.sort_all_objects();
    Ok(Some(Idempotency { key: digest::of(key), request: digest::of(fields.to_string()) }))
}

/// Takes the hooks from the settings for `folder`, and the setup too unless the run has its own.
pub fn configure(
    spec: &mut RunSpec,
    root: &Root,
    env: &Environment,
    folder: &Path,
) -> Result<Settings> {
    let settings = Settings::load(root, env, folder)?;
    spec.hooks = ConfiguredHooks::new(settings.hooks.clone(), env);
    if let Some(isolated) = spec.worktree.as_mut().filter(|isolated| !isolated.is_own_setup) {
        isolated.setup.clone_from(&settings.worktree.setup);
    }
    Ok(settings)
}

/// For another run in a worktree that is on record.
pub fn rejoin_worktree(
    spec: &mut RunSpec,
    tree: &worktree::Record,
    root: &Root,
    env: &Environment,
) -> Result<()> {
    spec.worktree.get_or_insert_default().info = tree.describe();
    configure(spec, root, env, &tree.origin).map(drop)
}
