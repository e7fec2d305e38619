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
    session::{self, Span, Torn},
};
use cwctl_protocol::{Result, build, session::Turn, text::excerpt};
use cwctl_system::eager::Eager;
use std::path::Path;

struct Found {
    turn: Turn,
    /// None if it is under way, or Codex died in it.
    end: Option<ReplyEnd>,
    line: u32,
    is_wanted: bool,
}

/// Goes through a thread's events once. Codex keeps no record of a plan being turned down.
#[derive(Default)]
struct Walk {
    found: Vec<Found>,
    planning: Planning,
    said: Said,
    prompt: String,
    prompts_since_proposal: usize,
    is_report: bool,
}

impl Walk {
    fn visit(&mut self, span: Span, line: &Object, wanted: &dyn Fn(&str) -> bool) {
        let Some(event) = event(line) else { return };
        let (id, timestamp) = (event.get("turn_id").words(), line.get("timestamp").time());
        if event.kind() == "task_started" {
            let turn =
                build!(Turn { id: id.clone(), timestamp, preview: "[not ended]".to_owned() });
            self.found.push(Found { turn, end: None, line: span.line, is_wanted: wanted("") });
            self.said = Said::default();
            self.prompts_since_proposal += 1;
            self.is_report = false;
        }
        let item = event.get("item").object();
        if item.kind() == "UserMessage" {
            self.prompt = item.get("content").prose();
            self.planning.note_words(&self.prompt);
        }
        if item.kind() == "FileChange" && item.get("status").is("completed") {
            for (file, _) in item.get("changes").object().iter() {
                self.is_report |= self.planning.note_edit(file);
            }
        }
        let Some(open) =
            self.found.last_mut().filter(|open| open.turn.id == id && open.end.is_none())
        else {
            return;
        };
        self.said.add(&item);
        let Some(end) = turn::ending(&event) else { return };
        let (text, turn) = (self.said.answer(), &mut open.turn);
        turn.complete = end == ReplyEnd::Complete && !text.trim().is_empty();
        turn.timestamp = timestamp;
        turn.preview = session::preview(&text, &end, &[]);
        turn.proposal = turn.complete && self.said.has_plan();
        let turn = turn.clone();
        (open.end, open.line, open.is_wanted) = (Some(end), span.line, wanted(&text));
        if turn.proposal {
            let (fate, said_after) = (Fate::Open, Vec::new());
            self.planning.add_proposal(Proposal { turn, text, is_edited: false, fate, said_after });
            self.prompts_since_proposal = 0;
        } else if turn.complete {
            let Self { prompts_since_proposal, is_report, .. } = *self;
            let prompt = std::mem::take(&mut self.prompt);
            self.planning.add_reply(LastReply {
                turn,
                text,
                prompt,
                prompts_since_proposal,
                is_report,
            });
        }
    }

    fn has_ended(&self, turn: &str) -> bool {
        self.found.last().is_some_and(|last| last.turn.id == turn && last.end.is_some())
    }
}

/// The whole thread, what is torn, and where the last line ends.
fn scan(history: &History, wanted: &dyn Fn(&str) -> bool) -> Result<(Walk, Torn, u64)> {
    let mut walk = Walk::default();
    let (torn, offset) = history.read(|span, _, line| {
        walk.visit(span, line, wanted);
        Ok(())
    })?;
    Ok((walk, torn, offset))
}

impl ReadTurns for Codex {
    fn planning(&self, path: &Path) -> Result<Planning> {
        Ok(scan(&History::open(path)?, &|_| true)?.0.planning)
    }

    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let history = History::open(path)?;
        let (walk, torn, _) = scan(&history, wanted)?;
        let mut turns = Turns::new(history.header(), &torn);
        walk.found
            .into_iter()
            .filter(|found| found.is_wanted)
            .for_each(|found| turns.add(found.turn, limit));
        Ok(turns)
    }

    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let (history, mut walk) = (History::open(path)?, Walk::default());
        let mut copy = history.copy_to(out)?;
        let (source, (torn, _)) = Source::open(path, |own| {
            history.read_from(own, |span, text, line| {
                if walk.has_ended(entry) {
                    return Ok(());
                }
                walk.visit(span, line, &|_| true);
                copy.add(text, line)
            })
        })?;
        torn.require_whole(path)?;
        let ids = walk.found.iter().map(|found| &*found.turn.id);
        let at = ids
            .clone()
            .position(|id| id == entry)
            .ok_or_else(|| session::no_such_entry(ids, entry, path))?;
        let Found { turn, end, line, .. } = walk.found.swap_remove(at);
        if !turn.complete {
            let reason = end.map_or("it has not ended".to_owned(), |ending| ending.fault());
            return Err(session::not_completed(entry, line, &reason));
        }
        source.finish(history.header(), turn, walk.planning, copy.lines, &torn)
    }
}

impl FollowTurn for Codex {
    fn open_turn(&self, path: &Path) -> Result<OpenTurn> {
        let history = History::open(path)?;
        let (mut walk, _, offset) = scan(&history, &|_| true)?;
        match walk.found.pop() {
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
