//! The daemon as a per-user service.

mod launchd;
mod systemd;

use cwctl_protocol::{Error, Result, text::excerpt};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tokio::process::Command;

const COMMAND_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

#[derive(serde::Serialize)]
pub struct ServiceFile {
    pub path: PathBuf,
    pub content: String,
}

/// The commands for each job, in order, each as its words.
pub struct Commands {
    pub enable: Vec<Vec<String>>,
    pub start: Vec<Vec<String>>,
    /// Fails unless the manager is running the service.
    pub check: Vec<Vec<String>>,
    pub disable: Vec<Vec<String>>,
    /// After the files are gone.
    pub forget: Vec<Vec<String>>,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// Every file that may be installed, the service's own first.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        let user = directories::BaseDirs::new()
            .ok_or_else(|| Error::invalid("this user has no home folder", "Set HOME."))?;
        Ok(match self {
            Self::Systemd => systemd::paths(&user),
            Self::Launchd => vec![launchd::path(&user)],
        })
    }

    pub fn files(self, program: &Path, root: &Path) -> Result<Vec<ServiceFile>> {
        let contents = match self {
            Self::Systemd => systemd::contents(plain(program)?, plain(root)?)?,
            Self::Launchd => vec![launchd::content(plain(program)?, plain(root)?)],
        };
        Ok(self
            .paths()?
            .into_iter()
            .zip(contents)
            .map(|(path, content)| ServiceFile { path, content })
            .collect())
    }

    /// For the files that are installed now.
    pub fn commands(self) -> Result<Commands> {
        let paths = self.paths()?;
        Ok(match self {
            Self::Systemd => systemd::commands(&paths),
            Self::Launchd => launchd::commands(&paths[0]),
        })
    }

    /// The installed service's file, whichever control root it serves.
    pub fn installed(self) -> Option<ServiceFile> {
        let path = self.paths().ok()?.swap_remove(0);
        Some(ServiceFile { content: fs::read_to_string(&path).ok()?, path })
    }

    /// The installed service's control root, as its file spells it.
    pub fn installed_root(self) -> Option<String> {
        let content = self.installed()?.content;
        let setting = content.split_once("CWCTL_ROOT")?.1;
        let root = match self {
            Self::Systemd => setting.strip_prefix('=')?.lines().next()?.trim_end_matches('"'),
            Self::Launchd => setting.split_once("<string>")?.1.split_once('<')?.0,
        };
        Some(root.to_owned())
    }

    pub fn serves(self, root: &Path) -> bool {
        let setting = plain(root).map(match self {
            Self::Systemd => systemd::root_setting,
            Self::Launchd => launchd::root_setting,
        });
        self.installed()
            .zip(setting.ok())
            .is_some_and(|(file, setting)| file.content.contains(&setting))
    }
}

/// A line break in a path would let it write settings of its own.
fn plain(path: &Path) -> Result<&str> {
    path.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
        let problem = format!("{} cannot be written in a service file", path.display());
        Error::invalid(problem, "Use a path in UTF-8 with no control characters.")
    })
}

/// Stops at the first that fails, and says why.
pub async fn run(commands: &[Vec<String>]) -> Result<(), String> {
    for words in commands {
        let mut command = Command::new(&words[0]);
        let output = command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
        let cause = match tokio::time::timeout(COMMAND_TIME, output).await {
            Ok(Ok(output)) if output.status.success() => continue,
            Ok(Ok(output)) => excerpt(&String::from_utf8_lossy(&output.stderr), 300),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => "it did not finish".to_owned(),
        };
        return Err(format!("`{}` failed: {cause}", words.join(" ")));
    }
    Ok(())
}
