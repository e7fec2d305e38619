//! Remembers what Git has said of things that cannot change, such as the difference between two trees.
//!
//! The answers lie in a run's store, so that its keeper, the daemon and its chores each spare the
//! process, and so that they go with the objects which they speak of.

use super::Git;
use cwctl_protocol::Result;
use cwctl_system::{digest, files};
use std::{fs, io::Write, path::PathBuf};

const LONGEST_BYTES: usize = 1 << 20;
/// Ends each answer. They are not synced, so a power cut may leave one empty.
const END: &[u8] = b"\0whole";

impl Git {
    fn memo_file(&self, question: &[u8]) -> Option<PathBuf> {
        Some(self.store()?.join("answers").join(digest::of(question).as_str()))
    }

    pub(super) fn recall(&self, question: &[u8]) -> Option<Vec<u8>> {
        Some(fs::read(self.memo_file(question)?).ok()?.strip_suffix(END)?.to_vec())
    }

    /// If this fails, Git is asked again.
    pub(super) fn remember(&self, question: &[u8], answer: &[u8]) {
        let Some(file) = self.memo_file(question).filter(|_| answer.len() <= LONGEST_BYTES) else {
            return;
        };
        let _ = files::create_dirs(file.parent().unwrap_or(&file));
        let created = files::private().write(true).create_new(true).open(file);
        let _ = created.and_then(|mut file| file.write_all(&[answer, END].concat()));
    }

    /// `question` must hold all that the answer depends on.
    pub fn remembering(
        &self,
        question: &[u8],
        ask: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        match self.recall(question) {
            Some(answer) => Ok(answer),
            None => ask().inspect(|answer| self.remember(question, answer)),
        }
    }
}
