//! The limits of the queue, and the resumes of what waits in it.

use crate::{
    daemon::Daemon,
    validate,
    views::{
        groups::find_group,
        runs::{find_run, status_after_launch},
    },
};
use cwctl_core::{
    Command, Reply,
    environment::Submitter,
    queue::{QueueCommand, describe_queue},
    run::RunCommand,
};
use cwctl_protocol::{
    Error, Result, limits,
    queue::{Queue, Resumed, SetLimits},
    status::Status,
};

pub async fn set_limits(daemon: &Daemon, call: SetLimits) -> Result<Queue> {
    call.providers.keys().try_for_each(|name| validate::argument("providers", name))?;
    let of_providers = call.providers.iter().map(|(name, limit)| (name.as_str(), *limit));
    for (name, limit) in
        [("agents", call.agents), ("commands", call.commands)].into_iter().chain(of_providers)
    {
        if let Some(limit) = limit.filter(|limit| !(1..=limits::RUNS_AT_ONCE).contains(limit)) {
            let hint =
                format!("Give from 1 to {}, as in `cwctl queue --agents 8`.", limits::RUNS_AT_ONCE);
            return Err(Error::invalid(format!("the limit on {name} cannot be {limit}"), hint));
        }
    }
    daemon.engine.send(Command::Queue(QueueCommand::SetLimits(call))).await?;
    Ok(describe_queue(&daemon.view()))
}

pub async fn resume_run(
    daemon: &Daemon,
    reference: String,
    submitter: Submitter,
) -> Result<Status> {
    let id = find_run(&daemon.reader, reference).await?.id().clone();
    let stored = daemon.vault.store(submitter).await;
    daemon.engine.send(Command::Run(RunCommand::Resume(id.clone(), stored.reference()))).await?;
    status_after_launch(&daemon.reader, &id).await
}

pub async fn resume_all(
    daemon: &Daemon,
    group: Option<String>,
    submitter: Submitter,
) -> Result<Resumed> {
    if let Some(name) = group.clone() {
        daemon.reader.blocking(move |view| find_group(view, &name)).await?;
    }
    let stored = daemon.vault.store(submitter).await;
    match daemon
        .engine
        .send(Command::Queue(QueueCommand::ResumeAll { group, environment: stored.reference() }))
        .await?
    {
        Reply::Resumed(resumed) => Ok(resumed),
        _ => Ok(Resumed::default()),
    }
}
