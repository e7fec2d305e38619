//! The tree of a session's entries.

use super::reply::{self, Blocks};
use crate::{
    SessionHeader,
    json::Object,
    session::{Span, Torn, damaged, read_objects},
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    status::{Warning, WarningKind},
    text::excerpt,
};
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The format has no version of its own, so that of the release stands for it.
const MAJOR_VERSION: &str = "2.";

/// In place of a parent that was never written, Claude Code takes the entry that is nearest in time
/// before the child, if it is this near.
const NEAREST_PARENT: SignedDuration = SignedDuration::from_secs(5);
const EDITING_TOOLS: [&str; 4] = ["Write", "Edit", "MultiEdit", "NotebookEdit"];

#[derive(Default)]
pub struct Node {
    pub span: Span,
    pub id: String,
    parent: Option<String>,
    time: Option<Timestamp>,
    /// It is a compaction, and what is before it no longer reaches the model.
    is_boundary: bool,
    /// Its place among the replies.
    pub reply: Option<usize>,
    /// The entry whose tool call it answers.
    source: Option<String>,
    /// It is the user's or the model's, and no note of Claude Code's.
    is_message: bool,
    /// The user typed it.
    pub is_prompt: bool,
    /// It says that plan mode is on, or that it is over.
    pub plan_mode: Option<bool>,
    pub has_call: bool,
    /// It calls the tool that proposes a plan.
    pub proposes: bool,
    /// The file that its call changes.
    pub edited: Option<String>,
    /// The node with its call's result.
    pub result: Option<usize>,
    /// It is a result, and an error.
    is_error: bool,
}

#[derive(Default)]
pub struct Index {
    pub header: SessionHeader,
    pub nodes: Vec<Node>,
    /// The nodes of each one's blocks.
    pub replies: Vec<Vec<usize>>,
    /// The last message, which the conversation goes on from.
    pub leaf: Option<usize>,
    /// The file that plan mode named, from each node that names one.
    pub plan_files: Vec<(usize, String)>,
    pub torn: Torn,
    by_id: HashMap<String, usize>,
    /// The nodes of the calls that have no result yet, by the calls' ids.
    open_calls: HashMap<String, usize>,
    /// The id of the reply that further blocks may belong to.
    open_reply: Option<String>,
    /// The replies after which the conversation went on as it does after an answer.
    answered: HashSet<usize>,
}

impl Index {
    pub fn read(file: impl Read, path: &Path) -> Result<Self> {
        Self::read_showing(file, path, |_, _| ())
    }

    /// Shows each node to `see` as it is added, with the bytes of its line.
    pub fn read_showing(
        file: impl Read,
        path: &Path,
        mut see: impl FnMut(&Node, &[u8]),
    ) -> Result<Self> {
        let mut index = Self::default();
        index.torn = read_objects(file, path, reply::BULK, |read, _, line| {
            let known = index.nodes.len();
            index.add(Span::of(read), line)?;
            index.nodes[known..].iter().for_each(|node| see(node, read.text));
            Ok(())
        })?;
        Ok(index)
    }

    fn add(&mut self, span: Span, line: &Object) -> Result<()> {
        note_header(&mut self.header, line)?;
        // An entry may be written again, as when a session is resumed.
        let id = line.get("uuid").string().filter(|id| !self.by_id.contains_key(id));
        let Some(id) = id.filter(|_| reply::is_in_conversation(line)) else { return Ok(()) };
        let (at, kind) = (self.nodes.len(), line.kind());
        let reply = (kind == "assistant").then(|| {
            let message = Some(line.object("message").get("id").words());
            if std::mem::replace(&mut self.open_reply, message.clone()) != message {
                self.replies.push(Vec::new());
            }
            let last = self.replies.len() - 1;
            self.replies[last].push(at);
            last
        });
        let mut node = Node {
            span,
            id: id.clone(),
            parent: line.get("parentUuid").string().or(line.get("logicalParentUuid").string()),
            time: line.get("timestamp").time(),
            is_boundary: line.get("subtype").is("compact_boundary"),
            reply,
            is_message: line.has("message"),
            source: line.get("sourceToolAssistantUUID").string(),
            ..Node::default()
        };
        match &*kind {
            "assistant" => self.note_calls(&mut node, line),
            "user" => self.note_users_entry(&mut node, line),
            "system" if line.get("subtype").is("turn_duration") => self.note_answered(&node),
            "attachment" => self.note_mode(&mut node, &line.get("attachment").object()),
            _ => {}
        }
        self.leaf = node.is_message.then_some(at).or(self.leaf);
        self.by_id.insert(id, at);
        self.nodes.push(node);
        Ok(())
    }

    fn note_mode(&mut self, node: &mut Node, attachment: &Object) {
        node.plan_mode = match &*attachment.kind() {
            "plan_mode" | "plan_mode_reentry" => Some(true),
            "plan_mode_exit" => Some(false),
            _ => return,
        };
        let file = attachment.get("planFilePath").string();
        self.plan_files.extend(file.map(|file| (self.nodes.len(), file)));
    }

    fn note_calls(&mut self, node: &mut Node, line: &Object) {
        for call in reply::calls(line) {
            let name = call.get("name").words();
            node.has_call = true;
            node.proposes |= name == reply::PROPOSE;
            if EDITING_TOOLS.contains(&&*name) {
                let input = call.get("input").object();
                node.edited =
                    input.get("file_path").string().or(input.get("notebook_path").string());
            }
            self.open_calls.insert(call.get("id").words(), self.nodes.len());
        }
    }

    fn note_users_entry(&mut self, node: &mut Node, line: &Object) {
        let results = reply::results(line);
        for result in &results {
            node.is_error |= result.get("is_error").is_true();
            if let Some(call) = self.open_calls.remove(&result.get("tool_use_id").words()) {
                self.nodes[call].result = Some(self.nodes.len());
            }
        }
        if node.source.is_none() && results.is_empty() {
            self.open_reply = None;
            node.is_prompt = !line.get("isMeta").is_true() && !reply::is_interruption(line);
        }
        if node.is_prompt {
            self.note_answered(node);
        }
    }

    /// Notes the reply that `follower` comes after, with at most Claude Code's own notes between.
    fn note_answered(&mut self, follower: &Node) {
        let parent = |node: &Node| self.find(node.parent.as_deref()?).map(|at| &self.nodes[at]);
        let before = std::iter::successors(parent(follower), |node| parent(node));
        let message = before.take(16).find(|node| node.is_message);
        self.answered.extend(message.and_then(|node| node.reply));
    }

    /// Whether the call in this node was refused, went wrong or has not ended.
    pub fn has_failed(&self, node: usize) -> bool {
        self.nodes[node].result.is_none_or(|result| self.nodes[result].is_error)
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// A reply, and the time of its last block.
    pub fn blocks(&self, file: &File, reply: usize) -> io::Result<(Blocks, Option<Timestamp>)> {
        let (mut blocks, mut time) = (Blocks::default(), None);
        for &node in &self.replies[reply] {
            let line = self.nodes[node].span.read(file)?;
            let entry = Object::parse(&line).unwrap_or_default();
            blocks.add(&entry);
            time = entry.get("timestamp").time();
        }
        // Many releases wrote a reply's blocks before they knew why it stopped.
        if blocks.stop_reason.is_none() && self.answered.contains(&reply) {
            blocks.stop_reason = Some("end_turn".to_owned());
        }
        Ok((blocks, time))
    }

    /// All that led to `leaf`, in the file's order, and then `leaf`. Its ancestors alone would lack
    /// the other calls that a reply made at once, and their results.
    pub fn history(&self, leaf: usize) -> Result<(Vec<usize>, Vec<Warning>)> {
        let mut warnings = Vec::new();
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
            next = match parent.as_deref().map(|parent| self.find(parent)) {
                Some(None) if !is_compacted => self.nearest_before(at, &kept),
                found => found.flatten().filter(|node| !(is_compacted && kept.contains(node))),
            };
            if let Some(parent) = parent.as_ref().filter(|_| next.is_none() && !is_compacted) {
                let message = format!(
                    "line {} names the parent `{}`, which was never written, so the history begins \
                     there, as it does for Claude Code",
                    span.line,
                    excerpt(parent, 80)
                );
                warnings.push(Warning::new(WarningKind::HistoryBroken, message));
            }
        }
        let replies = BTreeSet::from_iter(kept.iter().filter_map(|&node| self.nodes[node].reply));
        kept.extend(
            replies.iter().flat_map(|&reply| &self.replies[reply]).filter(|&&it| it < leaf),
        );
        for (at, node) in self.nodes[..leaf].iter().enumerate() {
            if node
                .source
                .as_deref()
                .and_then(|source| self.find(source))
                .is_some_and(|ancestor| kept.contains(&ancestor))
            {
                kept.insert(at);
            }
        }
        Ok((kept.into_iter().filter(|&node| node != leaf).chain([leaf]).collect(), warnings))
    }

    /// Of two at the same time, the first in the file.
    fn nearest_before(&self, child: usize, taken: &BTreeSet<usize>) -> Option<usize> {
        let time = self.nodes[child].time?;
        let gaps = self.nodes.iter().enumerate().filter_map(|(at, node)| {
            Some((time.duration_since(node.time?), at)).filter(|_| !taken.contains(&at))
        });
        let near = gaps.filter(|(gap, _)| (SignedDuration::ZERO..=NEAREST_PARENT).contains(gap));
        near.min().map(|(_, at)| at)
    }
}

/// Any line may be the first to name the session or its folder.
pub fn note_header(header: &mut SessionHeader, line: &Object) -> Result<()> {
    header.id = line.get("sessionId").string().unwrap_or(std::mem::take(&mut header.id));
    header.cwd = header.cwd.take().or_else(|| line.get("cwd").string().map(Into::into));
    header.login = super::login::recorded(line).or(header.login);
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
