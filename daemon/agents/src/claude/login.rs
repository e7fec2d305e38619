//! Which login Claude Code uses.

use super::settings;
use crate::{Fork, json::Object};
use cwctl_protocol::{Error, ErrorKind, Result, status::Login};
use cwctl_system::process;
use serde_json::Value;
use std::{ffi::OsString, path::PathBuf};

pub const KEY: &str = "ANTHROPIC_API_KEY";
const TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// Claude Code remembers the user's answer about a key by this many of its last characters.
const KEY_END: usize = 20;
/// Holds a key that the worker's commands are to have, and Claude Code itself is not.
const KEY_FOR_SHELL: &str = "CWCTL_KEY_FOR_SHELL";
/// Claude Code's shell reads the file that this names before each command.
const SHELL_FILE: &str = "CLAUDE_ENV_FILE";

/// From a line of a session.
pub fn recorded(line: &Object) -> Option<Login> {
    match &*line.get("credential").text().filter(|_| line.kind() == "api-request-route")? {
        "login" => Some(Login::Subscription),
        "key" => Some(Login::ApiKey),
        "token" => Some(Login::Token),
        "cloud" => Some(Login::Cloud),
        _ => None,
    }
}

/// From the answer to `initialize`, in Claude Code's order of preference. None if it is not logged in.
pub fn of_account(account: &Value) -> Option<Login> {
    let source = |name: &str| account[name].as_str().filter(|source| *source != "none");
    match (source("apiProvider"), source("tokenSource"), source("apiKeySource")) {
        (Some(provider), ..) if provider != "firstParty" => Some(Login::Cloud),
        (_, Some(token), _) if token != "claude.ai" && !token.contains("OAUTH") => {
            Some(Login::Token)
        }
        (_, _, Some(_)) => Some(Login::ApiKey),
        (_, Some(_), _) => Some(Login::Subscription),
        _ => account["subscriptionType"].is_string().then_some(Login::Subscription),
    }
}

fn is_key_declined(fork: &Fork) -> bool {
    let Some(key) = settings::variable(fork, KEY) else { return false };
    let key = key.trim();
    let end = key.get(key.len().saturating_sub(KEY_END)..).unwrap_or(key);
    let answers = super::store::state(fork.env)["customApiKeyResponses"].take();
    let lists =
        |name: &str| answers[name].as_array().is_some_and(|ends| ends.contains(&end.into()));
    lists("rejected") && !lists("approved")
}

/// With `--print`, Claude Code takes any key that it finds, even one that the user has declined.
pub fn passes_over_key(fork: &Fork) -> bool {
    match fork.inherited.login {
        Some(Login::Subscription) => settings::variable(fork, KEY).is_some(),
        Some(Login::ApiKey) => false,
        _ => is_key_declined(fork),
    }
}

pub fn to_keep(fork: &Fork, recorded: Option<Login>) -> Result<Option<Login>> {
    let names_cloud = fork.selection.provider.as_ref().is_some_and(|name| name != "anthropic");
    match recorded {
        _ if names_cloud => Ok(None),
        Some(Login::ApiKey) if is_key_declined(fork) => Ok(None),
        Some(Login::Token) if settings::has_untrusted_login(fork) => Ok(None),
        Some(Login::Subscription) if is_token_withheld(fork) => Err(Error::new(
            ErrorKind::LoginUnavailable,
            format!(
                "Claude Code is logged in by {TOKEN}, which it keeps from its commands, and so from a worker"
            ),
            format!(
                "Start the work from your own shell, or log in with `claude auth login` and unset {TOKEN}."
            ),
        )),
        _ => Ok(recorded),
    }
}

/// Another subscription that the worker finds may be another account's.
fn is_token_withheld(fork: &Fork) -> bool {
    let parent = fork.env.get("CLAUDE_PID").and_then(|pid| pid.to_str()?.parse().ok());
    let has_token = parent
        .and_then(process::environment)
        .is_some_and(|environment| environment.get(TOKEN).is_some());
    has_token && settings::variable(fork, TOKEN).is_none()
}

pub fn hint(fork: &Fork) -> String {
    let declined =
        if is_key_declined(fork) { format!("You have declined {KEY}. ") } else { String::new() };
    format!(
        "{declined}Log in with `claude auth login`, or start the work from a shell that has your key or {TOKEN}."
    )
}

/// A subscriber often has the key for the project's own tests, so its commands keep it.
fn key_for_shell(fork: &Fork) -> Option<String> {
    let is_scrubbed = settings::variable(fork, "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB").is_some();
    settings::variable(fork, KEY).filter(|_| passes_over_key(fork) && !is_scrubbed)
}

pub fn variables(fork: &Fork) -> Vec<(String, OsString)> {
    let Some((key, (file, _))) = key_for_shell(fork).zip(shell_file(fork)) else {
        return Vec::new();
    };
    vec![(KEY_FOR_SHELL.to_owned(), key.into()), (SHELL_FILE.to_owned(), file.into())]
}

pub fn shell_file(fork: &Fork) -> Option<(PathBuf, String)> {
    key_for_shell(fork)?;
    let mut script = format!("export {KEY}=\"${KEY_FOR_SHELL}\"\n");
    if let Some(users) = settings::variable(fork, SHELL_FILE) {
        script += &format!(". {}\n", shlex::try_quote(&users).ok()?);
    }
    Some((fork.scratch.join("shell.sh"), script))
}
