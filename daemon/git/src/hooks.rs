//! The user's hooks that judge a commit.

use super::{
    Git,
    config::{Config, is_true},
    fingerprint,
    private::copy_if_there,
    store::Store,
};
use cwctl_protocol::{Environment, Error, Result, Sha256, input::expand_home};
use cwctl_system::{files, process};
use std::{
    fs,
    path::{Path, PathBuf},
};

pub const PRE_COMMIT: &str = "pre-commit";
pub const PREPARE_MESSAGE: &str = "prepare-commit-msg";
pub const CHECK_MESSAGE: &str = "commit-msg";
const EVENTS: [&str; 3] = [PRE_COMMIT, PREPARE_MESSAGE, CHECK_MESSAGE];
/// In the store: the hooks as they were before a worker changed them.
const AS_FOUND: &str = "hooks";

#[derive(Clone)]
pub struct Hooks {
    pub folder: PathBuf,
    /// Each event and command that the config gives as `hook.NAME.*`.
    configured: Vec<(String, String)>,
}

/// A copy of the hooks, made before a worker that could change them.
pub struct HooksBefore {
    copy: PathBuf,
    fingerprint: Option<Sha256>,
}

impl Hooks {
    /// `git` is in the user's own checkout, so a relative `core.hooksPath` leads to their files.
    pub fn of(git: &Git, env: &Environment, store: &Store) -> Result<Self> {
        let config = Config::read(git)?;
        let folder = match config.get("core.hookspath") {
            Some(path) => {
                git.repo.top.join(expand_home(path.as_ref(), env.path("HOME").as_deref()))
            }
            None => git.repo.common_dir.join("hooks"),
        };
        let configured = config.0.iter().filter_map(|entry| {
            let name = entry.key.strip_prefix("hook.")?.strip_suffix(".event")?;
            let command = config.get(&format!("hook.{name}.command"))?.to_owned();
            let is_enabled = config.get(&format!("hook.{name}.enabled")).is_none_or(is_true);
            is_enabled.then(|| (entry.value.clone().unwrap_or_default(), command))
        });
        let mut hooks = Self { folder, configured: configured.collect() };
        hooks.prefer_as_found(store);
        Ok(hooks)
    }

    pub fn is_empty(&self) -> bool {
        EVENTS.iter().all(|event| self.scripts(event).is_empty())
    }

    /// Shell commands that take the hook's arguments, in the order in which Git would run them.
    pub fn scripts(&self, event: &str) -> Vec<String> {
        let configured = self.configured.iter().filter(|(of, _)| of == event);
        let file = Some(self.folder.join(event)).filter(|file| process::is_executable(file));
        let file = file.and_then(|file| Some(shlex::try_quote(file.to_str()?).ok()?.into_owned()));
        let commands = configured.map(|(_, command)| command.clone()).chain(file);
        commands.map(|command| format!("{command} \"$@\"")).collect()
    }

    /// What the hooks say, for finding the scripts and tools that they run.
    pub fn text(&self) -> String {
        let folders = [self.folder.as_path(), self.home()];
        let files = folders.into_iter().flat_map(|folder| EVENTS.map(|event| folder.join(event)));
        let texts = files.filter_map(|file| fs::read_to_string(file).ok());
        let configured = self.configured.iter().map(|(_, command)| command.clone());
        texts.chain(configured).collect::<Vec<_>>().join("\n")
    }

    /// Husky's hooks in `.husky/_` only call the user's scripts in the folder above.
    pub fn home(&self) -> &Path {
        self.folder.parent().filter(|_| self.folder.ends_with("_")).unwrap_or(&self.folder)
    }

    fn prefer_as_found(&mut self, store: &Store) {
        let copy = store.0.join(AS_FOUND);
        if copy.exists() {
            self.folder = if self.folder.ends_with("_") { copy.join("_") } else { copy };
        }
    }

    pub fn copy_before_worker(&self, store: &Store) -> Result<Option<HooksBefore>> {
        if self.is_empty() || self.home().starts_with(&store.0) || super::is_top(self.home()) {
            return Ok(None);
        }
        let copy = store.0.join("hooks-before");
        files::remove_all(&copy)?;
        let home = self.home().canonicalize();
        let copied = home.and_then(|home| copy_if_there(&home, &copy));
        copied.map_err(|cause| Error::io("copy", self.home(), &cause))?;
        Ok(Some(HooksBefore { copy, fingerprint: fingerprint::of(self.home()) }))
    }

    /// If they were changed meanwhile, the copy judges this attempt and all later ones.
    pub fn disregard_changes(&mut self, before: HooksBefore, store: &Store) -> Result<()> {
        if fingerprint::of(self.home()) == before.fingerprint {
            return files::remove_all(&before.copy);
        }
        let kept = store.0.join(AS_FOUND);
        fs::rename(&before.copy, &kept).map_err(|cause| Error::io("write", &kept, &cause))?;
        self.prefer_as_found(store);
        Ok(())
    }
}
