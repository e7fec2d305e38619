//! A checkout's Git configuration, as the user's own `git` reads it.

use super::{Git, git::SETTINGS, records};
use cwctl_protocol::Result;
use std::sync::OnceLock;

#[derive(Clone)]
pub struct Entry {
    /// It comes from the repository's own files, and not from the user's or the system's.
    pub is_local: bool,
    /// The section and the name are in lower case.
    pub key: String,
    /// None for a name that stands alone, which means true.
    pub value: Option<String>,
}

#[derive(Clone)]
pub struct Config(pub Vec<Entry>);

impl Config {
    pub fn read(git: &Git) -> Result<Self> {
        let kept = git.kept_config.as_deref();
        if let Some(config) = kept.and_then(OnceLock::get) {
            return Ok(config.clone());
        }
        let listing = git.call("config --list --show-scope -z").bytes()?;
        let (mut fields, mut entries) = (records(&listing), Vec::new());
        while let Some((scope, entry)) = fields.next().zip(fields.next()) {
            let entry = String::from_utf8_lossy(entry);
            let is_cwctls = scope == b"command"
                && SETTINGS
                    .iter()
                    .any(|setting| setting.eq_ignore_ascii_case(&entry.replace('\n', "=")));
            let (key, value) = match entry.split_once('\n') {
                Some((key, value)) => (key.to_owned(), Some(value.to_owned())),
                None => (entry.to_string(), None),
            };
            let is_local = scope == b"local" || scope == b"worktree";
            entries.extend((!is_cwctls).then_some(Entry { is_local, key, value }));
        }
        let config = Self(entries);
        if let Some(kept) = kept {
            kept.get_or_init(|| config.clone());
        }
        Ok(config)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let entry = self.0.iter().rev().find(|entry| entry.key == key)?;
        Some(entry.value.as_deref().unwrap_or("true"))
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_true)
    }
}

pub fn is_true(value: &str) -> bool {
    !["false", "no", "off", "0", ""].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// One setting as a config file has it.
pub fn file_entry(key: &str, value: Option<&str>) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (group, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match group.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => group.to_owned(),
    };
    let value = value.map(|value| format!(" = {}", quoted(value))).unwrap_or_default();
    format!("[{header}]\n\t{name}{value}\n")
}
