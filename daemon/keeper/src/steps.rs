//! The order of a run's steps: worktree, setup, worker, the user's Git hooks, check, evidence.

use super::{
    Conclusion, Keeper, command,
    commit_hooks::{HookRun, Passed},
    confinement::Confinement,
    fork, hold, script,
    site::Site,
};
use crate::{folder::RunDir, spec::Work};
use cwctl_agents as agent;
use cwctl_checkpoint as checkpoint;
use cwctl_core::run::Ending;
use cwctl_protocol::{
    Error, Result,
    status::{Failure, FailureKind, Phase},
};
use cwctl_system::{blocking, root::Root};
use std::{
    ffi::OsString,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// How long Git may go on after a stop, where cutting it off would lose evidence or leave a mess.
pub const WINDING_UP: Duration = Duration::from_secs(60);

struct Steps<'a> {
    keeper: &'a Keeper,
    site: Arc<Mutex<Site>>,
}

pub async fn run(keeper: &Keeper, command_line: &[OsString]) -> Conclusion {
    let Keeper { spec, control, .. } = keeper;
    let site = Site::new(
        spec.clone(),
        Root::at(keeper.marker.root.clone()),
        keeper.own_env(),
        control.clone(),
    );
    let steps = Steps { keeper, site: Arc::new(Mutex::new(site)) };
    let mut conclusion = match steps.prepare().await {
        Ok(confinement) => steps.work(command_line, confinement.as_ref()).await,
        Err(ending) => ending.into(),
    };
    steps.enter(Phase::Evidence);
    conclusion.parent_change = steps.on_site(WINDING_UP, Site::conclude).await;
    conclusion
}

impl Keeper {
    /// Does `work` on another thread. `patience` after a stop, its token is cancelled.
    pub(super) async fn offload<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(CancellationToken) -> T + Send + 'static,
    ) -> T {
        let (cancel, stop) = (CancellationToken::new(), self.control.stop.clone());
        let given = cancel.clone();
        let relay = tokio::spawn(async move {
            stop.cancelled().await;
            tokio::time::sleep(patience).await;
            cancel.cancel();
        });
        let done = blocking(move || work(given)).await;
        relay.abort();
        done
    }
}

impl Steps<'_> {
    async fn on_site<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&mut Site) -> T + Send + 'static,
    ) -> T {
        // There may be a thousand such keepers, and each thread costs memory.
        if !self.keeper.spec.is_watched() {
            return work(&mut self.site());
        }
        let site = self.site.clone();
        let work = move |cancel| {
            let mut site = site.lock().unwrap_or_else(PoisonError::into_inner);
            site.stop_git_on(cancel);
            work(&mut site)
        };
        self.keeper.offload(patience, work).await
    }

    fn enter(&self, phase: Phase) {
        if self.keeper.spec.is_watched() {
            self.keeper.control.observe(|seen| seen.phase = Some(phase));
        }
    }

    fn failed(&self, kind: FailureKind, error: Error) -> Ending {
        match self.keeper.control.stop.is_cancelled() {
            true => Ending::Stopped,
            false if kind == FailureKind::SandboxUnavailable => {
                Ending::Failed(Failure::new(kind, format!("{}. {}", error.message, error.hint)))
            }
            false => Ending::Failed(Failure::new(kind, error.message)),
        }
    }

    fn go_on(&self) -> Result<(), Ending> {
        if self.keeper.control.stop.is_cancelled() { Err(Ending::Stopped) } else { Ok(()) }
    }

    fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn prepare(&self) -> Result<Option<Confinement>, Ending> {
        let spec = &self.keeper.spec;
        let failed = |error| self.failed(FailureKind::Worktree, error);
        self.go_on()?;
        if let Some(isolated) = &spec.worktree {
            self.enter(Phase::Worktree);
            let is_new =
                self.on_site(Duration::ZERO, Site::enter_worktree).await.map_err(failed)?;
            if let Some(setup) = isolated.setup.as_ref().filter(|_| is_new) {
                let ending = script::setup(self.keeper, setup).await.ending;
                self.on_site(WINDING_UP, Site::after_setup).await.map_err(failed)?;
                if ending != Ending::Finished {
                    self.on_site(WINDING_UP, Site::abandon_bootstrap).await;
                    return Err(ending);
                }
            }
        }
        let todo = spec.fork().and_then(|fork| checkpoint::load(&fork.checkpoint).ok()?.todo);
        let patience = if spec.worktree.is_some() { WINDING_UP } else { Duration::ZERO };
        let begin = move |site: &mut Site| {
            site.todo = todo;
            site.begin()
        };
        self.on_site(patience, begin).await.map_err(failed)?;
        self.go_on()?;
        self.confinement()
            .await
            .map_err(|error| self.failed(FailureKind::SandboxUnavailable, error))
    }

    async fn confinement(&self) -> Result<Option<Confinement>> {
        let Keeper { spec, submitter, .. } = self.keeper;
        if spec.sandbox.is_none() {
            return Ok(None);
        }
        let mut agent_folders = Vec::new();
        if let Some(fork) = spec.fork() {
            let agent = agent::named(&fork.requested.agent)?;
            agent_folders.push(RunDir(&spec.run_dir).sessions());
            agent_folders.extend(agent.state_dirs(&submitter.env, &fork.cli, &spec.cwd));
        }
        let temp = self.keeper.state().temp();
        self.on_site(Duration::ZERO, move |site| site.confinement(temp, agent_folders)).await
    }

    /// For a confined program, gives Git in the worktree refs and a stash of its own.
    async fn lend(&self, confinement: Option<&Confinement>) -> Result<(), Ending> {
        if confinement.is_some_and(|confinement| confinement.lends_worktree) {
            let lent = self.on_site(WINDING_UP, Site::lend_worktree).await;
            lent.map_err(|error| self.failed(FailureKind::Worktree, error))?;
        }
        self.go_on()
    }

    async fn work(
        &self,
        command_line: &[OsString],
        confinement: Option<&Confinement>,
    ) -> Conclusion {
        let mut conclusion = match self.run_worker(command_line, confinement).await {
            Ok(conclusion) if conclusion.exit.is_some() && self.keeper.spec.slot().is_some() => {
                conclusion
            }
            Ok(conclusion) => return conclusion,
            Err(ending) => return ending.into(),
        };
        self.enter(Phase::Evidence);
        let (has_finished, proposed) =
            (conclusion.ending == Ending::Finished, conclusion.commit_message.take());
        conclusion.violation =
            self.on_site(WINDING_UP, move |site| site.after_worker(has_finished, proposed)).await;
        if has_finished {
            let checked = async {
                self.run_commit_hooks(confinement).await?;
                self.run_check(confinement, &mut conclusion.stray_processes).await
            };
            conclusion.ending = checked.await.err().unwrap_or(Ending::Finished);
        }
        conclusion
    }

    async fn run_worker(
        &self,
        command_line: &[OsString],
        confinement: Option<&Confinement>,
    ) -> Result<Conclusion, Ending> {
        Ok(match &self.keeper.spec.work {
            Work::Agent(fork) => {
                let guarded = fork::guarded(self.keeper, fork, confinement)
                    .map_err(|error| self.failed(FailureKind::SandboxUnavailable, error))?;
                // An agent's own sandbox keeps it from committing, wherever its Git data is.
                self.lend(confinement.filter(|_| !guarded.has_own_sandbox)).await?;
                let conflicts = self.site().conflicts().paths;
                fork::run(self.keeper, fork, &guarded, &conflicts).await
            }
            Work::Command(run) => {
                self.lend(confinement).await?;
                command::run(self.keeper, run, command_line, confinement).await
            }
            _ => hold::run(self.keeper, command_line).await,
        })
    }

    async fn run_commit_hooks(&self, confinement: Option<&Confinement>) -> Result<(), Ending> {
        let (keeper, failed) = (self.keeper, |error| self.failed(FailureKind::Check, error));
        let index = keeper.state().temp().join("index");
        let Some((hooks, stage, mut end)) = self.site().work_for_hooks(index) else {
            return Ok(());
        };
        let message = keeper.control.observed().commit_message.unwrap_or_default();
        let keeps_commits = keeper.spec.keep_commits;
        let run =
            HookRun { keeper, confinement, hooks: &hooks, stage: Arc::new(stage), keeps_commits };
        let mut is_first_round = true;
        loop {
            self.go_on()?;
            let judged = run.judge(&end, &message, &Passed::default()).await.map_err(failed)?;
            end = self
                .on_site(WINDING_UP, |site| site.after_hooks(judged.after))
                .await
                .map_err(failed)?;
            match judged.message {
                Ok(message) => {
                    keeper.control.observe(|seen| seen.commit_message = Some(message.clone()));
                    Passed { tree: end.tree, message }.save(&self.site().store(), &keeper.spec.id);
                    return Ok(());
                }
                // Many formatters refuse the commit that they have fixed.
                Err(Ending::Failed(_)) if judged.has_edited && is_first_round => {
                    is_first_round = false
                }
                Err(Ending::Failed(mut refusal))
                    if refusal.message.starts_with("the commit-msg hook")
                        && message == keeper.spec.default_commit_message() =>
                {
                    refusal.message.insert_str(
                        0,
                        "the worker proposed no commit message, and on cwctl's own ",
                    );
                    return Err(Ending::Failed(refusal));
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    async fn run_check(
        &self,
        confinement: Option<&Confinement>,
        stray_processes: &mut usize,
    ) -> Result<(), Ending> {
        let Some(check) = &self.keeper.spec.check else { return Ok(()) };
        self.on_site(WINDING_UP, Site::before_check).await;
        self.lend(confinement).await?;
        let checked = script::check(self.keeper, check, confinement).await;
        let passed =
            (checked.ending != Ending::Stopped).then_some(checked.ending == Ending::Finished);
        self.keeper.control.observe(|seen| seen.check = Some((passed, checked.exit)));
        *stray_processes += checked.stray_processes;
        if passed == Some(true) { Ok(()) } else { Err(checked.ending) }
    }
}
