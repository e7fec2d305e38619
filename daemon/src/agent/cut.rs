//! Copies a history out of a session that its agent may still be writing.

use super::session::{SessionHeader, Span, Torn, incomplete, unreadable};
use crate::store::{
    digest::{self, Hashing},
    input,
};
use cwctl_protocol::{Error, Result, Sha256, session::Turn, status::Warning};
use std::{
    fs::{File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

pub struct Cut {
    pub header: SessionHeader,
    pub turn: Turn,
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
        let file = input::open("the session", path)?;
        let before = file.metadata().map_err(|cause| unreadable(path, &cause))?;
        let mut read = Hashing::new(file);
        let index = digest::beside(&mut read, index)?;
        Ok((Self { path, before, read }, index))
    }

    pub fn file(&self) -> &File {
        &self.read.inner
    }

    pub fn copy_lines(&self, spans: impl Iterator<Item = Span>, out: &mut dyn Write) -> Result<()> {
        let copy = || {
            let (mut reader, mut position) = (BufReader::with_capacity(128 << 10, self.file()), 0);
            reader.rewind()?;
            for span in spans {
                reader.seek_relative(span.offset as i64 - position as i64)?;
                let mut line = reader.by_ref().take(span.length.into());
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
        entries: usize,
        torn: &Torn,
    ) -> Result<Cut> {
        let (failed, mut file) = (|cause| unreadable(self.path, &cause), self.file());
        let (source_bytes, source_sha256) = (self.read.bytes, self.read.digest());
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
        Ok(Cut { header, turn, entries, source_bytes, source_sha256, warnings })
    }
}
