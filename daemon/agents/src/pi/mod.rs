//! Pi, and its fork Selesai.

mod catalog;
mod command;
mod dialogs;
mod edits;
mod entry;
mod events;
mod index;
mod inherit;
mod locate;
mod open_turn;
mod rpc;
mod saved;
mod session;
mod travel;
mod trust;

pub(super) use trust::NEEDS_TRUST;

use super::{
    Dialogue, Driver, Fork, Sessions,
    cli::{Cli, Program},
    json::Object,
};
use crate::History;
use cwctl_protocol::{
    Environment, Result, Sha256,
    session::Model,
    status::{Selection, Warning},
};
use cwctl_system::process::Entry;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const THINKING_LEVELS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

pub struct Pi;

impl Sessions for Pi {
    fn recognises(&self, line: &Object) -> bool {
        line.kind() == "session"
    }

    fn calling_session(&self, env: &Environment) -> Option<PathBuf> {
        env.path(locate::SESSION_VARIABLE)
    }

    fn calling_session_id(&self, env: &Environment) -> Option<String> {
        Some(env.get("PI_SESSION_ID")?.to_string_lossy().into_owned())
    }

    fn session_by_id(&self, env: &Environment, folder: &Path, id: &str) -> Option<PathBuf> {
        locate::by_id(env, folder, id)
    }

    fn sessions_in(&self, env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf> {
        locate::sessions_in(env, folder, limit)
    }

    fn is_calling_process(&self, ancestor: &Entry, caller: &Environment) -> bool {
        locate::is_calling_process(ancestor, caller)
    }
}

impl History for Pi {}

impl Driver for Pi {
    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn names(&self) -> &'static [&'static str] {
        &["pi", "sai"]
    }

    fn find_cli(&self, env: &Environment, name: Option<&str>) -> Result<Program> {
        command::find(env, name)
    }

    fn is_installed(&self, env: &Environment) -> bool {
        env.get(command::OVERRIDE_VARIABLE).is_some() || command::find(env, None).is_ok()
    }

    fn flags(&self) -> (&'static str, &'static str) {
        (command::REQUIRED_FLAGS, command::OPTIONAL_FLAGS)
    }

    fn takes_messages(&self, cli: &Cli) -> bool {
        cli.has(command::RPC)
    }

    fn catalog_query(&self, cli: &Cli) -> (Vec<OsString>, Vec<u8>) {
        (command::arguments(cli, &catalog::ARGUMENTS), catalog::QUESTION.into())
    }

    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>> {
        catalog::read(output)
    }

    /// Pi needs a provider, and no provider's name has a colon as an ARN does.
    fn names_provider(&self, _: &Environment, prefix: &str, _: &str) -> bool {
        !prefix.contains(':')
    }

    fn check_selection(&self, selection: &Selection) -> Result<()> {
        command::check_selection(selection)
    }

    fn is_identity(&self, variable: &str) -> bool {
        command::is_identity(variable)
    }

    fn session_id(&self, name: &str, _: &Sha256) -> String {
        name.to_owned()
    }

    fn fork_arguments(&self, fork: &Fork) -> Vec<OsString> {
        command::fork(fork)
    }

    fn state_dirs(&self, env: &Environment, cli: &Cli, cwd: &Path) -> Vec<PathBuf> {
        Vec::from_iter(locate::agent_dir(env, trust::family(&cli.program.agent), cwd))
    }

    fn caveats(&self, fork: &Fork) -> Vec<Warning> {
        [trust::warning(fork), inherit::unknown_servers(fork)].into_iter().flatten().collect()
    }

    fn dialogue(&self, fork: &Fork) -> Box<dyn Dialogue> {
        Box::new(events::Events { is_rpc: fork.steerable, call: None })
    }

    fn is_chatter(&self, line_start: &[u8]) -> bool {
        events::is_chatter(line_start)
    }

    fn warning_in<'a>(&self, stderr: &'a str) -> Option<&'a str> {
        let mut warnings = stderr.lines().filter_map(|line| line.strip_prefix("Warning: "));
        // It says this of every new conversation that is given an id.
        warnings.find(|said| !said.starts_with("No project session found"))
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
