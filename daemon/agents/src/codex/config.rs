//! The user's settings for Codex, as far as they must be known before it runs.

use super::store;
use crate::Fork;
use cwctl_git::Repo;
use cwctl_protocol::{Environment, input};
use serde_json::{Value, json};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// Those that need no entry in the settings. OpenAI is one too.
const BUILT_IN_PROVIDERS: [&str; 3] = ["ollama", "lmstudio", "amazon-bedrock"];

fn read(file: &Path) -> Value {
    let read = || toml::from_str(&input::decode(&std::fs::read(file).ok()?).ok()?).ok();
    read().unwrap_or_default()
}

pub fn users(env: &Environment) -> Value {
    store::home(env).map(|home| read(&home.join("config.toml"))).unwrap_or_default()
}

pub fn provider(config: &Value) -> &str {
    config["model_provider"].as_str().unwrap_or("openai")
}

/// OpenAI's own ids have no slash. At a gateway, even `openai/` begins the id of a model.
pub fn is_provider(env: &Environment, name: &str) -> bool {
    let config = users(env);
    (provider(&config) == "openai" && config["openai_base_url"].is_null())
        || name == provider(&config)
        || BUILT_IN_PROVIDERS.contains(&name)
        || config["model_providers"].get(name).is_some()
}

/// The folders from the top of the user's checkout down to where their agent stands.
pub fn project_folders(fork: &Fork) -> Vec<PathBuf> {
    let cwd = fork.users_cwd();
    let top = Repo::top_of(&cwd).unwrap_or(&cwd);
    let mut folders: Vec<PathBuf> =
        cwd.ancestors().take_while(|folder| folder.starts_with(top)).map(Path::to_owned).collect();
    folders.reverse();
    folders
}

/// Codex asks of the folder itself, then of its checkout, then of the repository's main checkout.
fn trust_level<'a>(fork: &Fork, config: &'a Value, folder: &Path) -> Option<&'a str> {
    if let Some(brought) = &fork.inherited.brought {
        return brought.is_trusted.then_some("trusted");
    }
    let main = Repo::main_checkout_of(folder);
    let mut keys = [Some(folder), Repo::top_of(folder), main.as_deref()].into_iter().flatten();
    keys.find_map(|key| config["projects"][&*key.to_string_lossy()]["trust_level"].as_str())
}

/// The `.codex` folders whose settings the user's own agent loads.
pub fn trusted_folders(fork: &Fork) -> Vec<PathBuf> {
    let (config, mut folders) = (users(fork.env), project_folders(fork));
    folders.retain(|folder| trust_level(fork, &config, folder) == Some("trusted"));
    folders.iter().map(|folder| folder.join(".codex")).collect()
}

/// The user's settings and the project's. A later one wins.
pub fn layers(fork: &Fork) -> Vec<Value> {
    let of_project =
        trusted_folders(fork).into_iter().map(|folder| read(&folder.join("config.toml")));
    [users(fork.env)].into_iter().chain(of_project).collect()
}

/// Gives each folder of the worktree the trust that it has in the user's checkout.
pub fn trust_arguments(fork: &Fork) -> Vec<OsString> {
    let Some(origin) = fork.origin else { return Vec::new() };
    let config = users(fork.env);
    let entry = |folder: &PathBuf| {
        let level = json!(trust_level(fork, &config, folder)?);
        // On another machine, Codex does not know the checkout either.
        let checkouts = fork.inherited.brought.as_ref().map(|_| folder.clone());
        let folders = origin.in_worktree(folder).into_iter().chain(checkouts);
        Some(folders.map(move |folder| format!("{}={{trust_level={level}}}", json!(folder))))
    };
    let entries: Vec<String> = project_folders(fork).iter().filter_map(entry).flatten().collect();
    if entries.is_empty() {
        return Vec::new();
    }
    vec!["--config".into(), format!("projects={{{}}}", entries.join(",")).into()]
}
