//! `daemon.trial`: takes a one-line plan from its conversation to its commit, with the user's real agent.

use crate::{
    admission::submit,
    calls::{integrate::integrate, verdict::accept, worktree::remove_worktree},
    daemon::Daemon,
    specs::fork::draft_worker,
    views::{View, runs::ending_of},
};
use cwctl_agents::{self as agent, cli, find};
use cwctl_checkpoint::{
    create::Draft,
    proposal::{last_reply_in, selection_of},
};
use cwctl_core::environment::Submitter;
use cwctl_git::{Repo, redirects_git};
use cwctl_keeper::spec::Work;
use cwctl_protocol::{
    CheckpointId, Environment, Error, ErrorKind, Result, build,
    checkpoint::Create,
    doctor::{Check, Checks, Health, Trial},
    review::{Accept, Integrate},
    run::Start,
    status::{Claim, Isolation, Mode, Selection, State as RunState, Status, WarningKind},
    text::{count, excerpt, some_of},
    worktree::Remove,
};
use cwctl_system::{blocking, files, process::capture};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

const TODO: &str = "- [ ] Add a line to notes.txt\n";
const PLANNING: &str = "This is a trial of the set-up. Use no tool. Reply with a plan of one line, \
    for adding the line `cwctl works` to notes.txt.";
const WORK: &str =
    "Carry out the plan: add the line `cwctl works` to notes.txt, and commit that if you can.";
const STEP_SECONDS: f64 = 300.0;
/// Makes the repository. The user's own identity is kept where they have one.
const INIT: &str = "git init --quiet && git add . && \
    { git config user.email || { git config user.name cwctl && git config user.email cwctl@localhost; }; } && \
    git commit --quiet --no-verify --no-gpg-sign --message 'Add notes'";

struct Steps {
    daemon: Arc<Daemon>,
    submitter: Submitter,
    repo: PathBuf,
    checks: Vec<Check>,
}

pub async fn run_trial(daemon: &Arc<Daemon>, call: Trial, submitter: Submitter) -> Result<Checks> {
    let selection = model_for_trial(daemon, call, &submitter.env).await?;
    let scratch = files::scratch_dir(&submitter.env.path("TMPDIR").unwrap_or("/tmp".into()))?;
    let repo = scratch.path().canonicalize().unwrap_or(scratch.path().to_owned());
    make_repository(&repo, &submitter.env).await?;
    let mut steps = Steps { daemon: daemon.clone(), submitter, repo, checks: Vec::new() };
    if let Err(problem) = steps.take_all(selection).await {
        steps.checks.push(problem);
        // A failed worker's worktree is of no use without its repository.
        if steps.checks.len() > 1 {
            let _ = scratch.keep();
        }
    }
    Ok(build!(Checks { checks: steps.checks }))
}

async fn model_for_trial(daemon: &Daemon, call: Trial, env: &Environment) -> Result<Selection> {
    let named = call.agent.as_deref().map(agent::named).transpose()?;
    if let Some(model) = call.model {
        let agent = named.map_or_else(|| agent::for_model(None, Some(&model), env), Ok)?;
        let agent = call.agent.unwrap_or(agent.names()[0].to_owned());
        return Ok(build!(Selection { agent, model }));
    }
    let (folder, callers) = (call.caller_dir.unwrap_or("/".into()), env.clone());
    let top = Repo::top_of(&folder).unwrap_or(&folder).to_owned();
    let newest = blocking(move || {
        find::recent(&callers, &top, 20).into_iter().find_map(|session| {
            let agent = find::author_of(&session);
            let is_wanted = named.is_none_or(|named| named.names() == agent.names());
            let reply = last_reply_in(Some(agent).filter(|_| is_wanted)?, &session).ok()??;
            selection_of(agent.names()[0], reply.author)
        })
    });
    if let Some(selection) = newest.await {
        return Ok(selection);
    }
    for agent in named.map_or_else(|| agent::installed(env), |agent| Ok(vec![agent]))? {
        let program = agent.find_cli(env, call.agent.as_deref())?;
        let found = daemon.probes.check(agent, program, env, &folder).await?;
        if let Some(first) = cli::catalog(agent, found, env, &folder).await?.models.first() {
            let (agent, model) = (first.agent.clone(), first.model.clone());
            return Ok(build!(Selection { agent, model, provider: Some(first.provider.clone()) }));
        }
    }
    Err(Error::new(
        ErrorKind::LoginUnavailable,
        "no agent has a model to try",
        "Log in with your agent, or name a model with --model.",
    ))
}

async fn make_repository(folder: &Path, env: &Environment) -> Result<()> {
    for (name, text) in [("notes.txt", "Notes\n"), ("todo.md", TODO)] {
        let file = folder.join(name);
        std::fs::write(&file, text).map_err(|cause| Error::io("write", &file, &cause))?;
    }
    let mut shell = cli::command("/bin/sh".as_ref(), env, folder);
    for (name, _) in env.iter().filter(|(name, _)| redirects_git(name)) {
        shell.env_remove(name);
    }
    let answer = capture::ask(shell.args(["-c", INIT]), b"", |_| true).await;
    match answer.map_err(|cause| Error::io("run Git in", folder, &cause))? {
        answer if answer.succeeded => Ok(()),
        answer => Err(Error::new(
            ErrorKind::Git,
            format!("the scratch repository could not be made: {}", excerpt(&answer.stderr, 300)),
            "See that `git init` and `git commit` work in a new folder.",
        )),
    }
}

fn refused(step: &'static str) -> impl Fn(Error) -> Check {
    move |error| Check::new(step, Health::Problem, error.message).fix(error.hint)
}

impl Steps {
    /// An error is the step that failed.
    async fn take_all(&mut self, selection: Selection) -> Result<(), Check> {
        let planner = self.plan(&selection).await?;
        let checkpoint = self.pin(&planner).await.map_err(refused("pin"))?;
        let worker = self.fork(&selection, &checkpoint).await?;
        self.audit(&worker)?;
        self.land(&worker).await.map_err(refused("commit"))
    }

    fn passed(&mut self, step: &str, shown: String) {
        self.checks.push(Check::new(step, Health::Ok, shown));
    }

    async fn run(
        &self,
        step: &'static str,
        selection: &Selection,
        mut start: Start,
    ) -> Result<Status, Check> {
        let Selection { agent, provider, model, thinking, .. } = selection.clone();
        start.agent = Some(agent);
        start.provider = provider;
        start.model = Some(model);
        start.thinking = thinking;
        start.task_id = Some(format!("doctor-{step}"));
        // No conversation is to be woken by its end.
        start.owner = Some("doctor".to_owned());
        start.timeout_seconds = Some(STEP_SECONDS);
        let draft_run = |view: &View, submitter: &Submitter| {
            let mut draft = draft_worker(view, start, submitter)?;
            if let Work::Agent(fork) = &mut draft.spec.work {
                fork.is_trial = true;
            }
            Ok(draft)
        };
        let submitted = submit(&self.daemon, None, self.submitter.clone(), draft_run).await;
        let run = submitted.map_err(refused(step))?;
        let status = ending_of(&self.daemon.reader, &run).await.map_err(refused(step))?;
        if status.state == RunState::FinishedUnreviewed {
            return Ok(status);
        }
        let (problem, fix) = match &status.failure {
            Some(failure) if failure.class.is_some() => {
                (failure.message.clone(), format!("First {}.", failure.remedy("try again")))
            }
            Some(failure) => (
                format!("{}: {}", failure.kind, failure.message),
                format!("See `cwctl logs {run}`."),
            ),
            None => (format!("it is {}", status.state), format!("See `cwctl logs {run}`.")),
        };
        Err(Check::new(step, Health::Problem, format!("run {run}: {problem}")).fix(fix))
    }

    async fn plan(&mut self, selection: &Selection) -> Result<Status, Check> {
        let spec =
            build!(Create { cwd: Some(self.repo.clone()), todo: Some(self.repo.join("todo.md")) });
        let (root, agent) = (self.daemon.root.clone(), selection.agent.clone());
        let pin = move || {
            let agent = agent::named(&agent)?.names()[0];
            Draft::without_session(&root, &spec, agent)?.pin_files(&root)
        };
        let empty = blocking(pin).await.map_err(refused("plan"))?;
        let start = build!(Start {
            checkpoint: Some(empty.id.to_string()),
            role: Some("planner".to_owned()),
            mode: Some(Mode::ReadOnly),
            prompt: Some(PLANNING.to_owned()),
        });
        let planner = self.run("plan", selection, start).await?;
        let model = planner.resolved.as_ref().unwrap_or(selection).qualified_model();
        let login =
            planner.login.map(|login| format!(", logged in by {login},")).unwrap_or_default();
        let said = excerpt(planner.progress.text.as_deref().unwrap_or_default(), 80);
        self.passed("plan", format!("{}{login} answered on {model}: {said}", selection.agent));
        Ok(planner)
    }

    async fn pin(&mut self, planner: &Status) -> Result<CheckpointId> {
        let (root, session) =
            (self.daemon.root.clone(), planner.session_file.clone().unwrap_or_default());
        let spec = build!(Create { source: Some(session.clone()), cwd: Some(self.repo.clone()) });
        let checkpoint = blocking(move || {
            let turns = find::author_of(&session).turns(&session, 1, &|_| true)?;
            let entry = turns.last.into_iter().next().map(|turn| turn.id).unwrap_or_default();
            Draft::new(&root, &spec, &Environment::default())?.pin(&root, &entry)
        })
        .await?;
        let entries = count(checkpoint.entries.unwrap_or_default(), "entry", "entries");
        self.passed(
            "pin",
            format!("the checkpoint {} holds that turn, in {entries}", checkpoint.id),
        );
        // With a verdict, `prune` clears it like any other run.
        let verdict = build!(Accept { run: planner.id.to_string() });
        accept(&self.daemon, verdict, self.submitter.clone()).await?;
        Ok(checkpoint.id)
    }

    async fn fork(
        &mut self,
        selection: &Selection,
        checkpoint: &CheckpointId,
    ) -> Result<Status, Check> {
        let start = build!(Start {
            checkpoint: Some(checkpoint.to_string()),
            isolation: Some(Isolation::Worktree),
            // The user's own is meant for their projects.
            setup: Some(String::new()),
            prompt: Some(WORK.to_owned()),
        });
        let worker = self.run("fork", selection, start).await?;
        let changes = worker.changes.clone().unwrap_or_default();
        if changes.file_count == 0 {
            let denied =
                worker.warnings.iter().find(|warning| warning.kind == WarningKind::ToolsDenied);
            let cause = denied.map(|warning| format!(": {}", warning.message)).unwrap_or_default();
            let problem = format!("run {} changed no file{cause}", worker.id);
            return Err(Check::new("fork", Health::Problem, problem)
                .fix(format!("See `cwctl logs {}`.", worker.id)));
        }
        let files = some_of(changes.files.iter().map(|file| &file.path), 3);
        let commits = count(changes.commit_count, "commit", "commits");
        self.passed(
            "fork",
            format!("run {}, in a guarded worktree, changed {files} and made {commits}", worker.id),
        );
        Ok(worker)
    }

    fn audit(&mut self, worker: &Status) -> Result<(), Check> {
        let fix = format!("See `cwctl report {}`.", worker.id);
        if worker.claim == Claim::Blocked {
            return Err(
                Check::new("audit", Health::Problem, "the worker says that it is blocked").fix(fix)
            );
        }
        let model = worker.resolved.clone().unwrap_or_default().qualified_model();
        let usage = &worker.usage;
        let cost = if usage.cost_usd > 0.0 {
            format!(" and {}", cwctl_protocol::text::dollars(usage.cost_usd))
        } else {
            String::new()
        };
        self.passed(
            "audit",
            format!(
                "its output and its saved session agree on {model}; it took {} tokens{cost}",
                usage.total_tokens
            ),
        );
        for warning in &worker.warnings {
            let fix = format!("Every such worker will have the warning `{}`.", warning.kind);
            self.checks.push(Check::new("audit", Health::Warning, &warning.message).fix(fix));
        }
        if worker.claim != Claim::Ready {
            let problem = "the report has no result line, so unattended work would wait for you";
            self.checks.push(Check::new("audit", Health::Warning, problem).fix(fix));
        }
        Ok(())
    }

    async fn land(&mut self, worker: &Status) -> Result<()> {
        let (run, submitter) = (worker.id.to_string(), || self.submitter.clone());
        accept(&self.daemon, build!(Accept { run: run.clone() }), submitter()).await?;
        let landed =
            integrate(&self.daemon, build!(Integrate { run: run.clone() }), submitter()).await?;
        remove_worktree(&self.daemon, build!(Remove { run, discard: true }), submitter()).await?;
        let commit = landed
            .integration
            .map(|integration| integration.commit.to_string())
            .unwrap_or_default();
        self.passed("commit", format!("its work landed in the scratch repository as {commit:.12}"));
        Ok(())
    }
}
