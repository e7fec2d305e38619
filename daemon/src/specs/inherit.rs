//! Settles what a worker takes over from the user's own agent, and refuses a start that would lose it.

use crate::{
    jobs::options::has_stand_in_provider, machines::far::brought_to, settings::Settings,
    views::worktrees::ids_in,
};
use cwctl_agents::{self as agent, Fork, Inherited, LoginState, cli, travel};
use cwctl_git::{Git, Repo, path_of, records, some_paths};
use cwctl_keeper::spec::{AtLimits, RunSpec, Work, WorkerSpec};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    status::{Login, Selection},
};
use cwctl_system::root::{Root, settings_file};
use cwctl_worktree as worktree;
use std::path::{Path, PathBuf};

/// A worktree of cwctl's may have been made from another.
const MOST_NESTED_WORKTREES: usize = 16;

/// Blocks. `recorded` is the parent's login, as its session has it. With `carries`, its worktree
/// starts with the checkout's uncommitted changes.
pub fn settle(
    root: &Root,
    spec: &mut RunSpec,
    recorded: Option<Login>,
    carries: bool,
    env: &Environment,
) -> Result<()> {
    let checkout = Repo::top_of(&spec.cwd).map(|top| users_checkout(root, top));
    if let Work::Agent(fork) = &mut spec.work {
        let brought = checkout.as_ref().and_then(|top| brought_to(top, &fork.requested.agent));
        fork.inherited = Inherited { checkout, brought, ..Inherited::default() };
    }

    let Some(fork) = spec.fork() else { return Ok(()) };
    let agent = agent::named(&fork.requested.agent)?;
    let worker = spec.describe_worker(fork, env, PathBuf::new());
    let settings = Settings::load(root, env, &worker.users_cwd())?;
    let mut mcp_servers = [&settings.workers.mcp_servers[..], &fork.role.mcp_servers].concat();
    mcp_servers.sort_unstable();
    mcp_servers.dedup();
    let served_as = |selection: &Selection| {
        settings
            .models
            .get(&selection.model)
            .map(|names| names.names().to_vec())
            .unwrap_or_default()
    };
    let at_limits = AtLimits {
        fallback_served_as: fork.at_limits.fallback.iter().flat_map(served_as).collect(),
        patience_seconds: settings.workers.patience_seconds,
        ..fork.at_limits.clone()
    };
    let inherited = Inherited {
        login: match settings.workers.login {
            Some(chosen) => Some(chosen),
            // Each machine has a login of its own.
            None if !spec.may_stay() || fork.inherited.brought.is_some() => None,
            None => agent.login_to_keep(&worker, recorded)?,
        },
        mcp_servers,
        served_as: served_as(&fork.requested),
        settings_file: settings_file(root, env),
        ..fork.inherited.clone()
    };
    if fork.inherited.brought.is_some() {
        travel::require_met(agent, &worker, "this machine")?;
        travel::require_guards_run(agent, &worker, "this machine")?;
    } else if spec.worktree.is_some() && !carries {
        require_committed(&agent.restricting_files(&worker), &worker)?;
    }
    if let Work::Agent(fork) = &mut spec.work {
        (fork.inherited, fork.at_limits) = (inherited, at_limits);
    }
    Ok(())
}

/// Asks the agent how a worker would be set up, and refuses a login that is not the one to keep.
pub async fn ask_agent(spec: &RunSpec, fork: &WorkerSpec, env: &Environment) -> Result<Inherited> {
    let agent = agent::named(&fork.requested.agent)?;
    let worker = spec.describe_worker(fork, env, PathBuf::new());
    // Its worktree may not exist yet.
    let cwd = worker.users_cwd();
    let worker = Fork { cwd: &cwd, origin: None, ..worker };
    if has_stand_in_provider(&fork.requested) {
        return Ok(fork.inherited.clone());
    }
    let setup = cli::setup(agent, &worker).await;
    let found = match setup.login {
        LoginState::Has(login) => Some(Some(login)),
        LoginState::Missing => Some(None),
        LoginState::Unknown => agent.assumed_login(&worker).map(Some),
    };
    if let Some(login) = found {
        fork.inherited.require_login(login, &agent.login_hint(&worker))?;
    }
    Ok(Inherited { hooks: setup.hooks, ..fork.inherited.clone() })
}

/// The checkout at `top`, or the one that it was made from if it is a worktree of cwctl's.
pub fn users_checkout(root: &Root, top: &Path) -> PathBuf {
    let mut checkout = top.to_owned();
    if !checkout.join(".git").is_file() {
        return checkout;
    }
    let ids = ids_in(&root.worktree_states());
    let mut worktrees: Vec<_> =
        ids.iter().filter_map(|id| worktree::Record::load(root, id).ok()).collect();
    worktrees.retain(|record| record.holds_anything() && record.info.parent.exists());
    for _ in 0..MOST_NESTED_WORKTREES {
        match worktrees.iter().find(|record| record.info.path == checkout) {
            Some(record) => checkout.clone_from(&record.info.parent),
            None => break,
        }
    }
    checkout
}

/// A worktree has the committed version of a tracked file.
fn require_committed(files: &[PathBuf], worker: &Fork) -> Result<()> {
    let files: Vec<_> = files.iter().filter(|file| file.exists()).collect();
    let Some(top) = worker.inherited.checkout.as_ref().filter(|_| !files.is_empty()) else {
        return Ok(());
    };
    let git = Git::discover(top, worker.env)?;
    let call = git.call("--literal-pathspecs diff --name-only --diff-filter=d -z HEAD --");
    let changed = files.into_iter().fold(call, |call, file| call.arg(file)).bytes()?;
    if changed.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::SettingNotKept,
        format!(
            "a worker in a worktree would not be bound by your uncommitted changes to its agent's settings: {}",
            some_paths(records(&changed).map(path_of))
        ),
        "Commit those changes, or undo them.",
    ))
}
