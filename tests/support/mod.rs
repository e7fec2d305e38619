pub mod agents;
mod background;
pub mod browser;
pub mod cluster;
mod command;
pub mod far;
mod gate;
mod git;
pub mod github;
mod model;
pub mod pi;
mod plan;
pub mod process;
pub mod session;
mod socket;
mod sweep;
mod terminal;
mod world;

pub use command::{Cmd, Outcome, Running};
pub use gate::Gate;
pub use serde_json::{Value, json};
pub use session::Session;
pub use socket::Socket;
pub use sweep::{sample, sweep};
pub use world::{CWCTL, CWCTLD, World};

use sha2::Digest;
use std::{fs, path::Path, sync::mpsc, time::Duration};

/// No test waits this long unless it is failing.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Turns a hang into a failure.
#[track_caller]
pub fn patiently<T: Send + 'static>(what: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = mpsc::channel();
    std::thread::spawn(move || done.send(work()));
    match result.recv_timeout(PATIENCE) {
        Ok(result) => result,
        Err(cause) => panic!("{what}: {cause}"),
    }
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let bytes = fs::read(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

/// One of this machine's programs.
#[track_caller]
pub fn on_path(name: &str) -> std::path::PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path)
        .map(|it| it.join(name))
        .find(|it| it.is_file())
        .unwrap_or_else(|| panic!("no {name}"))
}

pub fn sha256(path: impl AsRef<Path>) -> String {
    sha2::Sha256::digest(fs::read(path).unwrap()).iter().map(|it| format!("{it:02x}")).collect()
}

/// Every file and folder below `folder`, sorted.
pub fn tree(folder: &Path) -> Vec<std::path::PathBuf> {
    assert!(folder.is_dir(), "{} is no folder", folder.display());
    tree_if_there(folder)
}

/// A daemon may be clearing a folder away while it is listed.
fn tree_if_there(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Vec::new(),
        entries => entries.unwrap(),
    };
    let mut found = Vec::new();
    for entry in entries.flatten() {
        // The kernel keeps a folder for a reader's overlay that only root can enter.
        if entry.file_type().unwrap().is_dir() && !entry.path().ends_with("work/work") {
            found.extend(tree_if_there(&entry.path()));
        }
        found.push(entry.path());
    }
    found.sort();
    found
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "`{part}` is in:\n{text}");
}

pub trait Json {
    fn str(&self, pointer: &str) -> &str;
    fn id(&self) -> &str;
    fn path(&self, pointer: &str) -> &Path;
    /// One field of each item of an array.
    fn each(&self, array: &str, field: &str) -> Vec<Value>;
    /// A status's state, with its failure's kind if it has one.
    fn ending(&self) -> String;
    /// The message of a status's warning of this kind.
    fn warning(&self, kind: &str) -> &str;
}

impl Json for Value {
    #[track_caller]
    fn str(&self, pointer: &str) -> &str {
        match self.pointer(pointer).and_then(Value::as_str) {
            Some(text) => text,
            None => panic!("no string at {pointer} in {self:#}"),
        }
    }

    #[track_caller]
    fn id(&self) -> &str {
        self.str("/id")
    }

    #[track_caller]
    fn path(&self, pointer: &str) -> &Path {
        Path::new(self.str(pointer))
    }

    fn each(&self, array: &str, field: &str) -> Vec<Value> {
        let items = self[array].as_array().unwrap_or_else(|| panic!("no {array} in {self:#}"));
        items.iter().map(|item| item[field].clone()).collect()
    }

    #[track_caller]
    fn warning(&self, kind: &str) -> &str {
        match self["warnings"].as_array().unwrap().iter().find(|it| it["kind"] == kind) {
            Some(warning) => warning.str("/message"),
            None => panic!("no warning {kind} in {self:#}"),
        }
    }

    fn ending(&self) -> String {
        match self["failure"]["kind"].as_str() {
            Some(kind) => format!("{} {kind}", self.str("/state")),
            None => self.str("/state").to_owned(),
        }
    }
}

/// A line of the journal that a test has edited, made whole again.
pub fn with_new_checksum(line: &str) -> String {
    let (body, _) = line.rsplit_once(",\"crc\":").unwrap();
    format!("{body},\"crc\":\"{:08x}\"}}\n", crc32fast::hash(body.as_bytes()))
}
