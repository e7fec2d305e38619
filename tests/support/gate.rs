//! A point in a worker's script at which it stays until the test lets it on.

use super::patiently;
use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

pub struct Gate(PathBuf);

/// A worker that stands at a gate.
pub struct Arrival(File);

impl Gate {
    pub fn new(folder: &Path) -> Self {
        let path = folder.join(format!("gate-{}", fastrand::u64(..)));
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        Self(path)
    }

    #[track_caller]
    pub fn arrival(&self) -> Arrival {
        let path = self.0.clone();
        Arrival(patiently("a worker at its gate", || {
            File::options().write(true).open(path).unwrap()
        }))
    }

    #[track_caller]
    pub fn open(&self) {
        self.arrival().release();
    }
}

impl Arrival {
    pub fn release(mut self) {
        self.0.write_all(b"\n").unwrap();
    }
}

/// The shell command that waits here.
impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "read -r _ <'{}'", self.0.display())
    }
}
