//! Follows a turn that is still under way, as Pi appends to its session.

use super::{
    Pi,
    entry::{Entry, Part},
    index::Index,
};
use crate::{
    FollowTurn, OpenTurn, ProviderError, ReplyEnd, TurnCursor, TurnProgress, session::no_open_turn,
};
use cwctl_protocol::{Result, text::excerpt};
use cwctl_system::input;
use std::path::Path;

impl FollowTurn for Pi {
    fn open_turn(&self, path: &Path) -> Result<OpenTurn> {
        let index = Index::read(input::open("the session", path)?, path)?;
        let leaf = index.nodes.len().checked_sub(1);
        let latest = leaf.and_then(|leaf| {
            index.ancestry(leaf).find(|&node| index.nodes[node].part != Part::Other)
        });
        let last = match latest.map(|node| (node, index.nodes[node].part)).zip(leaf) {
            Some(((_, Part::Prompt | Part::Calls(_) | Part::ToolResult), leaf)) => {
                let cursor = TurnCursor {
                    offset: index.nodes[leaf].span.end(),
                    entry: index.id(leaf).to_owned(),
                    open_calls: index.nodes[leaf].open_calls,
                    setback: None,
                };
                return Ok(OpenTurn { header: index.header, cursor });
            }
            Some(((node, Part::Answer), _)) => Some(index.id(node)),
            _ => None,
        };
        Err(no_open_turn(path, last))
    }

    fn follow_turn(&self, path: &Path, cursor: &mut TurnCursor) -> Result<TurnProgress> {
        cursor.follow(path, |cursor, line| match Entry::parse(line) {
            Ok(entry) => advance(cursor, &entry),
            Err(_) => Some(TurnProgress::Abandoned("a line of it breaks off".to_owned())),
        })
    }
}

/// Some once the turn is over.
fn advance(cursor: &mut TurnCursor, entry: &Entry) -> Option<TurnProgress> {
    let abandoned = |cause: &str| Some(TurnProgress::Abandoned(cause.to_owned()));
    if !entry.parent_id.is(&cursor.entry) {
        return abandoned("the conversation moved to another branch");
    }
    cursor.entry = entry.id.string().unwrap_or_default();
    let part = Part::of(&entry.outline());
    match (part, &cursor.setback) {
        (Part::Answer, _) => return Some(TurnProgress::Completed { entry: cursor.entry.clone() }),
        (Part::Prompt, Some((_, cause))) => return abandoned(cause),
        // With no call open, a prompt is the user steering the same turn.
        (Part::Prompt, None) if cursor.open_calls > 0 && entry.kind.is("message") => {
            return abandoned("a new prompt came while its tool call was still open");
        }
        (Part::BrokenReply, _) => {
            let cause = match entry.message()?.end() {
                ReplyEnd::Error(ProviderError { said, .. }) => {
                    format!("the provider failed: {}", excerpt(&said, 300))
                }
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
