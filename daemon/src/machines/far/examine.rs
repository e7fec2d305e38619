//! Finds out whether this machine has what a run needs, and what it lacks.

use super::{Host, slurm};
use crate::{
    calls::doctor,
    specs::{inherit::ask_agent, pool::unknown_fallback, workplace::require_guard},
};
use cwctl_agents::{
    self as agent, Driver,
    cli::{self, Cli, Probes, Program},
    travel,
};
use cwctl_keeper::{
    sandbox::Policy,
    spec::{RunSpec, Work},
};
use cwctl_protocol::{
    Result,
    doctor::{Check, Health},
    status::{Sandbox, Warning},
};
use cwctl_system::{
    blocking, digest,
    files::{self, Durability},
    process::{self, capture},
};
use std::{
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// What a bare shell may lack, though the user has it.
const PROGRAMS: [&str; 8] = ["git", "node", "pi", "sai", "selesai", "claude", "codex", "sbatch"];

/// Gives a spec this machine's agent and its login, and refuses one that could not run here.
pub(super) async fn fit(host: &Host, spec: &mut RunSpec) -> Result<()> {
    // Under Slurm the guard has to work on the job's node, whose keeper tries it.
    match spec.sandbox_kind() {
        _ if host.machine.settings.slurm.is_some() => {}
        Sandbox::Guard => blocking(require_guard).await?,
        Sandbox::Workspace => blocking(|| Policy::default().probe()).await?,
        _ => {}
    }
    let Work::Agent(fork) = &mut spec.work else { return Ok(()) };
    let agent = agent::named(&fork.requested.agent)?;
    let hint = format!("`cwctl machine check {}` says what it lacks.", host.machine.name);
    let program = agent
        .find_cli(&host.env, Some(&fork.requested.agent))
        .map_err(|error| error.with_hint(&hint))?;
    spec.warnings.extend(program.warning.clone());
    fork.cli = probe(host, agent, program).await?;
    fork.steerable |= agent.takes_messages(&fork.cli);
    // The user has agreed to this machine's login, of whatever kind.
    fork.inherited.login = None;

    let Some(fork) = spec.fork() else { return Ok(()) };
    travel::require_met(
        agent,
        &spec.describe_worker(fork, &host.env, PathBuf::new()),
        &host.machine.name,
    )?;
    let log_in = format!(
        "Log in with the agent on {0}, or name your key in `machines.{0}.passEnv`.",
        host.machine.name
    );
    let inherited =
        ask_agent(spec, fork, &host.env).await.map_err(|error| error.with_hint(log_in))?;
    if let Work::Agent(fork) = &mut spec.work {
        fork.inherited = inherited;
    }
    Ok(())
}

/// No process lives long enough here to remember what a build can do, so a file does.
async fn probe(host: &Host, agent: &dyn Driver, program: Program) -> Result<Cli> {
    let build = program
        .path
        .metadata()
        .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
    let name = digest::of(format!(
        "{} {:?} {}",
        program.path.display(),
        build.ok(),
        crate::machines::wire::version()
    ));
    let file = host.cache().join(format!("probe-{name}"));
    if let Ok(optional_flags) = files::read_json(&file) {
        return Ok(Cli { program, optional_flags });
    }
    let cli = Probes::default().check(agent, program, &host.env, &host.home()).await?;
    // It is only a cache.
    let _ = files::create_dirs(&host.cache())
        .and_then(|()| files::replace_json(&file, &cli.optional_flags, Durability::Atomic));
    Ok(cli)
}

/// For a spec that is never run, and whose files have not been sent.
pub(super) async fn try_run(host: &Host, mut spec: RunSpec) -> Result<Vec<Warning>> {
    (spec.cwd, spec.worktree) = (host.home(), None);
    if let Work::Agent(fork) = &mut spec.work {
        fork.inherited.checkout = None;
        fork.inherited.brought.iter_mut().for_each(|brought| brought.is_trusted = false);
    }
    fit(host, &mut spec).await?;
    slurm::try_submission(host).await?;
    match spec.fork() {
        Some(fork) => Ok(Vec::from_iter(unknown_fallback(fork, &host.env).await)),
        None => Ok(Vec::new()),
    }
}

pub(super) async fn check(host: &Host) -> Vec<Check> {
    let (env, home) = (&host.env, host.home());
    let mut checks = vec![path(host).await, doctor::git(env, &home).await];
    checks.extend(doctor::agents(&Probes::default(), env, &home).await);
    let has_login = checks
        .iter()
        .any(|check| check.name.starts_with("agent ") && !check.message.ends_with(": 0"));
    for check in checks.iter_mut().filter(|check| check.message.ends_with("usable models: 0")) {
        check.health = if has_login { Health::Warning } else { Health::Problem };
        check.fix = Some(format!(
            "Log in with it there, or name your key in `machines.{}.passEnv`.",
            host.machine.name
        ));
    }
    for check in checks.iter_mut().filter(|check| check.name == "agent") {
        let name = &host.machine.name;
        check.message = check.message.replace("your PATH", "the PATH of a bare shell there");
        check.fix =
            Some(format!("Install an agent there, or name its folder in `machines.{name}.path`."));
    }
    checks.push(blocking(doctor::sandbox).await);
    if host.machine.settings.slurm.is_some() {
        checks.push(match slurm::try_submission(host).await {
            Ok(()) => {
                Check::new("slurm", Health::Ok, "`sbatch` would take a job with these arguments")
            }
            Err(error) => Check::new("slurm", Health::Problem, error.message).fix(error.hint),
        });
    }
    checks
}

/// Holds the `PATH` of a bare shell against that of the user's own.
async fn path(host: &Host) -> Check {
    let (env, name) = (&host.env, &host.machine.name);
    let shown = env.get("PATH").unwrap_or_default().display().to_string();
    let lacking = Vec::from_iter(
        PROGRAMS.into_iter().filter(|program| process::on_path(env, program).is_none()),
    );
    let mut shell = cli::command(&env.path("SHELL").unwrap_or("/bin/sh".into()), env, &host.home());
    let script = String::from_iter(lacking.iter().map(|program| format!("command -v {program}; ")));
    let said = capture::ask_within(
        Duration::from_secs(10),
        shell.args(["-l", "-i", "-c", &script]),
        b"",
        |_| true,
    )
    .await;
    let said =
        said.map(|answer| String::from_utf8_lossy(&answer.stdout).into_owned()).unwrap_or_default();
    let is_lacking =
        |file: &&Path| file.is_absolute() && lacking.iter().any(|program| file.ends_with(program));
    let found = Vec::from_iter(said.lines().map(Path::new).filter(is_lacking));
    if found.is_empty() {
        return Check::new("path", Health::Ok, shown);
    }
    let configured = host.machine.settings.path.folders().into_iter().map(Path::new);
    let folders =
        BTreeSet::from_iter(found.iter().filter_map(|file| file.parent()).chain(configured));
    let message = format!(
        "a bare shell there lacks {}, which your own shell finds",
        cwctl_git::some_paths(&found)
    );
    Check::new("path", Health::Warning, message)
        .fix(format!("Set `path = {}` under `[machines.{name}]`.", serde_json::json!(folders)))
}
