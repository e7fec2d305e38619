//! Keeps pnpm's store where it is without the guard.
//!
//! Under mounts the checkout is a mount of its own, and no hard link crosses into it. Other package
//! managers then copy their files. pnpm starts a new store inside the checkout, which would land.

use cwctl_protocol::Environment;
use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Releases up to 10 read the first, and later ones the second.
const VARIABLES: [&str; 2] = ["npm_config_store_dir", "pnpm_config_store_dir"];

/// None if pnpm is not in use, or if the user has chosen a store. `cwd` is where the program starts.
pub fn variables(env: &Environment, cwd: &Path) -> Option<[(&'static str, PathBuf); 2]> {
    let home = env.path("HOME")?;
    let has = |name: &str| cwd.ancestors().any(|folder| folder.join(name).exists());
    let is_installed =
        env::split_paths(env.get("PATH")?).any(|folder| folder.join("pnpm").exists());
    // npm warns of the variable, so a project of npm's goes without.
    let is_in_use = has("pnpm-lock.yaml") || is_installed && !has("package-lock.json");
    if !is_in_use || is_store_chosen(env, &home, cwd) {
        return None;
    }
    let data = env.path("XDG_DATA_HOME").unwrap_or(home.join(".local/share"));
    let store = env.path("PNPM_HOME").unwrap_or(data.join("pnpm")).join("store");
    Some(VARIABLES.map(|name| (name, store.clone())))
}

fn is_store_chosen(env: &Environment, home: &Path, cwd: &Path) -> bool {
    let config = env.path("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("pnpm");
    let users = [home.join(".npmrc"), config.join("rc"), config.join("config.yaml")];
    let projects = cwd
        .ancestors()
        .flat_map(|folder| [folder.join(".npmrc"), folder.join("pnpm-workspace.yaml")]);
    let names_store =
        |line: &str| ["store-dir", "storeDir"].iter().any(|key| line.starts_with(key));
    let mut texts =
        users.into_iter().chain(projects).filter_map(|user| fs::read_to_string(user).ok());
    env.iter().any(|(name, _)| VARIABLES.contains(&&*name.to_lowercase()))
        || texts.any(|text| text.lines().any(names_store))
}
