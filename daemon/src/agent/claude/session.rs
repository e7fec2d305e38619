//! Lists a session's turns, and cuts the history of one.

use super::{Claude, index::Index, reply::Blocks};
use crate::{
    agent::{
        Cut, ReadTurns, ReplyEnd, Turns,
        cut::Source,
        session::{self, unreadable},
    },
    store::{eager::Eager, input},
};
use cwctl_protocol::{Result, build, session::Turn};
use std::{fs::File, io, path::Path};

impl ReadTurns for Claude {
    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let file = input::open("the session", path)?;
        let index = Index::read(&file, path)?;
        let mut turns = Turns::new(index.header.clone(), &index.torn);
        for reply in 0..index.replies.len() {
            let (turn, blocks) =
                read_turn(&file, &index, reply).map_err(|it| unreadable(path, &it))?;
            wanted(&blocks.text()).then(|| turns.add(turn, limit));
        }
        Ok(turns)
    }

    /// Copies its entries byte for byte.
    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let failed = |cause| unreadable(path, &cause);
        let (source, index) = Source::open(path, |it| Index::read(it, path))?;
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

        let history = index.history(leaf).map_err(|error| error.at(path.display()))?;
        source.copy_lines(history.iter().map(|&node| index.nodes[node].span), out)?;
        source.finish(index.header, turn, history.len(), &index.torn)
    }
}

/// It has the id of its last block.
fn read_turn(file: &File, index: &Index, reply: usize) -> io::Result<(Turn, Blocks)> {
    let ((blocks, timestamp), nodes) = (index.blocks(file, reply)?, &index.replies[reply]);
    let end = blocks.end();
    let text = if matches!(end, ReplyEnd::Error(_)) { String::new() } else { blocks.text() };
    let turn = build!(Turn {
        id: index.nodes[nodes[nodes.len() - 1]].id.clone(),
        timestamp,
        preview: session::preview(&text, &end, &blocks.tools),
        complete: blocks.is_answer(),
    });
    Ok((turn, blocks))
}
