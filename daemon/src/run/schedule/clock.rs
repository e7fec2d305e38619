//! Fires schedules when they are due.

use super::{Stored, timing};
use crate::run::{
    Submitter, Supervisor,
    state::{
        ledger::Writer,
        request::{Idempotency, Request, Work},
    },
    submit::start::Examined,
};
use cwctl_git::Scope;
use cwctl_protocol::{
    Result, RunId, build,
    event::Event,
    run::Start,
    schedule::{EnvFrom, Fire, FireOutcome, Schedule},
    status::{Mode, State},
    text::count,
};
use cwctl_system::{blocking, digest, process};
use jiff::{SignedDuration, Timestamp};
use std::{sync::Arc, time::Duration};

/// A daemon that wakes later than this was asleep, with its machine.
const LATENESS: SignedDuration = SignedDuration::from_secs(60);
/// A restart that straddles the time loses no fire.
const RESTART: SignedDuration = SignedDuration::from_secs(1);

type Examination = Result<(Examined, Option<Arc<Submitter>>)>;

impl Supervisor {
    pub(in crate::run) async fn keep_time(self: Arc<Self>) {
        let mut awake_since = Timestamp::now();
        loop {
            let now = Timestamp::now();
            let all: Vec<_> = self.ledger.view().live.schedules.values().cloned().collect();
            let times = || all.iter().filter_map(|it| Some((it.schedule.next_fire?, it)));
            let Some((due, stored)) = times().min_by_key(|(due, _)| *due) else {
                self.clock_alarm.notified().await;
                awake_since = Timestamp::now();
                continue;
            };
            if due > now {
                tokio::select! {
                    () = process::sleep_until(due) => awake_since = Timestamp::now() - LATENESS,
                    () = self.clock_alarm.notified() => awake_since = Timestamp::now(),
                }
                continue;
            }
            let is_missed = due < awake_since - RESTART;
            if let Err(error) = self.fire(stored.clone(), due, is_missed).await {
                tracing::error!(%error, schedule = stored.schedule.id, "cannot record a fire; trying again");
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        }
    }

    async fn fire(
        self: &Arc<Self>,
        stored: Arc<Stored>,
        due: Timestamp,
        is_missed: bool,
    ) -> Result<()> {
        let submitter = self.vault.get(stored.environment.as_ref());
        let examined = match is_missed || self.going_run(&stored.schedule).is_some() {
            true => None,
            false => Some(self.examine_fire(&stored, submitter).await),
        };
        self.write(move |this, writer| {
            // It may have been paused, edited or removed meanwhile.
            let is_current = this
                .ledger
                .view()
                .live
                .schedules
                .get(&stored.schedule.id)
                .is_some_and(|it| Arc::ptr_eq(it, &stored));
            if !is_current {
                return Ok(());
            }
            this.record_fire(writer, Stored::clone(&stored), due, is_missed, examined)
        })
        .await
    }

    /// The last fire's run, if it stands in the way of the next. Held ones must not pile up.
    fn going_run(&self, schedule: &Schedule) -> Option<RunId> {
        let last = self.record(schedule.last_run.as_ref()?).ok()?;
        let is_going =
            !last.is_settled() && (last.status.state != State::Unknown || last.slot.is_some());
        (last.lacks_environment || (is_going && !schedule.overlap)).then(|| last.id().clone())
    }

    fn record_fire(
        self: &Arc<Self>,
        writer: &mut Writer,
        mut stored: Stored,
        due: Timestamp,
        is_missed: bool,
        examined: Option<Examination>,
    ) -> Result<()> {
        let (schedule, now) = (&mut stored.schedule, Timestamp::now());
        // With it, a daemon that died between the run's commit and this one finds the run.
        let key = digest::of(format!("{} {due}", schedule.id));
        let idempotency = Idempotency { key: key.clone(), request: key };
        let admit = |(mut examined, submitter): (Examined, _)| {
            examined.request.idempotency = Some(idempotency.clone());
            self.admit(writer, examined, submitter)
        };
        let started = match self.repeated(Some(&idempotency))? {
            Some(run) => Some(Ok(run)),
            None => examined.map(|examined| examined.and_then(admit)),
        };
        let (outcome, reason, run) = match started {
            Some(Ok(run)) => (FireOutcome::Fired, None, Some(run)),
            Some(Err(error)) => (FireOutcome::Refused, Some(error.message), None),
            None if is_missed => {
                let times = timing::count_due(schedule, due, now);
                schedule.missed += times;
                let reason = format!(
                    "it was due {} while it was paused or no daemon was awake",
                    count(times, "time", "times")
                );
                (FireOutcome::Missed, Some(reason), None)
            }
            None => {
                let last = schedule.last_run.clone().unwrap_or_default();
                (
                    FireOutcome::Skipped,
                    Some(format!("run {last} of an earlier fire had not ended")),
                    None,
                )
            }
        };
        schedule.fired += u64::from(outcome == FireOutcome::Fired);
        schedule.refused += u64::from(outcome == FireOutcome::Refused);
        schedule.skipped += u64::from(outcome == FireOutcome::Skipped);
        schedule.last_run = run.clone().or(schedule.last_run.take());
        let event = build!(Event { run, text: reason.clone().or(schedule.wake.clone()) });
        schedule.last_fire = Some(build!(Fire { due, outcome, reason }));
        // What has come due since is then noted too. A clock that was put back repeats nothing.
        stored.plan(if outcome == FireOutcome::Missed { now.max(due) } else { due });
        self.commit_schedule(writer, &format!("schedule.{outcome}"), event, stored).map(drop)
    }

    /// The run that a fire would start now, and its environment unless that is lost.
    pub(super) async fn examine_fire(
        self: &Arc<Self>,
        stored: &Stored,
        submitter: Option<Arc<Submitter>>,
    ) -> Examination {
        let (schedule, stored) = (stored.schedule.clone(), stored.clone());
        let minimal = blocking(move || stored.minimal_environment()).await?;
        let is_minimal = schedule.env_from == EnvFrom::Minimal || schedule.wake.is_some();
        let submitter = if is_minimal { Some(minimal.clone()) } else { submitter };
        let id = schedule.id.clone();
        let examine =
            move |this: &Self, submitter: &Submitter| this.examine_action(schedule, submitter);
        let mut examined = match submitter.clone() {
            Some(submitter) => self.prepare(submitter, examine).await?,
            None => self.prepare_but_login(minimal, examine).await?,
        };
        // Nobody is there to try again, or to write to its stdin.
        (examined.request.queue, examined.request.schedule) = (true, Some(id));
        if let Work::Command(command) = &mut examined.request.work {
            command.close_stdin = true;
        }
        Ok((examined, submitter))
    }

    fn examine_action(&self, schedule: Schedule, submitter: &Submitter) -> Result<Examined> {
        let named = |mut options: Start| {
            options.task_id = options.task_id.or(schedule.name.clone());
            options.owner = options.owner.or(schedule.owner.clone());
            options
        };
        match (schedule.exec.clone(), schedule.start.clone()) {
            (Some(exec), _) => {
                self.examine_exec(&exec.clone().with_options(named(exec.options())), submitter)
            }
            (_, Some(start)) => self.examine(named(start), submitter),
            _ => {
                let scope = Scope { path: "/".into(), is_git: false };
                let mut request = Request::plain(
                    "wake",
                    scope,
                    Work::Wake { text: schedule.wake.unwrap_or_default() },
                );
                (request.mode, request.owner) = (Mode::ReadOnly, schedule.owner);
                request.task_id = schedule.name.unwrap_or(request.task_id);
                request.configure(&self.root, &submitter.env, "/".as_ref())?;
                Ok(request.into())
            }
        }
    }
}
