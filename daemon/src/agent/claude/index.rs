//! The tree of a session's entries.

use super::reply::{self, Blocks};
use crate::agent::{
    SessionHeader,
    json::Object,
    session::{Span, Torn, damaged, read_objects},
};
use cwctl_protocol::{Error, ErrorKind, Result, text::excerpt};
use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The format has no version of its own, so that of the release stands for it.
const MAJOR_VERSION: &str = "2.";

pub struct Node {
    pub span: Span,
    pub id: String,
    parent: Option<String>,
    /// It is a compaction, and what is before it no longer reaches the model.
    is_boundary: bool,
    /// Its place among the replies.
    pub reply: Option<usize>,
    /// The entry whose tool call it answers.
    source: Option<String>,
}

#[derive(Default)]
pub struct Index {
    pub header: SessionHeader,
    pub nodes: Vec<Node>,
    /// The nodes of each one's blocks.
    pub replies: Vec<Vec<usize>>,
    pub torn: Torn,
    by_id: HashMap<String, usize>,
    /// The id of the reply that further blocks may belong to.
    open_reply: Option<String>,
}

impl Index {
    pub fn read(file: impl Read, path: &Path) -> Result<Self> {
        let mut index = Self::default();
        index.torn = read_objects(file, path, |span, _, line| index.add(span, line))?;
        Ok(index)
    }

    fn add(&mut self, span: Span, line: &Object) -> Result<()> {
        note_header(&mut self.header, line)?;
        // An entry may be written again, as when a session is resumed.
        let id = line.get("uuid").string().filter(|id| !self.by_id.contains_key(id));
        let Some(id) = id.filter(|_| reply::is_in_conversation(line)) else { return Ok(()) };
        let (at, kind) = (self.nodes.len(), line.kind());
        let reply = (kind == "assistant").then(|| {
            let message = Some(line.get("message").get("id").words());
            if std::mem::replace(&mut self.open_reply, message.clone()) != message {
                self.replies.push(Vec::new());
            }
            let last = self.replies.len() - 1;
            self.replies[last].push(at);
            last
        });
        let source = line.get("sourceToolAssistantUUID").string();
        if kind == "user" && source.is_none() && reply::results(line).is_empty() {
            self.open_reply = None;
        }
        let is_boundary = line.get("subtype").is("compact_boundary");
        let parent = line.get("parentUuid").string().or(line.get("logicalParentUuid").string());
        self.by_id.insert(id.clone(), at);
        self.nodes.push(Node { span, id, parent, is_boundary, reply, source });
        Ok(())
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// A reply, and the time of its last block.
    pub fn blocks(
        &self,
        file: &File,
        reply: usize,
    ) -> io::Result<(Blocks, Option<jiff::Timestamp>)> {
        let (mut blocks, mut time) = (Blocks::default(), None);
        for &node in &self.replies[reply] {
            let line = self.nodes[node].span.read(file)?;
            let entry = Object::parse(&line).unwrap_or_default();
            blocks.add(&entry);
            time = entry.get("timestamp").time();
        }
        Ok((blocks, time))
    }

    /// All that led to `leaf`, in the file's order, and then `leaf`. Its ancestors alone would lack
    /// the other calls that a reply made at once, and their results.
    pub fn history(&self, leaf: usize) -> Result<Vec<usize>> {
        let (mut kept, mut next, mut is_compacted) = (BTreeSet::new(), Some(leaf), false);
        while let Some(at) = next {
            let Node { span, id, parent, is_boundary, .. } = &self.nodes[at];
            if !kept.insert(at) {
                return Err(damaged(
                    span.line,
                    &format!("is in a cycle: `{id}` is its own ancestor"),
                ));
            }
            is_compacted |= is_boundary;
            next = parent
                .as_deref()
                .and_then(|it| self.find(it))
                .filter(|it| !(is_compacted && kept.contains(it)));
            if let Some(parent) = parent.as_ref().filter(|_| next.is_none() && !is_compacted) {
                return Err(damaged(
                    span.line,
                    &format!("names the parent `{}`, which is missing", excerpt(parent, 80)),
                ));
            }
        }
        let replies = BTreeSet::from_iter(kept.iter().filter_map(|&it| self.nodes[it].reply));
        kept.extend(replies.iter().flat_map(|&it| &self.replies[it]).filter(|&&it| it < leaf));
        for (at, node) in self.nodes[..leaf].iter().enumerate() {
            if node
                .source
                .as_deref()
                .and_then(|it| self.find(it))
                .is_some_and(|it| kept.contains(&it))
            {
                kept.insert(at);
            }
        }
        Ok(kept.into_iter().filter(|&it| it != leaf).chain([leaf]).collect())
    }
}

/// Any line may be the first to name the session or its folder.
pub fn note_header(header: &mut SessionHeader, line: &Object) -> Result<()> {
    header.id = line.get("sessionId").string().unwrap_or(std::mem::take(&mut header.id));
    header.cwd = header.cwd.take().or_else(|| line.get("cwd").string().map(Into::into));
    let version = line.get("version").words();
    if !line.has("uuid") || !line.has("message") || version.starts_with(MAJOR_VERSION) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::SessionVersion,
        format!(
            "the session was written by Claude Code `{}`, and only {MAJOR_VERSION}x is supported",
            excerpt(&version, 20)
        ),
        "A newer one needs a newer cwctl. `cwctl doctor` names the tested versions.",
    ))
}
