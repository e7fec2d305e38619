//! A large file that another thread hashes and writes, and that goes to the disk meanwhile, so that
//! its sync finds little left to do.

use super::{
    digest::{CHUNK_BYTES, Hashing, Mark},
    threads::result_of,
};
use cwctl_protocol::Sha256;
use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    mem,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
};

/// A sync is begun after so many chunks.
const CHUNKS_FOR_A_SYNC: usize = 32;

pub struct Eager {
    chunk: Vec<u8>,
    orders: SyncSender<Order>,
}

enum Order {
    /// With the file's hash at the chunk's end, if that is known already.
    Append(Vec<u8>, Option<Mark>),
    KeepUpTo(u64, SyncSender<u64>),
}

/// The caller syncs the file afterwards. The outer error is from a write, or from one of the syncs
/// meanwhile, which the system reports only once.
pub fn write<T>(file: &File, fill: impl FnOnce(&mut Eager) -> T) -> io::Result<(T, Sha256)> {
    let ((orders, ordered), (syncs, wanted)) = (mpsc::sync_channel(4), mpsc::sync_channel(1));
    thread::scope(|scope| {
        let syncing = scope.spawn(move || wanted.iter().try_for_each(|()| file.sync_data()));
        let writing = scope.spawn(move || carry_out(ordered, file, syncs));
        let mut out = Eager { chunk: Vec::new(), orders };
        let (filled, flushed) = (fill(&mut out), out.flush());
        drop(out);
        let digest = result_of(writing)?;
        result_of(syncing)?;
        flushed.map(|()| (filled, digest))
    })
}

fn carry_out(orders: Receiver<Order>, file: &File, syncs: SyncSender<()>) -> io::Result<Sha256> {
    let (mut out, mut marks) = (Hashing::new(file), Vec::<Mark>::new());
    for order in orders {
        match order {
            Order::Append(chunk, known) => {
                match known {
                    Some(mark) => out.inner.write_all(&chunk).map(|()| out.mark = mark)?,
                    None => out.write_all(&chunk)?,
                }
                marks.push(out.mark.clone());
                if marks.len() % CHUNKS_FOR_A_SYNC == 0 {
                    let _ = syncs.try_send(());
                }
            }
            Order::KeepUpTo(bytes, kept) => {
                marks.retain(|mark| mark.bytes <= bytes);
                out.mark = marks.last().cloned().unwrap_or_default();
                file.set_len(out.mark.bytes)?;
                out.inner.seek(SeekFrom::Start(out.mark.bytes))?;
                let _ = kept.send(out.mark.bytes);
            }
        }
    }
    Ok(out.digest())
}

impl Eager {
    /// For bytes that the caller has hashed. `mark` is the whole file's hash at their end.
    pub fn write_hashed(&mut self, bytes: &[u8], mark: Mark) -> io::Result<()> {
        self.flush()?;
        self.order(Order::Append(bytes.to_vec(), Some(mark)))
    }

    /// Takes back what was written beyond `bytes`, and up to a chunk more. Returns the length that is left.
    pub fn keep_up_to(&mut self, bytes: u64) -> io::Result<u64> {
        let (answer, kept) = mpsc::sync_channel(1);
        self.flush()?;
        self.order(Order::KeepUpTo(bytes, answer))?;
        kept.recv().map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// It fails only after a write has, and [`write`] returns the cause of that.
    fn order(&self, order: Order) -> io::Result<()> {
        self.orders.send(order).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Eager {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        let chunk = mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES));
        self.order(Order::Append(chunk, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest;

    #[test]
    fn what_is_taken_back_is_in_neither_the_file_nor_its_hash() {
        let bytes = Vec::from_iter((0..3 * CHUNK_BYTES).map(|at| (at % 251) as u8));
        for right in [0, 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 7, 3 * CHUNK_BYTES] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let ((), digest) = write(file.as_file(), |out| {
                out.write_all(&[&bytes[..right], b"wrong"].concat()).unwrap();
                let kept = out.keep_up_to(right as u64).unwrap() as usize;
                assert_eq!(kept, right - right % CHUNK_BYTES);
                out.write_all(&bytes[kept..]).unwrap();
            })
            .unwrap();
            assert!(std::fs::read(file.path()).unwrap() == bytes, "{right} bytes were right");
            assert_eq!(digest, digest::of(&bytes));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_full_disk_is_reported_as_that() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let written = write(&full, |out| out.write_all(&vec![0; 20 * CHUNK_BYTES]));
        assert_eq!(written.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
