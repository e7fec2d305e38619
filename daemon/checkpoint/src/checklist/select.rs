//! Decides which headings and boxes are tasks. The rest is a task's steps, or context for all.

use super::{
    fields::Fields,
    graph::Graph,
    outline::Outline,
    title::{self, Id, Style, is_part_of, pattern},
};
use regex::Regex;
use std::{collections::HashSet, sync::LazyLock};

/// Boxes under such a heading say when the work is good, or what is not part of it.
static CRITERIA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:\w+ ){0,2}(?:definition of done|dod|done when|(?:acceptance|success|exit|completion|done) (?:criteria|metrics)|out of scope|non-goals|open questions)\b|^(?:later|not now|deferred|future (?:work|ideas|enhancements|improvements))\W*(?:$|\()",
    )
});
/// Boxes under such a heading are work in a plain list, and a closing checklist beside other tasks.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(?:verif\w+|validation|test plan|acceptance|checks|sign-?off)\b")
});
/// The same, but only where no other heading has a task.
static TRYING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(?:test(?:ing|s)|review)\b"));
/// The same, but only beside tasks with ids.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(?:checklist|notes?|gates?|progress|tracking|status|prerequisites|summary)\b")
});
pub static PHASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\W*(?:(?:phase|stage|milestone|step) +[0-9]|[0-9]+\.[0-9])"));

pub struct Selection<'a> {
    outline: &'a Outline,
    fields: &'a [Fields],
    graph: &'a Graph,
    /// The kinds of id of the headings that have steps. Their like are tasks even with none.
    kinds_with_steps: HashSet<String>,
    /// In the order of their lines.
    tasks: Vec<usize>,
}

impl<'a> Selection<'a> {
    /// The nodes that are tasks.
    pub fn of(outline: &'a Outline, fields: &'a [Fields], graph: &'a Graph) -> Vec<usize> {
        let mut this =
            Self { outline, fields, graph, kinds_with_steps: HashSet::new(), tasks: Vec::new() };
        let has_steps = |&node: &usize| !this.is_box(node) && this.boxes_in(node).next().is_some();
        let nodes = 0..outline.nodes.len();
        this.kinds_with_steps =
            nodes.clone().filter(has_steps).filter_map(|node| this.kind_of_id(node)).collect();
        for node in nodes.filter(|&node| outline.nodes[node].parent.is_none()) {
            this.visit(node);
        }
        this.drop_repeated_headings();
        this.drop_closing_checklists();
        this.tasks
    }

    fn is_box(&self, node: usize) -> bool {
        self.outline.nodes[node].is_box()
    }

    fn id(&self, node: usize) -> Option<&'a Id> {
        self.fields[node].id.as_ref()
    }

    fn boxes_in(&self, node: usize) -> impl Iterator<Item = usize> {
        self.outline.nodes[node].children.iter().copied().filter(|&child| self.is_box(child))
    }

    /// The letters of an id. A plain number has none, since it may count any sections.
    fn kind_of_id(&self, node: usize) -> Option<String> {
        let id = self.id(node)?;
        match id.style {
            Style::Task | Style::Lettered => Some(title::parts(&id.text).0),
            Style::Step => Some("step".to_owned()),
            Style::Number => None,
        }
    }

    fn visit(&mut self, node: usize) {
        let children = &self.outline.nodes[node].children;
        let (apart, steps): (Vec<usize>, Vec<usize>) =
            children.iter().partition(|&&child| self.stands_apart(child, node));
        let is_task = match self.is_box(node) {
            true if apart.is_empty() => !self.is_left_to_its_parts(node),
            true => self.has_work_of_its_own(node, &apart),
            false => apart.is_empty() && self.is_task_heading(node),
        };
        if is_task {
            self.tasks.push(node);
        }
        for &child in children.iter().filter(|child| !is_task || !steps.contains(child)) {
            self.visit(child);
        }
    }

    fn is_task_heading(&self, node: usize) -> bool {
        self.id(node).is_some_and(Id::says_task)
            || self.kind_of_id(node).is_some_and(|kind| self.kinds_with_steps.contains(&kind))
    }

    /// Whether `child` is, or holds, a task of its own, and is not a step of `parent`.
    fn stands_apart(&self, child: usize, parent: usize) -> bool {
        let (id, outer) = (self.id(child), self.id(parent));
        let is_its_part =
            id.zip(outer).is_some_and(|(id, outer)| is_part_of(&id.text, &outer.text));
        let mut within = std::iter::once(child).chain(self.outline.below(child));
        if !self.is_box(child) {
            return within.any(|node| self.id(node).is_some_and(|id| id.says_task()));
        }
        if id.is_some_and(|id| id.style == Style::Step) {
            return false;
        }
        let nodes = &self.outline.nodes;
        let is_left_open = nodes[parent].is_ticked()
            && !nodes[parent].is_struck
            && nodes[child].is_open_box()
            && id.is_some();
        is_left_open
            || self.fields[child].has_any()
            || id.is_some_and(Id::is_a_name) && !is_its_part
            || within.any(|node| self.id(node).is_some_and(|id| self.graph.names(&id.text)))
    }

    /// For a box with tasks under it. Without a name of its own, it only groups them.
    fn has_work_of_its_own(&self, node: usize, tasks: &[usize]) -> bool {
        let Some(id) = self.id(node) else { return false };
        let is_its_part =
            |&task: &usize| self.id(task).is_some_and(|part| is_part_of(&part.text, &id.text));
        self.graph.names(&id.text) || id.is_a_name() && !tasks.iter().all(is_its_part)
    }

    /// Kiro writes `2.1` beside `2.` as often as under it, and its graph then names only the parts.
    fn is_left_to_its_parts(&self, node: usize) -> bool {
        self.id(node)
            .is_some_and(|id| !self.graph.names(&id.text) && self.graph.names_part_of(&id.text))
    }

    /// A box with the id of a task's heading only tracks that task.
    fn drop_repeated_headings(&mut self) {
        let key = |node| self.id(node).filter(|id| id.style != Style::Number).map(|id| &id.text);
        let headings: HashSet<_> = self
            .tasks
            .iter()
            .filter(|&&node| !self.is_box(node))
            .filter_map(|&task| key(task))
            .collect();
        let is_repeat =
            |node| self.is_box(node) && key(node).is_some_and(|id| headings.contains(id));
        self.tasks = self.tasks.iter().copied().filter(|&node| !is_repeat(node)).collect();
    }

    fn drop_closing_checklists(&mut self) {
        let has_ids = self.tasks.iter().any(|&node| self.id(node).is_some());
        let is_plain = |node: usize| {
            self.is_box(node) && self.id(node).is_none() && !self.fields[node].has_any()
        };
        let is_criterion = |node: usize| is_plain(node) && self.is_under(node, &CRITERIA, false);
        let is_closing = |node: usize| is_plain(node) && self.is_under(node, &CLOSING, true);
        let is_trying = |node: usize| is_plain(node) && self.is_under(node, &TRYING, true);
        // The plan's prose is then the work, and the boxes only say how to try it.
        let has_only_closing = self
            .tasks
            .iter()
            .all(|&task| is_criterion(task) || is_closing(task) || is_trying(task))
            && self.has_section_without_boxes();
        let is_context = |node: usize| {
            is_criterion(node)
                || has_only_closing
                || has_ids && is_closing(node)
                || has_ids && is_plain(node) && self.is_under(node, &ASIDE, true)
        };
        self.tasks = self.tasks.iter().copied().filter(|&node| !is_context(node)).collect();
    }

    /// The file's own title is passed over, and with `but_phases` so is `Phase 4: Verification`.
    fn is_under(&self, node: usize, words: &Regex, but_phases: bool) -> bool {
        let is_title =
            |heading: usize| self.outline.below(heading) == (1..self.outline.nodes.len());
        self.outline.above(node).filter(|&outer| !self.is_box(outer)).any(|heading| {
            let title = &self.fields[heading].title;
            let is_passed_over = but_phases
                && (is_title(heading) || PHASE.is_match(&self.outline.nodes[heading].title));
            !is_passed_over
                && words.is_match(
                    title.trim_start_matches(|character: char| !character.is_alphabetic()),
                )
        })
    }

    fn has_section_without_boxes(&self) -> bool {
        let has_text = |node| {
            self.outline
                .own_lines(node)
                .iter()
                .any(|&line| !self.outline.lines[line].trim().is_empty())
        };
        (0..self.outline.nodes.len()).any(|node| {
            !self.is_box(node) && self.boxes_in(node).next().is_none() && has_text(node)
        })
    }
}
