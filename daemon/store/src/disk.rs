//! The little that the store needs of a file system.

use cwctl_system::{faults::crash_point, files};
use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

/// Nothing is promised to survive a power cut until it is synced: a file's content by
/// [`DiskFile::sync`], and its name by [`Disk::sync_folder`].
pub trait Disk: Send + Sync {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// For writing. The file is made if it is missing.
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Succeeds if it is there already.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
}

pub trait DiskFile: Send {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Whether it has lost its name, so that nothing written to it would ever be read.
    fn is_deleted(&self) -> bool;
}

/// Gives a file its content, whole or not at all. It is durable once its folder is synced too.
pub(crate) fn replace(
    disk: &dyn Disk,
    path: &Path,
    content: &[u8],
) -> io::Result<Box<dyn DiskFile>> {
    let temporary = path.with_added_extension("tmp");
    let write = || {
        let file = disk.open(&temporary)?;
        file.truncate(0)?;
        file.write_at(0, content)?;
        file.sync()?;
        disk.rename(&temporary, path)?;
        Ok(file)
    };
    write().inspect_err(|_| drop(disk.remove(&temporary)))
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(fs::read_dir(folder)?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(files::private().write(true).create(true).truncate(false).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).inspect(|()| crash_point())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        files::private_folders().create(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all().inspect(|()| crash_point())
    }
}

impl DiskFile for File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        files::sync_file(self)
    }

    fn is_deleted(&self) -> bool {
        self.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}
