//! A group, as text for people.

use super::{field, run};
use crate::cli::output::{BAD, GOOD, Output, STRONG, Span};
use cwctl_protocol::{group::Group, workflow::is_job_id};

pub fn has_failed(group: &Group) -> bool {
    group.complete && (group.ended_badly > 0 || group.size > Some(group.members))
}

pub fn state(group: &Group) -> Span {
    match group.complete {
        // Its board or handoff may start more runs.
        true if is_job_id(&group.name) => Span::plain("no run is going"),
        true => Span::styled("complete", if has_failed(group) { BAD } else { GOOD }),
        false => Span::plain("open"),
    }
}

/// Such as `2 failed, 1 running, 3 to come`.
pub fn members(group: &Group) -> String {
    let to_come = group.size.unwrap_or(0).saturating_sub(group.members);
    let states = group.states.iter().map(|(state, members)| format!("{members} {state}"));
    let parts: Vec<_> = states
        .chain((to_come > 0).then(|| {
            format!("{to_come} {}", if group.complete { "never came" } else { "to come" })
        }))
        .collect();
    if parts.is_empty() { "no member yet".to_owned() } else { parts.join(", ") }
}

pub fn summary(out: Output, group: &Group) {
    let name = Span::styled(format!("group {}  ", group.name), STRONG);
    out.spans(&[name, state(group), Span::plain(format!("  {}", members(group)))]);
    run::spent(&group.usage).into_iter().for_each(|spent| field(out, "used", spent));
    group.budget.iter().for_each(|budget| field(out, "budget", budget.describe(&group.usage)));
}
