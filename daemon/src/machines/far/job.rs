//! What runs on a cluster's node: the batch script around a keeper, and the step that leads to it.

use super::{
    joined, own_environment,
    slurm::{Job, claim_file},
    standard_streams,
};
use crate::{
    effects::executor::{Executor, LocalExecutor},
    specs::new_run,
};
use cwctl_core::environment::Submitter;
use cwctl_keeper::{folder::StateDir, link::Link, spec::RunSpec};
use cwctl_protocol::{Environment, Error, Result, endpoint};
use cwctl_system::{files, root::Root, socket};
use std::{
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::AsyncWriteExt,
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

/// Returns once no process of the run is left, so that a job which is over has none.
pub(super) async fn keep(folder: StateDir) -> Result<()> {
    let failed = |cause| Error::io("keep the job of", &folder.0, &cause);
    let (mut terminate, stop) =
        (signal(SignalKind::terminate()).map_err(failed)?, CancellationToken::new());
    let cancelled = stop.clone();
    tokio::spawn(async move {
        terminate.recv().await;
        cancelled.cancel();
    });
    let (job, spec) = (Job::load(&folder)?, files::read_json::<RunSpec>(&folder.request())?);
    // Whoever submits or requeues the job a second time, the run is carried out once.
    let mut claim =
        files::private().write(true).create_new(true).open(claim_file(&folder)).map_err(failed)?;
    claim
        .write_all(std::env::var("SLURM_JOB_ID").unwrap_or_default().as_bytes())
        .map_err(failed)?;
    let mut env = joined(&own_environment(), &job.submitter.env);
    if job.needs_variables {
        let Some(passed) = stop.run_until_cancelled(receive_variables(&folder)).await else {
            return Ok(());
        };
        env = joined(&env, &passed?);
    }
    let root = Root::at(folder.0.ancestors().nth(2).unwrap_or(&folder.0).to_owned());
    let (executor, run) = (LocalExecutor::new(root), Arc::new(new_run(&spec, None).run));
    executor.launch_unattended(&run, Arc::new(Submitter { env, ..job.submitter }), &stop).await?;
    if !folder.outcome().exists() {
        executor.end_survivors(&run, Duration::ZERO).await?;
    }
    Ok(())
}

async fn receive_variables(folder: &StateDir) -> Result<Environment> {
    let path = folder.handover();
    let listener = UnixListener::from_std(socket::listen(&path)?)
        .map_err(|cause| Error::io("listen on", &path, &cause))?;
    loop {
        let (stream, _) =
            listener.accept().await.map_err(|cause| Error::io("listen on", &path, &cause))?;
        if let Some(passed) = Link::new(stream).receive().await {
            return files::remove_all(&path).map(|()| passed);
        }
    }
}

/// Returns when the socket's other end hangs up, which a keeper does once its own link has ended.
pub(super) async fn pipe(socket: &Path) -> io::Result<()> {
    let (mut input, mut output) = standard_streams()?;
    let (mut from_socket, mut to_socket) =
        UnixStream::from_std(endpoint::connect(socket)?)?.into_split();
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut input, &mut to_socket).await;
    });
    tokio::io::copy(&mut from_socket, &mut output).await?;
    output.flush().await
}
