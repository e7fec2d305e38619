//! Checks on the installation.

use crate::Environment;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Checks Git, the agent CLIs, sandbox support, leases and disk use, as the caller would meet them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Doctor {
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("daemon.doctor", Doctor => Checks, changes_state: false);

/// Plans one line with a real agent in a scratch repository, and has a worker carry that out. The
/// user's provider bills the few requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Trial {
    pub agent: Option<String>,
    /// By default that of the newest conversation in `callerDir`, or else the agent's first.
    pub model: Option<String>,
    pub caller_dir: Option<PathBuf>,
    pub env: Option<Environment>,
}
call!("daemon.trial", Trial => Checks, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Checks {
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Check {
    pub name: String,
    pub health: Health,
    pub message: String,
    /// What to do, unless all is well.
    pub fix: Option<String>,
}

words! {
    Health {
        Ok = "ok",
        Warning = "warning",
        Problem = "problem",
    }
}

impl Check {
    pub fn new(name: &str, health: Health, message: impl Into<String>) -> Self {
        Self { name: name.to_owned(), health, message: message.into(), fix: None }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
