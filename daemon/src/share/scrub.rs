//! Keeps the host's paths and commands from guests, who can use neither. A diff is left exact.

use super::{room::Room, subject::Shown};
use crate::daemon::Daemon;
use cwctl_protocol::{Error, status::Status};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use std::{path::Path, sync::LazyLock};

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(cwctl|git) [a-z]|[ `(]--[a-z]").expect("the pattern is fixed")
});

/// Shortens the host's folders: the project's to `.`, and the home folder to `~`.
#[derive(Default)]
pub struct Scrubber {
    /// The longest first.
    folders: Vec<(String, &'static str)>,
    pattern: Option<Regex>,
}

impl Scrubber {
    /// `status` is that of the run on the page.
    pub fn update(&mut self, daemon: &Daemon, room: &Room, shown: &Shown, status: Option<&Status>) {
        let mut folders = Vec::new();
        let mut add = |folder: &Path, short| {
            folders.extend(folder.parent().map(|_| (folder.to_string_lossy().into_owned(), short)));
        };
        if let Some(status) = status {
            add(&status.run_dir, "[run]");
            add(status.checkout.as_ref().map_or(&status.cwd, |checkout| &checkout.path), ".");
            if let Some(worktree) = &status.worktree {
                add(&worktree.path, ".");
                add(&worktree.parent, ".");
            }
        }
        shown.folder().into_iter().for_each(|folder| add(folder, "."));
        add(daemon.root.path(), "[cwctl]");
        room.env.get("HOME").into_iter().for_each(|home| add(home.as_ref(), "~"));
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        if folders != self.folders {
            let each = Vec::from_iter(folders.iter().map(|(folder, _)| regex::escape(folder)));
            // A short one, such as `/app`, may also end a longer path or begin a longer name.
            let pattern = format!(r"(\x1b\[[0-9;]*m|(?-u:\B))({})([^\w-]|$)", each.join("|"));
            *self = Self { pattern: Regex::new(&pattern).ok(), folders };
        }
    }

    pub fn text(&self, text: &str) -> String {
        let Some(pattern) = &self.pattern else { return text.to_owned() };
        let shorten = |found: &Captures| {
            let short = self.folders.iter().find(|(folder, _)| *folder == found[2]);
            format!("{}{}{}", &found[1], short.map_or("", |(_, short)| short), &found[3])
        };
        pattern.replace_all(text, shorten).into_owned()
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.value(field)),
            _ => {}
        }
    }

    pub fn error(&self, error: Error) -> Error {
        Error::new(error.kind, self.text(&error.message), self.text(&error.hint))
    }
}

/// One of cwctl's own messages, less each later clause that names a command or an option.
pub fn without_commands(message: &str) -> String {
    let mut clauses = message.split("; ");
    let first = clauses.next().into_iter();
    Vec::from_iter(first.chain(clauses.filter(|clause| !COMMAND.is_match(clause)))).join("; ")
}

pub fn refusal(error: &Error) -> Value {
    let hint = if COMMAND.is_match(&error.hint) {
        "The host can see to that in a terminal."
    } else {
        &error.hint
    };
    json!({"error": {"kind": error.kind, "message": without_commands(&error.message), "hint": hint}})
}
