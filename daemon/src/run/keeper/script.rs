//! A setup or a check: a shell command of the user's, supervised as a worker is.

use super::{
    Conclusion, Keeper, inlet,
    output::ScriptLog,
    supervise::{Cause, Wiring, supervise},
};
use crate::{
    run::state::{folder::RunDir, outcome::Ending},
    sandbox::Policy,
};
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Failure, FailureKind, Phase},
};

/// `log` says which of the two it is.
pub async fn run(
    keeper: &Keeper,
    log: Stream,
    script: &str,
    policy: Option<&Policy>,
) -> Conclusion {
    let (phase, kind) = match log {
        Stream::Setup => (Phase::Setup, FailureKind::Setup),
        _ => (Phase::Check, FailureKind::Check),
    };
    let failed = |problem: String| Ending::Failed(Failure::new(kind, problem));
    let try_run = async || -> Result<Conclusion> {
        let mut log = ScriptLog::create(RunDir(&keeper.request.run_dir), log, &keeper.control)?;
        let mut command = keeper.command(&["/bin/sh", "-c", script].map(Into::into), policy)?;
        let wiring = Wiring::Pipes { input: inlet::channel().1, listener: &mut log };
        let process = supervise(keeper, phase, &mut command, wiring).await;
        let process =
            process.map_err(|cause| Error::io("start a shell in", &keeper.request.cwd, &cause))?;
        let timeout = keeper.request.timeout_seconds.unwrap_or_default();
        let ending = match (process.cause, process.exit.code) {
            (Some(Cause::Stop), _) => Ending::Stopped,
            (Some(_), _) => {
                failed(format!("the {phase} did not end within {timeout}s{}", log.last_words()))
            }
            (None, Some(0)) => Ending::Finished,
            _ => failed(format!("the {phase} ended with {}{}", process.exit, log.last_words())),
        };
        Ok(process.conclude(ending))
    };
    try_run().await.unwrap_or_else(|error| failed(error.message).into())
}
