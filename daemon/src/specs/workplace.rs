//! The part of a start that says where the worker works, and within what bounds.

use crate::{
    machines::pool,
    settings::Settings,
    specs::{configure, inherit::users_checkout},
    validate,
};
use cwctl_core::lease::Scope;
use cwctl_git::Repo;
use cwctl_keeper::{
    evidence,
    sandbox::Policy,
    spec::{Isolated, RunSpec, Sandboxed},
};
use cwctl_protocol::{
    Environment, Error, Result,
    run::Start,
    status::{Isolation, Mode, Sandbox},
};
use cwctl_system::{input, root::Root};
use cwctl_worktree::reserve::{Reservation, Wish};
use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

/// Blocks. Fills in `spec`, whose `cwd` and `scope` are still the submitter's.
pub fn arrange(
    root: &Root,
    start: &Start,
    spec: &mut RunSpec,
    env: &Environment,
) -> Result<Option<Reservation>> {
    let leaves = pool::leaves(&start.on);
    if leaves {
        require_portable(start, spec)?;
    }
    let is_sent = is_sent_as_it_is(start) && spec.scope.is_git;
    let is_isolated = start.isolation == Some(Isolation::Worktree) || is_sent;
    let is_sandboxed = start.sandbox == Some(Sandbox::Workspace);
    for (field, is_given, needs, is_met) in [
        ("base", start.base.is_some(), "isolation worktree", is_isolated),
        ("carry", start.carry, "isolation worktree", is_isolated),
        ("keepCommits", start.keep_commits, "isolation worktree", is_isolated),
        ("setup", start.setup.is_some(), "isolation worktree", is_isolated),
        (
            "writable",
            start.writable.as_ref().is_some_and(|writable| !writable.is_empty()),
            "sandbox workspace",
            is_sandboxed,
        ),
    ] {
        validate::needs(field, is_given, needs, is_met)?;
    }
    start.base.as_deref().map(|base| validate::name("base", base)).transpose()?;
    spec.check = start.check.as_deref().map(|check| validate::text("check", check)).transpose()?;
    let own_setup = validate::command("setup", start.setup.as_deref().unwrap_or_default())?;
    spec.worktree = is_isolated.then(|| Isolated {
        parent_scope: spec.scope.path.clone(),
        setup: own_setup,
        is_own_setup: start.setup.is_some(),
        ..Isolated::default()
    });
    let cwd = spec.cwd.clone();
    let settings = configure(spec, root, env, &cwd)?;

    let place = settings.worktree.dir.as_deref();
    let wish = Wish {
        cwd: &spec.cwd,
        base: start.base.as_deref(),
        carry: start.carry || (is_sent && start.base.is_none()),
        place,
    };
    let checkout = Repo::top_of(&cwd).map(|top| users_checkout(root, top)).filter(|_| leaves);
    spec.placement =
        pool::placement(&settings.machines, validate::list("on", &start.on)?, checkout, env)?;
    let reservation = is_isolated.then(|| Reservation::new(root, &wish, env)).transpose()?;
    let top = Repo::top_of(&spec.cwd).unwrap_or(&spec.cwd).to_owned();
    for glob in validate::list("ownedFiles", &start.owned_files)? {
        spec.owned_files.push(evidence::anchor(
            &validate::text("ownedFiles", glob)?,
            &spec.cwd,
            &top,
        )?);
    }
    if is_sandboxed {
        let mut guarded = vec![root.path().to_owned()];
        guarded.extend((is_isolated || spec.mode == Mode::ReadOnly).then(|| top.clone()));
        guarded.extend(
            Repo::at(&top)
                .into_iter()
                .flat_map(|repo| ["config", "hooks"].map(|name| repo.common_dir.join(name))),
        );
        let mut writable = settings.sandbox.writable.clone();
        // The settings serve many machines and projects, so a path of theirs may be absent.
        writable.retain(|path| path.exists());
        writable.extend_from_slice(validate::list("writable", &start.writable)?);
        let writable =
            writable.iter().map(|path| listed_path(path, &guarded)).collect::<Result<_>>()?;
        if spec.may_stay() {
            probe(spec, &top, is_isolated)?;
        }
        spec.sandbox = Some(Sandboxed { writable, is_guard: false });
    } else if is_guarded(start, spec, is_isolated)? {
        if spec.may_stay() {
            require_guard()?;
        }
        spec.sandbox = Some(Sandboxed { writable: Vec::new(), is_guard: true });
    }
    spec.warnings.extend(reservation.iter().flat_map(|reservation| reservation.warnings.clone()));
    Ok(reservation)
}

/// Whether the request would work in the checkout, and may go to another machine. It then gets a worktree
/// that has the checkout's files as they are.
pub fn is_sent_as_it_is(start: &Start) -> bool {
    pool::leaves(&start.on) && start.isolation.is_none()
}

fn require_portable(start: &Start, spec: &RunSpec) -> Result<()> {
    if start.isolation == Some(Isolation::None) {
        let problem = "another machine cannot work in your checkout";
        return Err(Error::invalid(
            problem,
            "Leave --isolation out, and it gets a worktree with your files as they are.",
        ));
    }
    if !spec.scope.is_git && (spec.fork().is_some() || spec.mode == Mode::Write) {
        let problem = format!(
            "{} is not in a Git checkout, and only Git carries work to another machine",
            spec.cwd.display()
        );
        return Err(Error::invalid(problem, "Name one with --cwd, or leave --on out."));
    }
    Ok(())
}

/// For a run that goes where `last` went, or to the machines `on`. Blocks.
pub fn place_again(
    root: &Root,
    spec: &mut RunSpec,
    (last, machine): (&RunSpec, Option<&String>),
    on: &Option<Vec<String>>,
    env: &Environment,
) -> Result<()> {
    let earlier = last.placement.iter().flat_map(|placement| &placement.pool);
    let on = match on {
        Some(_) => validate::list("on", on)?.to_vec(),
        // One that never left the queue has no machine yet.
        None => earlier
            .map(|own| own.name.clone())
            .filter(|name| machine.is_none_or(|own| own == name))
            .collect(),
    };
    if on.is_empty() {
        spec.placement = None;
        return Ok(());
    }
    let parent = last.worktree.as_ref().map(|isolated| &isolated.info.parent);
    let checkout = last.placement.as_ref().and_then(|placement| placement.checkout.clone());
    let checkout = checkout.or_else(|| Some(users_checkout(root, parent?)));
    let settings = Settings::load(root, env, checkout.as_ref().unwrap_or(&last.cwd))?;
    spec.placement = pool::placement(&settings.machines, &on, checkout, env)?;
    if spec.may_leave() && last.worktree.is_none() && !last.may_leave() {
        let problem = format!(
            "run {} worked in place, and only a worktree can move to another machine",
            last.id
        );
        return Err(Error::invalid(problem, "Leave --on out, or start a new run with it."));
    }
    Ok(())
}

fn is_guarded(start: &Start, spec: &RunSpec, is_isolated: bool) -> Result<bool> {
    let can_be = is_isolated || spec.mode == Mode::ReadOnly;
    match start.sandbox {
        None => Ok(can_be && spec.fork().is_some()),
        Some(Sandbox::Guard) if !can_be => Err(Error::invalid(
            "the guard keeps a run from writing to your checkout, and this one is to write there",
            "Give it a worktree, or use `--sandbox workspace`, which confines it to the checkout.",
        )),
        Some(sandbox) => Ok(sandbox == Sandbox::Guard),
    }
}

/// Blocks. One success stands for the daemon's life, since each keeper tries its own guard again.
pub fn require_guard() -> Result<()> {
    static WORKS: AtomicBool = AtomicBool::new(false);
    if !WORKS.load(Ordering::Relaxed) {
        Policy::empty_guard()?;
        WORKS.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Gives a spec that has just got its id the worktree that was reserved for it.
pub fn move_in(spec: &mut RunSpec, reservation: &mut Reservation) {
    let info = reservation.name(&spec.id, &spec.task_id).clone();
    spec.cwd = info.path.join(&reservation.subfolder).components().collect();
    spec.scope = Scope::checkout(&info.path);
    spec.worktree.iter_mut().for_each(|isolated| isolated.info = info.clone());
}

/// What is allowed on a folder is allowed on all below it, and cannot be taken back.
fn listed_path(path: &Path, guarded: &[PathBuf]) -> Result<PathBuf> {
    input::require_absolute("the writable path", path)?;
    let path =
        path.canonicalize().map_err(|cause| Error::io("use the writable path", path, &cause))?;
    match guarded.iter().find(|guarded| guarded.starts_with(&path)) {
        Some(guarded) => Err(Error::invalid(
            format!(
                "the writable path {} holds {}, which the sandbox is to protect",
                path.display(),
                guarded.display()
            ),
            "List a narrower path.",
        )),
        None => input::utf8_path(path),
    }
}

fn probe(spec: &RunSpec, top: &Path, is_isolated: bool) -> Result<()> {
    let mut policy = Policy::default();
    if spec.mode == Mode::Write && !is_isolated {
        policy.allow_checkout(top, Repo::at(top).ok().as_ref());
    }
    policy.probe()
}
