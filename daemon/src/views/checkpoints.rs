//! Finds checkpoints, whether they are pinned or pending. All of it blocks.

use super::View;
use cwctl_checkpoint as checkpoint;
use cwctl_core::{
    checkpoint::{require_pinnable, unpinned_checkpoints},
    job::Pin,
};
use cwctl_protocol::{CheckpointId, Error, ErrorKind, Result, checkpoint::Checkpoint};

/// A pending checkpoint's folder appears before it stops being pending, so looking in this order
/// never misses one.
pub fn find_checkpoint(view: &View, reference: &str) -> Result<Checkpoint> {
    let dir = checkpoint::locate(&view.root, reference)?;
    match unpinned_checkpoints(view)
        .find(|unpinned| unpinned.id.as_str() == reference || unpinned.dir == dir)
    {
        Some(found)
            if found.id.as_str() == reference || found.failure.is_none() || !dir.exists() =>
        {
            return Ok(found.clone());
        }
        Some(_) | None => {}
    }
    let found = checkpoint::load(&dir)?;
    match CheckpointId::parse(reference) {
        Some(id) if id != found.id => Err(Error::new(
            ErrorKind::CheckpointChanged,
            format!("{} now holds the checkpoint {}, not {id}", dir.display(), found.id),
            "Name the one you mean, or pin the turn again.",
        )),
        _ => Ok(found),
    }
}

/// One that is pinned, or may still be.
pub fn usable_checkpoint(view: &View, reference: Option<&str>) -> Result<Checkpoint> {
    let reference = reference.ok_or_else(|| {
        Error::invalid(
            "no `checkpoint` was given",
            "Pin one with `cwctl checkpoint`, and pass it as --checkpoint.",
        )
    })?;
    let checkpoint = find_checkpoint(view, reference)?;
    require_pinnable(&checkpoint)?;
    Ok(checkpoint)
}

/// The checkpoint that a record names. Its folder may have been moved since.
pub fn pinned_checkpoint(view: &View, Pin { id, dir }: &Pin) -> Result<Checkpoint> {
    let reference = if dir.exists() { dir.to_string_lossy() } else { id.as_str().into() };
    let checkpoint = usable_checkpoint(view, Some(&reference))?;
    if checkpoint.id != *id {
        let problem = format!("{} no longer holds the checkpoint {id}", dir.display());
        return Err(Error::new(
            ErrorKind::CheckpointChanged,
            problem,
            "Put it back, or start a new run.",
        ));
    }
    Ok(checkpoint)
}
