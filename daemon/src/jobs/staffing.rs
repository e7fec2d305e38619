//! Settles who works on a job: each task's workers, and the reviewer. All of it blocks, except where it is `async`.

use crate::{
    daemon::Daemon,
    machines::pool::leaves,
    role,
    specs::{
        fork::{self, draft_fork},
        pool, prepare,
        reviewer::try_reviewer,
        task::{task_options, task_origin},
    },
    validate,
    views::View,
};
use cwctl_agents as agent;
use cwctl_checkpoint::checklist::Staffing;
use cwctl_core::{
    environment::Submitter,
    job::{Job, Task, Worker},
};
use cwctl_keeper::spec::RunSpec;
use cwctl_protocol::{
    Error, Result, build,
    checkpoint::Checkpoint,
    reviewer::Reviewer,
    status::Isolation,
    status::{Mode, Sandbox, Warning, WarningKind},
    workflow::Reviewing,
};
use std::{collections::HashMap, sync::Arc};

const MOST_ATTEMPTS: usize = 8;
const MOST_ROUNDS: usize = 20;

/// `MODEL` or `AGENT:MODEL`. A model's own name may hold a colon too.
fn worker_named(text: &str) -> Worker {
    match text.split_once(':').filter(|(name, _)| agent::named(name).is_ok()) {
        Some((agent, model)) => {
            Worker { agent: Some(agent.to_owned()), model: Some(model.to_owned()) }
        }
        None => Worker { agent: None, model: Some(text.to_owned()) },
    }
}

/// One for each attempt, or none if nothing was asked for.
pub fn workers_of(asked: &Staffing) -> Result<Vec<Worker>> {
    if *asked == Staffing::default() {
        return Ok(Vec::new());
    }
    let attempts = asked.attempts.unwrap_or(asked.models.len().max(1));
    validate::within("attempts", attempts, asked.models.len().max(1)..=MOST_ATTEMPTS)?;
    if let Some(agent) = asked.agent.as_ref().filter(|_| asked.models.is_empty()) {
        let hint = format!(
            "Add a line such as `- model: NAME`. `cwctl catalog --agent {agent}` lists them."
        );
        return Err(Error::invalid(
            format!("the task names the agent `{agent}`, and no model"),
            hint,
        ));
    }
    let mut named = Vec::from_iter(asked.models.iter().map(|model| worker_named(model)));
    for worker in &mut named {
        worker.agent = worker.agent.take().or(asked.agent.clone());
    }
    named.extend(named.is_empty().then(Worker::default));
    Ok(named.into_iter().cycle().take(attempts).collect())
}

/// With `by_default`, there is a reviewer even if none was named.
pub fn reviewer_of(asked: Reviewing, by_default: bool) -> Result<Option<Reviewer>> {
    let is_wanted = by_default || asked.model.is_some();
    validate::needs("reviewAgent", asked.agent.is_some(), "review MODEL", asked.model.is_some())?;
    validate::needs("reviewRounds", asked.rounds.is_some(), "review MODEL", is_wanted)?;
    validate::needs("escalate", asked.escalate.is_some(), "review MODEL", is_wanted)?;
    let rounds = asked.rounds.unwrap_or(Reviewer::USUAL_ROUNDS);
    validate::within("reviewRounds", rounds as usize, 1..=MOST_ROUNDS)?;
    if let Some(model) = &asked.escalate {
        validate::argument("escalate", model)?;
        if rounds == 1 {
            return Err(Error::invalid(
                "with one round, `escalate` has no round to take",
                "Allow two or more.",
            ));
        }
    }
    let Worker { agent, model } = asked.model.as_deref().map(worker_named).unwrap_or_default();
    Ok(is_wanted.then(|| {
        build!(Reviewer { model, agent: asked.agent.or(agent), rounds, escalate: asked.escalate })
    }))
}

/// Refuses a reviewer whose agent or login is missing, before any work is paid for. Returns the spec that it tried.
pub async fn require_reviewer(
    daemon: &Arc<Daemon>,
    job: &Job,
    checkpoint: &Checkpoint,
    submitter: &Submitter,
) -> Result<Option<RunSpec>> {
    let (job, checkpoint, asking) = (job.clone(), checkpoint.clone(), submitter.clone());
    let tried = async {
        let draft = daemon
            .reader
            .blocking(move |view| try_reviewer(view, &job, &checkpoint, &asking))
            .await?;
        match draft {
            Some(draft) => prepare(daemon, Arc::new(submitter.clone()), |_, _| Ok(draft))
                .await
                .map(|draft| Some(draft.spec)),
            None => Ok(None),
        }
    };
    tried.await.map_err(|error| {
        let hint = error.hint.replace("add --agent", "add --review-agent");
        error.with_hint(hint).at("the reviewer")
    })
}

#[derive(Clone)]
struct Staffed {
    candidate: Option<String>,
    mode: Mode,
    is_foreign: bool,
}

/// A role, a candidate, a pool of machines and a worker.
type Choice = (Option<String>, Option<String>, Vec<String>, Worker);

/// Tries each distinct choice of a board's tasks once.
pub struct Staffer<'a> {
    view: &'a View,
    job: &'a Job,
    checkpoint: &'a Checkpoint,
    submitter: &'a Submitter,
    known: HashMap<Choice, Staffed>,
}

impl<'a> Staffer<'a> {
    pub fn new(
        view: &'a View,
        job: &'a Job,
        checkpoint: &'a Checkpoint,
        submitter: &'a Submitter,
    ) -> Self {
        Self { view, job, checkpoint, submitter, known: HashMap::new() }
    }

    /// Whether the board's own agent cannot read the conversation. An error if the board's own options are wrong.
    pub fn is_board_foreign(&mut self) -> Result<bool> {
        let plain = Task { id: "plan".to_owned(), ..Task::default() };
        Ok(self.try_worker(&plain, &Worker::default(), &mut Vec::new())?.is_foreign)
    }

    /// Gives the task its candidate and its workers, and returns its mode.
    pub fn staff(
        &mut self,
        task: &mut Task,
        asked: &Staffing,
        warnings: &mut Vec<Warning>,
    ) -> Result<Mode> {
        if let Some(unused) = task.candidate.take_if(|_| self.job.options.pool.is_none()) {
            let message = format!("there is no pool, so the candidate `{unused}` is ignored");
            warnings.push(Warning::new(WarningKind::CandidateIgnored, message));
        }
        task.workers = workers_of(asked)?;
        let first =
            self.try_worker(task, &task.workers.first().cloned().unwrap_or_default(), warnings)?;
        if task.workers.is_empty() && first.mode == Mode::Write {
            task.workers.clone_from(&self.job.the_board().workers);
        }
        task.needs_summary = task.workers.is_empty() && first.is_foreign;
        for worker in task.workers.clone() {
            task.needs_summary |= self.try_worker(task, &worker, warnings)?.is_foreign;
        }
        task.candidate = first.candidate;
        Ok(first.mode)
    }

    fn try_worker(
        &mut self,
        task: &Task,
        worker: &Worker,
        warnings: &mut Vec<Warning>,
    ) -> Result<Staffed> {
        let Self { view, job, checkpoint, submitter, .. } = *self;
        let choice = (task.role.clone(), task.candidate.clone(), task.on.clone(), worker.clone());
        if let Some(known) = self.known.get(&choice) {
            return Ok(known.clone());
        }
        let mut start = task_options(job, task, Some(worker));
        let (role, slip) = role::resolve(&view.root, &submitter.env, fork::role_name(&start))?;
        if let Some(pool) = &start.pool {
            let named = start.candidate.take().or(job.options.candidate.clone()).or(role.candidate);
            start.candidate = match named {
                None => pool::first_allowing(pool, fork::role_name(&start))?,
                named => named,
            };
        }
        (start.isolation, start.setup, start.writable, start.keep_commits) =
            (None, None, None, false);
        start.sandbox = Some(Sandbox::None);
        // Only a worktree can go to another machine.
        start.isolation = leaves(&start.on).then_some(Isolation::Worktree);
        let origin = task_origin(checkpoint.clone(), &start, &submitter.env)?;
        let staffed = Staffed {
            candidate: start.candidate.clone(),
            mode: role.mode.unwrap_or_default(),
            is_foreign: origin.handed.is_some(),
        };
        draft_fork(view, start, origin, None, submitter)?;
        warnings.extend(slip);
        self.known.insert(choice, staffed.clone());
        Ok(staffed)
    }
}
