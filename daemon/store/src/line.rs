//! The lines of the journal. Each is one JSON object that ends with a checksum of the rest.

use crate::{JOURNAL_FORMAT, migrate};
use cwctl_core::{Change, State};
use cwctl_protocol::{
    Result,
    event::{Event, EventKind},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{io, iter, path::Path};

const CHECKSUM_FIELD: &[u8] = br#","crc":""#;
/// The field, eight digits, a quote and the closing brace.
const CHECKSUM_BYTES: usize = CHECKSUM_FIELD.len() + 10;

/// The first line of a segment.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header<S> {
    pub format_version: u32,
    pub snapshot: S,
}

/// Every later line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line<E, C> {
    pub format_version: u32,
    pub event: E,
    pub change: C,
    /// The first and the last event that were committed together with this one. None if it was alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<(u64, u64)>,
    /// Names the event before this one, in case that line is ever damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Label>,
}

/// What an event was about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub seq: u64,
    pub kind: EventKind,
    pub subject: String,
}

impl From<&Event> for Label {
    fn from(event: &Event) -> Self {
        Self { seq: event.seq, kind: event.kind.clone(), subject: event.subject.clone() }
    }
}

/// Appends the value, which must be an object, as one line.
pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    serde_json::to_writer(&mut *out, value)?;
    out.pop();
    let checksum = crc32fast::hash(&out[start..]);
    out.extend_from_slice(CHECKSUM_FIELD);
    out.extend_from_slice(format!("{checksum:08x}\"}}\n").as_bytes());
    Ok(())
}

/// One line of a segment, as it is on the disk.
pub struct RawLine<'a> {
    pub offset: usize,
    pub text: &'a [u8],
    /// Whether a line feed follows it.
    pub is_terminated: bool,
}

/// A zeroed line loses its line feed too, which must not cost the line after it. So a stretch of
/// zeros is a line of its own.
pub fn split(segment: &[u8]) -> impl Iterator<Item = RawLine<'_>> {
    let mut offset = 0;
    iter::from_fn(move || {
        let rest = segment.get(offset..).filter(|rest| !rest.is_empty())?;
        let end = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        let length = memchr::memrchr(0, &rest[..end]).map_or(end, |zero| zero + 1);
        let line = RawLine {
            offset,
            text: &rest[..length],
            is_terminated: rest.get(length) == Some(&b'\n'),
        };
        offset += length + usize::from(line.is_terminated);
        Some(line)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Integrity {
    Sound,
    /// It is of format 1, which has no checksums.
    Unchecked,
    Damaged,
}

pub fn integrity(text: &[u8]) -> Integrity {
    let (body, ending) = text.split_at(text.len().saturating_sub(CHECKSUM_BYTES));
    match ending.strip_prefix(CHECKSUM_FIELD) {
        Some(digits) if *digits == *format!("{:08x}\"}}", crc32fast::hash(body)).as_bytes() => {
            Integrity::Sound
        }
        None if text.starts_with(br#"{"formatVersion":1,"#) => Integrity::Unchecked,
        _ => Integrity::Damaged,
    }
}

/// Reads a line whose shape is the same in all formats.
pub fn decode<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    if integrity(text) == Integrity::Damaged {
        return None;
    }
    serde_json::from_str(str::from_utf8(text).ok()?).ok()
}

pub fn decode_header(text: &[u8]) -> Option<State> {
    let header: Header<State> = match integrity(text) {
        Integrity::Unchecked => serde_json::from_value(migrate::header(decode(text)?)).ok()?,
        Integrity::Sound | Integrity::Damaged => decode(text)?,
    };
    Some(header.snapshot)
}

pub fn decode_entry(text: &[u8]) -> Option<Line<Event, Change>> {
    match integrity(text) {
        Integrity::Unchecked => serde_json::from_value(migrate::entry(decode(text)?)).ok(),
        Integrity::Sound | Integrity::Damaged => decode(text),
    }
}

/// A line from a later release must never be mistaken for a damaged one.
pub fn require_known_format(text: &[u8], path: &Path) -> Result<()> {
    let has_checksum = text.len() > CHECKSUM_BYTES
        && text[text.len() - CHECKSUM_BYTES..].starts_with(CHECKSUM_FIELD);
    if has_checksum && integrity(text) == Integrity::Damaged {
        return Ok(());
    }
    cwctl_system::files::require_format_up_to(JOURNAL_FORMAT, text, path)
}
