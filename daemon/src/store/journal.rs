//! The journal: the one commit point.
//!
//! It is a row of segments, each named for its first event. A segment opens with a snapshot of all
//! that is live, and each later line holds an event with the change it made. So start-up reads one
//! segment, however many runs there have been.

use cwctl_protocol::{Error, ErrorKind, Result, build, event::Event};
use cwctl_system::{
    files::{self, Durability, FORMAT_VERSION},
    lines::LineReader,
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

/// Start-up replays up to this much.
const SEGMENT_BYTES: u64 = 128 << 10;
const SEGMENTS_KEPT: usize = 1024;
/// More events than a segment holds. A number further ahead is itself damaged.
const LONGEST_GAP: u64 = 10_000;
/// A snapshot is one line, as long as there are live runs.
const LINE_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header<S> {
    format_version: u32,
    snapshot: S,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry<E, C> {
    format_version: u32,
    event: E,
    change: C,
}

/// State that the journal can rebuild.
pub trait Replay: Default + Serialize + DeserializeOwned {
    type Change: Serialize + DeserializeOwned;
    fn apply(&mut self, change: Self::Change);
}

pub struct Journal {
    dir: PathBuf,
    file: File,
    first_seq: u64,
    next_seq: u64,
    header_bytes: u64,
    length: u64,
    /// Part of a failed append may follow `length`.
    has_debris: bool,
}

fn segment_path(dir: &Path, first_seq: u64) -> PathBuf {
    dir.join(format!("{first_seq:020}.jsonl"))
}

/// The first event of each segment, oldest first.
fn segments(dir: &Path) -> Result<Vec<u64>> {
    let entries = fs::read_dir(dir).map_err(|cause| Error::io("read", dir, &cause))?;
    let mut firsts: Vec<u64> = entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok())
        .collect();
    firsts.sort_unstable();
    Ok(firsts)
}

/// A zeroed record loses its line feed too, which must not cost the record after it.
fn parse<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let start = memchr::memrchr(0, line).map_or(0, |zero| zero + 1);
    serde_json::from_str(str::from_utf8(&line[start..]).ok()?).ok()
}

fn parse_entry<C: DeserializeOwned>(line: &[u8]) -> Option<(Event, C)> {
    let entry = parse::<Entry<Event, C>>(line)?;
    (entry.format_version <= FORMAT_VERSION).then_some((entry.event, entry.change))
}

/// Tells which event each line of a segment is, so that damage never has a number given twice.
struct Numbering {
    /// The number after the last sound event.
    lowest: u64,
    /// That, and one more for each damaged line since.
    next: u64,
}

impl Numbering {
    fn from(first_seq: u64) -> Self {
        Self { lowest: first_seq, next: first_seq }
    }

    /// A line's event and its change, as far as each is sound.
    fn read<C: DeserializeOwned>(&mut self, line: &[u8]) -> (Option<Event>, Option<C>) {
        let (event, change) = match parse_entry(line) {
            Some((event, change)) => (Some(event), Some(change)),
            None => (parse_entry::<IgnoredAny>(line).map(|(event, _)| event), None),
        };
        let event = event.filter(|it| (self.lowest..=self.next + LONGEST_GAP).contains(&it.seq));
        match &event {
            Some(event) => *self = Self::from(event.seq + 1),
            None if parse::<Header<IgnoredAny>>(line).is_some() => {}
            None => self.next += 1,
        }
        (event, change)
    }
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

impl Journal {
    pub fn open<S: Replay>(dir: &Path) -> Result<(Self, S)> {
        match segments(dir)?[..] {
            [] => Ok((Self::begin_segment(dir, 1, &S::default())?, S::default())),
            [ref earlier @ .., last] => Self::replay(dir, earlier, last),
        }
    }

    fn replay<S: Replay>(dir: &Path, earlier: &[u64], first_seq: u64) -> Result<(Self, S)> {
        let path = segment_path(dir, first_seq);
        let unreadable = |cause| Error::io("read the journal", &path, &cause);
        let file = File::options().read(true).write(true).open(&path).map_err(unreadable)?;
        let mut lines = LineReader::new(&file, LINE_BYTES);
        let header = lines.next_line().map_err(unreadable)?.map_or(&[][..], |line| line.text);
        files::require_known_format(header, &path)?;
        let mut state = match (parse::<Header<S>>(header), earlier) {
            (Some(header), _) => header.snapshot,
            (None, _) => {
                tracing::warn!(segment = first_seq, "rebuilding a damaged journal snapshot");
                match earlier {
                    [before @ .., previous] => Self::replay::<S>(dir, before, *previous)?.1,
                    [] => S::default(),
                }
            }
        };
        let header_bytes = lines.offset();
        io::Seek::rewind(&mut &file).map_err(unreadable)?;
        let mut lines = LineReader::new(&file, LINE_BYTES);
        let (mut numbering, mut length) = (Numbering::from(first_seq), 0);
        // An unfinished last line was never synced, so nobody has heard of it. A zeroed one may have
        // been, and keeps its number.
        while let Some(line) = lines.next_line().map_err(unreadable)?
            && (line.is_terminated || line.text.ends_with(&[0]))
        {
            match numbering.read(line.text).1 {
                Some(change) => state.apply(change),
                None if line.number == 1 => {}
                None => {
                    files::require_known_format(line.text, &path)?;
                    tracing::warn!(segment = first_seq, line = line.number, "damaged journal line");
                }
            }
            length = match line.is_terminated {
                true => lines.offset(),
                false => line.offset + line.text.len() as u64,
            };
        }
        let (next_seq, has_debris) = (numbering.next, lines.offset() > length);
        let (dir, header_bytes) = (dir.to_owned(), header_bytes.min(length));
        Ok((Self { dir, file, first_seq, next_seq, header_bytes, length, has_debris }, state))
    }

    fn begin_segment(dir: &Path, first_seq: u64, snapshot: &impl Serialize) -> Result<Self> {
        let path = segment_path(dir, first_seq);
        let failed = |cause| Error::io("write the journal", &path, &cause);
        let header =
            json_line(&Header { format_version: FORMAT_VERSION, snapshot }).map_err(failed)?;
        let opened = files::replace(&path, &header, Durability::Synced)
            .and_then(|()| File::options().write(true).open(&path).map_err(failed));
        // Events go on in the old segment after a failure, and a new one would hide them.
        let file = opened.inspect_err(|_| drop(fs::remove_file(&path)))?;
        let length = header.len() as u64;
        Ok(Self {
            dir: dir.to_owned(),
            file,
            first_seq,
            next_seq: first_seq,
            header_bytes: length,
            length,
            has_debris: false,
        })
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Commits a change. `event.seq` must be [`Self::next_seq`].
    pub fn append(&mut self, event: &Event, change: &impl Serialize) -> Result<()> {
        debug_assert_eq!(event.seq, self.next_seq);
        let written = json_line(&Entry { format_version: FORMAT_VERSION, event, change })
            .and_then(|line| self.write_synced(&line));
        written.map_err(|cause| {
            self.has_debris = self.file.set_len(self.length).is_err();
            Error::io("write the journal", &segment_path(&self.dir, self.first_seq), &cause)
        })
    }

    fn write_synced(&mut self, line: &[u8]) -> io::Result<()> {
        if self.has_debris {
            self.file.set_len(self.length)?;
            self.has_debris = false;
        }
        self.file.write_all_at(line, self.length)?;
        files::sync_file(&self.file)?;
        self.length += line.len() as u64;
        self.next_seq += 1;
        Ok(())
    }

    /// Whether the segment has been deleted, so that nothing appended would ever be read.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// A large snapshot earns a longer segment, so that snapshots are at most half of all writes.
    pub fn is_full(&self) -> bool {
        self.length - self.header_bytes >= SEGMENT_BYTES.max(self.header_bytes)
    }

    /// Begins a new segment. Whatever `snapshot` leaves out must be safe on the disk elsewhere.
    pub fn rotate(&mut self, snapshot: &impl Serialize) -> Result<()> {
        *self = Self::begin_segment(&self.dir, self.next_seq, snapshot)?;
        for &old in segments(&self.dir).unwrap_or_default().iter().rev().skip(SEGMENTS_KEPT) {
            let _ = fs::remove_file(segment_path(&self.dir, old));
        }
        Ok(())
    }
}

/// The cursor from which every kept event follows.
pub fn oldest_cursor(dir: &Path) -> Result<u64> {
    Ok(segments(dir)?.first().map_or(0, |first| first - 1))
}

/// Some of the committed events after `after` and up to `last`, at least one, with no gap.
pub fn read(dir: &Path, after: u64, last: u64) -> Result<Vec<Event>> {
    let firsts = segments(dir)?;
    let later = firsts.partition_point(|&first| first <= after + 1);
    let expired = || {
        let oldest = oldest_cursor(dir).unwrap_or_default();
        Error::new(
            ErrorKind::CursorExpired,
            format!("the events after {after} are no longer kept; the oldest cursor is {oldest}"),
            format!("Read the present state with `cwctl list`, then go on from {oldest} or later."),
        )
    };
    let first_seq = *firsts[..later].last().ok_or_else(expired)?;
    let (path, mut numbering) = (segment_path(dir, first_seq), Numbering::from(first_seq));
    let last = firsts.get(later).map_or(last, |next_first| last.min(next_first - 1));
    let unreadable = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => expired(),
        _ => Error::io("read the journal", &path, &cause),
    };
    let mut lines = LineReader::new(File::open(&path).map_err(unreadable)?, LINE_BYTES);
    let damaged = |seq| build!(Event { seq, kind: "journal.damaged".into() });
    let (mut events, mut wanted) = (Vec::new(), after + 1);
    while wanted <= last
        && let Some(line) = lines.next_line().map_err(unreadable)?
    {
        if let Some(event) =
            numbering.read::<IgnoredAny>(line.text).0.filter(|it| (wanted..=last).contains(&it.seq))
        {
            events.extend((wanted..event.seq).map(damaged));
            wanted = event.seq + 1;
            events.push(event);
        }
    }
    events.extend((wanted..=last).map(damaged));
    Ok(events)
}

#[cfg(test)]
#[path = "journal_tests.rs"]
mod tests;
