//! What has been run in a checkout already, so that no plan is paid for twice. All of it blocks.

use crate::views::View;
use cwctl_checkpoint as checkpoint;
use cwctl_core::job::Job;
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::Checkpoint,
    session::Turn,
    status::{Warning, WarningKind},
};
use std::{path::Path, sync::Arc};

/// The boards and handoffs of one checkout that have started anything, with their checkpoints.
pub struct Earlier(Vec<(Arc<Job>, Checkpoint)>);

impl Earlier {
    pub fn that_ran(&self, turn: &Turn) -> Option<String> {
        let is_of_turn = |checkpoint: &Checkpoint| {
            let is_entry = checkpoint.entry.as_ref() == Some(&turn.id)
                && checkpoint.entry_timestamp == turn.timestamp;
            checkpoint.proposal.as_ref() == Some(&turn.id) || is_entry && had_the_plan(checkpoint)
        };
        let (job, _) = self.0.iter().find(|(_, checkpoint)| is_of_turn(checkpoint))?;
        let noun = if job.board().is_some() { "board" } else { "handoff" };
        Some(format!("the {noun} {}", job.id))
    }

    pub fn ran_any_of(&self, session: &Path) -> bool {
        self.0
            .iter()
            .any(|(_, checkpoint)| checkpoint.source == session && had_the_plan(checkpoint))
    }

    /// What a board that is about to start from this checkpoint would stand beside, or do again.
    pub fn remarks(&self, new: &Checkpoint) -> impl Iterator<Item = Warning> {
        let boards = self.0.iter().filter(|(job, _)| job.board().is_some());
        let open = boards.clone().find(|(board, _)| !board.is_closed).map(|(board, _)| {
            let message = format!(
                "the board {} is open in this checkout too, so commands will need a board's or a run's id",
                board.id
            );
            Warning::new(WarningKind::OtherBoard, message)
        });
        let is_same_plan = |old: &Checkpoint| {
            new.plan_sha256.is_some() && (&old.entry, &old.source) == (&new.entry, &new.source)
        };
        let finished = boards.clone().find(|(board, old)| {
            board.the_board().is_finished && is_same_plan(old) && had_the_plan(old)
        });
        let finished = finished.map(|(board, _)| {
            Warning::new(
                WarningKind::RunBefore,
                format!("the board {} has landed this plan already", board.id),
            )
        });
        open.into_iter().chain(finished)
    }

    /// Two open boards of one plan would pay for each task twice.
    pub fn require_none_open(&self, new: &Checkpoint) -> Result<()> {
        let is_same = |old: &Checkpoint| match new.todo.as_ref() {
            Some(file) => [&old.todo, &old.plan].iter().any(|source| source.as_ref() == Some(file)),
            None => {
                new.plan_sha256.is_some()
                    && (&old.plan_sha256, &old.source) == (&new.plan_sha256, &new.source)
            }
        };
        let open =
            self.0.iter().find(|(it, old)| !it.is_closed && it.board().is_some() && is_same(old));
        let Some((open, _)) = open else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Exists,
            format!("the board {} is already carrying out this plan", open.id),
            "`cwctl watch` follows it, `cwctl plan amend` gives it your edits, and `cwctl plan stop` ends it.",
        ))
    }
}

/// With only a task list of the user's, the conversation was merely the background.
fn had_the_plan(checkpoint: &Checkpoint) -> bool {
    checkpoint.plan_sha256.is_some() || checkpoint.todo.is_none()
}

pub fn earlier_in(view: &View, folder: &Path) -> Earlier {
    let mut jobs = view.all_jobs();
    jobs.retain(|job| folder.starts_with(&job.top) && (!job.is_closed || !job.attempts.is_empty()));
    let with_checkpoint = |job: Arc<Job>| {
        let checkpoint = checkpoint::load(&job.checkpoint.dir).ok()?;
        Some((job, checkpoint))
    };
    Earlier(jobs.into_iter().filter_map(with_checkpoint).collect())
}
