//! A disk in memory. A power cut keeps any part of what was not synced, and loses the rest.

use cwctl_store::{Disk, DiskFile};
use fastrand::Rng;
use std::{
    collections::BTreeMap,
    io, mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

/// Which syncs have any effect.
#[derive(Clone, Copy)]
pub struct Syncs {
    pub files: bool,
    pub folders: bool,
}

impl Syncs {
    pub const ALL: Self = Self { files: true, folders: true };
}

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<Contents>>);

pub struct Contents {
    rng: Rng,
    syncs: Syncs,
    files: Vec<File>,
    folders: BTreeMap<PathBuf, Folder>,
    /// After so many more changes the daemon dies, and so every later one fails.
    pub changes_until_death: Option<u32>,
    /// One change in so many fails by itself, as on a full disk.
    pub failure_odds: Option<u32>,
    /// How many changes have failed.
    pub failures: u32,
}

#[derive(Default)]
struct File {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Write>,
}

enum Write {
    Bytes(usize, Vec<u8>),
    Length(usize),
}

#[derive(Default)]
struct Folder {
    visible: Names,
    durable: Names,
    /// Each takes one name away, gives one, or does both at once.
    unsynced: Vec<Renaming>,
}

type Names = BTreeMap<String, Target>;

struct Renaming {
    removed: Option<String>,
    added: Option<(String, Target)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    File(usize),
    Folder,
}

impl Write {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Length(length) => content.resize(*length, 0),
            Self::Bytes(offset, bytes) => {
                content.resize(content.len().max(offset + bytes.len()), 0);
                content[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Renaming {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        names.extend(self.added.clone());
    }
}

const SECTOR_BYTES: usize = 512;

impl File {
    fn write(&mut self, write: Write) {
        write.apply(&mut self.visible);
        self.unsynced.push(write);
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        for write in self.unsynced.drain(..) {
            match (write, rng.u8(..5)) {
                (_, 0 | 1) => {}
                (Write::Bytes(offset, mut bytes), 2) => {
                    bytes.truncate(rng.usize(..=bytes.len()));
                    Write::Bytes(offset, bytes).apply(&mut self.durable);
                }
                // The file has its new length, but only some of the sectors.
                (Write::Bytes(offset, bytes), 3) => {
                    Write::Bytes(offset + bytes.len(), Vec::new()).apply(&mut self.durable);
                    for (place, sector) in
                        bytes.chunks(SECTOR_BYTES).enumerate().filter(|_| rng.bool())
                    {
                        Write::Bytes(offset + place * SECTOR_BYTES, sector.to_vec())
                            .apply(&mut self.durable);
                    }
                }
                (whole, _) => whole.apply(&mut self.durable),
            }
        }
        self.visible.clone_from(&self.durable);
    }
}

fn parts_of(path: &Path) -> (&Path, String) {
    (path.parent().unwrap(), path.file_name().unwrap().to_str().unwrap().to_owned())
}

impl Contents {
    pub fn is_dead(&self) -> bool {
        self.changes_until_death == Some(0)
    }

    fn allow_change(&mut self) -> io::Result<()> {
        self.changes_until_death = self.changes_until_death.map(|left| left.saturating_sub(1));
        if self.is_dead() || self.failure_odds.is_some_and(|odds| self.rng.u32(..odds) == 0) {
            self.failures += 1;
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn file_at(&self, path: &Path) -> io::Result<usize> {
        let (folder, name) = parts_of(path);
        match self.folders.get(folder).and_then(|folder| folder.visible.get(&name)) {
            Some(Target::File(number)) => Ok(*number),
            Some(Target::Folder) | None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn rename_in(&mut self, folder: &Path, renaming: Renaming) -> io::Result<()> {
        let folder = self.folders.get_mut(folder).ok_or(io::ErrorKind::NotFound)?;
        renaming.apply(&mut folder.visible);
        folder.unsynced.push(renaming);
        Ok(())
    }

    fn create_folder(&mut self, path: &Path) {
        if !self.folders.contains_key(path) {
            let (parent, name) = parts_of(path);
            self.create_folder(parent);
            self.rename_in(parent, Renaming { removed: None, added: Some((name, Target::Folder)) })
                .unwrap();
            self.folders.insert(path.to_owned(), Folder::default());
        }
    }

    fn create_file(&mut self, path: &Path) -> io::Result<usize> {
        let ((folder, name), number) = (parts_of(path), self.files.len());
        self.rename_in(
            folder,
            Renaming { removed: None, added: Some((name, Target::File(number))) },
        )?;
        self.files.push(File::default());
        Ok(number)
    }

    pub fn lose_power(&mut self) {
        for file in self.files.iter_mut().filter(|file| !file.unsynced.is_empty()) {
            file.lose_power(&mut self.rng);
        }
        // A parent sorts before its children.
        for (path, mut folder) in mem::take(&mut self.folders) {
            for renaming in folder.unsynced.drain(..).filter(|_| self.rng.bool()) {
                renaming.apply(&mut folder.durable);
            }
            folder.visible.clone_from(&folder.durable);
            let has_name = path.parent().is_none_or(|parent| {
                self.folders
                    .get(parent)
                    .is_some_and(|parent| parent.durable.contains_key(&parts_of(&path).1))
            });
            if has_name {
                self.folders.insert(path, folder);
            }
        }
    }

    /// Puts a file there durably, or takes it away, as something other than the store would.
    pub fn overwrite(&mut self, path: &Path, content: Option<&[u8]>) {
        let (folder, name) = parts_of(path);
        self.create_durable_folder(folder);
        let added = content.map(|content| {
            self.files.push(File {
                visible: content.to_vec(),
                durable: content.to_vec(),
                unsynced: Vec::new(),
            });
            (name.clone(), Target::File(self.files.len() - 1))
        });
        self.rename_in(folder, Renaming { removed: Some(name), added }).unwrap();
        self.sync_folder(folder);
    }

    pub fn create_durable_folder(&mut self, path: &Path) {
        self.create_folder(path);
        path.ancestors().for_each(|folder| self.sync_folder(folder));
    }

    fn sync_folder(&mut self, path: &Path) {
        let folder = self.folders.get_mut(path).unwrap();
        for renaming in folder.unsynced.drain(..) {
            renaming.apply(&mut folder.durable);
        }
    }
}

impl SimulatedDisk {
    pub fn new(rng: Rng, syncs: Syncs) -> Self {
        let folders = BTreeMap::from([("/".into(), Folder::default())]);
        let contents = Contents {
            rng,
            syncs,
            files: Vec::new(),
            folders,
            changes_until_death: None,
            failure_odds: None,
            failures: 0,
        };
        Self(Arc::new(Mutex::new(contents)))
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    fn for_change(&self) -> io::Result<MutexGuard<'_, Contents>> {
        let mut contents = self.contents();
        contents.allow_change().map(|()| contents)
    }
}

impl Disk for SimulatedDisk {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let contents = self.contents();
        Ok(contents.files[contents.file_at(path)?].visible.clone())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self
            .contents()
            .folders
            .get(folder)
            .ok_or(io::ErrorKind::NotFound)?
            .visible
            .keys()
            .cloned()
            .collect())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut contents = self.for_change()?;
        let number = contents.file_at(path).or_else(|_| contents.create_file(path))?;
        Ok(Box::new(OpenFile { disk: self.clone(), number }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut contents = self.for_change()?;
        let ((folder, old), file) = (parts_of(from), Target::File(contents.file_at(from)?));
        contents
            .rename_in(folder, Renaming { removed: Some(old), added: Some((parts_of(to).1, file)) })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = parts_of(path);
        self.for_change()?.rename_in(folder, Renaming { removed: Some(name), added: None })
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.for_change()?.create_folder(path);
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let mut contents = self.for_change()?;
        if contents.syncs.folders {
            contents.sync_folder(path);
        }
        Ok(())
    }
}

struct OpenFile {
    disk: SimulatedDisk,
    number: usize,
}

impl DiskFile for OpenFile {
    /// A write that fails may have written some of its bytes.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.disk.contents();
        let was_dead = contents.is_dead();
        let allowed = contents.allow_change();
        let length = if allowed.is_ok() { bytes.len() } else { contents.rng.usize(..=bytes.len()) };
        if !was_dead {
            contents.files[self.number]
                .write(Write::Bytes(offset as usize, bytes[..length].to_vec()));
        }
        allowed
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.disk.for_change()?.files[self.number].write(Write::Length(length as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut contents = self.disk.for_change()?;
        if contents.syncs.files {
            let File { durable, unsynced, .. } = &mut contents.files[self.number];
            unsynced.drain(..).for_each(|write| write.apply(durable));
        }
        Ok(())
    }

    fn is_deleted(&self) -> bool {
        false
    }
}
