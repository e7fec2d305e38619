//! Has a read-only fork of the planner write a plan as a task list.

use crate::{
    admission::submit,
    daemon::Daemon,
    jobs::{options::default_to_planner, todo},
    specs::{
        RunDraft,
        fork::{Origin, draft_fork},
        pool,
    },
    views::{View, runs::ending_of},
};
use cwctl_checkpoint::{
    HISTORY, PLAN, TODO, checklist::has_open_tasks, create::pin_again, proposal::planner,
};
use cwctl_core::{environment::Submitter, job::Job, lease::Scope, run::Idempotency};
use cwctl_keeper::{
    assignment::quoted,
    folder::RunDir,
    spec::{Handed, Purpose, Work},
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    checkpoint::Checkpoint,
    run::Start,
    status::{Mode, State as RunState, Status, Warning, WarningKind},
};
use cwctl_system::{
    blocking, digest,
    files::{self, Durability},
    input,
    names::random_letters,
    root::Root,
};
use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

const ROLE: &str = "split";

const SPLIT: &str = "\
Split the plan below into tasks for workers who each get one task, in a Git worktree of their own. \
Read the code where you need to, and change nothing. Make each task one change that can be reviewed \
by itself, and let tasks that touch the same file wait for each other. Leave no part of the plan out.

Reply with the list alone, in this form:

  - [ ] T01 What to do, in one line
    - after: none
    - files: `path/it/changes`, `folder/**`
    All else that its worker must know.
  - [ ] T02 The next task
    - after: T01
    - files: `another/path`

Give every task its `after:` line, with the ids of all the tasks whose work it needs, or `none`.

The plan:
";

/// Held while a ticket is read or written.
static TICKETS: Mutex<()> = Mutex::new(());

/// The list for one plan, in the control root.
#[derive(Clone)]
pub struct SplitList {
    file: PathBuf,
    plan: String,
}

impl SplitList {
    /// Blocks.
    pub fn of(root: &Root, checkpoint: &Checkpoint) -> Result<Self> {
        if let Some(file) = checkpoint.todo.clone().filter(|_| Self::is_in(root, checkpoint)) {
            return Ok(Self { file, plan: String::new() });
        }
        let name = if checkpoint.todo.is_some() { TODO } else { PLAN };
        let plan = input::read_text("the plan", &checkpoint.dir.join(name))?;
        let digest = digest::of(format!("{}\n{plan}", checkpoint.cwd.display()));
        Ok(Self { file: root.task_lists().join(format!("{}.md", &digest.as_str()[..12])), plan })
    }

    /// Whether it is this checkpoint's task list.
    pub fn is_in(root: &Root, checkpoint: &Checkpoint) -> bool {
        checkpoint.todo.as_ref().is_some_and(|todo| todo.starts_with(root.task_lists()))
    }

    pub fn is_written(&self) -> bool {
        self.file.exists()
    }

    fn ticket_file(&self) -> PathBuf {
        self.file.with_extension("ticket")
    }

    /// Blocks. The key of the run that writes it. It stays on the disk until that run has been heard,
    /// so that a call after a crash or a Ctrl-C, or beside another, pays for no second run.
    fn ticket(&self) -> Result<Idempotency> {
        let (_alone, file) =
            (TICKETS.lock().unwrap_or_else(PoisonError::into_inner), self.ticket_file());
        if !file.exists() {
            files::replace(&file, random_letters(24).as_bytes(), Durability::Synced)?;
        }
        let key = digest::of(input::read("the ticket", &file)?);
        Ok(Idempotency { request: key.clone(), key })
    }

    /// Blocks. A reply that is no list is saved too, for the user to fix: it has been paid for.
    fn save(&self, status: &Status) -> Result<()> {
        let _alone = TICKETS.lock().unwrap_or_else(PoisonError::into_inner);
        if status.state == RunState::FinishedUnreviewed && !self.is_written() {
            let reply = input::read_text("the list", &RunDir(&status.run_dir).report())?;
            files::replace(&self.file, list_in(&reply).as_bytes(), Durability::Synced)?;
        }
        let _ = fs::remove_file(self.ticket_file());
        Ok(())
    }
}

/// A model may put the list in a code block, or indent it as the example is.
fn list_in(reply: &str) -> String {
    let lines: Vec<_> = reply.lines().collect();
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let fenced = lines.iter().position(is_fence).zip(lines.iter().rposition(is_fence));
    let inside = fenced.and_then(|(first, last)| lines.get(first + 1..last));
    inside.filter(|_| !has_open_tasks(reply)).unwrap_or(&lines).join("\n") + "\n"
}

/// Returns a note of what it cost.
pub(super) async fn write_split_list(
    daemon: &Arc<Daemon>,
    list: &SplitList,
    checkpoint: &Checkpoint,
    job: &Job,
    submitter: &Submitter,
) -> Result<Warning> {
    let (for_ticket, for_draft, for_saving) = (list.clone(), list.clone(), list.clone());
    let ticket = blocking(move || for_ticket.ticket()).await?;
    let (checkpoint, job) = (checkpoint.clone(), job.clone());
    let draft_run = move |view: &View, submitter: &Submitter| {
        draft_split(view, &for_draft, checkpoint, &job, submitter)
    };
    let run = submit(daemon, Some(ticket), submitter.clone(), draft_run).await?;
    let status = ending_of(&daemon.reader, &run).await?;
    let status = blocking(move || for_saving.save(&status).map(|()| status)).await?;
    if status.state != RunState::FinishedUnreviewed {
        let cause =
            status.failure.map_or(format!("it is {}", status.state), |failure| failure.message);
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("run {run} was to split the plan, and did not: {cause}"),
            format!("See `cwctl logs {run}`. Give the command again, or leave --split out."),
        ));
    }
    let (tokens, file) = (status.usage.total_tokens, list.file.display());
    let message =
        format!("run {run} wrote {file} for {tokens} tokens, which the board does not count");
    Ok(Warning::new(WarningKind::PlanSplit, message))
}

/// On the planner's own model, which can read its conversation with no loss.
pub fn draft_split(
    view: &View,
    list: &SplitList,
    checkpoint: Checkpoint,
    job: &Job,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let mut start = job.options_for(ROLE);
    if let Some(planner) = planner(&checkpoint)? {
        let Start { cwd, owner, agent, timeout_seconds, idle_seconds, task_id, .. } = start;
        start = build!(Start { cwd, owner, agent, timeout_seconds, idle_seconds, task_id });
        default_to_planner(&mut start, Some(&planner));
    }
    pool::fill_in_candidate(&mut start)?;
    let more =
        job.options.prompt.iter().map(|more| format!("\nEach worker is also told:\n{more}\n"));
    let (plan, later) = (quoted(&list.plan), todo::said_after(&checkpoint));
    start.prompt = Some(format!("{SPLIT}{plan}{later}{}", String::from_iter(more)));
    start.mode = Some(Mode::ReadOnly);
    start.budget = job.options.budget;
    (start.group, start.setup, start.check, start.keep_commits) = (None, None, None, false);
    (start.sandbox, start.writable) = (job.options.sandbox, job.options.writable.clone());
    let history =
        checkpoint.checkpoint_sha256.clone().map(|sha256| (checkpoint.dir.join(HISTORY), sha256));
    let handed = Handed {
        purpose: Purpose::Split,
        history: history.clone().map(|(file, _)| file),
        plan: None,
        todo: None,
        digests: Vec::from_iter(history),
    };
    let origin = Origin { checkpoint, handed: Some(handed) };
    let mut draft = draft_fork(view, start, origin, None, submitter)?;
    let spec = &mut draft.spec;
    spec.role = ROLE.to_owned();
    spec.part = Some(job.part(ROLE, true));
    // It has no tool that writes, so whoever changes the checkout meanwhile does it no wrong.
    spec.scope = Scope { path: list.file.clone(), is_git: false };
    if let Work::Agent(fork) = &mut spec.work {
        fork.tools = ["read", "grep", "find", "ls"].map(str::to_owned).into();
    }
    Ok(draft)
}

/// The same turn and plan, with the list as its task list.
pub(super) async fn with_split_list(
    daemon: &Daemon,
    checkpoint: &Checkpoint,
    list: &SplitList,
) -> Result<Checkpoint> {
    let (checkpoint, file) = (checkpoint.clone(), list.file.clone());
    let pin = move |view: &View| {
        if SplitList::is_in(&view.root, &checkpoint) {
            return Ok(checkpoint);
        }
        let text = input::read_text("the list", &file)?;
        if !text.contains("[x]") && !has_open_tasks(&text) {
            return Err(Error::invalid(
                format!(
                    "the worker that was to split the plan wrote no task list: see {}",
                    file.display()
                ),
                "Make that file a checklist, or delete it to have it written again.",
            ));
        }
        pin_again(
            &view.root,
            &checkpoint,
            checkpoint.todo.clone().or(checkpoint.plan.clone()),
            Some(file),
        )
    };
    daemon.reader.blocking(pin).await
}
