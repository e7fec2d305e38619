//! Where `tracing` goes.

use crate::files;
use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Mutex,
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt::MakeWriter, prelude::*};

const LOG_BYTES: u64 = 4 << 20;

pub fn to_stderr() {
    install(io::stderr);
}

/// For a process whose stderr is the user's terminal.
pub fn to_file(file: File) {
    install(file);
}

/// Stderr goes there too, so that a panic leaves its message.
pub fn to_rotated_file(path: PathBuf) {
    install(Mutex::new(RotatedLog { path, file: None }));
}

fn install(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let level = std::env::var("CWCTL_LOG").ok().and_then(|level| level.parse().ok());
    // Only our own messages: jsonrpsee's would quote requests, with their environments.
    let filter = Targets::new().with_target("cwctl_", level.unwrap_or(LevelFilter::INFO));
    let format = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(format.with_writer(writer)).with(filter).init();
}

/// A log, and the one before it as `NAME.1`.
struct RotatedLog {
    path: PathBuf,
    file: Option<File>,
}

impl Write for RotatedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let file = match self.file.take() {
            Some(file) if file.metadata()?.len() < LOG_BYTES => file,
            full => {
                if full.is_some() {
                    let _ = fs::rename(&self.path, self.path.with_added_extension("1"));
                }
                let file = files::private().append(true).create(true).open(&self.path)?;
                nix::unistd::dup2_stderr(&file)?;
                file
            }
        };
        self.file.insert(file).write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
