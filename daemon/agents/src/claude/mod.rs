//! Claude Code.

mod command;
mod errors;
mod events;
mod hooks;
mod index;
mod inherit;
mod login;
mod mcp;
mod open_turn;
mod planning;
mod reply;
mod requests;
mod sandbox;
mod saved;
mod session;
mod settings;
mod store;
mod travel;
mod trust;

use super::{Dialogue, Driver, Fork, Sessions, cli::Cli, json::Object, store_files::Store};
use crate::History;
use cwctl_protocol::{
    Environment, Result,
    session::Model,
    status::{Selection, Warning},
};
use cwctl_system::process::{self, Entry};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub struct Claude;

impl Sessions for Claude {
    fn recognises(&self, line: &Object) -> bool {
        line.has("type") && line.has("sessionId")
    }

    fn calling_session_id(&self, env: &Environment) -> Option<String> {
        Some(env.get("CLAUDE_CODE_SESSION_ID")?.to_string_lossy().into_owned())
    }

    /// An MCP server keeps the variables of its start, through `/clear` and `/resume`.
    fn current_identity(&self, env: &Environment, caller: i32) -> Vec<(OsString, OsString)> {
        let Some(home) = self.calling_session_id(env).and(store::home(env)) else {
            return Vec::new();
        };
        let claude = process::lineage(caller)
            .find_map(|ancestor| Some((store::session_of_process(&home, ancestor.pid)?, ancestor)));
        match claude {
            Some((session, claude)) if !self.is_calling_process(&claude, env) => vec![
                ("CLAUDE_CODE_SESSION_ID".into(), session.into()),
                ("CLAUDE_PID".into(), claude.pid.to_string().into()),
            ],
            _ => Vec::new(),
        }
    }

    fn is_calling_process(&self, ancestor: &Entry, caller: &Environment) -> bool {
        caller.get("CLAUDE_PID").is_some_and(|pid| *pid == *ancestor.pid.to_string())
    }

    fn session_by_id(&self, env: &Environment, _: &Path, id: &str) -> Option<PathBuf> {
        store::by_id(&store::home(env)?, id)
    }

    fn sessions_in(&self, env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf> {
        store::home(env).map(|home| store::sessions_in(&home, folder, limit)).unwrap_or_default()
    }
}

impl History for Claude {}

impl Driver for Claude {
    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn names(&self) -> &'static [&'static str] {
        &["claude"]
    }

    fn flags(&self) -> (&'static str, &'static str) {
        (command::REQUIRED_FLAGS, "")
    }

    fn catalog_query(&self, _: &Cli) -> (Vec<OsString>, Vec<u8>) {
        (command::catalog(), super::json_lines(&[events::request("initialize")]))
    }

    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>> {
        command::read_catalog(output)
    }

    fn names_provider(&self, _: &Environment, prefix: &str, rest: &str) -> bool {
        command::names_provider(prefix, rest)
    }

    fn check_selection(&self, selection: &Selection) -> Result<()> {
        super::check_level(selection, &command::LEVELS)
    }

    fn is_identity(&self, variable: &str) -> bool {
        command::is_identity(variable)
    }

    fn fork_arguments(&self, fork: &Fork) -> Vec<OsString> {
        command::fork(fork)
    }

    fn has_own_sandbox(&self, fork: &Fork) -> bool {
        sandbox::is_on(fork)
    }

    fn require_tight_sandbox(&self, fork: &Fork) -> Result<()> {
        sandbox::require_no_way_around(fork)
    }

    fn variables(&self, fork: &Fork) -> Vec<(String, OsString)> {
        command::variables(fork)
    }

    fn files(&self, fork: &Fork) -> Vec<(PathBuf, String)> {
        let others = [mcp::config_file(fork), login::shell_file(fork)];
        hooks::mod_files(fork).into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// On macOS, a login that it refreshes and cannot save to the keychain is lost to the user too.
    fn state_dirs(&self, env: &Environment, _: &Cli, _: &Path) -> Vec<PathBuf> {
        let home = env.path("HOME").filter(|_| cfg!(target_os = "macos"));
        store::home(env)
            .into_iter()
            .chain(home.map(|home| home.join("Library/Keychains")))
            .collect()
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }

    fn caveats(&self, fork: &Fork) -> Vec<Warning> {
        let servers = mcp::granted(fork);
        let unknown = fork.inherited.unknown_servers(|name| servers.contains_key(name));
        [trust::warning(fork), hooks::caveat(fork), unknown].into_iter().flatten().collect()
    }

    fn dialogue(&self, fork: &Fork) -> Box<dyn Dialogue> {
        Box::new(events::Events::new(fork))
    }

    fn is_chatter(&self, line_start: &[u8]) -> bool {
        line_start.starts_with(br#"{"type":"stream_event","event":{"type":"content_block"#)
    }

    fn warning_in<'a>(&self, stderr: &'a str) -> Option<&'a str> {
        stderr.lines().find_map(|line| {
            let is_unknown = line.starts_with("[claude-code:unrecognized_model]");
            line.strip_prefix("Warning: ").or(is_unknown
                .then_some("Claude Code does not know this model, and sent its id as it is"))
        })
    }

    fn attach_arguments(
        &self,
        _: &Cli,
        _: &Environment,
        saved: &Path,
        selection: &Selection,
    ) -> Vec<OsString> {
        command::attach(saved, selection)
    }
}
