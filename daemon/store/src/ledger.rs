//! The state together with its journal: decide, commit, and only then change.

use crate::{Archive, Damage, Disk, journal::Journal};
use cwctl_core::{Command, Decision, Records, State, decide};
use cwctl_protocol::{Error, ErrorKind, Result};
use cwctl_system::root::Root;
use jiff::Timestamp;
use std::sync::Arc;

pub struct Ledger {
    state: State,
    journal: Journal,
    archive: Archive,
}

/// Why a command has changed nothing.
#[derive(Clone, Debug)]
pub enum Rejection {
    Refused(Error),
    /// Its record has changed since the version that it saw.
    Stale,
    /// The journal could not be written. The same command may succeed later.
    NotCommitted(Error),
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Refused(error) | Rejection::NotCommitted(error) => error,
            Rejection::Stale => Self::new(
                ErrorKind::WrongState,
                "it has changed meanwhile",
                "Give the command again.",
            ),
        }
    }
}

impl Ledger {
    /// Also returns the damage that was found in the journal, and that no later entry makes up for.
    pub fn open(
        disk: Arc<dyn Disk>,
        root: &Root,
        archive: Archive,
    ) -> Result<(Self, Option<Damage>)> {
        let (mut journal, state, mut damage) = Journal::open(disk.clone(), root)?;
        if let Some(damage) = &mut damage {
            // With a new segment, the damage is noted only once. Without one, the next daemon finds it again.
            let noted = damage
                .write_note(&*disk, root)
                .map_err(|cause| Error::io("write", &damage.note_path(root), &cause));
            damage.is_noted = noted.is_ok();
            if let Err(error) = noted.and_then(|()| journal.rotate(&state)) {
                tracing::warn!(%error, "the damage to the journal is not on record");
            }
        }
        Ok((Self { state, journal, archive }, damage))
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The decision is durable when this returns, and its effects may be carried out.
    pub fn execute(
        &mut self,
        command: &Command,
        now: Timestamp,
    ) -> std::result::Result<Decision, Rejection> {
        let decision = self
            .archive
            .consult(&self.state, |recalled| decide(&self.state, recalled, command, now))?;
        self.journal.append(&decision.entries).map_err(Rejection::NotCommitted)?;
        self.state = decision.state.clone();
        Ok(decision)
    }

    /// Whether it is time to archive what is over, and to begin a new segment.
    pub fn is_full(&self) -> bool {
        self.journal.is_full()
    }

    pub fn is_deleted(&self) -> bool {
        self.journal.is_deleted()
    }

    /// Begins a new segment without the records that are now in the archive.
    pub fn rotate(&mut self, archived: &Records) -> Result<()> {
        let state = self.state.without(archived);
        self.journal.rotate(&state)?;
        self.state = state;
        Ok(())
    }
}
