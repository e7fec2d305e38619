//! What callers have been told of each record, and so what no crash may take back. Progress is left out.

use cwctl_core::{Key, Record, State};
use cwctl_store::Archive;
use std::collections::BTreeMap;

/// The key None stands for all that is never archived.
pub type Facts = BTreeMap<Option<Key>, String>;

pub fn of_record(record: &Record) -> (Option<Key>, String) {
    let (key, fact) = match record {
        Record::Run(run) => {
            let status = &run.status;
            let holds =
                (&run.lease, &run.wants_lease, &run.slot, run.is_held(), run.end_hook_is_due);
            let told = (
                &status.id,
                status.seq,
                status.state,
                &status.retried_by,
                status.integration.is_some(),
            );
            (
                Key::Run(run.number()),
                format!("{:?}", (told, holds, run.stop_requested, status.messages.len())),
            )
        }
        Record::Group(name, group) => {
            let members = &group.members;
            (
                Key::Group(name.clone()),
                format!(
                    "{:?}",
                    (&group.terms, members.runs.len(), &members.going, members.spent.total_tokens)
                ),
            )
        }
        Record::Job(job) => {
            // Those of an archived job are looked up afresh.
            let attempts = job.attempts.values().filter(|_| !job.is_closed);
            let attempts = Vec::from_iter(
                attempts.map(|attempt| (&attempt.run, attempt.number, attempt.state, attempt.seq)),
            );
            let asked = (job.control, job.resumed_seq, job.policy.attempts);
            (
                Key::Job(job.id.clone()),
                format!("{:?}", (asked, &job.announced, job.changed_at, job.is_closed, attempts)),
            )
        }
    };
    (Some(key), fact)
}

/// `archived` has the facts of the records that have left the state.
pub fn of_state(state: &State, archived: &Facts) -> Facts {
    let runs = state.runs.values().cloned().map(Record::Run);
    let groups =
        state.groups.iter().map(|(name, group)| Record::Group(name.clone(), group.clone()));
    let records = runs.chain(groups).chain(state.jobs.values().cloned().map(Record::Job));
    let schedules = state.schedules.values().map(|stored| &stored.schedule);
    let schedules = Vec::from_iter(
        schedules
            .map(|schedule| (&schedule.id, schedule.state, schedule.next_fire, schedule.fired)),
    );
    let pending = Vec::from_iter(state.pending_checkpoints.keys());
    let mut facts = archived.clone();
    facts.extend(records.map(|record| of_record(&record)));
    facts.insert(
        None,
        format!("{:?}", (state.last_run, &state.limits, &state.inboxes, schedules, pending)),
    );
    facts
}

/// The facts as a new daemon finds them. Those that are `expected` are also looked for in the archive.
pub fn found(state: &State, archive: &Archive, expected: &Facts) -> Facts {
    let keys = expected.keys().flatten().filter(|key| state.record(key).is_none());
    let archived =
        keys.filter_map(|key| archive.find(state, key).ok()?).map(|record| of_record(&record));
    of_state(state, &archived.collect())
}

/// None if the two agree.
pub fn difference(expected: &Facts, found: &Facts) -> Option<String> {
    let key =
        expected.keys().chain(found.keys()).find(|key| expected.get(key) != found.get(key))?;
    Some(format!("{key:?}\n  was {:?}\n  is  {:?}", expected.get(key), found.get(key)))
}
