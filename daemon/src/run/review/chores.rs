//! Changes in Git that users ask for. Each is a run under a keeper, with a lease, so that it is
//! finished or accounted for whatever becomes of the daemon.

use crate::run::{
    Submitter, Supervisor,
    state::{
        folder::StateDir,
        outcome::Outcome,
        record::Record,
        request::{Chore, Request, Task, Work},
    },
};
use cwctl_git::Scope;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    status::{Kind, State, Status},
};
use cwctl_system::{blocking, files};
use std::sync::Arc;

pub fn request(of: &Record, scope: Scope, task: Task) -> Request {
    let work = Work::Chore(Box::new(Chore { of: of.id().clone(), task }));
    Request {
        task_id: of.status.task_id.clone(),
        first_attempt: Some(of.first_attempt().clone()),
        ..Request::plain("chore", scope, work)
    }
}

enum Turn {
    /// With the chore that was admitted, if one was needed.
    Over(Option<RunId>),
    After(RunId),
    /// The run changed while it was examined.
    Again,
}

impl Supervisor {
    /// Returns the status of the run that it was for. `examine` gives None if nothing is to be done.
    pub(in crate::run) async fn do_chore(
        self: &Arc<Self>,
        of: Arc<Record>,
        submitter: Submitter,
        examine: impl Fn(&Self, &Arc<Record>, &Submitter) -> Result<Option<Request>>
        + Clone
        + Send
        + 'static,
    ) -> Result<Status> {
        let chore = loop {
            let (this, run, submitter, examine) =
                (self.clone(), of.id().clone(), submitter.clone(), examine.clone());
            match blocking(move || this.try_chore(&run, submitter, examine)).await? {
                Turn::Over(chore) => break chore,
                Turn::After(ahead) => {
                    drop(self.status_when(&ahead, |it| it.status.state.has_ended()).await?)
                }
                Turn::Again => {}
            }
        };
        if let Some(chore) = chore {
            let status = self.status_when(&chore, |record| record.status.state.has_ended()).await?;
            self.require_done(&status)?;
        }
        Ok(self.record(of.id())?.status.clone())
    }

    /// Blocks. Chores are short, so one waits its turn where a worker would be refused.
    fn try_chore(
        self: &Arc<Self>,
        run: &RunId,
        submitter: Submitter,
        examine: impl Fn(&Self, &Arc<Record>, &Submitter) -> Result<Option<Request>>,
    ) -> Result<Turn> {
        let ahead = |is_in_the_way: &dyn Fn(&Record) -> bool| {
            let view = self.ledger.view();
            let mut chores = view
                .live
                .runs
                .values()
                .filter(|it| it.status.kind == Kind::Chore && !it.status.state.has_ended());
            chores.find(|it| is_in_the_way(it)).map(|it| Turn::After(it.id().clone()))
        };
        let is_for_run = |chore: &Record| chore.chore_of.as_ref() == Some(run);
        let (seq, of) = (self.seq(), self.record(run)?);
        let examined = examine(self, &of, &submitter);
        let mut writer = self.ledger.writer();
        let scope = examined.as_ref().ok().and_then(Option::as_ref).map(|request| &request.scope);
        if let Some(turn) = ahead(&|it| {
            is_for_run(it) || it.lease.as_ref().zip(scope).is_some_and(|(a, b)| a.overlaps(b))
        }) {
            return Ok(turn);
        }
        let has_ended_since = |it: &Arc<Record>| is_for_run(it) && it.status.seq > seq;
        if self.record(run)?.status.seq != of.status.seq
            || self.ledger.view().live.runs.values().any(has_ended_since)
        {
            return Ok(Turn::Again);
        }
        examined?
            .map(|request| self.admit(&mut writer, request.into(), Some(submitter.into())))
            .transpose()
            .map(Turn::Over)
    }

    fn require_done(&self, chore: &Status) -> Result<()> {
        let Status { id, state, .. } = chore;
        if *state == State::FinishedUnreviewed {
            return Ok(());
        }
        let outcome = files::read_json::<Outcome>(&StateDir::of(&self.root, id).outcome());
        Err(outcome.ok().and_then(|it| it.refusal).unwrap_or_else(|| {
            let cause = chore.failure.as_ref().map(|it| format!(": {}", it.message));
            let hint = match state {
                State::Unknown => {
                    format!("Run `cwctl recover {id} --kill`, then give the command again.")
                }
                _ => "Give the command again.".to_owned(),
            };
            Error::new(
                ErrorKind::WrongState,
                format!("its chore {id} is {state}{}", cause.unwrap_or_default()),
                hint,
            )
        }))
    }
}
