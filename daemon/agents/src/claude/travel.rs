//! Takes the user's deny rules, sandbox and guard hooks for Claude Code to another machine.

use super::{
    hooks::GUARD_EVENT,
    settings::{self, append, entry, strings},
    store, trust,
};
use crate::{
    Fork,
    inherit::read_json,
    travel::{FILES_MARK, Requirement, Restrictions},
};
use cwctl_protocol::text::excerpt;
use cwctl_system::{files::files_below, process};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn restrictions(fork: &Fork) -> Restrictions {
    let (mut travelling, mut guards) = (json!({}), Vec::new());
    let mut required = Vec::new();
    for layer in settings::users_layers(fork) {
        for list in ["deny", "ask"] {
            let rules = strings(&layer.settings["permissions"][list]).map(str::to_owned);
            append(&mut travelling, &["permissions", list], rules);
        }
        for (name, value) in layer.settings["sandbox"].as_object().into_iter().flatten() {
            *entry(&mut travelling, &["sandbox", name]) = value.clone();
        }
        guards.extend(guard_groups(&layer.settings).cloned());
    }
    for layer in settings::layers(fork) {
        let plugins = layer.settings["enabledPlugins"].as_object().into_iter().flatten();
        for (name, _) in plugins.filter(|(name, is_on)| **is_on == true && has_guard(fork, name)) {
            required.push(Requirement::new(format!("a hook of the plugin {name}"), name));
        }
    }
    let mut files = Vec::new();
    for hook in
        guards.iter_mut().filter_map(|group| group.get_mut("hooks")?.as_array_mut()).flatten()
    {
        if let Some(Value::String(command)) = hook.get_mut("command") {
            *command = with_travelling_scripts(fork, command, &mut files);
        }
    }
    travelling["hooks"] = json!({GUARD_EVENT: guards});
    let is_trusted = trust::is_given(fork);
    Restrictions { is_trusted, settings: travelling, files, required, ..Restrictions::default() }
}

fn guard_groups(settings: &Value) -> impl Iterator<Item = &Value> {
    settings["hooks"][GUARD_EVENT].as_array().into_iter().flatten()
}

pub fn brought_guards<'a>(fork: &Fork<'a>) -> impl Iterator<Item = &'a Value> {
    fork.inherited.brought.iter().flat_map(|brought| guard_groups(&brought.settings))
}

/// Whether an installed plugin has a hook that can deny a tool call.
fn has_guard(fork: &Fork, plugin: &str) -> bool {
    let list = store::home(fork.env).unwrap_or_default().join("plugins/installed_plugins.json");
    let installed = read_json(&list)["plugins"][plugin].take();
    let folders =
        installed.as_array().into_iter().flatten().filter_map(|it| it["installPath"].as_str());
    let mut files = folders.flat_map(|folder| {
        ["hooks/hooks.json", ".claude-plugin/plugin.json"].map(|name| Path::new(folder).join(name))
    });
    files.any(|file| fs::read_to_string(file).is_ok_and(|text| text.contains(GUARD_EVENT)))
}

/// Adds each script in the home folder that `command` runs to `files`, and has `command` name the copy.
fn with_travelling_scripts(
    fork: &Fork,
    command: &str,
    files: &mut Vec<(PathBuf, PathBuf)>,
) -> String {
    let Some(home) = fork.env.path("HOME") else { return command.to_owned() };
    let spellings =
        format!(r"(?:~|\$HOME|\$\{{HOME\}}|{})", regex::escape(&home.to_string_lossy()));
    let Ok(in_home) = Regex::new(&format!(r#"{spellings}("?)/([^\s"';|&<>()]+)"#)) else {
        return command.to_owned();
    };
    let hooks = store::home(fork.env).unwrap_or_default().join("hooks");
    let scripts = scripts_of(fork, command);
    let rewritten = in_home.replace_all(command, |found: &Captures| {
        let script = home.join(&found[2]);
        let is_of_project =
            fork.inherited.checkout.as_ref().is_some_and(|top| script.starts_with(top));
        if is_of_project || !scripts.contains(&script) || !is_text(&script) {
            return found[0].to_owned();
        }
        // A script among the hooks may well load its neighbours.
        let whole = if script.starts_with(&hooks) { &hooks } else { &script };
        let named = |file: PathBuf| Some((file.clone(), file.strip_prefix(&home).ok()?.to_owned()));
        files.extend(files_below(whole).into_iter().filter_map(named));
        format!("{FILES_MARK}{}/{}", &found[1], &found[2])
    });
    rewritten.into_owned()
}

/// A compiled program may not run on the other machine, which has to have its own.
fn is_text(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| !bytes.contains(&0))
}

/// The paths of the program that a hook's command starts, and of any script among its words.
fn scripts_of(fork: &Fork, command: &str) -> Vec<PathBuf> {
    const ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];
    let home = fork.env.path("HOME").unwrap_or_default();
    let folders = [("~", &home), ("$HOME", &home), ("$CLAUDE_PROJECT_DIR", &fork.users_cwd())];
    let expanded = |word: &String| {
        let word = word.replace(['{', '}'], "");
        let below = |(name, folder): &(&str, &PathBuf)| {
            Some(folder.join(word.strip_prefix(name)?.strip_prefix('/')?))
        };
        folders.iter().find_map(below).or(word.starts_with('/').then(|| word.clone().into()))
    };
    let is_script =
        |path: &Path| path.extension().is_some_and(|own| ENDINGS.iter().any(|it| own == *it));
    let words = shlex::split(command).unwrap_or_default();
    let paths = words.iter().enumerate().filter_map(|(place, word)| Some((place, expanded(word)?)));
    paths.filter(|(place, path)| *place == 0 || is_script(path)).map(|(_, path)| path).collect()
}

/// Claude Code lets a call through when its hook cannot be run.
pub fn missing_guard(fork: &Fork) -> Option<String> {
    const BUILT_IN: &str = "if case while for test [ [[ echo printf exit read cd set export exec command true false : . source { (";
    let layers = settings::layers(fork);
    let groups = layers.iter().flat_map(|layer| guard_groups(&layer.settings));
    let hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
    hooks.filter_map(|hook| hook["command"].as_str()).find_map(|command| {
        let program = shlex::split(command)?.into_iter().next().filter(|word| {
            !word.contains(['/', '=', '$', '(', ';'])
                && BUILT_IN.split(' ').all(|built_in| built_in != word)
                && process::on_path(fork.env, word).is_none()
        });
        let script = scripts_of(fork, command).into_iter().find(|script| !script.exists());
        let missing = program.or(script.map(|script| script.display().to_string()))?;
        Some(format!("the hook `{}`. It needs {missing}", excerpt(command, 120)))
    })
}

/// Adds the brought hooks and sandbox to a worker's `--settings`.
pub fn add_brought(settings: &mut Value, fork: &Fork) {
    let Some(brought) = &fork.inherited.brought else { return };
    let guards = Vec::from_iter(guard_groups(settings).chain(brought_guards(fork)).cloned());
    if !guards.is_empty() {
        settings["hooks"][GUARD_EVENT] = guards.into();
        settings["disableAllHooks"] = false.into();
    }
    for (name, value) in brought.settings["sandbox"].as_object().into_iter().flatten() {
        *entry(settings, &["sandbox", name]) = value.clone();
    }
}
