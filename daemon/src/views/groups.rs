//! Groups, as the API gives them.

use super::{Reader, View};
use cwctl_core::{group::Group, run::Run};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    group::{self, Groups},
    input::suggest,
    limits,
};
use std::{cmp::Reverse, sync::Arc};

/// Blocks.
pub fn find_group(view: &View, name: &str) -> Result<Arc<Group>> {
    view.find_group(name)?.ok_or_else(|| {
        let hint = suggest(name, view.all_groups().keys().map(String::as_str));
        let hint = hint
            .unwrap_or("A run joins one with --group. `cwctl group list` shows them.".to_owned());
        Error::new(ErrorKind::NotFound, format!("there is no group `{name}`"), hint)
    })
}

/// Blocks. The latest attempts that are still on record.
pub fn latest_members(view: &View, group: &Group) -> Vec<Arc<Run>> {
    let runs = group.members.runs.iter().filter_map(|id| view.numbered_run(id.number()));
    runs.filter(|run| run.status.retried_by.is_none()).collect()
}

pub fn describe_group(name: &str, group: &Group, members: &[Arc<Run>]) -> group::Group {
    let mut described = build!(group::Group {
        name: name.to_owned(),
        complete: group.is_complete(),
        members: members.len(),
        size: group.terms.size,
        budget: group.terms.budget,
        usage: group.members.spent.clone(),
    });
    for status in members.iter().map(|member| &member.status) {
        *described.states.entry(status.state.to_string()).or_default() += 1;
        described.ended_badly += usize::from(status.state.ended_badly());
        if group.members.going.contains(&status.id.number()) {
            described.usage += &status.usage;
        }
    }
    described
}

pub async fn group_status(reader: &Reader, name: String) -> Result<group::Group> {
    let describe = move |view: &View| {
        find_group(view, &name)
            .map(|group| describe_group(&name, &group, &latest_members(view, &group)))
    };
    reader.blocking(describe).await
}

/// Blocks.
pub fn list_groups(view: &View) -> Groups {
    let mut groups = Vec::from_iter(view.all_groups());
    groups.sort_by_key(|(_, group)| {
        Reverse(group.members.runs.last().map_or(u64::MAX, RunId::number))
    });
    let newest = groups.iter().take(limits::PAGE_ITEMS);
    build!(Groups {
        groups: newest
            .map(|(name, group)| describe_group(name, group, &latest_members(view, group)))
            .collect()
    })
}
