//! A board's task list: the pinned copy that it works from, and the user's file. All of it blocks.

use cwctl_checkpoint::{
    PLAN, TODO,
    checklist::{Checklist, Form, Options, Order, task_master},
    verify::is_on_another_branch,
};
use cwctl_core::job::{Job, Task, TaskOrder};
use cwctl_keeper::assignment::quoted;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, Sha256,
    checkpoint::{Checkpoint, CheckpointState},
    input::{decode, decode_exactly, encode_like},
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::{digest, faults::crash_point, files, input};
use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

/// More context than this is only pointed to.
const CONTEXT_BYTES: usize = 128 << 10;

/// The task list, or else the plan.
pub fn require(checkpoint: &Checkpoint) -> Result<()> {
    if checkpoint.todo.is_some() || checkpoint.plan.is_some() || checkpoint.plan_sha256.is_some() {
        return Ok(());
    }
    Err(Error::invalid(
        format!("the checkpoint {} has no task list to take tasks from", checkpoint.id),
        "Pin it with --todo FILE, or have `cwctl go` take the tasks from the reply itself.",
    ))
}

/// For messages.
pub fn name(checkpoint: &Checkpoint) -> String {
    let file = checkpoint.todo.as_ref().or(checkpoint.plan.as_ref());
    file.map_or("the plan".to_owned(), |file| file.display().to_string())
}

fn pinned_file(checkpoint: &Checkpoint) -> PathBuf {
    checkpoint.dir.join(if checkpoint.todo.is_some() { TODO } else { PLAN })
}

fn pinned_text(checkpoint: &Checkpoint) -> Result<String> {
    require(checkpoint)?;
    match (&checkpoint.todo, checkpoint.state) {
        (Some(original), CheckpointState::Pending) => input::read_text("the task list", original),
        _ => input::read_text("the task list", &pinned_file(checkpoint)),
    }
}

#[derive(Clone, Copy)]
pub enum ReadAs {
    List,
    /// For a plan that is yet to be split.
    OneTask,
}

pub fn read_as_one_task(checkpoint: &Checkpoint) -> Result<Checklist> {
    let list = Checklist::read_again(&pinned_text(checkpoint)?, &Form::Prose, &[]);
    list.map_err(|error| error.at(name(checkpoint)))
}

pub fn read(checkpoint: &Checkpoint, order: TaskOrder, env: &Environment) -> Result<Checklist> {
    let order = match order {
        TaskOrder::Written => Order::Written,
        TaskOrder::SideBySide => Order::SideBySide,
        TaskOrder::Strict => Order::Strict,
    };
    let tag = checkpoint.todo.as_deref().and_then(task_master::current_tag);
    let options = Options { order, env, tag: tag.as_deref() };
    let text = pinned_text(checkpoint)?;
    // Else it would pass for prose, and be one task.
    if name(checkpoint).ends_with(".json") && !task_master::is_json(&text) {
        let problem = format!("{}: line 1: it does not begin as JSON does", name(checkpoint));
        return Err(Error::invalid(problem, "Take out any comment or code fence around it."));
    }
    Checklist::read(&text, options).map_err(|error| {
        let how = match checkpoint.todo.is_some() || checkpoint.plan.is_some() {
            true => String::new(),
            false => format!(
                " Ask the agent for that, or fix a copy of {} and give it to `cwctl go`.",
                pinned_file(checkpoint).display()
            ),
        };
        let hint = format!("{}{how}", error.hint);
        error.at(name(checkpoint)).with_hint(hint)
    })
}

/// The list's first heading, else the plan's, else the name of its file or of its first task.
pub fn title(checkpoint: &Checkpoint, list: &Checklist) -> String {
    let of_plan = || {
        let text = input::read_text("the plan", &checkpoint.dir.join(PLAN)).ok()?;
        Some(Checklist::read_again(&text, &Form::Prose, &[]).ok()?.title)
    };
    let of_file = || Some(checkpoint.todo.as_ref()?.file_name()?.to_string_lossy().into_owned());
    let own = Some(list.title.clone()).filter(|title| !title.is_empty());
    own.or_else(of_plan).or_else(of_file).unwrap_or_default()
}

/// A paragraph for a prompt, or nothing. The pinned conversation ends before these words.
pub fn said_after(checkpoint: &Checkpoint) -> String {
    if checkpoint.said_after.is_empty() {
        return String::new();
    }
    format!(
        "\nAfter the plan, the user said this. Where it changes the plan, follow it:\n{}",
        quoted(&checkpoint.said_after.join("\n\n"))
    )
}

/// The pinned list, with one item for each of the board's tasks that it has.
pub struct PinnedTodo<'a> {
    checkpoint: &'a Checkpoint,
    tasks: Vec<&'a Task>,
    text: String,
    list: Arc<Checklist>,
}

/// Keeps the last list, since a board would else read all of it again for each task.
fn read_again(text: &str, form: &Form, lines: &[usize]) -> Result<Arc<Checklist>> {
    static LAST: Mutex<Option<(Sha256, Arc<Checklist>)>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let key = digest::of(format!("{form:?} {lines:?} {text}"));
    if let Some((_, list)) = last().as_ref().filter(|(known, _)| *known == key) {
        return Ok(list.clone());
    }
    let list = Arc::new(Checklist::read_again(text, form, lines)?);
    *last() = Some((key, list.clone()));
    Ok(list)
}

impl<'a> PinnedTodo<'a> {
    pub fn of(job: &'a Job, checkpoint: &'a Checkpoint) -> Result<Self> {
        let tasks: Vec<_> = job.tasks.iter().filter(|task| task.line > 0).collect();
        let (lines, text) =
            (Vec::from_iter(tasks.iter().map(|task| task.line)), pinned_text(checkpoint)?);
        let list = read_again(&text, &job.the_board().form.read()?, &lines)?;
        Ok(Self { checkpoint, tasks, text, list })
    }

    fn place_of(&self, task: &Task) -> Result<usize> {
        let place = self.tasks.iter().position(|listed| listed.part == task.part);
        place.filter(|&place| place < self.list.items.len()).ok_or_else(|| {
            let problem = format!("the pinned task list no longer has the task {}", task.id);
            Error::new(ErrorKind::CheckpointChanged, problem, "Amend the board.")
        })
    }

    /// Its own words, as paragraphs.
    pub fn assignment(&self, task: &Task) -> Result<Vec<&str>> {
        let item = &self.list.items[self.place_of(task)?];
        Ok(match self.list.form {
            Form::Prose => vec![&item.details],
            _ => vec![&item.title, &item.details],
        })
    }

    /// Where the task stands in the list, and all that the list says outside its tasks.
    pub fn context(&self, task: &Task) -> Result<String> {
        Ok(self.rest_of_list(task)? + &said_after(self.checkpoint))
    }

    fn rest_of_list(&self, task: &Task) -> Result<String> {
        if self.list.form == Form::Prose {
            return Ok("\nThe plan is approved, and all of it is yours to carry out.\n".to_owned());
        }
        let (place, context) = (&self.list.items[self.place_of(task)?].place, &self.list.context);
        let mut text =
            "\nThis is one task of the task list. Other workers have the rest, so do only this one.\n"
                .to_owned();
        if !place.is_empty() {
            text += &format!("\nIt stands at line {}:\n{}", task.line, quoted(&place.join("\n")));
        }
        if context.len() > CONTEXT_BYTES {
            let file = pinned_file(self.checkpoint);
            text += &format!("\nFirst read what {} says outside its tasks.\n", file.display());
        } else if !context.trim().is_empty() {
            text += &format!(
                "\nOutside its tasks, the task list says this to every worker:\n{}",
                quoted(context)
            );
        }
        Ok(text)
    }

    /// A task that someone has ticked since it was pinned may be done, and is not paid for unasked.
    pub fn require_open(&self, task: &Task) -> Result<()> {
        let todo = self.checkpoint.todo.as_ref().filter(|_| !is_on_another_branch(self.checkpoint));
        let present = todo.and_then(|todo| input::read_text("the task list", todo).ok());
        let present = present.filter(|present| *present != self.text);
        let Some((now, places)) =
            present.and_then(|present| self.list.find_in(&self.text, &present).ok())
        else {
            return Ok(());
        };
        let place = self.place_of(task)?;
        let is_newly_ticked =
            |found: &usize| now.items[*found].is_ticked && !self.list.items[place].is_ticked;
        let Some(found) = places[place].filter(is_newly_ticked) else { return Ok(()) };
        let (file, line) = (name(self.checkpoint), now.items[found].line);
        Err(Error::new(
            ErrorKind::PlanChanged,
            format!("{file}: {} was ticked at line {line} before it had started", task.id),
            "Untick it, or have the board follow with `cwctl plan amend`.",
        ))
    }

    /// Ticks these parts in the user's file as it is now, where they still read as they did. Returns
    /// the file, if any of them can be ticked.
    pub fn tick(&self, parts: &[String]) -> Result<(Option<PathBuf>, Option<Warning>)> {
        let is_landed = |&place: &usize| parts.contains(&self.tasks[place].part);
        let landed: Vec<_> = (0..self.tasks.len()).filter(is_landed).collect();
        let Some(todo) = self.checkpoint.todo.as_ref().filter(|_| self.list.form != Form::Prose)
        else {
            return Ok((None, None));
        };
        let bytes = input::read("the task list", todo)?;
        let (now, places) = self
            .list
            .find_in(&self.text, &decode(&bytes)?)
            .map_err(|error| error.at(todo.display()))?;
        let text = decode_exactly(&bytes)?;
        let found: Vec<_> = landed.iter().filter_map(|&place| places[place]).collect();
        let ticked = now.tick(&text, &found)?;
        if ticked != text {
            rewrite(todo, &encode_like(&bytes, &ticked))?;
        }
        let changed = landed.iter().filter(|&&place| places[place].is_none());
        let changed: Vec<_> = changed.map(|&place| &self.tasks[place].id).collect();
        let message = format!(
            "{} no longer has these as they were carried out, so they are not ticked: {}",
            todo.display(),
            some_of(&changed, 10)
        );
        let shows_it = ticked != text || found.iter().any(|&place| now.can_tick(place));
        let warning = (!changed.is_empty()).then(|| Warning::new(WarningKind::NotTicked, message));
        Ok((shows_it.then(|| todo.clone()), warning))
    }
}

/// Over the old text, which it all but equals. That keeps its links, owner and mode.
fn rewrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = |mut file: std::fs::File| {
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        files::sync_file(&file).inspect(|()| crash_point())
    };
    std::fs::File::options()
        .write(true)
        .open(path)
        .and_then(write)
        .map_err(|cause| Error::io("write", path, &cause))
}
