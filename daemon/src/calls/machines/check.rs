//! `machine.check`: says what a machine lacks, and can copy cwctl there.

use super::configured;
use crate::{
    daemon::Daemon,
    machines::{
        near::unexpected,
        pool,
        ssh::{Address, UNATTENDED, installed_folder, quoted},
        wire::{FromFar, Request},
    },
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, VERSION, build,
    doctor::{Check, Checks, Health},
    machine::CheckMachine,
    text::excerpt,
};
use cwctl_system::process::{self, capture};
use std::{path::PathBuf, sync::Arc, time::Duration};

const COPY_PATIENCE: Duration = Duration::from_secs(600);

pub async fn check(daemon: &Arc<Daemon>, call: CheckMachine, env: Environment) -> Result<Checks> {
    let (name, asking) = (call.name.clone(), env.clone());
    let find = move |daemon: &Daemon| {
        let machine = pool::named(&configured(daemon, &asking)?, &name)?;
        if machine.is_local() {
            return Err(Error::invalid("`local` is this machine", "Check it with `cwctl doctor`."));
        }
        match daemon.machines.address(&name) {
            Some(_) => daemon.machines.remember(&machine, &asking),
            None => Ok(Address { machine, env: pool::ssh_environment(&asking) }),
        }
    };
    let address = daemon.blocking(find).await?;
    let mut checks = Vec::new();
    if let Err(problem) = examine(daemon, &address, call.install, &env, &mut checks).await {
        checks.push(problem);
    }
    daemon.machines.wake_waiting_runs();
    Ok(build!(Checks { checks }))
}

fn problem(name: &'static str) -> impl Fn(Error) -> Check {
    move |error| Check::new(name, Health::Problem, error.message).fix(error.hint)
}

/// An error is a check that nothing more can be learnt past.
async fn examine(
    daemon: &Daemon,
    address: &Address,
    installs: bool,
    env: &Environment,
    checks: &mut Vec<Check>,
) -> Result<(), Check> {
    let (name, settings) = (&address.machine.name, &address.machine.settings);
    let mut is_same_platform = true;
    if let Some(destination) = &settings.ssh {
        let said = run(address, "echo; uname -sm", b"").await.map_err(|error| {
            let options = String::from_iter(settings.ssh_options.iter().map(|word| quoted(word) + " "));
            let fix = format!(
                "See that `ssh {options}{destination} true` works and asks nothing. Connect once by hand to accept its host key, and load your key into your ssh agent."
            );
            problem("ssh")(error.with_hint(fix))
        })?;
        let platform = said.lines().last().unwrap_or_default();
        is_same_platform = platform == own_platform();
        checks.push(Check::new(
            "ssh",
            Health::Ok,
            format!("{destination} answers, and is {}", excerpt(platform, 40)),
        ));
    }
    let by_hand =
        format!("Install cwctl {VERSION} there, and name its folder in `machines.{name}.path`.");
    if installs && settings.ssh.is_some() {
        if !is_same_platform {
            let message =
                format!("this machine is {}, so its programs would not run there", own_platform());
            return Err(Check::new("cwctl", Health::Problem, message).fix(by_hand));
        }
        install(address).await.map_err(|error| problem("cwctl")(error.with_hint(&by_hand)))?;
    }
    let request = Request::Check { passed: pool::passed(&address.machine, env) };
    let answer =
        daemon.machines.ask(address, request, None).await.map_err(
            |error| match is_same_platform {
                true => problem("cwctl")(error),
                false => problem("cwctl")(error.with_hint(by_hand)),
            },
        )?;
    let FromFar::Checks(found) = answer.0 else {
        return Err(problem("cwctl")(unexpected(address)));
    };
    let copied =
        if installs { format!(", copied to ~/{}", installed_folder()) } else { String::new() };
    checks.push(Check::new("cwctl", Health::Ok, format!("version {VERSION}{copied}")));
    checks.extend(found);
    let unset = Vec::from_iter(
        settings.pass_env.iter().filter(|name| env.get(name).is_none()).map(String::as_str),
    );
    if !unset.is_empty() {
        let message =
            format!("`passEnv` names what is not set in this shell: {}", unset.join(", "));
        checks.push(
            Check::new("variables", Health::Warning, message)
                .fix("Start the work from a shell that has them."),
        );
    }
    Ok(())
}

/// As `uname -sm` says it.
fn own_platform() -> String {
    let own = nix::sys::utsname::uname();
    own.map(|own| format!("{} {}", own.sysname().display(), own.machine().display()))
        .unwrap_or_default()
}

async fn run(address: &Address, script: &str, input: &[u8]) -> Result<String> {
    let mut shell = address.shell(script, &[UNATTENDED[0], UNATTENDED[1], "ControlMaster=no"])?;
    match capture::ask_within(COPY_PATIENCE, &mut shell, input, |_| true).await {
        Ok(answer) if answer.succeeded => Ok(String::from_utf8_lossy(&answer.stdout).into_owned()),
        Ok(answer) => Err(Error::new(ErrorKind::Unreachable, excerpt(&answer.stderr, 400), "")),
        Err(cause) => Err(address.unreachable(cause)),
    }
}

/// A program gets its name only once it has been seen to run there, which an older C library prevents.
async fn install(address: &Address) -> Result<()> {
    let failed = |cause| Error::io("read", "cwctl's programs".as_ref(), &cause);
    let client = std::env::current_exe().map_err(failed)?.with_file_name("cwctl");
    let programs: [(&str, PathBuf); 2] =
        [("cwctld", process::own_executable().map_err(failed)?), ("cwctl", client)];
    for (name, file) in programs.into_iter().filter(|(_, file)| file.exists()) {
        let folder = format!("\"$HOME\"/{}", installed_folder());
        let script = format!(
            "mkdir -p {folder} && cd {folder} && cat > {name}.new && chmod 755 {name}.new && ./{name}.new --version && mv {name}.new {name} || {{ rm -f {folder}/{name}.new; exit 1; }}"
        );
        let copied = run(address, &script, &tokio::fs::read(&file).await.map_err(failed)?).await;
        copied.map_err(|error| {
            error.at(format!("{name} could not be copied there, or does not run there"))
        })?;
    }
    Ok(())
}
