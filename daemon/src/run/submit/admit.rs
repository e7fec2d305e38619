//! Turns a checked request into a run. A refusal leaves nothing behind.

use super::{start::Examined, workplace};
use crate::run::{
    Submitter, Supervisor,
    state::{
        admission::{self, Obstacles},
        archive,
        folder::{RunDir, StateDir},
        ledger::Writer,
        machine::Input,
        record::Record,
        request::{Idempotency, Request, Work},
        slots::Load,
    },
    supervisor::Attendance,
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, Sha256, checkpoint::Checkpoint, limits};
use cwctl_system::{
    faults::crash_point,
    files::{self, Durability, Unsynced},
    names::random_letters,
    socket,
};
use cwctl_worktree::reserve;
use std::{
    fs,
    sync::{Arc, atomic::Ordering},
};
use tokio::net::UnixListener;

impl Supervisor {
    /// With the writer held, so that no other start comes between a check and the commit.
    pub(in crate::run) fn admit(
        self: &Arc<Self>,
        writer: &mut Writer,
        Examined { mut request, mut reservation }: Examined,
        mut submitter: Option<Arc<Submitter>>,
    ) -> Result<RunId> {
        if let Some(run) = self.repeated(request.idempotency.as_ref())? {
            return Ok(run);
        }
        self.require_not_closing()?;
        if self.going() >= limits::LIVE_RUNS {
            let problem = format!("{} runs are queued or running already", limits::LIVE_RUNS);
            return Err(Error::new(ErrorKind::Limit, problem, "Wait for some to end."));
        }
        let unpinned = request
            .fork()
            .and_then(|fork| self.unpinned_checkpoint(|it| it.id == fork.checkpoint_id));
        unpinned.as_ref().map(require_pinnable).transpose()?;
        let first_free = self.ledger.view().live.last_run + 1;
        let number = (first_free..).find(|&it| !self.root.state(it).exists()).unwrap_or(first_free);
        request.id = RunId::new(number, &random_letters(3));
        if request.run_dir.as_os_str().is_empty() {
            request.run_dir = self.root.runs().join(request.id.as_str());
        }
        reservation.iter_mut().for_each(|it| workplace::move_in(&mut request, it));
        let retried = request.retry.as_ref().map(|retry| self.record(&retry.of)).transpose()?;
        retried.as_ref().map(|last| self.require_retriable(last)).transpose()?;
        files::require_absent("the run folder", &request.run_dir)?;
        self.require_unreserved(&request.run_dir)?;
        let lease =
            request.takes_lease().then(|| self.require_unleased(&request.scope, &request.id));
        let mut obstacles = Obstacles {
            awaits_checkpoint: unpinned.is_some(),
            lease_is_taken: lease.as_ref().is_some_and(Result::is_err),
            lacks_environment: submitter.is_none(),
            // Whoever is ahead and could go has gone, so a free slot is nobody else's.
            full: request
                .slot()
                .and_then(|slot| Load::of(&self.ledger.view().live).limit_on(&slot)),
            // A schedule's run has no caller to try again if the daemon dies during its launch.
            environment: submitter.as_ref().and_then(|it| self.vault.token_of(it)),
        };
        lease.filter(|_| !request.queue).transpose()?;
        self.prepare_workflow(writer, &request, submitter.as_ref())?;
        self.prepare_group(writer, &request)?;
        if obstacles.any() {
            (obstacles.environment, submitter) = submitter.map(|it| self.vault.put(it)).unzip();
        }

        let (run, state) = (request.id.clone(), StateDir::of(&self.root, &request.id));
        let admitted = make_folders(&state, &request).and_then(|handover| {
            self.attended()
                .insert(run.clone(), Attendance { submitter, handover, ..Attendance::default() });
            let step = admission::admit(&request, obstacles, writer.moment());
            let reserved = reservation.map_or(Ok(()), |it| it.record(&self.root));
            reserved
                .and_then(|()| self.take_step(writer, None, step))
                .inspect_err(|_| drop(fs::remove_dir(&request.run_dir)))
        });
        if let Err(error) = admitted {
            self.attended().remove(&run);
            reserve::cancel(&self.root, &run);
            let _ = fs::remove_dir_all(&state.0);
            return Err(error);
        }
        if let Some(last) = retried {
            let (this, next) = (self.clone(), Input::Retried(run.clone()));
            if self.apply(writer, last.id(), next.clone()).is_err() {
                tokio::spawn(async move { this.feed(last.id(), next).await });
            }
        }
        let copy = RunDir(&request.run_dir).request();
        if let Err(error) = files::replace_json(&copy, &request, Durability::Atomic) {
            tracing::warn!(%run, %error, "the run's folder lacks its request");
        }
        Ok(run)
    }

    pub(in crate::run) fn require_not_closing(&self) -> Result<()> {
        if !self.is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        let problem = "the daemon is stopping its runs, and takes no new ones";
        Err(Error::new(ErrorKind::WrongState, problem, "Try again once it has stopped."))
    }

    /// The run that this key has already started.
    pub(in crate::run) fn repeated(
        &self,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<RunId>> {
        let Some(sent) = idempotency else { return Ok(None) };
        match self.run_with_key(&sent.key) {
            Some(first) if first.idempotency.as_ref() != Some(sent) => Err(Error::new(
                ErrorKind::Exists,
                format!(
                    "this `idempotencyKey` started run {}, from a different request",
                    first.id()
                ),
                "Repeat that request unchanged to get its run, or use a new key.",
            )),
            first => Ok(first.map(|first| first.id().clone())),
        }
    }

    fn run_with_key(&self, key: &Sha256) -> Option<Arc<Record>> {
        let has_key =
            |run: &&Arc<Record>| run.idempotency.as_ref().is_some_and(|it| it.key == *key);
        let live = self.ledger.view().live.runs.values().find(has_key).cloned();
        live.or_else(|| self.record(&archive::run_with_key(&self.root, key)?).ok())
    }

    /// Blocks. The id of the run, the board or the handoff that this key started.
    pub fn submission(&self, key: &str) -> Option<String> {
        let key = cwctl_system::digest::of(key);
        let workflow = || {
            self.workflows()
                .into_iter()
                .find(|it| it.idempotency.as_ref().is_some_and(|it| it.key == key))
        };
        self.run_with_key(&key)
            .map(|it| it.id().to_string())
            .or_else(|| Some(workflow()?.id.clone()))
    }
}

/// The request comes first, so that after a crash it leads to the run folder. A hold also gets the
/// socket on which its keeper will call.
fn make_folders(state: &StateDir, request: &Request) -> Result<Option<UnixListener>> {
    let failed = |cause| Error::io("write", &state.0, &cause);
    files::create_new_dir(&state.0)?;
    Unsynced::write(&state.request(), request)?.sync()?;
    files::sync_parent(&state.0).map_err(failed)?;
    let handover = match request.work {
        Work::Hold { .. } => {
            Some(UnixListener::from_std(socket::listen(&state.handover())?).map_err(failed)?)
        }
        _ => None,
    };
    files::create_new_dir(&request.run_dir)?;
    crash_point();
    Ok(handover)
}

pub fn require_pinnable(checkpoint: &Checkpoint) -> Result<()> {
    let Some(cause) = &checkpoint.failure else { return Ok(()) };
    Err(Error::new(
        ErrorKind::NotACompletedTurn,
        format!("the checkpoint {} was never pinned: {cause}", checkpoint.id),
        "Pin a completed turn from `cwctl inspect`.",
    ))
}
