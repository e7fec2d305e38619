//! The steps from the request for a handoff to a fork that can own the plan. Each writes its files and
//! is then committed, so one that a crash cut off is simply taken again.

use super::{
    options::{default_to_planner, new_branch, uncommitted},
    restore,
};
use crate::{
    settings::Settings,
    specs::turn::{RESTORED, try_a_turn},
    views::{View, checkpoints::pinned_checkpoint, handoffs::SUMMARY_FILE},
};
use cwctl_agents as agent;
use cwctl_checkpoint::{
    HISTORY, PLAN, TODO,
    proposal::{history, plan_text, planner},
    verify::{Originals, require_unchanged, verify},
};
use cwctl_core::{
    Opaque,
    environment::Submitter,
    job::{Job, handoff::SUMMARY},
};
use cwctl_git::{Git, Repo, branch, some_paths};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, Sha256,
    checkpoint::Checkpoint,
    handoff::{Context, Location, Step},
    limits,
    status::{State as RunState, Warning, WarningKind},
};
use cwctl_system::{
    digest,
    files::{self, Durability},
};
use cwctl_worktree::{
    self as worktree,
    reserve::{Reservation, Wish},
};
use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

/// Returns the job as the step leaves it. None if a summary has to be made first.
pub fn take_step(
    view: &View,
    mut job: Job,
    step: Step,
    submitter: &Submitter,
) -> Result<Option<Job>> {
    let checkpoint = pinned_checkpoint(view, &job.checkpoint)?;
    let folder = view.root.job(&job.id);
    files::create_dirs(&folder)?;
    files::sync_parent(&folder).map_err(|cause| Error::io("write", &folder, &cause))?;
    match (step, job.the_handoff().context) {
        (Step::ForkPoint, _) => settle_fork_point(view, &mut job, &checkpoint, submitter)?,
        (Step::Reserved, _) => restore_edits(&folder, &mut job, &checkpoint, &submitter.env)?,
        (Step::ForkSaved, Context::Summary) => {
            let Some((run, text)) = find_summary(view, &job)? else { return Ok(None) };
            job.the_handoff_mut().summary_run = Some(run);
            job.the_handoff_mut().summary_sha256 =
                Some(install(&folder.join(SUMMARY_FILE), &text)?);
        }
        (Step::ForkSaved, Context::Current) => {
            job.the_handoff_mut().history_sha256 =
                copy(&checkpoint, HISTORY, &checkpoint.checkpoint_sha256, &folder)?;
        }
        (Step::ForkSaved, _) => {}
        _ => {
            let handoff = job.the_handoff_mut();
            handoff.plan_sha256 = match copy(&checkpoint, PLAN, &checkpoint.plan_sha256, &folder)? {
                None => Some(install(&folder.join(PLAN), &plan_text(&checkpoint)?)?),
                copied => copied,
            };
            handoff.todo_sha256 = copy(&checkpoint, TODO, &checkpoint.todo_sha256, &folder)?;
        }
    }
    job.the_handoff_mut().step = step;
    Ok(Some(job))
}

/// Settles the model and the commit. It only reads.
pub fn settle_fork_point(
    view: &View,
    job: &mut Job,
    checkpoint: &Checkpoint,
    submitter: &Submitter,
) -> Result<()> {
    let (env, cwd, id) = (&submitter.env, job.cwd.clone(), job.id.clone());
    job.warn(verify(checkpoint, Originals::Required)?);
    let author = planner(checkpoint)?;
    default_to_planner(Arc::make_mut(&mut job.options), author.as_ref());
    let tried = try_a_turn(view, job, checkpoint, submitter)?.spec;
    let base = Arc::make_mut(&mut job.options).base.take();
    let handoff = job.the_handoff_mut();
    handoff.planner = author;
    handoff.requested = tried.fork().map(|fork| fork.requested.clone());
    handoff.step = Step::ForkPoint;
    if handoff.location != Location::Worktree {
        let git = Repo::top_of(&cwd).and_then(|top| Git::discover(top, env).ok());
        handoff.base_revision = git.and_then(|git| git.commit_named("HEAD").ok().flatten());
        return Ok(());
    }
    let place = Settings::load(&view.root, env, &cwd)?.worktree.dir;
    let wish = Wish { cwd: &cwd, base: base.as_deref(), carry: false, place: place.as_deref() };
    let reservation = Reservation::new(&view.root, &wish, env)?;
    let git = Git::new(reservation.planned().parent.clone(), env)?;
    let tree = reservation.hand_over(&id, new_branch(&git, handoff.wanted_branch.as_deref(), &id)?);
    handoff.base_revision = Some(tree.info.base_revision.clone());
    handoff.branch = Some(tree.info.branch.clone());
    handoff.worktree = Some(Opaque::of(&tree));
    Ok(())
}

/// Saves the conversation's edits for the worktree, if the handoff has one.
fn restore_edits(
    folder: &Path,
    job: &mut Job,
    checkpoint: &Checkpoint,
    env: &Environment,
) -> Result<()> {
    let handoff = job.the_handoff_mut();
    let Some(tree) = &handoff.worktree else { return Ok(()) };
    let tree: worktree::Record = tree.read()?;
    let git = Git::new(tree.parent, env)?;
    branch::require_new(&git, &tree.info.branch)?;
    let agent = agent::named(&handoff.agent)?;
    let edited =
        restore::from_history(agent, &history(checkpoint)?, &git, &tree.info.base_revision, env)?;
    let folder = folder.join(RESTORED);
    files::create_dirs(&folder)?;
    let mut left = uncommitted(&git, checkpoint)?;
    let mut lost = Vec::new();
    for restore::Restored { file, content, is_executable } in edited {
        if let Some(content) = content {
            let copy = folder.join(handoff.restored.len().to_string());
            files::replace(&copy, content.as_bytes(), Durability::Synced)?;
            set_mode(&copy, if is_executable { 0o500 } else { 0o400 })?;
            handoff.restored.push(file.path.clone());
        }
        left.remove(&file.path);
        if !file.restored && file.path.is_relative() {
            lost.push(file.path.clone());
        }
        handoff.files.push(file);
    }
    handoff.files.truncate(limits::LIST_ITEMS);
    if !left.is_empty() {
        let message = format!(
            "these were not edited with the conversation's file tools, so their uncommitted changes stay behind: {}",
            some_paths(&left)
        );
        job.warn([Warning::new(WarningKind::NotCarried, message)]);
    }
    if !lost.is_empty() {
        let message =
            format!("the worktree lacks the conversation's edits to {}", some_paths(&lost));
        job.warn([Warning::new(WarningKind::NotRestored, message)]);
    }
    Ok(())
}

/// The summary that this handoff's own run wrote, or that of an earlier handoff of the same turn.
fn find_summary(view: &View, job: &Job) -> Result<Option<(RunId, String)>> {
    let wanted = &job.the_handoff().summary_model;
    let is_usable = |other: &&Arc<Job>| {
        other.checkpoint.id == job.checkpoint.id
            && other
                .handoff()
                .is_some_and(|other| wanted.is_none() || other.summary_model == *wanted)
    };
    let found = view.all_jobs().iter().filter(is_usable).find_map(|other| summary_of(view, other));
    match job.attempts.get(SUMMARY) {
        // It has been paid for, and is not paid for again unless the user resumes.
        Some(paid) if found.is_none() && paid.seq > job.resumed_seq => Err(Error::new(
            ErrorKind::Io,
            format!("the summary that run {} wrote is gone", paid.run),
            "",
        )),
        _ => Ok(found),
    }
}

fn summary_of(view: &View, job: &Job) -> Option<(RunId, String)> {
    let handoff = job.handoff()?;
    let (run, file) =
        if let (Some(run), Some(digest)) = (&handoff.summary_run, &handoff.summary_sha256) {
            let file = view.root.job(&job.id).join(SUMMARY_FILE);
            require_unchanged(&file, digest).ok()?;
            (run, file)
        } else {
            let run = &job
                .attempts
                .get(SUMMARY)
                .filter(|attempt| attempt.state == RunState::FinishedUnreviewed)?
                .run;
            (run, RunDir(&view.run(run).ok()?.status.run_dir).report())
        };
    Some((run.clone(), fs::read_to_string(file).ok().filter(|text| !text.trim().is_empty())?))
}

fn install(path: &Path, text: &str) -> Result<Sha256> {
    files::replace(path, text.as_bytes(), Durability::Synced)?;
    set_mode(path, 0o400)?;
    Ok(digest::of(text))
}

/// Copies one of the checkpoint's files, if it has that one. A copy with the right digest is kept.
fn copy(
    checkpoint: &Checkpoint,
    name: &str,
    digest: &Option<Sha256>,
    folder: &Path,
) -> Result<Option<Sha256>> {
    let Some(digest) = digest else { return Ok(None) };
    let (from, to) = (checkpoint.dir.join(name), folder.join(name));
    if require_unchanged(&to, digest).is_err() {
        files::remove_all(&to)?;
        fs::copy(&from, &to).map_err(|cause| Error::io("copy", &from, &cause))?;
        require_unchanged(&to, digest)
            .map_err(|error| require_unchanged(&from, digest).err().unwrap_or(error))?;
    }
    let synced = File::open(&to)
        .and_then(|file| files::sync_file(&file))
        .and_then(|()| files::sync_parent(&to));
    synced.map_err(|cause| Error::io("write", &to, &cause))?;
    Ok(Some(digest.clone()))
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
        .map_err(|cause| Error::io("write", path, &cause))
}
