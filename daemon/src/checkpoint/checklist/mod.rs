//! Reads a Markdown checklist as the tasks of a board, and ticks them.

mod fields;
mod order;
mod outline;
#[cfg(test)]
mod tests;

use crate::store::digest;
use cwctl_protocol::{Error, ErrorKind, Result, Sha256, limits, status::Warning};
use fields::Fields;
use order::Name;
use outline::Outline;
use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Default)]
pub struct Item {
    pub id: String,
    /// Else the id is made from its place.
    pub has_own_id: bool,
    pub title: String,
    /// From 1.
    pub line: usize,
    /// All that is written under it.
    pub details: String,
    pub is_ticked: bool,
    /// The places of its prerequisites.
    pub after: Vec<usize>,
    pub wave: usize,
    pub files: Vec<String>,
    pub check: Option<String>,
    pub role: Option<String>,
    pub candidate: Option<String>,
    /// The lines of its box and of its steps', from 0.
    boxes: Vec<usize>,
}

impl Item {
    /// The same for the same words, however they are laid out or ticked.
    pub fn definition(&self) -> Sha256 {
        let details: Vec<_> = self.details.lines().map(super::todo::untick).collect();
        let text = format!(
            "{} {} {:?}",
            self.title,
            details.join(" "),
            (&self.files, &self.check, &self.role)
        );
        let words: Vec<_> =
            text.split_whitespace().filter(|word| !["-", "*", "+"].contains(word)).collect();
        digest::of(words.join(" ").nfc().collect::<String>())
    }
}

#[derive(Debug)]
pub struct Checklist {
    pub items: Vec<Item>,
    pub warnings: Vec<Warning>,
    /// For each box that only holds tasks, its line from 0 and their places.
    sections: Vec<(usize, Vec<usize>)>,
}

struct Reader {
    outline: Outline,
    fields: Vec<Fields>,
    list: Checklist,
    /// For each task, its own prerequisites and those of the sections around it.
    after: Vec<Vec<(String, usize)>>,
    names: Vec<Name>,
}

impl Checklist {
    /// With `in_order`, each task also comes after the one above it.
    pub fn read(markdown: &str, in_order: bool) -> Result<Self> {
        let outline = Outline::of(markdown);
        if outline.nodes.len() > limits::TASKS * 20 {
            return Err(too_many());
        }
        let fields = (0..outline.nodes.len())
            .map(|node| Fields::of(&outline, node))
            .collect::<Result<_>>()?;
        let list = Self { items: Vec::new(), warnings: Vec::new(), sections: Vec::new() };
        let mut reader = Reader { outline, fields, list, after: Vec::new(), names: Vec::new() };
        for node in 0..reader.outline.nodes.len() {
            if reader.outline.nodes[node].parent.is_none() {
                reader.visit(node, &Fields::default(), false)?;
            }
        }
        reader.finish(in_order)
    }

    /// `text`, from which this was read, with the boxes of the `done` tasks ticked.
    pub fn tick(&self, text: &str, is_done: impl Fn(&Item) -> bool) -> String {
        let done: Vec<_> = self.items.iter().map(|item| item.is_ticked || is_done(item)).collect();
        let of_tasks = self.items.iter().filter(|it| is_done(it)).flat_map(|it| &it.boxes);
        let of_sections =
            self.sections.iter().filter(|(_, tasks)| tasks.iter().all(|&it| done[it]));
        let boxes: Vec<_> = of_tasks.chain(of_sections.map(|(line, _)| line)).collect();
        let ending = if text.contains('\n') { '\n' } else { '\r' };
        let mut lines: Vec<_> = text.split_inclusive(ending).map(str::to_owned).collect();
        for &at in boxes {
            let Some(line) = lines.get_mut(at) else { continue };
            let open = outline::box_of(line)
                .map(|it| it.0)
                .filter(|mark| !line[mark.clone()].contains(['x', 'X']));
            open.into_iter().for_each(|mark| line.replace_range(mark, "x"));
        }
        lines.concat()
    }
}

impl Reader {
    /// A box's boxes are its steps, unless they stand as tasks by themselves. So are a heading's,
    /// if the heading has an id.
    fn is_task(&self, node: usize) -> bool {
        let (own, mut children) = (&self.fields[node], self.outline.children(node));
        let is_box = |it: usize| self.outline.nodes[it].is_ticked.is_some();
        let is_numbered_part = |id: &String| {
            let rest = own.id.as_ref().and_then(|own| id.strip_prefix(own));
            rest.is_some_and(|rest| !rest.starts_with(char::is_numeric))
        };
        let stands_alone = |it: usize| {
            let Fields { has_any, is_counted, id, .. } = &self.fields[it];
            *has_any || !is_counted && id.as_ref().is_some_and(|id| !is_numbered_part(id))
        };
        let is_task_heading = own.id.as_ref().is_some_and(|id| {
            id.starts_with(char::is_alphabetic)
                || !self.outline.nodes[node].title.starts_with(char::is_numeric)
        });
        (is_box(node) || is_task_heading && children.clone().any(is_box))
            && !children.any(stands_alone)
    }

    fn visit(&mut self, node: usize, around: &Fields, is_within_ticked: bool) -> Result<()> {
        let (line, tick) =
            (self.outline.nodes[node].lines.start, self.outline.nodes[node].is_ticked);
        let (mut own, first, is_task) =
            (self.fields[node].clone(), self.list.items.len(), self.is_task(node));
        // The text under a plain heading is prose, whatever its labels.
        if tick.is_none() && !is_task {
            own = Fields { id: own.id, title: own.title, after: own.after, ..Fields::default() };
            own.after.retain(|(list, _)| list.contains(|it: char| it.is_ascii_digit()));
        }
        self.list.warnings.append(&mut own.warnings);
        own.after.extend(around.after.iter().cloned());
        own.files = if own.files.is_empty() { around.files.clone() } else { own.files };
        (own.check, own.role, own.candidate) = (
            own.check.or(around.check.clone()),
            own.role.or(around.role.clone()),
            own.candidate.or(around.candidate.clone()),
        );
        let is_ticked = is_within_ticked || tick == Some(true);
        if is_task {
            self.add(node, own.clone(), is_ticked)?;
        } else {
            for child in self.outline.children(node).collect::<Vec<_>>() {
                self.visit(child, &own, is_ticked)?;
            }
        }
        let tasks = Vec::from_iter(first..self.list.items.len());
        self.list.sections.extend(tick.filter(|_| !is_task).map(|_| (line, tasks.clone())));
        let name = Name { id: own.id.filter(|_| !is_task), title: own.title, tasks };
        self.names.extend(Some(name).filter(|it| !it.tasks.is_empty()));
        Ok(())
    }

    fn add(&mut self, node: usize, own: Fields, is_ticked: bool) -> Result<()> {
        let lines = &self.outline.nodes[node].lines;
        let below = self.outline.nodes[node..].iter().take_while(|it| it.lines.start < lines.end);
        let (boxes, ticks): (_, Vec<_>) =
            below.filter_map(|it| Some((it.lines.start, it.is_ticked?))).unzip();
        let is_heading = self.outline.nodes[node].is_ticked.is_none();
        let item = Item {
            has_own_id: own.id.is_some(),
            id: own.id.unwrap_or_default(),
            title: own.title,
            line: lines.start + 1,
            details: self.outline.details(node),
            is_ticked: is_ticked || is_heading && ticks.iter().all(|&it| it),
            files: own.files,
            check: own.check,
            role: own.role,
            candidate: own.candidate,
            boxes,
            ..Item::default()
        };
        if item.title.is_empty() && item.details.is_empty() && !item.has_own_id {
            return Err(Error::invalid(
                format!("line {}: the task has no text", item.line),
                "Give it a title.",
            ));
        }
        let is_twin = |other: &&Item| item.has_own_id && other.id.eq_ignore_ascii_case(&item.id);
        if let Some(twin) = self.list.items.iter().find(is_twin) {
            return Err(Error::invalid(
                format!(
                    "line {}: the id `{}` is that of line {} too",
                    item.line, item.id, twin.line
                ),
                "Give each task its own before its title, even where the title begins with a word such as `S3`.",
            ));
        }
        if self.outline.nodes[node].is_dashed && !item.is_ticked {
            let message = format!(
                "line {}: `[-]` counts as open; tick the task or strike it through to leave it out",
                item.line
            );
            self.list.warnings.push(Warning::new("todo-box", message));
        }
        self.after.push(own.after);
        self.list.items.push(item);
        if self.list.items.len() > limits::TASKS { Err(too_many()) } else { Ok(()) }
    }

    fn finish(mut self, in_order: bool) -> Result<Checklist> {
        let items = &mut self.list.items;
        if items.is_empty() {
            return Err(Error::invalid(
                "it has no task",
                "Write each as a line such as `- [ ] T01 Add the parser`.",
            ));
        }
        for at in 0..items.len() {
            if !items[at].has_own_id {
                items[at].id = free_id(at + 1, |id| {
                    items.iter().any(|it| order::parts(&it.id) == order::parts(id))
                });
            }
            self.names.push(Name {
                id: Some(items[at].id.clone()),
                title: String::new(),
                tasks: vec![at],
            });
        }
        for (at, lists) in self.after.iter().enumerate() {
            let mut after = Vec::from_iter(at.checked_sub(1).filter(|_| in_order));
            for (list, line) in lists {
                after.extend(
                    order::resolve(list, &self.names)
                        .map_err(|it| it.at(format_args!("line {line}")))?,
                );
            }
            after.sort_unstable();
            after.dedup();
            items[at].after = after;
        }
        order::arrange(items)?;
        self.list.warnings.extend(order::unordered_mentions(items));
        Ok(self.list)
    }
}

/// `T01` for the first task, unless that is taken.
pub fn free_id(place: usize, is_taken: impl Fn(&str) -> bool) -> String {
    (place..).map(|number| format!("T{number:02}")).find(|id| !is_taken(id)).unwrap_or_default()
}

fn too_many() -> Error {
    Error::new(ErrorKind::Limit, format!("it has over {} tasks", limits::TASKS), "Split the plan.")
}
