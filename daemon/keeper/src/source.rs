//! What a worker is forked from, verified once more at the last moment.

use super::Keeper;
use crate::spec::WorkerSpec;
use cwctl_agents::Driver;
use cwctl_checkpoint::{
    self as checkpoint, PLAN, TODO,
    verify::{require_unchanged, verify},
};
use cwctl_protocol::{Error, ErrorKind, Result, checkpoint::Checkpoint};
use std::path::PathBuf;

pub struct Source {
    pub plan: Option<PathBuf>,
    pub todo: Option<PathBuf>,
    /// Of the inherited history.
    pub last_entry: Option<String>,
    /// None for a handoff's run, which has files of its own.
    pub checkpoint: Option<Checkpoint>,
}

impl Source {
    pub fn verified(keeper: &Keeper, fork: &WorkerSpec, agent: &dyn Driver) -> Result<Self> {
        let last_entry = || fork.history().map_or(Ok(None), |history| agent.last_entry(&history));
        let Some(handed) = &fork.handed else {
            let checkpoint = verify_again(keeper, fork)?;
            return Ok(Self {
                plan: checkpoint.plan_sha256.as_ref().map(|_| checkpoint.dir.join(PLAN)),
                todo: checkpoint.todo.as_ref().map(|_| checkpoint.dir.join(TODO)),
                last_entry: if fork.continued.is_some() {
                    last_entry()?
                } else {
                    checkpoint.entry.clone()
                },
                checkpoint: Some(checkpoint),
            });
        };
        handed.digests.iter().try_for_each(|(path, digest)| require_unchanged(path, digest))?;
        Ok(Self {
            plan: handed.plan.clone(),
            todo: handed.todo.clone(),
            last_entry: last_entry()?,
            checkpoint: None,
        })
    }
}

fn verify_again(Keeper { control, spec, .. }: &Keeper, wanted: &WorkerSpec) -> Result<Checkpoint> {
    let changed = |problem| Error::new(ErrorKind::CheckpointChanged, problem, "");

    let checkpoint =
        checkpoint::load(&wanted.checkpoint).map_err(|error| changed(error.message))?;
    let is_resealed =
        wanted.checkpoint_digest.is_some() && checkpoint.digest != wanted.checkpoint_digest;
    if checkpoint.id != wanted.checkpoint_id || is_resealed {
        let dir = wanted.checkpoint.display();
        return Err(changed(format!(
            "{dir} no longer holds the checkpoint {}",
            wanted.checkpoint_id
        )));
    }
    for warning in verify(&checkpoint, spec.originals())? {
        control.warn(warning);
    }
    Ok(checkpoint)
}
