//! The plan, as a checkpoint has it.

use super::{HISTORY, PLAN, verify::require_unchanged};
use crate::{
    agent::{self, Observation, Reply},
    store::input,
};
use cwctl_protocol::{Error, ErrorKind, Result, checkpoint::Checkpoint};
use std::path::PathBuf;

/// That of its plan file, or else of its reply.
pub fn plan_text(checkpoint: &Checkpoint) -> Result<String> {
    match checkpoint.plan {
        Some(_) => input::read_text("the plan", &checkpoint.dir.join(PLAN)),
        None => Ok(proposal(checkpoint)?.text),
    }
}

pub fn history(checkpoint: &Checkpoint) -> Result<PathBuf> {
    let path = checkpoint.dir.join(HISTORY);
    checkpoint
        .checkpoint_sha256
        .iter()
        .try_for_each(|it| require_unchanged(&path, it))
        .map(|()| path)
}

/// The reply that proposed the plan.
pub fn proposal(checkpoint: &Checkpoint) -> Result<Reply> {
    let mut last = None;
    agent::named(&checkpoint.agent)?.read_saved(
        &history(checkpoint)?,
        None,
        &mut |observation| {
            if let Observation::Reply(reply) = observation {
                last = Some(reply);
            }
        },
    )?;
    last.ok_or_else(|| {
        Error::new(
            ErrorKind::CheckpointChanged,
            "the checkpoint has no reply",
            "Pin the turn again.",
        )
    })
}
