//! The user's `config.toml`. It is read at each submission, so an edit needs no restart.

use crate::{machines::pool, validate};
use cwctl_keeper::hooks::HookCommands;
use cwctl_protocol::{
    Environment, Error, Result,
    input::{expand_home, suggest},
    limits,
    status::Login,
};
use cwctl_system::{
    input,
    root::{Root, home, settings_file},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// The check of each board and handoff that is given none.
    check: Option<String>,
    worktree: WorktreeSettings,
    hooks: HookCommands,
    sandbox: SandboxSettings,
    mcp: McpSettings,
    workers: WorkerSettings,
    notifications: NotificationSettings,
    /// For a model's name, such as a deployment's, the name or the names under which its provider
    /// answers.
    models: BTreeMap<String, ServedAs>,
    /// The other machines that `--on` can name.
    machines: pool::Configured,
    /// Settings for the runs in one folder, as in `[projects."~/app"]`. These are any of the other
    /// settings but `machines`. The nearest folder wins, `writable` and `mcpServers` add up, and
    /// `""` turns a command off.
    projects: BTreeMap<PathBuf, Settings>,
}

/// As they apply to one folder.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub check: Option<String>,
    pub worktree: WorktreeSettings,
    pub hooks: HookCommands,
    pub sandbox: SandboxSettings,
    pub mcp: McpSettings,
    pub workers: WorkerSettings,
    pub notifications: NotificationSettings,
    pub models: BTreeMap<String, ServedAs>,
    #[serde(skip)]
    pub machines: pool::Configured,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkerSettings {
    /// The kind of login that workers are to have, whichever their parent had.
    pub login: Option<Login>,
    /// The names of your agent's MCP servers that every worker gets. By default a worker has none.
    pub mcp_servers: Vec<String>,
    /// How long a provider may turn a worker away, or a link be lost, before you are told; 900 by
    /// default.
    pub patience_seconds: Option<f64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotificationSettings {
    /// False turns off the desktop notification for each need and each finished board or handoff.
    pub desktop: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a model's name in quotes, or a list of names; quote a key that has a dot"
)]
pub enum ServedAs {
    One(String),
    Several(Vec<String>),
}

impl ServedAs {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// The folder for worktrees; by default `worktrees` in the control root. A relative path is
    /// from the top of the checkout.
    pub dir: Option<PathBuf>,
    /// A shell command that prepares each new worktree, such as `npm ci`.
    pub setup: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Further paths that `--sandbox workspace` may write to, such as `~/.cargo`. Those that do not
    /// exist are passed over.
    pub writable: Vec<PathBuf>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// False lets an agent start unconfined work through `cwctl mcp`.
    pub sandbox: Option<bool>,
}

impl Settings {
    /// Blocks. A project's settings win over those of the folders above it.
    pub fn load(root: &Root, env: &Environment, cwd: &Path) -> Result<Self> {
        let path = settings_file(root, env);
        if path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        let text = input::read_text("the settings", &path)?;
        Self::parse(&text, home(env).as_deref(), cwd).map_err(|error| error.at(path.display()))
    }

    pub fn parse(text: &str, home: Option<&Path>, cwd: &Path) -> Result<Self> {
        let File {
            check,
            worktree,
            hooks,
            sandbox,
            mcp,
            workers,
            notifications,
            models,
            machines,
            projects,
        } = toml::from_str(text).map_err(|error| explain(&error, text))?;
        machines.iter().try_for_each(|(name, machine)| pool::require_valid(name, machine))?;
        let mut settings =
            Self { check, worktree, hooks, sandbox, mcp, workers, notifications, models, machines }
                .checked(home)?;
        let mut applying = Vec::new();
        for (folder, project) in projects {
            let folder = input::settle("the project", &expand_home(&folder, home))?;
            let project = project.checked(home)?;
            applying.extend(cwd.starts_with(&folder).then_some((folder, project)));
        }
        applying.sort_by_key(|(folder, _)| folder.components().count());
        for (
            _,
            Self { check, worktree, hooks, sandbox, mcp, workers, notifications, models, .. },
        ) in applying
        {
            settings.check = check.or(settings.check);
            settings.worktree.dir = worktree.dir.or(settings.worktree.dir);
            settings.worktree.setup = worktree.setup.or(settings.worktree.setup);
            settings.hooks.create = hooks.create.or(settings.hooks.create);
            settings.hooks.remove = hooks.remove.or(settings.hooks.remove);
            settings.hooks.end = hooks.end.or(settings.hooks.end);
            settings.hooks.need = hooks.need.or(settings.hooks.need);
            settings.hooks.timeout_seconds =
                hooks.timeout_seconds.or(settings.hooks.timeout_seconds);
            settings.sandbox.writable.extend(sandbox.writable);
            settings.mcp.sandbox = mcp.sandbox.or(settings.mcp.sandbox);
            settings.workers.login = workers.login.or(settings.workers.login);
            settings.workers.mcp_servers.extend(workers.mcp_servers);
            settings.workers.patience_seconds =
                workers.patience_seconds.or(settings.workers.patience_seconds);
            settings.notifications.desktop =
                notifications.desktop.or(settings.notifications.desktop);
            settings.models.extend(models);
        }
        // An empty command turns off the one that it overrides.
        for command in [
            &mut settings.check,
            &mut settings.worktree.setup,
            &mut settings.hooks.create,
            &mut settings.hooks.remove,
            &mut settings.hooks.end,
            &mut settings.hooks.need,
        ] {
            command.take_if(|command| command.trim().is_empty());
        }
        Ok(settings)
    }

    fn checked(mut self, home: Option<&Path>) -> Result<Self> {
        let seconds = self.hooks.timeout_seconds();
        if !(seconds > 0.0 && seconds <= limits::WAIT_SECONDS) {
            let hint = format!("Give more than 0 seconds, and up to {}.", limits::WAIT_SECONDS);
            return Err(Error::invalid(format!("`hooks.timeoutSeconds` is {seconds}"), hint));
        }
        if let Some(seconds) = self.workers.patience_seconds {
            validate::seconds("workers.patienceSeconds", seconds, limits::TIMEOUT_SECONDS)?;
        }
        if self.workers.login == Some(Login::Unrecognized) {
            let hint = format!("Use one of: {}.", Login::WORDS.join(", "));
            return Err(Error::invalid("`workers.login` is no kind of login", hint));
        }
        for path in self.worktree.dir.iter_mut().chain(&mut self.sandbox.writable) {
            let text = path.to_string_lossy();
            if text.trim().is_empty() || text.trim() != text || text.contains(['$', '\0']) {
                let hint =
                    "Write the path out, with no space around it. `~` works, and variables do not.";
                return Err(Error::invalid(format!("`{text}` is not a usable path"), hint));
            }
            *path = expand_home(path, home);
        }
        self.sandbox
            .writable
            .iter()
            .try_for_each(|path| input::require_absolute("the writable path", path))?;
        Ok(self)
    }
}

fn explain(error: &toml::de::Error, text: &str) -> Error {
    let start = error.span().map_or(0, |span| span.start);
    let line = text.as_bytes()[..start.min(text.len())].split(|&byte| byte == b'\n').count();
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let (problem, hint) = match quoted.next().filter(|_| error.message().starts_with("unknown field")) {
        Some(name) => {
            let known: Vec<_> = quoted.collect();
            let listed = || format!("The settings there are: {}.", known.join(", "));
            (format!("unknown setting `{name}`"), suggest(name, known.iter().copied()).unwrap_or_else(listed))
        }
        None => (
            error.message().replace("f64", "a number").replace("a sequence", "a list"),
            r#"The file is TOML: `[section]`, and below it lines such as `name = "text"`, with straight quotes."#.to_owned(),
        ),
    };
    Error::invalid(format!("line {line}: {problem}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, cwd: &str) -> Result<Settings> {
        Settings::parse(text, Some(Path::new("/nowhere/home")), Path::new(cwd))
    }

    #[test]
    fn the_nearest_project_wins() {
        let text = r#"
            worktree = { setup = "all", dir = "~/trees" }
            projects."~/app/web".worktree.setup = ""
            projects."~/app".worktree.setup = "app"
        "#;
        let setup = |cwd| parse(text, cwd).unwrap().worktree.setup;
        assert_eq!(setup("/nowhere/home/application").as_deref(), Some("all"));
        assert_eq!(setup("/nowhere/home/app/src").as_deref(), Some("app"));
        assert_eq!(setup("/nowhere/home/app/web"), None);
        assert_eq!(
            parse(text, "/").unwrap().worktree.dir.unwrap(),
            Path::new("/nowhere/home/trees")
        );
    }

    #[test]
    fn a_mistake_names_its_line_and_its_correction() {
        let error = parse("[hooks]\nworktree_create = 'x'", "/").err().unwrap();
        assert_eq!(error.message, "line 2: unknown setting `worktree_create`");
        assert_eq!(error.hint, "Did you mean `WorktreeCreate`?");
        let error = parse("[sandbox]\n\nwritable = '/cache'", "/").err().unwrap();
        assert!(
            error.message.starts_with("line 3: ") && error.message.ends_with("a list"),
            "{error}"
        );
        for text in ["hooks.timeoutSeconds = nan", "worktree.dir = '$HOME/x'", "projects.app = {}"]
        {
            assert!(parse(text, "/").is_err(), "{text}");
        }
    }
}
