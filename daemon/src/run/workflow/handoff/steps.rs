//! The steps from a request to a fork that owns the plan. Each writes its files, and is then
//! committed, so one that a crash cut off is simply taken again.

use super::{Move, RESTORED, SUMMARY, SUMMARY_FILE, restore};
use crate::{
    run::{
        Submitter, Supervisor,
        state::folder::RunDir,
        workflow::{self, Driving, Workflow},
    },
    settings::Settings,
};
use cwctl_agents as agent;
use cwctl_checkpoint::{
    HISTORY, PLAN, TODO,
    proposal::{history, plan_text, planner},
    verify::{Originals, require_unchanged, verify},
};
use cwctl_git::{Git, Repo, branch, some_paths};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, Sha256,
    checkpoint::Checkpoint,
    handoff::{Context, Location, Step},
    limits,
    status::{State, Warning, WarningKind},
};
use cwctl_system::{
    digest,
    files::{self, Durability},
    input,
};
use cwctl_worktree::reserve::{Reservation, Wish};
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

impl Driving {
    pub async fn make_in_handoff(&self, step: Move) -> Result<()> {
        let step = match step {
            Move::Turn(last) => return self.admit(move |this| this.examine_next_turn(&last)).await,
            Move::Verify(turn) => {
                return self.admit(move |this| this.examine_verifier(&turn)).await;
            }
            Move::Reach(Step::Owned) => return self.admit(Self::examine_first_turn).await,
            Move::Reach(step) => step,
        };
        let take = move |this: &Self| {
            let mut next = Workflow::clone(&this.workflow);
            let is_reached = this.take(step, &this.checkpoint()?, &mut next)?;
            Ok::<_, Error>(is_reached.then_some(next))
        };
        let Some(mut next) = self.blocking(take).await? else { return self.summarise().await };
        next.the_handoff_mut().step = step;
        self.commit(step.as_str(), move |workflow| {
            (workflow.kind, workflow.options, workflow.warnings) =
                (next.kind, next.options, next.warnings);
            Ok(())
        })
        .await
    }

    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        self.runs.checkpoint_again(&self.workflow.checkpoint.id, &self.workflow.checkpoint.dir)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.runs.root.workflow(&self.workflow.id).join(name)
    }

    /// False if a summary has to be made first.
    fn take(&self, step: Step, checkpoint: &Checkpoint, next: &mut Workflow) -> Result<bool> {
        let folder = self.runs.root.workflow(&next.id);
        files::create_dirs(&folder)?;
        files::sync_parent(&folder).map_err(|cause| Error::io("write", &folder, &cause))?;
        match (step, next.the_handoff().context) {
            (Step::ForkPoint, _) => {
                self.runs.settle_fork_point(next, checkpoint, &self.submitter)?
            }
            (Step::Reserved, _) => self.reserve(checkpoint, next)?,
            (Step::ForkSaved, Context::Summary) => return self.save_summary(next),
            (Step::ForkSaved, Context::Current) => {
                next.the_handoff_mut().history_sha256 =
                    self.copy(checkpoint, HISTORY, &checkpoint.checkpoint_sha256)?;
            }
            (Step::ForkSaved, _) => {}
            _ => {
                let plan = match self.copy(checkpoint, PLAN, &checkpoint.plan_sha256)? {
                    Some(copied) => copied,
                    None => self.install(PLAN, &plan_text(checkpoint)?)?,
                };
                let handoff = next.the_handoff_mut();
                (handoff.plan_sha256, handoff.todo_sha256) =
                    (Some(plan), self.copy(checkpoint, TODO, &checkpoint.todo_sha256)?);
            }
        }
        Ok(true)
    }

    fn reserve(&self, checkpoint: &Checkpoint, next: &mut Workflow) -> Result<()> {
        let (handoff, env) = (next.the_handoff_mut(), &self.submitter.env);
        let Some(tree) = &handoff.worktree else { return Ok(()) };
        let git = Git::new(tree.parent.clone(), env)?;
        branch::require_new(&git, &tree.info.branch)?;
        let (history, folder) = (history(checkpoint)?, self.file(RESTORED));
        let edited = restore::from_history(
            agent::named(&handoff.agent)?,
            &history,
            &git,
            &tree.info.base_revision,
            env,
        )?;
        files::create_dirs(&folder)?;
        let (mut left, mut lost) = (workflow::uncommitted(&git, checkpoint)?, Vec::new());
        for restore::Restored { file, content, is_executable } in edited {
            if let Some(content) = content {
                let copy = folder.join(handoff.restored.len().to_string());
                files::replace(&copy, content.as_bytes(), Durability::Synced)?;
                set_mode(&copy, if is_executable { 0o500 } else { 0o400 })?;
                handoff.restored.push(file.path.clone());
            }
            left.remove(&file.path);
            lost.extend((!file.restored && file.path.is_relative()).then(|| file.path.clone()));
            handoff.files.push(file);
        }
        handoff.files.truncate(limits::LIST_ITEMS);
        let unrelated = format!(
            "these were not edited with the conversation's file tools, so their uncommitted changes stay behind: {}",
            some_paths(&left)
        );
        next.warn((!left.is_empty()).then(|| Warning::new(WarningKind::NotCarried, unrelated)));
        let unrestored =
            format!("the worktree lacks the conversation's edits to {}", some_paths(&lost));
        next.warn((!lost.is_empty()).then(|| Warning::new(WarningKind::NotRestored, unrestored)));
        Ok(())
    }

    /// From its own summary run, or from an earlier handoff of the same turn.
    fn save_summary(&self, next: &mut Workflow) -> Result<bool> {
        let wanted = next.the_handoff().summary_model.clone();
        let is_usable = |other: &Workflow| {
            other.checkpoint.id == next.checkpoint.id
                && other.handoff().is_some_and(|it| wanted.is_none() || it.summary_model == wanted)
        };
        let found = self
            .runs
            .workflows()
            .iter()
            .filter(|it| is_usable(it))
            .find_map(|it| self.summary_of(it));
        let Some((run, text)) = found else {
            return match next.attempts.get(SUMMARY).filter(|it| it.seq > next.resumed_seq) {
                Some(paid) => Err(Error::new(
                    ErrorKind::Io,
                    format!("the summary that run {} wrote is gone", paid.run),
                    "",
                )),
                None => Ok(false),
            };
        };
        let handoff = next.the_handoff_mut();
        (handoff.summary_run, handoff.summary_sha256) =
            (Some(run), Some(self.install(SUMMARY_FILE, &text)?));
        Ok(true)
    }

    fn summary_of(&self, other: &Workflow) -> Option<(RunId, String)> {
        let (run, file) = match other
            .handoff()?
            .summary_run
            .clone()
            .zip(other.handoff()?.summary_sha256.as_ref())
        {
            Some((run, digest)) => (
                run,
                Some(self.runs.root.workflow(&other.id).join(SUMMARY_FILE))
                    .filter(|it| require_unchanged(it, digest).is_ok())?,
            ),
            None => {
                let run = &other
                    .attempts
                    .get(SUMMARY)
                    .filter(|it| it.state == State::FinishedUnreviewed)?
                    .run;
                (run.clone(), RunDir(&self.runs.record(run).ok()?.status.run_dir).report())
            }
        };
        Some((run, fs::read_to_string(file).ok().filter(|it| !it.trim().is_empty())?))
    }

    fn install(&self, name: &str, text: &str) -> Result<Sha256> {
        files::replace(&self.file(name), text.as_bytes(), Durability::Synced)?;
        set_mode(&self.file(name), 0o400).map(|()| digest::of(text))
    }

    /// One of the checkpoint's files, if it has that one. A copy with the right digest is kept.
    fn copy(
        &self,
        checkpoint: &Checkpoint,
        name: &str,
        digest: &Option<Sha256>,
    ) -> Result<Option<Sha256>> {
        let (Some(digest), from, to) = (digest, checkpoint.dir.join(name), self.file(name)) else {
            return Ok(None);
        };
        if require_unchanged(&to, digest).is_err() {
            files::remove_all(&to)?;
            fs::copy(&from, &to).map_err(|cause| Error::io("copy", &from, &cause))?;
            require_unchanged(&to, digest)
                .map_err(|error| require_unchanged(&from, digest).err().unwrap_or(error))?;
        }
        let sync = fs::File::open(&to)
            .and_then(|it| files::sync_file(&it))
            .and_then(|()| files::sync_parent(&to));
        sync.map(|()| Some(digest.clone())).map_err(|cause| Error::io("write", &to, &cause))
    }
}

impl Supervisor {
    /// Blocks. Settles the model and the commit, and reads only.
    pub(super) fn settle_fork_point(
        &self,
        workflow: &mut Workflow,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
    ) -> Result<()> {
        let (env, cwd) = (&submitter.env, workflow.cwd.clone());
        workflow.warn(verify(checkpoint, Originals::Required)?);
        let planner = planner(checkpoint)?;
        workflow::default_to_planner(&mut workflow.options, planner.as_ref());
        let tried = self.try_a_turn(workflow, checkpoint, submitter)?.request;
        let (base, id) = (workflow.options.base.take(), workflow.id.clone());
        let handoff = workflow.the_handoff_mut();
        (handoff.planner, handoff.requested) =
            (planner, tried.fork().map(|it| it.requested.clone()));
        if handoff.location == Location::Worktree {
            let place = Settings::load(&self.root, env, &cwd)?.worktree.dir;
            let wish =
                Wish { cwd: &cwd, base: base.as_deref(), carry: false, place: place.as_deref() };
            let reservation = Reservation::new(&self.root, &wish, env)?;
            let git = Git::new(reservation.planned().parent.clone(), env)?;
            let tree = reservation
                .hand_over(&id, workflow::new_branch(&git, handoff.wanted_branch.as_deref(), &id)?);
            (handoff.base_revision, handoff.worktree) =
                (Some(tree.info.base_revision.clone()), Some(tree));
        } else {
            let git = Repo::top_of(&cwd).and_then(|top| Git::discover(top, env).ok());
            handoff.base_revision = git.and_then(|git| git.commit_named("HEAD").ok().flatten());
        }
        handoff.step = Step::ForkPoint;
        Ok(())
    }
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
        .map_err(|cause| Error::io("write", path, &cause))
}

pub(super) fn read_installed(path: &Path) -> Result<String> {
    input::read_text("the handoff's file", path)
}
