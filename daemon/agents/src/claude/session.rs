//! Lists a session's turns, and cuts the history of one.

use super::{
    Claude,
    index::{Index, Node},
    planning,
    reply::Blocks,
};
use crate::{
    Cut, Planning, ReadTurns, ReplyEnd, Turns,
    cut::Source,
    session::{self, unreadable},
};
use cwctl_protocol::{Result, build, session::Turn};
use cwctl_system::{eager::Eager, input};
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

impl ReadTurns for Claude {
    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let file = input::open("the session", path)?;
        let index = Index::read(&file, path)?;
        let mut turns = Turns::new(index.header.clone(), &index.torn);
        for reply in 0..index.replies.len() {
            let (turn, blocks) =
                read_turn(&file, &index, reply).map_err(|error| unreadable(path, &error))?;
            wanted(&(blocks.text() + blocks.plan.as_deref().unwrap_or_default()))
                .then(|| turns.add(turn, limit));
        }
        Ok(turns)
    }

    fn planning(&self, path: &Path) -> Result<Planning> {
        let file = input::open("the session", path)?;
        let index = Index::read(&file, path)?;
        let Some(leaf) = index.leaf else { return Ok(Planning::default()) };
        let (history, _) = index.history(leaf).map_err(|error| error.at(path.display()))?;
        planning::of(&file, &index, &history).map_err(|cause| unreadable(path, &cause))
    }

    /// Copies its entries byte for byte. A history is most often all entries up to its turn, so
    /// those are copied while the session is indexed, and are kept as far as that was right.
    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let failed = |cause| unreadable(path, &cause);
        let mut is_over = false;
        let copy_ahead = |node: &Node, line: &[u8]| {
            is_over = is_over
                || out.write_all(line).and_then(|()| out.write_all(b"\n")).is_err()
                || node.id == entry;
        };
        let (source, index) =
            Source::open(path, |reader| Index::read_showing(reader, path, copy_ahead))?;
        index.torn.require_whole(path)?;
        let ids = index.nodes.iter().map(|node| &*node.id);
        let leaf = index.find(entry).ok_or_else(|| session::no_such_entry(ids, entry, path))?;
        let refuse =
            |reason: &str| session::not_completed(entry, index.nodes[leaf].span.line, reason);
        let reply =
            index.nodes[leaf].reply.ok_or_else(|| refuse("it is not a reply of the assistant"))?;
        let (turn, blocks) = read_turn(source.file(), &index, reply).map_err(failed)?;
        if !turn.complete {
            return Err(refuse(&blocks.end().fault()));
        } else if turn.id != entry {
            return Err(refuse(&format!("its reply goes on to `{}`", turn.id)));
        }

        let (history, warnings) = index.history(leaf).map_err(|error| error.at(path.display()))?;
        let planning = planning::of(source.file(), &index, &history).map_err(failed)?;
        if turn.proposal
            && planning.proposals.last().is_none_or(|proposal| proposal.turn.id != turn.id)
        {
            return Err(refuse("it proposes a plan whose text is nowhere to be found"));
        }
        let span = |&node: &usize| index.nodes[node].span;
        let in_order =
            history.iter().enumerate().take_while(|&(at, &node)| at == node && node <= leaf);
        let right_bytes = in_order.map(|(_, node)| u64::from(span(node).length) + 1).sum();
        source.copy_lines(history.iter().map(span), right_bytes, out)?;
        let mut cut = source.finish(index.header, turn, planning, history.len(), &index.torn)?;
        cut.warnings.extend(warnings);
        Ok(cut)
    }
}

/// It has the id of its last block.
pub fn read_turn(file: &File, index: &Index, reply: usize) -> io::Result<(Turn, Blocks)> {
    let ((blocks, timestamp), nodes) = (index.blocks(file, reply)?, &index.replies[reply]);
    let end = blocks.end();
    let text = if matches!(end, ReplyEnd::Error(_)) { String::new() } else { blocks.text() };
    let turn = build!(Turn {
        id: index.nodes[nodes[nodes.len() - 1]].id.clone(),
        timestamp,
        preview: match blocks.is_proposal() {
            true => {
                let plan = blocks.plan.as_ref().unwrap_or(&text);
                session::preview(&format!("[proposes a plan] {plan}"), &ReplyEnd::Complete, &[])
            }
            false => session::preview(&text, &end, &blocks.tools),
        },
        complete: blocks.is_answer() || blocks.is_proposal(),
        proposal: blocks.is_proposal(),
    });
    Ok((turn, blocks))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::fs;

    #[test]
    fn a_long_history_is_copied_right_wherever_the_conversation_was_rewound() {
        let entry = |id: &str, parent: Option<String>| {
            let content = [json!({"type": "text", "text": "é".repeat(5000)})];
            let message =
                json!({"id": id, "model": "m", "stop_reason": "end_turn", "content": content});
            let entry = json!({"type": "assistant", "version": "2.1.0", "uuid": id, "parentUuid": parent, "message": message});
            format!("{entry}\n")
        };
        for rewound_after in [0, 26, 60, 99] {
            let (mut session, mut history) = ("{\"type\":\"summary\"}\n".to_owned(), String::new());
            for number in 0..100_usize {
                let line =
                    entry(&number.to_string(), number.checked_sub(1).map(|it| it.to_string()));
                (session, history) = (session + &line, history + &line);
                if number == rewound_after {
                    session += &entry("abandoned", Some(number.to_string()));
                }
            }
            let folder = tempfile::tempdir().unwrap();
            let [source, copy] = ["source", "copy"].map(|name| folder.path().join(name));
            fs::write(&source, session).unwrap();
            let file = File::create(&copy).unwrap();
            let (cut, digest) =
                cwctl_system::eager::write(&file, |out| Claude.cut(&source, "99", out)).unwrap();
            assert_eq!((cut.unwrap().entries, digest), (100, cwctl_system::digest::of(&history)));
            assert!(fs::read_to_string(copy).unwrap() == history, "rewound after {rewound_after}");
        }
    }
}
