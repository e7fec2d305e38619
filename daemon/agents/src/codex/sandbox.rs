//! Codex's own sandbox: the user's limits, with cwctl's added to them.
//!
//! A worker gets a permission profile that extends the user's. Of two paths in it, the longer decides.

use super::{config, history::History};
use crate::{Confinement, Fork, Origin};
use cwctl_protocol::{Environment, input::expand_home, status::Mode};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const FULL_ACCESS: &str = "danger-full-access";
const PROFILE: &str = "cwctl-worker";
const ROOTS: &str = ":workspace_roots";
/// Against profiles that extend each other in a circle.
const MOST_PROFILES: usize = 16;

/// None if these settings say nothing of it.
fn is_off(config: &Value) -> Option<bool> {
    match (config["sandbox_mode"].as_str(), config["default_permissions"].as_str()) {
        (_, Some(profile)) => Some(profile == format!(":{FULL_ACCESS}")),
        (mode, None) => Some(mode? == FULL_ACCESS),
    }
}

pub fn is_on(fork: &Fork) -> bool {
    // A reader has it unless cwctl's own sandbox keeps it from writing.
    (fork.mode != Mode::Write && fork.confinement.only_writable.is_none())
        || !config::layers(fork).iter().rev().find_map(is_off).unwrap_or(false)
        || !parents_denials(fork).is_empty()
}

/// The paths and patterns that the parent could not read on its last turn. It may have had a profile
/// that the settings do not choose.
fn parents_denials(fork: &Fork) -> Vec<PathBuf> {
    let mut denied = Vec::new();
    let Some(Ok(history)) = fork.history.as_deref().map(History::open) else { return denied };
    // A history that cannot be read fails the run before it starts.
    let _ = history.read(|_, _, line| {
        if line.kind() == "turn_context" {
            let files = line.get("payload").get("permission_profile").get("file_system");
            let entries = files.get("entries").objects();
            let paths = entries
                .iter()
                .filter(|entry| entry.get("access").is("deny"))
                .map(|entry| entry.get("path"));
            denied = paths
                .filter_map(|path| path.get("path").string().or(path.get("pattern").string()))
                .map(PathBuf::from)
                .collect();
        }
        Ok(())
    });
    denied
}

/// A thread remembers the worker's profile, which only cwctl defines. This setting chooses the user's own.
pub fn users_own(env: &Environment) -> String {
    let config = config::users(env);
    match (config["sandbox_mode"].as_str(), &config["default_permissions"]) {
        (_, profile @ Value::String(_)) => format!("default_permissions={profile}"),
        (mode, _) => format!("sandbox_mode={}", mode.unwrap_or("workspace-write")),
    }
}

/// What decides a worker's sandbox, besides the settings that Codex reports.
#[derive(Default)]
pub struct Bounds {
    is_on: bool,
    writes: bool,
    confinement: Confinement,
    parents_denials: Vec<PathBuf>,
    /// The worktree and the user's checkout.
    origin: Option<(PathBuf, PathBuf)>,
    users_cwd: PathBuf,
    home: Option<PathBuf>,
}

impl Bounds {
    pub fn of(fork: &Fork) -> Self {
        Self {
            is_on: is_on(fork),
            writes: fork.mode == Mode::Write,
            confinement: fork.confinement.clone(),
            parents_denials: parents_denials(fork),
            origin: fork
                .origin
                .map(|origin| (origin.worktree.to_owned(), origin.checkout.to_owned())),
            users_cwd: fork.users_cwd(),
            home: fork.env.path("HOME"),
        }
    }

    /// Completes the parameters of `thread/resume`. `config` holds in the worker's folder.
    pub fn apply(&self, resume: &mut Value, config: &Value) {
        if !self.is_on && is_off(config) == Some(true) {
            resume["sandbox"] = FULL_ACCESS.into();
            return;
        }
        let named = config["default_permissions"].as_str().filter(|name| !name.starts_with(':'));
        let users = match named {
            Some(name) => entries_of_profile(config, name),
            None => entries_of_mode(&config["sandbox_workspace_write"]),
        };
        let mut profile = json!({
            "extends": named.unwrap_or(":workspace"),
            "filesystem": self.filesystem(&users),
        });
        if named.is_none() {
            let has_network = is_off(config) == Some(true)
                || config["sandbox_workspace_write"]["network_access"] == true;
            profile["network"] = json!({"enabled": has_network && self.writes});
        }
        resume["config"]["permissions"][PROFILE] = profile;
        resume["permissions"] = PROFILE.into();
    }

    fn filesystem(&self, users: &Map<String, Value>) -> Value {
        let Confinement { protected, only_writable, .. } = &self.confinement;
        let key = |path: &Path| path.to_string_lossy().into_owned();
        let is_narrowed = !self.writes || only_writable.is_some();
        let mut entries = json!({});
        if is_narrowed {
            entries = json!({":slash_tmp": "read", ":tmpdir": "read"});
        }
        // Each path that the user has closed, and whether it can still be read.
        let mut closed: Vec<(PathBuf, &str)> =
            self.parents_denials.iter().map(|path| (path.clone(), "deny")).collect();
        for (name, access) in users {
            let path = expand_home(name.as_ref(), self.home.as_deref());
            let is_protected = protected.iter().any(|protected| path.starts_with(protected));
            match access.as_str() {
                Some("write") if is_narrowed || is_protected => entries[name] = "read".into(),
                Some(access @ ("deny" | "none" | "read")) if path.is_absolute() => {
                    closed.push((path, access))
                }
                Some(access) => entries[name] = access.into(),
                None => {}
            }
        }
        for (below, access) in users.get(ROOTS).and_then(Value::as_object).into_iter().flatten() {
            match access.as_str() {
                Some("write") if !self.writes => entries[ROOTS][below] = "read".into(),
                Some(access @ ("deny" | "none")) => {
                    closed.push((self.users_cwd.join(below), access))
                }
                _ => {}
            }
        }
        entries[ROOTS]["."] = if self.writes { "write" } else { "read" }.into();
        protected.iter().for_each(|path| entries[key(path)] = "read".into());
        only_writable.iter().flatten().for_each(|path| entries[key(path)] = "write".into());
        // What is closed in the checkout is closed in the worktree, and the other way round.
        let origin = self.origin.as_ref().map(|(worktree, checkout)| Origin { worktree, checkout });
        for (path, access) in closed {
            let is_root = origin.is_some_and(|origin| origin.checkout == path) && access == "read";
            let counterpart =
                origin.and_then(|origin| origin.counterpart(&path)).filter(|_| !is_root);
            for path in [path].into_iter().chain(counterpart) {
                if entries[key(&path)] != "deny" {
                    entries[key(&path)] = access.into();
                }
            }
        }
        entries
    }
}

/// Those of a profile and of the profiles that it extends.
fn entries_of_profile(config: &Value, name: &str) -> Map<String, Value> {
    let profile = |name: &str| config["permissions"].get(name);
    let chain = std::iter::successors(profile(name), |child| profile(child["extends"].as_str()?));
    let mut entries = Map::new();
    for (path, access) in
        chain.take(MOST_PROFILES).filter_map(|chain| chain["filesystem"].as_object()).flatten()
    {
        match (entries.get_mut(path), access) {
            (None, _) => drop(entries.insert(path.clone(), access.clone())),
            (Some(Value::Object(nearer)), Value::Object(below)) => {
                for (path, access) in below {
                    nearer.entry(path).or_insert(access.clone());
                }
            }
            _ => {}
        }
    }
    entries
}

/// The same for the older way to set limits.
fn entries_of_mode(settings: &Value) -> Map<String, Value> {
    let roots = settings["writable_roots"].as_array().into_iter().flatten();
    let mut entries: Map<String, Value> =
        roots.filter_map(|root| Some((root.as_str()?.to_owned(), "write".into()))).collect();
    for (setting, folder) in
        [("exclude_slash_tmp", ":slash_tmp"), ("exclude_tmpdir_env_var", ":tmpdir")]
    {
        if settings[setting] == true {
            entries.insert(folder.to_owned(), "read".into());
        }
    }
    entries
}
