//! A worker that is forked from a checkpoint.

use super::{
    RunDraft, inherit,
    pool::{self, Choice, Parent},
    routing, workplace,
};
use crate::{
    machines::pool as machines,
    role,
    specs::options::draft_options,
    validate,
    views::{View, checkpoints::usable_checkpoint},
};
use cwctl_agents::{
    self as agent, Inherited,
    cli::{Cli, Program},
};
use cwctl_checkpoint::verify::verify;
use cwctl_core::environment::Submitter;
use cwctl_keeper::spec::{AtLimits, Handed, RunSpec, Work, WorkerSpec, originals_for};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    limits,
    role::Role,
    run::Start,
    status::Mode,
};
use cwctl_system::input;
use std::path::PathBuf;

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

/// Blocks.
pub fn draft_worker(view: &View, start: Start, submitter: &Submitter) -> Result<RunDraft> {
    let checkpoint = usable_checkpoint(view, start.checkpoint.as_deref())?;
    draft_fork(view, start, checkpoint.into(), None, submitter)
}

/// Blocks. A retry passes the `last` attempt, whose role holds even if its file has changed,
/// with the placement that the retry is to have.
pub fn draft_fork(
    view: &View,
    mut start: Start,
    Origin { checkpoint, handed }: Origin,
    last: Option<&RunSpec>,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let placement = last.and_then(|last| last.placement.clone());
    let may_stay = last.map_or(machines::may_stay(&start.on), RunSpec::may_stay);
    let last = last.and_then(RunSpec::fork);
    start.role.as_deref().map(|name| validate::name("role", name)).transpose()?;
    let role_name = role_name(&start).to_owned();
    let (mut role, slip) = match last {
        Some(last) => (last.role.clone(), None),
        None => role::resolve(&view.root, &submitter.env, &role_name)?,
    };
    if start.role.is_none() && role.file.is_none() {
        role.instructions.clear();
    }
    let mode = mode(start.mode, &role)?;
    start.candidate = start.candidate.or(role.candidate.clone().filter(|_| start.pool.is_some()));
    let Choice { candidate, mut selection, mut grants } =
        pool::choose(&start, &role_name, Parent { checkpoint: &checkpoint, env: &submitter.env })?;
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
        && handed.as_ref().is_none_or(|handed| handed.history.is_some())
    {
        return Err(Error::invalid(
            format!(
                "the checkpoint {} is a conversation of `{}`, which a worker of `{}` cannot continue",
                checkpoint.id, checkpoint.agent, selection.agent
            ),
            "Choose a model of that agent's, or leave the conversation behind: `cwctl go FILE --fresh`, or `cwctl handoff start` with --context fresh or --context summary. A board gives such a worker a summary.",
        ));
    }
    let program = match agent.find_cli(&submitter.env, wanted) {
        // Another machine finds its own.
        _ if !may_stay => {
            let agent = wanted.unwrap_or(agent.names()[0]).to_owned();
            Program { agent, path: PathBuf::new(), warning: None }
        }
        found => found?,
    };
    if wanted.is_none() {
        selection.agent.clone_from(&program.agent);
    }
    grants.extend(
        last.filter(|last| last.requested == selection)
            .into_iter()
            .flat_map(|last| last.tools.clone()),
    );
    let mut warnings: Vec<_> = program.warning.iter().cloned().chain(slip).collect();
    if checkpoint.state == CheckpointState::Pinned && handed.is_none() {
        warnings.extend(verify(&checkpoint, originals_for(start.group.as_deref()))?);
    }
    let parents_login = checkpoint.login.filter(|_| agent.names().contains(&&*checkpoint.agent));
    let parent = Parent { checkpoint: &checkpoint, env: &submitter.env };
    let fallback = start.fallback.as_deref().filter(|model| !model.is_empty());
    let fallback = fallback.map(|model| pool::fallback(model, &selection, parent)).transpose()?;
    let at_limits = AtLimits {
        resumes_at_reset: start.resume_at_reset,
        fallback: fallback
            .filter(|fallback| fallback.qualified_model() != selection.qualified_model()),
        ..AtLimits::default()
    };
    let fork = WorkerSpec {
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
        background: last.map(|last| last.background.clone()).unwrap_or_default(),
        handed,
        is_fresh,
        inherited: Inherited::default(),
        continued: None,
        at_limits,
        is_trial: false,
        gives_verdict: last.is_some_and(|last| last.gives_verdict),
    };
    let mut draft = draft_options(
        view,
        &start,
        cwd,
        (&role_name, mode),
        Work::Agent(Box::new(fork)),
        submitter,
    )?;
    draft.spec.placement = draft.spec.placement.take().or(placement);
    draft.spec.warnings.splice(..0, warnings);
    // A retry's worktree is there already.
    let carries = start.carry || last.is_some() || workplace::is_sent_as_it_is(&start);
    inherit::settle(&view.root, &mut draft.spec, parents_login, carries, &submitter.env)?;
    Ok(draft)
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
