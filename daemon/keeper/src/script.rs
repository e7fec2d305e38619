//! A setup, a check or a Git hook: a shell command of the user's, supervised as a worker is.

use super::{
    Conclusion, Keeper,
    confinement::Confinement,
    inlet,
    output::ScriptLog,
    supervise::{Cause, Wiring, supervise},
};
use crate::{check_log, folder::RunDir};
use cwctl_core::run::Ending;
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Failure, FailureKind, Phase},
};
use std::process::Command;

pub async fn setup(keeper: &Keeper, script: &str) -> Conclusion {
    run(keeper, Phase::Setup, "the setup", shell(keeper, script, None)).await
}

pub async fn check(keeper: &Keeper, script: &str, confinement: Option<&Confinement>) -> Conclusion {
    let script =
        match confinement.and_then(|confinement| confinement.command_to_copy(&keeper.spec.cwd)) {
            Some(copy) => format!("{copy} || exit\n{script}"),
            None => script.to_owned(),
        };
    run(keeper, Phase::Check, "the check", shell(keeper, &script, confinement)).await
}

pub fn shell(keeper: &Keeper, script: &str, confinement: Option<&Confinement>) -> Result<Command> {
    keeper.command(&["/bin/sh", "-c", script].map(Into::into), confinement)
}

/// `name` is for messages, as in "the check".
pub async fn run(
    keeper: &Keeper,
    phase: Phase,
    name: &str,
    command: Result<Command>,
) -> Conclusion {
    let (log, kind) = match phase {
        Phase::Setup => (Stream::Setup, FailureKind::Setup),
        _ => (Stream::Check, FailureKind::Check),
    };
    let failed = |problem: String| Ending::Failed(Failure::new(kind, problem));
    let try_run = async || -> Result<Conclusion> {
        let mut log = ScriptLog::create(RunDir(&keeper.spec.run_dir), log, &keeper.control)?;
        let wiring = Wiring::Pipes { input: inlet::channel().1, listener: &mut log };
        let process = supervise(keeper, phase, &mut command?, wiring).await;
        let process =
            process.map_err(|cause| Error::io("start a shell in", &keeper.spec.cwd, &cause))?;
        let timeout = keeper.spec.timeout_seconds.unwrap_or_default();
        let ending = match (process.cause, process.exit.code) {
            (Some(Cause::Stop), _) => Ending::Stopped,
            (Some(_), _) => {
                failed(format!("{name} did not end within {timeout}s{}", log.last_words()))
            }
            (None, Some(0)) => Ending::Finished,
            _ if kind == FailureKind::Check => {
                let mut failure = Failure::new(kind, format!("{name} ended with {}", process.exit));
                if let Some(quote) =
                    check_log::quote(&check_log::read(RunDir(&keeper.spec.run_dir)))
                {
                    failure.message += &format!(": {}", quote.headline);
                    failure.output = Some(quote.lines);
                }
                Ending::Failed(failure)
            }
            _ => failed(format!("{name} ended with {}{}", process.exit, log.last_words())),
        };
        Ok(process.conclude(ending))
    };
    try_run().await.unwrap_or_else(|error| failed(error.message).into())
}
