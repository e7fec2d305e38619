//! Follows a turn that is still under way, as Pi appends to its session.

use super::{
    entry::{Entry, Part, decode},
    index::{Index, unreadable},
};
use crate::{
    agent::{OpenTurn, ReplyEnd, TurnCursor, TurnProgress},
    store::{input, lines::LineReader},
};
use cwctl_protocol::{Error, ErrorKind, Result, limits, text::excerpt};
use std::{
    io::{Seek, SeekFrom},
    path::Path,
};

pub fn find(path: &Path) -> Result<OpenTurn> {
    let index = Index::read(input::open("the session", path)?, path)?;
    let leaf = index.nodes.len().checked_sub(1);
    let latest = leaf
        .and_then(|leaf| index.ancestry(leaf).find(|&node| index.nodes[node].part != Part::Other));
    let hint = match latest.map(|node| (node, index.nodes[node].part)).zip(leaf) {
        Some(((_, Part::Prompt | Part::Calls(_) | Part::ToolResult), leaf)) => {
            let cursor = TurnCursor {
                offset: index.nodes[leaf].span.end(),
                entry: index.id(leaf).to_owned(),
                open_calls: index.nodes[leaf].open_calls,
                setback: None,
            };
            return Ok(OpenTurn { header: index.header, cursor });
        }
        Some(((node, Part::Answer), _)) => {
            format!("To pin its last turn, use `--entry {}`.", index.id(node))
        }
        _ => "Choose a turn from `cwctl inspect`.".to_owned(),
    };
    let problem = format!("no turn is under way in {}", path.display());
    Err(Error::new(ErrorKind::NotACompletedTurn, problem, hint))
}

pub fn follow(path: &Path, cursor: &mut TurnCursor) -> Result<TurnProgress> {
    let failed = |cause| unreadable(path, &cause);
    let mut file = input::open("the session", path)?;
    let start = cursor.offset;
    if file.metadata().map_err(failed)?.len() < start {
        return Ok(TurnProgress::Abandoned("the session file was rewritten".to_owned()));
    }
    file.seek(SeekFrom::Start(start)).map_err(failed)?;
    let mut lines = LineReader::new(file, limits::SESSION_LINE_BYTES);
    while let Some(line) = lines.next().map_err(failed)? {
        let text = decode(line.text);
        match Entry::parse(&text) {
            Ok(entry) => {
                if let Some(verdict) = advance(cursor, &entry) {
                    return Ok(verdict);
                }
            }
            Err(_) if !line.is_terminated => break,
            Err(_) => return Ok(TurnProgress::Abandoned("a line of it breaks off".to_owned())),
        }
        cursor.offset = start + lines.offset();
    }
    Ok(match &cursor.setback {
        Some((_, cause)) => TurnProgress::Faltered(cause.clone()),
        None => TurnProgress::UnderWay,
    })
}

/// Some once the turn is over.
fn advance(cursor: &mut TurnCursor, entry: &Entry) -> Option<TurnProgress> {
    let abandoned = |cause: &str| Some(TurnProgress::Abandoned(cause.to_owned()));
    if !entry.parent_id.is(&cursor.entry) {
        return abandoned("the conversation moved to another branch");
    }
    cursor.entry = entry.id.string().unwrap_or_default();
    let part = Part::of(entry);
    match (part, &cursor.setback) {
        (Part::Answer, _) => return Some(TurnProgress::Completed { entry: cursor.entry.clone() }),
        (Part::Prompt, Some((_, cause))) => return abandoned(cause),
        // With no call open, a prompt is the user steering the same turn.
        (Part::Prompt, None) if cursor.open_calls > 0 && entry.kind.is("message") => {
            return abandoned("a new prompt came while its tool call was still open");
        }
        (Part::BrokenReply, _) => {
            let cause = match entry.message()?.end() {
                ReplyEnd::Error(said) => format!("the provider failed: {}", excerpt(&said, 300)),
                ReplyEnd::OutputLimit => "its reply hit the output limit".to_owned(),
                ReplyEnd::Complete => return abandoned("its reply has no text"),
                ReplyEnd::Other(reason) => return abandoned(&format!("its reply was {reason}")),
            };
            cursor.setback = Some((cursor.entry.clone(), cause));
        }
        // Before Pi retries, it edits the failed reply out of the context.
        (Part::Other, Some((failed, _))) if !entry.target_id.is(failed) => {}
        _ => cursor.setback = None,
    }
    cursor.open_calls = part.open_calls(cursor.open_calls);
    None
}
