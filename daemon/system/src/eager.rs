//! A large file that is hashed and goes to the disk as it is written, so that its sync finds little
//! left to do.

use super::digest::{Hashing, Mark};
use cwctl_protocol::Sha256;
use std::{
    fs::File,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    sync::mpsc,
    thread,
};

const STRIDE_BYTES: usize = 8 << 20;

pub struct Eager<'a>(BufWriter<Hashing<Syncing<'a>>>);

struct Syncing<'a> {
    file: &'a File,
    unsynced: usize,
    syncs: mpsc::SyncSender<()>,
}

/// The caller syncs the file afterwards. The outer error is from the last write, or from one of the
/// syncs meanwhile, which the system reports only once.
pub fn write<T>(file: &File, fill: impl FnOnce(&mut Eager) -> T) -> io::Result<(T, Sha256)> {
    let (syncs, wanted) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let syncing = scope.spawn(move || wanted.iter().try_for_each(|()| file.sync_data()));
        let hashing = Hashing::new(Syncing { file, unsynced: 0, syncs });
        let mut out = Eager(BufWriter::with_capacity(128 << 10, hashing));
        let filled = fill(&mut out);
        let digest = out.flush().map(|()| out.0.get_ref().digest());
        drop(out);
        syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok((filled, digest?))
    })
}

impl Eager<'_> {
    /// Begins the file with bytes that someone else hashes. [`Self::keep`] must follow.
    pub fn write_ahead(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().inner.write_all(bytes)
    }

    /// Takes back what was written ahead beyond `mark`.
    pub fn keep(&mut self, mark: Mark) -> io::Result<()> {
        let hashing = self.0.get_mut();
        hashing.inner.file.set_len(mark.bytes)?;
        hashing.inner.file.seek(SeekFrom::Start(mark.bytes))?;
        hashing.mark = mark;
        Ok(())
    }
}

impl Write for Eager<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Write for Syncing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.unsynced += length;
        if self.unsynced >= STRIDE_BYTES {
            self.unsynced = 0;
            let _ = self.syncs.try_send(());
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
