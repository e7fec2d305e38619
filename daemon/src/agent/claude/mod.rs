//! Claude Code.

mod command;
mod events;
mod index;
mod open_turn;
mod planning;
mod reply;
mod sandbox;
mod saved;
mod session;
mod store;
mod trust;

use super::{Agent, Dialogue, Fork, Sessions, cli::Cli, json::Object, lodging::Store};
use crate::process::Entry;
use cwctl_protocol::{
    Environment, Result,
    session::Model,
    status::{Selection, Warning},
};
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

impl Agent for Claude {
    fn names(&self) -> &'static [&'static str] {
        &["claude"]
    }

    fn tested_version(&self) -> &'static str {
        "2.1.358"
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

    fn variables(&self) -> &'static [(&'static str, &'static str)] {
        &command::VARIABLES
    }

    fn state_dir(&self, env: &Environment, _: &Cli, _: &Path) -> Option<PathBuf> {
        store::home(env)
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }

    fn caveats(&self, fork: &Fork) -> Vec<Warning> {
        Vec::from_iter(trust::warning(fork))
    }

    fn dialogue(&self, fork: &Fork) -> Box<dyn Dialogue> {
        Box::new(events::Events::new(&fork.session_id))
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
