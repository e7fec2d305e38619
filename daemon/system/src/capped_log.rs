//! A log that keeps its head and its tail, and drops its middle.
//!
//! The head is the named file. Later output goes to `NAME.OFFSET` files, of which the newest two
//! are kept. `OFFSET` counts all bytes ever logged, so a reader's cursor never moves.

use super::files;
use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

#[derive(Clone, Copy)]
pub struct Caps {
    pub head: u64,
    pub tail_part: u64,
}

pub struct CappedLog {
    head: PathBuf,
    caps: Caps,
    file: File,
    part_start: u64,
    previous_part: Option<u64>,
    offset: u64,
}

fn part_path(head: &Path, start: u64) -> PathBuf {
    if start == 0 { head.to_owned() } else { head.with_added_extension(start.to_string()) }
}

fn open_part(head: &Path, start: u64) -> io::Result<File> {
    files::private().append(true).create(true).open(part_path(head, start))
}

impl CappedLog {
    pub fn create(head: PathBuf, caps: Caps) -> io::Result<Self> {
        let file = open_part(&head, 0)?;
        let offset = file.metadata()?.len();
        Ok(Self { head, caps, file, part_start: 0, previous_part: None, offset })
    }

    /// Opens the copy of a log that is written elsewhere, to go on where it ends.
    pub fn resume(head: PathBuf, caps: Caps) -> io::Result<Self> {
        let mut starts = part_starts(&head)?;
        let part_start = starts.pop().unwrap_or(0);
        let file = open_part(&head, part_start)?;
        let offset = part_start + file.metadata()?.len();
        Ok(Self { head, caps, file, part_start, previous_part: starts.pop(), offset })
    }

    /// Appends what the original has from `start` on. The original may have dropped what came before.
    pub fn copy_from(&mut self, start: u64, bytes: &[u8]) -> io::Result<()> {
        if start > self.offset {
            self.offset = start;
            self.begin_part()?;
        }
        self.append(bytes.get((self.offset - start) as usize..).unwrap_or_default())
    }

    fn begin_part(&mut self) -> io::Result<()> {
        self.file = open_part(&self.head, self.offset)?;
        let finished = std::mem::replace(&mut self.part_start, self.offset);
        if let Some(oldest) = self.previous_part.replace(finished).filter(|&start| start > 0) {
            let _ = fs::remove_file(part_path(&self.head, oldest));
        }
        Ok(())
    }

    /// One append is never split between files, so whole lines stay whole.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let cap = if self.part_start == 0 { self.caps.head } else { self.caps.tail_part };
        if !bytes.is_empty() && self.offset - self.part_start >= cap {
            self.begin_part()?;
        }
        let written = self.file.write_all(bytes);
        self.offset = match written {
            Ok(()) => self.offset + bytes.len() as u64,
            Err(_) => self.part_start + self.file.metadata()?.len(),
        };
        written
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Page {
    pub bytes: Vec<u8>,
    /// Where `bytes` begins: after the cursor, if what stood there was dropped.
    pub start: u64,
    pub more: bool,
}

pub fn read(head: &Path, cursor: u64, limit: u64) -> io::Result<Page> {
    read_parts(head, &part_starts(head)?, cursor, limit)
}

fn read_parts(head: &Path, starts: &[u64], cursor: u64, limit: u64) -> io::Result<Page> {
    for (index, &part_start) in starts.iter().enumerate() {
        let mut file = match File::open(part_path(head, part_start)) {
            // The writer has moved on since the listing.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && part_start > 0 => {
                return read(head, cursor, limit);
            }
            opened => opened?,
        };
        let part_end = part_start + file.metadata()?.len();
        let start = cursor.max(part_start);
        if start < part_end {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(start - part_start))?;
            file.take(limit).read_to_end(&mut bytes)?;
            let more = start + (bytes.len() as u64) < part_end || index + 1 < starts.len();
            return Ok(Page { bytes, start, more });
        }
    }
    Ok(Page { start: cursor, ..Page::default() })
}

/// How many bytes were ever logged.
pub fn length(head: &Path) -> io::Result<u64> {
    let last = part_starts(head)?.pop().unwrap_or(0);
    Ok(last + part_path(head, last).metadata()?.len())
}

/// The last `bytes` of a log or a plain file, as text that says if it was cut.
pub fn tail(head: &Path, bytes: u64) -> io::Result<String> {
    let starts = part_starts(head)?;
    let last = starts.last().copied().unwrap_or(0);
    let start = (last + part_path(head, last).metadata()?.len()).saturating_sub(bytes);
    let mut page = read_parts(head, &starts, start, bytes)?;
    if page.more {
        page.bytes.extend(read(head, last, bytes)?.bytes);
    }
    let cut = if start > 0 { "[the beginning is left out]\n" } else { "" };
    Ok(format!("{cut}{}", String::from_utf8_lossy(&page.bytes)))
}

fn part_starts(head: &Path) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    for entry in fs::read_dir(head.parent().unwrap_or(head))? {
        let entry = entry?;
        let path = entry.path();
        if path == head {
            starts.push(0);
        } else if path.with_extension("") == head && entry.file_type()?.is_file() {
            let start = path.extension().and_then(|start| start.to_str()?.parse::<u64>().ok());
            starts.extend(start.filter(|&start| part_path(head, start) == path));
        }
    }
    starts.sort_unstable();
    Ok(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_each_byte_once_and_the_same_gap() {
        let folder = tempfile::tempdir().unwrap();
        let head = folder.path().join("out.log");
        for (start, bytes) in [(0, "abc"), (1, "bcde"), (0, "ab"), (50, "xy"), (52, "z")] {
            let mut copy = CappedLog::resume(head.clone(), Caps { head: 9, tail_part: 9 }).unwrap();
            copy.copy_from(start, bytes.as_bytes()).unwrap();
        }
        assert_eq!(read(&head, 0, 99).unwrap().bytes, b"abcde");
        assert_eq!(
            read(&head, 5, 99).unwrap(),
            Page { bytes: "xyz".into(), start: 50, more: false }
        );
        assert_eq!(length(&head).unwrap(), 53);
    }

    #[test]
    fn head_and_tail_survive_and_the_gap_is_visible() {
        let folder = tempfile::tempdir().unwrap();
        let head = folder.path().join("out.log");
        let mut log = CappedLog::create(head.clone(), Caps { head: 6, tail_part: 6 }).unwrap();
        for number in 10..31 {
            log.append(format!("{number}\n").as_bytes()).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
        let page = |bytes: &str, start, more| Page { bytes: bytes.into(), start, more };
        assert_eq!(read(&head, 0, 4).unwrap(), page("10\n1", 0, true));
        assert_eq!(read(&head, 4, 99).unwrap(), page("1\n", 4, true));
        assert_eq!(read(&head, 6, 99).unwrap(), page("28\n29\n", 54, true));
        assert_eq!(read(&head, 60, 99).unwrap(), page("30\n", 60, false));
        assert_eq!(read(&head, 63, 99).unwrap(), page("", 63, false));
    }
}
