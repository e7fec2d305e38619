//! Points out what in a Markdown file looks like work, and is no open task.

use super::{Item, boxes, markdown::Markdown, select::PHASE, title};
use cwctl_protocol::{
    status::{Warning, WarningKind},
    text::{count, excerpt},
};
use std::collections::{BTreeMap, HashSet};

fn remark(line: usize, message: &str) -> Warning {
    Warning::new(WarningKind::TodoBox, format!("line {}: {message}", line + 1))
}

impl Markdown {
    pub fn remarks(&self, items: &[Item]) -> Vec<Warning> {
        let mut remarks = self.odd_marks(items);
        remarks.extend(self.open_boxes_left_out(items));
        remarks.extend(self.phases_without_tasks());
        remarks.extend(self.hidden_tasks());
        remarks
    }

    /// `[-]` is "cancelled" to some and "begun" to others.
    fn odd_marks(&self, items: &[Item]) -> Vec<Warning> {
        let open = self.tasks.iter().zip(items).filter(|(_, item)| !item.is_ticked);
        let remarks = open.filter_map(|(&node, item)| {
            let mark = self.outline.nodes[node].mark.as_ref().filter(|mark| !mark.is_empty())?;
            let message = format!(
                "`[{mark}]` counts as open; tick the task or strike it through to leave it out"
            );
            Some(remark(item.line - 1, &message))
        });
        remarks.collect()
    }

    /// One remark for each heading or task that has any.
    fn open_boxes_left_out(&self, items: &[Item]) -> Vec<Warning> {
        let nodes = &self.outline.nodes;
        let mut by_holder: BTreeMap<usize, usize> = BTreeMap::new();
        for node in (0..nodes.len()).filter(|&node| nodes[node].is_open_box()) {
            let mut outer = self.outline.above(node);
            let holder = match self.owner_of(node) {
                Some(task) if items[task].is_ticked => {
                    outer.find(|&outer| nodes[outer].is_ticked()).or(Some(self.tasks[task]))
                }
                None if self.tasks_in(node).is_empty() && self.fields[node].id.is_none() => {
                    outer.find(|&outer| !nodes[outer].is_box())
                }
                _ => None,
            };
            if let Some(holder) = holder.filter(|&holder| !nodes[holder].is_struck) {
                *by_holder.entry(holder).or_default() += 1;
            }
        }
        let describe = |(holder, boxes): (usize, usize)| {
            let (boxes, title) =
                (count(boxes, "open box", "open boxes"), excerpt(&nodes[holder].title, 50));
            let message = match nodes[holder].is_box() || self.place_of(holder).is_some() {
                true => format!("\"{title}\" is marked as done, so no worker gets its {boxes}"),
                false => format!(
                    "\"{title}\" is read as context for every task, and its {boxes} will not be ticked; \
                     give a box an id to make it a task"
                ),
            };
            remark(nodes[holder].lines.start, &message)
        };
        by_holder.into_iter().map(describe).collect()
    }

    fn phases_without_tasks(&self) -> Vec<Warning> {
        let nodes = &self.outline.nodes;
        let is_phase = |&node: &usize| !nodes[node].is_box() && PHASE.is_match(&nodes[node].title);
        let (bare, worked): (Vec<_>, Vec<_>) =
            (0..nodes.len()).filter(is_phase).partition(|&node| self.tasks_in(node).is_empty());
        let with_work: HashSet<_> = worked.iter().map(|&node| nodes[node].parent).collect();
        let is_left_out = |&node: &usize| {
            with_work.contains(&nodes[node].parent)
                && self.owner_of(node).is_none()
                && !title::says_done(&nodes[node].title)
        };
        let describe = |node: usize| {
            let title = excerpt(&nodes[node].title, 50);
            let message =
                format!("\"{title}\" has no task, so nobody will carry it out; give it a box");
            remark(nodes[node].lines.start, &message)
        };
        bare.into_iter().filter(is_left_out).map(describe).collect()
    }

    /// A box that Markdown takes for indented code or for part of a paragraph, and a task's heading
    /// after a code fence that was left open.
    fn hidden_tasks(&self) -> Vec<Warning> {
        let (outline, mut is_read) = (&self.outline, vec![false; self.outline.lines.len()]);
        outline.nodes.iter().for_each(|node| is_read[node.lines.start] = true);
        let mut is_in_task = vec![false; is_read.len()];
        self.tasks
            .iter()
            .for_each(|&node| is_in_task[outline.nodes[node].lines.clone()].fill(true));
        let has_task_headings = self.tasks.iter().any(|&node| !outline.nodes[node].is_box());
        let mut remarks = Vec::new();
        for (at, line) in outline.lines.iter().enumerate().filter(|&(at, _)| !is_read[at]) {
            let heading = line.strip_prefix("##").map(|rest| rest.trim_start_matches(['#', ' ']));
            let id =
                heading.filter(|_| has_task_headings).and_then(|heading| title::take_id(heading).0);
            if id.is_some_and(|id| id.says_task()) && outline.is_code[at] {
                remarks.push(remark(
                    at,
                    "this task's heading is inside a code block, so it is no task",
                ));
            } else if !outline.is_code[at] && line.starts_with("[ ] ") {
                remarks.push(remark(at, "this box has no `- ` before it, so it is no task"));
            } else if !outline.is_code[at] && !is_in_task[at] && boxes::is_box(line) {
                let message = "Markdown does not read this as a list item, so it is no task; \
                               check its indentation, and that it is in no comment";
                remarks.push(remark(at, message));
            }
        }
        remarks.truncate(10);
        remarks
    }
}
