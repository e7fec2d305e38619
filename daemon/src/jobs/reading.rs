//! Takes a board's tasks from a pinned task list, and checks that each could be started.

use super::{
    options::default_to_planner,
    staffing::Staffer,
    todo::{self, ReadAs},
};
use crate::{jobs::branch::board_git, validate, views::View};
use cwctl_checkpoint::{
    self as checkpoint,
    checklist::{Checklist, Item},
    proposal::planner,
    verify::{Originals, verify},
};
use cwctl_core::{
    Opaque,
    environment::Submitter,
    job::{Job, Reading, Task},
};
use cwctl_git::Repo;
use cwctl_keeper::evidence;
use cwctl_protocol::{
    Error, Result,
    checkpoint::Checkpoint,
    status::{Mode, Warning, WarningKind},
    text::{excerpt, some_of},
};
use std::{path::Path, sync::Arc};

const TITLE_CHARACTERS: usize = 200;

pub fn read_tasks(
    view: &View,
    job: &Job,
    checkpoint: &Checkpoint,
    read_as: ReadAs,
    submitter: &Submitter,
) -> Result<Reading> {
    let mut list = match read_as {
        ReadAs::List => todo::read(checkpoint, job.the_board().order, &submitter.env)?,
        ReadAs::OneTask => todo::read_as_one_task(checkpoint)?,
    };
    let mut warnings = verify(checkpoint, Originals::MayBeAway)?;
    warnings.append(&mut list.warnings);
    let mut job = job.clone();
    let mut author = None;
    if job.options.model.is_none() && job.options.pool.is_none() {
        author = planner(checkpoint)?;
        default_to_planner(Arc::make_mut(&mut job.options), author.as_ref());
        author.take_if(|_| job.options.model.is_none());
    }
    let mut staffer = Staffer::new(view, &job, checkpoint, submitter);
    let mut tasks = staffed_tasks(&job, &list, checkpoint, &mut staffer, &mut warnings)?;
    warnings.extend(leave_out_landed(view, &job, checkpoint, &list, &mut tasks, submitter));
    let title = excerpt(&todo::title(checkpoint, &list), TITLE_CHARACTERS);
    Ok(Reading {
        pin: checkpoint.into(),
        form: Opaque::of(&list.form),
        title,
        planner: author,
        // If only the tasks' own choices can be had, an added task will say so when it starts.
        is_foreign: staffer.is_board_foreign().unwrap_or(false),
        tasks,
        warnings,
    })
}

fn task_of(item: &Item) -> Result<Task> {
    validate::name("id", &item.id)?;
    item.role.as_deref().map(|role| validate::name("role", role)).transpose()?;
    validate::list("files", &Some(item.files.clone()))?;
    Ok(Task {
        part: String::new(),
        id: item.id.clone(),
        has_own_id: item.has_own_id,
        title: excerpt(&item.title, TITLE_CHARACTERS),
        definition: item.definition(),
        line: item.line,
        is_ticked: item.is_ticked,
        after: item.after.clone(),
        wave: item.wave,
        role: item.role.clone(),
        candidate: item.candidate.clone(),
        on: item.on.clone(),
        files: item.files.iter().flat_map(|glob| without_braces(glob)).collect(),
        check: item.check.as_deref().map(|check| validate::text("check", check)).transpose()?,
        is_test_first: item.is_test_first(),
        ..Task::default()
    })
}

/// A plan may list a route such as `/health` or a file in the home folder, which is no file that
/// a worker can own. A path that climbs out of the checkout is work that no worker can do.
fn drop_foreign_files(task: &mut Task, job: &Job, top: &Path) -> Result<Option<Warning>> {
    let anchor = |glob: &String| evidence::anchor(&validate::text("files", glob)?, &job.cwd, top);
    let climbing = task.files.iter().filter(|glob| glob.starts_with("../") && !task.is_ticked);
    climbing.map(anchor).collect::<Result<Vec<_>>>()?;
    let is_own = |glob: &String| !glob.starts_with('~') && anchor(glob).is_ok();
    let foreign: Vec<_> = task.files.extract_if(.., |glob| !is_own(glob)).collect();
    let message = format!(
        "line {}: {} cannot own {}, since only paths and plain globs in the checkout can be owned",
        task.line,
        task.id,
        some_of(&foreign, 5)
    );
    Ok((!foreign.is_empty() && !task.is_ticked)
        .then(|| Warning::new(WarningKind::TodoField, message)))
}

/// `src/{a,b}.rs` is `src/a.rs` and `src/b.rs`.
fn without_braces(glob: &str) -> Vec<String> {
    let parts = glob.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)));
    match parts.filter(|(_, (choices, _))| choices.contains(',')) {
        Some((head, (choices, tail))) => {
            choices.split(',').map(|choice| format!("{head}{}{tail}", choice.trim())).collect()
        }
        None => vec![glob.to_owned()],
    }
}

fn staffed_tasks(
    job: &Job,
    list: &Checklist,
    checkpoint: &Checkpoint,
    staffer: &mut Staffer,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Task>> {
    let top = Repo::top_of(&job.cwd).unwrap_or(&job.cwd);
    let (mut tasks, mut unchecked) = (Vec::new(), Vec::new());
    for item in &list.items {
        let blame =
            |error: Error| error.at(format_args!("{}: line {}", todo::name(checkpoint), item.line));
        let mut task = task_of(item).map_err(blame)?;
        warnings.extend(drop_foreign_files(&mut task, job, top).map_err(blame)?);
        if !task.is_ticked {
            let mode = staffer.staff(&mut task, &item.staffing, warnings).map_err(|error| {
                // The task's own fields are at fault only if the board's options alone pass.
                if staffer.is_board_foreign().is_ok() { blame(error) } else { error }
            })?;
            task.check = task.check.or(job.options.check.clone().filter(|_| mode == Mode::Write));
            if task.check.is_none() && mode == Mode::Write {
                unchecked.push(task.id.clone());
            }
        }
        tasks.push(task);
    }
    if !job.policy.waits_for_person() && !unchecked.is_empty() {
        return Err(Error::invalid(
            format!(
                "work is to be accepted on its check, and there is none for {}",
                some_of(unchecked, 10)
            ),
            "Give --check COMMAND for all such tasks, or a line such as `- check: cargo test` under each.",
        ));
    }
    Ok(tasks)
}

/// A task with no box cannot be ticked in its file, nor can one whose file was away at the finish.
/// It is done if a board has landed it from that file, and this board begins from that work.
fn leave_out_landed(
    view: &View,
    job: &Job,
    checkpoint: &Checkpoint,
    list: &Checklist,
    tasks: &mut [Task],
    submitter: &Submitter,
) -> Vec<Warning> {
    if checkpoint.todo.is_none() {
        return Vec::new();
    }
    let base_revision = &job.the_board().base_revision;
    let is_in_base = |commit| {
        let git = board_git(job, &submitter.env);
        git.and_then(|git| git.is_ancestor(commit, base_revision)).unwrap_or(false)
    };
    let (others, mut warnings) = (view.all_jobs(), Vec::new());
    for other in others.iter().filter(|other| other.top == job.top) {
        let Some(board) = other.board() else { continue };
        let Some(finish) = board.finish.as_ref().filter(|finish| finish.has_landed) else {
            continue;
        };
        let was_landed = |task: &Task| {
            let is_same = |old: &Task| old.definition == task.definition;
            other.tasks.iter().any(|old| is_same(old) && finish.parts.contains(&old.part))
        };
        let is_open = |&task: &usize| !tasks[task].is_ticked && was_landed(&tasks[task]);
        let had_no_tick = |&task: &usize| !list.can_tick(task) || finish.landing.ticked.is_none();
        let landed: Vec<_> = (0..tasks.len()).filter(had_no_tick).filter(is_open).collect();
        let is_of_this_file = || {
            checkpoint::load(&other.checkpoint.dir)
                .is_ok_and(|pinned| pinned.todo == checkpoint.todo)
        };
        if !landed.is_empty() && is_of_this_file() && is_in_base(&finish.landing.commit) {
            landed.iter().for_each(|&task| tasks[task].is_ticked = true);
            let ids = some_of(landed.iter().map(|&task| &tasks[task].id), 10);
            let message = format!("the board {} has landed {ids}, which counts as done", other.id);
            warnings.push(Warning::new(WarningKind::LandedBefore, message));
        }
    }
    warnings
}
