//! How a worker comes by the login, the restrictions and the instructions of the user's own agent.

use super::{Fork, HookUse, Inherited, travel::Restrictions};
use cwctl_protocol::{
    Error, ErrorKind, Result, input,
    status::{Login, Warning, WarningKind},
};
use serde_json::Value;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// The files and folders in which a project sets up Codex and Pi, from any of its folders. Both look
/// for them where they run, so a worktree gets copies of those that Git does not track.
pub const PROJECT_SETTINGS: [(&str, &[&str]); 3] = [
    (".codex", &["config.toml", "hooks.json", "hooks", "rules"]),
    (".pi", &super::pi::NEEDS_TRUST),
    (".selesai", &super::pi::NEEDS_TRUST),
];

pub trait Inherit {
    /// The arguments and the input that make the CLI say how a worker would be set up. None if that
    /// is known without it.
    fn setup_query(&self, fork: &Fork) -> Option<(Vec<OsString>, Vec<u8>)>;
    /// None until the output holds the answer.
    fn read_setup(&self, fork: &Fork, output: &[u8]) -> Option<Setup>;
    /// The kind of login that a worker must have, given the one that the parent's session records.
    fn login_to_keep(&self, _: &Fork, recorded: Option<Login>) -> Result<Option<Login>> {
        Ok(recorded)
    }
    /// The login of a worker whose agent does not report it.
    fn assumed_login(&self, _: &Fork) -> Option<Login> {
        None
    }
    /// How to give workers a login that they lack.
    fn login_hint(&self, fork: &Fork) -> String;
    /// Refuses a setting of the user's that would not hold for this worker.
    fn require_settings_kept(&self, _: &Fork) -> Result<()> {
        Ok(())
    }
    /// The files of the user's checkout that can restrict the agent, and that it reads from its worktree.
    fn restricting_files(&self, _: &Fork) -> Vec<PathBuf> {
        Vec::new()
    }
    /// What restricts the agent of this machine, beyond the project's own files.
    fn restrictions(&self, fork: &Fork) -> Restrictions;
    /// For a worker that has brought restrictions: a guard that could not run on this machine.
    fn missing_guard(&self, _: &Fork) -> Option<String> {
        None
    }
    /// The files of instructions that the user's own agent loads, and that one in a worktree may not.
    fn instruction_files(&self, fork: &Fork) -> Vec<PathBuf>;
}

/// What an agent says of itself before any worker starts.
#[derive(Default)]
pub struct Setup {
    pub login: LoginState,
    pub hooks: HookUse,
}

#[derive(Clone, Copy, Default)]
pub enum LoginState {
    /// The agent does not say, or its provider needs no login.
    #[default]
    Unknown,
    Missing,
    Has(Login),
}

impl Inherited {
    /// Refuses a login that is missing, or is not the parent's. `hint` says how to supply one.
    pub fn require_login(&self, found: Option<Login>, hint: &str) -> Result<()> {
        let (problem, hint) = match (found, self.login) {
            (None, None) => ("the worker would not be logged in".to_owned(), hint.to_owned()),
            (None, Some(wanted)) => (
                format!("the login that the worker is to have ({wanted}) does not reach it"),
                format!(
                    "{hint} The kind is the parent's, unless `workers.login` in {} names another.",
                    self.settings_file.display()
                ),
            ),
            (Some(found), Some(wanted)) if found != wanted => (
                format!(
                    "the worker would be billed by another kind of login ({found}) than it is to have ({wanted})"
                ),
                format!(
                    "{hint} To use this one, put `workers.login = \"{found}\"` at the top of {}.",
                    self.settings_file.display()
                ),
            ),
            (Some(_), _) => return Ok(()),
        };
        Err(Error::new(ErrorKind::LoginUnavailable, problem, hint))
    }

    /// For the granted servers that are not among the agent's.
    pub(super) fn unknown_servers(&self, is_known: impl Fn(&str) -> bool) -> Option<Warning> {
        let unknown: Vec<&str> =
            self.mcp_servers.iter().map(|name| &**name).filter(|name| !is_known(name)).collect();
        let message = format!(
            "the worker goes without MCP servers that it is granted, since its agent has none of these names: {}",
            unknown.join(", ")
        );
        (!unknown.is_empty()).then(|| Warning::new(WarningKind::McpServerUnknown, message))
    }
}

/// One of an agent's own files of settings. Null if it is absent or malformed, which the agent reports.
pub(super) fn read_json(file: &Path) -> Value {
    let read = || serde_json::from_str(&input::decode(&std::fs::read(file).ok()?).ok()?).ok();
    read().unwrap_or_default()
}

/// In each of `folders`, outermost first, the first of `names` that is there.
pub(super) fn first_in_each<'a>(
    folders: impl Iterator<Item = &'a Path>,
    names: &[&str],
) -> Vec<PathBuf> {
    let first =
        |folder: &Path| names.iter().map(|name| folder.join(name)).find(|name| name.is_file());
    let mut files: Vec<PathBuf> = folders.filter_map(first).collect();
    files.sort_by_key(|file| file.components().count());
    files
}
