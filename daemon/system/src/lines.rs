//! Reads a file line by line, holding one line in memory.

use std::io::{self, BufRead, BufReader, Read};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Line<'a> {
    /// From 1, blank lines counted.
    pub number: usize,
    /// Where `text` begins in the file.
    pub offset: u64,
    /// Without a byte order mark or surrounding white space.
    pub text: &'a [u8],
    /// Whether a line feed follows. If none does, the line may still be being written.
    pub is_terminated: bool,
}

pub struct LineReader<R> {
    reader: BufReader<R>,
    buffer: Vec<u8>,
    limit: usize,
    number: usize,
    offset: u64,
}

impl<R: Read> LineReader<R> {
    /// A line longer than `limit` is an error of the kind `FileTooLarge`.
    pub fn new(reader: R, limit: usize) -> Self {
        let reader = BufReader::with_capacity(64 << 10, reader);
        Self { reader, buffer: Vec::new(), limit, number: 0, offset: 0 }
    }

    /// The next line that is not blank.
    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            self.buffer.clear();
            self.number += 1;
            let length = self.fill()?;
            if length == 0 {
                return Ok(None);
            }
            let is_terminated = self.buffer.ends_with(b"\n");
            if length > self.limit && !is_terminated {
                let problem = format!("line {} is over {} MiB", self.number, self.limit >> 20);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
            }
            let line_offset = self.offset;
            self.offset += length as u64;
            let unmarked = self.buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.buffer);
            let start = length - unmarked.trim_ascii_start().len();
            if start < length {
                return Ok(Some(Line {
                    number: self.number,
                    offset: line_offset + start as u64,
                    text: self.buffer[start..].trim_ascii_end(),
                    is_terminated,
                }));
            }
        }
    }

    /// Through the next line feed, or just past the limit. `read_until` searches more slowly.
    fn fill(&mut self) -> io::Result<usize> {
        let mut bounded = self.reader.by_ref().take(self.limit as u64 + 1);
        while !self.buffer.ends_with(b"\n") {
            let bytes = match bounded.fill_buf() {
                Ok([]) => break,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            let length = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            self.buffer.extend_from_slice(&bytes[..length]);
            bounded.consume(length);
        }
        Ok(self.buffer.len())
    }

    /// How many bytes the lines so far have taken up.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_place_whatever_surrounds_them() {
        let file = "\u{feff}one\r\n\r\n  two \nthree";
        let mut reader = LineReader::new(file.as_bytes(), 100);
        for (number, text, is_terminated) in
            [(1, "one", true), (3, "two", true), (4, "three", false)]
        {
            let line = reader.next_line().unwrap().unwrap();
            assert_eq!((line.number, line.text), (number, text.as_bytes()));
            assert_eq!(line.is_terminated, is_terminated);
            assert!(file[line.offset as usize..].starts_with(text));
        }
        assert!(reader.next_line().unwrap().is_none());
    }

    #[test]
    fn a_line_may_fill_the_limit_and_no_more() {
        let mut reader = LineReader::new(&b"1234\n12345\n"[..], 4);
        assert_eq!(reader.next_line().unwrap().unwrap().text, b"1234");
        assert_eq!(reader.next_line().err().unwrap().kind(), io::ErrorKind::FileTooLarge);
    }
}
