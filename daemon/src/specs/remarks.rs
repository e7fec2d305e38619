//! Gathers all that the user has said of a task, so that each later attempt hears it. All of it blocks.

use cwctl_core::run::Run;
use cwctl_keeper::{
    folder::StateDir,
    mailbox::StoredMessage,
    spec::{Remark, RunSpec},
};
use cwctl_protocol::Result;
use cwctl_system::{files, root::Root};
use jiff::Timestamp;
use std::fs;

pub fn now(heading: &str, text: String) -> Remark {
    Remark { time: Timestamp::now(), heading: heading.to_owned(), text }
}

pub fn of_message(StoredMessage { text, time, answer, .. }: StoredMessage) -> Remark {
    let (heading, text) = match answer {
        Some(answer) => ("The user's answer to a worker", format!("{}\n{text}", answer.describe())),
        None => ("A message from the parent", text),
    };
    Remark { time, heading: heading.to_owned(), text }
}

/// Those that the attempt `last` was given, and those that were made to it, in order.
pub fn up_to(root: &Root, last: &Run, spec: &RunSpec) -> Result<Vec<Remark>> {
    if spec.fork().is_none() {
        return Ok(Vec::new());
    }
    let folder = StateDir::of(root, last.id());
    let mut own = Vec::new();
    for id in 1..=last.status.messages.last().map_or(0, |message| message.id) {
        own.push(of_message(files::read_json(&folder.message(id))?));
    }
    for exchange in fs::read_dir(folder.exchanges()).into_iter().flatten().flatten() {
        if exchange.path().extension().is_some_and(|extension| extension == "json") {
            own.push(files::read_json(&exchange.path())?);
        }
    }
    for verdict in last.earlier_verdicts.iter().chain(&last.status.verdict) {
        let heading = "The reviewer's note".to_owned();
        own.extend(verdict.note.clone().map(|text| Remark { time: verdict.time, heading, text }));
    }
    own.sort_by_key(|remark| remark.time);
    own.retain(|remark| !remark.text.trim().is_empty());
    let earlier = spec.retry.iter().flat_map(|retry| retry.remarks.clone());
    Ok(earlier.chain(own).collect())
}
