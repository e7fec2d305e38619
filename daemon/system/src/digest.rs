//! SHA-256 of bytes, readers and writers.

use cwctl_protocol::Sha256;
use sha2::Digest;
use std::{
    io::{self, BufReader, Cursor, Read, Write},
    sync::mpsc,
    thread,
};

pub(super) const CHUNK_BYTES: usize = 256 << 10;

pub fn of(bytes: impl AsRef<[u8]>) -> Sha256 {
    Sha256::from_bytes(sha2::Sha256::digest(bytes).into())
}

pub fn of_reader(reader: impl Read) -> io::Result<Sha256> {
    let mut hashing = Hashing::new(io::sink());
    io::copy(&mut BufReader::with_capacity(128 << 10, reader), &mut hashing)?;
    Ok(hashing.digest())
}

/// Gives `consume` the bytes of `reader`, which another thread reads and hashes meanwhile. That
/// thread shows each chunk to `tap`, with the hash at its end.
pub fn beside<R: Read + Send, T>(
    reader: &mut Hashing<R>,
    mut tap: impl FnMut(&[u8], Mark) + Send,
    consume: impl FnOnce(&mut dyn Read) -> T,
) -> T {
    let (sender, chunks) = mpsc::sync_channel(4);
    thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                let read = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
                let is_last = !matches!(read, Ok(CHUNK_BYTES));
                tap(&chunk, reader.mark.clone());
                if sender.send(read.map(|_| chunk)).is_err() || is_last {
                    return;
                }
            }
        });
        consume(&mut Chunks { current: Cursor::default(), next: chunks })
    })
}

struct Chunks {
    current: Cursor<Vec<u8>>,
    next: mpsc::Receiver<io::Result<Vec<u8>>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(chunk) = self.next.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}

/// A hash under way.
#[derive(Clone, Default)]
pub struct Mark {
    pub bytes: u64,
    hasher: sha2::Sha256,
}

/// Hashes what passes through a reader or a writer.
pub struct Hashing<T> {
    pub inner: T,
    pub mark: Mark,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, mark: Mark::default() }
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::from_bytes(self.mark.hasher.clone().finalize().into())
    }

    fn count(&mut self, passed: &[u8]) -> usize {
        self.mark.hasher.update(passed);
        self.mark.bytes += passed.len() as u64;
        passed.len()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        Ok(self.count(&buffer[..length]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(buffer)?;
        Ok(self.count(&buffer[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_consumer_gets_just_the_bytes_that_are_hashed() {
        let chunk = CHUNK_BYTES;
        for length in [0, 1, chunk - 1, chunk, chunk + 1, 9 * chunk] {
            let bytes = Vec::from_iter((0..length).map(|at| (at % 251) as u8));
            let (mut reader, mut seen) = (Hashing::new(&bytes[..]), Vec::new());
            beside(&mut reader, |_, _| (), |reader| reader.read_to_end(&mut seen)).unwrap();
            assert!(seen == bytes, "{length} bytes");
            assert_eq!((reader.digest(), reader.mark.bytes), (of(&bytes), length as u64));
        }
    }

    #[test]
    fn a_consumer_may_stop_early_and_hears_of_a_failure() {
        beside(&mut Hashing::new(io::repeat(1)), |_, _| (), |reader| reader.read_exact(&mut [0]))
            .unwrap();
        let mut folder = Hashing::new(std::fs::File::open("/").unwrap());
        let failure = beside(&mut folder, |_, _| (), |reader| reader.read(&mut [0])).unwrap_err();
        assert_eq!(failure.kind(), io::ErrorKind::IsADirectory);
    }
}
