//! Codex reads its rules and hooks only from its own folder and the project's. So the user's own cannot
//! travel, and another machine has to have the same.

use super::{config, store};
use crate::{
    Fork,
    inherit::read_json,
    travel::{Requirement, Restrictions},
};
use cwctl_system::files::files_below;
use std::fs;

pub fn restrictions(fork: &Fork) -> Restrictions {
    let (home, config) = (store::home(fork.env).unwrap_or_default(), config::users(fork.env));
    let mut required = Vec::new();
    for file in files_below(&home.join("rules")) {
        let rules = fs::read_to_string(&file).unwrap_or_default();
        // Codex itself adds a rule for each command that the user allows for good.
        let rules = rules.split("prefix_rule").map(str::trim);
        let restricts = |rule: &&str| rule.contains("forbidden") || rule.contains("prompt");
        let what = format!("a rule in {}", file.display());
        required.extend(rules.filter(restricts).map(|rule| Requirement::new(&what, rule)));
    }
    for (name, settings) in
        [("hooks.json", &read_json(&home.join("hooks.json"))), ("config.toml", &config)]
    {
        let guards = settings["hooks"]["PreToolUse"].as_array().into_iter().flatten();
        let what = format!("a PreToolUse hook in {}", home.join(name).display());
        required.extend(guards.map(|guard| Requirement::new(&what, guard.to_string())));
    }
    let states =
        config["hooks"]["state"].as_object().into_iter().flat_map(|states| states.values());
    let enabled = states.filter(|state| state["enabled"] != false);
    Restrictions {
        is_trusted: !config::trusted_folders(fork).is_empty(),
        trusted_hooks: enabled
            .filter_map(|state| Some(state["trusted_hash"].as_str()?.to_owned()))
            .collect(),
        required,
        ..Restrictions::default()
    }
}
