//! Copies a history out of a session that its agent may still be writing.

use super::{
    Planning,
    session::{SessionHeader, Span, Torn, incomplete, unreadable},
};
use cwctl_protocol::{Error, Result, Sha256, session::Turn, status::Warning};
use cwctl_system::{
    digest::{self, Hashing, Mark},
    eager::Eager,
    input,
};
use std::{
    fs::{File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

pub struct Cut {
    pub header: SessionHeader,
    pub turn: Turn,
    /// Of the history that was cut.
    pub planning: Planning,
    pub entries: usize,
    pub source_bytes: u64,
    pub source_sha256: Sha256,
    pub warnings: Vec<Warning>,
}

/// A session, with what was read of it.
pub struct Source<'a> {
    path: &'a Path,
    before: Metadata,
    read: Hashing<File>,
}

impl<'a> Source<'a> {
    /// `index` is to read all of it.
    pub fn open<T>(
        path: &'a Path,
        index: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<(Self, T)> {
        Self::read(path, |_, _| (), index)
    }

    /// For a session that is most often its own history: it is copied as far as `entry` while it is
    /// indexed, and [`Self::copy_lines`] keeps as much of that as was right.
    pub fn open_and_copy_ahead<T>(
        path: &'a Path,
        entry: &str,
        out: &mut Eager,
        index: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (name, mut is_over) = (format!("\"{entry}\""), false);
        let copy_ahead = |chunk: &[u8], mark| {
            is_over = is_over
                || memchr::memmem::find(chunk, name.as_bytes()).is_some()
                || out.write_hashed(chunk, mark).is_err();
        };
        Self::read(path, copy_ahead, index)
    }

    fn read<T>(
        path: &'a Path,
        tap: impl FnMut(&[u8], Mark) + Send,
        index: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<(Self, T)> {
        let file = input::open("the session", path)?;
        let before = file.metadata().map_err(|cause| unreadable(path, &cause))?;
        let mut read = Hashing::new(file);
        let index = digest::beside(&mut read, tap, index)?;
        Ok((Self { path, before, read }, index))
    }

    pub fn file(&self) -> &File {
        &self.read.inner
    }

    /// `right_bytes` of these lines, each with its line feed, were copied ahead already.
    pub fn copy_lines(
        &self,
        spans: impl Iterator<Item = Span>,
        right_bytes: u64,
        out: &mut Eager,
    ) -> Result<()> {
        let copy = || {
            let mut to_skip = out.keep_up_to(right_bytes)?;
            let (mut reader, mut position) = (BufReader::with_capacity(128 << 10, self.file()), 0);
            reader.rewind()?;
            for span in spans {
                let start = span.offset + to_skip;
                to_skip = start.saturating_sub(span.end() + 1);
                if start > span.end() {
                    continue;
                }
                reader.seek_relative(start as i64 - position as i64)?;
                let mut line = reader.by_ref().take(span.end() - start);
                while let bytes @ [_, ..] = line.fill_buf()? {
                    let length = out.write_all(bytes).map(|()| bytes.len())?;
                    line.consume(length);
                }
                out.write_all(b"\n")?;
                position = span.end();
            }
            io::Result::Ok(())
        };
        copy().map_err(|cause| Error::io("copy the session", self.path, &cause))
    }

    /// Appends are harmless, but a copy holds only if what was indexed has stayed as it was.
    pub fn finish(
        self,
        header: SessionHeader,
        turn: Turn,
        planning: Planning,
        entries: usize,
        torn: &Torn,
    ) -> Result<Cut> {
        let (failed, mut file) = (|cause| unreadable(self.path, &cause), self.file());
        let (source_bytes, source_sha256) = (self.read.mark.bytes, self.read.digest());
        let stamp = |file: &Metadata| (file.size(), file.mtime(), file.mtime_nsec());
        if stamp(&self.before) != stamp(&file.metadata().map_err(failed)?) {
            file.rewind().map_err(failed)?;
            if digest::of_reader(file.take(source_bytes)).map_err(failed)? != source_sha256 {
                return Err(incomplete(format!(
                    "{} was rewritten while it was read",
                    self.path.display()
                )));
            }
        }
        let warnings = Vec::from_iter(torn.skipped());
        Ok(Cut { header, turn, planning, entries, source_bytes, source_sha256, warnings })
    }
}

/// How far the file holds just these lines, with one line feed between each two.
pub fn verbatim_bytes(spans: impl Iterator<Item = Span>) -> u64 {
    let mut next = 0;
    let in_place =
        spans.take_while(|span| std::mem::replace(&mut next, span.end() + 1) == span.offset);
    in_place.last().map_or(0, Span::end)
}
