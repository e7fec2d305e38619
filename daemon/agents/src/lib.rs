//! The seam behind which lies all that is particular to one agent.

mod claude;
pub mod cli;
mod codex;
mod cut;
mod dialogue;
pub mod find;
mod fork;
mod inherit;
mod json;
mod lodging;
pub mod model_name;
mod observation;
mod pi;
mod planning;
mod provider_error;
mod session;
pub mod transcript;

pub use cut::Cut;
pub use dialogue::*;
pub use fork::*;
pub use inherit::{Inherit, LoginState, PROJECT_SETTINGS, Setup};
pub use lodging::{Lodging, is_worker_id};
pub use observation::*;
pub use planning::*;
pub use provider_error::ProviderError;
pub use session::{Edit, OpenTurn, SessionHeader, TurnCursor, TurnProgress, Turns};

use cwctl_protocol::{
    Environment, Error, Result, Sha256,
    input::suggest,
    session::Model,
    status::{Mode, Selection, Warning},
};
use cwctl_system::{eager::Eager, process::Entry};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub const ALL: &[&dyn Agent] = &[&pi::Pi, &claude::Claude, &codex::Codex];

/// Finds an agent's conversations.
pub trait Sessions: Sync {
    /// Whether only this agent writes such a line at the start of a session.
    fn recognises(&self, line: &json::Object) -> bool;
    /// The conversation from whose tool `env` comes.
    fn calling_session_id(&self, env: &Environment) -> Option<String>;
    /// The variables that name the calling conversation, where the process `caller` has outdated ones.
    fn current_identity(&self, _: &Environment, _caller: i32) -> Vec<(OsString, OsString)> {
        Vec::new()
    }
    fn calling_session(&self, env: &Environment) -> Option<PathBuf> {
        self.session_by_id(env, Path::new("/"), &self.calling_session_id(env)?)
    }
    /// `folder` is the caller's, whose settings may name a store.
    fn session_by_id(&self, env: &Environment, folder: &Path, id: &str) -> Option<PathBuf>;
    /// The newest that took place in `folder`, but for workers'.
    fn sessions_in(&self, env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf>;
    /// Whether this ancestor of a caller is the agent whose tool made the call.
    fn is_calling_process(&self, ancestor: &Entry, caller: &Environment) -> bool;
}

/// Reads the turns of a conversation.
pub trait ReadTurns {
    /// The last `limit` turns whose text is `wanted`.
    fn turns(&self, session: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns>;
    /// Of the branch that the conversation is on.
    fn planning(&self, session: &Path) -> Result<Planning>;
    /// Writes the history through the completed turn `entry`, and nothing else, to `out`.
    fn cut(&self, session: &Path, entry: &str, out: &mut Eager) -> Result<Cut>;
}

/// Follows the turn that is under way.
pub trait FollowTurn {
    fn open_turn(&self, session: &Path) -> Result<OpenTurn>;
    /// Reads on from where `turn` stands.
    fn follow_turn(&self, session: &Path, turn: &mut TurnCursor) -> Result<TurnProgress>;
}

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

/// Runs an agent's CLI.
pub trait Agent: Sessions + ReadTurns + FollowTurn + ReadSaved + Inherit {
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
    /// Whether the user has it, or has named one that is not there.
    fn is_installed(&self, env: &Environment) -> bool {
        self.find_cli(env, None).is_ok()
    }
    /// The words of `--help` that a fork relies on, and those that it makes use of if they are there.
    fn flags(&self) -> (&'static str, &'static str);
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
        lodging::worker_id(unique)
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
    fn store(&self) -> Option<&dyn lodging::Store> {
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

pub fn named(name: &str) -> Result<&'static dyn Agent> {
    ALL.iter().copied().find(|agent| agent.names().contains(&name)).ok_or_else(|| {
        let names = || ALL.iter().flat_map(|agent| agent.names()).copied();
        let hint = suggest(name, names())
            .unwrap_or_else(|| format!("Use one of: {}.", names().collect::<Vec<_>>().join(", ")));
        Error::invalid(format!("the agent `{name}` is not supported"), hint)
    })
}

/// At least one.
pub fn installed(env: &Environment) -> Result<Vec<&'static dyn Agent>> {
    let found: Vec<_> = ALL.iter().copied().filter(|agent| agent.is_installed(env)).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let names =
        Vec::from_iter(ALL.iter().flat_map(|agent| agent.names()).map(|name| format!("`{name}`")));
    Err(Error::new(
        cwctl_protocol::ErrorKind::AgentMissing,
        format!("no agent CLI was found: none of {} is on your PATH", names.join(", ")),
        "Install Pi, Selesai, Claude Code or Codex. cwctl installs nothing.",
    ))
}

/// For a worker with no conversation: the agent whose `catalog` names its models in this way, or
/// else the first that is installed.
pub fn for_model(
    provider: Option<&str>,
    model: Option<&str>,
    env: &Environment,
) -> Result<&'static dyn Agent> {
    let model = model.unwrap_or_default();
    let (provider, id) = match (provider, model.split_once('/')) {
        (None, Some((provider, id))) => (Some(provider), id),
        _ => (provider, model),
    };
    let is_claude = ["claude", "opus", "sonnet", "haiku"].iter().any(|name| id.contains(name));
    let own = if is_claude { "claude" } else { "codex" };
    // Pi needs a provider, and has Claude's and GPT's models too.
    let preferred = if provider.is_some() { ["pi", own] } else { [own, "claude"] };
    let installed = installed(env)?;
    let is_called = |name| installed.iter().find(|agent| agent.names().contains(&name));
    Ok(*preferred.into_iter().find_map(is_called).unwrap_or(&installed[0]))
}

pub fn is_identity(variable: &str) -> bool {
    ALL.iter().any(|agent| agent.is_identity(variable))
}

/// `env`, with the conversation that the process `caller` acts for now.
pub fn with_current_identity(env: Environment, caller: i32) -> Environment {
    let current: Vec<_> = ALL.iter().flat_map(|it| it.current_identity(&env, caller)).collect();
    if current.is_empty() {
        return env;
    }
    env.iter().map(|(name, value)| (name.into(), value.into())).chain(current).collect()
}

pub fn calling_session_id(env: &Environment) -> Option<String> {
    ALL.iter().find_map(|agent| agent.calling_session_id(env))
}

/// The tools that need no grant, by the names that roles use for every agent.
pub fn base_tools(mode: Mode) -> &'static [&'static str] {
    match mode {
        Mode::Write => &["read", "bash", "edit", "write", "grep", "find", "ls"],
        _ => &["read", "bash", "grep", "find", "ls"],
    }
}

/// Agents only warn of a level that they do not know, and go on with another.
fn check_level(selection: &Selection, levels: &[&str]) -> Result<()> {
    match selection.thinking.as_deref() {
        Some(level) if !levels.contains(&level) => Err(Error::invalid(
            format!("`{level}` is not a thinking level"),
            format!("Use one of: {}.", levels.join(", ")),
        )),
        _ => Ok(()),
    }
}
