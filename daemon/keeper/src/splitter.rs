//! Cuts a stream into lines, in bounded memory however long a line is.

/// How much of each end of an overlong line is kept.
const END_BYTES: usize = 2 << 10;
/// Enough to tell what kind of line it is.
const START_BYTES: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Whole(&'a [u8]),
    Overlong { head: &'a [u8], tail: &'a [u8], bytes: u64 },
}

impl<'a> Line<'a> {
    pub fn abridged(text: &'a [u8], bytes: u64) -> Self {
        let end = END_BYTES.min(text.len() / 2);
        Self::Overlong { head: &text[..end], tail: &text[text.len() - end..], bytes }
    }
}

pub struct Splitter {
    limit: usize,
    buffer: Vec<u8>,
    /// The length of the present line, of which `buffer` may hold only the ends.
    bytes: u64,
    is_unwanted: bool,
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Self { limit, buffer: Vec::new(), bytes: 0, is_unwanted: false }
    }

    /// A line whose start `is_unwanted` is passed over without being held.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        is_unwanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(Line),
    ) {
        while !chunk.is_empty() {
            let end = memchr::memchr(b'\n', chunk);
            if !self.is_unwanted {
                let is_at_start = self.buffer.len() < START_BYTES;
                self.hold(&chunk[..end.unwrap_or(chunk.len())]);
                self.is_unwanted = is_at_start && is_unwanted(&self.buffer);
            }
            let Some(end) = end else { return };
            self.finish(&mut visit);
            chunk = &chunk[end + 1..];
        }
    }

    fn hold(&mut self, part: &[u8]) {
        self.buffer.extend_from_slice(part);
        self.bytes += part.len() as u64;
        if self.bytes > self.limit as u64 && self.buffer.len() > 2 * END_BYTES {
            self.buffer.drain(END_BYTES..self.buffer.len() - END_BYTES);
        }
    }

    /// Ends the present line.
    pub fn finish(&mut self, mut visit: impl FnMut(Line)) {
        match self.buffer.trim_ascii_end() {
            _ if self.is_unwanted => {}
            _ if self.bytes > self.limit as u64 => visit(Line::abridged(&self.buffer, self.bytes)),
            [] => {}
            text => visit(Line::Whole(text)),
        }
        self.buffer.clear();
        self.buffer.shrink_to(64 << 10);
        (self.bytes, self.is_unwanted) = (0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_the_chunks_end() {
        let long = format!("<{}>", "x".repeat(20_000));
        let stream = format!("one\r\n\nskip {long}\n{long}\nlast");
        for chunk_bytes in [1, 3, 64, 5000, stream.len()] {
            let (mut splitter, mut lines) = (Splitter::new(10_000), Vec::new());
            let mut visit = |line: Line| {
                lines.push(match line {
                    Line::Whole(text) => String::from_utf8_lossy(text).into_owned(),
                    Line::Overlong { head, tail, bytes } => {
                        format!("{} {bytes} {}", head[0] as char, tail[tail.len() - 1] as char)
                    }
                });
            };
            for chunk in stream.as_bytes().chunks(chunk_bytes) {
                splitter.feed(chunk, |start| start.starts_with(b"skip"), &mut visit);
                assert!(splitter.buffer.len() <= 10_000);
            }
            splitter.finish(&mut visit);
            assert_eq!(lines, ["one", "< 20002 >", "last"]);
        }
    }
}
