//! What every agent has: a way to run it as a worker.

use crate::{Dialogue, Edit, Fork, History, Inherit, Observation, cli, store_files};
use cwctl_protocol::{
    Environment, Result, Sha256,
    session::Model,
    status::{Selection, Warning},
};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// Reads what an agent did, from the session that it saved.
pub trait ReadSaved {
    /// Visits what a session holds after the entry `inherited`, or all of it.
    fn read_saved(
        &self,
        saved: &Path,
        inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()>;
    /// The last entry that a fork of this session inherits.
    fn last_entry(&self, session: &Path) -> Result<Option<String>>;
    /// Visits, in order, each change that a history's own file tools made.
    fn read_edits(
        &self,
        history: &Path,
        env: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()>;
}

/// Starts an agent's CLI, talks to it, and audits what it did. This is all that a worker needs.
pub trait Driver: ReadSaved + Inherit + Sync {
    /// None for an agent that can work, and whose conversations cannot be forked.
    fn history(&self) -> Option<&dyn History> {
        None
    }

    /// The values of `agent` that mean this one. The first is recorded in its checkpoints.
    fn names(&self) -> &'static [&'static str];
    /// The release that the tests drive.
    fn tested_version(&self) -> &'static str {
        let mut lines = include_str!("../../../tested-agents.txt").lines();
        let own = lines.find(|line| line.split(' ').next() == Some(self.names()[0]));
        own.and_then(|line| line.rsplit(' ').next()).unwrap_or_default()
    }

    /// Finds the CLI, preferring the one called `name`.
    fn find_cli(&self, env: &Environment, _name: Option<&str>) -> Result<cli::Program> {
        cli::on_path(env, self.names()[0])
    }
    fn reports_cost(&self) -> bool {
        true
    }
    /// Whether the user has it, or has named one that is not there.
    fn is_installed(&self, env: &Environment) -> bool {
        self.find_cli(env, None).is_ok()
    }
    /// The words of `--help` that a fork relies on, and those that it makes use of if they are there.
    fn flags(&self) -> (&'static str, &'static str);
    /// Whether a worker of this build can be sent messages.
    fn takes_messages(&self, _: &cli::Cli) -> bool {
        true
    }
    fn catalog_query(&self, cli: &cli::Cli) -> (Vec<OsString>, Vec<u8>);
    /// None until the output holds the answer.
    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>>;

    /// Whether `--model PREFIX/REST` names one of its providers. Else all of that is a model's id.
    fn names_provider(&self, env: &Environment, prefix: &str, rest: &str) -> bool;
    fn check_selection(&self, selection: &Selection) -> Result<()>;
    /// Whether a variable would pass the parent's identity on to a worker.
    fn is_identity(&self, variable: &str) -> bool;
    /// The id of a worker's session, from its run's name or from a digest that no other run has.
    fn session_id(&self, _name: &str, unique: &Sha256) -> String {
        store_files::worker_id(unique)
    }
    fn fork_arguments(&self, fork: &Fork) -> Vec<OsString>;
    /// Whether the user has it confine its own shell.
    fn has_own_sandbox(&self, _: &Fork) -> bool {
        false
    }
    /// Refuses settings by which a command would run outside that sandbox.
    fn require_tight_sandbox(&self, _: &Fork) -> Result<()> {
        Ok(())
    }
    /// Set for a worker, over the submitter's.
    fn variables(&self, _: &Fork) -> Vec<(String, OsString)> {
        Vec::new()
    }
    /// The files that its command line names, each with its content.
    fn files(&self, _: &Fork) -> Vec<(PathBuf, String)> {
        Vec::new()
    }
    /// Where the agent writes on its own account, as to refresh a login. Its store is the first.
    fn state_dirs(&self, env: &Environment, cli: &cli::Cli, cwd: &Path) -> Vec<PathBuf>;
    /// None if a worker leaves nothing there.
    fn store(&self) -> Option<&dyn store_files::Store> {
        None
    }
    /// What this worker will lack, and what it will not be able to prove.
    fn caveats(&self, fork: &Fork) -> Vec<Warning>;
    fn dialogue(&self, fork: &Fork) -> Box<dyn Dialogue>;
    /// Whether a line that begins like this is not worth keeping.
    fn is_chatter(&self, line_start: &[u8]) -> bool;
    /// A warning of the agent's own in its stderr, as of a model that it does not know.
    fn warning_in<'a>(&self, stderr: &'a str) -> Option<&'a str>;
    /// Opens a saved session in the agent's own interface.
    fn attach_arguments(
        &self,
        cli: &cli::Cli,
        env: &Environment,
        saved: &Path,
        selection: &Selection,
    ) -> Vec<OsString>;
}
