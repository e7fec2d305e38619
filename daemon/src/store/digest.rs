//! SHA-256 of bytes, readers and writers.

use cwctl_protocol::Sha256;
use sha2::Digest;
use std::io::{self, BufReader, Read, Write};

pub fn of(bytes: impl AsRef<[u8]>) -> Sha256 {
    Sha256::from_bytes(sha2::Sha256::digest(bytes).into())
}

pub fn of_reader(reader: impl Read) -> io::Result<Sha256> {
    let mut hashing = Hashing::new(io::sink());
    io::copy(&mut BufReader::with_capacity(128 << 10, reader), &mut hashing)?;
    Ok(hashing.digest())
}

/// Hashes what passes through a reader or a writer.
pub struct Hashing<T> {
    pub inner: T,
    pub bytes: u64,
    hasher: sha2::Sha256,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, bytes: 0, hasher: sha2::Sha256::new() }
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::from_bytes(self.hasher.clone().finalize().into())
    }

    fn count(&mut self, passed: &[u8]) -> usize {
        self.hasher.update(passed);
        self.bytes += passed.len() as u64;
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
