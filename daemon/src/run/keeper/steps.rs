//! The order of a run's steps: worktree, setup, worker, check, evidence.

use super::{Conclusion, Keeper, command, fork, hold, script, site::Site};
use crate::{
    agent, blocking, checkpoint,
    run::state::{folder::RunDir, outcome::Ending, request::Work},
    sandbox::Policy,
    store::{files, root::Root},
};
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Failure, FailureKind, Mode, Phase},
};
use std::{
    ffi::OsString,
    sync::{Arc, Mutex, PoisonError},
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
    let Keeper { request, control, .. } = keeper;
    let site = Site::new(
        request.clone(),
        Root::at(keeper.marker.root.clone()),
        keeper.own_env(),
        control.clone(),
    );
    let steps = Steps { keeper, site: Arc::new(Mutex::new(site)) };
    let (mut conclusion, has_checked) = match steps.prepare().await {
        Ok(()) => steps.work(command_line).await,
        Err(ending) => (ending.into(), false),
    };
    steps.enter(Phase::Evidence);
    conclusion.parent_change =
        steps.on_site(WINDING_UP, move |site| site.conclude(has_checked)).await;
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
        if !self.keeper.request.is_watched() {
            return work(&mut self.site.lock().unwrap_or_else(PoisonError::into_inner));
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
        if self.keeper.request.is_watched() {
            self.keeper.control.observe(|seen| seen.phase = Some(phase));
        }
    }

    fn failed(&self, kind: FailureKind, error: Error) -> Ending {
        match self.keeper.control.stop.is_cancelled() {
            true => Ending::Stopped,
            false => Ending::Failed(Failure::new(kind, error.message)),
        }
    }

    fn go_on(&self) -> Result<(), Ending> {
        if self.keeper.control.stop.is_cancelled() { Err(Ending::Stopped) } else { Ok(()) }
    }

    async fn prepare(&self) -> Result<(), Ending> {
        let request = &self.keeper.request;
        let failed = |error| self.failed(FailureKind::Worktree, error);
        self.go_on()?;
        if let Some(isolated) = &request.worktree {
            self.enter(Phase::Worktree);
            let is_new =
                self.on_site(Duration::ZERO, Site::enter_worktree).await.map_err(failed)?;
            if let Some(setup) = isolated.setup.as_ref().filter(|_| is_new) {
                let ending = script::run(self.keeper, Stream::Setup, setup, None).await.ending;
                self.on_site(WINDING_UP, Site::after_setup).await.map_err(failed)?;
                if ending != Ending::Finished {
                    self.on_site(WINDING_UP, Site::abandon_bootstrap).await;
                    return Err(ending);
                }
            }
        }
        let todo = request.fork().and_then(|fork| checkpoint::load(&fork.checkpoint).ok()?.todo);
        let patience = if request.worktree.is_some() { WINDING_UP } else { Duration::ZERO };
        let begin = move |site: &mut Site| {
            site.todo = todo;
            site.begin()
        };
        self.on_site(patience, begin).await.map_err(failed)?;
        self.go_on()
    }

    /// Also returns whether the check ran.
    async fn work(&self, command_line: &[OsString]) -> (Conclusion, bool) {
        let Keeper { request, control, .. } = self.keeper;
        let policy = match self.policy().await {
            Ok(policy) => policy,
            Err(error) => {
                return (self.failed(FailureKind::SandboxUnavailable, error).into(), false);
            }
        };
        let conflicts = self.site.lock().unwrap_or_else(PoisonError::into_inner).conflicts().paths;
        let mut conclusion = match &request.work {
            Work::Agent(fork) => {
                fork::run(self.keeper, fork, command_line, policy.as_ref(), &conflicts).await
            }
            Work::Command(run) => {
                command::run(self.keeper, run, command_line, policy.as_ref()).await
            }
            _ => return (hold::run(self.keeper, command_line).await, false),
        };
        if conclusion.exit.is_none() {
            return (conclusion, false);
        }
        self.enter(Phase::Evidence);
        let has_finished = conclusion.ending == Ending::Finished;
        conclusion.violation =
            self.on_site(WINDING_UP, move |site| site.after_worker(has_finished)).await;
        let Some(check) = request.check.as_ref().filter(|_| has_finished) else {
            return (conclusion, false);
        };
        if let Err(stopped) = self.go_on() {
            return (Conclusion { ending: stopped, ..conclusion }, false);
        }
        let checked = script::run(self.keeper, Stream::Check, check, policy.as_ref()).await;
        let passed =
            (checked.ending != Ending::Stopped).then_some(checked.ending == Ending::Finished);
        control.observe(|seen| seen.check = Some((passed, checked.exit)));
        conclusion.stray_processes += checked.stray_processes;
        (Conclusion { ending: checked.ending, ..conclusion }, true)
    }

    /// None for a run that is not to be confined.
    async fn policy(&self) -> Result<Option<Policy>> {
        let Keeper { request, submitter, .. } = self.keeper;
        let Some(sandboxed) = &request.sandbox else { return Ok(None) };
        let mut own = vec![self.keeper.state().temp()];
        if let Some(fork) = request.fork() {
            own.push(RunDir(&request.run_dir).sessions());
            own.extend(agent::named(&fork.requested.agent)?.state_dir(
                &submitter.env,
                &fork.cli,
                &request.cwd,
            ));
        }
        let mut policy = Policy::default();
        for folder in own {
            files::create_dirs(&folder)?;
            policy.writable.push(folder);
        }
        policy.writable.extend_from_slice(&sandboxed.writable);
        let top = (request.mode == Mode::Write).then(|| request.top().to_owned());
        let finish = move |site: &mut Site| {
            top.iter().for_each(|top| policy.allow_checkout(top, site.repo().as_ref()));
            policy.probe().map(|()| Some(policy))
        };
        self.on_site(Duration::ZERO, finish).await
    }
}
