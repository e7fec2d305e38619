//! Has the user's Git hooks judge a run's work, as they would a commit of the user's own.
//!
//! They run after the worker. An integration runs them again only if the files or the message are
//! no longer those that they passed.

use super::{Keeper, confinement::Confinement, script, steps::WINDING_UP};
use cwctl_core::run::Ending;
use cwctl_git::{
    Git, Repo,
    hooks::{CHECK_MESSAGE, Hooks, PRE_COMMIT, PREPARE_MESSAGE},
    private::copy_if_there,
    redirects_git,
    snapshot::{Budget, Snapshot},
    store::Store,
    trees,
    work::Work,
};
use cwctl_protocol::{
    Environment, Error, ObjectId, Result, RunId,
    status::{Failure, FailureKind, Phase},
};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use cwctl_worktree::{Worktree, lend};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

/// What the hooks have passed.
#[derive(Default, Serialize, Deserialize)]
pub struct Passed {
    pub tree: ObjectId,
    pub message: String,
}

impl Passed {
    fn file(store: &Store, run: &RunId) -> PathBuf {
        store.file(&format!("{run}.passed"))
    }

    pub fn load(store: &Store, run: &RunId) -> Self {
        files::read_json(&Self::file(store, run)).unwrap_or_default()
    }

    /// If this is lost, the hooks only run once more.
    pub fn save(&self, store: &Store, run: &RunId) {
        let _ = files::replace_json(&Self::file(store, run), self, Durability::Atomic);
    }
}

/// The checkout that the hooks run in.
pub struct Stage {
    /// With the run's store.
    pub git: Git,
    pub start: Snapshot,
    /// The id of its worktree, unless it is the user's own checkout.
    pub worktree: Option<RunId>,
    pub root: Root,
    pub env: Environment,
    /// In the user's own checkout, this file stands in for their index.
    pub index: PathBuf,
}

pub struct HookRun<'a> {
    pub keeper: &'a Keeper,
    pub confinement: Option<&'a Confinement>,
    pub hooks: &'a Hooks,
    pub stage: Arc<Stage>,
    /// The worker's own commits will land too, so their messages are judged as well.
    pub keeps_commits: bool,
}

pub struct Judged {
    /// The checkout afterwards.
    pub after: Snapshot,
    pub has_edited: bool,
    /// As the hooks left it. An error is their refusal, or a stop.
    pub message: Result<String, Ending>,
}

impl HookRun<'_> {
    pub async fn judge(&self, end: &Snapshot, message: &str, passed: &Passed) -> Result<Judged> {
        let staged = end.clone();
        let (before, kept_messages) = {
            let keeps_commits = self.keeps_commits;
            self.on_stage(move |stage| stage.set(&staged, keeps_commits)).await?
        };
        let run_all = async || {
            if passed.tree != end.tree {
                self.run(PRE_COMMIT, &[]).await?;
                for kept in &kept_messages {
                    self.judge_message(kept, &[CHECK_MESSAGE]).await?;
                }
            }
            match passed.message == message {
                true => Ok(message.to_owned()),
                false => self.judge_message(message, &[PREPARE_MESSAGE, CHECK_MESSAGE]).await,
            }
        };
        let message = run_all().await;
        let after = self.on_stage(Stage::clear).await?;
        Ok(Judged { has_edited: after.tree != before.tree, after, message })
    }

    async fn on_stage<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Stage) -> T + Send + 'static,
    ) -> T {
        let stage = self.stage.clone();
        self.keeper.offload(WINDING_UP, move |_| work(&stage)).await
    }

    async fn judge_message(&self, message: &str, events: &[&str]) -> Result<String, Ending> {
        if events.iter().all(|event| self.hooks.scripts(event).is_empty()) {
            return Ok(message.to_owned());
        }
        // Some hooks look for it there, whatever they are told.
        let file =
            Repo::link_of(&self.stage.git.repo.top).unwrap_or_default().join("COMMIT_EDITMSG");
        let failed = |cause| {
            Ending::Failed(Failure::new(
                FailureKind::Check,
                Error::io("use", &file, &cause).message,
            ))
        };
        fs::write(&file, format!("{message}\n")).map_err(failed)?;
        for &event in events {
            let source = (event == PREPARE_MESSAGE).then_some(Path::new("message"));
            self.run(event, &Vec::from_iter([file.as_path()].into_iter().chain(source))).await?;
        }
        Ok(String::from_utf8_lossy(&fs::read(&file).map_err(failed)?).trim().to_owned())
    }

    async fn run(&self, event: &str, arguments: &[&Path]) -> Result<(), Ending> {
        let (keeper, top) = (self.keeper, &self.stage.git.repo.top);
        for script in self.hooks.scripts(event) {
            let command = script::shell(keeper, &script, self.confinement).map(|mut command| {
                for (name, _) in keeper.submitter.env.iter().filter(|(name, _)| redirects_git(name))
                {
                    command.env_remove(name);
                }
                command.arg(event).args(arguments).current_dir(top);
                command.env("PWD", top).env("GIT_EDITOR", ":");
                command.envs(
                    self.stage.worktree.is_none().then_some(("GIT_INDEX_FILE", &self.stage.index)),
                );
                command
            });
            match script::run(keeper, Phase::Check, &format!("the {event} hook"), command)
                .await
                .ending
            {
                Ending::Finished => {}
                refusal => return Err(refusal),
            }
        }
        Ok(())
    }
}

impl Stage {
    /// Stages the work. Returns the checkout's files as they are, and the messages of kept commits.
    fn set(&self, end: &Snapshot, keeps_commits: bool) -> Result<(Snapshot, Vec<String>)> {
        let (git, now) = (&self.git, self.snapshot()?);
        let reviewed = Work { start: &self.start, end }.reviewed(git, None)?;
        let mut kept_messages = Vec::new();
        if let Some(head) = reviewed.own_commits.as_ref().filter(|_| keeps_commits) {
            let call =
                git.call("rev-list --no-merges --no-commit-header --format=%B%x00").arg(head);
            let listed = call.arg(format!("^{}", reviewed.base)).arg("--").text()?;
            let messages = listed.split('\0').map(str::trim).filter(|message| !message.is_empty());
            kept_messages.extend(messages.map(str::to_owned));
        }
        match &self.worktree {
            Some(id) => lend::lend_for_commit(&mut self.open(id)?, &reviewed.base, &reviewed.tree)?,
            None => {
                let (base, head) =
                    (git.tree_of(Some(&reviewed.base))?, git.tree_of(now.head.as_ref())?);
                let own = trees::changed_paths(git, &base, &reviewed.tree)?;
                let staged = trees::graft(git, &head, &reviewed.tree, |path| own.contains(path))?;
                trees::publish(git, &staged, &head)?;
                // A copy knows which files are unchanged, and which lie outside a sparse checkout.
                copy_if_there(&git.repo.git_dir.join("index"), &self.index)
                    .map_err(|cause| Error::io("write", &self.index, &cause))?;
                let own_index = git.without_store().with_variable("GIT_INDEX_FILE", &self.index);
                own_index.call("read-tree --reset").arg(staged).run()?;
                own_index.call("update-index --refresh").answer()?;
            }
        }
        Ok((now, kept_messages))
    }

    fn clear(&self) -> Result<Snapshot> {
        if let Some(id) = &self.worktree {
            lend::take_back(&mut self.open(id)?)?;
        }
        self.snapshot()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(&self.git, Budget::WORK, Some(&self.start))
    }

    fn open(&self, id: &RunId) -> Result<Worktree> {
        Worktree::open(&self.root, id, &self.env)
    }
}
