//! A command that has its caller's terminal: any program, or an agent's own interface on a run.

use crate::{admission::load_spec, specs::rejoin_worktree, validate, views::View};
use cwctl_agents as agent;
use cwctl_core::{
    environment::Submitter,
    run::{Run, require_at_rest},
};
use cwctl_keeper::{
    folder::StateDir,
    spec::{RunSpec, Work, scope_of},
};
use cwctl_protocol::{Error, ErrorKind, Result, lease::Hold, status::Mode};
use cwctl_system::input;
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
    let lacking = |why: &str| {
        let problem = format!("run {run} has no conversation: {why}");
        Error::new(ErrorKind::NotFound, problem, format!("See `cwctl logs {run}`."))
    };
    let fork = last.fork().ok_or_else(|| lacking("it is not a worker"))?;
    let is_live = record.is_ready_for_takeover();
    if !is_live {
        require_at_rest(view, record)?;
    }
    let saved =
        record.status.session_file.as_ref().ok_or_else(|| lacking("its worker saved none"))?;
    if !saved.exists() {
        return Err(lacking(&format!("{} is gone", saved.display())));
    }
    let agent = agent::named(&fork.requested.agent)?;
    let program = agent.find_cli(&submitter.env, Some(&fork.requested.agent))?.path;
    agent::AgentStoreFiles::offer(&StateDir::of(&view.root, run).agent_store_files())?;
    let words = [program.into()].into_iter().chain(agent.attach_arguments(
        &fork.cli,
        &submitter.env,
        saved,
        &fork.requested,
    ));
    let command = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let mut spec = RunSpec {
        task_id: last.task_id.clone(),
        cwd: last.cwd.clone(),
        owner: agent::calling_session_id(&submitter.env),
        attached_to: Some(run.clone()),
        ..RunSpec::plain("hold", last.scope.clone(), Work::Hold { command })
    };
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
