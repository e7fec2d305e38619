//! Lists a session's turns, and cuts the ancestry of one.

use super::{
    Pi,
    entry::{Entry, Part},
    index::Index,
};
use crate::{
    Cut, LastReply, Planning, ReadTurns, ReplyEnd, Turns,
    cut::{Source, verbatim_bytes},
    session::{self, unreadable},
};
use cwctl_protocol::{Result, build, session::Turn};
use cwctl_system::{eager::Eager, input};
use std::{fs::File, io, path::Path};

impl ReadTurns for Pi {
    fn turns(&self, path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        let file = input::open("the session", path)?;
        let index = Index::read(&file, path)?;
        let mut turns = Turns::new(index.header.clone(), &index.torn);
        for node in (0..index.nodes.len()).filter(|&node| index.nodes[node].part.is_reply()) {
            let (turn, text, _) =
                read_turn(&file, &index, node).map_err(|error| unreadable(path, &error))?;
            wanted(&text).then(|| turns.add(turn, limit));
        }
        Ok(turns)
    }

    fn planning(&self, path: &Path) -> Result<Planning> {
        let file = input::open("the session", path)?;
        let index = Index::read(&file, path)?;
        planning(&file, &index, index.nodes.len().checked_sub(1))
            .map_err(|error| unreadable(path, &error))
    }

    /// Copies the lines of the ancestry byte for byte. Labels among them stay, so no link has to be
    /// rewritten, and signed thinking blocks and unknown fields pass untouched.
    fn cut(&self, path: &Path, entry: &str, out: &mut Eager) -> Result<Cut> {
        let failed = |cause| unreadable(path, &cause);
        let (source, index) =
            Source::open_and_copy_ahead(path, entry, out, |reader| Index::read(reader, path))?;
        index.torn.require_whole(path)?;
        let ids = (0..index.nodes.len()).map(|node| index.id(node));
        let node = index.find(entry).ok_or_else(|| session::no_such_entry(ids, entry, path))?;
        let (turn, _, end) = read_turn(source.file(), &index, node).map_err(failed)?;
        if !turn.complete {
            let reason = match index.nodes[node].part {
                Part::Answer => "a tool call of its turn was never answered".to_owned(),
                Part::Calls(_) | Part::BrokenReply => end.fault(),
                _ => "it is not a reply of the assistant".to_owned(),
            };
            return Err(session::not_completed(entry, index.nodes[node].span.line, &reason));
        }

        let ancestry: Vec<u32> = index.ancestry(node).map(|node| node as u32).collect();
        let spans = ancestry.iter().rev().map(|&node| index.nodes[node as usize].span);
        let spans = std::iter::once(index.header_span).chain(spans);
        source.copy_lines(spans.clone(), verbatim_bytes(spans), out)?;
        let planning = planning(source.file(), &index, Some(node)).map_err(failed)?;
        source.finish(index.header, turn, planning, ancestry.len(), &index.torn)
    }
}

/// Of the branch that ends at `leaf`. Pi has no plan mode.
fn planning(file: &File, index: &Index, leaf: Option<usize>) -> io::Result<Planning> {
    let branch = leaf.into_iter().flat_map(|leaf| index.ancestry(leaf));
    let mut replies = branch.filter(|&node| index.nodes[node].is_completed_turn()).map(|node| {
        let (turn, text, _) = read_turn(file, index, node)?;
        let prompt =
            index.ancestry(node).find(|&node| matches!(index.nodes[node].part, Part::Prompt));
        let prompt = prompt.map(|prompt| read_turn(file, index, prompt)).transpose()?;
        let prompt = prompt.map(|(_, words, _)| words).unwrap_or_default();
        io::Result::Ok(LastReply {
            turn,
            text,
            prompt,
            prompts_since_proposal: 0,
            is_report: false,
        })
    });
    let reply = replies.next().transpose()?;
    Ok(Planning { proposals: Vec::new(), reply, previous: replies.next().transpose()? })
}

/// A turn, its whole text and how it ended.
fn read_turn(file: &File, index: &Index, node: usize) -> io::Result<(Turn, String, ReplyEnd)> {
    let line = index.nodes[node].span.read(file)?;
    let entry = Entry::parse(&line)?;
    let message = entry.message().unwrap_or_default();
    let (text, end) = (message.text(), message.end());
    let tools: Vec<_> = message.blocks().iter().filter_map(|block| block.name.string()).collect();
    let turn = build!(Turn {
        id: index.id(node).to_owned(),
        timestamp: entry.timestamp.time(),
        preview: session::preview(&text, &end, &tools),
        complete: index.nodes[node].is_completed_turn(),
    });
    Ok((turn, text, end))
}
