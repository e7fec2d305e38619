//! The user's checkout, as far as a run on another machine needs it: its commit, the settings of Git and
//! of the agents, and the hooks. The far side keeps a stand-in for it, which its worktrees are made from.

use super::parcel::{Luggage, Shipped};
use cwctl_agents::{PROJECT_SETTINGS, travel::Folders};
use cwctl_git::{
    Git,
    config::{Config, file_entry},
    hooks::Hooks,
    path_of, records, some_paths,
    store::Store,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result,
    input::{decode, expand_home},
};
use cwctl_system::{digest, files, root::Root};
use cwctl_worktree::include;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
};

/// What agents read in a folder of the user's checkout, besides [`PROJECT_SETTINGS`].
const READ_BY_AGENTS: &str = "CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md .claude/CLAUDE.md \
    .claude/hooks .claude/rules .claude/skills .claude/commands .claude/agents";
const CLAUDE_SHARED: &str = ".claude/settings.json";
const CLAUDE_LOCAL: &str = ".claude/settings.local.json";
const GIT_SETTINGS: [&str; 4] = ["user.name", "user.email", "core.autocrlf", "core.eol"];

#[derive(Serialize, Deserialize)]
pub struct Project {
    /// Tells it from the user's other checkouts.
    pub key: String,
    /// The name of its folder.
    pub name: PathBuf,
    pub head: ObjectId,
    /// The folder that the work was asked for in, from the top.
    pub folder: PathBuf,
    /// As a config file has them.
    pub git_settings: String,
    /// The user's hooks, from the top. None if they have none.
    pub hooks: Option<PathBuf>,
    /// The commits at which a shallow clone's history ends.
    pub shallow: String,
    /// What the stand-in has beyond its commit. Each place is from the top.
    pub files: Vec<Shipped>,
    /// Files of settings, with marks in place of this machine's folders.
    pub settings: Vec<(PathBuf, Value)>,
}

pub struct Source<'a> {
    pub root: &'a Root,
    /// In the user's own checkout.
    pub git: &'a Git,
    pub env: &'a Environment,
    pub folder: &'a Path,
    /// Whether the files of `.worktreeinclude` may travel.
    pub includes: bool,
}

impl Source<'_> {
    /// Blocks. `fallback` is the commit for a checkout that has none.
    pub fn describe(&self, fallback: &ObjectId, luggage: &mut Luggage) -> Result<Project> {
        let (git, repo) = (self.git, &self.git.repo);
        let config = Config::read(git)?;
        require_no_filter(git, &config)?;
        let scratch = files::scratch_dir(&self.root.staging())?;
        let store = Store(scratch.path().to_owned());
        let hooks = Some(Hooks::of(git, self.env, &store)?).filter(|hooks| !hooks.is_empty());
        let is_in_checkout = |hooks: &&Hooks| {
            hooks.home().starts_with(&repo.top)
                && !hooks.home().starts_with(&repo.common_dir)
                && hooks.home() != repo.top
        };
        let in_checkout = hooks.as_ref().filter(is_in_checkout);

        let mut paths = self.uncommitted_settings(in_checkout.map(Hooks::home))?;
        if self.includes {
            paths.extend(include::listed(&store.open(git)?)?);
        }
        let mut files = Vec::new();
        for path in paths {
            for file in files::files_below(&repo.top.join(path)) {
                files.push(luggage.add_file(&file, file.strip_prefix(&repo.top).unwrap_or(&file))?);
            }
        }
        let hooks_place = match (in_checkout, &hooks) {
            (Some(hooks), _) => hooks.folder.strip_prefix(&repo.top).ok().map(Path::to_owned),
            (None, Some(hooks)) => {
                files.extend(hook_files(&hooks.folder, luggage)?);
                Some(PathBuf::from(".git/hooks"))
            }
            (None, None) => None,
        };
        let read = |path: &Path| fs::read(path).unwrap_or_default();
        let ignored =
            [read(&self.global_excludes(&config)), read(&repo.common_dir.join("info/exclude"))];
        files.push(luggage.add_bytes(ignored.join(&b'\n'), ".git/info/exclude"));
        files.push(
            luggage
                .add_bytes(read(&repo.common_dir.join("info/attributes")), ".git/info/attributes"),
        );

        let travels = |key: &str| GIT_SETTINGS.contains(&key) || key.starts_with("hook.");
        let entries = config.0.iter().filter(|entry| travels(&entry.key));
        Ok(Project {
            key: digest::of(repo.top.as_os_str().as_encoded_bytes()).as_str()[..16].to_owned(),
            name: repo.top.file_name().unwrap_or("checkout".as_ref()).into(),
            head: git.commit_named("HEAD")?.unwrap_or(fallback.clone()),
            folder: self.folder.to_owned(),
            git_settings: entries
                .map(|entry| file_entry(&entry.key, entry.value.as_deref()))
                .collect(),
            hooks: hooks_place,
            shallow: fs::read_to_string(repo.common_dir.join("shallow")).unwrap_or_default(),
            files,
            settings: self.claude_settings(),
        })
    }

    /// From the top, each that is untracked, ignored or changed.
    fn uncommitted_settings(&self, hooks: Option<&Path>) -> Result<Vec<PathBuf>> {
        let top = &self.git.repo.top;
        let mut wanted = Vec::from_iter(hooks.map(Path::to_owned));
        wanted.extend(self.includes.then(|| top.join(".worktreeinclude")));
        for folder in self.folder.ancestors().map(|folder| top.join(folder)) {
            wanted.extend(READ_BY_AGENTS.split_whitespace().map(|name| folder.join(name)));
            for (agents, names) in PROJECT_SETTINGS {
                // A list of MCP servers restricts nothing, and often has keys.
                let names = names.iter().filter(|name| **name != "mcp.json");
                wanted.extend(names.map(|name| folder.join(agents).join(name)));
            }
        }
        wanted.retain(|path| path.exists());
        if wanted.is_empty() {
            return Ok(wanted);
        }
        let call = self.git.call("--literal-pathspecs ls-files -z --others --modified --");
        Ok(records(&call.args(wanted).bytes()?).map(|path| path_of(path).into()).collect())
    }

    /// The local ones go without their variables and their login.
    fn claude_settings(&self) -> Vec<(PathBuf, Value)> {
        let (top, home) = (&self.git.repo.top, self.env.path("HOME"));
        let folders = Folders { checkout: top, home: home.as_deref() };
        let main = cwctl_git::Repo::main_checkout_of(top).unwrap_or(top.clone());
        let places = [self.folder.join(CLAUDE_SHARED), self.folder.join(CLAUDE_LOCAL)];
        let mut sources = Vec::from_iter(places.map(|place| (top.join(&place), place)));
        // Those of the main checkout hold in all folders and worktrees of the repository.
        if sources.iter().all(|(file, _)| *file != main.join(CLAUDE_LOCAL)) {
            sources.insert(0, (main.join(CLAUDE_LOCAL), CLAUDE_LOCAL.into()));
        }
        let mut found: Vec<(PathBuf, Value)> = Vec::new();
        for (file, place) in sources {
            let read = || serde_json::from_str(&decode(&fs::read(&file).ok()?).ok()?).ok();
            let Some(Value::Object(mut fields)) = read() else { continue };
            if place.ends_with(CLAUDE_LOCAL) {
                fields.retain(|name, _| !["env", "apiKeyHelper"].contains(&&**name));
            }
            let mut settings = Value::Object(fields);
            folders.mark(&mut settings);
            match found.iter_mut().find(|(known, _)| *known == place) {
                Some((_, known)) => merge(known, settings),
                None => found.push((place, settings)),
            }
        }
        found
    }

    fn global_excludes(&self, config: &Config) -> PathBuf {
        let home = self.env.path("HOME");
        match config.get("core.excludesfile") {
            Some(file) => expand_home(file.as_ref(), home.as_deref()),
            None => {
                let usual = home.unwrap_or_default().join(".config");
                self.env.path("XDG_CONFIG_HOME").unwrap_or(usual).join("git/ignore")
            }
        }
    }
}

/// As Claude Code joins its files of settings: lists add up, and the later value wins.
fn merge(settings: &mut Value, later: Value) {
    match (settings, later) {
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(name, value)| merge(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (settings, later) => *settings = later,
    }
}

fn hook_files(folder: &Path, luggage: &mut Luggage) -> Result<Vec<Shipped>> {
    let mut found = match cwctl_git::is_top(folder) {
        true => Vec::from_iter(
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()),
        ),
        false => files::files_below(folder),
    };
    found.retain(|file| file.is_file() && file.extension().is_none_or(|ending| ending != "sample"));
    let place =
        |file: &Path| Path::new(".git/hooks").join(file.strip_prefix(folder).unwrap_or(file));
    found.iter().map(|file| luggage.add_file(file, &place(file))).collect()
}

/// Without its filter, the other machine would work on pointers or on ciphertext.
fn require_no_filter(git: &Git, config: &Config) -> Result<()> {
    if config.0.iter().all(|entry| !entry.key.starts_with("filter.")) {
        return Ok(());
    }
    let listed =
        git.call("ls-files -z -- :(exclude,attr:!filter) :(exclude,attr:-filter)").bytes()?;
    if listed.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::SettingNotKept,
        format!(
            "these files go through a Git filter such as LFS or git-crypt, whose content and keys do not travel: {}",
            some_paths(records(&listed).map(path_of).take(5))
        ),
        "Run this project on this machine, or run cwctl in a clone on the other one.",
    ))
}
