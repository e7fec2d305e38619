//! Takes a board's tasks from a pinned todo, and checks that each could be started. All of it blocks.

use super::Task;
use crate::{
    checkout::Repo,
    checkpoint::{
        TODO,
        checklist::{Checklist, Item},
        verify::verify,
    },
    role,
    run::{
        Submitter, Supervisor, evidence,
        submit::{pool, start},
        validate,
        workflow::{Pin, Workflow},
    },
    store::input,
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::Checkpoint,
    run::Start,
    status::{Isolation, Mode, Warning},
    text::{excerpt, some_of},
};
use std::collections::HashMap;

const TITLE_CHARACTERS: usize = 200;

/// A task's candidate and mode.
type Staffing = (Option<String>, Mode);

pub struct Reading {
    pub(super) pin: Pin,
    pub(super) tasks: Vec<Task>,
    pub(super) warnings: Vec<Warning>,
}

pub fn checklist(checkpoint: &Checkpoint, in_order: bool) -> Result<Checklist> {
    let todo = require_todo(checkpoint)?;
    let text = input::read_text("the todo", &checkpoint.dir.join(TODO))?;
    Checklist::read(&text, in_order).map_err(|error| {
        let hint = format!("{} Then pin it again.", error.hint);
        error.at(todo.display()).with_hint(hint)
    })
}

/// A task that someone has ticked since it was pinned may be done, and is not paid for unasked.
pub(super) fn require_open(checkpoint: &Checkpoint, task: &Task) -> Result<()> {
    let todo = require_todo(checkpoint)?;
    let present = input::read_text("the todo", todo).and_then(|it| Checklist::read(&it, false));
    let items = present.map(|it| it.items).unwrap_or_default();
    let alike = items.iter().filter(|it| it.definition() == task.definition);
    match alike.min_by_key(|it| it.id != task.id).filter(|it| it.is_ticked) {
        Some(item) => Err(Error::new(
            ErrorKind::PlanChanged,
            format!(
                "{}: {} was ticked at line {} before it had started",
                todo.display(),
                task.id,
                item.line
            ),
            "Untick it, or pin the todo again and amend the board.",
        )),
        None => Ok(()),
    }
}

pub fn require_todo(checkpoint: &Checkpoint) -> Result<&std::path::Path> {
    checkpoint.todo.as_deref().ok_or_else(|| {
        Error::invalid(
            format!("the checkpoint {} has no todo to take tasks from", checkpoint.id),
            "Pin it with --todo FILE, which may be the plan itself, or give the plan to one worker with `cwctl implement`.",
        )
    })
}

impl Task {
    /// All but its assignment and its worktree's base.
    pub(super) fn start(&self, workflow: &Workflow) -> Start {
        let mut start = workflow.start(&self.id);
        (start.role, start.candidate, start.check) =
            (self.role.clone(), self.candidate.clone(), self.check.clone());
        start.owned_files = Some(self.files.clone()).filter(|it| !it.is_empty());
        (start.isolation, start.prompt) = (Some(Isolation::Worktree), Some(self.id.clone()));
        start
    }

    fn of(item: &Item, workflow: &Workflow) -> Result<Self> {
        validate::name("id", &item.id)?;
        item.role.as_deref().map(|it| validate::name("role", it)).transpose()?;
        let top = Repo::top_of(&workflow.cwd).unwrap_or(&workflow.cwd);
        for glob in validate::list("files", &Some(item.files.clone()))? {
            evidence::anchor(&validate::text("files", glob)?, &workflow.cwd, top)?;
        }
        Ok(Self {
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
            files: item.files.clone(),
            check: item.check.as_deref().map(|it| validate::text("check", it)).transpose()?,
        })
    }
}

impl Supervisor {
    /// `is_dry` lets it pass that no model is chosen.
    pub(super) fn read_tasks(
        &self,
        workflow: &Workflow,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
        is_dry: bool,
    ) -> Result<Reading> {
        let (board, options) = (workflow.the_board(), &workflow.options);
        let mut warnings = verify(checkpoint)?;
        let list = checklist(checkpoint, board.in_order)?;
        warnings.extend(list.warnings);
        let (mut tasks, mut known, mut unchecked) = (Vec::new(), HashMap::new(), Vec::new());
        let has_model = !is_dry || options.model.is_some() || options.pool.is_some();
        for item in &list.items {
            let mut read = || {
                let mut task = Task::of(item, workflow)?;
                if task.is_ticked {
                    return Ok(task);
                }
                if let Some(unused) =
                    task.candidate.take_if(|_| options.pool.is_none() && has_model)
                {
                    let message =
                        format!("there is no pool, so the candidate `{unused}` is ignored");
                    warnings.push(Warning::new("candidate-ignored", message));
                }
                let key = (task.role.clone(), task.candidate.clone());
                if !known.contains_key(&key) {
                    let (found, slips) =
                        self.staff(workflow, &task, checkpoint, submitter, has_model)?;
                    warnings.extend(slips);
                    known.insert(key.clone(), found);
                }
                let (candidate, mode) = known[&key].clone();
                task.candidate = candidate;
                task.check = task.check.or(options.check.clone().filter(|_| mode == Mode::Write));
                unchecked
                    .extend((task.check.is_none() && mode == Mode::Write).then(|| task.id.clone()));
                Ok(task)
            };
            let todo = require_todo(checkpoint)?.display();
            tasks
                .push(read().map_err(|error: Error| {
                    error.at(format_args!("{todo}: line {}", item.line))
                })?);
        }
        if board.accept_on_check && !unchecked.is_empty() {
            return Err(Error::invalid(
                format!(
                    "work is to be accepted on its check, and there is none for {}",
                    some_of(unchecked, 10)
                ),
                "Give --check COMMAND for all such tasks, or a line such as `- check: cargo test` under each.",
            ));
        }
        if tasks.iter().filter(|it| !it.is_ticked).count() > 1
            && tasks.iter().all(|it| it.after.is_empty())
        {
            let message = "no task names a prerequisite, so none will see another's work; --in-order runs them one after the other";
            warnings.push(Warning::new("no-prerequisites", message));
        }
        Ok(Reading { pin: checkpoint.into(), tasks, warnings })
    }

    fn staff(
        &self,
        workflow: &Workflow,
        task: &Task,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
        has_model: bool,
    ) -> Result<(Staffing, Option<Warning>)> {
        let mut start = task.start(workflow);
        let (role, slip) = role::resolve(&self.root, &submitter.env, start::role_name(&start))?;
        if let Some(pool) = &start.pool {
            let named =
                start.candidate.take().or(workflow.options.candidate.clone()).or(role.candidate);
            start.candidate = named.map_or_else(
                || pool::first_allowing(pool, start::role_name(&start)),
                |it| Ok(Some(it)),
            )?;
        }
        let staffed = (start.candidate.clone(), role.mode.unwrap_or_default());
        if has_model {
            (start.isolation, start.setup, start.sandbox, start.writable) =
                (None, None, None, None);
            self.examine_fork(start, checkpoint.clone().into(), None, submitter)?;
        }
        Ok((staffed, slip))
    }
}
