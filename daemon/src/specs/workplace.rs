//! The part of a start that says where the worker works, and within what bounds.

use crate::{specs::configure, validate};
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
    let is_isolated = start.isolation == Some(Isolation::Worktree);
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
    let wish = Wish { cwd: &spec.cwd, base: start.base.as_deref(), carry: start.carry, place };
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
        probe(spec, &top, is_isolated)?;
        spec.sandbox = Some(Sandboxed { writable, is_guard: false });
    } else if is_guarded(start, spec, is_isolated)? {
        require_guard()?;
        spec.sandbox = Some(Sandboxed { writable: Vec::new(), is_guard: true });
    }
    spec.warnings.extend(reservation.iter().flat_map(|reservation| reservation.warnings.clone()));
    Ok(reservation)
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
