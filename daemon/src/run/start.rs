//! `run.start`: checks all of a request for a fork, before anything is made.

use super::{
    Submitter, Supervisor,
    admit::require_pinnable,
    pool::{self, Choice},
    request::{ForkRequest, GRACE_SECONDS, Idempotency, Request, Work},
    routing, validate, workplace,
};
use crate::{
    agent::{self, cli::Cli},
    blocking,
    checkout::Scope,
    checkpoint::verify::verify,
    store::{digest, input},
    worktree::reserve::Reservation,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    checkpoint::CheckpointState,
    limits,
    run::Start,
    status::{Mode, Status, Warning},
};
use serde::Serialize;
use std::sync::Arc;

const MOST_GRACE_SECONDS: f64 = 600.0;

pub const UNNAMED: &str = "unnamed";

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

impl Supervisor {
    pub async fn start(self: &Arc<Self>, mut start: Start, caller: Option<i32>) -> Result<Status> {
        let sent = start.env.take();
        let idempotency = idempotency(start.idempotency_key.as_deref(), &start)?;
        self.submit(idempotency, sent, caller, |this, submitter| this.examine(start, submitter))
            .await
    }

    pub(super) async fn submit(
        self: &Arc<Self>,
        idempotency: Option<Idempotency>,
        sent: Option<Environment>,
        caller: Option<i32>,
        examine: impl FnOnce(&Self, &Submitter) -> Result<Examined> + Send + 'static,
    ) -> Result<Status> {
        // A repeat is answered even if its files have changed since.
        if let Some(run) = self.repeated(idempotency.as_ref())? {
            // The first start may have died with the daemon, and this one brings what it lost.
            if self.status_after_launch(&run).await?.held.is_some() {
                self.supply_environment(&run, Submitter::identify(sent, caller)?).await?;
            }
            return self.status_after_launch(&run).await;
        }
        let this = self.clone();
        let (mut examined, submitter) = blocking(move || {
            let submitter = Submitter::identify(sent, caller)?;
            Ok::<_, Error>((examine(&this, &submitter)?, submitter))
        })
        .await?;
        let request = &mut examined.request;
        request.idempotency = idempotency;
        if let Work::Agent(fork) = &mut request.work {
            let (agent, program) = (agent::named(&fork.requested.agent)?, fork.cli.program.clone());
            let cwd = request.cwd.ancestors().find(|it| it.exists()).unwrap_or(&request.cwd);
            fork.cli = self.probes.check(agent, program, &submitter.env, cwd).await?;
        }
        let run = self.write(|this, writer| this.admit(writer, examined, submitter)).await?;
        self.status_after_launch(&run).await
    }

    /// Blocks.
    pub(super) fn examine(&self, start: Start, submitter: &Submitter) -> Result<Examined> {
        for (field, value) in
            [("taskId", &start.task_id), ("role", &start.role), ("owner", &start.owner)]
        {
            value.as_deref().map(|value| validate::name(field, value)).transpose()?;
        }
        if let Some(seconds) = start.timeout_seconds {
            validate::positive_seconds("timeoutSeconds", seconds, limits::TIMEOUT_SECONDS)?;
        }
        let grace_seconds = start.grace_seconds.unwrap_or(GRACE_SECONDS);
        validate::seconds("graceSeconds", grace_seconds, MOST_GRACE_SECONDS)?;
        let reference = start.checkpoint.as_deref().ok_or_else(|| {
            Error::invalid(
                "no `checkpoint` was given",
                "Pin one with `cwctl checkpoint`, and pass it as --checkpoint.",
            )
        })?;
        let checkpoint = self.checkpoint(reference)?;
        require_pinnable(&checkpoint)?;
        let (role, mode) = role_and_mode(&start);
        let Choice { candidate, mut selection } = pool::choose(&start, &role, &checkpoint.agent)?;
        if let Some(receipt) = &start.routing {
            routing::check(receipt, candidate.as_deref())?;
        }
        let prompt = prompt(&start)?;
        let cwd = input::folder("the cwd", start.cwd.as_ref().unwrap_or(&checkpoint.cwd))?;
        let run_dir = start.run_dir.as_deref().map(|dir| input::settle("the run folder", dir));
        let run_dir = run_dir.transpose()?.unwrap_or_default();

        let wanted = Some(&*selection.agent).filter(|name| !name.is_empty());
        let program =
            agent::named(wanted.unwrap_or(&checkpoint.agent))?.find_cli(&submitter.env, wanted)?;
        if wanted.is_none() {
            selection.agent.clone_from(&program.agent);
        }
        let mut warnings: Vec<_> = program.warning.iter().cloned().collect();
        let scope = Scope::of(&cwd);
        if scope.is_git && run_dir.starts_with(&scope.path) {
            let message = "the run's folder is inside the checkout, where it can be committed or cleaned away";
            warnings.push(Warning::new("folder-in-checkout", message));
        }
        if checkpoint.state == CheckpointState::Pinned {
            warnings.extend(verify(&checkpoint)?);
        }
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
        };
        let mut request = Request {
            run_dir,
            task_id: start.task_id.clone().unwrap_or_else(|| UNNAMED.to_owned()),
            mode,
            cwd,
            owner: start.owner.clone().or_else(|| agent::calling_session_id(&submitter.env)),
            timeout_seconds: start.timeout_seconds,
            grace_seconds,
            warnings,
            ..Request::plain(&role, scope, Work::Agent(Box::new(fork)))
        };
        let reservation = workplace::arrange(&self.root, &start, &mut request, &submitter.env)?;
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

/// Each follows from the other where only one is given, so that a reviewer writes only if told to.
fn role_and_mode(start: &Start) -> (String, Mode) {
    let role = start.role.as_deref().unwrap_or_default().to_lowercase();
    let only_reads = ["review", "reviewer", "research", "researcher"].contains(&role.trim());
    let mode = start.mode.unwrap_or(if only_reads { Mode::ReadOnly } else { Mode::Write });
    let usual_role = if mode == Mode::Write { "implementation" } else { "review" };
    (start.role.clone().unwrap_or_else(|| usual_role.to_owned()), mode)
}

fn prompt(start: &Start) -> Result<String> {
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
