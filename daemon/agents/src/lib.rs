//! The seam behind which lies all that is particular to one agent.

mod claude;
pub mod cli;
mod codex;
mod cut;
mod dialogue;
mod driver;
pub mod find;
mod fork;
mod history;
mod inherit;
mod json;
pub mod model_name;
mod observation;
mod pi;
mod planning;
mod provider_error;
mod request;
mod session;
mod store_files;
pub mod transcript;
pub mod travel;

pub use cut::Cut;
pub use dialogue::*;
pub use driver::{Driver, ReadSaved};
pub use fork::*;
pub use history::{FollowTurn, History, ReadTurns, Sessions};
pub use inherit::{Inherit, LoginState, PROJECT_SETTINGS, Setup};
pub use observation::*;
pub use planning::*;
pub use provider_error::ProviderError;
pub use request::{Request, Response};
pub use session::{Edit, OpenTurn, SessionHeader, TurnCursor, TurnProgress, Turns};
pub use store_files::{AgentStoreFiles, is_worker_id};

use cwctl_protocol::{
    Environment, Error, Result,
    input::suggest,
    status::{Mode, Selection},
};

pub const ALL: &[&dyn Driver] = &[&pi::Pi, &claude::Claude, &codex::Codex];

pub fn named(name: &str) -> Result<&'static dyn Driver> {
    ALL.iter().copied().find(|agent| agent.names().contains(&name)).ok_or_else(|| {
        let names = || ALL.iter().flat_map(|agent| agent.names()).copied();
        let hint = suggest(name, names())
            .unwrap_or_else(|| format!("Use one of: {}.", names().collect::<Vec<_>>().join(", ")));
        Error::invalid(format!("the agent `{name}` is not supported"), hint)
    })
}

/// The agent with this name, for reading one of its conversations.
pub fn history_of(name: &str) -> Result<&'static dyn History> {
    named(name)?.history().ok_or_else(|| {
        Error::invalid(
            format!("the conversations of `{name}` cannot be read"),
            "Plan with another agent.",
        )
    })
}

/// Every name that `agent` can have.
pub fn all_names() -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(|agent| agent.names()).copied()
}

fn histories() -> impl Iterator<Item = &'static dyn History> + Clone {
    ALL.iter().filter_map(|agent| agent.history())
}

/// At least one.
pub fn installed(env: &Environment) -> Result<Vec<&'static dyn Driver>> {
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
) -> Result<&'static dyn Driver> {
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
    let current: Vec<_> =
        histories().flat_map(|history| history.current_identity(&env, caller)).collect();
    if current.is_empty() {
        return env;
    }
    env.iter().map(|(name, value)| (name.into(), value.into())).chain(current).collect()
}

pub fn calling_session_id(env: &Environment) -> Option<String> {
    histories().find_map(|history| history.calling_session_id(env))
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
