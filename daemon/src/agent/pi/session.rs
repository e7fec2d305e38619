//! Lists a session's turns, and cuts the ancestry of one.

use super::{
    entry::{Entry, Part, decode},
    index::{Index, Span, incomplete, unreadable},
};
use crate::{
    agent::{Cut, ReplyEnd, Turns, parse_time},
    store::{
        digest::{self, Hashing},
        input,
    },
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, session::Turn, status::Warning, text::excerpt,
};
use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

const PREVIEW_CHARACTERS: usize = 200;
const SEE_TURNS: &str = "`cwctl inspect` lists the turns, and marks those that can be pinned.";

pub fn turns(path: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
    let file = input::open("the session", path)?;
    let index = Index::read(&file, path)?;
    let mut turns = Turns { last: Vec::new(), total: 0, warnings: Vec::new() };
    for node in (0..index.nodes.len()).rev().filter(|&node| index.nodes[node].part.is_reply()) {
        let (turn, text, _) = read_turn(&file, &index, node).map_err(|it| unreadable(path, &it))?;
        if wanted(&text) {
            turns.total += 1;
            if turns.last.len() < limit {
                turns.last.push(turn);
            }
        }
    }
    turns.last.reverse();
    turns.warnings.extend(index.skipped_lines());
    turns.warnings.extend(index.torn_tail.map(|line| {
        Warning::new("session-incomplete", format!("line {line} is only partly written"))
    }));
    Ok(turns)
}

/// A turn, its whole text and how it ended.
fn read_turn(file: &File, index: &Index, node: usize) -> io::Result<(Turn, String, ReplyEnd)> {
    let span = index.nodes[node].span;
    let mut line = vec![0; span.length as usize];
    file.read_exact_at(&mut line, span.offset)?;
    let line = decode(&line);
    let entry = Entry::parse(&line)?;
    let message = entry.message().unwrap_or_default();
    let (text, end) = (message.text(), message.end());
    let tools: Vec<_> = message.blocks().iter().filter_map(|block| block.name.text()).collect();
    let remark = match &end {
        ReplyEnd::Error(said) => format!("[error: {}] ", excerpt(said, 80)),
        ReplyEnd::OutputLimit => "[cut short] ".to_owned(),
        ReplyEnd::Other(reason) if reason != "toolUse" => format!("[{reason}] "),
        _ if !tools.is_empty() => format!("[calls {}] ", tools.join(", ")),
        _ => String::new(),
    };
    let turn = build!(Turn {
        id: index.id(node).to_owned(),
        timestamp: parse_time(entry.timestamp.text().as_deref()),
        preview: excerpt(&(remark + &excerpt(&text, PREVIEW_CHARACTERS + 1)), PREVIEW_CHARACTERS),
        complete: index.nodes[node].is_completed_turn(),
    });
    Ok((turn, text, end))
}

/// Copies the lines of the ancestry byte for byte. Labels among them stay, so no link has to be
/// rewritten, and signed thinking blocks and unknown fields pass untouched.
pub fn cut(path: &Path, entry: &str, out: &mut dyn Write) -> Result<Cut> {
    let failed = |cause| unreadable(path, &cause);
    let file = input::open("the session", path)?;
    let before = file.metadata().map_err(failed)?;
    let mut source = Hashing::new(&file);
    let index = Index::read(&mut source, path)?;
    if let Some(line) = index.torn_tail {
        return Err(incomplete(format!("line {line} is only partly written")).at(path.display()));
    }
    let node = index.find(entry).ok_or_else(|| no_such_entry(&index, entry, path))?;
    let (turn, _, end) = read_turn(&file, &index, node).map_err(failed)?;
    if !turn.complete {
        return Err(not_completed(&index, node, &end));
    }

    let ancestry: Vec<u32> = index.ancestry(node).map(|node| node as u32).collect();
    let spans = ancestry.iter().rev().map(|&node| index.nodes[node as usize].span);
    copy_lines(&file, std::iter::once(index.header_span).chain(spans), out)
        .map_err(|cause| Error::io("copy the session", path, &cause))?;

    // Appends are harmless, but the copy holds only if what was indexed has stayed as it was.
    let after = file.metadata().map_err(failed)?;
    let stamp = |file: &std::fs::Metadata| (file.size(), file.mtime(), file.mtime_nsec());
    if stamp(&before) != stamp(&after) {
        (&file).rewind().map_err(failed)?;
        if digest::of_reader((&file).take(source.bytes)).map_err(failed)? != source.digest() {
            return Err(incomplete(format!("{} was rewritten while it was read", path.display())));
        }
    }
    Ok(Cut {
        turn,
        entries: ancestry.len(),
        source_bytes: source.bytes,
        source_sha256: source.digest(),
        warnings: index.skipped_lines().into_iter().collect(),
        header: index.header,
    })
}

fn copy_lines(
    mut file: &File,
    spans: impl Iterator<Item = Span>,
    out: &mut dyn Write,
) -> io::Result<()> {
    file.rewind()?;
    let (mut reader, mut position) = (BufReader::with_capacity(128 << 10, file), 0);
    for span in spans {
        reader.seek_relative(span.offset as i64 - position as i64)?;
        io::copy(&mut reader.by_ref().take(span.length.into()), out)?;
        out.write_all(b"\n")?;
        position = span.end();
    }
    Ok(())
}

fn no_such_entry(index: &Index, entry: &str, path: &Path) -> Error {
    let mut longer =
        (0..index.nodes.len()).map(|node| index.id(node)).filter(|id| id.starts_with(entry));
    let hint = match (longer.next(), longer.next()) {
        (Some(id), None) => format!("Only a full id is taken. Did you mean `{id}`?"),
        _ => format!("Only a full id is taken. {SEE_TURNS}"),
    };
    Error::new(ErrorKind::NotFound, format!("{} has no entry `{entry}`", path.display()), hint)
}

fn not_completed(index: &Index, node: usize, end: &ReplyEnd) -> Error {
    let reason = match (index.nodes[node].part, end) {
        (Part::Answer, _) => "a tool call of its turn was never answered".to_owned(),
        (Part::Calls(_), _) => "it calls a tool".to_owned(),
        (Part::BrokenReply, ReplyEnd::Complete) => "it has no text".to_owned(),
        (Part::BrokenReply, ReplyEnd::OutputLimit) => "it hit the output limit".to_owned(),
        (Part::BrokenReply, ReplyEnd::Error(_)) => "it ended in an error".to_owned(),
        (Part::BrokenReply, ReplyEnd::Other(reason)) => format!("its stop reason is `{reason}`"),
        _ => "it is not a reply of the assistant".to_owned(),
    };
    let (id, line) = (index.id(node), index.nodes[node].span.line);
    Error::new(
        ErrorKind::NotACompletedTurn,
        format!("the entry `{id}` (line {line}) is not a completed turn: {reason}"),
        format!("{SEE_TURNS} From inside a turn, use `--entry this-turn`."),
    )
}
