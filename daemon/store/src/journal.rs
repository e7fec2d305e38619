//! The journal: the one commit point.
//!
//! It is a row of segments, each named for its first event. A segment opens with a snapshot of all
//! that is live, and each later line holds an event with the change that it made. So start-up reads
//! one segment, however many runs there have been.
//!
//! A small file beside the journal names the latest commit. It is written after the sync, so it is
//! never ahead of the truth, and it tells a journal that was cut short from a commit that was torn.

use crate::{
    Damage, Disk, DiskFile, JOURNAL_FORMAT, disk,
    line::{self, Header, Label, Line},
    replay::{self, Replayed},
};
use cwctl_core::{Entry, State};
use cwctl_protocol::{Error, Result};
use cwctl_system::root::Root;
use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Start-up replays up to this much.
const SEGMENT_BYTES: u64 = 128 << 10;
const SEGMENTS_KEPT: usize = 1024;

pub struct Journal {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    segment: Segment,
    /// None if that file cannot be had, as on a full disk.
    head: Option<Box<dyn DiskFile>>,
    latest: Option<Label>,
}

/// The segment that is being written.
struct Segment {
    file: Box<dyn DiskFile>,
    first_seq: u64,
    header_bytes: u64,
    length: u64,
    /// Part of an append that was never committed may follow `length`.
    has_debris: bool,
    /// Its folder has been synced since it got its name.
    has_durable_name: bool,
}

pub fn segment_path(folder: &Path, first_seq: u64) -> PathBuf {
    folder.join(format!("{first_seq:020}.jsonl"))
}

/// The first event of each segment, oldest first.
pub fn segments(disk: &dyn Disk, folder: &Path) -> Result<Vec<u64>> {
    let names = disk.list(folder).map_err(|cause| Error::io("read", folder, &cause))?;
    let mut firsts: Vec<u64> =
        names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect();
    firsts.sort_unstable();
    Ok(firsts)
}

impl Journal {
    /// Returns the state that the journal holds, and the damage that it could not make up for.
    pub fn open(disk: Arc<dyn Disk>, root: &Root) -> Result<(Self, State, Option<Damage>)> {
        let folder = root.journal();
        let head = disk.read(&root.journal_head()).unwrap_or_default();
        let head = line::split(&head).next().and_then(|line| line::decode::<Label>(line.text));
        let firsts = segments(&*disk, &folder)?;
        let replayed = replay::replay(&*disk, &folder, &firsts, head.as_ref())?;
        let segment = match firsts.last() {
            Some(&first_seq) => Segment::reopen(&*disk, &folder, first_seq, &replayed)?,
            None => Segment::begin(&*disk, &folder, &replayed.state)?,
        };
        let file = disk.open(&root.journal_head()).ok();
        let journal =
            Self { disk, folder, segment, head: file, latest: replayed.latest.or(head.clone()) };
        if head.map(|head| head.seq) < journal.latest.as_ref().map(|latest| latest.seq) {
            journal.write_head();
        }
        Ok((journal, replayed.state, replayed.damage))
    }

    /// Commits all of the entries, or none.
    pub fn append(&mut self, entries: &[Entry]) -> Result<()> {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let commit = (entries.len() > 1).then_some((first.event.seq, last.event.seq));
        let mut previous = self.latest.clone();
        let mut write = || {
            let mut lines = Vec::new();
            for Entry { event, change } in entries {
                let previous = previous.replace(event.into());
                line::encode(
                    &Line { format_version: JOURNAL_FORMAT, event, change, commit, previous },
                    &mut lines,
                )?;
            }
            if !self.segment.has_durable_name {
                self.disk.sync_folder(&self.folder)?;
                self.segment.has_durable_name = true;
            }
            self.segment.append(&lines)
        };
        write().map_err(|cause| {
            Error::io(
                "write the journal",
                &segment_path(&self.folder, self.segment.first_seq),
                &cause,
            )
        })?;
        self.latest = previous;
        self.write_head();
        Ok(())
    }

    /// A commit stands without this, which only helps to notice damage later.
    fn write_head(&self) {
        let mut head = Vec::new();
        if let (Some(file), Ok(())) = (&self.head, line::encode(&self.latest, &mut head)) {
            let _ = file.write_at(0, &head);
        }
    }

    pub fn is_deleted(&self) -> bool {
        self.segment.file.is_deleted()
    }

    /// A large snapshot earns a longer segment, so that snapshots are at most half of all writes.
    pub fn is_full(&self) -> bool {
        let Segment { length, header_bytes, .. } = self.segment;
        length - header_bytes >= SEGMENT_BYTES.max(header_bytes)
    }

    /// Begins a new segment. Whatever `snapshot` leaves out must be safe on the disk elsewhere.
    pub fn rotate(&mut self, snapshot: &State) -> Result<()> {
        if snapshot.seq < self.segment.first_seq {
            // The new segment would have this one's name, and a failure would lose both.
            return Ok(());
        }
        let failed = |cause| Error::io("write the journal", &self.folder, &cause);
        self.segment.clear_debris().map_err(failed)?;
        self.segment = Segment::begin(&*self.disk, &self.folder, snapshot)?;
        for &old in
            segments(&*self.disk, &self.folder).unwrap_or_default().iter().rev().skip(SEGMENTS_KEPT)
        {
            let _ = self.disk.remove(&segment_path(&self.folder, old));
        }
        Ok(())
    }
}

impl Segment {
    fn begin(disk: &dyn Disk, folder: &Path, snapshot: &State) -> Result<Self> {
        let first_seq = snapshot.seq + 1;
        let path = segment_path(folder, first_seq);
        let write = || {
            let mut header = Vec::new();
            line::encode(&Header { format_version: JOURNAL_FORMAT, snapshot }, &mut header)?;
            let file = disk::replace(disk, &path, &header)?;
            // From here on it is the segment, whatever fails, since it would hide an event in the old one.
            let has_durable_name = disk.sync_folder(folder).is_ok();
            let length = header.len() as u64;
            Ok(Self {
                file,
                first_seq,
                header_bytes: length,
                length,
                has_debris: false,
                has_durable_name,
            })
        };
        write().map_err(|cause| Error::io("write the journal", &path, &cause))
    }

    fn reopen(disk: &dyn Disk, folder: &Path, first_seq: u64, replayed: &Replayed) -> Result<Self> {
        let path = segment_path(folder, first_seq);
        let open = || {
            let file = disk.open(&path)?;
            // The last daemon may have died before its sync, and what it wrote is about to be shown.
            file.sync()?;
            disk.sync_folder(folder)?;
            let Replayed { header_bytes, length, has_debris, .. } = *replayed;
            Ok(Self { file, first_seq, header_bytes, length, has_debris, has_durable_name: true })
        };
        open().map_err(|cause| Error::io("open the journal", &path, &cause))
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.clear_debris()?;
        self.has_debris = true;
        let written = self.file.write_at(self.length, lines).and_then(|()| self.file.sync());
        written.inspect_err(|_| drop(self.clear_debris()))?;
        self.has_debris = false;
        self.length += lines.len() as u64;
        Ok(())
    }

    /// With a sync, or a power cut could leave the next append mixed with what was there.
    fn clear_debris(&mut self) -> io::Result<()> {
        if self.has_debris {
            self.file.truncate(self.length)?;
            self.file.sync()?;
            self.has_debris = false;
        }
        Ok(())
    }
}
