//! What a run inherits from whoever submitted it. But for a few variables, it never reaches a disk or a log.

use crate::{State, lifecycle::DaemonMode};
use cwctl_protocol::Environment;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// All that may be kept on disk of an environment.
const STORABLE: [&str; 14] = [
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "TZ",
    "CWCTL_ROOT",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "SELESAI_CLI",
    "PI_CODING_AGENT_DIR",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Submitter {
    pub env: Environment,
    pub umask: Option<u16>,
}

impl Submitter {
    /// The part that may be stored.
    pub fn minimal(&self) -> Self {
        Self { env: storable(&self.env), umask: self.umask }
    }
}

pub fn storable(env: &Environment) -> Environment {
    let variables = env.iter().filter(|(name, _)| STORABLE.contains(name));
    variables.map(|(name, value)| (name.into(), value.into())).collect()
}

/// How every record refers to an environment. Only the token is stored, and it says nothing of the
/// content. A new daemon gets the content from the vault, or finds that it is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EnvironmentRef {
    token: String,
    #[serde(skip)]
    content: Option<Arc<Submitter>>,
}

impl EnvironmentRef {
    pub fn new(token: String, content: Arc<Submitter>) -> Self {
        Self { token, content: Some(content) }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// None if it was lost with an earlier daemon.
    pub fn content(&self) -> Option<&Arc<Submitter>> {
        self.content.as_ref()
    }
}

impl PartialEq for EnvironmentRef {
    fn eq(&self, other: &Self) -> bool {
        self.token == other.token
    }
}

/// Whether a record has an environment that this daemon can use.
pub fn is_available(environment: &Option<EnvironmentRef>) -> bool {
    environment.as_ref().is_some_and(|environment| environment.content.is_some())
}

/// How much a record depends on the vault.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    /// It waits, and only the vault can carry its environment over to the next daemon.
    Waiting,
    /// Its keeper is being started. The vault keeps what it has, but is not started for so short a time.
    Launching,
}

/// The environments of all work that has not started yet.
pub fn in_use(state: &State) -> impl Iterator<Item = (&EnvironmentRef, Dependence)> {
    let queued = state.runs.values().filter(|run| run.is_unstarted());
    let of_runs = queued.filter_map(|run| {
        // A start on another machine can take hours.
        let waits = run.is_held() || run.status.other_machine().is_some();
        let dependence = if waits { Dependence::Waiting } else { Dependence::Launching };
        Some((run.environment.as_ref()?, dependence))
    });
    // A daemon that stops its runs leaves no process behind, and so no vault.
    let lasting = (state.schedules.values().filter_map(|stored| stored.environment.as_ref()))
        .chain(state.jobs.values().filter_map(|job| job.environment.as_ref()))
        .chain(state.deposits.values())
        .filter(|_| state.mode != DaemonMode::Closing);
    of_runs.chain(lasting.map(|environment| (environment, Dependence::Waiting)))
}
