//! The tree of a session's entries, at about 50 bytes an entry.

use super::entry::{Entry, Outline, Part};
use crate::{
    SessionHeader,
    json::decode,
    session::{Span, Torn, damaged, incomplete, too_long, unreadable},
};
use cwctl_protocol::{Error, ErrorKind, Result, limits, text::excerpt};
use cwctl_system::lines::{Line, LineReader};
use hashbrown::HashTable;
use std::{
    hash::{BuildHasher, RandomState},
    io::Read,
    path::Path,
};

const VERSION: u64 = 3;
const NO_PARENT: u32 = u32::MAX;
const ID_BYTES: usize = 128;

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
    /// No entry descends from such a line, or the tree is refused.
    pub torn: Torn,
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
            "this is not a session of Pi, Selesai, Claude Code or Codex",
            "Name a .jsonl file in UTF-8 that the agent wrote. `cwctl sessions` lists them.",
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
    Ok(SessionHeader { id, cwd: entry.cwd.string().map(Into::into), login: None })
}

impl Index {
    /// Refuses a tree in which any ancestry would be a guess.
    pub fn read(file: impl Read, path: &Path) -> Result<Self> {
        let located = |error: Error| error.at(path.display());
        let mut lines = LineReader::new(file, limits::SESSION_LINE_BYTES);
        let Some(first) = lines.next_line().map_err(|cause| unreadable(path, &cause))? else {
            return Err(located(incomplete("the session is empty".to_owned())));
        };
        let mut index = Self {
            header: read_header(first.text, first.is_terminated).map_err(located)?,
            header_span: Span::of(&first),
            nodes: Vec::new(),
            torn: Torn::default(),
            ids: String::new(),
            by_id: HashTable::new(),
            hasher: RandomState::new(),
            orphans: Vec::new(),
        };
        while let Some(line) = lines.next_line().map_err(|cause| unreadable(path, &cause))? {
            index.add(&line).map_err(located)?;
        }
        index.link_orphans().map_err(located)?;
        Ok(index)
    }

    fn add(&mut self, line: &Line) -> Result<()> {
        self.torn.lines.extend(self.torn.tail.take());
        if self.nodes.len() + self.torn.lines.len() >= limits::SESSION_ENTRIES {
            return Err(too_long());
        }
        let text = decode(line.text);
        let entry = match Outline::read(&text) {
            Ok(entry) => entry,
            Err(cause) if cause.is_eof() || !line.is_terminated => {
                self.torn.tail = Some(line.number);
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
                if let Some(torn) = self.torn.lines.iter().rfind(|&&torn| torn < line as usize) {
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
}
