//! `machine.add`, `machine.list`, `machine.check` and `machine.remove`.

mod check;

pub use check::check;

use crate::{
    daemon::Daemon,
    machines::{
        detached,
        near::{clear, has_something_only_there},
        pool::{self, Configured},
        ssh::Address,
        wire::Extent,
    },
    settings::Settings,
    views::worktrees::worktree_records,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build,
    input::{decode_exactly, encode_like},
    machine::{AddMachine, MachineSettings, MachineUse, Machines, RemoveMachine},
    status::State as RunState,
    text::some_of,
};
use cwctl_system::{
    files::{self, Durability},
    input,
    root::{home, settings_file},
};
use serde_json::{Value, json};
use std::sync::Arc;
use toml_edit::{Array, DocumentMut, Item, Table};

fn configured(daemon: &Daemon, env: &Environment) -> Result<Configured> {
    Ok(Settings::load(&daemon.root, env, "/".as_ref())?.machines)
}

pub async fn list(daemon: &Arc<Daemon>, env: Environment) -> Result<Machines> {
    daemon.blocking(move |daemon| describe(daemon, &env)).await
}

fn describe(daemon: &Daemon, env: &Environment) -> Result<Machines> {
    let (view, boards) = (daemon.view(), detached::open_boards(&daemon.root));
    let describe_one = |(name, settings): (String, MachineSettings)| {
        let there = || {
            view.active_runs()
                .filter(|run| !run.is_held() && run.status.other_machine() == Some(&name))
        };
        let handed = boards.iter().filter(|board| board.machine == name);
        build!(MachineUse {
            runs: there().count(),
            unreachable: there().filter(|run| run.status.state == RunState::Unreachable).count(),
            boards: handed.map(|board| board.id.clone()).collect(),
            slots: settings.slot_count(),
            name: name.clone(),
            settings,
        })
    };
    let machines = configured(daemon, env)?.into_iter().map(describe_one).collect();
    Ok(build!(Machines { machines, file: settings_file(&daemon.root, env) }))
}

pub async fn add(daemon: &Arc<Daemon>, call: AddMachine, env: Environment) -> Result<Machines> {
    let AddMachine { name, settings, .. } = call;
    pool::require_valid(&name, &settings)?;
    let _submissions = daemon.submissions.lock().await;
    let write = move |daemon: &Daemon| {
        match configured(daemon, &env)?.get(&name) {
            Some(known) if *known == settings => {}
            Some(_) => {
                let hint = format!(
                    "Change it in {}, or choose another name.",
                    settings_file(&daemon.root, &env).display()
                );
                return Err(Error::new(
                    ErrorKind::Exists,
                    format!("there is a machine `{name}` already"),
                    hint,
                ));
            }
            None => {
                edit(daemon, &env, |machines| machines[&name] = Item::Table(table_of(&settings)))?
            }
        }
        describe(daemon, &env)
    };
    daemon.blocking(write).await
}

/// With only what differs from the defaults.
fn table_of(settings: &MachineSettings) -> Table {
    let (fields, defaults, mut table) =
        (json!(settings), json!(MachineSettings::default()), Table::new());
    for name in ["ssh", "sshOptions", "slurm", "slots", "path", "passEnv", "includeFiles"] {
        table[name] = match &fields[name] {
            value if *value == defaults[name] => continue,
            Value::Array(words) => {
                toml_edit::value(Array::from_iter(words.iter().filter_map(Value::as_str)))
            }
            Value::Bool(flag) => toml_edit::value(*flag),
            Value::Number(number) => toml_edit::value(number.as_i64().unwrap_or_default()),
            text => toml_edit::value(text.as_str().unwrap_or_default()),
        };
    }
    table
}

/// Changes the table `machines`, and keeps the rest of the user's file as they wrote it.
fn edit(daemon: &Daemon, env: &Environment, change: impl FnOnce(&mut Table)) -> Result<()> {
    let named = settings_file(&daemon.root, env);
    // It may be a link into the user's dotfiles.
    let file = named.canonicalize().unwrap_or(named);
    let bytes = if file.exists() { input::read("the settings", &file)? } else { Vec::new() };
    let before = decode_exactly(&bytes)?;
    let by_hand = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            format!("{} cannot be changed for you: {cause}", file.display()),
            "Edit it by hand.",
        )
    };
    let mut document: DocumentMut = before.parse().map_err(|cause| by_hand(&cause))?;
    let mut machines =
        document.remove("machines").and_then(|item| item.into_table().ok()).unwrap_or_default();
    machines.set_implicit(true);
    machines.set_dotted(false);
    change(&mut machines);
    document["machines"] = Item::Table(machines);
    let mark = if before.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let mut after = format!("{mark}{document}");
    if before.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Settings::parse(&after, home(env).as_deref(), "/".as_ref()).map_err(|error| by_hand(&error))?;
    files::create_dirs(file.parent().unwrap_or(&file))?;
    let permissions = file.metadata().map(|found| found.permissions());
    files::replace(&file, &encode_like(&bytes, &after), Durability::Synced)?;
    let _ = permissions.and_then(|permissions| std::fs::set_permissions(&file, permissions));
    Ok(())
}

pub async fn remove(
    daemon: &Arc<Daemon>,
    call: RemoveMachine,
    env: Environment,
) -> Result<Machines> {
    let (name, asking) = (call.name.clone(), env.clone());
    let look = move |daemon: &Daemon| {
        let used = daemon.machines.address(&name);
        // A machine that was taken out of the file by hand can still be cleared.
        let machine = pool::named(&configured(daemon, &asking)?, &name);
        let machine =
            machine.or_else(|error| used.clone().map(|used| used.machine).ok_or(error))?;
        pool::require_valid(&machine.name, &machine.settings)?;
        match used {
            Some(_) => Ok((daemon.machines.remember(&machine, &asking)?, true)),
            None => {
                Ok::<_, Error>((Address { machine, env: pool::ssh_environment(&asking) }, false))
            }
        }
    };
    let (name, (address, is_used)) = (call.name, daemon.blocking(look).await?);
    // One that was abandoned and added again may still have things, though this daemon has not used it since.
    let may_have_things = is_used || daemon.root.identity().exists();
    let answers = may_have_things && daemon.machines.answers(&address).await;
    let if_gone = format!("If it is gone for good: `cwctl machine remove {name} --abandon`.");
    if answers || !call.abandon {
        let own = name.clone();
        let unused = daemon.blocking(move |daemon| require_unused(daemon, &own)).await;
        let hint = if answers { "It answers, so it is not abandoned." } else { &if_gone };
        unused.map_err(|error| {
            error.with_hint(format!("Finish, stop or remove those first. {hint}"))
        })?;
    }
    if answers || (is_used && !call.abandon) {
        clear(daemon, &address, Extent::Folder).await.map_err(|error| match error.kind {
            ErrorKind::Unreachable => {
                error.with_hint(format!("Try again once it answers. {if_gone}"))
            }
            _ => error,
        })?;
    }
    let _submissions = daemon.submissions.lock().await;
    let write = move |daemon: &Daemon| {
        if configured(daemon, &env)?.contains_key(&name) {
            edit(daemon, &env, |machines| drop(machines.remove(&name)))?;
        }
        detached::forget_boards_on(&daemon.root, &name)?;
        daemon.machines.forget(&name)?;
        daemon.machines.wake_waiting_runs();
        describe(daemon, &env)
    };
    daemon.blocking(write).await
}

fn require_unused(daemon: &Daemon, name: &str) -> Result<()> {
    let view = daemon.view();
    let may_be_there = view.runs.values().filter(|run| !run.is_settled()).filter(|run| {
        run.status.other_machine() == Some(name)
            || run.pool.iter().any(|place| place.machine == name)
    });
    let mut users = Vec::from_iter(may_be_there.map(|run| format!("run {}", run.id())));
    let names_it = |on: &[String]| on.iter().any(|own| own == name);
    let jobs = view.open_jobs().filter(|job| {
        job.options.on.as_deref().is_some_and(names_it)
            || job.tasks.iter().any(|task| names_it(&task.on))
    });
    users.extend(jobs.map(|job| job.id.clone()));
    let boards =
        detached::open_boards(&daemon.root).into_iter().filter(|board| board.machine == name);
    users.extend(boards.map(|board| board.id));
    let worktrees = worktree_records(&view).filter(|record| {
        has_something_only_there(record)
            && record.elsewhere.as_ref().is_some_and(|copy| copy.machine == name)
    });
    users.extend(worktrees.map(|record| format!("the worktree of run {}", record.last_run)));
    if users.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::WouldLoseWork,
        format!("{name} is still used by {}", some_of(users, 5)),
        "",
    ))
}
