//! The run that a schedule starts when it fires.

use super::{RunDraft, prepare, prepare_but_login};
use crate::{
    admission::content_of,
    calls::schedule::env_file,
    daemon::Daemon,
    specs::{command::draft_command, configure, fork::draft_worker},
    views::View,
};
use cwctl_core::{
    environment::{EnvironmentRef, Submitter},
    lease::Scope,
    schedule::StoredSchedule,
};
use cwctl_keeper::spec::{RunSpec, Work};
use cwctl_protocol::{
    Result,
    run::Start,
    schedule::{EnvFrom, Schedule},
    status::Mode,
};
use cwctl_system::blocking;
use std::sync::Arc;

/// Also returns the run's environment, unless that is lost. `submitted` is the schedule's own.
pub async fn draft_fire(
    daemon: &Arc<Daemon>,
    stored: &StoredSchedule,
    submitted: Option<EnvironmentRef>,
) -> Result<(RunDraft, Option<EnvironmentRef>)> {
    let (schedule, own) = (stored.schedule.clone(), stored.clone());
    let minimal = daemon.vault.reference(blocking(move || minimal_environment(&own)).await?);
    let is_minimal = schedule.env_from == EnvFrom::Minimal || schedule.wake.is_some();
    let environment = if is_minimal { Some(minimal.clone()) } else { submitted };
    let draft_run =
        move |view: &View, submitter: &Submitter| draft_action(view, schedule, submitter);
    let mut draft = match &environment {
        Some(environment) => prepare(daemon, content_of(environment), draft_run).await?,
        None => prepare_but_login(daemon, content_of(&minimal), draft_run).await?,
    };
    draft.spec.schedule = Some(stored.schedule.id.clone());
    // Nobody is there to try again, or to write to its stdin.
    draft.spec.queue = true;
    if let Work::Command(command) = &mut draft.spec.work {
        command.close_stdin = true;
    }
    Ok((draft, environment))
}

/// The stored variables, with those of the schedule's file on top.
pub fn minimal_environment(stored: &StoredSchedule) -> Result<Submitter> {
    let mut minimal = stored.minimal.clone();
    if let Some(file) = &stored.schedule.env_file {
        minimal.env = env_file::extend(&minimal.env, file)?;
    }
    Ok(minimal)
}

fn draft_action(view: &View, schedule: Schedule, submitter: &Submitter) -> Result<RunDraft> {
    let named = |mut options: Start| {
        options.task_id = options.task_id.or(schedule.name.clone());
        options.owner = options.owner.or(schedule.owner.clone());
        options
    };
    match (schedule.exec.clone(), schedule.start.clone()) {
        (Some(exec), _) => {
            draft_command(view, &exec.clone().with_options(named(exec.options())), submitter)
        }
        (_, Some(start)) => draft_worker(view, named(start), submitter),
        _ => {
            let scope = Scope { path: "/".into(), is_git: false };
            let mut spec = RunSpec::plain(
                "wake",
                scope,
                Work::Wake { text: schedule.wake.unwrap_or_default() },
            );
            (spec.mode, spec.owner) = (Mode::ReadOnly, schedule.owner);
            spec.task_id = schedule.name.unwrap_or(spec.task_id);
            configure(&mut spec, &view.root, &submitter.env, "/".as_ref())?;
            Ok(spec.into())
        }
    }
}
