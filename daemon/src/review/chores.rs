//! Changes in Git that users ask for. Each is a run under a keeper, with a lease, so that it is
//! finished or accounted for whatever becomes of the daemon.

use crate::{
    admission::{admit, content_of},
    daemon::Daemon,
    views::{View, runs::status_when},
};
use cwctl_core::{
    environment::Submitter,
    lease::Scope,
    run::{Run, Sponsor, chore_in_the_way, require_current_chore},
};
use cwctl_keeper::spec::{Chore, ChoreTask, RunSpec, Work};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    status::{State as RunState, Status},
};
use cwctl_system::blocking;
use std::sync::Arc;

/// A chore for the attempt `run`.
pub fn chore_spec(run: &Run, scope: Scope, task: ChoreTask) -> RunSpec {
    let work = Work::Chore(Box::new(Chore { of: run.id().clone(), task }));
    RunSpec {
        task_id: run.status.task_id.clone(),
        first_attempt: Some(run.first_attempt().clone()),
        ..RunSpec::plain("chore", scope, work)
    }
}

/// Returns the status of the attempt that it was for. `draft_chore` gives None if nothing is to be
/// done, and is asked again if the attempt changes meanwhile.
pub async fn do_chore(
    daemon: &Arc<Daemon>,
    attempt: &RunId,
    submitter: Submitter,
    draft_chore: impl Fn(&View, &Run, &Submitter) -> Result<Option<RunSpec>> + Clone + Send + 'static,
) -> Result<Status> {
    let environment = daemon.vault.reference(submitter);
    let mut scope: Option<Scope> = None;
    loop {
        let is_free = |view: &View| chore_in_the_way(view, attempt, scope.as_ref()).is_none();
        let view = daemon.reader.when(|view| Ok(is_free(view).then(|| view.clone()))).await?;
        let (seen, run, submitter, draft_chore) =
            (view.seq, view.run(attempt)?, content_of(&environment), draft_chore.clone());
        let drafted = blocking(move || draft_chore(&view, &run, &submitter)).await;
        // Another chore may have been at work on the files that were read.
        let is_stale = || {
            let now = daemon.view();
            now.run(attempt).map(|run| require_current_chore(&now, &run, None, seen).is_err())
        };
        let spec = match drafted {
            Ok(Some(spec)) => spec,
            _ if is_stale()? => continue,
            Ok(None) => break,
            Err(error) => return Err(error),
        };
        scope = Some(spec.scope.clone());
        if let Some(chore) =
            admit(daemon, spec.into(), environment.clone(), Sponsor::Chore { seen }).await?
        {
            require_done(daemon, &status_when(&daemon.reader, &chore, Run::has_ended).await?)?;
            break;
        }
    }
    Ok(daemon.view().run(attempt)?.status.clone())
}

pub fn require_done(daemon: &Daemon, chore: &Status) -> Result<()> {
    let Status { id, state, .. } = chore;
    if *state == RunState::FinishedUnreviewed {
        return Ok(());
    }
    if let Some(refusal) = daemon.executor.outcome(id).and_then(|outcome| outcome.refusal) {
        return Err(refusal);
    }
    let cause =
        chore.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
    let hint = match state {
        RunState::Unknown => {
            format!("Run `cwctl recover {id} --kill`, then give the command again.")
        }
        _ => "Give the command again.".to_owned(),
    };
    Err(Error::new(ErrorKind::WrongState, format!("its chore {id} is {state}{cause}"), hint))
}
