//! Reads the state back from the journal, and finds what is missing from it.

use crate::{
    Damage, Disk,
    journal::segment_path,
    line::{self, Integrity, Label, Line, RawLine},
};
use cwctl_core::{Change, State};
use cwctl_protocol::{Error, Result, event::Event};
use std::path::Path;

/// More events than a segment holds. In a line without a checksum, a number further ahead is itself damaged.
const LONGEST_GAP: u64 = 10_000;

#[derive(Default)]
pub struct Replayed {
    pub state: State,
    pub damage: Option<Damage>,
    pub latest: Option<Label>,
    /// The rest describe the last segment.
    pub header_bytes: u64,
    /// Where the next commit goes.
    pub length: u64,
    pub has_debris: bool,
}

/// A line after the header. `entry` is None if the line is damaged.
struct Found {
    offset: usize,
    entry: Option<Line<Event, Change>>,
}

/// `firsts` names the segments, oldest first. `head` is an event that is known to have been committed.
pub fn replay(
    disk: &dyn Disk,
    folder: &Path,
    firsts: &[u64],
    head: Option<&Label>,
) -> Result<Replayed> {
    let mut damage = Damage::default();
    let mut replayed = match firsts {
        [] => Replayed::default(),
        [earlier @ .., last] => replay_segment(disk, folder, earlier, *last, head, &mut damage)?,
    };
    if let Some(head) = head {
        damage.add_missing(replayed.state.seq + 1..head.seq + 1, Some(head));
        replayed.state.seq = replayed.state.seq.max(head.seq);
    }
    replayed.damage = (!damage.is_empty()).then_some(damage);
    Ok(replayed)
}

fn replay_segment(
    disk: &dyn Disk,
    folder: &Path,
    earlier: &[u64],
    first_seq: u64,
    head: Option<&Label>,
    damage: &mut Damage,
) -> Result<Replayed> {
    let path = segment_path(folder, first_seq);
    let bytes = disk.read(&path).map_err(|cause| Error::io("read the journal", &path, &cause))?;
    let mut lines = line::split(&bytes).peekable();
    let header = lines.peek().map_or(&[][..], |line| line.text);
    line::require_known_format(header, &path)?;
    let snapshot = line::decode_header(header);
    // A header that was deleted whole must not cost the line that now stands first.
    lines.next_if(|line| snapshot.is_some() || line::decode_entry(line.text).is_none());
    let header_bytes = lines.peek().map_or(bytes.len(), |line| line.offset);
    let mut state = match (snapshot, earlier) {
        (Some(snapshot), _) => snapshot.restored(first_seq - 1),
        (None, [before @ .., previous]) => {
            replay_segment(disk, folder, before, *previous, None, damage)?.state
        }
        (None, []) => State::default(),
    };
    damage.add_missing(state.seq + 1..first_seq, None);
    state.seq = first_seq - 1;

    let mut found = read_lines(lines, &path, state.seq)?;
    let torn = drop_torn_end(&mut found, &bytes, head);
    let length = torn.offset.unwrap_or(bytes.len());
    let damaged_at_end = found.iter().rev().take_while(|line| line.entry.is_none()).count() as u64;
    let mut latest = None;
    for Line { event, change, previous, .. } in found.into_iter().filter_map(|line| line.entry) {
        damage.add_missing(state.seq + 1..event.seq, previous.as_ref());
        damage.make_up_with(&event, &change);
        state.apply(event.seq, change);
        latest = Some(Label::from(&event));
    }
    // Each of these lines may have been heard of, so its number is not given again.
    let last_seq = (state.seq + damaged_at_end).max(torn.doubtful_through);
    damage.add_missing(state.seq + 1..last_seq + 1, head);
    state.seq = last_seq;
    let (header_bytes, has_debris) = (header_bytes.min(length) as u64, length < bytes.len());
    Ok(Replayed { state, damage: None, latest, header_bytes, length: length as u64, has_debris })
}

fn read_lines<'a>(
    lines: impl Iterator<Item = RawLine<'a>>,
    path: &Path,
    mut seq: u64,
) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for line in lines.filter(|line| !line.text.trim_ascii().is_empty()) {
        line::require_known_format(line.text, path)?;
        let is_in_order = |entry: &Line<Event, Change>| {
            let is_near = entry.event.seq <= seq + LONGEST_GAP;
            entry.event.seq > seq && (is_near || line::integrity(line.text) == Integrity::Sound)
        };
        let entry =
            line::decode_entry(line.text).filter(|entry| line.is_terminated && is_in_order(entry));
        seq = entry.as_ref().map_or(seq, |entry| entry.event.seq);
        found.push(Found { offset: line.offset, entry });
    }
    Ok(found)
}

/// The end of a segment, as far as it was never committed.
#[derive(Default)]
struct TornEnd {
    offset: Option<usize>,
    /// The last event of a commit that has a damaged line. It may have been committed after all.
    doubtful_through: u64,
}

/// Takes off the lines of a last commit that a crash cut short. Nobody has heard of such a commit,
/// since it was never synced.
fn drop_torn_end(found: &mut Vec<Found>, bytes: &[u8], head: Option<&Label>) -> TornEnd {
    let mut torn = TornEnd::default();
    if !bytes.ends_with(b"\n") && !bytes.ends_with(&[0]) {
        torn.offset = found.pop().map(|fragment| fragment.offset);
    }
    let last_sound = found.iter().rev().find_map(|line| line.entry.as_ref());
    let Some((first_seq, last_seq)) = last_sound.and_then(|entry| entry.commit) else {
        return torn;
    };
    let is_earlier =
        |line: &Found| line.entry.as_ref().is_some_and(|entry| entry.event.seq < first_seq);
    let start = found.iter().rposition(is_earlier).map_or(0, |place| place + 1);
    let sound_lines = found[start..].iter().filter(|line| line.entry.is_some()).count();
    let is_whole = sound_lines as u64 > last_seq - first_seq;
    if !is_whole && head.is_none_or(|head| head.seq < first_seq) {
        torn.offset = found.get(start).map(|line| line.offset);
        torn.doubtful_through = if sound_lines < found.len() - start { last_seq } else { 0 };
        found.truncate(start);
    }
    torn
}
