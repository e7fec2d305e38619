//! Follows a turn that is still under way.
//!
//! Claude Code writes its entries a moment late, but notes a tool call before it makes it. The
//! cursor's `entry` is such a call, for as long as the entry that has it is still to come.

use super::{
    Claude,
    index::note_header,
    reply::{self, Blocks},
};
use crate::{
    FollowTurn, OpenTurn, ProviderError, ReplyEnd, SessionHeader, TurnCursor, TurnProgress,
    json::Object,
    session::{Span, no_open_turn, read_objects},
};
use cwctl_protocol::{Result, text::excerpt};
use cwctl_system::input;
use std::{collections::HashSet, path::Path};

impl FollowTurn for Claude {
    fn open_turn(&self, path: &Path) -> Result<OpenTurn> {
        let (mut header, mut cursor) = (SessionHeader::default(), TurnCursor::default());
        let (mut latest, mut calls) = (None, HashSet::new());
        read_objects(input::open("the session", path)?, path, reply::BULK, |read, _, line| {
            cursor.offset = Span::of(read).end();
            if line.kind() == "call-started" {
                cursor.entry = line.get("toolUseId").words();
            } else if reply::is_in_conversation(line) && line.has("message") {
                calls.extend(reply::calls(line).iter().map(|call| call.get("id").words()));
                latest = Some(ending(line));
            }
            note_header(&mut header, line)
        })?;
        if calls.contains(&cursor.entry) {
            cursor.entry.clear();
        }
        // In a first turn, not even its prompt may have been written.
        cursor.open_calls = u16::from(latest.is_none() && cursor.entry.is_empty());
        match latest.filter(|_| cursor.entry.is_empty()) {
            Some(Some(TurnProgress::Completed { entry })) => Err(no_open_turn(path, Some(&entry))),
            Some(Some(_)) => Err(no_open_turn(path, None)),
            _ => Ok(OpenTurn { header, cursor }),
        }
    }

    fn follow_turn(&self, path: &Path, cursor: &mut TurnCursor) -> Result<TurnProgress> {
        // The last block of the answer so far, and the answer's id. Its blocks are written together.
        let mut answer: Option<(String, String)> = None;
        let progress = cursor.follow(path, |cursor, line| {
            let line = Object::parse(line)
                .filter(|line| reply::is_in_conversation(line) && line.has("message"))?;
            let message = line.get("message").get("id").words();
            if !cursor.entry.is_empty() {
                reply::calls(&line)
                    .iter()
                    .any(|call| call.get("id").is(&cursor.entry))
                    .then(|| cursor.entry.clear());
                return None;
            }
            match (&mut answer, ending(&line)) {
                (Some((entry, id)), _) if *id == message => *entry = line.get("uuid").words(),
                (Some(_), _) => return Some(TurnProgress::UnderWay),
                (None, Some(TurnProgress::Completed { entry })) => answer = Some((entry, message)),
                (None, _) if is_prompt(&line) && cursor.open_calls > 0 => cursor.open_calls = 0,
                (None, _) if is_prompt(&line) => {
                    return Some(TurnProgress::Abandoned("a new prompt came first".to_owned()));
                }
                (None, ending) => return ending,
            }
            None
        })?;
        Ok(answer.map_or(progress, |(entry, _)| TurnProgress::Completed { entry }))
    }
}

/// One that comes in the middle of a turn is an attachment, and no entry of the user's.
fn is_prompt(line: &Object) -> bool {
    line.kind() == "user" && line.has("promptSource") && !line.get("isMeta").is_true()
}

/// Some if this entry ends its turn. After an empty reply or one that was cut short, Claude Code
/// asks again by itself.
fn ending(line: &Object) -> Option<TurnProgress> {
    if line.kind() == "user" {
        return reply::is_interruption(line)
            .then(|| TurnProgress::Abandoned("it was interrupted".to_owned()));
    }
    let mut reply = Blocks::default();
    reply.add(line);
    match reply.end() {
        ReplyEnd::Error(ProviderError { said, .. }) => {
            Some(TurnProgress::Abandoned(format!("the provider failed: {}", excerpt(&said, 300))))
        }
        _ => reply.is_answer().then(|| TurnProgress::Completed { entry: line.get("uuid").words() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn reply(uuid: &str, message: &str, block: Value) -> String {
        let message = json!({"id": message, "model": "claude-x", "stop_reason": "end_turn", "content": [block]});
        format!(
            "{}\n",
            json!({"type": "assistant", "uuid": uuid, "version": "2.1.0", "message": message})
        )
    }

    #[test]
    fn a_first_prompt_that_is_written_late_is_the_turns_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut cursor = Claude.open_turn(file.path()).unwrap().cursor;
        let prompt = format!(
            "{}\n",
            json!({"type": "user", "uuid": "u", "promptSource": "typed", "message": {}})
        );
        std::fs::write(&file, &prompt).unwrap();
        assert_eq!(Claude.follow_turn(file.path(), &mut cursor).unwrap(), TurnProgress::UnderWay);
        std::fs::write(&file, prompt.repeat(2)).unwrap();
        assert!(matches!(
            Claude.follow_turn(file.path(), &mut cursor).unwrap(),
            TurnProgress::Abandoned(_)
        ));
    }

    #[test]
    fn an_earlier_answer_that_is_written_late_does_not_end_the_turn() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let append =
            |text: &str| std::io::Write::write_all(&mut file.as_file(), text.as_bytes()).unwrap();
        let text = || json!({"type": "text", "text": "Done."});
        append(&reply("first", "m1", text()));
        assert!(Claude.open_turn(file.path()).is_err());
        append("{\"type\":\"call-started\",\"toolUseId\":\"call\"}\n");
        let mut cursor = Claude.open_turn(file.path()).unwrap().cursor;
        append(
            &(reply("late", "m2", text())
                + &reply("calls", "m3", json!({"type": "tool_use", "id": "call"}))),
        );
        assert_eq!(Claude.follow_turn(file.path(), &mut cursor).unwrap(), TurnProgress::UnderWay);
        append(
            &(reply("begins", "m4", text())
                + &reply("ends", "m4", text())
                + &reply("next", "m5", text())),
        );
        assert_eq!(
            Claude.follow_turn(file.path(), &mut cursor).unwrap(),
            TurnProgress::Completed { entry: "ends".into() }
        );
    }
}
