//! The one step of a hold: the caller's command, on the caller's terminal.

use super::{
    Conclusion, Keeper,
    attachment::Attachment,
    supervise::{Wiring, supervise},
};
use cwctl_core::run::Ending;
use cwctl_protocol::{
    Error,
    status::{Failure, FailureKind, Phase, Warning, WarningKind},
};
use std::{ffi::OsString, process::Command};

pub async fn run(keeper: &Keeper, command_line: &[OsString]) -> Conclusion {
    let mut command = Command::new(&command_line[0]);
    command.args(&command_line[1..]).current_dir(&keeper.spec.cwd);
    command.env_clear().envs(keeper.submitter.env.iter());
    let attachment = Attachment::begin(keeper);
    let process = match supervise(keeper, Phase::Worker, &mut command, Wiring::Terminal).await {
        Ok(process) => process,
        Err(cause) => {
            let problem = Error::io("start", command_line[0].as_ref(), &cause).message;
            return Ending::Failed(Failure::new(FailureKind::Spawn, problem)).into();
        }
    };
    if let Some(Err(cause)) = attachment.map(|attachment| attachment.save(&keeper.spec.id)) {
        keeper.control.warn(Warning::new(WarningKind::SessionNotSaved, cause.message));
    }
    process.conclude(super::command::ending(keeper, &process, ""))
}
