//! Reads what a worker added to its own session.

use super::{
    Pi, edits,
    entry::{self, Entry},
    index::read_header,
};
use crate::{
    Edit, Observation, ReadSaved,
    json::decode,
    session::{lacks_inherited, unreadable},
};
use cwctl_protocol::{Environment, Error, Result, limits};
use cwctl_system::{input, lines::LineReader};
use memchr::memmem::Finder;
use std::path::{Path, PathBuf};

impl ReadSaved for Pi {
    /// A killed worker's session may end in a line that breaks off, which a fork skips.
    fn last_entry(&self, path: &Path) -> Result<Option<String>> {
        let mut lines =
            LineReader::new(input::open("the session", path)?, limits::SESSION_LINE_BYTES);
        let mut last = None;
        while let Some(line) = lines.next_line().map_err(|cause| unreadable(path, &cause))? {
            let text = decode(line.text);
            let entry = Entry::parse(&text).ok().filter(|entry| !entry.kind.is("session"));
            last = entry.and_then(|entry| entry.id.string()).or(last);
        }
        Ok(last)
    }

    fn read_saved(
        &self,
        path: &Path,
        inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()> {
        let Some(checkpoint_entry) = inherited else {
            return read_after(path, None, "", visit).map(drop);
        };
        // The inherited history may be huge, so at first only lines that might matter are parsed. That
        // misses an id that is spelt in an unusual way.
        let quoted_entry = serde_json::Value::from(checkpoint_entry).to_string();
        for marker in [&*quoted_entry, ""] {
            if read_after(path, inherited, marker, visit)? {
                return Ok(());
            }
        }
        Err(lacks_inherited(checkpoint_entry, path))
    }

    fn read_edits(
        &self,
        path: &Path,
        env: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()> {
        edits::read(path, env, visit)
    }
}

/// Whether the checkpoint's entry was among the lines that hold `marker`.
fn read_after(
    path: &Path,
    inherited: Option<&str>,
    marker: &str,
    visit: &mut dyn FnMut(Observation),
) -> Result<bool> {
    let failed = |cause| unreadable(path, &cause);
    let wrong = |problem: String| Error::invalid(problem, "").at(path.display());
    let mut lines = LineReader::new(input::open("the session", path)?, limits::SESSION_LINE_BYTES);
    let header = lines.next_line().map_err(failed)?.map_or(&[][..], |line| line.text);
    read_header(header, true).map_err(|error| error.at(path.display()))?;

    let markers = [Finder::new(marker), Finder::new("thinking_level_change")];
    let (mut is_inherited, mut level_setting) = (inherited.is_some(), "off".to_owned());
    while let Some(line) = lines.next_line().map_err(failed)? {
        if is_inherited && markers.iter().all(|marker| marker.find(line.text).is_none()) {
            continue;
        }
        let text = decode(line.text);
        let entry =
            Entry::parse(&text).map_err(|_| wrong(format!("line {} is damaged", line.number)))?;
        if entry.kind.is("thinking_level_change") {
            level_setting = entry.thinking_level.string().unwrap_or_default();
        }
        if is_inherited {
            is_inherited = entry.id.text().as_deref() != inherited;
            continue;
        }
        if entry.kind.is("compaction") {
            visit(Observation::Compacted);
        }
        let observation = match entry.message() {
            Some(message) if message.role.is("user") => Some(Observation::Prompted(message.text())),
            Some(message) => message.observation(),
            None => entry::usage(entry.usage).map(Observation::Spent),
        };
        match observation {
            // Older builds record no level on the message.
            Some(Observation::Reply(mut reply)) if reply.author.thinking.is_none() => {
                reply.author.thinking = Some(level_setting.clone());
                reply.author.thinking_is_inferred = true;
                visit(Observation::Reply(reply));
            }
            Some(observation) => visit(observation),
            None => {}
        }
    }
    Ok(!is_inherited)
}
