//! Checkpoints as runs see them: pinned, or pending with runs held on them.

use crate::run::{
    Submitter, Supervisor,
    state::{ledger::Writer, live::Change, machine::Input},
    validate,
};
use cwctl_checkpoint::{
    self as checkpoint,
    create::Draft,
    this_turn::{Pending, TURN_SECONDS},
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId,
    checkpoint::{Checkpoint, CheckpointState, Create, THIS_TURN},
    event::Event,
    limits,
};
use cwctl_system::blocking;
use std::{path::Path, sync::Arc};

impl Supervisor {
    pub async fn create_checkpoint(
        self: &Arc<Self>,
        mut request: Create,
        caller: Option<i32>,
    ) -> Result<Checkpoint> {
        let this = self.clone();
        blocking(move || {
            let entry = request.entry.clone().filter(|entry| !entry.trim().is_empty()).ok_or_else(|| {
                Error::invalid(
                    "no `entry` was given",
                    "Pass a full id from `cwctl inspect` as --entry, or `this-turn` from inside a turn.",
                )
            })?;
            let seconds = request.timeout_seconds.unwrap_or(TURN_SECONDS);
            let timeout = validate::positive_seconds("timeoutSeconds", seconds, limits::TIMEOUT_SECONDS)?;
            let env = match request.source {
                Some(_) => Default::default(),
                None => Submitter::identify(request.env.take(), caller)?.env,
            };
            let draft = Draft::new(&this.root, &request, &env)?;
            this.require_unreserved(&draft.checkpoint.dir)?;
            if entry == THIS_TURN {
                return this.await_turn(Pending::open(draft, caller, timeout)?);
            }
            let checkpoint = draft.pin(&this.root, &entry)?;
            // The folder is the checkpoint; the event only tells of it.
            if let Err(error) = record_resolved(&mut this.ledger.writer(), &checkpoint) {
                tracing::warn!(%error, checkpoint = %checkpoint.id, "pinned without an event");
            }
            Ok(checkpoint)
        })
        .await
    }

    pub(in crate::run) fn await_turn(self: &Arc<Self>, pending: Pending) -> Result<Checkpoint> {
        let checkpoint = pending.checkpoint.clone();
        let mut writer = self.ledger.writer();
        self.require_unreserved(&checkpoint.dir)?;
        let change = Change::CheckpointPending(Box::new(pending.clone()));
        writer.commit("checkpoint.pending", checkpoint.id.as_str(), Event::default(), change)?;
        tokio::spawn(self.clone().resolve_checkpoint(pending));
        Ok(checkpoint)
    }

    pub(super) fn require_unreserved(&self, dir: &Path) -> Result<()> {
        let view = self.ledger.view();
        match view
            .live
            .pending_checkpoints
            .iter()
            .find(|(_, it)| dir.starts_with(&it.checkpoint.dir))
        {
            Some((id, pending)) => Err(Error::new(
                ErrorKind::Exists,
                format!(
                    "{} is reserved for the pending checkpoint {id}",
                    pending.checkpoint.dir.display()
                ),
                "Name another folder.",
            )),
            None => Ok(()),
        }
    }

    pub(in crate::run) async fn resolve_checkpoint(self: Arc<Self>, pending: Pending) {
        let mut unpinned = pending.checkpoint.clone();
        let checkpoint = pending.resolve(self.root.clone()).await.unwrap_or_else(|cause| {
            (unpinned.state, unpinned.failure) = (CheckpointState::Failed, Some(cause));
            unpinned
        });
        let id = checkpoint.id.clone();
        self.insist(move |_, writer| record_resolved(writer, &checkpoint)).await;
        self.insist(move |this, writer| this.release_held(writer, &id)).await;
    }

    /// Tells the runs held on a checkpoint what became of it, unless it is still pending.
    pub(in crate::run) fn release_held(
        self: &Arc<Self>,
        writer: &mut Writer,
        id: &CheckpointId,
    ) -> Result<()> {
        let input = match self.unpinned_checkpoint(|it| it.id == *id) {
            None => Input::CheckpointPinned,
            Some(Checkpoint { failure: Some(cause), .. }) => Input::CheckpointFailed(cause),
            Some(_) => return Ok(()),
        };
        let held: Vec<RunId> = (self.ledger.view().live.runs.values())
            .filter(|record| record.awaits.as_ref() == Some(id))
            .map(|record| record.id().clone())
            .collect();
        held.iter().try_for_each(|run| self.apply(writer, run, input.clone()))
    }

    pub(super) fn unpinned_checkpoint(
        &self,
        is_it: impl Fn(&Checkpoint) -> bool,
    ) -> Option<Checkpoint> {
        let view = self.ledger.view();
        let pending = view.live.pending_checkpoints.values().map(|pending| &pending.checkpoint);
        pending.chain(&view.live.failed_checkpoints).find(|it| is_it(it)).cloned()
    }

    /// Blocks. A pending checkpoint's folder appears before it stops being pending, so looking in
    /// this order never misses one.
    pub fn checkpoint(&self, reference: &str) -> Result<Checkpoint> {
        let dir = checkpoint::locate(&self.root, reference)?;
        let unpinned = self.unpinned_checkpoint(|it| it.id.as_str() == reference || it.dir == dir);
        match unpinned {
            Some(found) if found.id.as_str() == reference || found.failure.is_none() => Ok(found),
            Some(failed) if !dir.exists() => Ok(failed),
            _ => checkpoint::load(&dir).and_then(|found| match CheckpointId::parse(reference) {
                Some(id) if id != found.id => Err(Error::new(
                    ErrorKind::CheckpointChanged,
                    format!("{} now holds the checkpoint {}, not {id}", dir.display(), found.id),
                    "Name the one you mean, or pin the turn again.",
                )),
                _ => Ok(found),
            }),
        }
    }
}

fn record_resolved(writer: &mut Writer, checkpoint: &Checkpoint) -> Result<()> {
    let change = Change::CheckpointResolved(Box::new(checkpoint.clone()));
    let kind = format!("checkpoint.{}", checkpoint.state);
    writer.commit(&kind, checkpoint.id.as_str(), Event::default(), change)
}
