//! Takes a board's tasks from a pinned todo, and checks that each could be started. All of it blocks.

use super::{
    Board, Task,
    todo::{self, ReadAs},
};
use crate::{
    role,
    run::{
        Submitter, Supervisor, evidence,
        submit::{pool, start},
        validate,
        workflow::{self, Pin, Workflow},
    },
};
use cwctl_checkpoint::{
    self as checkpoint,
    checklist::{Checklist, Form, Item},
    proposal::planner,
    verify::{Originals, verify},
};
use cwctl_git::{Git, Repo};
use cwctl_protocol::{
    Error, Result,
    checkpoint::Checkpoint,
    run::Start,
    status::{Isolation, Mode, Sandbox, Selection, Warning, WarningKind},
    text::{excerpt, some_of},
};
use std::collections::HashMap;

const TITLE_CHARACTERS: usize = 200;

/// A task's candidate and mode.
type Staffing = (Option<String>, Mode);

pub struct Reading {
    pub(super) pin: Pin,
    pub(super) form: Form,
    pub(super) title: String,
    /// Who wrote the plan, if the board has no model of its own.
    pub(super) planner: Option<Selection>,
    pub(super) tasks: Vec<Task>,
    pub(super) warnings: Vec<Warning>,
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

    fn of(item: &Item) -> Result<Self> {
        validate::name("id", &item.id)?;
        item.role.as_deref().map(|it| validate::name("role", it)).transpose()?;
        validate::list("files", &Some(item.files.clone()))?;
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
            files: item.files.iter().flat_map(|glob| without_braces(glob)).collect(),
            check: item.check.as_deref().map(|it| validate::text("check", it)).transpose()?,
        })
    }

    /// A plan may list a route such as `/health` or a file in the home folder, which is no file that
    /// a worker can own. A path that climbs out of the checkout is work that no worker can do.
    fn drop_foreign_files(&mut self, workflow: &Workflow) -> Result<Option<Warning>> {
        let top = Repo::top_of(&workflow.cwd).unwrap_or(&workflow.cwd);
        let anchor =
            |glob: &String| evidence::anchor(&validate::text("files", glob)?, &workflow.cwd, top);
        let climbing = self.files.iter().filter(|glob| glob.starts_with("../") && !self.is_ticked);
        climbing.map(anchor).collect::<Result<Vec<_>>>()?;
        let is_own = |glob: &String| !glob.starts_with('~') && anchor(glob).is_ok();
        let foreign: Vec<_> = self.files.extract_if(.., |glob| !is_own(glob)).collect();
        let message = format!(
            "line {}: {} cannot own {}, since only paths and plain globs in the checkout can be owned",
            self.line,
            self.id,
            some_of(&foreign, 5)
        );
        Ok((!foreign.is_empty() && !self.is_ticked)
            .then(|| Warning::new(WarningKind::TodoField, message)))
    }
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

impl Supervisor {
    pub(super) fn read_tasks(
        &self,
        workflow: &Workflow,
        checkpoint: &Checkpoint,
        read_as: ReadAs,
        submitter: &Submitter,
    ) -> Result<Reading> {
        let mut list = match read_as {
            ReadAs::List => todo::read(checkpoint, workflow.the_board().order(), &submitter.env)?,
            ReadAs::OneTask => todo::read_as_one_task(checkpoint)?,
        };
        let mut warnings = verify(checkpoint, Originals::MayBeAway)?;
        warnings.append(&mut list.warnings);
        let mut workflow = workflow.clone();
        let has_choice = workflow.options.model.is_some() || workflow.options.pool.is_some();
        let planner = if has_choice { None } else { planner(checkpoint)? };
        workflow::default_to_planner(&mut workflow.options, planner.as_ref());
        let mut tasks =
            self.staffed_tasks(&workflow, &list, checkpoint, submitter, &mut warnings)?;
        warnings.extend(self.leave_out_landed(&workflow, checkpoint, &list, &mut tasks, submitter));
        let title = excerpt(&todo::title(checkpoint, &list), TITLE_CHARACTERS);
        Ok(Reading { pin: checkpoint.into(), form: list.form, title, planner, tasks, warnings })
    }

    fn staffed_tasks(
        &self,
        workflow: &Workflow,
        list: &Checklist,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Task>> {
        let (board, options) = (workflow.the_board(), &workflow.options);
        let (mut tasks, mut known, mut unchecked) = (Vec::new(), HashMap::new(), Vec::new());
        for item in &list.items {
            let blame = |error: Error| {
                error.at(format_args!("{}: line {}", todo::name(checkpoint), item.line))
            };
            let mut task = Task::of(item).map_err(blame)?;
            warnings.extend(task.drop_foreign_files(workflow).map_err(blame)?);
            if !task.is_ticked {
                if let Some(unused) = task.candidate.take_if(|_| options.pool.is_none()) {
                    let message =
                        format!("there is no pool, so the candidate `{unused}` is ignored");
                    warnings.push(Warning::new(WarningKind::CandidateIgnored, message));
                }
                let key = (task.role.clone(), task.candidate.clone());
                if !known.contains_key(&key) {
                    // The task's own fields are at fault only if the board's options alone pass.
                    let is_own_fault = || {
                        let plain = Task { id: task.id.clone(), ..Task::default() };
                        self.staff(workflow, &plain, checkpoint, submitter).is_ok()
                    };
                    let (found, slip) = self
                        .staff(workflow, &task, checkpoint, submitter)
                        .map_err(|error| if is_own_fault() { blame(error) } else { error })?;
                    warnings.extend(slip);
                    known.insert(key.clone(), found);
                }
                let (candidate, mode) = known[&key].clone();
                task.candidate = candidate;
                task.check = task.check.or(options.check.clone().filter(|_| mode == Mode::Write));
                if task.check.is_none() && mode == Mode::Write {
                    unchecked.push(task.id.clone());
                }
            }
            tasks.push(task);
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
        Ok(tasks)
    }

    fn staff(
        &self,
        workflow: &Workflow,
        task: &Task,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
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
        (start.isolation, start.setup, start.writable, start.keep_commits) =
            (None, None, None, false);
        start.sandbox = Some(Sandbox::None);
        self.examine_fork(start, checkpoint.clone().into(), None, submitter)?;
        Ok((staffed, slip))
    }

    /// A task with no box cannot be ticked in its file, nor can one whose file was away at the finish.
    /// It is done if a board has landed it from that file, and this board begins from that work.
    fn leave_out_landed(
        &self,
        workflow: &Workflow,
        checkpoint: &Checkpoint,
        list: &Checklist,
        tasks: &mut [Task],
        submitter: &Submitter,
    ) -> Vec<Warning> {
        if checkpoint.todo.is_none() {
            return Vec::new();
        }
        let Board { repo, base_revision, .. } = workflow.the_board();
        let is_in_base = |commit| {
            let git = Git::new(repo.clone(), &submitter.env);
            git.and_then(|git| git.is_ancestor(commit, base_revision)).unwrap_or(false)
        };
        let (others, mut warnings) = (self.workflows(), Vec::new());
        for other in others.iter().filter(|other| other.top == workflow.top) {
            let Some(board) = other.board() else { continue };
            let Some(finish) = board.finish.as_ref().filter(|it| it.has_landed) else { continue };
            let was_landed = |task: &Task| {
                let is_same = |old: &Task| old.definition == task.definition;
                board.tasks.iter().any(|old| is_same(old) && finish.parts.contains(&old.part))
            };
            let is_open = |&task: &usize| !tasks[task].is_ticked && was_landed(&tasks[task]);
            let had_no_tick =
                |&task: &usize| !list.can_tick(task) || finish.landing.ticked.is_none();
            let landed: Vec<_> = (0..tasks.len()).filter(had_no_tick).filter(is_open).collect();
            let is_of_this_file = || {
                checkpoint::load(&other.checkpoint.dir).is_ok_and(|it| it.todo == checkpoint.todo)
            };
            if !landed.is_empty() && is_of_this_file() && is_in_base(&finish.landing.commit) {
                landed.iter().for_each(|&task| tasks[task].is_ticked = true);
                let ids = some_of(landed.iter().map(|&task| &tasks[task].id), 10);
                let message =
                    format!("the board {} has landed {ids}, which counts as done", other.id);
                warnings.push(Warning::new(WarningKind::LandedBefore, message));
            }
        }
        warnings
    }
}
