//! Codex. A worker is its `app-server`, since only that takes follow-ups and says what would answer.

mod command;
mod config;
mod errors;
mod history;
mod hooks;
mod inherit;
mod requests;
mod resumption;
mod sandbox;
mod saved;
mod server;
mod session;
mod store;
mod travel;
mod turn;
mod walk;

use super::{Dialogue, Driver, Fork, Sessions, cli::Cli, json::Object, store_files::Store};
use crate::History;
use cwctl_protocol::{
    Environment, Result,
    session::Model,
    status::{Selection, Warning, WarningKind},
};
use cwctl_system::process::{self, Entry};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const THREAD_VARIABLE: &str = "CODEX_THREAD_ID";

pub struct Codex;

impl Sessions for Codex {
    fn recognises(&self, line: &Object) -> bool {
        line.kind() == "session_meta"
    }

    fn calling_session_id(&self, env: &Environment) -> Option<String> {
        Some(env.get(THREAD_VARIABLE)?.to_string_lossy().into_owned())
    }

    fn is_calling_process(&self, ancestor: &Entry, caller: &Environment) -> bool {
        let is_tool = |env: Environment| env.get(THREAD_VARIABLE) == caller.get(THREAD_VARIABLE);
        ancestor.name == "codex" && !process::environment(ancestor.pid).is_some_and(is_tool)
    }

    fn session_by_id(&self, env: &Environment, _: &Path, id: &str) -> Option<PathBuf> {
        store::by_id(&store::home(env)?, id)
    }

    fn sessions_in(&self, env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf> {
        store::home(env).map(|home| store::sessions_in(&home, folder, limit)).unwrap_or_default()
    }
}

impl History for Codex {}

impl Driver for Codex {
    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn names(&self) -> &'static [&'static str] {
        &["codex"]
    }

    fn flags(&self) -> (&'static str, &'static str) {
        ("app-server resume delete migrate-rollouts --config", command::NO_DAEMON)
    }

    fn catalog_query(&self, _: &Cli) -> (Vec<OsString>, Vec<u8>) {
        (command::server(false), super::json_lines(&command::greeting(None)))
    }

    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>> {
        command::read_catalog(output)
    }

    fn names_provider(&self, env: &Environment, prefix: &str, _: &str) -> bool {
        config::is_provider(env, prefix)
    }

    fn reports_cost(&self) -> bool {
        false
    }

    fn check_selection(&self, selection: &Selection) -> Result<()> {
        super::check_level(selection, &command::LEVELS)
    }

    fn is_identity(&self, variable: &str) -> bool {
        [THREAD_VARIABLE, "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID"].contains(&variable)
            || variable.starts_with("CODEX_SANDBOX")
    }

    fn fork_arguments(&self, fork: &Fork) -> Vec<OsString> {
        let has_plugins = config::layers(fork).iter().any(|layer| layer["plugins"].is_object());
        [command::server(has_plugins), config::trust_arguments(fork)].concat()
    }

    fn has_own_sandbox(&self, fork: &Fork) -> bool {
        sandbox::is_on(fork)
    }

    fn state_dirs(&self, env: &Environment, _: &Cli, _: &Path) -> Vec<PathBuf> {
        Vec::from_iter(store::home(env))
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }

    fn caveats(&self, fork: &Fork) -> Vec<Warning> {
        let model = "Codex shows the model and the level that it asked for, and any substitution that its provider admits, but not what was served";
        let tools = "Codex cannot be held to a role's list of tools; only its sandbox limits it";
        let tools = fork.has_own_tools.then(|| Warning::new(WarningKind::ToolsUnverified, tools));
        [Warning::new(WarningKind::ModelUnverified, model)].into_iter().chain(tools).collect()
    }

    fn dialogue(&self, fork: &Fork) -> Box<dyn Dialogue> {
        Box::new(server::Server::new(fork))
    }

    /// Each `turn/diff/updated` repeats the whole diff.
    fn is_chatter(&self, line_start: &[u8]) -> bool {
        let rest = line_start.strip_prefix(br#"{"method":""#).unwrap_or_default();
        let method = &rest[..memchr::memchr(b'"', rest).unwrap_or(0)];
        method.ends_with(b"elta") || method == b"turn/diff/updated"
    }

    fn warning_in<'a>(&self, _: &'a str) -> Option<&'a str> {
        None
    }

    fn attach_arguments(
        &self,
        cli: &Cli,
        env: &Environment,
        saved: &Path,
        selection: &Selection,
    ) -> Vec<OsString> {
        command::attach(cli, saved, selection, &sandbox::users_own(env))
    }
}
