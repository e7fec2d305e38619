//! The checks of `cwctl doctor` that need the daemon.

use crate::{
    daemon::Daemon,
    settings::Settings,
    views::{
        runs::{list_leases, list_runs},
        schedules::list_schedules,
    },
};
use cwctl_agents::{
    self as agent, Driver,
    cli::{self, Probes},
};
use cwctl_core::queue::held_needs;
use cwctl_keeper::sandbox::Policy;
use cwctl_protocol::{
    Environment, Result, build,
    doctor::{Check, Checks, Health},
    run::List,
    status::State,
    text::{excerpt, size, some_of},
};
use cwctl_store::{RealDisk, damage_notes};
use cwctl_system::{
    blocking,
    process::{self, capture},
    root::{Root, settings_file},
    usage,
};
use std::{path::Path, sync::Arc};

/// `merge-tree --write-tree` came with this release.
const OLDEST_GIT: [u32; 2] = [2, 38];
/// One run may write this much in logs alone.
const LEAST_FREE_BYTES: u64 = 64 << 20;
const COMFORTABLE_FREE_BYTES: u64 = 1 << 30;
const LARGE_ROOT_BYTES: u64 = 10 << 30;

pub async fn examine(daemon: Arc<Daemon>, env: Environment, cwd: &Path) -> Result<Checks> {
    let mut checks = vec![git(&env, cwd).await];
    checks.extend(agents(&daemon.probes, &env, cwd).await);
    let (root, folder) = (daemon.root.clone(), cwd.to_owned());
    checks.extend(blocking(move || [settings(&root, &env, &folder), sandbox()]).await);
    checks.extend(leases_and_runs(&daemon).await?);
    checks.extend(daemon.blocking(journal).await);
    checks.push(blocking(move || disk(daemon.root.path())).await);
    Ok(build!(Checks { checks }))
}

async fn version_of(program: &Path, env: &Environment, cwd: &Path) -> Option<String> {
    let answer =
        capture::ask(cli::command(program, env, cwd).arg("--version"), b"", |_| true).await.ok()?;
    answer.succeeded.then(|| excerpt(&String::from_utf8_lossy(&answer.stdout), 60))
}

fn version_numbers(said: &str) -> Vec<u32> {
    said.split([' ', '.', '-']).filter_map(|word| word.parse().ok()).take(3).collect()
}

pub async fn git(env: &Environment, cwd: &Path) -> Check {
    let fix = format!("Install Git {}.{} or later on your PATH.", OLDEST_GIT[0], OLDEST_GIT[1]);
    let Some(path) = process::on_path(env, "git") else {
        return Check::new(
            "git",
            Health::Problem,
            "not found, so the state of checkouts goes unrecorded",
        )
        .fix(fix);
    };
    let said = version_of(&path, env, cwd).await.unwrap_or_else(|| "it does not run".to_owned());
    let message = format!("{said} ({})", path.display());
    match version_numbers(&said)[..] >= OLDEST_GIT[..] {
        true => Check::new("git", Health::Ok, message),
        false => Check::new(
            "git",
            Health::Problem,
            message + ", which is too old for worktrees and reviews",
        )
        .fix(fix),
    }
}

pub async fn agents(probes: &Probes, env: &Environment, cwd: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    match agent::installed(env) {
        Ok(agents) => {
            for agent in agents {
                checks.extend(agent_clis(probes, agent, env, cwd).await);
            }
        }
        Err(error) => {
            checks.push(Check::new("agent", Health::Problem, error.message).fix(error.hint))
        }
    }
    checks
}

/// Each installed CLI. Only the one that a start would choose has to work.
async fn agent_clis(
    probes: &Probes,
    agent: &dyn Driver,
    env: &Environment,
    cwd: &Path,
) -> Vec<Check> {
    let mut programs = match agent.find_cli(env, None) {
        Ok(first) => vec![first],
        Err(error) => {
            return vec![Check::new("agent", Health::Problem, error.message).fix(error.hint)];
        }
    };
    for other in agent.names().iter().filter_map(|name| agent.find_cli(env, Some(name)).ok()) {
        if programs.iter().all(|known| known.path != other.path) {
            programs.push(other);
        }
    }
    let mut checks = Vec::new();
    for program in programs {
        let (name, path) = (format!("agent {}", program.agent), program.path.clone());
        // Selesai numbers its releases apart from Pi.
        let is_tested_program = program.agent == agent.names()[0];
        let if_broken = if checks.is_empty() { Health::Problem } else { Health::Warning };
        let catalog = async {
            cli::catalog(agent, probes.check(agent, program, env, cwd).await?, env, cwd).await
        };
        checks.push(match catalog.await {
            Err(error) => Check::new(&name, if_broken, error.message).fix(error.hint),
            Ok(catalog) => {
                let version =
                    version_of(&path, env, cwd).await.unwrap_or_else(|| "unknown".to_owned());
                let models = catalog.models.len();
                let (path, tested) = (path.display(), agent.tested_version());
                let message = format!(
                    "version {version} ({path}); tested with {tested}; usable models: {models}"
                );
                match models {
                    0 => Check::new(&name, Health::Warning, message)
                        .fix("Log in with it, or set a provider's key."),
                    _ if is_tested_program
                        && version_numbers(&version) > version_numbers(tested) =>
                    {
                        Check::new(
                            &name,
                            Health::Warning,
                            message + "; it is newer than any tested",
                        )
                        .fix("Run `cwctl doctor --live` to try it, for a few cents.")
                    }
                    _ => Check::new(&name, Health::Ok, message),
                }
            }
        });
    }
    checks
}

fn settings(root: &Root, env: &Environment, cwd: &Path) -> Check {
    let path = settings_file(root, env);
    let absent = if path.exists() { "" } else { " (absent, so the defaults apply)" };
    match Settings::load(root, env, cwd).and_then(|_| crate::role::list(root, env)) {
        Ok(roles) if !roles.warnings.is_empty() => {
            Check::new("settings", Health::Problem, &roles.warnings[0].message)
                .fix("Fix that file.")
        }
        Ok(_) => Check::new("settings", Health::Ok, format!("{}{absent}", path.display())),
        Err(error) => Check::new("settings", Health::Problem, error.message).fix(error.hint),
    }
}

pub fn sandbox() -> Check {
    let guard = match Policy::empty_guard() {
        Ok(guard) => format!("the guard works, by {}", guard.describe()),
        Err(error) => {
            return Check::new("sandbox", Health::Problem, error.message)
                .fix("Fix that, or start readers and workers in worktrees with `--sandbox none`.");
        }
    };
    match Policy::default().probe() {
        Ok(()) => Check::new("sandbox", Health::Ok, format!("{guard}, and so does `workspace`")),
        Err(error) => {
            Check::new("sandbox", Health::Warning, format!("{guard}; for `workspace`, {error}"))
                .fix("Fix that, or start no run with `--sandbox workspace`.")
        }
    }
}

async fn leases_and_runs(daemon: &Arc<Daemon>) -> Result<Vec<Check>> {
    let view = daemon.view();
    let leases = list_leases(&view).leases;
    let mut checks: Vec<_> = (leases.iter().filter(|lease| lease.stale))
        .map(|lease| {
            let message =
                format!("{} has a stale lease from {}", lease.path.display(), lease.holder);
            let run = lease.run.clone().unwrap_or_default();
            Check::new("leases", Health::Problem, message)
                .fix(format!("Run `cwctl recover {run}`."))
        })
        .collect();
    if checks.is_empty() {
        checks.push(Check::new("leases", Health::Ok, format!("{} held, none stale", leases.len())));
    }
    let active = list_runs(
        &daemon.reader,
        build!(List { active: true, limit: Some(cwctl_protocol::limits::PAGE_ITEMS) }),
    )
    .await?;
    for run in active.runs.iter().filter(|run| run.state == State::Unknown && run.lease.is_none()) {
        let check = Check::new("runs", Health::Warning, format!("run {} is unknown", run.id));
        checks.push(check.fix(format!("Run `cwctl recover {}`.", run.id)));
    }
    let held = held_needs(&view, view.runs.values().map(Arc::as_ref));
    if let Some(first) = held.first() {
        let message = format!(
            "{} cannot go on: {}",
            some_of(held.iter().filter_map(|need| need.run.as_ref()), 5),
            first.message
        );
        checks.push(
            Check::new("runs", Health::Warning, message).fix(format!("Run `{}`.", first.action)),
        );
    }
    let schedules =
        list_schedules(&view).schedules.into_iter().filter(|schedule| schedule.lacks_environment);
    let plans =
        view.open_jobs().filter(|job| job.lacks_environment()).map(|job| ("plans", job.id.clone()));
    for (name, id) in schedules.map(|schedule| ("schedules", schedule.id)).chain(plans) {
        let check = Check::new(name, Health::Warning, format!("{id} has lost its environment"));
        checks.push(check.fix("Run `cwctl resume --all`."));
    }
    Ok(checks)
}

/// A problem for each damage to the journal that the user has not dismissed.
fn journal(daemon: &Daemon) -> Vec<Check> {
    let problem = |text: String, next: String| {
        let fix = format!(
            "Look at the run, board or schedule that it names. If an event was your doing and its effect is gone, as that of a `reject`, do it again. {next}"
        );
        Check::new("journal", Health::Problem, text).fix(fix)
    };
    let notes = damage_notes(&RealDisk, &daemon.root).into_iter();
    let noted = notes.map(|(path, text)| problem(text, format!("Then delete {}.", path.display())));
    let unnoted = daemon.damage.iter().filter(|damage| !damage.is_noted);
    let unnoted = unnoted.map(|damage| {
        problem(
            damage.to_string(),
            "Then make room on the disk, and restart the daemon.".to_owned(),
        )
    });
    noted.chain(unnoted).collect()
}

fn disk(root: &Path) -> Check {
    let (used, free) = (usage::bytes_under(root), usage::bytes_free(root).unwrap_or(u64::MAX));
    let message = format!("the control root takes {}, and {} is free", size(used), size(free));
    let fix =
        "See `cwctl worktree list` and `cwctl prune --dry-run --checkpoints`, or free other space.";
    match (used, free) {
        (_, ..LEAST_FREE_BYTES) => Check::new("disk", Health::Problem, message).fix(fix),
        (_, ..COMFORTABLE_FREE_BYTES) | (LARGE_ROOT_BYTES.., _) => {
            Check::new("disk", Health::Warning, message).fix(fix)
        }
        _ => Check::new("disk", Health::Ok, message),
    }
}
