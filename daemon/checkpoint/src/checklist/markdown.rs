//! Makes the tasks of a Markdown file from its outline.

use super::{
    Checklist, Form, Item, Order, Staffing,
    fields::Fields,
    graph::Graph,
    outline::{Outline, without_bold},
    select::Selection,
    title::{self, Id, Style, is_part_of, parts},
};
use cwctl_protocol::{Environment, Error, ErrorKind, Result, limits};
use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

pub struct Markdown {
    pub outline: Outline,
    /// For each node.
    pub fields: Vec<Fields>,
    /// The nodes that are tasks, in order.
    pub tasks: Vec<usize>,
}

impl Markdown {
    pub fn parse(text: &str, env: &Environment) -> Result<Self> {
        let outline = Outline::of(text)?;
        let fields = (0..outline.nodes.len()).map(|node| Fields::of(&outline, node, env)).collect();
        Ok(Self { outline, fields, tasks: Vec::new() })
    }

    pub fn read(mut self, order: Order) -> Result<Checklist> {
        self.outline.require_no_colours()?;
        let graph = Graph::of(&self.outline)?;
        let mut list = self.select(&graph)?;
        if list.form == Form::Prose {
            return Ok(list);
        }
        for node in self.nodes_with_fields() {
            self.fields[node].error.clone().map_or(Ok(()), Err)?;
            list.warnings.extend(self.fields[node].warnings.clone());
        }
        self.require_distinct_ids(&list.items)?;
        if let Some(empty) =
            list.items.iter().find(|item| !item.has_own_id && item.words().trim().is_empty())
        {
            let problem = format!("line {}: the task has no text", empty.line);
            return Err(Error::invalid(problem, "Give it a title."));
        }
        self.put_in_order(&mut list, &graph, order)?;
        list.warnings.extend(self.remarks(&list.items));
        Ok(list)
    }

    /// The tasks with their text, where their order does not matter.
    pub fn unordered(mut self) -> Result<Checklist> {
        let graph = Graph::of(&self.outline)?;
        self.select(&graph)
    }

    fn select(&mut self, graph: &Graph) -> Result<Checklist> {
        self.tasks = Selection::of(&self.outline, &self.fields, graph);
        match self.tasks.len() {
            0 => self.as_one_task(),
            1..=limits::TASKS => Ok(self.list()),
            _ => Err(super::too_many()),
        }
    }

    pub fn with_tasks_at(mut self, lines: &[usize]) -> Result<Checklist> {
        for line in lines {
            let node = self.outline.nodes.binary_search_by_key(line, |node| node.lines.start + 1);
            self.tasks.push(node.map_err(|_| {
                let problem = format!("the pinned task list has no task at line {line}");
                Error::new(ErrorKind::CheckpointChanged, problem, "Amend the board.")
            })?);
        }
        Ok(self.list())
    }

    pub fn as_one_task(&self) -> Result<Checklist> {
        let title = self.outline.title();
        if title.is_empty() {
            return Err(Error::invalid(
                "it has no task",
                "Write each as a line such as `- [ ] T01 Add the parser`.",
            ));
        }
        let details = self.outline.text_of(&Vec::from_iter(0..self.outline.lines.len()));
        let item = Item {
            id: "T01".to_owned(),
            title: title.clone(),
            line: 1,
            details,
            ..Item::default()
        };
        Ok(Checklist { form: Form::Prose, title, items: vec![item], ..Checklist::default() })
    }

    pub fn place_of(&self, node: usize) -> Option<usize> {
        self.tasks.binary_search(&node).ok()
    }

    /// The places of the tasks that are this node or under it.
    pub fn tasks_in(&self, node: usize) -> Range<usize> {
        let end = self.outline.below(node).end;
        self.tasks.partition_point(|&task| task < node)
            ..self.tasks.partition_point(|&task| task < end)
    }

    /// The place of the task whose text has this node.
    pub fn owner_of(&self, node: usize) -> Option<usize> {
        std::iter::once(node).chain(self.outline.above(node)).find_map(|outer| self.place_of(outer))
    }

    /// The text under a plain heading is prose, whatever its labels. Under a box or a heading with
    /// an id, the fields hold for the tasks within.
    fn passes_fields_on(&self, node: usize) -> bool {
        self.outline.nodes[node].is_box()
            || self.fields[node].id.as_ref().is_some_and(Id::says_task)
    }

    fn nodes_with_fields(&self) -> Vec<usize> {
        let has_open_task = |node| self.tasks_in(node).any(|task| !self.is_done(self.tasks[task]));
        let counts = |&node: &usize| self.place_of(node).is_some() || self.passes_fields_on(node);
        (0..self.fields.len()).filter(counts).filter(|&node| has_open_task(node)).collect()
    }

    fn list(&self) -> Checklist {
        // An inner task comes later, and takes its lines from the one around it.
        let mut owners = vec![None; self.outline.lines.len()];
        for (task, &node) in self.tasks.iter().enumerate() {
            owners[self.outline.nodes[node].lines.clone()].fill(Some(task));
        }
        let mut items: Vec<_> =
            (0..self.tasks.len()).map(|task| self.item(task, &owners)).collect();
        self.give_ids(&mut items);
        let context = Vec::from_iter((0..owners.len()).filter(|&line| owners[line].is_none()));
        let mut context = self.outline.text_of(&context);
        while context.contains("\n\n\n") {
            context = context.replace("\n\n\n", "\n\n");
        }
        let heading = self.outline.nodes.iter().enumerate().find(|(_, node)| !node.is_box());
        let heading = heading.filter(|&(node, _)| self.owner_of(node).is_none());
        let title = heading.map(|(_, node)| without_bold(&node.title)).unwrap_or_default();
        let groups = self.groups(&items);
        for (line, tasks) in &groups {
            let tracker = self.outline.nodes.iter().find(|node| node.lines.start == *line);
            if let ([task], Some(tracker)) = (&tasks[..], tracker) {
                let is_heading = !self.outline.nodes[self.tasks[*task]].is_box();
                items[*task].is_ticked |= is_heading && tracker.is_ticked();
            }
        }
        Checklist { form: Form::Markdown, title, items, context, warnings: Vec::new(), groups }
    }

    fn item(&self, task: usize, owners: &[Option<usize>]) -> Item {
        let (node, nodes) = (self.tasks[task], &self.outline.nodes);
        let own_lines =
            nodes[node].lines.clone().skip(1).filter(|&line| owners[line] == Some(task));
        let own_boxes = (node..self.outline.below(node).end)
            .filter(|&inner| nodes[inner].is_box())
            .map(|inner| nodes[inner].lines.start)
            .filter(|&line| owners[line] == Some(task));
        let outer = self.outline.above(node).filter(|&outer| self.passes_fields_on(outer));
        let nearest_first =
            || [node].into_iter().chain(outer.clone()).map(|outer| &self.fields[outer]);
        let mut place: Vec<_> = std::iter::once(node)
            .chain(self.outline.above(node))
            .map(|outer| self.outline.lines[nodes[outer].lines.start].trim().to_owned())
            .collect();
        place.reverse();
        let fields = &self.fields[node];
        Item {
            id: fields.id.as_ref().map(|id| id.text.clone()).unwrap_or_default(),
            has_own_id: fields.id.is_some(),
            title: fields.title.clone(),
            line: nodes[node].lines.start + 1,
            place,
            details: self.outline.text_of(&Vec::from_iter(own_lines)),
            is_ticked: self.is_done(node),
            files: nearest_first()
                .map(|fields| fields.files.clone())
                .find(|files| !files.is_empty())
                .unwrap_or_default(),
            check: nearest_first().find_map(|fields| fields.check.clone()),
            role: nearest_first().find_map(|fields| fields.role.clone()),
            candidate: nearest_first().find_map(|fields| fields.candidate.clone()),
            on: nearest_first()
                .map(|fields| fields.on.clone())
                .find(|on| !on.is_empty())
                .unwrap_or_default(),
            staffing: nearest_first()
                .map(|fields| fields.staffing.clone())
                .find(|staffing| *staffing != Staffing::default())
                .unwrap_or_default(),
            boxes: own_boxes.collect(),
            ..Item::default()
        }
    }

    /// A tick on a box around a task counts only if that box is no task, and the inner one has no id.
    fn is_done(&self, node: usize) -> bool {
        let (nodes, mut outer) = (&self.outline.nodes, self.outline.above(node));
        if nodes[node].is_ticked() || outer.clone().any(|outer| nodes[outer].is_struck) {
            return true;
        }
        if nodes[node].is_box() {
            let is_ticked_group =
                |outer| self.place_of(outer).is_none() && nodes[outer].is_ticked();
            return self.fields[node].id.is_none() && outer.any(is_ticked_group);
        }
        let steps = Vec::from_iter(self.outline.below(node).filter(|&inner| nodes[inner].is_box()));
        let says_done = |heading: usize| title::says_done(&nodes[heading].title);
        says_done(node)
            || self.fields[node].is_done
            || match steps.is_empty() {
                true => outer.any(says_done),
                false => steps.iter().all(|&step| nodes[step].is_ticked()),
            }
    }

    /// A task gets one from its place if it has none, or shares it with another.
    fn give_ids(&self, items: &mut [Item]) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        items.iter().for_each(|item| *uses.entry(item.id.to_lowercase()).or_default() += 1);
        for (item, &node) in items.iter_mut().zip(&self.tasks) {
            if item.has_own_id && uses[&item.id.to_lowercase()] > 1 {
                item.has_own_id = false;
                // It may be the title's first word, as in `S3 upload`.
                let is_word =
                    self.fields[node].id.as_ref().is_some_and(|id| id.style == Style::Lettered);
                if is_word {
                    item.title = format!("{} {}", item.id, item.title);
                }
            }
        }
        let mut taken: HashSet<_> =
            items.iter().filter(|item| item.has_own_id).map(|item| parts(&item.id)).collect();
        let mut number = 0;
        for (at, item) in items.iter_mut().enumerate().filter(|(_, item)| !item.has_own_id) {
            number = number.max(at);
            item.id = loop {
                number += 1;
                let id = format!("T{number:02}");
                if taken.insert(parts(&id)) {
                    break id;
                }
            };
        }
    }

    /// Each phase may count its tasks from 1 again, and two titles may begin with a word such as
    /// `S3`. Any other id that two open tasks share is a slip, and what waits for it is a guess.
    fn require_distinct_ids(&self, items: &[Item]) -> Result<()> {
        let mut seen = HashMap::new();
        for (item, &node) in items.iter().zip(&self.tasks).filter(|(item, _)| !item.is_ticked) {
            let Some(id) = &self.fields[node].id else { continue };
            let is_counted = id.text.starts_with(char::is_numeric);
            if id.may_be_a_word() {
                continue;
            }
            let section = self.outline.nodes[node].parent.filter(|_| is_counted);
            if let Some(first) = seen.insert((id.text.to_lowercase(), section), item.line) {
                // Markdown numbers a list by itself, so its items may all begin with `1.`.
                if id.style == Style::Number && !id.text.contains('.') {
                    continue;
                }
                return Err(Error::invalid(
                    format!("line {}: the id `{}` is that of line {first} too", item.line, id.text),
                    "Give each task an id of its own before its title.",
                ));
            }
        }
        Ok(())
    }

    /// The boxes that stand for tasks: those under them, or those that bear their id.
    fn groups(&self, items: &[Item]) -> Vec<(usize, Vec<usize>)> {
        let nodes = &self.outline.nodes;
        let is_context = |&node: &usize| nodes[node].is_box() && self.owner_of(node).is_none();
        let group = |node: usize| {
            let mut tasks = Vec::from_iter(self.tasks_in(node));
            if let Some(id) = self.fields[node].id.as_ref().filter(|_| tasks.is_empty()) {
                let bears_it = |item: &Item| item.id == id.text || is_part_of(&item.id, &id.text);
                tasks.extend(
                    (0..items.len())
                        .filter(|&place| items[place].has_own_id && bears_it(&items[place])),
                );
            }
            (!tasks.is_empty()).then_some((nodes[node].lines.start, tasks))
        };
        (0..nodes.len()).filter(is_context).filter_map(group).collect()
    }
}
