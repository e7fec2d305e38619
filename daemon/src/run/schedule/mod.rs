//! Schedules: the calls that make and change them.

mod clock;
mod env_file;
mod terms;
mod timing;

use super::{
    Submitter, Supervisor,
    state::{
        ledger::Writer,
        live::Change,
        record::{Record, Token},
        request::{CommandRequest, Request, Work},
    },
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    event::Event,
    input::suggest,
    schedule::{AddSchedule, EditSchedule, EnvFrom, Schedule, ScheduleState, Schedules},
};
use cwctl_system::{names::random_letters, process};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MOST_SCHEDULES: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stored {
    pub schedule: Schedule,
    /// The submitter's, in the vault.
    pub environment: Option<Token>,
    /// The part of it that may be on the disk.
    minimal: Submitter,
}

impl Stored {
    fn plan(&mut self, now: Timestamp) {
        let schedule = &mut self.schedule;
        schedule.next_fire =
            timing::next(schedule, now).filter(|_| schedule.state != ScheduleState::Paused);
        if schedule.state != ScheduleState::Paused {
            schedule.state = if schedule.next_fire.is_some() {
                ScheduleState::Active
            } else {
                ScheduleState::Done
            };
        }
        self.environment.take_if(|_| schedule.state == ScheduleState::Done);
    }

    /// Blocks.
    fn minimal_environment(&self) -> Result<Arc<Submitter>> {
        let mut minimal = self.minimal.clone();
        if let Some(file) = &self.schedule.env_file {
            minimal.env = env_file::extend(&minimal.env, file)?;
        }
        Ok(Arc::new(minimal))
    }

    fn needs_vault(&self) -> bool {
        let Schedule { env_from, wake, state, .. } = &self.schedule;
        *env_from == EnvFrom::Submitter && wake.is_none() && *state != ScheduleState::Done
    }
}

impl Supervisor {
    pub fn schedules(&self) -> Schedules {
        let all: Vec<_> = self.ledger.view().live.schedules.values().cloned().collect();
        let mut schedules: Vec<_> = all.iter().map(|it| self.describe_schedule(it)).collect();
        schedules.sort_by_key(|it| it.created_at);
        build!(Schedules { schedules })
    }

    pub fn schedule(&self, reference: &str) -> Result<Schedule> {
        self.stored(reference).map(|it| self.describe_schedule(&it))
    }

    fn describe_schedule(&self, stored: &Stored) -> Schedule {
        let mut schedule = stored.schedule.clone();
        schedule.last_run_state =
            schedule.last_run.as_ref().and_then(|run| Some(self.record(run).ok()?.status.state));
        schedule.lacks_environment = self.lacks_environment(stored);
        schedule
    }

    fn lacks_environment(&self, stored: &Stored) -> bool {
        stored.needs_vault() && self.vault.get(stored.environment.as_ref()).is_none()
    }

    /// Blocks. A run that was queued at a reboot needs no more of a resume than its schedule does.
    pub(super) fn minimal_environment_of(&self, run: &Record) -> Option<Arc<Submitter>> {
        let stored = self.ledger.view().live.schedules.get(run.status.schedule.as_ref()?)?.clone();
        (stored.schedule.env_from == EnvFrom::Minimal).then(|| stored.minimal_environment().ok())?
    }

    fn stored(&self, reference: &str) -> Result<Stored> {
        let view = self.ledger.view();
        let all = || view.live.schedules.values();
        let found = all().find(|it| {
            it.schedule.id == reference || it.schedule.name.as_deref() == Some(reference)
        });
        found.map(|it| Stored::clone(it)).ok_or_else(|| {
            let names = all().flat_map(|it| it.schedule.name.iter().chain([&it.schedule.id]));
            let hint = suggest(reference, names.map(String::as_str))
                .unwrap_or("`cwctl schedule list` shows them.".to_owned());
            Error::new(ErrorKind::NotFound, format!("there is no schedule `{reference}`"), hint)
        })
    }

    fn commit_schedule(
        &self,
        writer: &mut Writer,
        kind: &str,
        event: Event,
        stored: Stored,
    ) -> Result<Schedule> {
        let described = self.describe_schedule(&stored);
        writer.commit(kind, &described.id, event, Change::Schedule(Arc::new(stored)))?;
        self.clock_alarm.notify_one();
        Ok(described)
    }

    pub async fn add_schedule(
        self: &Arc<Self>,
        call: AddSchedule,
        submitter: Submitter,
    ) -> Result<Schedule> {
        let id = format!("s-{}", random_letters(6));
        let schedule = build!(Schedule {
            id,
            owner: cwctl_agents::calling_session_id(&submitter.env),
            state: ScheduleState::Active,
            created_at: Timestamp::now()
        });
        self.amend(
            Stored { schedule, ..Stored::default() },
            call.applied_to(String::new()),
            submitter,
        )
        .await
    }

    pub async fn edit_schedule(
        self: &Arc<Self>,
        call: EditSchedule,
        submitter: Submitter,
    ) -> Result<Schedule> {
        self.amend(self.stored(&call.schedule)?, call, submitter).await
    }

    async fn amend(
        self: &Arc<Self>,
        before: Stored,
        call: EditSchedule,
        submitter: Submitter,
    ) -> Result<Schedule> {
        let (is_new, submitter) = (call.schedule.is_empty(), Arc::new(submitter));
        // Another edit changes no environment silently.
        let takes_environment = is_new
            || call.env_from.is_some()
            || call.env_file.is_some()
            || call.exec.is_some()
            || call.start.is_some();
        let amended = move |mut stored: Stored, submitter: &Submitter| {
            terms::apply(&mut stored, call.clone(), is_new, submitter)?;
            if takes_environment {
                stored.minimal = submitter.minimal();
            }
            Ok::<_, Error>(stored)
        };
        let draft = amended(before.clone(), &submitter)?;
        if takes_environment {
            // What would be refused at each fire is refused now.
            let (examined, environment) =
                self.examine_fire(&draft, Some(submitter.clone())).await?;
            require_program(&examined.request, &environment.unwrap_or(submitter.clone()))?;
        }
        self.write(move |this, writer| {
            // It may have fired meanwhile.
            let mut stored = if is_new {
                draft
            } else {
                amended(this.stored(&before.schedule.id)?, &submitter)?
            };
            this.require_room(&stored.schedule)?;
            if !stored.needs_vault() {
                stored.environment = None;
            } else if takes_environment || before.schedule.state == ScheduleState::Done {
                stored.environment = Some(this.vault.put(submitter).0);
            }
            this.commit_schedule(
                writer,
                if is_new { "schedule.added" } else { "schedule.edited" },
                Event::default(),
                stored,
            )
        })
        .await
    }

    fn require_room(&self, schedule: &Schedule) -> Result<()> {
        let view = self.ledger.view();
        let mut others =
            view.live.schedules.values().map(|it| &it.schedule).filter(|it| it.id != schedule.id);
        if others.clone().count() >= MOST_SCHEDULES {
            let problem = format!("there are {MOST_SCHEDULES} schedules already");
            return Err(Error::new(
                ErrorKind::Limit,
                problem,
                "Remove some. `cwctl prune` takes those that are done.",
            ));
        }
        match others.find(|it| it.name.is_some() && it.name == schedule.name) {
            Some(other) => Err(Error::new(
                ErrorKind::Exists,
                format!("the schedule {} has that name", other.id),
                "Edit that one, or choose another name.",
            )),
            None => Ok(()),
        }
    }

    pub async fn pause_schedule(self: &Arc<Self>, reference: String) -> Result<Schedule> {
        self.write(move |this, writer| {
            let mut stored = require_not_done(this.stored(&reference)?)?;
            (stored.schedule.state, stored.schedule.next_fire) = (ScheduleState::Paused, None);
            this.commit_schedule(writer, "schedule.paused", Event::default(), stored)
        })
        .await
    }

    pub async fn resume_schedule(
        self: &Arc<Self>,
        reference: String,
        submitter: Submitter,
    ) -> Result<Schedule> {
        self.write(move |this, writer| {
            let (mut stored, submitter) = (this.stored(&reference)?, Arc::new(submitter));
            let held = stored
                .schedule
                .last_run
                .clone()
                .filter(|run| this.record(run).is_ok_and(|it| it.lacks_environment));
            match held {
                Some(run) => drop(this.supply_environment(writer, &run, &submitter)?),
                None => stored = require_not_done(stored)?,
            }
            if this.lacks_environment(&stored) {
                stored.environment = Some(this.vault.put(submitter).0);
            }
            if stored.schedule.state == ScheduleState::Paused {
                stored.schedule.state = ScheduleState::Active;
                // A single time that passed in the pause is noted as missed.
                stored.schedule.next_fire =
                    stored.schedule.at.or(timing::next(&stored.schedule, Timestamp::now()));
            }
            this.commit_schedule(writer, "schedule.resumed", Event::default(), stored)
        })
        .await
    }

    /// Returns how many lacked an environment.
    pub(super) fn supply_schedules(
        &self,
        writer: &mut Writer,
        submitter: &Arc<Submitter>,
    ) -> Result<usize> {
        let mut all: Vec<_> = self.ledger.view().live.schedules.values().cloned().collect();
        all.retain(|it| self.lacks_environment(it));
        for stored in &all {
            let environment = Some(self.vault.put(submitter.clone()).0);
            self.commit_schedule(
                writer,
                "schedule.resumed",
                Event::default(),
                Stored { environment, ..Stored::clone(stored) },
            )?;
        }
        Ok(all.len())
    }

    pub async fn remove_schedule(self: &Arc<Self>, reference: String) -> Result<Schedule> {
        self.write(move |this, writer| {
            let mut schedule = this.stored(&reference)?.schedule;
            this.commit_removal(writer, &schedule.id)?;
            (schedule.state, schedule.next_fire) = (ScheduleState::Done, None);
            Ok(schedule)
        })
        .await
    }

    fn commit_removal(&self, writer: &mut Writer, id: &str) -> Result<()> {
        writer.commit(
            "schedule.removed",
            id,
            Event::default(),
            Change::ScheduleRemoved(id.to_owned()),
        )?;
        self.clock_alarm.notify_one();
        Ok(())
    }

    /// Blocks. Removes those that were done by `cutoff`.
    pub(super) fn prune_schedules(&self, cutoff: Timestamp) -> Result<()> {
        let mut writer = self.ledger.writer();
        let is_old = |it: &Schedule| {
            it.state == ScheduleState::Done
                && it.last_fire.as_ref().is_some_and(|fire| fire.due <= cutoff)
        };
        self.schedules()
            .schedules
            .iter()
            .filter(|it| is_old(it))
            .try_for_each(|it| self.commit_removal(&mut writer, &it.id))
    }
}

/// Nobody would be there to see each run fail.
fn require_program(request: &Request, submitter: &Submitter) -> Result<()> {
    let Work::Command(CommandRequest { command, .. }) = &request.work else { return Ok(()) };
    let program = &command[0];
    if program.contains('/') || process::on_path(&submitter.env, program).is_some() {
        return Ok(());
    }
    let hint = "Give its path. There is no shell unless you pass --shell.";
    Err(Error::new(ErrorKind::NotFound, format!("`{program}` is not on the schedule's PATH"), hint))
}

fn require_not_done(stored: Stored) -> Result<Stored> {
    let id = &stored.schedule.id;
    match stored.schedule.state {
        ScheduleState::Done => Err(Error::new(
            ErrorKind::WrongState,
            format!("the schedule {id} is done"),
            format!("Give it a new time with `cwctl schedule edit {id}`."),
        )),
        _ => Ok(stored),
    }
}
