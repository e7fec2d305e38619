//! Reads a task list as the tasks of a board, and ticks them.
//!
//! Every line of the file is the text of one task, or context that all workers get.

pub mod boxes;
mod check;
mod fences;
mod fields;
mod graph;
mod markdown;
mod names;
mod order;
mod outline;
mod paths;
mod prerequisites;
mod remarks;
mod select;
mod staffing;
pub mod task_master;
#[cfg(test)]
mod tests;
mod title;

pub use order::Order;
pub use staffing::Staffing;

use cwctl_protocol::{Environment, Error, ErrorKind, Result, Sha256, limits, status::Warning};
use cwctl_system::digest;
use markdown::Markdown;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Default)]
pub struct Item {
    pub id: String,
    /// Else the id is made from its place.
    pub has_own_id: bool,
    pub title: String,
    /// From 1.
    pub line: usize,
    /// The headings and boxes that it stands under, and then its own first line, as they are written.
    pub place: Vec<String>,
    /// All that is written under it, but for other tasks.
    pub details: String,
    pub is_ticked: bool,
    /// The places of its prerequisites.
    pub after: Vec<usize>,
    pub wave: usize,
    pub files: Vec<String>,
    pub check: Option<String>,
    pub role: Option<String>,
    pub candidate: Option<String>,
    pub on: Vec<String>,
    pub staffing: Staffing,
    /// The lines of its box and of its steps', from 0.
    boxes: Vec<usize>,
}

impl Item {
    /// The same for the same words and fields, however they are laid out or ticked.
    pub fn definition(&self) -> Sha256 {
        digest_of_words(&format!("{} {:?}", self.words(), (&self.files, &self.check, &self.role)))
    }

    /// Whether its words say that it leaves a test failing.
    pub fn is_test_first(&self) -> bool {
        staffing::is_test_first(&self.title, &self.details)
    }

    fn words(&self) -> String {
        let details: Vec<_> = self.details.lines().map(boxes::untick).collect();
        format!("{} {}", self.title, details.join(" "))
    }
}

fn digest_of_words(text: &str) -> Sha256 {
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !["-", "*", "+"].contains(word)).collect();
    digest::of(words.join(" ").nfc().collect::<String>())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Form {
    /// Boxes, or headings such as `### Task 1:`.
    #[default]
    Markdown,
    /// No task list. Its one task holds all of it.
    Prose,
    /// The tasks of this tag in Task Master's JSON.
    TaskMaster(String),
}

/// How a list is to be read.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub order: Order,
    /// For the `PATH` that tells a check's command from a sentence.
    pub env: &'a Environment,
    /// The tag that Task Master is switched to.
    pub tag: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Checklist {
    pub form: Form,
    pub title: String,
    pub items: Vec<Item>,
    /// All that is no task's text.
    pub context: String,
    pub warnings: Vec<Warning>,
    /// For each box that only stands for tasks, its line from 0 and their places.
    groups: Vec<(usize, Vec<usize>)>,
}

impl Checklist {
    pub fn read(text: &str, options: Options) -> Result<Self> {
        let mut list = match task_master::is_json(text) {
            true => task_master::read(text, options)?,
            false => Markdown::parse(text, options.env)?.read(options.order)?,
        };
        let earlier = order::arrange(&mut list.items)?;
        list.warnings.extend(order::unordered_mentions(&list.items, &earlier));
        Ok(list)
    }

    /// The list as a board has read it, with a task at each of these lines. It gives their text and
    /// their ticks, and not their order. A board thus keeps its tasks when the rules of reading change.
    pub fn read_again(text: &str, form: &Form, lines: &[usize]) -> Result<Self> {
        let env = &Environment::default();
        match form {
            Form::Markdown => Markdown::parse(text, env)?.with_tasks_at(lines),
            Form::Prose => Markdown::parse(text, env)?.as_one_task(),
            Form::TaskMaster(tag) => {
                task_master::read(text, Options { order: Order::Written, env, tag: Some(tag) })
            }
        }
    }

    /// Reads the file as it is now, and finds in it each task of this list that still has the same
    /// words. `pinned` is the text that this list was read from.
    pub fn find_in(&self, pinned: &str, present: &str) -> Result<(Self, Vec<Option<usize>>)> {
        let unticked = |line: &str| boxes::untick(line).trim_end().to_owned();
        let has_same_lines = pinned.lines().map(unticked).eq(present.lines().map(unticked));
        let now = if has_same_lines || self.form != Form::Markdown {
            let lines: Vec<_> = self.items.iter().map(|item| item.line).collect();
            Self::read_again(present, &self.form, &lines)?
        } else {
            Markdown::parse(present, &Environment::default())?.unordered()?
        };
        let words: Vec<_> = now.items.iter().map(|item| digest_of_words(&item.words())).collect();
        let mut taken = HashSet::new();
        let find = |item: &Item| {
            let wanted = digest_of_words(&item.words());
            let alike = (0..words.len()).filter(|at| words[*at] == wanted && !taken.contains(at));
            let found = alike.min_by_key(|&at| now.items[at].id != item.id)?;
            taken.insert(found);
            Some(found)
        };
        let places = self.items.iter().map(find).collect();
        Ok((now, places))
    }

    /// Whether a tick can show that this task is done.
    pub fn can_tick(&self, task: usize) -> bool {
        matches!(self.form, Form::TaskMaster(_)) || !self.items[task].boxes.is_empty()
    }

    /// `text`, from which this was read, with the tasks at these places ticked.
    pub fn tick(&self, text: &str, done: &[usize]) -> Result<String> {
        if let Form::TaskMaster(tag) = &self.form {
            return task_master::tick(text, tag, done);
        }
        let is_done = |task: &usize| self.items[*task].is_ticked || done.contains(task);
        let of_tasks = done.iter().flat_map(|&task| &self.items[task].boxes);
        let complete = self.groups.iter().filter(|(_, tasks)| {
            tasks.iter().all(is_done) && tasks.iter().any(|task| done.contains(task))
        });
        let lines: Vec<_> = of_tasks.chain(complete.map(|(line, _)| line)).copied().collect();
        Ok(boxes::tick(text, &lines))
    }
}

/// Whether a reply is laid out as a plan is, and is more than a remark such as "OK, waiting.".
pub fn is_like_a_plan(text: &str) -> bool {
    let is_item = |line: &&str| {
        let line =
            line.trim_start().trim_start_matches(|character: char| character.is_ascii_digit());
        ["- ", "* ", ". ", ") "].iter().any(|bullet| line.starts_with(bullet))
    };
    outline::Outline::of(text).is_ok_and(|outline| !outline.nodes.is_empty())
        || text.lines().filter(is_item).count() > 2
        || text.len() > 1000
}

/// Whether it has a task that is not done, and is not merely prose.
pub fn has_open_tasks(text: &str) -> bool {
    let list = Markdown::parse(text, &Environment::default()).and_then(Markdown::unordered);
    list.is_ok_and(|list| list.form != Form::Prose && list.items.iter().any(|item| !item.is_ticked))
}

/// As `t1` is `T01`.
pub fn is_same_id(one: &str, other: &str) -> bool {
    title::parts(one) == title::parts(other)
}

fn too_many() -> Error {
    Error::new(ErrorKind::Limit, format!("it has over {} tasks", limits::TASKS), "Split the plan.")
}
