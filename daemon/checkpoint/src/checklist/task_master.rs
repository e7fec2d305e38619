//! Task Master's `tasks.json`: a list of tasks for each tag, or in older files only one.

use super::{Checklist, Form, Item, Options, Order, order};
use cwctl_protocol::{
    Error, Result,
    input::{check_nesting, parse_object},
    limits,
    status::{Warning, WarningKind},
    text::{excerpt, some_of},
};
use cwctl_system::input;
use serde_json::{Value, value::RawValue};
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::Path,
};

const DEFAULT_TAG: &str = "master";
const DONE: [&str; 4] = ["done", "completed", "cancelled", "canceled"];
/// Task Master rewrites these as work goes on.
const UNSTABLE: [&str; 3] = ["status", "updatedAt", "previousStatus"];
/// The fields that come first in an assignment, before all others.
const LEADING: [&str; 4] = ["id", "title", "description", "details"];

/// Its values point into the file's text.
type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let inside = text.strip_prefix('[').unwrap_or(text).trim_start().strip_prefix('{');
    inside.is_some_and(|rest| rest.trim_start().starts_with(['"', '}', '“', '\'', '/']))
}

/// The tag that Task Master was last switched to, for the list at `.taskmaster/tasks/tasks.json`.
pub fn current_tag(list: &Path) -> Option<String> {
    let state: Value =
        input::read_json("the state", &list.parent()?.parent()?.join("state.json")).ok()?;
    Some(state["currentTag"].as_str()?.to_owned())
}

struct Task<'a> {
    json: &'a RawValue,
    fields: Object<'a>,
}

impl<'a> Task<'a> {
    fn all_in(list: &'a RawValue) -> Option<Vec<Self>> {
        let all: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
        let task = |json: &'a RawValue| Some(Self { json, fields: object(json)? });
        all.into_iter().map(task).collect()
    }

    fn value(&self, name: &str) -> Value {
        self.fields
            .get(name)
            .and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default()
    }

    fn text(&self, name: &str) -> String {
        plain(&self.value(name))
    }

    fn is_done(&self) -> bool {
        DONE.contains(&&*self.text("status"))
    }

    fn subtasks(&self) -> Vec<Self> {
        self.fields.get("subtasks").and_then(|raw| Self::all_in(raw)).unwrap_or_default()
    }

    /// Every field but its id, its title and its status, with each subtask as a box.
    fn details(&self) -> String {
        let mut paragraphs = vec![self.text("description"), self.text("details")];
        let subtasks = self.subtasks();
        for name in self.fields.keys().filter(|name| !LEADING.contains(&name.as_str())) {
            let is_apart =
                UNSTABLE.contains(&name.as_str()) || name == "subtasks" && !subtasks.is_empty();
            let text = self.text(name);
            if !is_apart && !text.is_empty() {
                paragraphs.push(format!("{name}: {text}"));
            }
        }
        for subtask in subtasks {
            let mark = if subtask.is_done() { 'x' } else { ' ' };
            let (id, title, details) =
                (subtask.text("id"), subtask.text("title"), subtask.details());
            let details: String = details.lines().map(|line| format!("\n  {line}")).collect();
            paragraphs.push(format!("- [{mark}] {id}. {title}{details}"));
        }
        paragraphs.retain(|paragraph| !paragraph.trim().is_empty());
        paragraphs.join("\n\n")
    }
}

fn object(json: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(json.get()).ok()
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

fn span(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.get().len()
}

struct Tag<'a> {
    tasks: Vec<Task<'a>>,
    /// What stands beside its tasks, such as `metadata`.
    others: Object<'a>,
}

impl Tag<'_> {
    fn has_open_task(&self) -> bool {
        self.tasks.iter().any(|task| !task.is_done())
    }
}

fn tags(text: &str) -> Result<BTreeMap<String, Tag<'_>>> {
    check_nesting(text)?;
    let whole: &RawValue = serde_json::from_str(text).map_err(|cause| {
        let explained =
            parse_object::<Value>(text).err().filter(|_| text.trim_start().starts_with('{'));
        explained
            .unwrap_or(Error::invalid(format!("not valid JSON: {cause}"), "Correct that line."))
    })?;
    fn tag(json: &RawValue) -> Option<Tag<'_>> {
        let mut others = object(json)?;
        Some(Tag { tasks: Task::all_in(others.remove("tasks")?)?, others })
    }
    let bare = || Some(Tag { tasks: Task::all_in(whole)?, others: Object::new() });
    let mut tags: BTreeMap<_, _> = match tag(whole).or_else(bare) {
        Some(only) => [(DEFAULT_TAG.to_owned(), only)].into(),
        None => {
            let all = object(whole).unwrap_or_default().into_iter();
            all.filter_map(|(name, json)| Some((name, tag(json)?))).collect()
        }
    };
    tags.retain(|_, tag| !tag.tasks.is_empty());
    Ok(tags)
}

/// The tag that is wanted, else the default one, else the only one with work left.
fn choose(tags: &BTreeMap<String, Tag>, wanted: Option<&str>) -> Result<String> {
    let open: Vec<_> = tags.keys().filter(|name| tags[*name].has_open_task()).collect();
    let wanted = wanted.filter(|name| tags.contains_key(*name));
    match (wanted, &open[..], tags.keys().next()) {
        (Some(name), ..) => Ok(name.to_owned()),
        _ if open.iter().any(|name| *name == DEFAULT_TAG) => Ok(DEFAULT_TAG.to_owned()),
        (_, &[only], _) | (_, [], Some(only)) => Ok(only.clone()),
        (_, [], None) => Err(Error::invalid(
            "it is JSON, and has no list of `tasks`",
            "Give Task Master's tasks.json, or a Markdown list.",
        )),
        _ => Err(Error::invalid(
            format!("these tags all have open tasks: {}", some_of(open, 10)),
            "Choose one with `task-master use-tag NAME`, which writes `currentTag` to .taskmaster/state.json.",
        )),
    }
}

pub(super) fn read(text: &str, options: Options) -> Result<Checklist> {
    let tags = tags(text)?;
    let name = choose(&tags, options.tag)?;
    let Tag { tasks, others } = &tags[&name];
    if tasks.len() > limits::TASKS {
        return Err(super::too_many());
    }
    let mut list = Checklist { form: Form::TaskMaster(name.clone()), ..Checklist::default() };
    let (mut line, mut counted, mut places) = (1, 0, HashMap::new());
    for (place, task) in tasks.iter().enumerate() {
        let start = span(text, task.json).start;
        line += text[counted..start].matches('\n').count();
        counted = start;
        let (id, status) = (task.text("id"), task.text("status"));
        if id.is_empty() || places.insert(id.clone(), place).is_some() {
            let problem = format!("line {line}: the task has no `id` of its own");
            return Err(Error::invalid(problem, "Give it one that no other task has."));
        }
        let is_left_open =
            task.is_done() && task.subtasks().iter().any(|subtask| !subtask.is_done());
        let remark = match &*status {
            "deferred" | "blocked" => {
                Some(format!("`{status}` counts as open; cancel the task to leave it out"))
            }
            "done" if is_left_open => {
                Some(format!("{id} is done, so no worker gets its open subtasks"))
            }
            _ => None,
        };
        list.warnings
            .extend(remark.map(|remark| {
                Warning::new(WarningKind::TodoBox, format!("line {line}: {remark}"))
            }));
        list.items.push(Item {
            id,
            has_own_id: true,
            title: task.text("title").split_whitespace().collect::<Vec<_>>().join(" "),
            line,
            details: task.details(),
            is_ticked: task.is_done(),
            ..Item::default()
        });
    }
    for (task, item) in tasks.iter().zip(&mut list.items).filter(|(_, item)| !item.is_ticked) {
        item.after = prerequisites(task, &places)
            .map_err(|error| error.at(format_args!("line {}", item.line)))?;
    }
    // Task Master gives every task its dependencies, so a list that has any has stated its order.
    let is_stated = tasks.iter().any(|task| task.fields.contains_key("dependencies"));
    let order = if is_stated && options.order == Order::Written {
        Order::SideBySide
    } else {
        options.order
    };
    order::apply(order, &mut list.items, &vec![Default::default(); tasks.len()]);
    list.context = others.iter().map(|(name, json)| format!("{name}: {json}\n")).collect();
    let passed_over: Vec<_> =
        tags.keys().filter(|tag| **tag != name && tags[*tag].has_open_task()).collect();
    if !passed_over.is_empty() {
        let message =
            format!("only the tag `{name}` is read, and not {}", some_of(passed_over, 10));
        list.warnings.push(Warning::new(WarningKind::TodoTag, message));
    }
    list.title = if name == DEFAULT_TAG { String::new() } else { name };
    Ok(list)
}

/// A subtask, such as `3.1`, stands for its task.
fn prerequisites(task: &Task, places: &HashMap<String, usize>) -> Result<Vec<usize>> {
    let own = places.get(&task.text("id"));
    let mut after = Vec::new();
    for id in task.value("dependencies").as_array().into_iter().flatten().map(plain) {
        let of_subtask = || places.get(id.split_once('.')?.0);
        match (places.get(&id), of_subtask()) {
            (Some(&place), _) => after.push(place),
            (None, Some(place)) => after.extend(Some(*place).filter(|_| Some(place) != own)),
            (None, None) => {
                let problem = format!("the prerequisite `{}` is not a task", excerpt(&id, 80));
                return Err(Error::invalid(problem, "Take it out of `dependencies`."));
            }
        }
    }
    Ok(after)
}

/// `text` with these tasks and their subtasks done. No other byte changes.
pub(super) fn tick(text: &str, tag: &str, done: &[usize]) -> Result<String> {
    let tags = tags(text.trim_start_matches('\u{feff}'))?;
    let mut edits = Vec::new();
    for task in done.iter().filter_map(|&place| tags.get(tag)?.tasks.get(place)) {
        for open in task.subtasks().iter().chain([task]).filter(|subtask| !subtask.is_done()) {
            let inside = span(text, open.json).start + 1;
            edits.push(match open.fields.get("status") {
                Some(status) => (span(text, status), r#""done""#),
                None if open.fields.is_empty() => continue,
                None => (inside..inside, r#""status": "done","#),
            });
        }
    }
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut ticked = text.to_owned();
    edits.into_iter().for_each(|(range, status)| ticked.replace_range(range, status));
    Ok(ticked)
}

/// The titles and texts of all its tags' tasks, as Markdown, with each task on the line that it has
/// here. Task Master rewrites statuses and times as it goes, and that changes no task.
pub fn as_checklist(text: &str) -> Option<String> {
    let tags = Some(text).filter(|text| is_json(text)).and_then(|text| tags(text).ok())?;
    let mut tasks: Vec<_> = tags.values().flat_map(|tag| &tag.tasks).collect();
    tasks.sort_by_key(|task| span(text, task.json).start);
    let (mut list, mut counted) = (String::new(), 0);
    for task in tasks {
        let start = span(text, task.json).start;
        let lines = text[counted..start].matches('\n').count();
        list += &"\n".repeat(if list.is_empty() { lines } else { lines.max(1) });
        counted = start;
        let words = format!("{} {} {}", task.text("id"), task.text("title"), task.details());
        list += &format!("- [ ] {}", words.replace("- [x]", "- [ ]").replace('\n', " "));
    }
    Some(list)
}
