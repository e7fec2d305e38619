//! The chore that commits a run's accepted work, once the user's Git hooks have passed it.

use super::{
    Keeper,
    commit_hooks::{HookRun, Judged, Passed, Stage},
    confinement::{Confinement, Surroundings},
    steps::WINDING_UP,
};
use crate::{
    folder::{StateDir, discarded_file},
    spec::{Integrating, RunSpec},
};
use cwctl_core::run::Ending;
use cwctl_git::{
    Git,
    discarded::Discarded,
    hooks::Hooks,
    integrate::{Destination, integrate},
    snapshot::Snapshot,
    store::Store,
    work::{Committing, Work},
};
use cwctl_protocol::{Environment, Error, ErrorKind, Result, RunId, review::Integration};
use cwctl_system::{files, root::Root};
use cwctl_worktree::{Worktree, own_branch};
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

struct Job {
    task: Integrating,
    /// The attempt whose work it is.
    run: RunId,
    first_attempt: RunId,
    root: Root,
    env: Environment,
    store: Store,
    /// In the user's checkout, without the store.
    checkout: Git,
    temp: PathBuf,
}

pub async fn run(keeper: &Keeper, run: &RunId, task: &Integrating) -> Result<Integration> {
    let (root, first_attempt) =
        (Root::at(keeper.marker.root.clone()), keeper.spec.first_attempt().clone());
    let job = Arc::new(Job {
        task: task.clone(),
        run: run.clone(),
        store: Store(root.snapshots(&first_attempt)),
        first_attempt,
        root,
        checkout: Git::new(task.span.repo.clone(), &keeper.own_env())?.keeping_config(),
        env: keeper.own_env(),
        temp: keeper.state().temp(),
    });
    let (passed, preparing) = (Passed::load(&job.store, run), job.clone());
    let mut message = task.message.clone();
    let has_passed = (&passed.tree, &passed.message) == (&job.end().tree, &message);
    if !task.skips_hooks
        && !has_passed
        && let Some((hooks, stage, confinement)) =
            keeper.offload(WINDING_UP, move |_| preparing.prepare_hooks()).await?
    {
        let (confinement, stage) = (confinement.as_ref(), Arc::new(stage));
        let hook_run = HookRun {
            keeper,
            confinement,
            hooks: &hooks,
            stage,
            keeps_commits: task.keeps_commits,
        };
        message = job
            .require_passed(hook_run.judge(job.end(), &message, &passed).await?, &keeper.spec.id)?;
    }
    keeper.offload(WINDING_UP, move |cancel| job.commit(&message, cancel)).await
}

impl Job {
    fn end(&self) -> &Snapshot {
        self.task.span.end.as_ref().unwrap_or(&self.task.span.start)
    }

    /// In the user's checkout.
    fn git(&self) -> Result<Git> {
        self.store.open(&self.checkout)
    }

    /// None if there is nothing for a hook to judge.
    fn prepare_hooks(&self) -> Result<Option<(Hooks, Stage, Option<Confinement>)>> {
        let start = &self.task.span.start;
        let hooks = Hooks::of(&self.git()?, &self.env, &self.store)?;
        if hooks.is_empty() || start.tree == self.end().tree {
            return Ok(None);
        }
        let spec: RunSpec = files::read_json(&StateDir::of(&self.root, &self.run).request())?;
        let worktree = spec
            .worktree
            .as_ref()
            .map(|_| Worktree::open(&self.root, &self.first_attempt, &self.env));
        let worktree = worktree.transpose()?;
        if worktree.as_ref().is_some_and(|worktree| !worktree.record.info.path.exists()) {
            return Err(Error::new(
                ErrorKind::WrongState,
                "your Git hooks have not passed this work, and its worktree is not there to run them in",
                format!(
                    "Bring it back with `cwctl worktree restore {0}`, or skip them with `cwctl accept {0} --no-verify`.",
                    self.run
                ),
            ));
        }
        let surroundings = Surroundings {
            spec: &spec,
            root: &self.root,
            env: &self.env,
            worktree: worktree.as_ref(),
            hooks: Some(&hooks.folder),
            temp: self.temp.clone(),
            agent_folders: Vec::new(),
        };
        let confinement = surroundings.confinement()?;
        let stage = Stage {
            git: worktree.as_ref().map_or_else(|| self.git(), Worktree::git)?,
            start: start.clone(),
            worktree: worktree.map(|worktree| worktree.record.info.id),
            root: self.root.clone(),
            env: self.env.clone(),
            index: self.temp.join("index"),
        };
        Ok(Some((hooks, stage, confinement)))
    }

    /// Returns the message as the hooks left it.
    fn require_passed(&self, judged: Judged, chore: &RunId) -> Result<String> {
        let run = &self.run;
        if judged.has_edited {
            let current = if self.task.is_in_place { " --current" } else { "" };
            return Err(Error::new(
                ErrorKind::TreeChanged,
                "your Git hooks changed files that had been accepted",
                format!(
                    "Nothing was landed. Review it with `cwctl diff {run}{current}`, then `cwctl accept {run}{current}`."
                ),
            ));
        }
        judged.message.map_err(|ending| match ending {
            Ending::Failed(failure) => Error::new(
                ErrorKind::CheckFailed,
                failure.message,
                format!(
                    "Nothing was landed. `cwctl logs {chore} --stream check` has the output. Fix the files and run \
                     `cwctl accept {run}` again, or have them fixed with `cwctl retry {run}`. `accept -m` gives \
                     another message, and `accept --no-verify` skips the hooks."
                ),
            ),
            _ => Error::new(ErrorKind::WrongState, "it was stopped", "Give the command again."),
        })
    }

    fn commit(&self, message: &str, cancel: CancellationToken) -> Result<Integration> {
        let Integrating { span, branch, checkout, keeps_commits, remedy, .. } = &self.task;
        let (git, work) = (self.git()?.until(cancel), Work { start: &span.start, end: self.end() });
        let how = Committing {
            message,
            keeps_commits: *keeps_commits,
            staged: self.task.staged.as_ref(),
        };
        let record =
            Some(discarded_file(&self.store, &self.run)).filter(|_| !self.task.is_in_place);
        let done = if self.task.is_own_branch {
            let mut worktree = Worktree::open(&self.root, &self.first_attempt, &self.env)?;
            own_branch::land_on_own_branch(&mut worktree, &git, work, &how)
        } else {
            let intent = self.store.file(&format!("{}.intent", self.run));
            let (checkout, discarded_file) = (checkout.as_deref(), record.as_deref());
            integrate(
                &git,
                work,
                &how,
                &Destination { branch, checkout, intent: &intent, discarded_file },
            )
        };
        let mut done = done.map_err(|error| match error.hint.is_empty() {
            true => error.with_hint(format!("Nothing was changed. {remedy}")),
            false => error,
        })?;
        done.warnings.extend(self.task.warnings.clone());
        let discarded = record.and_then(|file| files::read_json::<Discarded>(&file).ok());
        let discarded = discarded.filter(|discarded| !discarded.is_restored);
        done.warnings.extend(discarded.map(|discarded| discarded.warning(&self.run)));
        Ok(done)
    }
}
