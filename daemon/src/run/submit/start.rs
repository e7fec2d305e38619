//! `run.start`: checks all of a request for a fork, before anything is made.

use super::{
    admit::require_pinnable,
    inherit,
    pool::{self, Choice, Parent},
    routing, workplace,
};
use crate::{
    role,
    run::{
        Submitter, Supervisor,
        state::request::{
            ForkRequest, GRACE_SECONDS, Handed, Idempotency, Request, UNNAMED, Work, originals_for,
        },
        validate,
    },
};
use cwctl_agents::{self as agent, Inherited, cli::Cli};
use cwctl_checkpoint::verify::verify;
use cwctl_git::Scope;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    role::Role,
    run::Start,
    status::{HeldFor, Mode, Status, Warning, WarningKind},
};
use cwctl_system::{blocking, digest, input};
use cwctl_worktree::reserve::Reservation;
use serde::Serialize;
use std::{path::PathBuf, sync::Arc};

const MOST_GRACE_SECONDS: f64 = 600.0;

/// A request as it will be carried out, but for its id and what probing its CLI will tell.
pub struct Examined {
    pub request: Request,
    pub reservation: Option<Reservation>,
}

impl From<Request> for Examined {
    fn from(request: Request) -> Self {
        Self { request, reservation: None }
    }
}

/// What a worker is forked from.
pub struct Origin {
    pub checkpoint: Checkpoint,
    /// With this, the checkpoint gives only its name, its agent and its folder.
    pub handed: Option<Handed>,
}

impl From<Checkpoint> for Origin {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, handed: None }
    }
}

impl Supervisor {
    pub async fn start(self: &Arc<Self>, mut start: Start, caller: Option<i32>) -> Result<Status> {
        let sent = start.env.take();
        let idempotency = idempotency(start.idempotency_key.as_deref(), &start)?;
        let examine = |this: &Self, submitter: &Submitter| this.examine(start, submitter);
        self.status_after_launch(&self.submit(idempotency, sent, caller, examine).await?).await
    }

    pub(in crate::run) async fn submit(
        self: &Arc<Self>,
        idempotency: Option<Idempotency>,
        sent: Option<Environment>,
        caller: Option<i32>,
        examine: impl FnOnce(&Self, &Submitter) -> Result<Examined> + Send + 'static,
    ) -> Result<RunId> {
        let submitter = blocking(move || Submitter::identify(sent, caller)).await?;
        self.submit_as(idempotency, Arc::new(submitter), examine).await
    }

    pub(in crate::run) async fn submit_as(
        self: &Arc<Self>,
        idempotency: Option<Idempotency>,
        submitter: Arc<Submitter>,
        examine: impl FnOnce(&Self, &Submitter) -> Result<Examined> + Send + 'static,
    ) -> Result<RunId> {
        // A repeat is answered even if its files have changed since.
        if let Some(run) = self.repeated(idempotency.as_ref())? {
            // The first start may have died with the daemon, and this one brings what it lost.
            if self.status_after_launch(&run).await?.held_for == Some(HeldFor::Environment) {
                let run = run.clone();
                self.write(move |this, writer| this.supply_environment(writer, &run, &submitter))
                    .await?;
            }
            return Ok(run);
        }
        let mut examined = self.prepare(submitter.clone(), examine).await?;
        examined.request.idempotency = idempotency;

        self.write(|this, writer| this.admit(writer, examined, Some(submitter))).await
    }

    /// Examines a request, probes its CLI, and checks the login that its worker would have.
    pub(in crate::run) async fn prepare(
        self: &Arc<Self>,
        submitter: Arc<Submitter>,
        examine: impl FnOnce(&Self, &Submitter) -> Result<Examined> + Send + 'static,
    ) -> Result<Examined> {
        let mut examined = self.prepare_but_login(submitter.clone(), examine).await?;
        let request = &mut examined.request;
        let Some(fork) = request.fork() else { return Ok(examined) };
        let inherited = inherit::ask_agent(request, fork, &submitter.env).await?;
        if let Work::Agent(fork) = &mut request.work {
            fork.inherited = inherited;
        }
        Ok(examined)
    }

    /// For a run whose environment is yet to be supplied.
    pub(in crate::run) async fn prepare_but_login(
        self: &Arc<Self>,
        submitter: Arc<Submitter>,
        examine: impl FnOnce(&Self, &Submitter) -> Result<Examined> + Send + 'static,
    ) -> Result<Examined> {
        let (this, asking) = (self.clone(), submitter.clone());
        let mut examined = blocking(move || {
            this.ledger.await_archiving();
            examine(&this, &asking)
        })
        .await?;
        let request = &mut examined.request;
        if let Work::Agent(fork) = &mut request.work {
            let (agent, program) = (agent::named(&fork.requested.agent)?, fork.cli.program.clone());
            let cwd = request.cwd.ancestors().find(|it| it.exists()).unwrap_or(&request.cwd);
            fork.cli = self.probes.check(agent, program, &submitter.env, cwd).await?;
        }
        Ok(examined)
    }

    /// Blocks.
    pub(in crate::run) fn examine(&self, start: Start, submitter: &Submitter) -> Result<Examined> {
        let checkpoint = self.usable_checkpoint(start.checkpoint.as_deref())?;
        self.examine_fork(start, checkpoint.into(), None, submitter)
    }

    /// Blocks. One that is pinned, or may still be.
    pub(in crate::run) fn usable_checkpoint(&self, reference: Option<&str>) -> Result<Checkpoint> {
        let reference = reference.ok_or_else(|| {
            Error::invalid(
                "no `checkpoint` was given",
                "Pin one with `cwctl checkpoint`, and pass it as --checkpoint.",
            )
        })?;
        let checkpoint = self.checkpoint(reference)?;
        require_pinnable(&checkpoint).map(|()| checkpoint)
    }

    /// Blocks. A retry passes the `last` attempt, whose role holds even if its file has changed.
    pub(in crate::run) fn examine_fork(
        &self,
        mut start: Start,
        Origin { checkpoint, handed }: Origin,
        last: Option<&ForkRequest>,
        submitter: &Submitter,
    ) -> Result<Examined> {
        start.role.as_deref().map(|name| validate::name("role", name)).transpose()?;
        let role_name = role_name(&start).to_owned();
        let (mut role, slip) = match last {
            Some(last) => (last.role.clone(), None),
            None => role::resolve(&self.root, &submitter.env, &role_name)?,
        };
        if start.role.is_none() && role.file.is_none() {
            role.instructions.clear();
        }
        let mode = mode(start.mode, &role)?;
        start.candidate =
            start.candidate.or(role.candidate.clone().filter(|_| start.pool.is_some()));
        let Choice { candidate, mut selection, mut grants } = pool::choose(
            &start,
            &role_name,
            Parent { checkpoint: &checkpoint, env: &submitter.env },
        )?;
        if let Some(receipt) = &start.routing {
            routing::check(receipt, candidate.as_deref())?;
        }
        let prompt = prompt(&start)?;
        let cwd = input::folder("the cwd", start.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;

        let wanted = Some(&*selection.agent).filter(|name| !name.is_empty());
        let agent = agent::named(wanted.unwrap_or(&checkpoint.agent))?;
        let is_fresh = !checkpoint.has_conversation();
        if !agent.names().contains(&&*checkpoint.agent)
            && !is_fresh
            && handed.as_ref().is_none_or(|it| it.history.is_some())
        {
            return Err(Error::invalid(
                format!(
                    "the checkpoint {} is a conversation of `{}`, and cannot be forked onto `{}`",
                    checkpoint.id, checkpoint.agent, selection.agent
                ),
                "Choose a model of that agent's, or leave the conversation behind: `cwctl go FILE --fresh`, or `cwctl implement` with --context fresh or --context summary.",
            ));
        }
        let program = agent.find_cli(&submitter.env, wanted)?;
        if wanted.is_none() {
            selection.agent.clone_from(&program.agent);
        }
        grants.extend(
            last.filter(|it| it.requested == selection).into_iter().flat_map(|it| it.tools.clone()),
        );
        let mut warnings: Vec<_> = program.warning.iter().cloned().chain(slip).collect();
        if checkpoint.state == CheckpointState::Pinned && handed.is_none() {
            warnings.extend(verify(&checkpoint, originals_for(start.group.as_deref()))?);
        }
        let parents_login =
            checkpoint.login.filter(|_| agent.names().contains(&&*checkpoint.agent));
        let fork = ForkRequest {
            checkpoint: checkpoint.dir,
            checkpoint_id: checkpoint.id,
            checkpoint_digest: checkpoint.digest,
            pool: start.pool.clone(),
            candidate,
            requested: selection,
            routing: start.routing.clone(),
            cli: Cli { program, optional_flags: Vec::new() },
            prompt_file: start.prompt_file.clone(),
            prompt,
            tools: pool::tools(&role, mode, &grants)?,
            role,
            steerable: start.steerable,
            background: last.map(|it| it.background.clone()).unwrap_or_default(),
            handed,
            is_fresh,
            inherited: Inherited::default(),
        };
        let mut examined = self.examine_options(
            &start,
            cwd,
            (&role_name, mode),
            Work::Agent(Box::new(fork)),
            submitter,
        )?;
        examined.request.warnings.splice(..0, warnings);
        // A retry's worktree is there already.
        let carries = start.carry || last.is_some();
        inherit::settle(&self.root, &mut examined.request, parents_login, carries, &submitter.env)?;
        Ok(examined)
    }

    /// Blocks. The fields that workers and commands share.
    pub(in crate::run) fn examine_options(
        &self,
        start: &Start,
        cwd: PathBuf,
        (role, mode): (&str, Mode),
        work: Work,
        submitter: &Submitter,
    ) -> Result<Examined> {
        for (field, value) in
            [("taskId", &start.task_id), ("owner", &start.owner), ("group", &start.group)]
        {
            value.as_deref().map(|value| validate::name(field, value)).transpose()?;
        }
        for (field, value) in
            [("timeoutSeconds", start.timeout_seconds), ("idleSeconds", start.idle_seconds)]
        {
            value
                .map(|it| validate::positive_seconds(field, it, limits::TIMEOUT_SECONDS))
                .transpose()?;
        }
        let grace_seconds = start.grace_seconds.unwrap_or(GRACE_SECONDS);
        validate::seconds("graceSeconds", grace_seconds, MOST_GRACE_SECONDS)?;
        let run_dir = start.run_dir.as_deref().map(|dir| input::settle("the run folder", dir));
        let mut request = Request {
            run_dir: run_dir.transpose()?.unwrap_or_default(),
            task_id: start.task_id.clone().unwrap_or_else(|| UNNAMED.to_owned()),
            mode,
            cwd: cwd.clone(),
            owner: start.owner.clone().or_else(|| agent::calling_session_id(&submitter.env)),
            timeout_seconds: start.timeout_seconds,
            idle_seconds: start.idle_seconds,
            grace_seconds,
            budget: start.budget.map(validate::budget).transpose()?.flatten(),
            group: start.group.clone(),
            queue: start.queue,
            keep_commits: start.keep_commits,
            ..Request::plain(role, Scope::of(&cwd), work)
        };
        if request.scope.is_git && request.run_dir.starts_with(&request.scope.path) {
            let message = "the run's folder is inside the checkout, where it can be committed or cleaned away";
            request.warnings.push(Warning::new(WarningKind::FolderInCheckout, message));
        }
        let reservation = workplace::arrange(&self.root, start, &mut request, &submitter.env)?;
        Ok(Examined { request, reservation })
    }
}

pub fn idempotency(key: Option<&str>, call: &impl Serialize) -> Result<Option<Idempotency>> {
    let Some(key) = key else { return Ok(None) };
    validate::name("idempotencyKey", key)?;
    let mut fields = serde_json::json!(call);
    if let Some(fields) = fields.as_object_mut() {
        // Absent fields are left out, so that a release with more of them gets the same digest.
        fields.retain(|name, value| name != "runDir" && !value.is_null() && value != false);
    }
    fields.sort_all_objects();
    Ok(Some(Idempotency { key: digest::of(key), request: digest::of(fields.to_string()) }))
}

pub fn role_name(start: &Start) -> &str {
    let usual = if start.mode == Some(Mode::ReadOnly) { "review" } else { "implementation" };
    start.role.as_deref().unwrap_or(usual)
}

/// A request may narrow any role, and widen only a built-in one.
fn mode(asked: Option<Mode>, role: &Role) -> Result<Mode> {
    match (asked, role.mode, &role.file) {
        (Some(Mode::Write), Some(Mode::ReadOnly), Some(file)) => Err(Error::new(
            ErrorKind::RoleNotAllowed,
            format!("the role `{}` is read-only", role.name),
            format!("Leave `mode` out, or change {}.", file.display()),
        )),
        _ => Ok(asked.or(role.mode).unwrap_or_default()),
    }
}

pub fn prompt(start: &Start) -> Result<String> {
    const GIVE_ONE: &str = "Say what the worker is to do, with either --prompt-file or --prompt.";
    let (text, place) = match (&start.prompt, &start.prompt_file) {
        (Some(text), None) => (text.clone(), "the prompt".to_owned()),
        (None, Some(path)) => (input::read_text("the prompt", path)?, path.display().to_string()),
        (None, None) => return Err(Error::invalid("no prompt was given", GIVE_ONE)),
        (Some(_), Some(_)) => return Err(Error::invalid("two prompts were given", GIVE_ONE)),
    };
    if text.len() > limits::INPUT_FILE_BYTES {
        let problem = format!("{place} is over {} MiB", limits::INPUT_FILE_BYTES >> 20);
        return Err(Error::new(
            ErrorKind::Limit,
            problem,
            "Keep bulky material in files that it points to.",
        ));
    }
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("{place} is empty"), GIVE_ONE));
    }
    Ok(text)
}
