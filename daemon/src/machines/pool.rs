//! The machines of the settings, and the pool that a request makes of them.

use cwctl_core::queue::Place;
use cwctl_keeper::spec::{Machine, Placement};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    input::suggest,
    limits,
    machine::{LOCAL, MachineSettings, is_machine_name},
    text::excerpt,
};
use std::{collections::BTreeMap, path::PathBuf};

pub type Configured = BTreeMap<String, MachineSettings>;

/// All that `ssh` gets of the user's environment, and so all that it could send. These are stored,
/// since the next daemon has to find the machine again.
const FOR_SSH: [&str; 11] = [
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
    "SSH_AUTH_SOCK",
    "KRB5CCNAME",
    "SLURM_CONF",
];

pub fn ssh_environment(env: &Environment) -> Environment {
    only(env, |name| FOR_SSH.contains(&name))
}

/// The variables that `passEnv` lets go to a machine.
pub fn passed(machine: &Machine, env: &Environment) -> Environment {
    only(env, |name| machine.settings.pass_env.iter().any(|listed| listed == name))
}

pub fn only(env: &Environment, is_kept: impl Fn(&str) -> bool) -> Environment {
    let kept = env.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn require_valid(name: &str, settings: &MachineSettings) -> Result<()> {
    let refuse = |problem: String, hint: &str| Err(Error::invalid(problem, hint));
    if !is_machine_name(name) || name == LOCAL {
        let hint = "Use letters, digits, `-`, `_` and `.`, and any name but `local`.";
        return refuse(format!("`{}` cannot be a machine's name", excerpt(name, 80)), hint);
    }
    match &settings.ssh {
        None if settings.slurm.is_none() => {
            let hint = "Give it `ssh = \"USER@HOST\"`, or `slurm = []` on a cluster itself.";
            return refuse(format!("the machine `{name}` has neither `ssh` nor `slurm`"), hint);
        }
        Some(to) if to.is_empty() || to.starts_with('-') || to.contains(char::is_whitespace) => {
            let hint =
                "Give only the destination. Options go in `sshOptions`, as in [\"-p\", \"2222\"].";
            return refuse(format!("`machines.{name}.ssh` is `{}`", excerpt(to, 80)), hint);
        }
        _ => {}
    }
    if !(1..=limits::LIVE_RUNS).contains(&settings.slot_count()) {
        let problem = format!("`machines.{name}.slots` is {}", settings.slot_count());
        return refuse(problem, &format!("Give 1 to {}.", limits::LIVE_RUNS));
    }
    let is_variable = |word: &&String| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    if let Some(odd) = settings.pass_env.iter().find(|word| !is_variable(word)) {
        // What follows an `=` may be a secret.
        let shown = excerpt(odd.split('=').next().unwrap_or_default(), 80);
        let hint =
            "List each variable by its whole name alone. Its value is taken from your shell.";
        return refuse(
            format!("`machines.{name}.passEnv` has more than a name at `{shown}`"),
            hint,
        );
    }
    let is_relative = |folder: &&str| !folder.starts_with('/') && in_home(folder).is_none();
    match settings.path.folders().into_iter().find(is_relative) {
        Some(folder) => refuse(
            format!("`machines.{name}.path` has `{}`", excerpt(folder, 80)),
            "Begin each folder with `/` or with `~/`.",
        ),
        None => Ok(()),
    }
}

/// The rest of a path that begins with the home folder.
pub(super) fn in_home(folder: &str) -> Option<&str> {
    ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| folder.strip_prefix(home))
}

pub fn named(configured: &Configured, name: &str) -> Result<Machine> {
    let settings = if name == LOCAL { Some(<_>::default()) } else { configured.get(name).cloned() };
    let settings = settings.ok_or_else(|| {
        let name = excerpt(name, 80);
        let hint = suggest(&name, configured.keys().map(String::as_str).chain([LOCAL]));
        let hint =
            hint.unwrap_or("Add it with `cwctl machine add NAME --ssh USER@HOST`.".to_owned());
        Error::new(ErrorKind::NotFound, format!("the settings have no machine `{name}`"), hint)
    })?;
    Ok(Machine { name: name.to_owned(), settings })
}

/// Whether `on` names another machine than this one.
pub fn leaves(on: &Option<Vec<String>>) -> bool {
    on.iter().flatten().any(|name| name != LOCAL)
}

/// Whether `on` lets the run stay on this machine.
pub fn may_stay(on: &Option<Vec<String>>) -> bool {
    !leaves(on) || on.iter().flatten().any(|name| name == LOCAL)
}

/// None if `on` names no machine. `checkout` is the user's own.
pub fn placement(
    configured: &Configured,
    on: &[String],
    checkout: Option<PathBuf>,
    env: &Environment,
) -> Result<Option<Placement>> {
    let mut pool: Vec<Machine> = Vec::new();
    for name in on {
        if pool.iter().all(|machine| machine.name != *name) {
            pool.push(named(configured, name)?);
        }
    }
    Ok((!pool.is_empty()).then(|| Placement { pool, env: ssh_environment(env), checkout }))
}

/// The pool, as the queue weighs it.
pub fn places(placement: &Placement) -> Vec<Place> {
    let place = |machine: &Machine| Place {
        machine: machine.name.clone(),
        slots: (!machine.is_local()).then(|| machine.settings.slot_count()),
    };
    placement.pool.iter().map(place).collect()
}
