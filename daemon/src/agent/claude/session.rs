//! Lists a session's turns, and cuts the history of one.

use super::{index::Index, reply::Blocks};
use crate::{
    agent::{
        Cut, ReplyEnd, Turns,
        session::{self, unreadable},
    },
    store::{digest::Hashing, input},
};
use cwctl_protocol::{Error, Result, build, session::Turn};
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

pub fn turns(path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
    let file = input::open("the session", path)?;
    let index = Index::read(&file, path)?;
    let mut turns = Turns::new(index.header.clone(), &index.torn);
    for reply in 0..index.replies.len() {
        let (turn, blocks) = read_turn(&file, &index, reply).map_err(|it| unreadable(path, &it))?;
        wanted(&blocks.text()).then(|| turns.add(turn, limit));
    }
    Ok(turns)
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

/// Copies its entries byte for byte.
pub fn cut(path: &Path, entry: &str, out: &mut dyn Write) -> Result<Cut> {
    let failed = |cause| unreadable(path, &cause);
    let file = input::open("the session", path)?;
    let (before, mut source) = (file.metadata().map_err(failed)?, Hashing::new(&file));
    let index = Index::read(&mut source, path)?;
    index.torn.require_whole(path)?;
    let ids = index.nodes.iter().map(|node| &*node.id);
    let leaf = index.find(entry).ok_or_else(|| session::no_such_entry(ids, entry, path))?;
    let refuse = |reason: &str| session::not_completed(entry, index.nodes[leaf].span.line, reason);
    let reply =
        index.nodes[leaf].reply.ok_or_else(|| refuse("it is not a reply of the assistant"))?;
    let (turn, blocks) = read_turn(&file, &index, reply).map_err(failed)?;
    if !turn.complete {
        return Err(refuse(&blocks.end().fault()));
    } else if turn.id != entry {
        return Err(refuse(&format!("its reply goes on to `{}`", turn.id)));
    }

    let history = index.history(leaf).map_err(|error| error.at(path.display()))?;
    session::copy_lines(&file, history.iter().map(|&node| index.nodes[node].span), out)
        .map_err(|cause| Error::io("copy the session", path, &cause))?;
    session::require_unrewritten(&before, &source, path)?;
    Ok(Cut {
        turn,
        entries: history.len(),
        source_bytes: source.bytes,
        source_sha256: source.digest(),
        warnings: index.torn.skipped().into_iter().collect(),
        header: index.header,
    })
}
