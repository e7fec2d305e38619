//! What a worker takes over from the user's Codex.

use super::{
    Codex,
    command::{self, ACCOUNT, CONFIG},
    config, travel,
};
use crate::{
    Fork, Inherit, LoginState, PROJECT_SETTINGS, Setup, inherit::first_in_each, json::whole_lines,
    json_lines, session::find_at_start, travel::Restrictions,
};
use cwctl_protocol::{Environment, Result, status::Login};
use serde_json::Value;
use std::{ffi::OsString, path::PathBuf};

/// Only `codex exec` reads this.
const EXEC_KEY: &str = "CODEX_API_KEY";

impl Inherit for Codex {
    fn setup_query(&self, fork: &Fork) -> Option<(Vec<OsString>, Vec<u8>)> {
        Some((command::server(false), json_lines(&command::greeting(Some(fork.cwd)))))
    }

    fn read_setup(&self, fork: &Fork, output: &[u8]) -> Option<Setup> {
        let answer =
            |id: &str| Some(whole_lines(output).find(|line| line["id"] == id)?["result"].take());
        let (account, config) = (answer(ACCOUNT)?, &answer(CONFIG)?["config"]);
        let login = login(&account, config, &provider_of(fork), fork.env);
        Some(Setup { login, ..Setup::default() })
    }

    /// Codex records no login. But a parent that ran as `codex exec` took that key if it was there.
    fn login_to_keep(&self, fork: &Fork, _: Option<Login>) -> Result<Option<Login>> {
        let was_exec = started_with(fork, "source").is_some_and(|source| source == "exec");
        Ok((was_exec && fork.env.get(EXEC_KEY).is_some()).then_some(Login::ApiKey))
    }

    fn login_hint(&self, fork: &Fork) -> String {
        match config::users(fork.env)["model_providers"][provider_of(fork)]["env_key"].as_str() {
            Some(variable) => format!(
                "Start the work from a shell that has {variable}. For `cwctl mcp`, list it under `env_vars`."
            ),
            None if fork.env.get(EXEC_KEY).is_some() => format!(
                "Only `codex exec` reads {EXEC_KEY}. Run `printenv {EXEC_KEY} | codex login --with-api-key`."
            ),
            None => "Log in with `codex login`.".to_owned(),
        }
    }

    fn restricting_files(&self, fork: &Fork) -> Vec<PathBuf> {
        let (_, names) = PROJECT_SETTINGS[0];
        let folders = config::trusted_folders(fork);
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
    }

    fn restrictions(&self, fork: &Fork) -> Restrictions {
        travel::restrictions(fork)
    }

    fn instruction_files(&self, fork: &Fork) -> Vec<PathBuf> {
        let users = config::users(fork.env);
        let others = users["project_doc_fallback_filenames"].as_array().into_iter().flatten();
        let mut names = vec!["AGENTS.override.md", "AGENTS.md"];
        names.extend(others.filter_map(Value::as_str));
        first_in_each(config::project_folders(fork).iter().map(PathBuf::as_path), &names)
    }
}

/// A field of the header of the parent's thread.
fn started_with(fork: &Fork, field: &str) -> Option<String> {
    find_at_start(fork.history.as_ref()?, |line| Some(line.get("payload").get(field).string()))?
}

pub fn provider_of(fork: &Fork) -> String {
    let chosen = fork.selection.provider.clone().or_else(|| started_with(fork, "model_provider"));
    chosen.unwrap_or_else(|| config::provider(&config::users(fork.env)).to_owned())
}

/// `account` answers `account/read`, which speaks only of the provider that the settings choose.
pub fn login(account: &Value, config: &Value, provider: &str, env: &Environment) -> LoginState {
    let own = &config["model_providers"][provider];
    if let Some(variable) = own["env_key"].as_str() {
        return env.get(variable).map_or(LoginState::Missing, |_| LoginState::Has(Login::ApiKey));
    }
    match account["account"]["type"].as_str() {
        _ if provider != config::provider(config) => LoginState::Unknown,
        Some("chatgpt") => LoginState::Has(Login::Subscription),
        Some("apiKey") => LoginState::Has(Login::ApiKey),
        Some(_) => LoginState::Has(Login::Cloud),
        None if account["requiresOpenaiAuth"] == true => LoginState::Missing,
        None if !own["auth"].is_null() || !own["experimental_bearer_token"].is_null() => {
            LoginState::Has(Login::Token)
        }
        None => LoginState::Unknown,
    }
}
