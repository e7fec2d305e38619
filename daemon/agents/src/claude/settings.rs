//! The user's settings for Claude Code, and what a worker is given on top of them.
//!
//! In a worktree, Claude Code is told to take a project's settings from the user's checkout. So the
//! uncommitted ones count, and a worker's edits do not.

use super::{hooks::GUARD_EVENT, login, store, travel, trust};
use crate::{Fork, inherit::read_json};
use cwctl_protocol::{Error, ErrorKind, Result, input::expand_home};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode/managed-settings.json",
    false => "/etc/claude-code/managed-settings.json",
};
const LOCAL: &str = ".claude/settings.local.json";

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// The user's own, or their organisation's.
    Everywhere,
    /// In the folder where the user's agent stands.
    Folder,
    /// The local settings of the main checkout, which hold in all folders and worktrees of the
    /// repository. Claude Code does not find them from one of cwctl's worktrees.
    Repository,
    /// The user's own, from their own machine. Claude Code knows nothing of them.
    Brought,
}

impl Scope {
    fn is_of_project(self) -> bool {
        matches!(self, Self::Folder | Self::Repository)
    }
}

pub struct Layer {
    pub file: PathBuf,
    pub settings: Value,
    scope: Scope,
}

/// Those of the user's own agent. A later one wins.
fn all_layers(fork: &Fork) -> Vec<Layer> {
    let cwd = fork.users_cwd();
    let project = Some(trust::project_of(&cwd)).filter(|project| *project != cwd);
    let files = [
        (store::home(fork.env).map(|home| home.join("settings.json")), Scope::Everywhere),
        (Some(cwd.join(".claude/settings.json")), Scope::Folder),
        (Some(cwd.join(LOCAL)), Scope::Folder),
        (project.map(|project| project.join(LOCAL)), Scope::Repository),
        (Some(MANAGED.into()), Scope::Everywhere),
    ];
    let read = |(file, scope): (Option<PathBuf>, Scope)| {
        let settings = Some(read_json(file.as_ref()?)).filter(Value::is_object)?;
        Some(Layer { file: file?, settings, scope })
    };
    let brought = fork.inherited.brought.iter().map(|brought| Layer {
        file: store::home(fork.env).unwrap_or_default().join("settings.json"),
        settings: brought.settings.clone(),
        scope: Scope::Brought,
    });
    files.into_iter().filter_map(read).chain(brought).collect()
}

/// The user's own and their organisation's. A later one wins.
pub fn users_layers(fork: &Fork) -> impl Iterator<Item = Layer> {
    all_layers(fork).into_iter().filter(|layer| layer.scope == Scope::Everywhere)
}

/// Those that apply to a worker. A later one wins.
pub fn layers(fork: &Fork) -> Vec<Layer> {
    let (mut layers, is_trusted) = (all_layers(fork), trust::is_given(fork));
    layers.retain(|layer| is_trusted || !layer.scope.is_of_project());
    layers
}

/// The value of a variable, as Claude Code sees it.
pub fn variable(fork: &Fork, name: &str) -> Option<String> {
    let layers = layers(fork);
    let set = layers.iter().rev().find_map(|layer| layer.settings["env"][name].as_str());
    let value = set.or_else(|| fork.env.get(name)?.to_str());
    value.filter(|value| !value.is_empty()).map(str::to_owned)
}

/// Whether the project's own settings give the parent a login, which they cannot give a worker.
pub fn has_untrusted_login(fork: &Fork) -> bool {
    let has_helper =
        |layer: &Layer| layer.scope.is_of_project() && layer.settings["apiKeyHelper"].is_string();
    !trust::is_given(fork) && all_layers(fork).iter().any(has_helper)
}

/// The settings that Claude Code would miss, and that cwctl therefore passes on.
fn missed_layer(fork: &Fork) -> Option<Layer> {
    fork.origin?;
    layers(fork).into_iter().find(|layer| layer.scope == Scope::Repository)
}

/// The `env` of the missed settings. It may hold keys, so it stays off the command line.
pub fn missed_variables(fork: &Fork) -> Vec<(String, String)> {
    let env = missed_layer(fork).map(|mut layer| layer.settings["env"].take()).unwrap_or_default();
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    env.as_object().into_iter().flatten().map(|(name, it)| (name.clone(), text(it))).collect()
}

/// A variable in another file of settings would win over one that is passed in the environment.
pub fn require_variables_kept(fork: &Fork) -> Result<()> {
    let Some(missed) = missed_layer(fork) else { return Ok(()) };
    for layer in layers(fork).iter().take_while(|layer| layer.scope != Scope::Repository) {
        let mut variables = missed.settings["env"].as_object().into_iter().flatten();
        let is_overridden = |(name, value): &(&String, &Value)| {
            layer.settings["env"].get(name).is_some_and(|other| other != *value)
        };
        if let Some((name, _)) = variables.find(is_overridden) {
            let (file, other) = (missed.file.display(), layer.file.display());
            return Err(Error::new(
                ErrorKind::SettingNotKept,
                format!(
                    "in a worktree, `env.{name}` in {file} would give way to the one in {other}"
                ),
                format!("Set it in {} too.", fork.users_cwd().join(LOCAL).display()),
            ));
        }
    }
    Ok(())
}

/// For `--settings`.
pub fn for_worker(fork: &Fork) -> Value {
    let mut settings = missed_layer(fork).map_or(json!({}), |layer| layer.settings);
    settings["env"] = Map::new().into();
    settings["hooks"] = match settings["hooks"].get(GUARD_EVENT) {
        Some(guards) => json!({GUARD_EVENT: guards}),
        None => json!({}),
    };
    travel::add_brought(&mut settings, fork);
    if login::passes_over_key(fork) {
        settings["env"][login::KEY] = "".into();
    }
    // That variable would win over `--effort`.
    if let Some(level) =
        fork.selection.thinking.as_ref().filter(|thinking| *thinking != super::command::OFF)
    {
        settings["env"]["CLAUDE_CODE_EFFORT_LEVEL"] = level.as_str().into();
    }
    let is_trusted = trust::is_given(fork);
    for layer in all_layers(fork) {
        // An untrusted project's rules only restrict, and Claude Code itself applies them.
        let is_loaded =
            if layer.scope.is_of_project() { is_trusted } else { layer.scope == Scope::Everywhere };
        if !is_loaded || fork.origin.is_some() {
            add_restrictions(&mut settings, fork, &layer, is_loaded);
        }
    }
    settings
}

/// What is forbidden at a path of the checkout is forbidden at the same path of the worktree, and the
/// other way round. A worker's history is full of the first kind.
fn add_restrictions(settings: &mut Value, fork: &Fork, layer: &Layer, is_loaded: bool) {
    for list in ["deny", "ask"] {
        for rule in strings(&layer.settings["permissions"][list]) {
            let parts = rule.strip_suffix(')').and_then(|rule| rule.split_once('('));
            let rules = match parts {
                Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('!') => {
                    let paths = on_both_sides(fork, rule_path(fork, layer, path));
                    paths.map(|path| format!("{tool}(/{})", path.display())).collect()
                }
                _ if is_loaded => Vec::new(),
                _ => vec![rule.to_owned()],
            };
            append(settings, &["permissions", list], rules);
        }
    }
    for list in ["denyRead", "denyWrite"] {
        for path in strings(&layer.settings["sandbox"]["filesystem"][list]) {
            let folder = match layer.scope {
                Scope::Everywhere | Scope::Brought => layer.file.with_file_name(""),
                _ => fork.users_cwd(),
            };
            let path = folder.join(expand_home(path.as_ref(), fork.env.path("HOME").as_deref()));
            let paths = on_both_sides(fork, path).map(|path| path.display().to_string());
            append(settings, &["sandbox", "filesystem", list], paths);
        }
    }
}

/// The absolute pattern that a rule's path means for the user's own agent.
fn rule_path(fork: &Fork, layer: &Layer, pattern: &str) -> PathBuf {
    let cwd = fork.users_cwd();
    if let Some(absolute) = pattern.strip_prefix("//") {
        Path::new("/").join(absolute)
    } else if pattern.starts_with("~/") {
        expand_home(pattern.as_ref(), fork.env.path("HOME").as_deref())
    } else if let Some(below) = pattern.strip_prefix('/') {
        if layer.scope.is_of_project() { cwd.join(below) } else { layer.file.with_file_name(below) }
    } else if pattern.trim_end_matches('/').contains('/') {
        cwd.join(pattern)
    } else {
        cwd.join("**").join(pattern)
    }
}

fn on_both_sides(fork: &Fork, path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let path: PathBuf = path.components().collect();
    let counterpart = fork.origin.and_then(|origin| origin.counterpart(&path));
    [path].into_iter().chain(counterpart)
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Adds to the list at `keys`, which is made if it is not there.
pub fn append(settings: &mut Value, keys: &[&str], items: impl IntoIterator<Item = String>) {
    for item in items {
        let list = entry(settings, keys);
        match list.as_array_mut() {
            Some(list) => list.push(item.into()),
            None => *list = json!([item]),
        }
    }
}

/// The value at `keys`. Whatever the user has put in the way, and is no object, gives way.
pub fn entry<'a>(settings: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(settings, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}
