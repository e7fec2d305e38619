//! Turns a draft into a run: gives it its id and its files, and has the core admit it. A refusal
//! leaves nothing behind.

use crate::{
    daemon::Daemon,
    specs::{RunDraft, new_run, prepare, workplace::move_in},
    views::{View, runs::status_after_launch},
};
use cwctl_core::{
    Command, Reply,
    environment::{EnvironmentRef, Submitter},
    run::{Admission, Idempotency, NewRun, Run, RunCommand, Sponsor, rehearse, repeated_run},
};
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::RunSpec,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    status::{HeldFor, Kind},
};
use cwctl_store::Rejection;
use cwctl_system::{
    faults::crash_point,
    files::{self, Durability, Unsynced},
    names::random_letters,
    process::BOOT_ID,
    root::Root,
};
use cwctl_worktree::reserve::{self, Reservation};
use std::{fs, sync::Arc};

/// Admits the run that `draft_run` makes, unless its idempotency key has started one already.
pub async fn submit(
    daemon: &Arc<Daemon>,
    idempotency: Option<Idempotency>,
    submitter: Submitter,
    draft_run: impl FnOnce(&View, &Submitter) -> Result<RunDraft> + Send + 'static,
) -> Result<RunId> {
    let environment = daemon.vault.reference(submitter);
    // A repeat is answered even if its files have changed since.
    if let Some(first) = repeated(&daemon.view(), idempotency.as_ref())? {
        // The first start may have died with the daemon, and this one brings what it lost.
        if status_after_launch(&daemon.reader, &first).await?.held_for == Some(HeldFor::Environment)
        {
            let stored = daemon.vault.store_reference(environment).await;
            match daemon
                .engine
                .send(Command::Run(RunCommand::Resume(first.clone(), stored.reference())))
                .await
            {
                Err(error) if error.kind != ErrorKind::WrongState => return Err(error),
                // Someone else may have resumed it meanwhile.
                Ok(_) | Err(_) => {}
            }
        }
        return Ok(first);
    }
    let mut draft = prepare(daemon, content_of(&environment), draft_run).await?;
    draft.spec.idempotency = idempotency;
    // A retry, which may carry an answer, waits for the machine that its last attempt was on.
    if let Some(placement) = draft.spec.placement.as_ref().filter(|_| draft.spec.retry.is_none()) {
        daemon.machines.require_an_answer(placement).await?;
    }
    admit_for_caller(daemon, draft, environment).await
}

pub async fn admit_for_caller(
    daemon: &Arc<Daemon>,
    draft: RunDraft,
    environment: EnvironmentRef,
) -> Result<RunId> {
    admit(daemon, draft, environment, Sponsor::Caller).await?.ok_or_else(|| Rejection::Stale.into())
}

/// None if what the sponsor saw no longer holds.
pub async fn admit(
    daemon: &Arc<Daemon>,
    draft: RunDraft,
    environment: EnvironmentRef,
    sponsor: Sponsor,
) -> Result<Option<RunId>> {
    admit_with(daemon, draft, Some(environment), sponsor, |new, sponsor| {
        Command::Run(RunCommand::Admit(new, sponsor))
    })
    .await
}

/// `command` is one that admits the run that it is given. With no environment, the run waits for a resume.
pub async fn admit_with(
    daemon: &Arc<Daemon>,
    mut draft: RunDraft,
    environment: Option<EnvironmentRef>,
    sponsor: Sponsor,
    command: impl FnOnce(Box<NewRun>, Sponsor) -> Command,
) -> Result<Option<RunId>> {
    let view = daemon.view();
    let mut trial = new_run(&draft.spec, environment.clone());
    trial.run.status.id = RunId::new(u64::MAX, "new");
    // Nobody can hold a worktree that is yet to be made.
    trial.run.lease.take_if(|_| draft.reservation.is_some());
    let waits = match daemon
        .reader
        .archive
        .consult(&view, |recalled| rehearse(&view, recalled, &trial, &sponsor))
    {
        Ok(Admission::Repeats(first)) => return Ok(Some(first)),
        // Slurm or a lost link may keep it waiting there.
        Ok(admission) => admission == Admission::Waits || draft.spec.may_leave(),
        Err(Rejection::Stale) => return Ok(None),
        Err(rejection) => return Err(rejection.into()),
    };
    // The retry of a closed job opens that again, with this environment.
    let reopens_job = trial
        .run
        .part
        .as_ref()
        .is_some_and(|part| view.job(&part.job).is_ok_and(|job| job.is_closed));
    drop(view);
    let is_brief = !waits && environment.is_some() && draft.spec.is_plain_command();
    draft.spec.unsynced_in_boot = is_brief.then(|| BOOT_ID.clone());
    let stored = match environment.clone().filter(|_| waits || reopens_job) {
        Some(lasting) => Some(daemon.vault.store_reference(lasting).await),
        None => None,
    };
    // The caller of a hold starts its keeper.
    let starts_now = !waits && environment.is_some() && draft.spec.kind() != Kind::Hold;
    let command = |new| command(new, sponsor);
    let admitted = commit(daemon, draft, environment.clone(), starts_now, command).await?;
    // Another run may have taken its slot since the rehearsal.
    let is_held =
        |id: &RunId| daemon.view().runs.get(&id.number()).is_some_and(|run| run.is_held());
    if let Some(environment) =
        environment.filter(|_| stored.is_none() && admitted.as_ref().is_some_and(is_held))
    {
        daemon.vault.store_reference(environment).await;
    }
    Ok(admitted)
}

async fn commit(
    daemon: &Arc<Daemon>,
    mut draft: RunDraft,
    environment: Option<EnvironmentRef>,
    starts_now: bool,
    command: impl FnOnce(Box<NewRun>) -> Command,
) -> Result<Option<RunId>> {
    let _submissions = daemon.submissions.lock().await;
    // A repeat would find its own run folder in the way.
    if let Some(first) = repeated(&daemon.view(), draft.spec.idempotency.as_ref())? {
        return Ok(Some(first));
    }
    let stage = move |daemon: &Daemon| {
        give_id(&daemon.view(), &mut draft);
        files::require_absent("the run folder", &draft.spec.run_dir)?;
        if starts_now {
            daemon.executor.start_ahead(&draft.spec);
        }
        let made = make_files(daemon, &draft.spec, draft.reservation);
        made.inspect_err(|_| daemon.executor.cancel(&draft.spec.id)).map(|()| draft.spec)
    };
    let spec = daemon.blocking(stage).await?;
    let reply = daemon.engine.send_if_current(command(Box::new(new_run(&spec, environment)))).await;
    let admitted = matches!(&reply, Ok(Some(Reply::Run(_)))).then(|| spec.id.clone());
    let is_launched = |run: Arc<Run>| !run.is_held() && !run.has_ended();
    if starts_now && !daemon.view().run(&spec.id).is_ok_and(is_launched) {
        daemon.executor.cancel(&spec.id);
    }
    match admitted {
        Some(_) => daemon.blocking(move |_| copy_spec(&spec)).await,
        None => daemon.blocking(move |daemon| remove_files(daemon, &spec)).await,
    }
    reply.map(|_| admitted)
}

fn repeated(view: &View, idempotency: Option<&Idempotency>) -> Result<Option<RunId>> {
    let Some(sent) = idempotency else { return Ok(None) };
    repeated_run(sent, view.submitted_run(&sent.key).as_deref())
}

fn give_id(view: &View, RunDraft { spec, reservation }: &mut RunDraft) {
    let first_free = view.last_run + 1;
    let number =
        (first_free..).find(|&number| !view.root.state(number).exists()).unwrap_or(first_free);
    spec.id = RunId::new(number, &random_letters(3));
    if spec.run_dir.as_os_str().is_empty() {
        spec.run_dir = view.root.runs().join(spec.id.as_str());
    }
    if let Some(reservation) = reservation {
        move_in(spec, reservation);
    }
}

/// The spec comes first, so that after a crash it leads to the run's folder.
fn make_files(daemon: &Daemon, spec: &RunSpec, reservation: Option<Reservation>) -> Result<()> {
    let folder = StateDir::of(&daemon.root, &spec.id);
    files::create_new_dir(&folder.0)?;
    let make_run_dir = || {
        let file = folder.request();
        let request = Unsynced::write(&file, spec)?;
        if spec.unsynced_in_boot.is_none() {
            request.sync()?;
            files::sync_parent(&folder.0).map_err(|cause| Error::io("write", &folder.0, &cause))?;
        }
        daemon.executor.prepare(spec)?;
        files::create_new_dir(&spec.run_dir)
    };
    make_run_dir().inspect_err(|_| remove_state(daemon, &spec.id))?;
    crash_point();
    reservation
        .map_or(Ok(()), |reservation| reservation.record(&daemon.root))
        .inspect_err(|_| remove_files(daemon, spec))
}

fn remove_files(daemon: &Daemon, spec: &RunSpec) {
    let _ = fs::remove_dir(&spec.run_dir);
    reserve::cancel(&daemon.root, &spec.id);
    remove_state(daemon, &spec.id);
}

fn remove_state(daemon: &Daemon, run: &RunId) {
    daemon.executor.cancel(run);
    let _ = fs::remove_dir_all(StateDir::of(&daemon.root, run).0);
}

/// Start-up takes this copy as a sign that the run was admitted.
fn copy_spec(spec: &RunSpec) {
    if let Err(error) =
        files::replace_json(&RunDir(&spec.run_dir).request(), spec, Durability::Atomic)
    {
        tracing::warn!(run = %spec.id, %error, "the run's folder lacks its request");
    }
}

/// The spec with which a run was admitted.
pub fn load_spec(root: &Root, run: &RunId) -> Result<RunSpec> {
    files::read_json(&StateDir::of(root, run).request())
}

/// An empty environment stands in for one that is lost.
pub fn content_of(environment: &EnvironmentRef) -> Arc<Submitter> {
    environment.content().cloned().unwrap_or_default()
}
