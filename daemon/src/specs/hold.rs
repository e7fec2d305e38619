//! A command that has its caller's terminal: any program, or an agent's own interface on a run.

use crate::{
    admission::load_spec,
    specs::{rejoin_worktree, workplace::place_again},
    validate,
    views::View,
};
use cwctl_agents as agent;
use cwctl_core::{
    environment::Submitter,
    run::{Run, require_at_rest},
};
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::{RunSpec, Work, scope_of},
};
use cwctl_protocol::{Environment, Error, ErrorKind, Result, RunId, lease::Hold, status::Mode};
use cwctl_system::{input, root::Root};
use cwctl_worktree as worktree;

pub fn draft_hold(call: Hold, submitter: &Submitter) -> Result<RunSpec> {
    validate::command_line(&call.command, "-- $SHELL")?;
    let folder = input::folder("the checkout", &call.path)?;
    Ok(RunSpec {
        cwd: call.cwd.map_or(Ok(folder.clone()), |cwd| input::folder("the cwd", &cwd))?,
        owner: agent::calling_session_id(&submitter.env),
        ..RunSpec::plain("hold", scope_of(&folder), Work::Hold { command: call.command })
    })
}

pub fn draft_attachment(view: &View, record: &Run, submitter: &Submitter) -> Result<RunSpec> {
    let (run, last) = (record.id(), load_spec(&view.root, record.id())?);
    if last.fork().is_none() {
        return Err(no_conversation(run, "it is not a worker"));
    }
    let is_live = record.is_ready_for_takeover();
    if !is_live {
        require_at_rest(view, record)?;
    }
    let command = match &record.status.session_file {
        None => return Err(no_conversation(run, "its worker saved none")),
        // The other machine has the conversation, and puts the command together.
        Some(_) if record.status.other_machine().is_some() => {
            vec!["attach".to_owned(), run.to_string()]
        }
        Some(_) => attach_command(&view.root, &last, &submitter.env)?,
    };
    let mut spec = RunSpec {
        task_id: last.task_id.clone(),
        cwd: last.cwd.clone(),
        owner: agent::calling_session_id(&submitter.env),
        attached_to: Some(run.clone()),
        ..RunSpec::plain("hold", last.scope.clone(), Work::Hold { command })
    };
    place_again(
        &view.root,
        &mut spec,
        (&last, record.status.machine.as_ref()),
        &None,
        &submitter.env,
    )?;
    match &last.worktree {
        // The worker's keeper has the lease and the worktree, and will record what changes.
        _ if is_live && record.lease.is_some() => spec.mode = Mode::ReadOnly,
        // One that was removed is made again, as for a retry.
        Some(isolated) => {
            let tree = worktree::Record::load(&view.root, &isolated.info.id)?;
            tree.require_usable(run)?;
            (spec.first_attempt, spec.worktree) =
                (Some(tree.info.id.clone()), Some(isolated.clone()));
            rejoin_worktree(&mut spec, &tree, &view.root, &submitter.env)?;
        }
        None => spec.scope = scope_of(&input::folder("its folder", &last.cwd)?),
    }
    Ok(spec)
}

/// Blocks. Opens the saved conversation of the worker that has this spec, in its agent's own interface.
pub fn attach_command(root: &Root, worker: &RunSpec, env: &Environment) -> Result<Vec<String>> {
    let fork = worker.fork().ok_or_else(|| no_conversation(&worker.id, "it is not a worker"))?;
    let sessions = RunDir(&worker.run_dir).sessions();
    let saved = agent::find::saved(&sessions, &worker.session_id()).ok_or_else(|| {
        no_conversation(&worker.id, &format!("its file in {} is gone", sessions.display()))
    })?;
    let agent = agent::named(&fork.requested.agent)?;
    let program = agent.find_cli(env, Some(&fork.requested.agent))?.path;
    agent::AgentStoreFiles::offer(&StateDir::of(root, &worker.id).agent_store_files())?;
    let words = [program.into()].into_iter().chain(agent.attach_arguments(
        &fork.cli,
        env,
        &saved,
        &fork.requested,
    ));
    Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
}

fn no_conversation(run: &RunId, why: &str) -> Error {
    let problem = format!("run {run} has no conversation: {why}");
    Error::new(ErrorKind::NotFound, problem, format!("See `cwctl logs {run}`."))
}
