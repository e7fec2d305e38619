//! Fires schedules, and raises lowered limits, when they are due.

use crate::{
    admission::admit_with, calls::schedule::times::zone_of, daemon::Daemon, specs::scheduled,
    views::View,
};
use cwctl_core::{
    Command,
    environment::Submitter,
    queue::QueueCommand,
    run::{Run, Sponsor},
    schedule::{Firing, ScheduleCommand, StoredSchedule},
};
use cwctl_protocol::{Result, schedule::EnvFrom};
use cwctl_system::process;
use jiff::{SignedDuration, Timestamp};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

/// A daemon that wakes later than this was asleep, with its machine.
const LATENESS: SignedDuration = SignedDuration::from_secs(60);
/// A restart that straddles the time loses no fire.
const RESTART: SignedDuration = SignedDuration::from_secs(1);

pub async fn keep_time(daemon: Arc<Daemon>) {
    let mut awake_since = Timestamp::now();
    loop {
        let view = daemon.view();
        let times = view
            .schedules
            .values()
            .filter_map(|stored| Some((stored.schedule.next_fire?, stored.clone())));
        let relax_at = view.limits.lowered.values().map(|lowered| lowered.until).min();
        match times.min_by_key(|(due, _)| *due) {
            _ if relax_at.is_some_and(|due| due <= Timestamp::now()) => {
                daemon.engine.insist(Command::Queue(QueueCommand::Relax)).await;
            }
            Some((due, stored)) if due <= Timestamp::now() => {
                let is_missed = due < awake_since - RESTART;
                if let Err(error) = fire(&daemon, &view, &stored, is_missed).await {
                    tracing::error!(%error, schedule = stored.schedule.id, "cannot record a fire; trying again");
                    sleep(Duration::from_secs(5)).await;
                }
            }
            next => {
                drop(view);
                let due = async {
                    match next.map(|(due, _)| due).into_iter().chain(relax_at).min() {
                        Some(due) => process::sleep_until(due).await,
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    () = due => awake_since = Timestamp::now() - LATENESS,
                    () = daemon.alarm.notified() => awake_since = Timestamp::now(),
                }
            }
        }
    }
}

/// Nothing happens if the schedule is paused, edited or removed meanwhile.
async fn fire(
    daemon: &Arc<Daemon>,
    view: &View,
    stored: &Arc<StoredSchedule>,
    is_missed: bool,
) -> Result<()> {
    let (id, zone, seen) = (&stored.schedule.id, zone_of(&stored.schedule), view.seq);
    let command = |firing| {
        Command::Schedule(id.clone(), ScheduleCommand::Fire { firing, zone: zone.clone(), seen })
    };
    let firing = if is_missed {
        Firing::Missed
    } else if stored.is_held_up(view) {
        Firing::Skipped
    } else {
        let start = async {
            let (draft, environment) =
                scheduled::draft_fire(daemon, stored, stored.environment.clone()).await?;
            admit_with(daemon, draft, environment, Sponsor::Caller, |new, _| {
                command(Firing::Start(new))
            })
            .await
        };
        match start.await {
            Ok(_) => return Ok(()),
            Err(error) => Firing::Refused(error),
        }
    };
    daemon.engine.send_if_current(command(firing)).await.map(drop)
}

/// Blocks. A run that was queued at a reboot needs no more of a resume than its schedule does.
pub fn minimal_environment_of(view: &View, run: &Run) -> Option<Submitter> {
    let stored = view.schedules.get(run.status.schedule.as_ref()?)?;
    (stored.schedule.env_from == EnvFrom::Minimal)
        .then(|| scheduled::minimal_environment(stored).ok())?
}
