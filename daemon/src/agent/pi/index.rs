//! The tree of a session's entries, at about 50 bytes an entry.

use super::entry::{Entry, Part, decode};
use crate::{
    agent::SessionHeader,
    store::lines::{Line, LineReader},
};
use cwctl_protocol::{Error, ErrorKind, Result, limits, status::Warning, text::excerpt};
use hashbrown::HashTable;
use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Read},
    path::Path,
};

const VERSION: u64 = 3;
const NO_PARENT: u32 = u32::MAX;
const ID_BYTES: usize = 128;

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub offset: u64,
    pub length: u32,
    pub line: u32,
}

impl Span {
    fn of(line: &Line) -> Self {
        Self { offset: line.offset, length: line.text.len() as u32, line: line.number as u32 }
    }

    pub fn end(self) -> u64 {
        self.offset + u64::from(self.length)
    }
}

pub struct Node {
    pub span: Span,
    pub part: Part,
    pub open_calls: u16,
    parent: u32,
    id_end: u32,
}

impl Node {
    pub fn is_completed_turn(&self) -> bool {
        self.part == Part::Answer && self.open_calls == 0
    }
}

pub struct Index {
    pub header: SessionHeader,
    pub header_span: Span,
    pub nodes: Vec<Node>,
    /// The number of a last line that is only partly written.
    pub torn_tail: Option<usize>,
    /// The numbers of earlier lines that break off.
    torn_lines: Vec<usize>,
    ids: String,
    by_id: HashTable<u32>,
    hasher: RandomState,
    /// Entries whose parent had not been seen by their line.
    orphans: Vec<(u32, String)>,
}

fn id_of<'a>(nodes: &[Node], ids: &'a str, node: usize) -> &'a str {
    let start = node.checked_sub(1).map_or(0, |previous| nodes[previous].id_end);
    &ids[start as usize..nodes[node].id_end as usize]
}

fn damaged(line: impl std::fmt::Display, problem: &str) -> Error {
    Error::invalid(
        format!("line {line} {problem}"),
        "The session file is damaged. Mend a copy of it, and name that as the source.",
    )
}

pub fn incomplete(problem: String) -> Error {
    Error::new(
        ErrorKind::SessionIncomplete,
        format!("{problem}; retry"),
        "The agent may still be writing: retry in a moment. If it crashed there, reopen the \
         conversation and send a message first.",
    )
}

pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let error = Error::io("read the session", path, cause);
    match cause.kind() {
        io::ErrorKind::FileTooLarge => {
            Error::new(ErrorKind::Limit, error.message, "Check that this is a session file.")
        }
        _ => error,
    }
}

pub fn read_header(line: &[u8], is_terminated: bool) -> Result<SessionHeader> {
    let text = decode(line);
    let entry = match Entry::parse(&text) {
        Err(cause) if cause.is_eof() && !is_terminated => {
            return Err(incomplete("line 1 is only partly written".to_owned()));
        }
        parsed => parsed.unwrap_or_default(),
    };
    let Some(id) = entry.id.string().filter(|_| entry.kind.is("session")) else {
        return Err(Error::invalid(
            "this is not a Pi or Selesai session: it does not begin with a session header",
            "Name a .jsonl file in UTF-8 from the agent's sessions folder, such as \
             ~/.pi/agent/sessions.",
        ));
    };
    if entry.version.parse() != Some(VERSION) {
        let version = excerpt(entry.version.json().unwrap_or("1"), 20);
        return Err(Error::new(
            ErrorKind::SessionVersion,
            format!("the session has format version {version}, and only {VERSION} is supported"),
            "The agent migrates an older session when it opens it. A newer one needs a newer cwctl.",
        ));
    }
    Ok(SessionHeader { id, cwd: entry.cwd.string().map(Into::into) })
}

impl Index {
    /// Refuses a tree in which any ancestry would be a guess.
    pub fn read(file: impl Read, path: &Path) -> Result<Self> {
        let located = |error: Error| error.at(path.display());
        let mut lines = LineReader::new(file, limits::SESSION_LINE_BYTES);
        let Some(first) = lines.next().map_err(|cause| unreadable(path, &cause))? else {
            return Err(located(incomplete("the session is empty".to_owned())));
        };
        let mut index = Self {
            header: read_header(first.text, first.is_terminated).map_err(located)?,
            header_span: Span::of(&first),
            nodes: Vec::new(),
            torn_tail: None,
            torn_lines: Vec::new(),
            ids: String::new(),
            by_id: HashTable::new(),
            hasher: RandomState::new(),
            orphans: Vec::new(),
        };
        while let Some(line) = lines.next().map_err(|cause| unreadable(path, &cause))? {
            index.add(&line).map_err(located)?;
        }
        index.link_orphans().map_err(located)?;
        Ok(index)
    }

    fn add(&mut self, line: &Line) -> Result<()> {
        self.torn_lines.extend(self.torn_tail.take());
        if self.nodes.len() + self.torn_lines.len() >= limits::SESSION_ENTRIES {
            let problem = format!("the session has over {} entries", limits::SESSION_ENTRIES);
            return Err(Error::new(
                ErrorKind::Limit,
                problem,
                "Clone its active branch in the agent.",
            ));
        }
        let text = decode(line.text);
        let entry = match Entry::parse(&text) {
            Ok(entry) => entry,
            Err(cause) if cause.is_eof() || !line.is_terminated => {
                self.torn_tail = Some(line.number);
                return Ok(());
            }
            Err(cause) => {
                let problem = format!("is not a JSON entry (column {})", cause.column());
                return Err(damaged(line.number, &problem));
            }
        };
        if entry.kind.is("session") {
            return Err(damaged(line.number, "is a second session header"));
        }
        let id = entry.id.text().filter(|id| (1..=ID_BYTES).contains(&id.len()));
        let id = id.ok_or_else(|| damaged(line.number, "has no usable id"))?;
        if let Some(first) = self.find(&id) {
            let first = self.nodes[first].span.line;
            return Err(damaged(line.number, &format!("duplicates the id `{id}` of line {first}")));
        }
        let number = self.nodes.len() as u32;
        let parent_id = entry.parent_id.text();
        if parent_id.is_none() && entry.parent_id.json().is_some() {
            return Err(damaged(line.number, "has a parentId that is not a string"));
        }
        let parent = parent_id.as_deref().and_then(|id| self.find(id));
        if let (Some(id), None) = (parent_id, parent) {
            self.orphans.push((number, id.chars().take(ID_BYTES + 1).collect()));
        }
        let part = Part::of(&entry);
        self.ids.push_str(&id);
        self.nodes.push(Node {
            span: Span::of(line),
            part,
            open_calls: part.open_calls(parent.map_or(0, |parent| self.nodes[parent].open_calls)),
            parent: parent.map_or(NO_PARENT, |parent| parent as u32),
            id_end: self.ids.len() as u32,
        });
        let rehash =
            |&node: &u32| self.hasher.hash_one(id_of(&self.nodes, &self.ids, node as usize));
        self.by_id.insert_unique(self.hasher.hash_one(&*id), number, rehash);
        Ok(())
    }

    fn link_orphans(&mut self) -> Result<()> {
        let orphans = std::mem::take(&mut self.orphans);
        for (node, parent_id) in &orphans {
            let line = self.nodes[*node as usize].span.line;
            let parent = self.find(parent_id).ok_or_else(|| {
                let mut problem = format!("names the parent `{parent_id}`, which is missing");
                if let Some(torn) = self.torn_lines.iter().rfind(|&&torn| torn < line as usize) {
                    problem += &format!(" (line {torn} breaks off)");
                }
                damaged(line, &problem)
            })?;
            self.nodes[*node as usize].parent = parent as u32;
        }
        if orphans.is_empty() { Ok(()) } else { self.walk_from_roots() }
    }

    /// Once an entry has come before its parent, there may be a cycle, and the counts of open calls
    /// that were taken in file order are wrong.
    fn walk_from_roots(&mut self) -> Result<()> {
        let mut reached_by = vec![None; self.nodes.len()];
        for start in 0..self.nodes.len() as u32 {
            let (mut unwalked, mut open_calls) = (Vec::new(), 0);
            for node in self.ancestry(start as usize) {
                match reached_by[node].replace(start) {
                    None => unwalked.push(node),
                    Some(walk) if walk != start => {
                        open_calls = self.nodes[node].open_calls;
                        break;
                    }
                    Some(_) => {
                        let problem =
                            format!("is in a cycle: `{}` is its own ancestor", self.id(node));
                        return Err(damaged(self.nodes[node].span.line, &problem));
                    }
                }
            }
            for node in unwalked.into_iter().rev() {
                open_calls = self.nodes[node].part.open_calls(open_calls);
                self.nodes[node].open_calls = open_calls;
            }
        }
        Ok(())
    }

    pub fn id(&self, node: usize) -> &str {
        id_of(&self.nodes, &self.ids, node)
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        let found = self.by_id.find(self.hasher.hash_one(id), |&node| self.id(node as usize) == id);
        found.map(|&node| node as usize)
    }

    /// A node, then its parent, up to the root.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&child| {
            let parent = self.nodes[child].parent;
            (parent != NO_PARENT).then_some(parent as usize)
        })
    }

    /// When Pi reopens a session after a crash, it ends the torn line and skips it from then on.
    /// No entry descends from such a line, or the tree would have been refused.
    pub fn skipped_lines(&self) -> Option<Warning> {
        let first = self.torn_lines.first()?;
        let others = match self.torn_lines.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let message =
            format!("line {first}{others} breaks off and was skipped, as the agent skips it");
        Some(Warning::new("torn-line", message))
    }
}
