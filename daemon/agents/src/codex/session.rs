//! Lists a thread's turns, cuts its history after one, and follows one that is under way.

use super::{
    Codex,
    history::{History, event},
    turn,
    walk::{Found, Walk, Wanted},
};
use crate::{
    Cut, FollowTurn, OpenTurn, Planning, ProviderError, ReadTurns, ReplyEnd, TurnCursor,
    TurnProgress, Turns,
    cut::Source,
    json::Object,
    session::{self, Torn},
};
use cwctl_protocol::{Result, text::excerpt};
use cwctl_system::eager::Eager;
use std::path::Path;

/// Walks the whole thread. Also returns what is torn, and where the last line ends.
fn scan<'a>(history: &History, wanted: Wanted<'a>) -> Result<(Walk<'a>, Torn, u64)> {
    let mut walk = Walk::new(wanted);
    let (torn, offset) = history.read(|span, _, line| {
        walk.visit(span, line);
        Ok(())
    })?;
    Ok((walk, torn, offset))
}

impl ReadTurns for Codex {
    fn planning(&self, path: &Path) -> Result<Planning> {
        let (walk, ..) = scan(&History::open(path)?, Wanted::None)?;
        Ok(walk.finish().1)
    }

    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let history = History::open(path)?;
        let (walk, torn, _) = scan(&history, Wanted::Matching(wanted))?;
        let (mut turns, (found, _)) = (Turns::new(history.header(), &torn), walk.finish());
        for found in found.into_iter().filter(|found| found.is_match) {
            turns.add(found.turn, limit);
        }
        Ok(turns)
    }

    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let (history, mut walk) = (History::open(path)?, Walk::new(Wanted::Turn(entry)));
        let mut copy = history.copy_to(out)?;
        let (source, (torn, _)) = Source::open(path, |own| {
            history.read_from(own, |span, text, line| {
                if walk.has_ended(entry) {
                    return Ok(());
                }
                walk.visit(span, line);
                copy.add(text, line)
            })
        })?;
        torn.require_whole(path)?;
        let (mut found, planning) = walk.finish();
        let ids = found.iter().map(|found| &*found.turn.id);
        let at = ids
            .clone()
            .position(|id| id == entry)
            .ok_or_else(|| session::no_such_entry(ids, entry, path))?;
        let Found { turn, end, line, .. } = found.swap_remove(at);
        if !turn.complete {
            let reason = end.map_or("it has not ended".to_owned(), |ending| ending.fault());
            return Err(session::not_completed(entry, line, &reason));
        }
        source.finish(history.header(), turn, planning, copy.lines, &torn)
    }
}

impl FollowTurn for Codex {
    fn open_turn(&self, path: &Path) -> Result<OpenTurn> {
        let history = History::open(path)?;
        let (walk, _, offset) = scan(&history, Wanted::None)?;
        match walk.finish().0.pop() {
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
            let line = Object::parse(line)?;
            let event = event(&line)?;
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
