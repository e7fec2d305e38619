//! The events that were committed and can no longer be read. None is passed over in silence: a later
//! entry makes up for it, or a note names it until the user deletes that note.

use crate::{Disk, disk, line::Label};
use cwctl_core::Change;
use cwctl_protocol::{
    RunId,
    event::{Event, EventKind},
    text::some_of,
};
use cwctl_system::root::Root;
use std::{fmt, io, ops::Range, path::PathBuf};

const NAMED_IN_NOTE: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Damage {
    stretches: Vec<Stretch>,
    /// Its note is on the disk.
    pub is_noted: bool,
}

/// Events in a row that are missing.
#[derive(Clone, Debug)]
struct Stretch {
    seqs: Range<u64>,
    /// What the last of them was about, if the line after it says so.
    last: Option<Label>,
}

impl Damage {
    pub(crate) fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    pub(crate) fn add_missing(&mut self, seqs: Range<u64>, label: Option<&Label>) {
        if !seqs.is_empty() {
            tracing::warn!(
                first = seqs.start,
                last = seqs.end - 1,
                "events are missing from the journal"
            );
            let last = label.filter(|label| label.seq + 1 == seqs.end).cloned();
            self.stretches.push(Stretch { seqs, last });
        }
    }

    /// Forgets the missing events whose whole record this later entry has.
    pub(crate) fn make_up_with(&mut self, event: &Event, change: &Change) {
        let families: &[&str] = match change {
            // A group and a job count the changes of their runs, and a later change cannot make up for that.
            Change::Run(run)
                if run.status.group.is_none()
                    && run.part.is_none()
                    && event.subject == run.id().as_str() =>
            {
                &["run.", "chore.", "message.", "hook.", "lease."]
            }
            Change::Job(_) => &["plan.", "handoff."],
            Change::Schedule(_) | Change::ScheduleRemoved(_) => &["schedule."],
            Change::Limits(_) => &["queue."],
            _ => return,
        };
        let is_made_up = |label: &mut Label| {
            label.subject == event.subject
                && families.iter().any(|family| label.kind.as_str().starts_with(family))
        };
        for stretch in &mut self.stretches {
            if stretch.last.take_if(is_made_up).is_some() {
                stretch.seqs.end -= 1;
            }
        }
        self.stretches.retain(|stretch| !stretch.seqs.is_empty());
    }

    /// The runs that are known to have lost an event, each with the kind of that event.
    pub fn lost_by_runs(&self) -> impl Iterator<Item = (RunId, EventKind)> {
        let labels = self.stretches.iter().filter_map(|stretch| stretch.last.as_ref());
        labels.filter_map(|label| Some((RunId::parse(&label.subject)?, label.kind.clone())))
    }

    /// Where its note goes.
    pub(crate) fn note_path(&self, root: &Root) -> PathBuf {
        let first = self.stretches.first().map_or(0, |stretch| stretch.seqs.start);
        root.damage_notes().join(format!("event-{first}.txt"))
    }

    pub(crate) fn write_note(&self, disk: &dyn Disk, root: &Root) -> io::Result<()> {
        disk.create_folder(&root.damage_notes())?;
        disk::replace(disk, &self.note_path(root), format!("{self}\n").as_bytes())?;
        disk.sync_folder(&root.damage_notes())?;
        disk.sync_folder(root.path())
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |Stretch { seqs, last }: &Stretch| {
            let (first_seq, last_seq) = (seqs.start, seqs.end - 1);
            match (first_seq == last_seq, last) {
                (true, None) => format!("event {first_seq}"),
                (true, Some(Label { kind, subject, .. })) => {
                    format!("event {first_seq} ({kind} of {subject})")
                }
                (false, None) => format!("events {first_seq} to {last_seq}"),
                (false, Some(Label { kind, subject, .. })) => {
                    format!("events {first_seq} to {last_seq} (the last was {kind} of {subject})")
                }
            }
        };
        let missing = some_of(self.stretches.iter().map(describe), NAMED_IN_NOTE);
        write!(f, "the journal was damaged, and what these events recorded may be lost: {missing}")
    }
}

/// Each note of damage that the user has not deleted yet, with its text.
pub fn damage_notes(disk: &dyn Disk, root: &Root) -> Vec<(PathBuf, String)> {
    let folder = root.damage_notes();
    let names =
        disk.list(&folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".txt"));
    let read = |path: PathBuf| {
        let text = String::from_utf8_lossy(&disk.read(&path).ok()?).trim_end().to_owned();
        Some((path, text))
    };
    names.filter_map(|name| read(folder.join(name))).collect()
}
