//! The headings and boxes of a Markdown file, as a tree with their lines.

use super::{boxes, fences};
use cwctl_protocol::{Error, ErrorKind, Result, limits};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use std::ops::Range;

/// The most headings and boxes in a file.
const NODES: usize = limits::TASKS * 20;
/// The most list items within each other.
const DEPTH: usize = 64;

pub struct Node {
    /// Its own lines and all below it, from 0.
    pub lines: Range<usize>,
    /// What stands between the brackets of its box. None for a heading.
    pub mark: Option<String>,
    pub title: String,
    /// Its title is struck through.
    pub is_struck: bool,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

impl Node {
    pub fn is_box(&self) -> bool {
        self.mark.is_some()
    }

    pub fn is_ticked(&self) -> bool {
        self.is_struck || self.mark.as_deref().is_some_and(boxes::is_tick)
    }

    pub fn is_open_box(&self) -> bool {
        self.is_box() && !self.is_ticked()
    }
}

pub struct Outline {
    pub lines: Vec<String>,
    /// In the order of their lines, so that those below a node follow it.
    pub nodes: Vec<Node>,
    /// For each line, whether it is in a fenced code block.
    pub is_code: Vec<bool>,
    /// The lines of each fenced code block.
    pub code_blocks: Vec<Range<usize>>,
}

impl Outline {
    pub fn of(markdown: &str) -> Result<Self> {
        let lines: Vec<_> = markdown.lines().map(plain_spaces).collect();
        // The parser takes quadratic time over a line such as `- - - x`.
        let is_too_deep = |line: &String| {
            let bullets =
                line.split_whitespace().take_while(|word| ["-", "*", "+", ">"].contains(word));
            bullets.count() > DEPTH && line.contains(char::is_alphanumeric)
        };
        if let Some(line) = lines.iter().position(is_too_deep) {
            return Err(too_deep(line));
        }
        let mut plain: Vec<_> = lines.iter().map(|line| boxes::untick(line)).collect();
        for line in fences::nested(&lines) {
            plain[line] = plain[line].replace(['`', '~'], "'");
        }
        let is_code = vec![false; lines.len()];
        let mut outline = Self { lines, nodes: Vec::new(), is_code, code_blocks: Vec::new() };
        outline.parse(&(plain.join("\n") + "\n"))?;
        Ok(outline)
    }

    /// `plain` has the same lines, with every box as `[ ]`.
    fn parse(&mut self, plain: &str) -> Result<()> {
        let ends: Vec<_> = plain.match_indices('\n').map(|(at, _)| at).collect();
        let line_at = |offset| ends.partition_point(|&end| end < offset);
        let line_count = self.lines.len();
        let lines_of = |span: Range<usize>| {
            let last = line_at(span.start + plain[span.clone()].trim_end().len());
            line_at(span.start)..(last + 1).min(line_count)
        };
        let mut headings: Vec<(HeadingLevel, usize)> = Vec::new();
        // The open list items, each with its lines and the node of its box.
        let mut items: Vec<(Range<usize>, Option<usize>)> = Vec::new();
        let mut quotes = 0;
        let options = Options::ENABLE_TASKLISTS;
        let start = front_matter_bytes(plain);
        for (event, span) in Parser::new_ext(&plain[start..], options).into_offset_iter() {
            let span = span.start + start..span.end + start;
            let first = line_at(span.start);
            match event {
                Event::Start(Tag::BlockQuote(_)) => quotes += 1,
                Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
                Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced() => {
                    let lines = lines_of(span);
                    self.is_code[lines.clone()].fill(true);
                    self.code_blocks.push(lines);
                }
                Event::Start(Tag::Heading { level, .. }) if items.is_empty() && quotes == 0 => {
                    while let Some((_, closed)) = headings.pop_if(|(open, _)| *open >= level) {
                        self.nodes[closed].lines.end = first;
                    }
                    let title = self.lines[first].trim().trim_start_matches('#');
                    let title = title.trim_end_matches('#').strip_suffix(' ').unwrap_or(title);
                    let title = title.trim().to_owned();
                    let parent = headings.last().map(|&(_, node)| node);
                    headings.push((level, self.add(first..line_count, None, &title, parent)?));
                }
                Event::Start(Tag::Item) if items.len() == DEPTH => return Err(too_deep(first)),
                Event::Start(Tag::Item) => items.push((lines_of(span), None)),
                Event::End(TagEnd::Item) => drop(items.pop()),
                Event::TaskListMarker(_) if quotes == 0 => {
                    let outer_box = items.iter().rev().find_map(|&(_, node)| node);
                    let parent = outer_box.or(headings.last().map(|&(_, node)| node));
                    let Some((item, node)) = items.last_mut() else { continue };
                    let line = self.lines[first].clone();
                    let (mark, title) = boxes::locate(&line).unwrap_or_default();
                    let mark = Some(line[mark].trim().to_owned());
                    *node = Some(self.add(first..item.end, mark, title, parent)?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        lines: Range<usize>,
        mark: Option<String>,
        title: &str,
        parent: Option<usize>,
    ) -> Result<usize> {
        let node = self.nodes.len();
        if node == NODES {
            return Err(super::too_many());
        }
        if let Some(parent) = parent {
            self.nodes[parent].children.push(node);
        }
        let is_struck = is_struck(title.trim());
        let title = title.trim().replace("~~", "");
        self.nodes.push(Node { lines, mark, title, is_struck, parent, children: Vec::new() });
        Ok(node)
    }

    /// Text that was saved from a terminal may have a colour code before a bullet, which hides the task.
    pub fn require_no_colours(&self) -> Result<()> {
        let hides_task = |line: &str| {
            let rest =
                line.trim_start().strip_prefix("\x1b[").and_then(|rest| rest.split_once('m'));
            rest.is_some_and(|(_, text)| boxes::is_box(text) || text.starts_with('#'))
        };
        match (0..self.lines.len()).find(|&at| !self.is_code[at] && hides_task(&self.lines[at])) {
            Some(at) => Err(Error::invalid(
                format!("line {} begins with a terminal's colour code", at + 1),
                "Save the list as plain text.",
            )),
            None => Ok(()),
        }
    }

    /// All the nodes under this one.
    pub fn below(&self, node: usize) -> Range<usize> {
        let end = self.nodes[node].lines.end;
        node + 1..self.nodes.partition_point(|other| other.lines.start < end).max(node + 1)
    }

    /// The nodes around this one, nearest first.
    pub fn above(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(self.nodes[node].parent, |&outer| self.nodes[outer].parent)
    }

    /// The lines under its title that are not a child's.
    pub fn own_lines(&self, node: usize) -> Vec<usize> {
        let Node { lines, children, .. } = &self.nodes[node];
        let (mut own, mut next) = (Vec::new(), lines.start + 1);
        for &child in children {
            own.extend(next..self.nodes[child].lines.start);
            next = self.nodes[child].lines.end;
        }
        own.extend(next..lines.end);
        own
    }

    /// These lines, without the indentation that they share.
    pub fn text_of(&self, lines: &[usize]) -> String {
        let lines = lines.iter().map(|&line| &*self.lines[line]);
        let shared = lines.clone().filter(|line| !line.trim().is_empty()).map(indent).min();
        let lines = lines.map(|line| line.get(shared.unwrap_or(0)..).unwrap_or_default());
        lines.map(str::trim_end).collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned()
    }

    /// Its first heading, or else its first line with any words.
    pub fn title(&self) -> String {
        let heading = self.nodes.iter().find(|node| !node.is_box() && !node.title.is_empty());
        let first_line = || self.lines.iter().find(|line| line.contains(char::is_alphanumeric));
        let title = heading.or(self.nodes.first()).map(|node| &node.title).or_else(first_line);
        title.map(|title| without_bold(title)).unwrap_or_default()
    }
}

fn too_deep(line: usize) -> Error {
    let problem = format!("line {}: the list is nested over {DEPTH} deep", line + 1);
    Error::new(ErrorKind::Limit, problem, "Flatten it.")
}

/// The length of a YAML header, whose closing line would make a heading of the line above it.
fn front_matter_bytes(text: &str) -> usize {
    let Some(rest) = text.strip_prefix("---\n") else { return 0 };
    let begins_with_key = rest.split_once(':').is_some_and(|(key, _)| {
        key.trim_start().chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
    });
    rest.find("\n---\n").filter(|_| begins_with_key).map_or(0, |end| end + "---\n\n---\n".len())
}

/// All of its title but an id before it and a remark in brackets or after a dash.
fn is_struck(title: &str) -> bool {
    let [before, _, after] = title.splitn(3, "~~").collect::<Vec<_>>()[..] else { return false };
    let is_id = before.split_whitespace().all(|word| word.contains(char::is_numeric));
    is_id && (after.is_empty() || after.trim_start().starts_with(['(', '-', '–', '—']))
}

/// On one line. The stars of a glob such as `src/**/*.rs` stay.
pub fn without_bold(title: &str) -> String {
    let is_glob = |word: &str| word.contains("/**") || word.contains("**/");
    let words = title
        .split_whitespace()
        .map(|word| if is_glob(word) { word.to_owned() } else { word.replace("**", "") });
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Text that was copied from a page has no-break spaces and bullets of its own.
fn plain_spaces(line: &str) -> String {
    let line = line.replace(['\u{a0}', '\u{202f}'], " ");
    match line.trim_start().starts_with(['•', '–', '—']) {
        true => line.replacen(['•', '–', '—'], "-", 1),
        false => line,
    }
}
