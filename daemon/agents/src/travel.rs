//! How the restrictions on the user's own agent come to bind a worker on another machine.
//!
//! Rules and guard scripts travel with the run. What the agent can load only from its own settings
//! must be the same on both machines, or the start is refused.

use crate::{Driver, Fork};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256};
use cwctl_system::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// In travelling settings, these stand for folders whose paths differ on the other machine.
const CHECKOUT_MARK: &str = "<cwctl:checkout>";
const HOME_MARK: &str = "<cwctl:home>";
pub(super) const FILES_MARK: &str = "<cwctl:files>";

/// The restrictions that a worker has brought from the user's own machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Restrictions {
    /// The user's checkout on their own machine, which the conversation speaks of.
    pub checkout: PathBuf,
    /// Whether the user trusts the project's own settings.
    pub is_trusted: bool,
    /// In the agent's own format.
    pub settings: Value,
    /// The digests of the hooks that the user has trusted.
    pub trusted_hooks: Vec<String>,
    pub required: Vec<Requirement>,
    /// The guards' files. Each has its path on the user's machine, and its name within `folder`.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// Where those files are on the worker's machine.
    pub folder: PathBuf,
}

/// A restriction that cannot travel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Requirement {
    /// For people.
    what: String,
    digest: Sha256,
}

impl Requirement {
    pub(super) fn new(what: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        Self { what: what.into(), digest: digest::of(content) }
    }
}

/// The restrictions on this machine's agent, in the form in which they travel.
pub fn depart(agent: &dyn Driver, fork: &Fork, folders: &Folders) -> Restrictions {
    let mut restrictions = agent.restrictions(fork);
    folders.mark(&mut restrictions.settings);
    restrictions.checkout = folders.checkout.to_owned();
    restrictions.files.sort();
    restrictions.files.dedup();
    restrictions
}

/// Refuses a worker whose machine lacks a restriction that could not travel.
pub fn require_met(agent: &dyn Driver, fork: &Fork, machine: &str) -> Result<()> {
    let Some(brought) = &fork.inherited.brought else { return Ok(()) };
    let own = agent.restrictions(fork).required;
    let is_met = |wanted: &&Requirement| own.iter().any(|found| found.digest == wanted.digest);
    match brought.required.iter().find(|wanted| !is_met(wanted)) {
        Some(lacking) => Err(not_kept(&lacking.what, machine)),
        None => Ok(()),
    }
}

/// Refuses a worker with a guard that could not be run on its machine.
pub fn require_guards_run(agent: &dyn Driver, fork: &Fork, machine: &str) -> Result<()> {
    agent.missing_guard(fork).map_or(Ok(()), |what| Err(not_kept(&what, machine)))
}

fn not_kept(what: &str, machine: &str) -> Error {
    Error::new(
        ErrorKind::SettingNotKept,
        format!("your agent is restricted by {what}, which {machine} lacks"),
        format!("Give {machine} the same, or run this with `--on local`."),
    )
}

/// The folders of one machine that settings may name.
pub struct Folders<'a> {
    pub checkout: &'a Path,
    pub home: Option<&'a Path>,
}

impl Folders<'_> {
    fn marks(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let marks = [(CHECKOUT_MARK, Some(self.checkout)), (HOME_MARK, self.home)];
        marks.into_iter().filter_map(|(mark, path)| Some((mark, path?.to_str()?)))
    }

    /// For settings that are about to leave.
    pub fn mark(&self, settings: &mut Value) {
        for (mark, path) in self.marks().filter(|(_, path)| *path != "/") {
            replace_in(settings, &format!("{path}/"), &format!("{mark}/"));
        }
    }

    /// For settings that have arrived. `files` is where the guards' files are.
    pub fn fill_in(&self, settings: &mut Value, files: &Path) {
        for (mark, path) in self.marks().chain(files.to_str().map(|files| (FILES_MARK, files))) {
            replace_in(settings, mark, path);
        }
    }
}

fn replace_in(settings: &mut Value, old: &str, new: &str) {
    match settings {
        Value::String(text) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in(item, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_in(field, old, new)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
