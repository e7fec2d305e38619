//! Codex's own sandbox, beside cwctl's guard or in its place.

use super::store;
use crate::{
    agent::{Confinement, Fork},
    checkout::Repo,
};
use cwctl_protocol::{Environment, input, status::Mode};
use serde_json::{Value, json};
use std::{ffi::OsString, path::PathBuf};

const FULL_ACCESS: &str = "danger-full-access";
/// The permission profile of a guarded writer.
const PROFILE: &str = "cwctl-worker";

fn users_config(env: &Environment) -> Value {
    let read = || {
        let bytes = std::fs::read(store::home(env)?.join("config.toml")).ok()?;
        toml::from_str(&input::decode(&bytes).ok()?).ok()
    };
    read().unwrap_or_default()
}

fn is_off(config: &Value) -> bool {
    match config["sandbox_mode"].as_str() {
        Some(mode) => mode == FULL_ACCESS,
        None => config["default_permissions"] == format!(":{FULL_ACCESS}"),
    }
}

/// A reader always has it.
pub fn is_on(fork: &Fork) -> bool {
    fork.mode != Mode::Write || !is_off(&users_config(fork.env))
}

/// Codex gives a linked worktree the trust of its repository, and does not know one that is lent.
pub fn trust_arguments(fork: &Fork) -> Vec<OsString> {
    let Some((top, parent)) = fork.worktree.filter(|_| fork.confinement != Confinement::None)
    else {
        return Vec::new();
    };
    let main = Repo::at(parent).ok().and_then(|repo| Some(repo.common_dir.parent()?.to_owned()));
    let level = main.map(|main| {
        users_config(fork.env)["projects"][&*main.to_string_lossy()]["trust_level"].take()
    });
    match level.filter(Value::is_string) {
        Some(level) => vec![
            "--config".into(),
            format!("projects={{{}={{trust_level={level}}}}}", json!(top)).into(),
        ],
        None => Vec::new(),
    }
}

/// A thread remembers the worker's profile, which only cwctl defines. This setting chooses the user's own.
pub fn users_own(env: &Environment) -> String {
    let config = users_config(env);
    match (config["sandbox_mode"].as_str(), &config["default_permissions"]) {
        (None, profile @ Value::String(_)) => format!("default_permissions={profile}"),
        (mode, _) => format!("sandbox_mode={}", mode.unwrap_or("workspace-write")),
    }
}

/// What decides a worker's sandbox, besides the settings that Codex reports.
#[derive(Default)]
pub struct Bounds {
    writes: bool,
    confinement: Confinement,
}

impl Bounds {
    pub fn of(fork: &Fork) -> Self {
        Self { writes: fork.mode == Mode::Write, confinement: fork.confinement.clone() }
    }

    /// Completes the parameters of `thread/resume`. `config` holds in the worker's folder.
    pub fn apply(&self, resume: &mut Value, config: &Value) {
        let mode = match &self.confinement {
            // Its own cannot start within that one.
            Confinement::Workspace => FULL_ACCESS,
            _ if !self.writes => "read-only",
            Confinement::None => "workspace-write",
            Confinement::Guard { is_delegated: false, .. } if is_off(config) => FULL_ACCESS,
            // Inside the guard too, where it would fail to set up a writable root that is read-only.
            Confinement::Guard { protected, .. } => return use_profile(resume, config, protected),
        };
        resume["sandbox"] = mode.into();
    }
}

/// The user's limits, with the worktree writable and `protected` not. Of two paths the longer decides.
fn use_profile(resume: &mut Value, config: &Value, protected: &[PathBuf]) {
    let users = config["default_permissions"].as_str();
    let users = users.filter(|name| !name.starts_with(':') && config["sandbox_mode"].is_null());
    let mut profile = json!({"extends": users.unwrap_or(":workspace"), "filesystem": {}});
    if users.is_some() {
        profile["filesystem"][":workspace_roots"] = json!({".": "write"});
    } else {
        let older = &config["sandbox_workspace_write"];
        for root in
            older["writable_roots"].as_array().into_iter().flatten().filter_map(Value::as_str)
        {
            if !protected.iter().any(|path| std::path::Path::new(root).starts_with(path)) {
                profile["filesystem"][root] = "write".into();
            }
        }
        for (setting, folder) in
            [("exclude_slash_tmp", ":slash_tmp"), ("exclude_tmpdir_env_var", ":tmpdir")]
        {
            if older[setting] == true {
                profile["filesystem"][folder] = "read".into();
            }
        }
        profile["network"] = json!({"enabled": older["network_access"] == true});
    }
    for path in protected {
        profile["filesystem"][&*path.to_string_lossy()] = "read".into();
    }
    resume["config"]["permissions"][PROFILE] = profile;
    resume["permissions"] = PROFILE.into();
}
