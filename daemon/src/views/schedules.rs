//! Schedules, as the API gives them.

use super::View;
use cwctl_core::schedule::StoredSchedule;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    input::suggest,
    schedule::{Schedule, Schedules},
};
use std::sync::Arc;

pub fn list_schedules(view: &View) -> Schedules {
    let mut schedules =
        Vec::from_iter(view.schedules.values().map(|stored| describe_schedule(view, stored)));
    schedules.sort_by_key(|schedule| schedule.created_at);
    build!(Schedules { schedules })
}

pub fn describe_schedule(view: &View, stored: &StoredSchedule) -> Schedule {
    let mut schedule = stored.schedule.clone();
    schedule.last_run_state =
        schedule.last_run.as_ref().and_then(|id| Some(view.run(id).ok()?.status.state));
    schedule.lacks_environment = stored.lacks_environment();
    schedule
}

/// By its id or its name.
pub fn find_schedule(view: &View, reference: &str) -> Result<Arc<StoredSchedule>> {
    let names = |stored: &StoredSchedule| {
        Vec::from_iter(stored.schedule.name.iter().chain([&stored.schedule.id]).cloned())
    };
    let found =
        view.schedules.values().find(|stored| names(stored).iter().any(|name| name == reference));
    found.cloned().ok_or_else(|| {
        let known = Vec::from_iter(view.schedules.values().flat_map(|stored| names(stored)));
        let hint = suggest(reference, known.iter().map(String::as_str));
        let hint = hint.unwrap_or("`cwctl schedule list` shows them.".to_owned());
        Error::new(ErrorKind::NotFound, format!("there is no schedule `{reference}`"), hint)
    })
}

pub fn schedule_status(view: &View, reference: &str) -> Result<Schedule> {
    find_schedule(view, reference).map(|stored| describe_schedule(view, &stored))
}
