//! The headings and boxes of a Markdown file, as a tree with their lines.

use crate::checkpoint::todo::untick;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::ops::Range;

pub struct Node {
    /// Its own lines and all below it, from 0.
    pub lines: Range<usize>,
    /// None for a heading.
    pub is_ticked: Option<bool>,
    pub title: String,
    /// Its box is `[-]`, which is "cancelled" to some and "begun" to others.
    pub is_dashed: bool,
    pub parent: Option<usize>,
}

pub struct Outline {
    pub lines: Vec<String>,
    pub nodes: Vec<Node>,
}

impl Outline {
    pub fn of(markdown: &str) -> Self {
        let lines: Vec<_> = markdown.lines().map(plain_spaces).collect();
        let unticked: String = lines.iter().map(|line| untick(line) + "\n").collect();
        let ends: Vec<_> = unticked.match_indices('\n').map(|(at, _)| at).collect();
        let line_at = |offset| ends.partition_point(|&end| end < offset);
        let mut nodes: Vec<Node> = Vec::new();
        // The open headings with their levels, and the open items with their boxes.
        let (mut headings, mut items) = (Vec::<(_, usize)>::new(), Vec::<(Range<usize>, _)>::new());
        let mut quotes = 0;
        for (event, span) in
            Parser::new_ext(&unticked, Options::ENABLE_TASKLISTS).into_offset_iter()
        {
            let first = line_at(span.start);
            match event {
                Event::Start(Tag::BlockQuote(_)) => quotes += 1,
                Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
                Event::Start(Tag::Heading { level, .. }) if items.is_empty() && quotes == 0 => {
                    while let Some((_, closed)) = headings.pop_if(|(open, _)| *open >= level) {
                        nodes[closed].lines.end = first;
                    }
                    let title = lines[first].trim().trim_matches('#').trim().to_owned();
                    let parent = headings.last().map(|it| it.1);
                    headings.push((level, nodes.len()));
                    nodes.push(Node {
                        lines: first..lines.len(),
                        is_ticked: None,
                        is_dashed: false,
                        title,
                        parent,
                    });
                }
                Event::Start(Tag::Item) => {
                    let last = line_at(span.start + unticked[span.clone()].trim_end().len());
                    items.push((first..(last + 1).min(lines.len()), None));
                }
                Event::End(TagEnd::Item) => drop(items.pop()),
                Event::TaskListMarker(_) if quotes == 0 => {
                    let parent =
                        items.iter().rev().find_map(|it| it.1).or(headings.last().map(|it| it.1));
                    let Some((item, node)) = items.last_mut() else { continue };
                    let (mark, title) = box_of(&lines[first]).unwrap_or_default();
                    let (mark, title) = (lines[first][mark].trim(), title.trim());
                    let is_ticked =
                        Some(["x", "X", "✓", "✔", "✅"].contains(&mark) || is_struck(title));
                    *node = Some(nodes.len());
                    nodes.push(Node {
                        lines: first..item.end,
                        is_ticked,
                        is_dashed: mark == "-",
                        title: title.replace("~~", ""),
                        parent,
                    });
                }
                _ => {}
            }
        }
        Self { lines, nodes }
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> + Clone {
        let below = parent + 1..self.nodes.len();
        let below =
            below.take_while(move |&it| self.nodes[it].lines.start < self.nodes[parent].lines.end);
        below.filter(move |&it| self.nodes[it].parent == Some(parent))
    }

    /// The lines under its title that are not a child's.
    pub fn own_lines(&self, node: usize) -> Vec<usize> {
        let children: Vec<_> = self.children(node).map(|child| &self.nodes[child].lines).collect();
        let lines = self.nodes[node].lines.clone().skip(1);
        lines.filter(|line| !children.iter().any(|child| child.contains(line))).collect()
    }

    /// All that is under its title, without the indentation that the lines share.
    pub fn details(&self, node: usize) -> String {
        let Range { start, end } = self.nodes[node].lines;
        let lines = self.lines.get(start + 1..end).unwrap_or_default();
        let shared = lines.iter().filter(|it| !it.trim().is_empty()).map(|it| indent(it)).min();
        let lines =
            lines.iter().map(|line| line.get(shared.unwrap_or(0)..).unwrap_or_default().trim_end());
        lines.collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned()
    }
}

/// All of its title but an id before it and a remark in brackets or after a dash.
fn is_struck(title: &str) -> bool {
    let [before, _, after] = title.splitn(3, "~~").collect::<Vec<_>>()[..] else { return false };
    let is_id = before.split_whitespace().all(|word| word.contains(char::is_numeric));
    is_id && (after.is_empty() || after.trim_start().starts_with(['(', '-', '–', '—']))
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Where the mark between a line's brackets is, and what follows them.
pub fn box_of(line: &str) -> Option<(Range<usize>, &str)> {
    let start = line.find('[')? + 1;
    let end = start + line[start..].find(']')?;
    Some((start..end, &line[end + 1..]))
}

/// Text that was copied from a page has no-break spaces and bullets of its own.
fn plain_spaces(line: &str) -> String {
    let line = line.replace(['\u{a0}', '\u{202f}'], " ");
    match line.trim_start().starts_with(['•', '–', '—']) {
        true => line.replacen(['•', '–', '—'], "-", 1),
        false => line,
    }
}
