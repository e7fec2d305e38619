//! Reads what a session's replies were, and what its file tools did.

use super::{
    Claude,
    command::OFF,
    reply::{self, Blocks, Cost},
};
use crate::{
    Author, Edit, Observation, ReadSaved,
    json::Object,
    session::{lacks_inherited, read_objects},
};
use cwctl_protocol::{Environment, Result};
use cwctl_system::input;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

fn each_line(path: &Path, mut visit: impl FnMut(&Object)) -> Result<()> {
    read_objects(input::open("the session", path)?, path, &[], |_, _, line| {
        visit(line);
        Ok(())
    })
    .map(drop)
}

impl ReadSaved for Claude {
    fn last_entry(&self, path: &Path) -> Result<Option<String>> {
        let mut last = None;
        each_line(path, |line| last = line.get("uuid").string().or(last.take())).map(|()| last)
    }

    fn read_saved(
        &self,
        path: &Path,
        mut inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()> {
        let (mut open, mut cost) = (None::<(Blocks, Author)>, Cost::default());
        let observation = |(blocks, asked): (Blocks, Author)| blocks.observation(&asked);
        each_line(path, |line| match &*line.kind() {
            _ if inherited.is_some() => drop(inherited.take_if(|id| line.get("uuid").is(id))),
            "cost-state" => {
                cost.rise_to(line.get("totalCostUSD")).into_iter().for_each(&mut *visit)
            }
            "assistant" if reply::is_in_conversation(line) => {
                let id = line.get("message").get("id");
                open.take_if(|(blocks, _)| !id.is(&blocks.id))
                    .and_then(observation)
                    .into_iter()
                    .for_each(&mut *visit);
                open.get_or_insert_with(|| (Blocks::default(), asked(line))).0.add(line);
            }
            "user" if reply::is_in_conversation(line) && reply::results(line).is_empty() => {
                open.take().and_then(observation).into_iter().for_each(&mut *visit);
                let is_own_note = line.get("isMeta").is_true()
                    || line.get("isCompactSummary").is_true()
                    || reply::is_interruption(line);
                if !is_own_note {
                    visit(Observation::Prompted(line.get("message").get("content").prose()));
                }
            }
            _ if line.get("subtype").is("compact_boundary") => {
                open.take()
                    .and_then(observation)
                    .into_iter()
                    .chain([Observation::Compacted])
                    .for_each(&mut *visit);
            }
            _ => {}
        })?;
        open.and_then(observation).into_iter().for_each(visit);
        inherited.map_or(Ok(()), |entry| Err(lacks_inherited(entry, path)))
    }

    fn read_edits(
        &self,
        path: &Path,
        _: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()> {
        let mut unanswered = HashMap::new();
        each_line(path, |line| {
            for call in reply::calls(line) {
                let input = call.get("input").object();
                let edits = match &*call.get("name").words() {
                    "Write" => vec![Edit::Write(input.get("content").words())],
                    "Edit" => vec![replacement(&input)],
                    "MultiEdit" => input.get("edits").objects().iter().map(replacement).collect(),
                    _ => continue,
                };
                let file = Path::new(&line.get("cwd").words()).join(input.get("file_path").words());
                unanswered.insert(call.get("id").words(), (file, edits));
            }
            for result in reply::results(line) {
                let answered = unanswered.remove(&result.get("tool_use_id").words());
                if let Some((file, edits)) = answered.filter(|_| !result.get("is_error").is_true())
                {
                    edits.into_iter().for_each(|edit| visit(file.clone(), edit));
                }
            }
        })
    }
}

/// Older builds record neither the model that was asked for nor the level.
fn asked(entry: &Object) -> Author {
    let requested = entry.get("requestedModel").string();
    Author {
        thinking: entry.get("effort").string().or(requested.as_ref().map(|_| OFF.to_owned())),
        model: requested.unwrap_or_else(|| entry.get("message").get("model").words()),
        ..Author::default()
    }
}

fn replacement(input: &Object) -> Edit {
    match (input.get("old_string").words(), input.get("new_string").words()) {
        (old, new) if old.is_empty() => Edit::Write(new),
        (old, new) if input.get("replace_all").is_true() => Edit::ReplaceAll(old, new),
        pair => Edit::Replace(vec![pair]),
    }
}
