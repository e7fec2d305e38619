//! A large file that goes to the disk as it is written, so that its sync finds little left to do.

use std::{
    fs::File,
    io::{self, Write},
    sync::mpsc,
    thread,
};

const STRIDE_BYTES: usize = 8 << 20;

struct Eager<'a> {
    file: &'a File,
    unsynced: usize,
    syncs: mpsc::SyncSender<()>,
}

/// The caller syncs the file afterwards. The outer error is from one of the syncs meanwhile, which
/// the system reports only once.
pub fn write<T>(file: &File, fill: impl FnOnce(&mut dyn Write) -> T) -> io::Result<T> {
    let (syncs, wanted) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let syncing = scope.spawn(move || wanted.iter().try_for_each(|()| file.sync_data()));
        let filled = fill(&mut Eager { file, unsynced: 0, syncs });
        let synced = syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        synced.map(|()| filled)
    })
}

impl Write for Eager<'_> {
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
