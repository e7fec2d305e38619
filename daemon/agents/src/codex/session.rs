//! Lists a thread's turns, cuts its history after one, and follows one that is under way.

use super::{
    Codex,
    history::{History, event},
    turn::{self, Said},
};
use crate::{
    Cut, Fate, FollowTurn, LastReply, OpenTurn, Planning, Proposal, ProviderError, ReadTurns,
    ReplyEnd, TurnCursor, TurnProgress, Turns,
    cut::Source,
    json::Object,
    session::{self, Torn},
};
use cwctl_protocol::{Result, build, session::Turn, text::excerpt};
use cwctl_system::eager::Eager;
use std::{io, path::Path};

struct Found {
    turn: Turn,
    /// None if it is under way, or Codex died in it.
    end: Option<ReplyEnd>,
    line: u32,
    is_wanted: bool,
}

/// All turns, what is torn, and where the last line ends.
fn scan(history: &History, wanted: &dyn Fn(&str) -> bool) -> Result<(Vec<Found>, Torn, u64)> {
    let (mut found, mut said) = (Vec::<Found>::new(), Said::default());
    let (torn, offset) = history.read(|span, _, line| {
        let Some(event) = event(line) else { return Ok(()) };
        let (id, timestamp) = (event.get("turn_id").words(), line.get("timestamp").time());
        if event.kind() == "task_started" {
            let turn =
                build!(Turn { id: id.clone(), timestamp, preview: "[not ended]".to_owned() });
            found.push(Found { turn, end: None, line: span.line, is_wanted: wanted("") });
            said = Said::default();
        }
        let Some(open) =
            found.last_mut().filter(|found| found.turn.id == id && found.end.is_none())
        else {
            return Ok(());
        };
        said.add(&event.get("item").object());
        if let Some(end) = turn::ending(&event) {
            let (text, turn) = (said.answer(), &mut open.turn);
            turn.complete = end == ReplyEnd::Complete && !text.trim().is_empty();
            (turn.timestamp, turn.preview) = (timestamp, session::preview(&text, &end, &[]));
            turn.proposal = turn.complete && said.has_plan();
            (open.end, open.line, open.is_wanted) = (Some(end), span.line, wanted(&text));
        }
        Ok(())
    })?;
    Ok((found, torn, offset))
}

/// Through the turn `last`, or of all turns. Codex keeps no record of a plan being turned down.
fn planning(history: &History, found: &[Found], last: Option<&str>) -> Result<Planning> {
    let (mut planning, mut said) = (Planning::default(), Said::default());
    let (mut prompts_since_proposal, mut is_report, mut is_over) = (0, false, false);
    let mut turns = found.iter().map(|found| &found.turn);
    let mut open = None;
    let mut prompt = String::new();
    history.read(|_, _, line| {
        let Some(event) = event(line).filter(|_| !is_over) else { return Ok(()) };
        if event.kind() == "task_started" {
            open = turns.next();
            said = Said::default();
            prompts_since_proposal += 1;
            is_report = false;
        }
        let item = event.get("item").object();
        said.add(&item);
        if item.kind() == "UserMessage" {
            prompt = item.get("content").prose();
            planning.note_words(&prompt);
        }
        if item.kind() == "FileChange" && item.get("status").is("completed") {
            for (file, _) in item.get("changes").object().iter() {
                is_report |= planning.note_edit(file);
            }
        }
        let ended = open
            .take_if(|open| turn::ending(&event).is_some() && event.get("turn_id").is(&open.id));
        let Some(turn) = ended.filter(|turn| turn.complete).cloned() else { return Ok(()) };
        let text = said.answer().to_owned();
        is_over = last == Some(&turn.id);
        if turn.proposal {
            let (fate, said_after) = (Fate::Open, Vec::new());
            planning.add_proposal(Proposal { turn, text, is_edited: false, fate, said_after });
            prompts_since_proposal = 0;
        } else {
            let prompt = std::mem::take(&mut prompt);
            planning.add_reply(LastReply { turn, text, prompt, prompts_since_proposal, is_report });
        }
        Ok(())
    })?;
    Ok(planning)
}

impl ReadTurns for Codex {
    fn planning(&self, path: &Path) -> Result<Planning> {
        let history = History::open(path)?;
        planning(&history, &scan(&history, &|_| true)?.0, None)
    }

    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let history = History::open(path)?;
        let (found, torn, _) = scan(&history, wanted)?;
        let mut turns = Turns::new(history.header(), &torn);
        found
            .into_iter()
            .filter(|found| found.is_wanted)
            .for_each(|found| turns.add(found.turn, limit));
        Ok(turns)
    }

    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let failed = |cause| session::unreadable(path, &cause);
        let (source, _) =
            Source::open(path, |reader| io::copy(reader, &mut io::sink()).map_err(failed))?;
        let history = History::open(path)?;
        let (mut found, torn, _) = scan(&history, &|_| true)?;
        torn.require_whole(path)?;
        let ids = found.iter().map(|found| &*found.turn.id);
        let at = ids
            .clone()
            .position(|id| id == entry)
            .ok_or_else(|| session::no_such_entry(ids, entry, path))?;
        let planning = planning(&history, &found, Some(entry))?;
        let Found { turn, end, line, .. } = found.swap_remove(at);
        if !turn.complete {
            return Err(session::not_completed(
                entry,
                line,
                &end.map_or("it has not ended".to_owned(), |ending| ending.fault()),
            ));
        }
        let entries = history.write(Some(entry), out)?;
        source.finish(history.header(), turn, planning, entries, &torn)
    }
}

impl FollowTurn for Codex {
    fn open_turn(&self, path: &Path) -> Result<OpenTurn> {
        let history = History::open(path)?;
        let (mut found, _, offset) = scan(&history, &|_| true)?;
        match found.pop() {
            Some(Found { turn, end: None, .. }) => Ok(OpenTurn {
                header: history.header(),
                cursor: TurnCursor { offset, entry: turn.id, ..TurnCursor::default() },
            }),
            last => Err(session::no_open_turn(
                path,
                last.as_ref().filter(|last| last.turn.complete).map(|last| &*last.turn.id),
            )),
        }
    }

    fn follow_turn(&self, path: &Path, cursor: &mut TurnCursor) -> Result<TurnProgress> {
        cursor.follow(path, |cursor, line| {
            let event = event(&Object::parse(line)?)?;
            let abandoned = |cause| Some(TurnProgress::Abandoned(cause));
            if !event.get("turn_id").is(&cursor.entry) {
                return abandoned("a new turn began first".to_owned())
                    .filter(|_| event.kind() == "task_started");
            }
            match turn::ending(&event)? {
                ReplyEnd::Complete => Some(TurnProgress::Completed { entry: cursor.entry.clone() }),
                ReplyEnd::Error(ProviderError { said, .. }) => {
                    abandoned(format!("the provider failed: {}", excerpt(&said, 300)))
                }
                other => abandoned(other.fault()),
            }
        })
    }
}
