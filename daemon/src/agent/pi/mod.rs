//! Pi, and its fork Selesai.

mod catalog;
mod command;
mod edits;
mod entry;
mod events;
mod index;
mod locate;
mod open_turn;
mod rpc;
mod saved;
mod session;
mod trust;

use super::{
    Agent, Cut, Edit, Fork, Observation, OpenTurn, Reading, TurnCursor, TurnProgress, Turns,
    Utterance,
    cli::{Cli, Program},
};
use crate::process::Entry;
use cwctl_protocol::{
    Environment, Result,
    session::Model,
    status::{Mode, Selection, Warning},
};
use std::{
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
};

const THINKING_LEVELS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

pub struct Pi;

impl Agent for Pi {
    fn names(&self) -> &'static [&'static str] {
        &["pi", "sai"]
    }

    fn calling_session(&self, env: &Environment) -> Option<PathBuf> {
        env.path(locate::SESSION_VARIABLE)
    }

    fn calling_session_id(&self, env: &Environment) -> Option<String> {
        Some(env.get("PI_SESSION_ID")?.to_string_lossy().into_owned())
    }

    fn newest_session(&self, env: &Environment, folder: &Path) -> Option<PathBuf> {
        locate::newest_session(env, folder)
    }

    fn is_calling_process(&self, ancestor: &Entry, session: &Path) -> bool {
        locate::is_calling_process(ancestor, session)
    }

    fn turns(&self, session: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns> {
        session::turns(session, limit, wanted)
    }

    fn cut(&self, session: &Path, entry: &str, out: &mut dyn Write) -> Result<Cut> {
        session::cut(session, entry, out)
    }

    fn open_turn(&self, session: &Path) -> Result<OpenTurn> {
        open_turn::find(session)
    }

    fn follow_turn(&self, session: &Path, turn: &mut TurnCursor) -> Result<TurnProgress> {
        open_turn::follow(session, turn)
    }

    fn find_cli(&self, env: &Environment, name: Option<&str>) -> Result<Program> {
        command::find(env, name)
    }

    fn read_help(&self, help: &str) -> Result<Vec<String>, Vec<String>> {
        command::read_help(help)
    }

    fn catalog_query(&self, cli: &Cli) -> (Vec<OsString>, &'static [u8]) {
        (command::arguments(cli, &catalog::ARGUMENTS), catalog::QUESTION)
    }

    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>> {
        catalog::read(output)
    }

    fn check_selection(&self, selection: &Selection) -> Result<()> {
        command::check_selection(selection)
    }

    fn is_identity(&self, variable: &str) -> bool {
        command::is_identity(variable)
    }

    fn base_tools(&self, mode: Mode) -> &'static [&'static str] {
        match mode {
            Mode::Write => &["read", "bash", "edit", "write", "grep", "find", "ls"],
            _ => &["read", "bash", "grep", "find", "ls"],
        }
    }

    fn say(&self, utterance: Utterance) -> Vec<u8> {
        rpc::say(utterance)
    }

    fn fork_arguments(&self, cli: &Cli, fork: &Fork) -> Vec<OsString> {
        command::fork(cli, fork)
    }

    fn state_dir(&self, env: &Environment, cli: &Cli, cwd: &Path) -> Option<PathBuf> {
        locate::agent_dir(env, trust::family(&cli.program.agent), cwd)
    }

    fn trust_warning(
        &self,
        env: &Environment,
        cli: &Cli,
        cwd: &Path,
        top: &Path,
    ) -> Option<Warning> {
        trust::warning(env, &cli.program.agent, cwd, top)
    }

    fn read_event(&self, line: &str) -> Option<Reading> {
        events::read(line)
    }

    fn is_chatter(&self, line_start: &[u8]) -> bool {
        events::is_chatter(line_start)
    }

    fn warning_in<'a>(&self, stderr: &'a str) -> Option<&'a str> {
        let mut warnings = stderr.lines().filter_map(|line| line.strip_prefix("Warning: "));
        // It says this of every new conversation that is given an id.
        warnings.find(|said| !said.starts_with("No project session found"))
    }

    fn saved_session(&self, sessions: &Path, session_id: &str) -> Option<PathBuf> {
        saved::find(sessions, session_id)
    }

    fn read_saved(
        &self,
        saved: &Path,
        inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()> {
        saved::read(saved, inherited, visit)
    }

    fn last_entry(&self, session: &Path) -> Result<Option<String>> {
        saved::last_entry(session)
    }

    fn read_edits(
        &self,
        history: &Path,
        env: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()> {
        edits::read(history, env, visit)
    }

    fn attach_arguments(&self, saved: &Path, selection: &Selection) -> Vec<OsString> {
        command::attach(saved, selection)
    }
}
