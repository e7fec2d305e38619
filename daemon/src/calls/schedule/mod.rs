//! The calls that make and change schedules.

pub mod env_file;
mod terms;
pub mod times;

use self::times::zone_of;
use crate::{
    admission::content_of,
    daemon::Daemon,
    effects::vault::StoredEnvironment,
    specs::scheduled,
    views::schedules::{describe_schedule, find_schedule, schedule_status},
};
use cwctl_agents as agent;
use cwctl_core::{
    Command, Reply,
    environment::Submitter,
    schedule::{ScheduleCommand, StoredSchedule},
};
use cwctl_keeper::spec::{CommandSpec, Work};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    schedule::{AddSchedule, EditSchedule, Schedule, ScheduleState},
};
use cwctl_system::{names::random_letters, process};
use jiff::Timestamp;
use std::{mem, sync::Arc};

pub async fn add_schedule(
    daemon: &Arc<Daemon>,
    call: AddSchedule,
    submitter: Submitter,
) -> Result<Schedule> {
    let schedule = build!(Schedule {
        id: format!("s-{}", random_letters(6)),
        owner: agent::calling_session_id(&submitter.env),
        state: ScheduleState::Active,
        created_at: Timestamp::now(),
    });
    let mut new =
        StoredSchedule { schedule, minimal: submitter.minimal(), ..StoredSchedule::default() };
    terms::apply(&mut new, call.applied_to(String::new()), true, &submitter)?;
    try_a_fire(daemon, &new, &submitter).await?;
    let _stored = store_environment(daemon, &mut new, &submitter).await;
    let id = new.schedule.id.clone();
    change(daemon, &id, ScheduleCommand::Add(Box::new(new))).await
}

pub async fn edit_schedule(
    daemon: &Arc<Daemon>,
    call: EditSchedule,
    submitter: Submitter,
) -> Result<Schedule> {
    // Any other edit leaves the environment as it is, so that none is changed silently.
    let takes_environment = call.env_from.is_some()
        || call.env_file.is_some()
        || call.exec.is_some()
        || call.start.is_some();
    let mut is_tried = !takes_environment;
    // The schedule may fire meanwhile.
    loop {
        let view = daemon.view();
        let before = find_schedule(&view, &call.schedule)?;
        let mut edited = StoredSchedule::clone(&before);
        terms::apply(&mut edited, call.clone(), false, &submitter)?;
        if takes_environment {
            edited.minimal = submitter.minimal();
        }
        if !mem::replace(&mut is_tried, true) {
            try_a_fire(daemon, &edited, &submitter).await?;
        }
        let mut _stored = None;
        if takes_environment
            || before.schedule.state == ScheduleState::Done
            || !edited.needs_vault()
        {
            _stored = store_environment(daemon, &mut edited, &submitter).await;
        }
        let described = describe_schedule(&view, &edited);
        let command = ScheduleCommand::Replace { edited: Box::new(edited), seen: view.seq };
        if daemon
            .engine
            .send_if_current(Command::Schedule(described.id.clone(), command))
            .await?
            .is_some()
        {
            return Ok(described);
        }
    }
}

/// Gives the schedule the submitter's environment, or none if it needs none.
async fn store_environment(
    daemon: &Daemon,
    schedule: &mut StoredSchedule,
    submitter: &Submitter,
) -> Option<StoredEnvironment> {
    let stored = if schedule.needs_vault() {
        Some(daemon.vault.store(submitter.clone()).await)
    } else {
        None
    };
    schedule.environment = stored.as_ref().map(StoredEnvironment::reference);
    stored
}

/// Refuses now what would be refused at each fire, when nobody is there to see it.
async fn try_a_fire(
    daemon: &Arc<Daemon>,
    stored: &StoredSchedule,
    submitter: &Submitter,
) -> Result<()> {
    let submitted = daemon.vault.reference(submitter.clone());
    let (draft, environment) =
        scheduled::draft_fire(daemon, stored, Some(submitted.clone())).await?;
    let Work::Command(CommandSpec { command, .. }) = &draft.spec.work else { return Ok(()) };
    let (program, submitter) = (&command[0], content_of(&environment.unwrap_or(submitted)));
    if program.contains('/') || process::on_path(&submitter.env, program).is_some() {
        return Ok(());
    }
    let hint = "Give its path. There is no shell unless you pass --shell.";
    Err(Error::new(ErrorKind::NotFound, format!("`{program}` is not on the schedule's PATH"), hint))
}

pub async fn pause_schedule(daemon: &Daemon, reference: &str) -> Result<Schedule> {
    let found = find_schedule(&daemon.view(), reference)?;
    change(daemon, &found.schedule.id, ScheduleCommand::Pause).await
}

pub async fn resume_schedule(
    daemon: &Daemon,
    reference: &str,
    submitter: Submitter,
) -> Result<Schedule> {
    let found = find_schedule(&daemon.view(), reference)?;
    let stored = daemon.vault.store(submitter).await;
    let command =
        ScheduleCommand::Resume { environment: stored.reference(), zone: zone_of(&found.schedule) };
    change(daemon, &found.schedule.id, command).await
}

pub async fn remove_schedule(daemon: &Daemon, reference: &str) -> Result<Schedule> {
    let mut schedule = find_schedule(&daemon.view(), reference)?.schedule.clone();
    daemon.engine.send(Command::Schedule(schedule.id.clone(), ScheduleCommand::Remove)).await?;
    schedule.state = ScheduleState::Done;
    schedule.next_fire = None;
    Ok(schedule)
}

async fn change(daemon: &Daemon, id: &str, command: ScheduleCommand) -> Result<Schedule> {
    match daemon.engine.send(Command::Schedule(id.to_owned(), command)).await? {
        Reply::Schedule(stored) => Ok(describe_schedule(&daemon.view(), &stored)),
        _ => schedule_status(&daemon.view(), id),
    }
}
